"""Test a learner's own micrograd-style class, and say what is probably wrong with it.

Each test is a line of Python. It runs once with their class and once with ours, so the line in
a report is exactly what failed.
"""

import math
import re
import traceback
from collections import Counter
from dataclasses import dataclass, field
from html import escape
from numbers import Real
from typing import Any

import numpy as np

from .. import text
from ..engine import Value
from ..engine.sweeps import topological_order
from ..names import find_names
from .diagnose import find_cause
from .mistakes import Mistake
from .rerun import Rerun

INPUTS = {"a": 3.0, "b": -5.0, "c": 7.0, "x": 0.6}
DEPTH = 5000


# Methods that a class may leave out, each with a use of it.
OPTIONAL = {
    "__neg__": ["-a"],
    "__sub__": ["a - b", "b - a"],
    "__truediv__": ["a / b", "b / a"],
    "__pow__": ["a ** 3", "b ** 2", "a ** -0.5"],
    "relu": ["a.relu()", "b.relu()"],
    **{name: [f"x.{name}()"] for name in ("tanh", "sigmoid", "exp", "log")},
    "numbers": ["a + 4", "a * 4"],
    "__radd__": ["4 + a"],
    "__rmul__": ["4 * a"],
    "__rsub__": ["4 - a"],
    "__rtruediv__": ["4 / a"],
}
# Forks inside the graph, where the order of the visit matters.
INNER_FORKS = [
    "h = a * b; p = h + c; y = p * h",
    "h = a * b; p = h + c; y = h * p",
    "h = a * b; p = h + a; q = h * c; y = p * q",
    "h = a * b; p = h + c; q = p * a; r = q + b; y = r * h",
    "h = a * b; p = h + c; q = p * a; r = q + b; y = h * r",
]
TWINS = "p = Value(3.0); y = a * b + p * c"  # equal numbers, but different nodes
CLEARED = "h = a * b; y = h * c; y.backward(); " + "; ".join(f"{x}.zero_grad()" for x in "abchy")
DEEP = f"y = sum([a] * {DEPTH}, a)"


def _cases(lacks: list[str]) -> list[str]:
    """Lines that build y, from small to large, so that the first failure is the clearest."""
    uses = ["a + b", "b + a", "a * b", "b * a"]
    uses += [use for name in OPTIONAL if name not in lacks for use in OPTIONAL[name]]
    return [
        *(f"y = {use}" for use in uses),
        *(f"h = {use}; y = h * c" for use in uses),  # the upstream gradient is no longer 1
        "y = a + a",
        "y = a * a",
        *(f"h = {use}; y = h * {_inputs(use)[0]}" for use in uses),  # this rule runs second
        *INNER_FORKS,
        TWINS,
        *[CLEARED] * ("zero_grad" not in lacks),
    ]


@dataclass
class Failure:
    """A line to run, what went wrong in it, and the likely cause."""

    line: str
    symptom: str
    cause: str = ""
    hints: dict[str, str] = field(default_factory=dict)
    error: BaseException | None = None

    @property
    def mistakes(self) -> list[str]:
        """The ids of the known mistakes that give these gradients."""
        return list(self.hints)

    @property
    def message(self) -> str:
        causes = [f"Likely cause: {cause}" for cause in self.hints.values()] or [self.cause]
        return "\n".join([f"    {self.line}", self.symptom, *causes]).strip("\n")

    def __repr__(self) -> str:
        return self.message


@dataclass
class Report:
    """What `check_engine` found. Failures come smallest first; remarks are not faults."""

    name: str
    tried: int
    failures: list[Failure]
    remarks: list[str]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def mistakes(self) -> list[str]:
        """The ids of the known mistakes that fit the smallest failure."""
        return self.failures[0].mistakes if self.failures else []

    @property
    def message(self) -> str:
        if self.failures:
            count = f"{len(self.failures)} of {self.tried}"
            return f"{self.name} fails {count} graphs. The smallest:\n{self.failures[0].message}"
        remarks = [f"Remark: {remark}" for remark in self.remarks]
        return "\n".join([f"{self.name} passes all {self.tried} graphs.", *remarks])

    def _repr_html_(self) -> str:  # as text, Jupyter would break its lines inside words
        return (
            f'<div style="white-space:pre-wrap;font-family:monospace">{escape(self.message)}</div>'
        )

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message


