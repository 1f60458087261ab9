"""What the sliders say about a move: the change, a change of branch, and gradients that are lost.

A Python `if` leaves no node, so it is known by its effect. The formula changes, and then stays
the same over a tiny nudge. A number taken out by `.data` changes the formula on every nudge.
"""

import math

import numpy as np

from ... import text
from .controls import Control, listing
from .outcome import Outcome, attempt
from .subjects import Subject

NUDGE = 1e-5  # as a share of the input
RANDOM = "The function gives another result each time for the same inputs. Is part of it random?"


def change(control: Control, before: Outcome, after: Outcome, gradients: bool) -> str:
    """The output's change over one move, beside what the gradient at its start predicted."""
    old, new = (float(np.asarray(x.point[control.name])[control.index]) for x in (before, after))
    label, y = control.description, after.name if after.name == before.name else "output"
    actual = after.height - before.height
    if not math.isfinite(actual):
        return ""
    if not gradients:
        x0, x1, y0, y1 = map(text.number, (old, new, before.height, after.height))
        result = f"from {y0} to {y1}" if actual else f"stayed at {y0}"
        return f"{label} moved from {x0} to {x1}, and {y} {result}."
    if abs(actual) <= 4 * math.ulp(after.height):  # only rounding
        actual = 0
    predicted = float(np.asarray(before.slope(control.name))[control.index]) * (new - old)
    prediction = f"the gradient predicted Δ{y} = {text.number(predicted)}"
    if not math.isfinite(predicted):
        prediction = "with no gradient to predict it"
    moved = f"{label} moved by {text.number(new - old)}"
    return f"{moved}: {prediction}, the actual Δ{y} = {text.number(actual)}."


def examine(
    subject: Subject, here: Outcome, before: Outcome | None = None, moved: str = ""
) -> tuple[list[str], str]:
    """Remarks on this point, and a warning if its gradients mislead. `moved` names an input."""
    if not math.isfinite(here.height):
        return [], ""
    changed = before is not None and not here.same_formula(before)
    if changed or here.unused:
        again = attempt(subject, here.point)
        if not (again and again.same_formula(here)):
            return [], RANDOM
    suspects = dict.fromkeys([*here.unused, moved] if changed else here.unused)
    leaks = {name: gap for name in suspects if (gap := _leak(subject, here, name)) is not None}
    remarks = []
    if before and changed and (here.wiring != before.wiring or moved not in leaks):
        remarks.append("A different branch of the function ran.")
    if not here.grads:
        return remarks, ""

    if idle := [name for name in here.unused if name not in leaks]:
        remarks.append(f"{here.name} does not depend on {listing(idle, 6)} here, so the gradient")
        remarks.append("is 0." if len(idle) == 1 else "of each is 0.")
    used = {name: x for name, x in here.inputs.items() if name not in here.unused}
    if blocked := [name for name, x in used.items() if x not in here.reached]:
        remarks.append(
            f"No gradient reaches {listing(blocked, 6)}: a comparison, sign or stop_gradient "
            "lies on every path."
        )
    lost = [name for name, gap in leaks.items() if gap or name in here.unused]
    warning = (
        f"{here.name} depends on {listing(lost, 6)} in a way that the graph does not record, so "
        "the gradient misses it. Did the function use .data?"
    )
    return remarks, warning if lost else ""


def _leak(subject: Subject, here: Outcome, name: str) -> bool | None:
    """None unless the formula follows this input's number. Then, is the gradient the worse for it?

    It need not be: taking `x.data.max()` off a softmax's scores loses nothing.
    """
    x = here.point[name]
    uneven = np.linspace(1, 2, np.size(x)).reshape(np.shape(x))
    nudge = NUDGE * np.where(x == 0, 1, np.abs(x)) * uneven
    predicted, gaps = float(np.sum(here.slope(name) * nudge)), []
    for sign in (-1, 1):
        near, far = (attempt(subject, {**here.point, name: x + k * sign * nudge}) for k in (1, 2))
        if near and far:
            if near.same_formula(far):
                return None
            actual = sign * (4 * near.height - far.height - 3 * here.height) / 2  # second order
            noise = 1e-12 * abs(here.height) + abs(far.height - 2 * near.height + here.height)
            gaps.append(abs(actual - predicted) > 1e-3 * abs(predicted) + noise)
    return all(gaps) if gaps else None
