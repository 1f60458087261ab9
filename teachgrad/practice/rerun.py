"""Backpropagation done wrong on purpose: a graph's backward pass with one rule swapped."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, permutations, product
from typing import Any

import numpy as np

from ..engine import Value
from ..engine.op import Elementwise
from ..engine.support.data import Data, numpy_style, shape_of
from ..engine.sweeps import downstream

MAX_ORDERS = 256  # results kept of a mistake that depends on the order of the visit
MAX_VISITS = 20_000  # arrows followed by recursion, whose work can double at every fork


@dataclass(frozen=True)
class Arrow:
    """One use of the chain rule: from `node` back to its input number `i`."""

    node: Any
    i: int
    upstream: Data

    @property
    def op(self) -> str:
        return str(self.node.op.name)

    @property
    def args(self) -> list[Data]:
        return [numpy_style(x.numbers) for x in self.node.inputs]

    @property
    def x(self) -> Data:
        """The numbers in the input that the arrow leads back to."""
        return numpy_style(self.node.inputs[self.i].numbers)

    @property
    def out(self) -> Data:
        return numpy_style(self.node.numbers)

    @property
    def local(self) -> Data:
        """The right local derivative, or None if the op is not elementwise."""
        op = self.node.op
        return op.local(self.i, self.args, self.out) if isinstance(op, Elementwise) else None

    @property
    def right(self) -> Data:
        """What the right rule passes back."""
        return self.node.op.vjp(self.i, self.upstream, self.args, self.out)


ArrowRule = Callable[[Arrow], Data]  # what is passed back, or None where the rule does not apply
ForkRule = Callable[[Sequence[Data]], Sequence[Data]]  # the totals that the contributions can give


class Rerun:
    """The part of a graph that lies between a node and the output, ready to be swept many times."""

    def __init__(self, order: Sequence[Value], wrt: Value) -> None:
        self.output, self.wrt = order[-1], wrt
        below = downstream(order, [wrt])
        # For each node, from the output back, the arrows that bring it a gradient.
        uses: dict[Value, list[tuple[Value, int]]] = {self.output: []}
        self.sources: dict[Value, list[int]] = {}
        for node in reversed(order):
            if node in uses and node in below:
                self.sources[node] = [i for i, x in enumerate(node.inputs) if x in below]
                for i in self.sources[node]:
                    uses.setdefault(node.inputs[i], []).append((node, i))
        self.uses = {node: uses[node] for node in self.sources}

    def sweep(
        self,
        arrow: ArrowRule | None = None,
        fork: ForkRule | None = None,
        only: Value | None = None,
        seed: Data = 1.0,
    ) -> tuple[list[Data], list[Value]]:
        """The gradients that a wrong rule can give, and the nodes where it was used.

        The rule is used wherever it applies, or at the `only` node.
        """
        grads, used = {self.output: [numpy_style(seed)]}, {}

        def passed(node: Value, i: int, upstream: Data) -> Data:
            step = Arrow(node, i, upstream)
            if shape_of(upstream) != node.shape:  # a rule gave the wrong shape: carry it on
                return upstream * step.local
            wrong = arrow(step) if arrow and only in (None, node) else None
            if wrong is None:
                return step.right
            used[node] = True
            return wrong if shape_of(wrong) else wrong + np.zeros(shape_of(step.x))[()]

        for x, uses in islice(self.uses.items(), 1, None):
            if not all(_can_pass(node, g) for node, _ in uses for g in grads[node]):
                return [], list(used)
            parts = [[passed(node, i, g) for g in grads[node]] for node, i in uses]
            if len({shape_of(part) for options in parts for part in options}) > 1:
                return [], list(used)
            if fork and len(uses) > 1 and only in (None, x):
                used[x] = True
                grads[x] = _some([total for mix in _mixes(parts) for total in fork(mix)])
            else:
                grads[x] = _some([sum(mix) for mix in _mixes(parts)])
        return grads.get(self.wrt, []), list(used)

    def recursions(self) -> Iterator[Data]:
        """The gradients from recursing into each input at once, with no topological order."""
        paths = {self.output: 1}
        for x, uses in islice(self.uses.items(), 1, None):
            paths[x] = sum(paths[node] for node, _ in uses)
        runs = min(MAX_ORDERS, MAX_VISITS // (3 * sum(paths.values())))
        orders = [list(islice(permutations(found), 6)) for found in self.sources.values()]
        mirrored = [found[::-1] for found in self.sources.values()]
        for choice in islice([mirrored, *islice(product(*orders), runs)], runs):
            visit = dict(zip(self.sources, choice, strict=True))
            yield from (self._recurse(visit, style) for style in ("in turn", "tuple", "set"))

    def _recurse(self, visit: dict[Value, Sequence[int]], style: str) -> Data:
        """Add to each input and visit it in turn; or add to all, then visit them or their set."""
        grads: dict[Value, Data] = {self.output: 1.0}
        todo: list[tuple[Value, int | None]] = [(self.output, None)]
        while todo:
            node, i = todo.pop()
            if i is not None:
                x = node.inputs[i]
                grads[x] = grads.get(x, 0.0) + Arrow(node, i, grads[node]).right
                continue
            adds = [(node, k) for k in visit[node]]
            calls = [(node.inputs[k], None) for k in visit[node]]
            if style == "in turn":
                todo += reversed([job for pair in zip(adds, calls, strict=True) for job in pair])
            else:
                todo += reversed([*adds, *(dict.fromkeys(calls) if style == "set" else calls)])
        return grads[self.wrt]

    def second_pass(self) -> Data:
        """The gradient after a second pass, if every node still holds its gradient of the first."""
        grads: dict[Value, Data] = {self.output: 1.0}
        for _ in range(2):
            for x, uses in islice(self.uses.items(), 1, None):
                grads[x] = grads.get(x, 0.0) + sum(Arrow(n, i, grads[n]).right for n, i in uses)
        return grads[self.wrt]


def _can_pass(node: Value, grad: Data) -> bool:
    """A gradient of the wrong shape gets through an elementwise op. Elsewhere it is noticed."""
    return shape_of(grad) == node.shape or isinstance(node.op, Elementwise)


def _mixes(parts: list[list[Data]]) -> Iterator[list[Data]]:
    """One contribution from each arrow, so that every possible contribution is used once."""
    for k in range(max(map(len, parts))):
        yield [options[k % len(options)] for options in parts]


def _some(totals: list[Data]) -> list[Data]:
    """The different totals. Of too many, the first and last, which the plainest orders give."""
    if len(totals) > 1:
        totals = list({np.asarray(total).tobytes(): total for total in totals}.values())
    half = MAX_ORDERS // 2
    return totals if len(totals) <= MAX_ORDERS else totals[:half] + totals[-half:]