def check_engine(cls: type) -> Report:
    """Test a class that has `cls(2.0)`, `.data`, `.grad`, `+`, `*` and `.backward()`."""
    if not isinstance(cls, type):
        raise TypeError(
            f"check_engine takes the class itself, as in tg.check_engine(MyValue), "
            f"but got a {type(cls).__name__}."
        )
    lacks = [name for name in [*OPTIONAL, "zero_grad"] if _lacks(cls, name)]
    cases = _cases(lacks)
    failed = {case: failure for case in cases if (failure := _try(cls, case))}
    failures = list(failed.values())
    missing = ", ".join(
        OPTIONAL[name][0] if name[0] == "_" or name == "numbers" else f"{name}()" for name in lacks
    )
    remarks = [f"Not there, so not tested: {missing}."] if lacks else []
    if not failures:
        deep = _try(cls, DEEP)
        if deep and isinstance(deep.error, RecursionError):
            remarks.append(
                f"A chain of {DEPTH:,} additions is too deep for it (RecursionError). "
                "A loop in place of recursion has no such limit."
            )
        else:
            cases.append(DEEP)
            failures += filter(None, [deep])
    # Several mistakes can fit one small graph. The likeliest also explain the other failures.
    votes = Counter(id for failure in failures for id in failure.hints)
    for failure in failures:
        most = max((votes[id] for id in failure.hints), default=0)
        failure.hints = {id: words for id, words in failure.hints.items() if votes[id] == most}
    if next(iter(failed), "") in INNER_FORKS and "overwrite" in failures[0].hints:
        # Forks at an input were added up properly, so it is the order that lost a path.
        failures[0].hints = {
            "early-pass": "A node's gradient was passed on before it was complete, and the rest "
            "of it never went back. Wait for every contribution: use a topological order."
        }
    return Report(cls.__name__, len(cases), failures, remarks)


def _lacks(cls: type, name: str) -> bool:
    if name != "numbers":
        return not hasattr(cls, name)
    failure = _try(cls, "y = a + 4")
    return bool(failure and failure.error)


def _inputs(code: str) -> list[str]:
    return [name for name in INPUTS if re.search(rf"\b{name}\b", code)]


def _try(cls: type, case: str) -> Failure | None:
    inputs = _inputs(case)
    lines = [f"{name} = Value({INPUTS[name]})" for name in inputs]
    code = "; ".join([*lines, case, "y.backward()"])
    line = code.replace("Value(", f"{cls.__name__}(")
    ours: dict[str, Any] = {"Value": Value}
    theirs: dict[str, Any] = {"Value": cls}
    exec(code, ours)
    try:
        fresh = _plain(getattr(cls(1.0), "grad", 0))
        exec(code, theirs)
        value, grads = _plain(theirs["y"].data), {x: _plain(theirs[x].grad) for x in inputs}
    except (Exception, SystemExit) as error:
        return _crash(line, error)
    if not _same(value, ours["y"].data):
        symptom = f"y.data is {_shown(value)}, but should be {_shown(ours['y'].data)}."
        return Failure(f"{line}; print(y.data)", symptom, "The fault is in the forward pass.")
    wrong = [name for name in inputs if not _same(grads[name], ours[name].grad)]
    if not wrong:
        return None
    x = wrong[0]
    symptom = f"{x}.grad is {_shown(grads[x])}, but should be {_shown(ours[x].grad)}."
    line += f"; print({x}.grad)"
    if isinstance(fresh, Real) and fresh != 0:
        return Failure(line, symptom, f"Likely cause: gradients start at {_shown(fresh)}, not 0.")
    hints = _hints(ours, {name: grads[name] for name in wrong}, twice="zero_grad" in code)
    return Failure(line, symptom, _other_cause(ours, grads, wrong), hints)


def _hints(ours: dict[str, Any], wrong: dict[str, Any], twice: bool) -> dict[str, str]:
    """The known mistakes that give every one of the wrong gradients."""
    if not all(isinstance(grad, Real) for grad in wrong.values()):
        return {}
    order, hints = topological_order(ours["y"]), {}
    names = find_names(order, [ours])
    for id, mistake in Mistake.known.items():
        if (id == "not-cleared") == twice:
            found = [
                find_cause(mistake, mistake.outcomes(Rerun(order, ours[x])), grad, names)
                for x, grad in wrong.items()
            ]
            if all(found) and found[0]:
                hints[id] = found[0].hint
    return hints


def _other_cause(ours: dict[str, Any], grads: dict[str, Any], wrong: list[str]) -> str:
    """Faults that only a program has."""
    if not all(isinstance(grad, Real) for grad in grads.values()):
        return "Likely cause: a gradient must be a plain number. Start it at 0, and add .data."
    if all(grad == 0 for grad in grads.values()):
        return "Likely cause: no gradient arrives. Set the output's to 1, then run every rule."
    if all(grads[x] == 0 and ours[x] not in ours["y"].inputs for x in wrong):
        return "Likely cause: the gradient stops short. Visit every node, from the output back."
    return "No known mistake gives that. Check each local derivative in this line."


def _crash(line: str, error: BaseException) -> Failure:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f" in {frame.name}" + (f", at `{frame.line}`" if frame.line else "")
    if frame.name == "<module>" or frame.filename == __file__:
        place = ""
    symptom = f"It raises {type(error).__name__}{place}" + (f": {error}" if str(error) else ".")
    cause = "Likely cause: an operator has no `return`." if "'NoneType'" in str(error) else ""
    return Failure(line, symptom, cause, error=error)


def _plain(x: Any) -> Any:
    return x.item() if isinstance(x, np.ndarray) and x.size == 1 else x


def _same(got: Any, right: float) -> bool:
    return isinstance(got, Real) and math.isclose(got, right, rel_tol=1e-5, abs_tol=1e-9)


def _shown(x: Any) -> str:
    return text.number(float(x)) if isinstance(x, Real) else f"a {type(x).__name__}"
