"""A personal problem to do by hand, with its check, its printable sheet and its worked key."""

from collections.abc import Mapping
from typing import Any

from .. import text
from ..engine.sweeps import gradients, topological_order
from ..explain.steps import steps
from ..explain.tables import html_table, paragraph
from ..highlight import Highlight
from .diagnose import diagnose
from .generate import generate
from .mistakes import Mistake
from .pictures import Page, draw_copy
from .rerun import Rerun
from .verdict import Diagnosis


class Problem:
    """Find the derivative of `output` with respect to `wrt`."""

    def __init__(self, seed: str | int, level: int) -> None:
        self.seed, self.level = seed, level
        self.output, self.wrt, self._lines = generate(seed, level)
        self._order = topological_order(self.output)
        self._asked = f"∂y/∂{self.wrt.label}"

    @property
    def question(self) -> str:
        given = sorted(
            f"{x.label} = {text.numbers(x.numbers)}" for x in self._order if not x.inputs
        )
        how = ", to three significant digits" if self.level == 3 else ""
        by_element = ", where × and ² act on each element" if self.level == 4 else ""
        lines = ", ".join(self._lines) + by_element
        return f"Let {', '.join(given)}.\n{lines}.\nFind {self._asked}{how}."

    def check(self, answer: object, work: Mapping[Any, object] | None = None) -> Diagnosis:
        return diagnose(self.output, self.wrt, answer, work)

    def sheet(self) -> Page:
        """The problem with room for working, to print."""
        graph = Rerun(self._order, self.wrt)
        rows = [[f"∂y/∂{x.label}", "\xa0" * 70, "\xa0" * 24] for x in graph.uses]
        table = html_table(["gradient", "working", "result"], rows)
        return Page(self._title("Problem"), self._repr_html_() + table, self.question)

    def key(self) -> Page:
        """The answer, each step to it, and the wrong answers to look out for."""
        graph = Rerun(self._order, self.wrt)
        answer = f"Answer: {self._asked} = {text.numbers(gradients(self.output, self.wrt))}."
        work = [
            s.sentence for s in steps(self.output) if s.kind == "forward" or s.node in graph.uses
        ]
        wrong = [
            (" or ".join(dict.fromkeys(grads)), id)
            for id, mistake in Mistake.known.items()
            if (grads := [text.numbers(o.grad) for o in mistake.outcomes(graph) if o.throughout])
        ]
        body = [
            paragraph(f"{self.question}\n{answer}"),
            draw_copy(self.output, {}, Highlight([self.wrt]), gradients=True)._repr_html_(),
            html_table(["step", "working"], [(str(k), s) for k, s in enumerate(work, 1)]),
            html_table(["wrong answer", "mistake, made throughout"], wrong),
        ]
        words = [self.question, answer, *work, *(f"{id} gives {x}." for x, id in wrong)]
        return Page(self._title("Key"), "".join(body), "\n".join(words))

    def _title(self, kind: str) -> str:
        return f"{kind} for {self.seed}, level {self.level}"

    def _repr_html_(self) -> str:
        drawing = draw_copy(self.output, {}, Highlight())
        return f"{paragraph(self.question)}{drawing._repr_html_()}"

    def _repr_png_(self) -> Any:  # a PDF export keeps only this, so it holds the question
        return draw_copy(self.output, {}, Highlight(caption=self.question))._repr_png_()

    def __repr__(self) -> str:
        return self.question


def problem(seed: str | int, level: int = 1) -> Problem:
    """The problem for a name or a number. Levels: 1 a chain, 2 forks, 3 activations, 4 tensors."""
    return Problem(seed, level)
