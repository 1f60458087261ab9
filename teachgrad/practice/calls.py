"""Count the calls that a student's code makes, whatever name it imported a function under."""

import inspect
import sys
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Self


class Calls:
    """After `with check.calls() as calls:`, `calls[tg.descend]` is how often the block called it.

    Calls that one library function makes to another are counted too.
    """

    def __init__(self) -> None:
        self._counts = Counter[CodeType]()

    def __getitem__(self, function: Callable[..., Any] | CodeType) -> int:
        if isinstance(function, CodeType):
            return self._counts[function]
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code is None:
            raise TypeError(f"Only a function written in Python is counted, not {function!r}.")
        return self._counts[code]

    def __enter__(self) -> Self:
        self._profiler = sys.getprofile()
        sys.setprofile(self._note)
        return self

    def __exit__(self, *error: object) -> None:
        sys.setprofile(self._profiler)

    def _note(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            self._counts[frame.f_code] += 1
