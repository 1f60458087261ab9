"""Run the lessons and store their outputs: `python tools/refresh.py [NOTEBOOK...]`."""

import re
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
            data = output.get("data", {})
            data.pop(WIDGET, None)  # it is of no use without its kernel. Its still picture stays
            if "text/html" in data:  # a widget's id is new on every run
                data["text/html"] = re.sub(r' data-widget="\w+"', "", data["text/html"])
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
