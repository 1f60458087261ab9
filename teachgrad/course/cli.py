"""The `teachgrad` command."""

import argparse
import io
import os
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from ..text import count
from . import report
from .assign import assign
from .batch import caught_signals, check_all
from .check import STOPPED, read_keys
from .lab import lab
from .notebooks import CourseError
from .site.build import build_site
from .submissions import gather, unused

MAX_SECONDS = 86_400


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("teachgrad", description="Learn and teach backpropagation.")
    top.add_argument("--version", action="version", version=f"teachgrad {version('teachgrad')}")
    commands = top.add_subparsers(dest="command", required=True)

    commands.add_parser(
        "lab",
        help="copy the course and open it in JupyterLab",
        usage="teachgrad lab [DIR] [JupyterLab options]",
        description="Open the course in JupyterLab. With no DIR, that is the course you are in, "
        "or else ./teachgrad-course. Missing files are added, and none is overwritten. "
        "Other options, such as --port 9000, go to JupyterLab.",
    )

    about = "write the course as a static site, where Python runs in the student's browser"
    sub = commands.add_parser("site", help=about, description=about)
    sub.add_argument("out", type=Path, metavar="OUT", help="a new folder, or an earlier site")
    sub.add_argument("--course", type=Path, metavar="DIR", help="publish your own handouts")
    sub.add_argument("--pyodide", type=Path, metavar="DIR", help="serve this copy of Pyodide too")

    about = "make the student's copy of a key, with the answers taken out"
    sub = commands.add_parser("assign", help=about, description=about)
    sub.add_argument("key", type=Path, metavar="KEY", help="a notebook, or a folder of them")
    sub.add_argument("-o", "--out", type=Path, required=True, help="a notebook or a folder")

    sub = commands.add_parser(
        "check",
        help="run exercise notebooks and say how each task went",
        description="Run exercise notebooks under nbval. This runs their code with your rights.",
    )
    sub.add_argument(
        "notebooks", type=Path, nargs="+", metavar="NOTEBOOK", help="or a folder, or a zip"
    )
    sub.add_argument("--key", type=Path, help="take the checks from this notebook or folder")
    sub.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each notebook")
    sub.add_argument("--feedback", type=Path, metavar="DIR", help="write a page for each student")
    sub.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each (default: 120)"
    )
    sub.add_argument("--jobs", type=int, metavar="N", help="how many at once (default: up to 8)")
    return top


def check(args: argparse.Namespace) -> int:
    jobs = min(os.cpu_count() or 1, 8) if args.jobs is None else args.jobs
    if jobs < 1 or not 0 < args.timeout <= MAX_SECONDS:
        raise CourseError(
            f"--jobs must be 1 or more, and --timeout above 0 and {MAX_SECONDS} at most."
        )
    if args.csv:
        require_writable(args.csv)  # fail now, not after the whole class has run
    keys = read_keys(args.key) if args.key else []
    with caught_signals() as signals, TemporaryDirectory(prefix="teachgrad-") as temp:
        students = gather(args.notebooks, Path(temp), args.csv, args.feedback)
        if args.feedback:
            args.feedback.mkdir(parents=True, exist_ok=True)
        results = check_all(students, keys, args.timeout, jobs, args.feedback)
        left = sum(result.problem == STOPPED for result in results)
        table = args.csv if not left or any(result.tasks for result in results) else None
        if table and left and table.is_file():
            table = unused(table.with_stem(f"{table.stem}.partial"))
        try:
            if table:
                report.write_csv(results, table)
        finally:
            done = [result for result in results if result.problem != STOPPED]
            print("\n\n".join(map(report.describe, done)))
    if len(done) > 1:
        print(f"\n{report.summarise(done)}")
    if left:
        kept = f" The finished marks are in {table}." if table else ""
        print(f"teachgrad: Stopped, with {count(left, 'file')} not checked.{kept}", file=sys.stderr)
        return 128 + signals[0]
    return 0 if all(result.passed for result in results) else 1


def require_writable(table: Path) -> None:
    """Try the place for the CSV, and leave it as it was."""
    if table.suffix.lower() in (".ipynb", ".zip"):
        raise CourseError(f"--csv would overwrite {table}. Give it a name like marks.csv.")
    if table.exists():
        table.open("a").close()
    if table.is_file() or not table.exists():
        try:
            report.draft_of(table).touch()
        except OSError as error:
            raise CourseError(f"{table} cannot be written: {error.strerror}.") from None
        report.draft_of(table).unlink()


def main(argv: list[str] | None = None) -> int:
    """Exit with 0 if all is well, 1 if a task did not pass, and 2 if the command could not run."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has ∂
    try:
        if argv[:1] == ["lab"] and not {"-h", "--help"} & set(argv):
            lab(argv[1:])
            return 0
        args = parser().parse_args(argv)
        if args.command == "check":
            return check(args)
        if args.command == "site":
            build_site(args.out, args.course, args.pyodide)
            return 0
        for path in assign(args.key, args.out):
            print(f"Wrote {path}")
        return 0
    except (CourseError, OSError) as error:
        print(f"teachgrad: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
