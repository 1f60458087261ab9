"""The steps of a graph as changes to one picture. Each holds only its change, to save memory."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ... import text
from ...engine import Value
from ...engine.support.data import Data
from ...engine.support.errors import DomainError, TooLargeError
from ...engine.sweeps import variables
from ...explain.levels import Level, Levels
from ...explain.rules import has_local
from ...explain.steps import Step, steps
from ...learn.optim import as_rate
from ...names import named_copy
from ..graph.diagram import MAX_BOXES, MAX_EDGES, Diagram
from ..graph.frames import Painter
from ..graph.layout import lay_out, paint
from ..graph.sketch import Frame, merge

Numbers = Mapping[Value, Data | None]  # None is not computed yet


class Beat(NamedTuple):
    """What the picture does at one step."""

    sentence: str
    patch: Frame  # stays from here on
    lit: Frame  # only during this step
    box: str = ""  # the key of the box that gains a term in its gradient
    term: str = ""  # that term, in words
    clears: bool = False  # do the gradients start afresh here?
    values: Numbers = {}  # the numbers that the patch writes
    grads: Numbers = {}


def _unfolded(y: Value) -> Diagram:
    levels = Levels([y])
    return Diagram(Level(levels, frozenset(levels.groups)))


class Timeline:
    """`beats[0]` is the start, and `beats[k]` shows `steps[k - 1]`.

    With `lr`, the update and a second round follow, on a copy of the graph. A beat that belongs
    to no step of the sweep has None in `steps`.
    """

    def __init__(self, y: Value, wrt: Value | None = None, lr: float | None = None) -> None:
        diagram = _unfolded(y)
        if diagram.cut:
            raise TooLargeError(
                f"This graph has {len(diagram.order):,} nodes, and the limit for stepping is "
                f"{MAX_BOXES} boxes and {MAX_EDGES} arrows. Step through a node nearer the "
                "inputs, or through one example."
            )
        if lr is not None:
            if wrt is not None:
                raise TypeError(
                    "An update needs every gradient, so leave out wrt when you give lr."
                )
            lr, diagram = as_rate(lr), _unfolded(named_copy(y, diagram.names)[y])
        self.output, self._wrt = diagram.order[-1], wrt
        self.painter = Painter(diagram)
        self.steps: list[Step | None] = []
        first_round = steps(self.output, wrt)
        outlines = self.painter.outlines()
        start = self._blank("Only the inputs are known. Press Next to compute the rest.")
        self.first, self.beats = outlines | start.patch, [start._replace(patch={})]
        self._add_round(first_round)
        if lr is not None:
            self._add_update(lr)
        self.template = lay_out(self.painter.sketch())

    def filled(self, index: int) -> Frame:
        """The numbers that have been filled in by one step."""
        return {key: part for beat in self.beats[: index + 1] for key, part in beat.patch.items()}

    def frame(self, index: int) -> Frame:
        """How the picture at one step differs from the first."""
        return merge(self.filled(index), self.beats[index].lit)

    def svg(self, index: int) -> str:
        return paint(self.template, merge(self.first, self.frame(index)))

    def numbers(self, node: Value, index: int) -> tuple[Any, Any]:
        """A node's value and gradient at one step. None is not computed yet."""
        value = grad = None
        for beat in self.beats[: index + 1]:
            value, grad = beat.values.get(node, value), beat.grads.get(node, grad)
        return value, grad

    def _blank(self, sentence: str) -> Beat:
        """The start of a round, with only the leaves' values."""
        values = {x: None if x.inputs else x.numbers for x in self.painter.diagram.order}
        frame: Frame = {}
        for node, data in values.items():
            frame |= self.painter.value(node, data) | self._derivative(node, None)
            for i in range(len(node.inputs)):
                frame |= self.painter.local(node, i, None) if has_local(node, i) else {}
        return Beat(sentence, frame, {}, clears=True, values=values, grads=dict.fromkeys(values))

    def _derivative(self, node: Value, data: Any) -> Frame:
        return self.painter.gradient(node, data, self.painter.title(node, self._wrt))

    def _add(self, beat: Beat, step: Step | None = None) -> None:
        self.beats.append(beat)
        self.steps.append(step)

    def _add_round(self, round: Any) -> None:
        painter = self.painter
        for step in round:
            node = step.node
            if step.kind == "forward":
                lit = painter.light([node], [(node, i) for i in range(len(node.inputs))])
                patch = painter.value(node, step.total)
                self._add(Beat(step.sentence, patch, lit, values={node: step.total}), step)
                continue
            patch, term = self._derivative(node, step.total), step.sentence
            if step.edge:
                head, i = step.edge
                giver = painter.name(head if step.kind == "backward" else head.inputs[i])
                working = step.formula
                if step.local is not None:
                    patch |= painter.local(head, i, step.local)
                    working = f"{text.number(step.upstream)} × {text.factor(step.local)}"
                term = f"from {giver}: {working} = {text.numbers(step.contribution)}"
            lit = painter.light([node], [step.edge] if step.edge else [])
            key = painter.keys[node]
            self._add(Beat(step.sentence, patch, lit, key, term, grads={node: step.total}), step)

    def _add_update(self, lr: float) -> None:
        painter, before = self.painter, self.output.item()
        grads = {s.node: s.total for s in self.steps if s and s.kind != "forward"}
        for p in filter(grads.__contains__, variables(painter.diagram.order)):
            old, name = p.numbers, painter.name(p)
            p.data = old - lr * grads[p]
            sentence = (
                f"Update: {name} moves against its gradient, to {text.numbers(old)} − "
                f"{text.number(lr)} × {text.factor(grads[p])} = {text.numbers(p.numbers)}."
            )
            patch = painter.value(p, p.numbers)
            self._add(Beat(sentence, patch, painter.light([p]), values={p: p.numbers}))
        sentence = (
            "Round 2: clear the gradients, and replay the same graph. Your code is not run "
            "again, so where it has an “if”, this replays the recorded branch."
        )
        self._add(self._blank(sentence))
        try:
            self._add_round(steps(self.output.forward()))
        except DomainError as error:
            raise DomainError(f"The update oversteps. Try a smaller lr. {error}") from None
        change = f"from {text.number(before)} to {text.number(self.output.item())}"
        sentence = (
            f"One update took {painter.name(self.output)} {change}. Descent repeats this loop."
        )
        self._add(Beat(sentence, {}, painter.light([self.output])))
