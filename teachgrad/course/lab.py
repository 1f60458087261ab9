"""`teachgrad lab`: copy the course to a folder of the student's own, and open it in JupyterLab."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from .notebooks import CourseError, Notebook, formats, read

DEFAULT_FOLDER = "teachgrad-course"
FOR_STUDENTS = ("start.ipynb", "lessons/[!.]*.ipynb", "exercises/[!.]*.ipynb")
FIRST_LESSON = "lessons/01-a-formula-is-a-graph.ipynb"
VERSION = "teachgrad_version"  # in a copy's metadata


def course_folder() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return (package if (package / "notebooks").is_dir() else package.parent) / "notebooks"


def course_files() -> list[Path]:
    """What a student gets, as paths within the course."""
    course = course_folder()
    return [path.relative_to(course) for part in FOR_STUDENTS for path in sorted(course.glob(part))]


def student_copy(name: Path) -> Notebook:
    """A notebook with its version noted, and without the outputs that give predictions away."""
    notebook = formats.read(course_folder() / name, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    sources = json.dumps([cell.source for cell in notebook.cells])
    notebook.metadata[VERSION] = hashlib.sha256(sources.encode()).hexdigest()[:12]
    return notebook


def copy_course(folder: Path) -> list[Path]:
    """Add the files that `folder` lacks, and return them. None that it has is touched."""
    added = []
    for name in course_files():
        target, content = folder / name, f"{formats.writes(student_copy(name))}\n".encode()
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), target.open("xb") as file:
            file.write(content)
            added.append(target)
    return added


def is_outdated(folder: Path, name: Path) -> bool:
    """Whether the course's file has changed since the student's was copied from it."""
    current = student_copy(name)
    try:
        theirs = read(folder / name)
    except (CourseError, OSError):
        return False  # JupyterLab says what is wrong with it
    if VERSION in theirs.metadata:
        return bool(theirs.metadata[VERSION] != current.metadata[VERSION])
    # With no version noted, compare the cells that students do not edit.
    sources = {cell.source for cell in theirs.cells}
    fixed = (c for c in current.cells if c.cell_type != "code" or not c.metadata.get("editable", 1))
    return any(cell.source not in sources for cell in fixed)


def is_course(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in course_files() if name.parent.name)


def choose_folder(given: Path | None) -> Path:
    """The folder that was asked for, unless that would nest a blank course in the student's own."""
    folder = (given or Path(DEFAULT_FOLDER)).expanduser().resolve()
    if given is None and is_course(Path.cwd()):
        return Path.cwd()
    if not is_course(folder):
        for outer in filter(is_course, folder.parents):
            if given is None or folder.name in (outer.name, "lessons", "exercises"):
                return outer
    return folder


def split(args: list[str]) -> tuple[Path, list[str]]:
    """The folder and JupyterLab's options. In `--port 9000`, 9000 is not the folder."""
    from jupyterlab.labapp import LabApp  # slow to import

    folders, options, value_due = [], [], False
    for arg in args:
        if arg.startswith("-") or value_due:
            options.append(arg)
        else:
            folders.append(arg)
        value_due = arg.startswith("-") and "=" not in arg and arg.lstrip("-") not in LabApp.flags
    if len(folders) > 1:
        raise CourseError(f"Give one folder, not {folders}. Quote a name that has spaces.")
    return choose_folder(Path(folders[0]) if folders else None), options


def lab(args: list[str]) -> None:
    from jupyterlab.labapp import LabApp

    folder, options = split(args)
    if folder.is_file():
        raise CourseError(f"{folder} is a file. Give a folder for the course.")
    added = copy_course(folder)
    print(f"The course is in {folder}. Files added: {len(added)}. None was changed.", flush=True)
    if outdated := [name for name in course_files() if is_outdated(folder, name)]:
        advice = "These have newer versions. To get one, rename yours and run this command again:"
        print(advice, *outdated, sep="\n  ", flush=True)
    os.chdir(folder)
    ours = {"--ServerApp.root_dir": folder, "--LabApp.default_url": f"/lab/tree/{FIRST_LESSON}"}
    given = {
        option.partition("=")[0].replace("--notebook-dir", "--ServerApp.root_dir")
        for option in options
    }
    defaults = [f"{name}={value}" for name, value in ours.items() if name not in given]
    LabApp.launch_instance(["--allow-root", *defaults, *options])  # type: ignore[no-untyped-call]
