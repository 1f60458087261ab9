"""The site against a bare JupyterLite: `python benchmarks/browser_site.py PYODIDE_DIR`.

Needs the `site` and `test` extras, and a folder from tools/small_pyodide.py. It prints Markdown.
"""

import json
import shutil
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from teachgrad.course.lab import FIRST_LESSON
from teachgrad.course.notebooks import formats
from teachgrad.course.site import build, runtime
from teachgrad.course.site.handouts import KERNEL

sys.path.append(str(Path(__file__).parent.parent / "tests"))
hosting: Any = import_module("hosting")
browser: Any = import_module("browser")

ROUNDS = 3
BARE = "import numpy, ipywidgets\nprint('ready')"
RUN = """async (word) => {
  const notebook = jupyterapp.shell.currentWidget.content;
  const sources = notebook.widgets.map((cell) => cell.model.sharedModel.source);
  notebook.activeCellIndex = sources.findIndex((source) => source.includes(word));
  jupyterapp.commands.execute("notebook:run-all-above");
  await jupyterapp.commands.execute("notebook:run-cell");
  await notebook.scrollToItem(notebook.activeCellIndex);
}"""
# For each site: its notebook, a word in the last cell to run, and what then appears.
SITES = {
    "bare": ("bare.ipynb", "ready", ".jp-OutputArea pre:has-text('ready')"),
    "teachgrad": (FIRST_LESSON, "tg.draw(", ".jp-OutputArea img"),
}


def build_bare(out: Path, pyodide: Path, work: Path) -> None:
    """JupyterLite's own loader, on the same Pyodide, with ipywidgets in its lock file."""
    (work / "files").mkdir(parents=True)
    notebook = formats.v4.new_notebook(cells=[formats.v4.new_code_cell(BARE)])
    notebook.metadata["kernelspec"] = KERNEL
    formats.write(notebook, work / "files" / "bare.ipynb")
    settings = {build.KERNEL_PLUGIN: {"pyodideUrl": "./pyodide/pyodide.mjs"}}
    build.run_jupyterlite(work, out, {"litePluginSettings": settings})
    folder = shutil.copytree(pyodide, out / "pyodide")
    lock = json.loads((folder / runtime.LOCK).read_bytes())
    lock["packages"] |= {name: runtime.pack(name, folder) for name in ("ipywidgets", "comm")}
    (folder / runtime.LOCK).write_text(json.dumps(lock), encoding="utf-8")


def first_output(context: Any, url: str, name: str) -> tuple[float, float]:
    """Seconds and megabytes from opening the notebook's address to seeing the output."""
    path, word, output = SITES[name]
    page, hosting.Handler.sent, start = context.new_page(), 0, time.perf_counter()
    page.goto(f"{url}/{name}/lab/index.html?path={path}")
    page.wait_for_function(hosting.IDLE)
    page.evaluate(RUN, word)
    page.locator(output).first.wait_for()
    result = time.perf_counter() - start, hosting.Handler.sent / 1e6
    page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.close()
    return result


def main(pyodide: Path) -> None:
    results: dict[tuple[str, str], list[tuple[float, float]]] = {}
    with TemporaryDirectory() as temp:
        root = Path(temp, "www")
        build.build_site(root / "teachgrad", pyodide=pyodide)
        build_bare(root / "bare", pyodide, Path(temp, "work"))
        for file in root.glob("*/jupyter-lite.json"):
            config = json.loads(file.read_bytes())
            config["jupyter-config-data"]["exposeAppInBrowser"] = True
            file.write_text(json.dumps(config), encoding="utf-8")
        with hosting.serving(root) as url, browser.chromium() as chromium:
            for k in range(ROUNDS):
                for name in SITES:  # a profile on disk, since a private one has a tiny cache
                    profile = Path(temp, f"{name}-{k}")
                    context = chromium.browser_type.launch_persistent_context(
                        profile, executable_path=shutil.which("chromium"), args=browser.QUIET
                    )
                    context.set_default_timeout(300_000)
                    for visit in "cold", "warm":
                        results.setdefault((visit, name), []).append(
                            first_output(context, url, name)
                        )
                    context.close()
    print("\n| Visit | Bare JupyterLite | teachgrad | Ratio |\n|---|---|---|---|")
    for visit in "cold", "warm":
        for j, unit in enumerate(("s", "MB")):
            bare, ours = (median(x[j] for x in results[visit, name]) for name in SITES)
            ratio = f"{ours / bare:.2f}" if bare else ""
            print(f"| {visit} | {bare:.3g} {unit} | {ours:.3g} {unit} | {ratio} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
