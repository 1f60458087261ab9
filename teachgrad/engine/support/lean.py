"""Backprop through large tensors, in about half the memory.

Every node has a `.grad`, but training reads only the variables'. So each other gradient is let go
once it has been passed on. The first time that one is read, the pass runs again and keeps them all.
"""

from collections import UserDict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from ..op import Elementwise, unbroadcast
from ..value import Value
from .branches import WHERE
from .copying import copy_graph
from .data import Data, freeze
from .edges import read_numbers
from .modes import allow_nonfinite

LARGE = 2**17  # numbers in all the results of a graph: one megabyte


def is_worthwhile(order: Sequence[Value]) -> bool:
    """Is the graph large? An op from outside the package may not give the same again."""
    size = sum(x._numbers.size for x in order if x.inputs and type(x._numbers) is not float)
    return size > LARGE and all(x.op.built_in for x in order if x.inputs)


def backpropagate(
    loop: Callable[..., Any], order: Sequence[Value], seed: Data, keep: set[Value]
) -> Any:
    """What `loop` gives, as `Postponed`. The variables' gradients are kept, and those in `keep`."""
    grads, again = {order[-1]: seed}, _Again(loop, order, seed)
    for k in reversed(range(len(order))):
        node = order[k]
        if node.inputs and node.needs_grad and node in grads:
            upstream, (args, out) = freeze(grads[node]), read_numbers(node)
            if node.shape and node not in keep:
                grads[node] = partial(again.gradient, k)
            for i, x in enumerate(node.inputs):
                if x.needs_grad:
                    if isinstance(node.op, Elementwise) and node.op.base is not WHERE:
                        local = node.op.local(i, args, out)
                        as_it_is = type(local) is float and local == 1  # × 1 would make a copy
                        share = unbroadcast(upstream if as_it_is else upstream * local, x.shape)
                        del local
                    else:
                        share = node.op.vjp(i, upstream, args, out)
                    grads[x] = grads[x] + share if x in grads else share
                    del share
    return Postponed(grads)


class Postponed(UserDict[Value, Data]):
    """Gradients by node. In `.data`, one that was let go is a function that computes it."""

    def __getitem__(self, node: Value) -> Data:
        return grad() if callable(grad := self.data[node]) else grad


class _Again:
    """A pass that can be run later. Its copy of the graph keeps the numbers of the time."""

    def __init__(self, loop: Callable[..., Any], order: Sequence[Value], seed: Data) -> None:
        self.loop, self.order, self.seed = loop, list(copy_graph(order).values()), seed

    @cached_property
    def grads(self) -> Any:
        with allow_nonfinite():
            return self.loop(self.order, self.seed)

    def gradient(self, k: int) -> Data:
        return self.grads[self.order[k]].copy()
