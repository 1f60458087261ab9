"""Measure `teachgrad check`: `python benchmarks/grading.py [time|memory]`. It prints Markdown."""

import resource
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from teachgrad.course.notebooks import formats

SOLUTIONS = Path(__file__).parent.parent / "notebooks/solutions"
CHECK = [sys.executable, "-m", "teachgrad.course.cli", "check"]
EXECUTE = [str(Path(sys.executable).with_name("jupyter-execute"))]
ROUNDS = 5
CLASSES = (20, 200)
PEAK = """
import resource, sys
from teachgrad.course.cli import main
assert main(sys.argv[1:]) == 0
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def tiny_key(folder: Path) -> Path:
    """One task and no imports, so that starting up is all there is. It has a written answer."""
    marked = "### BEGIN SOLUTION\n{}\n### END SOLUTION".format
    cells = [
        formats.v4.new_code_cell(marked("x = 1")),
        formats.v4.new_code_cell("### BEGIN HIDDEN TESTS\nassert x == 1\n### END HIDDEN TESTS"),
        formats.v4.new_markdown_cell(marked("Because. " * 25_000)),
    ]
    formats.write(formats.v4.new_notebook(cells=cells), folder / "tiny.ipynb")
    return folder / "tiny.ipynb"


def seconds(command: list[str]) -> tuple[float, float]:
    """On the wall clock, and of CPU in all its processes."""

    def clocks() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = clocks()
    subprocess.run(command, check=True, capture_output=True)
    after = clocks()
    return after[0] - before[0], after[1] - before[1]


def times(tiny: Path) -> None:
    print("| Notebook | `jupyter execute` | `teachgrad check --key` | Ratio | Ratio of CPU time |")
    print("|---|---|---|---|---|")
    for path in [tiny, *sorted(SOLUTIONS.glob("0[19]-*.ipynb"))]:
        commands = [[*EXECUTE, str(path)], [*CHECK, str(path), "--key", str(path)]]
        rounds = [[seconds(command) for command in commands] for _ in range(ROUNDS)]
        (peer, ours), (peer_cpu, our_cpu) = (
            [min(pair[who][clock] for pair in rounds) for who in (0, 1)] for clock in (0, 1)
        )
        ratios = f"{ours / peer:.2f} | {our_cpu / peer_cpu:.2f}"
        print(f"| {path.stem} | {peer:.1f} s | {ours:.1f} s | {ratios} |", flush=True)


def memory(key: Path) -> None:
    print("\n| Submissions | Peak memory |\n|---|---|")
    for size in CLASSES:
        with zipfile.ZipFile(download := key.with_name(f"{size}.zip"), "w") as archive:
            for n in range(1, size + 1):
                archive.write(key, f"student_{n}_{1000 + n}_hw.ipynb")
        command = [sys.executable, "-c", PEAK, "check", str(download), "--key", str(key)]
        command += ["--csv", str(key.with_name("marks.csv")), "--feedback", str(key.parent / "out")]
        peak = int(subprocess.check_output(command, text=True).split()[-1])
        megabyte = 2**20 if sys.platform == "darwin" else 2**10
        print(f"| {size} | {peak / megabyte:.0f} MB |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temp:
        for name, measure in {"time": times, "memory": memory}.items():
            if name in (sys.argv[1:] or [name]):
                measure(tiny_key(Path(temp)))
