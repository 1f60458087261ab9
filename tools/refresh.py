"""Run the lessons and store their outputs: `python tools/refresh.py [NOTEBOOK...]`."""

import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

LESSONS = Path(__file__).parent.parent / "notebooks" / "lessons"
WIDGET = "application/vnd.jupyter.widget-view+json"


def refresh(path: Path) -> None:
    notebooks: Any = nbformat
    notebook = notebooks.read(path, as_version=4)
    NotebookClient(
        notebook,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
    ).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # Without its kernel a widget shows only an error. Its still picture stays.
            output.get("data", {}).pop(WIDGET, None)
        if "outputs" in cell:  # a progress bar leaves an empty output
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    notebooks.write(notebook, path)


if __name__ == "__main__":
    for lesson in list(map(Path, sys.argv[1:])) or sorted(LESSONS.glob("*.ipynb")):
        print(lesson.name)
        refresh(lesson)
