"""Where a Value keeps its numbers, and when they were written.

Each assignment to `.data` moves a clock on, and each node notes when it was computed.
A node that is older than one of its inputs is stale.
"""

from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from .data import Data, Shape, as_data, freeze, shape_of
from .errors import ShapeError
from .modes import open_groups
from .signatures import Signatures
from .torch_habits import Size

NEVER = -1


class Clock:
    def __init__(self) -> None:
        self.now = 0

    def tick(self) -> int:
        self.now += 1
        return self.now


class Pass(NamedTuple):
    """Where a stored gradient came from. A drawing uses it to say what the gradient is of."""

    time: int  # of the latest backward pass that wrote it
    passes: int  # how many passes it is the sum of
    is_seed: bool = False  # did that pass start at this node, from 1?
    moves: int = 0  # how often the variable was moved between those passes


clock = Clock()
NO_PASS = Pass(NEVER, passes=0)


class Storage(Signatures):
    """The part of a Value that holds numbers. Only the engine touches the private members."""

    __slots__ = (
        "_numbers",
        "_grad",
        "_time",  # when _numbers was set
        "_pass",  # which backward pass wrote _grad
        "_copy",  # the editable copy of an array that `.data` handed out
        "_order",  # the nodes before this one, which forward() keeps for next time
    )

    def __init__(self, data: Data) -> None:
        self._numbers, self._time = data, clock.now
        self._grad: Data = 0.0
        self._pass = NO_PASS
        self._copy: Data | None = None
        self._order: list[Any] | None = None

    @classmethod
    def holding(cls, data: Data) -> Self:
        """A constant on numbers that are already in the engine's form. No copy, and no check."""
        node: Any = object.__new__(cls)
        node._numbers, node._time, node._grad, node._pass = data, clock.now, 0.0, NO_PASS
        node._copy = node._order = node.op = node.label = None
        node.inputs, node.needs_grad, node.groups = (), False, open_groups.get()
        return node  # type: ignore[no-any-return]

    def hold(self, data: Data) -> None:
        """Set `.data` to numbers in the engine's form and this node's shape, with no check."""
        self._numbers, self._copy = data, None
        now = clock.tick()
        self._time = NEVER if self.inputs else now  # a result that was overwritten is stale itself

    @property
    def data(self) -> Data:
        """A float or an array. After you change it, call `forward()` on the output."""
        if type(self._numbers) is float:
            return self._numbers
        if self._copy is None:
            self._copy = self._numbers.copy()
        return self._copy

    @data.setter
    def data(self, data: Any) -> None:
        if data is self._copy:  # as in `w.data -= step`. If the new numbers are refused, they go
            self._copy = None
        self.hold(self._same_shape(as_data(data), "data"))

    @property
    def numbers(self) -> Data:
        """`.data` for reading only, which saves a copy."""
        if self._copy is not None and self._is_edited():
            return freeze(self._copy.copy())
        return self._numbers

    def _is_edited(self) -> bool:
        return not np.array_equal(self._copy, self._numbers, equal_nan=True)  # type: ignore[arg-type]

    def _take_in_edits(self) -> None:
        """Treat an edit such as `w.data[0] = 1` as an assignment. A refused edit stays, to mend."""
        copy = self._copy
        if copy is not None and self._is_edited():
            self.hold(self._same_shape(as_data(copy), "data"))
            self._copy = copy

    @property
    def grad(self) -> Data:
        """The derivative of the output with respect to this node. It is 0 before any pass."""
        if type(self._grad) is float and type(self._numbers) is not float:
            self._grad = np.full(self.shape, self._grad)
        elif callable(self._grad):  # see lean.py
            self._grad = self._grad()
        elif type(self._grad) is not float and not self._grad.flags.writeable:
            self._grad = self._grad.copy()  # until it is read, other nodes may share its array
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        grad = 0.0 if grad is None else as_data(grad)
        if type(grad) is float and grad == 0:  # micrograd's and PyTorch's way to clear it
            self._grad, self._pass = 0.0, NO_PASS
            return
        self._grad = grad if type(grad) is float else self._same_shape(grad, "grad").copy()
        self._pass = Pass(clock.tick(), passes=1) if np.any(grad) else NO_PASS

    @property
    def computed_at(self) -> int:
        """The clock's time when `.data` was set. Compare it with `last_pass.time`."""
        return self._time

    @property
    def last_pass(self) -> Pass:
        return self._pass

    def _same_shape(self, data: Data, what: str) -> Data:
        if shape_of(data) != self.shape:
            raise ShapeError(
                f"This Value has shape {self.shape}, so its {what} cannot take shape "
                f"{shape_of(data)}. For another shape, make a new Value and build the graph again."
            )
        return data

    @property
    def shape(self) -> Shape:
        return shape_of(self._numbers)

    @property
    def ndim(self) -> int:
        return len(shape_of(self._numbers))

    @property
    def size(self) -> int:
        return Size(prod(self.shape))

    def item(self) -> float:
        """The one number in this Value, as a plain float with no graph behind it."""
        if self.size != 1:
            raise ShapeError(
                f"Expected one number, but this Value has shape {self.shape}. "
                "Use .data for the array, or tg.where to choose element by element."
            )
        return float(np.ravel(self.numbers)[0])

    def __bool__(self) -> bool:
        return bool(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("This Value is one number, so it has no length and no elements.")
        return self.shape[0]

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        gap = "\n      " if self.shape else " "
        data, grad = (str(x).replace("\n", "\n" + " " * 11) for x in (self.numbers, self.grad))
        return f"Value(data={data},{gap}grad={grad}{label})"
