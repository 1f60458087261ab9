"""Short cuts for large graphs of scalars. Each gives just what the plain code gives.

NumPy's checks cost more than one addition does, so `+`, `-`, `*` and relu on floats skip them.
"""

import operator
from collections.abc import Callable, Sequence
from functools import wraps
from math import isfinite
from typing import Any

from .. import ops
from ..value import Value, as_value
from .checks import require_value
from .data import Data, Operand
from .edges import read_numbers
from .modes import open_groups, recording
from .storage import NO_PASS, clock

PLAIN_UP_TO = 2000  # nodes. Any graph that can be drawn whole runs the plain loop

ops.ADD.on_floats, ops.SUB.on_floats, ops.MUL.on_floats = operator.add, operator.sub, operator.mul
ops.NEG.on_floats = operator.neg
ops.RELU.on_floats = lambda x: 0.0 if x <= 0 else x


def backpropagate(order: Sequence[Value], seed: Data, among: set[Value] | None) -> dict[Any, Data]:
    """`sweeps.backpropagate`, with simple arithmetic on scalars written out."""
    grads = {order[-1]: seed}
    add, every = ops.ADD, among is None
    for node in reversed(order):
        op, upstream, out = node.op, grads.get(node), node._numbers
        if op is None or upstream is None or not node.needs_grad:
            continue
        if op.on_floats and type(out) is float and len(node.inputs) == 2:
            a, b = node.inputs
            if a.needs_grad and (every or a in among):  # type: ignore[operator]
                share = (
                    upstream if op is add else upstream * op.rules[0](a._numbers, b._numbers, out)
                )
                grads[a] = grads[a] + share if a in grads else share
            if b.needs_grad and (every or b in among):  # type: ignore[operator]
                share = (
                    upstream if op is add else upstream * op.rules[1](a._numbers, b._numbers, out)
                )
                grads[b] = grads[b] + share if b in grads else share
        elif op.on_floats and type(out) is float:
            (a,) = node.inputs
            if every or a in among:  # type: ignore[operator]
                share = upstream * op.rules[0](a._numbers, out)
                grads[a] = grads[a] + share if a in grads else share
        else:
            args, out = read_numbers(node)
            for i, x in enumerate(node.inputs):
                if x.needs_grad and (every or x in among):  # type: ignore[operator]
                    share = op.vjp(i, upstream, args, out)
                    grads[x] = grads[x] + share if x in grads else share
    return grads


def remembered(sort: Callable[..., list[Value]]) -> Callable[..., list[Value]]:
    """The topological sort, reusing the order that `forward()` kept."""

    @wraps(sort)
    def cached(*outputs: Value) -> list[Value]:
        for output in outputs:
            require_value(output)
        if len(outputs) == 1 and outputs[0]._order is not None:
            return [*outputs[0]._order, outputs[0]]
        return sort(*outputs)

    return cached


def speed_up_operators() -> None:
    for op in ops.ADD, ops.SUB, ops.MUL:
        for reflected in False, True:
            name = f"__{'r' if reflected else ''}{op.name}__"
            setattr(Value, name, _operator(op, reflected, getattr(Value, name)))


def _operator(op: Any, reflected: bool, plain: Callable[..., Any]) -> Callable[..., Any]:
    """`record`, written out for two floats."""
    fn, new, is_recording, groups = op.on_floats, object.__new__, recording.get, open_groups.get

    def quick(self: Value, other: Operand) -> Any:
        if type(other) is not Value:
            other = as_value(other)
        a, b = (other, self) if reflected else (self, other)
        x, y = a._numbers, b._numbers
        if type(x) is float and type(y) is float and isfinite(out := fn(x, y)) and is_recording():
            node = new(Value)
            node.op, node.inputs, node.needs_grad = op, (a, b), a.needs_grad or b.needs_grad
            node._numbers, node._time, node._grad = out, clock.now, 0.0
            node._pass, node.groups = NO_PASS, groups()
            node._copy = node._order = node.label = None
            return node
        return plain(self, other)

    return quick
