"""Why is it not learning? Look through a graph's values and gradients for the usual causes."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import text
from ..engine import Value, ops, sweeps
from ..engine.op import Elementwise, Linear, Reduction
from ..engine.support.checks import as_variables
from ..engine.support.data import at_index, is_finite
from ..engine.support.edges import Edge
from ..engine.support.failures import newly_nonfinite
from ..engine.support.fused import Loss
from ..engine.support.modes import allow_nonfinite, group_names
from ..engine.sweeps import backpropagate, checked_order
from ..engine.tensor_ops import Join
from ..highlight import Highlight
from ..layers.losses import CROSS_ENTROPY
from ..layers.reductions import LOGSUMEXP
from ..layers.softmax import LOG_SOFTMAX
from ..names import find_names, is_constant

DEAD = 0.75  # the share of a layer's relus that are off for every example
DEAD_UNBATCHED = 0.9  # the same with too few examples to tell, where half are off in any case
FEW_EXAMPLES = 8
FLAT = 0.99  # tanh is flat past this, where its slope is under 2% of its steepest
SATURATED = 0.75  # the share of a layer's outputs that are flat
FACTOR = 1000  # by which a gradient may shrink or grow from the last layer to the first
HUGE = 1e6  # a gradient that is too large wherever it is
SOLVED = 0.02  # a loss under this is a success, and small gradients are to be expected

LOSSES = (ops.POWER, ops.LOG, LOGSUMEXP, LOG_SOFTMAX, CROSS_ENTROPY, ops.ABS)
UNSCALED = (ops.ADD, ops.SUB, ops.NEG)


@dataclass(frozen=True, repr=False)
class Finding:
    """One cause of trouble: its kind, the nodes where it shows, and what to do."""

    kind: str
    nodes: tuple[Value, ...]
    sentence: str

    def __repr__(self) -> str:
        return textwrap.fill(f"{self.kind.capitalize()}: {self.sentence}", 88)


@dataclass(frozen=True, repr=False)
class Checkup:
    """The findings. `tg.draw(y, mark=checkup)` shows where they are."""

    findings: list[Finding]

    def highlight(self) -> Highlight:
        notes = {node: f.kind for f in reversed(self.findings) for node in f.nodes}
        kinds = ", ".join(dict.fromkeys(f.kind for f in self.findings))
        return Highlight(nodes=list(notes), notes=notes, caption=f"Found: {kinds or 'nothing'}.")

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.findings)) or "No problems found."


def checkup(y: Value, params: Value | Iterable[Value] = ()) -> Checkup:
    """Say why the loss y may fail to fall. Give `params` to find any that y does not use."""
    order, expected = checked_order(y), as_variables(params)
    with allow_nonfinite():
        exam = _Exam(order, expected)
        # Where numbers are not finite, the later checks would measure nothing.
        found = list(exam.nonfinite()) or [
            *exam.dead_relus(),
            *exam.saturated(),
            *exam.gradient_sizes(),
            *exam.no_gradient(),
        ]
        return Checkup([*exam.broadcasts(), *found])


class _Exam:
    """One backward pass that stores nothing, and a method for each thing to look for."""

    def __init__(self, order: Sequence[Value], expected: Sequence[Value]) -> None:
        self.order, self.y = order, order[-1]
        self.variables = sweeps.variables(order)
        present = set(order)
        self.unused = [x for x in dict.fromkeys(expected) if x not in present]
        self.names = find_names([*order, *self.unused])
        self.grads = backpropagate(order)
        is_loss = any(_op(x) in LOSSES or isinstance(x.op, Loss) or _is_hinge(x) for x in order)
        self.solved = is_loss and 0 <= self.y.item() < SOLVED
        # A node's stage counts the ops before it that can scale a gradient. All the scalars of
        # one layer are at one stage, however long the sums that lead to them.
        self.stage: dict[Value, int] = {}
        for node in order:
            before = (self.stage[x] for x in node.inputs if x.needs_grad)
            self.stage[node] = max(before, default=0) + _scales(node)
        self.dead: list[Value] = []

    def broadcasts(self) -> Iterator[Finding]:
        for node in self.order:
            shapes, n = [x.shape for x in node.inputs], node.shape[0] if node.shape else 0
            spreads = n > 1 and (n,) in shapes and (n, 1) in shapes
            if spreads and isinstance(node.op, Elementwise):
                yield Finding(
                    "accidental broadcast",
                    (node,),
                    f"At {self.place([node])}, shapes ({n}, 1) and ({n},) meet. That pairs every "
                    f"row with every other, and gives {n}×{n}. Flatten the column: .reshape(-1).",
                )

    def nonfinite(self) -> Iterator[Finding]:
        results = [self.y.numbers, *(self.grads.get(x, 0.0) for x in self.variables)]
        if all(map(is_finite, results)):
            return  # an inf that does no harm, such as a mask for softmax
        bad = [x for x in self.order if not is_finite(x.numbers)]
        # Blame an inf that was passed in only if nothing else made a new inf or a nan.
        causes = [
            x
            for x in bad
            if np.isnan(x.numbers).any()
            or (x.op and newly_nonfinite(x.op, _numbers(x.inputs), x.numbers).any())
        ]
        if causes or not is_finite(self.y.numbers):
            node = (causes or bad)[0]
            what, numbers = "value", node.numbers
        else:
            edges: list[Edge] = []
            backpropagate(self.order, watch=edges.append)
            edge = next(edge for edge in edges if not is_finite(edge.total))
            node, what, numbers = edge.node, "derivative", edge.total
        wrong = np.isnan(numbers) if np.isnan(numbers).any() else np.isinf(numbers)
        yield Finding(
            "not finite",
            (node,),
            f"The {what} of {self.place([node])} is {text.number(np.extract(wrong, numbers)[0])}"
            f"{at_index(wrong)}. It is the first such number, so look at what goes into it.",
        )

    def dead_relus(self) -> Iterator[Finding]:
        for layer in self.layers(ops.RELU):
            on = np.array(_numbers(layer)).reshape(-1, (layer[0].shape or [len(layer)])[-1]) > 0
            dead = ~on.any(axis=0)
            if dead.mean() >= (DEAD if len(on) >= FEW_EXAMPLES else DEAD_UNBATCHED):
                self.dead += layer
                yield Finding(
                    "dead relu",
                    tuple(layer),
                    f"At {self.place(layer)}, {dead.sum():,} of {text.count(dead.size, 'unit')} "
                    f"{'give' if dead.sum() > 1 else 'gives'} 0"
                    f"{' for every example' if len(on) > 1 else ''}, and no gradient passes back "
                    "through a relu that is off. Start afresh, with biases of 0 or a smaller lr.",
                )

    def saturated(self) -> Iterator[Finding]:
        for layer in [] if self.solved else [*self.layers(ops.TANH), *self.layers(ops.SIGMOID)]:
            out = np.array(_numbers(layer))
            share = np.mean(np.abs(out if _op(layer[0]) is ops.TANH else 2 * out - 1) > FLAT)
            if share >= SATURATED:
                yield Finding(
                    "saturated",
                    tuple(layer),
                    f"At {self.place(layer)}, {share:.0%} of the outputs are on the flat ends of "
                    "the curve, where little gradient passes. Scale the inputs or weights down.",
                )

    def gradient_sizes(self) -> Iterator[Finding]:
        """Compare the gradient at the first layer with that at the last one that has variables."""
        stages = self.main_line()
        weighted = [k for k, nodes in stages.items() if any(map(self.takes_variable, nodes))]
        sizes = {k: sum(np.abs(self.grads[x]).sum() for x in nodes) for k, nodes in stages.items()}
        if len(weighted) > 1:
            last, size = stages[max(weighted)], sizes[max(weighted)]
        else:  # a bare chain of functions
            last, size = [self.y], 1.0 if len(stages) > 4 and not self.solved else 0.0
        ratio = sizes[1] / size if size and sizes.get(1) else 1.0
        if not 1 / FACTOR < ratio < FACTOR:
            kind, verb, cure = (
                ("vanishing", "shrinks", "Use relu, larger starting weights or fewer layers.")
                if ratio < 1
                else ("exploding", "grows", "Start with smaller weights, or use fewer layers.")
            )
            yield Finding(
                f"{kind} gradient",
                tuple(stages[1]),
                f"The gradient {verb} about {_roughly(max(ratio, 1 / ratio))} times on its way "
                f"back from {self.place(last)} to {self.place(stages[1])}. {cure}",
            )
        elif huge := [x for x in self.variables if np.abs(self.grads.get(x, 0.0)).max() > HUGE]:
            yield Finding(
                "exploding gradient",
                tuple(huge),
                f"The gradient of {self.listed(huge)} is over {_roughly(HUGE)}, so one step will "
                "overshoot. Scale the inputs, the targets or the weights down.",
            )

    def no_gradient(self) -> Iterator[Finding]:
        cut = [x for x in self.variables if x not in self.grads]
        zero = [x for x in self.variables if not np.any(self.grads.get(x, 1.0))]
        # In a network of scalars it is normal for the weights of a few relus to get nothing.
        scalar_relus = any(_op(x) is ops.RELU and not x.shape for x in self.order)
        normal = scalar_relus and len(zero) < DEAD * len(self.variables)
        if self.solved or self.dead or normal:
            zero = []
        y = self.names[self.y]
        for nodes, why in (
            (self.unused, f"{y} was computed another way. Look for a skipped layer or a .data"),
            (cut, f"every path to {y} meets a comparison or stop_gradient, which pass none"),
            (zero, "the gradient is exactly 0. Look for weights that start at 0, or a flat spot"),
        ):
            if nodes:
                sentence = f"Descent cannot move {self.listed(nodes)}, since {why}."
                yield Finding("no gradient", tuple(nodes), sentence)

    def layers(self, op: Any) -> list[list[Value]]:
        """The uses of an activation: each tensor alone, and scalars together by stage."""
        layers = defaultdict(list)
        for x in self.order:
            if _op(x) is op and x.needs_grad and x in self.grads and not _is_hinge(x):
                layers[x if x.shape else self.stage[x]].append(x)
        return list(layers.values())

    def main_line(self) -> dict[int, list[Value]]:
        """The scaling ops on the longest paths, by stage. That leaves out a weight penalty."""
        stages, line = defaultdict(list), {self.y}
        for node in reversed(self.order):
            if node in line and node.needs_grad:
                before = self.stage[node] - _scales(node)
                line.update(x for x in node.inputs if self.stage[x] == before)
                if _scales(node):
                    stages[self.stage[node]].append(node)
        return dict(stages)

    def takes_variable(self, node: Value) -> bool:
        return any(x.needs_grad and self.stage[x] == 0 for x in node.inputs)

    def place(self, nodes: Sequence[Value]) -> str:
        """Such as "h (relu)", or for a node with no name of its own, "the relu in layer 2"."""
        node = nodes[0]
        groups = group_names(node.groups)
        about = " in ".join([node.op.name if node.op else "an input", *reversed(groups)])
        if node.op and groups and re.fullmatch(r"v\d+|\w+#\d+", self.names[node]):
            return f"the {about}"
        return f"{self.listed(nodes)} ({about})"

    def listed(self, nodes: Sequence[Value]) -> str:
        names = [self.names[x] for x in nodes]
        *most, last = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3:,} more"]
        return f"{', '.join(most)} and {last}" if most else last


def _op(node: Value) -> Any:
    return node.op and node.op.base


def _numbers(nodes: Iterable[Value]) -> list[Any]:
    return [x.numbers for x in nodes]


def _scales(node: Value) -> bool:
    """Can this node's op make a gradient larger or smaller?"""
    moves = isinstance(node.op, Linear) and len(node.inputs) == 1
    passes_on = moves or _op(node) in UNSCALED or isinstance(node.op, Join | Reduction)
    return bool(node.needs_grad and node.inputs) and not passes_on


def _is_hinge(node: Value) -> bool:
    """Is this relu(margin − score)? That is a loss, and 0 is its goal."""
    if _op(node) is not ops.RELU or _op(inner := node.inputs[0]) not in (ops.ADD, ops.SUB):
        return False
    added = inner.inputs if _op(inner) is ops.ADD else inner.inputs[:1]
    return any(is_constant(x) and not x.shape and x.numbers > 0 for x in added)


def _roughly(x: float) -> str:
    """To one significant digit."""
    return f"{float(f'{x:.0e}'):,.0f}" if x < 1e9 else text.number(float(f"{x:.0e}"))
