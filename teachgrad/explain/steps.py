"""`tg.steps`: what the engine's own sweep does, one multiplication at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .. import text
from ..calculus.forward_mode import push_forward
from ..engine import Value
from ..engine.support.backprop import require_finite
from ..engine.support.checks import as_variables
from ..engine.support.data import Data, editable, is_finite
from ..engine.support.edges import Edge
from ..engine.support.errors import ShapeError, TooLargeError
from ..engine.support.modes import allow_nonfinite, nonfinite_allowed
from ..engine.sweeps import checked_gradients, checked_order, variables
from ..names import Names, find_names
from . import latex
from .notation import Term, apply, atom
from .rules import Rules, has_local, local_derivative
from .tables import html_table

MAX_STEPS = 5000


@dataclass(frozen=True, repr=False, eq=False)
class Step:
    """One number written to `node`: its value, its gradient or its tangent."""

    kind: Literal["forward", "seed", "backward", "tangent"]
    node: Value
    contribution: Data
    total: Data  # the running sum of the node's contributions
    sentence: str
    writes: Term  # what is computed: h, or ∂y/∂h
    rule: Term | None = None  # the op, its local derivative, or for tensors the whole rule
    upstream: Data | None = None  # in forward mode, the input's tangent
    local: float | None = None  # only where it is one number
    edge: tuple[Value, int] | None = None  # a node, and the number of one of its inputs

    @property
    def formula(self) -> str:
        return self.rule.text if self.rule else ""

    def __repr__(self) -> str:
        return self.sentence


class Steps(Sequence[Step]):
    """A table in Jupyter, numbered sentences in a terminal, and a LaTeX table in `.latex`."""

    def __init__(self, steps: Sequence[Step], numbers: range | None = None) -> None:
        self._steps, self._numbers = steps, numbers or range(1, len(steps) + 1)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, k: Any) -> Any:
        return Steps(self._steps[k], self._numbers[k]) if isinstance(k, slice) else self._steps[k]

    def __repr__(self) -> str:
        return "\n".join(f"{k:>3}. {s}" for k, s in zip(self._numbers, self, strict=False))

    def _repr_html_(self) -> str:
        rows = ([c.text for c in cells] + [step.sentence] for step, cells in self._rows())
        return html_table([*self._header(), "in words"], rows)

    @property
    def latex(self) -> str:
        """A `tabular` that needs the amsmath package."""
        rows = [" & ".join(f"${c.latex}$" if c.text else "" for c in r) for _, r in self._rows()]
        head = " & ".join(self._header()) + r" \\ \hline"
        body = [row + r" \\" for row in rows]
        return "\n".join([r"\begin{tabular}{rllrrrr}", head, *body, r"\end{tabular}"])

    def _header(self) -> list[str]:
        incoming = "tangent" if any(step.kind == "tangent" for step in self) else "upstream"
        return ["step", "writes", "formula", incoming, "local", "contribution", "total"]

    def _rows(self) -> Iterator[tuple[Step, list[Term]]]:
        blank = Term("", "")
        for k, step in zip(self._numbers, self, strict=False):
            numbers = [
                step.upstream,
                step.local,
                step.contribution if step.edge else None,
                step.total,
            ]
            cells = [blank if x is None else atom(text.numbers(x)) for x in numbers]
            yield step, [atom(str(k)), step.writes, step.rule or blank, *cells]


def steps(y: Value, wrt: Value | None = None) -> Steps:
    """The forward pass, then backprop edge by edge. With `wrt`, forward mode from that input."""
    order = checked_order(y, scalar=wrt is None)
    size = sum(1 + len(node.inputs) for node in order if node.inputs)
    if size > MAX_STEPS:
        raise TooLargeError(
            f"This graph has {size:,} operations and edges, and the limit for steps is "
            f"{MAX_STEPS:,}. Step through a smaller part: a node nearer the inputs, or one example."
        )
    names = {x: text.printable(name) for x, name in find_names(order).items()}
    return Steps(_reverse_mode(order, names) if wrt is None else _forward_mode(order, names, wrt))


def _reverse_mode(order: list[Value], names: Names) -> list[Step]:
    y, edges = order[-1], list[Edge]()
    checked_gradients(order, variables(order), watch=edges.append)
    ratio = _ratio(names[y], names[y])
    seed = Step("seed", y, 1.0, 1.0, f"Backprop starts at the output: {ratio.text} = 1.", ratio)
    values = [_value_step(node, names) for node in order if node.inputs]
    return [*values, seed, *_edge_steps(edges, names, y, backward=True)]


def _forward_mode(order: list[Value], names: Names, wrt: Any) -> list[Step]:
    (x,) = as_variables([wrt])
    if x.shape:
        raise ShapeError("Forward mode follows one number at a time. For more, use tg.jvp.")
    if x not in names:
        raise ValueError("The output does not depend on wrt, so the derivative is 0.")
    edges: list[Edge] = []
    with allow_nonfinite():
        reached = push_forward(order, {x: 1.0}, watch=edges.append)
    if not (nonfinite_allowed.get() or is_finite(reached.get(order[-1], 0.0))):
        for edge in edges:
            require_finite(edge)
    ratio = _ratio(names[x], names[x])
    seed = Step("seed", x, 1.0, 1.0, f"Forward mode starts at the input: {ratio.text} = 1.", ratio)
    values = [_value_step(node, names) for node in order if node.inputs]
    place = {node: k if node.inputs else -1 for k, node in enumerate(order)}
    all_steps = [*values, seed, *_edge_steps(edges, names, x, backward=False)]
    if (y := order[-1]) not in reached:
        ratio, zero = _ratio(names[y], names[x]), editable(np.zeros(y.shape))
        sentence = f"No tangent reaches {names[y]}, so {ratio.text} = 0."
        all_steps.append(Step("tangent", y, zero, zero, sentence, ratio))
    return sorted(all_steps, key=lambda step: place[step.node])  # a value, then its tangent


def _value_step(node: Value, names: Names) -> Step:
    rule = apply(node, [atom(names[x]) for x in node.inputs])
    parts = [names[node], rule.text]
    if not any(x.shape for x in (*node.inputs, node)):
        parts.append(apply(node, [atom(text.number(x.numbers)) for x in node.inputs]).text)
    sentence = " = ".join(dict.fromkeys([*parts, text.numbers(node.numbers)]))
    return Step("forward", node, node.numbers, node.numbers, f"{sentence}.", atom(parts[0]), rule)


def _edge_steps(edges: list[Edge], names: Names, start: Value, backward: bool) -> Iterator[Step]:
    def ends(edge: Edge) -> tuple[Value, Value]:
        """The node that gives and the node that receives."""
        pair = edge.node, edge.node.inputs[edge.i]
        return pair if backward else (pair[1], pair[0])

    expected, arrived = Counter(ends(edge)[1] for edge in edges), Counter[Value]()
    totals: dict[Value, Data] = {}
    rules, incoming = None, "upstream" if backward else "tangent"
    for edge in edges:
        (giver, node), i = ends(edge), edge.i
        rules = rules if rules and rules.node is edge.node else Rules(edge.node, names)
        upstream, contribution, total = (editable(x) for x in edge[2:])
        local = local_derivative(edge.node, i) if has_local(edge.node, i) else None
        if local is not None and not is_finite(upstream * local) and contribution == 0:
            rule, local = None, None
            work = "0, because this branch of a where was not taken"
        elif local is None:
            rule = rules.vjp(i) if backward else rules.jvp(i)
            result = f" = {text.numbers(contribution)}" if np.size(contribution) <= 8 else ""
            shapes = text.shape(np.shape(upstream)), text.shape(node.shape)
            work = f"{rule.text}{result} ({incoming}: {shapes[0]}, result: {shapes[1]})"
        else:
            rule = rules.local(i)
            source = f", where local is {rule.text}" if rule.text != text.number(local) else ""
            work = (
                f"{incoming} {text.number(upstream)} × local {text.factor(local)} "
                f"= {text.number(contribution)}{source}"
            )
        arrived[node] += 1
        n = expected[node]
        if n > 1:
            why = f"feeds {n} arrows" if backward else f"is reached by {n} arrows"
            work += (
                f"; {names[node]} {why}, so its {'gradient' if backward else 'tangent'} is a sum"
            )
            if arrived[node] == 1:
                work += ", with more to come"
            elif not node.shape:
                parts = text.number(totals[node]), text.factor(contribution), text.number(total)
                work += ": {} + {} = {}".format(*parts)
        totals[node] = total
        yield Step(
            "backward" if backward else "tangent",
            node,
            contribution,
            total,
            f"{'Back' if backward else 'On'} from {names[giver]} to {names[node]}: {work}.",
            _ratio(names[start], names[node]) if backward else _ratio(names[node], names[start]),
            rule,
            upstream,
            local,
            (edge.node, i),
        )


def _ratio(top: str, bottom: str) -> Term:
    written = rf"\partial {latex.name(top)} / \partial {latex.name(bottom)}"
    return Term(f"∂{top}/∂{bottom}", written)
