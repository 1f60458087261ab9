"""Run Graphviz: the system's `dot` if there is one that works, else the copy inside pygraphviz.

Either runs in a child process, where it can be stopped and its warnings stay out of the cell.
In a browser there are no processes, and the site's loader supplies Graphviz as WebAssembly.
"""

import shutil
import subprocess
import sys
from importlib import import_module

from ...engine.support.errors import TeachgradError, TooLargeError

TIME_LIMIT = 30  # seconds
SIGNATURES = {"svg": b"<svg", "png": b"\x89PNG", "pdf": b"%PDF"}

CHILD = """
import sys
import pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def render(source: str, format: str) -> bytes:
    if sys.platform == "emscripten":
        return _in_browser(source, format)
    # -P keeps a student's own files, such as random.py, from being imported by the child.
    commands = {"pygraphviz": [sys.executable, "-P", "-c", CHILD, format]}
    if dot := shutil.which("dot"):
        commands = {dot: [dot, f"-T{format}"]} | commands
    failures = []
    for name, command in commands.items():
        try:
            run = subprocess.run(
                command, input=source.encode(), capture_output=True, timeout=TIME_LIMIT
            )
        except subprocess.TimeoutExpired:
            raise TooLargeError(
                f"Graphviz did not finish within {TIME_LIMIT} seconds. Draw a node nearer the "
                "inputs, or fold parts of the graph with tg.group."
            ) from None
        except OSError as error:
            failures.append(f"{name}: {error}")
            continue
        if run.returncode == 0 and SIGNATURES[format] in run.stdout:
            return run.stdout
        said = run.stderr.decode(errors="replace").strip().splitlines()
        failures.append(f"{name}: {said[-1] if said else 'no picture'}")
    raise TeachgradError(
        "Drawing needs a working Graphviz. Run `pip install pygraphviz`, or install the dot "
        "program: `apt install graphviz`, `apk add graphviz`, `brew install graphviz`, `winget "
        f"install graphviz` or `conda install -c conda-forge graphviz`. ({'; '.join(failures)})"
    )


def _in_browser(source: str, format: str) -> bytes:
    if format != "svg":
        raise TeachgradError("PNG and PDF files need a local install. Here, save as .svg.")
    try:
        graphviz = import_module("teachgrad_graphviz")
    except ImportError:
        raise TeachgradError(
            "Graphviz did not load. Check your connection, and choose Kernel → Restart Kernel. "
            "In a browser, drawing works only on a site that `teachgrad site` made."
        ) from None
    return str(graphviz.svg(source)).encode()
