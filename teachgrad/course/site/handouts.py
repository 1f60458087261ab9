"""The notebooks and data that a site publishes. Anything that holds an answer is refused."""

import re
import shutil
import zipfile
from html import escape
from pathlib import Path
from urllib.parse import quote

from .. import notebooks
from ..assign import fingerprint, near_marker
from ..lab import course_files, course_folder
from ..notebooks import HIDDEN, SCHEME, SOLUTION, Cell, CourseError, Notebook, formats

START = "start.ipynb"
KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
MARKER = re.compile(rf"BEGIN[ _]+({SOLUTION}|{HIDDEN}|{SCHEME})".encode(), re.IGNORECASE)
ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
YOUR_WORK = """## Your work

Python runs here, in your browser. The first cell of each notebook takes a few moments to start it.

With no keyboard, press ▶ to run a cell. The folder at the left hides the list of files.

**Your work is kept in this browser, on this device, and nowhere else.** It is saved every few \
seconds, and it is still there after a reload. Clearing this site's data, or closing a private \
window, erases it.

**To hand in a notebook, or to keep a copy,** open it and press **Download** above it. To bring \
one back, press the upload arrow above the list of files. For a fresh copy, rename yours and reload.

A cell that runs for too long cannot be interrupted here. Press the round arrow to restart it."""


def write_handouts(folder: Path, course: Path | None) -> int:
    """Copy an instructor's course, or else ours, into `folder`. Returns the number of notebooks."""
    source, names = (course, visible_files(course)) if course else (course_folder(), course_files())
    pages = {}
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            if name.suffix.lower() == ".ipynb":
                pages[name] = read_handout(source / name)
            else:
                require_no_answers(source / name)
                shutil.copyfile(source / name, folder / name)
        except CourseError as error:
            raise CourseError(f"{source / name}: {error}") from None
    if not pages:
        raise CourseError(f"There is no notebook (.ipynb) in {source}.")

    start = pages.get(Path(START)) or contents_page(list(pages))
    start.cells = [cell for cell in start.cells if "local" not in cell.metadata.get("tags", ())]
    start.cells.append(formats.v4.new_markdown_cell(YOUR_WORK, id="your-work-in-the-browser"))
    for name, notebook in (pages | {Path(START): start}).items():
        notebook.metadata.pop("widgets", None)  # saved widgets hold outputs
        notebook.metadata["kernelspec"] = KERNEL
        (folder / name).write_text(formats.writes(notebook), encoding="utf-8", errors="replace")
    return len(pages)


def visible_files(course: Path) -> list[Path]:
    """Hidden files and caches are not published: checkpoints and .git may hold old keys."""
    if not course.is_dir():
        raise CourseError(f"{course} is not a folder. Give --course the folder of your handouts.")
    names = (file.relative_to(course) for file in sorted(course.rglob("*")) if file.is_file())
    return [n for n in names if not any(p.startswith((".", "__pycache__")) for p in n.parts)]


def read_handout(path: Path) -> Notebook:
    notebook = notebooks.read(path)
    for n, cell in enumerate(notebook.cells, 1):
        if what := secret(cell):
            raise CourseError(
                f"Cell {n} holds {what}, and a site is public. Keep keys outside the course "
                "folder, and put in it the copies that `teachgrad assign` makes."
            )
    return notebook


def secret(cell: Cell) -> str:
    for region, what in (
        (SOLUTION, "a solution"),
        (HIDDEN, "hidden tests"),
        (SCHEME, "a mark scheme"),
    ):
        if notebooks.has_region(cell, region):
            return what
    if any(near_marker(line, cell.cell_type == "code") for line in cell.source.split("\n")):
        return "what looks like a solution's marker"
    if notebooks.is_answer(cell):
        blank = cell.metadata.get("teachgrad", {}).get("blank")
        by_nbgrader = blank is None and re.search("YOUR (CODE|ANSWER) HERE", cell.source)
        if not by_nbgrader and blank != fingerprint(cell.source):
            return "an answer that has been filled in"
    return ""


def require_no_answers(path: Path) -> None:
    """A key may have been exported as a script or a page, or packed in an archive."""
    advice = "A site is public, so take it out of the course folder."
    if path.stat().st_size > notebooks.MAX_MEGABYTES * 1e6:
        raise CourseError(f"It is over {notebooks.MAX_MEGABYTES} MB. Link to it instead.")
    if MARKER.search(path.read_bytes()):
        raise CourseError(f"It holds a solution or hidden tests. {advice}")
    packed = path.suffix.lower() in ARCHIVES and not path.stem.lower().endswith((".csv", ".txt"))
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            code = (".ipynb", ".py", ".html", ".zip", *ARCHIVES)
            packed = any(name.lower().endswith(code) for name in archive.namelist())
    if packed:
        raise CourseError(f"It is an archive, which may hold a key. Unpack it. {advice}")


def contents_page(names: list[Path]) -> Notebook:
    def text(name: Path) -> str:
        return re.sub(r"[\\`*_\[\]$~]", lambda m: f"&#{ord(m[0])};", escape(name.as_posix()))

    links = "\n".join(f"- [{text(name)}]({quote(name.as_posix())})" for name in names)
    return formats.v4.new_notebook(cells=[formats.v4.new_markdown_cell(f"# Notebooks\n\n{links}")])
