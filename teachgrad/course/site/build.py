"""Build the site in a temporary folder, and only then put it in place."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from ...text import count
from ..notebooks import CourseError
from .handouts import START, write_handouts
from .runtime import write_runtime

MADE = ".teachgrad-site"  # lists what the last build put in the folder
KERNEL_PLUGIN = "@jupyterlite/pyodide-kernel-extension:kernel"
CONFIG = {
    "appName": "teachgrad",
    "litePluginSettings": {KERNEL_PLUGIN: {"pyodideUrl": "./runtime/loader.js"}},
    "settingsOverrides": {
        "@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 3},
        # On a touch screen a tap does not choose an item of JupyterLab's menus.
        "@jupyterlab/notebook-extension:panel": {
            "toolbar": [{"name": "download", "command": "docmanager:download", "rank": 11}]
        },
        "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
    },
}
OPEN_START = f'<script>location.search || location.replace("lab/index.html?path={START}")</script>'


def build_site(out: Path, course: Path | None = None, pyodide: Path | None = None) -> None:
    if not find_spec("jupyterlite_pyodide_kernel"):
        raise CourseError('Building a site needs JupyterLite. In a clone: pip install ".[site]"')
    ours = made_earlier(out)
    for folder in filter(None, (course, pyodide)):
        a, b = folder.resolve(), out.resolve()
        if a.is_relative_to(b) or b.is_relative_to(a):
            raise CourseError(f"{out} and {folder} overlap. Give the site a folder of its own.")

    with TemporaryDirectory(prefix="teachgrad-") as temp:
        work, site = Path(temp, "lite"), Path(temp, "site")
        print("1/4 Reading the notebooks", flush=True)
        notebooks = write_handouts(work / "files", course)
        print("2/4 Packing Python and Graphviz for the browser", flush=True)
        write_runtime(Path(temp, "runtime"), pyodide)
        print("3/4 Building JupyterLite", flush=True)
        run_jupyterlite(work, site, CONFIG)
        Path(temp, "runtime").rename(site / "runtime")
        index = (site / "index.html").read_text(encoding="utf-8")
        index = index.replace("<head>", f"<head>{OPEN_START}", 1)
        (site / "index.html").write_text(index, encoding="utf-8")
        (site / ".nojekyll").touch()  # or GitHub Pages leaves out names that start with _
        print(f"4/4 Writing {out}", flush=True)
        put_in_place(site, out, ours)
    print(
        f"The site has {count(notebooks, 'notebook')}. Copy {out} to any web host. To try it, run\n"
        f'  python -m http.server --bind 127.0.0.1 --directory "{out}"\n'
        "and open http://127.0.0.1:8000"
    )


def run_jupyterlite(work: Path, site: Path, config: object) -> None:
    """Build the notebooks in `work/files` into `site`."""
    settings = {"jupyter-lite-schema-version": 0, "jupyter-config-data": config}
    (work / "jupyter-lite.json").write_text(json.dumps(settings), encoding="utf-8")
    (work / "jupyter_lite_config.json").write_text(
        '{"LiteBuildConfig": {"ignore_contents": []}}', encoding="utf-8"
    )  # by default it leaves out folders with names such as lib and build
    options = ["--apps=lab", "--no-sourcemaps", f"--output-dir={site}"]
    run = subprocess.run(
        [sys.executable, "-P", "-m", "jupyterlite_core", "build", *options],
        cwd=work,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if run.returncode:
        raise CourseError(f"JupyterLite could not build the site:\n{run.stderr[-2000:]}")


def made_earlier(out: Path) -> set[str]:
    """What an earlier build put in `out`. Any other folder must be new or empty."""
    if (out / MADE).is_file():
        return set((out / MADE).read_text(encoding="utf-8").splitlines())
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CourseError(f"{out} exists, and this command did not make it. Choose a new folder.")
    return set()


def put_in_place(site: Path, out: Path, ours: set[str]) -> None:
    """Replace the earlier build. What was added beside it, such as .git or CNAME, stays."""
    new = {entry.name for entry in site.iterdir()}
    out.mkdir(parents=True, exist_ok=True)
    there = {entry.name for entry in out.iterdir()}
    if clash := (new & there) - ours:
        raise CourseError(f"{out / min(clash)} is in the way, and is not ours to replace. Move it.")
    (out / MADE).write_text("\n".join(sorted(new | ours)), encoding="utf-8")
    for name in ours & there:
        if (out / name).is_dir() and not (out / name).is_symlink():
            shutil.rmtree(out / name)
        else:
            (out / name).unlink()
    shutil.copytree(site, out, dirs_exist_ok=True)
