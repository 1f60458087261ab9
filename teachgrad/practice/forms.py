"""What kind of thing an answer is, in a student's words."""

from collections import deque
from numbers import Real
from typing import TypeAlias

import numpy as np

from .. import text
from ..engine import Value

Kind: TypeAlias = type | list[type]  # a list stands for several results, one of each kind

ALSO: dict[type, tuple[type, ...]] = {int: (int, np.integer), list: (tuple, deque)}
WORDS = {bool: "True or False", float: "a plain number", np.ndarray: "a NumPy array"}
ADVICE = {
    (Value, float): "Its .data is the number.",
    (Value, np.ndarray): "Its .data is the array.",
    (Value, bool): "bool(...) turns a comparison of Values into one.",
    (float, Value): "Compute with the Values themselves, not with their .data.",
    (np.ndarray, Value): "Compute with the Values themselves, not with their .data.",
}


def kind_of(answer: object) -> type:
    """The type, where all of Python's and NumPy's numbers count as `float`."""
    if isinstance(answer, np.ndarray | np.generic) and answer.ndim == 0:
        answer = answer.item()
    return float if isinstance(answer, Real) and not isinstance(answer, bool) else type(answer)


def misfit(answer: object, kind: Kind, name: str) -> str:
    """Why the answer is not of this kind. Empty if it is."""
    if not isinstance(kind, list):
        found = kind_of(answer)
        if isinstance(answer, ALSO.get(kind, ())) or issubclass(found, kind):
            return ""
        advice = ADVICE.get((found, kind), "")
        return f"{name} should be {words(kind)}, but it is {words(found)}. {advice}".strip()
    wanted = f"{name} should give {text.count(len(kind), 'result')}"
    if not isinstance(answer, tuple | list | np.ndarray) or kind_of(answer) is float:
        return f"{wanted}, but it is {words(kind_of(answer))}. Return them with commas between."
    if len(answer) != len(kind):
        return f"{wanted}, but it gives {len(answer)}."
    pairs = enumerate(zip(answer, kind, strict=True), 1)
    return next(filter(None, (misfit(*pair, f"Result {n} of {name}") for n, pair in pairs)), "")


def words(kind: type) -> str:
    name = "None" if kind is type(None) else kind.__name__
    article = "" if name == "None" else "an " if name[0] in "AEIOUaeiou" else "a "
    return WORDS.get(kind, article + name)


def shape_words(shape: tuple[int, ...]) -> str:
    if len(shape) < 2:
        return f"a list of {text.shape(shape)}" if shape else "one number"
    return f"a {text.shape(shape)} array"
