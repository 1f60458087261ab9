"""`tg.quiz`: the stepper's backward pass, with each number hidden until it is predicted."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import traitlets

from .. import text
from ..engine import Value
from ..engine.support.data import Data, numpy_style
from ..engine.support.errors import TooLargeError
from ..engine.sweeps import checked_order
from ..explain.steps import Step
from ..names import find_names, named_copy
from ..show.graph.diagram import MAX_BOXES
from ..show.graph.picture import Live
from ..show.graph.sketch import merge
from ..show.widgets.canvas import Canvas, asset, module
from ..show.widgets.timeline import Timeline
from .answers import agrees, parse_answer, same_shape
from .diagnose import Diagnosis, judge
from .mistakes import Mistake, Outcome
from .problems import Problem
from .rerun import Arrow
from .rounding import worked_totals

MAX_TYPED = 12  # numbers in one answer; larger gradients are filled in, not asked for
SCRIPT = asset("canvas.js") + Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


class Quiz(Live, Canvas):
    """`.question` is what is asked now, and `.message` the reply to the last answer.

    `.index` of the `.total` questions are done, and `.score` were right at the first try.
    """

    _esm = module(SCRIPT, "quiz")

    index = traitlets.Int(0).tag(sync=True)
    question = traitlets.Unicode().tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)
    focus_on = traitlets.Unicode().tag(sync=True)  # the key of the box that is asked about

    def __init__(self, timeline: Timeline) -> None:
        super().__init__()
        self._timeline, self._names = timeline, timeline.painter.diagram.names
        self._asked = [
            (k, step)
            for k, step in enumerate(timeline.steps)
            if step and step.kind != "forward" and np.size(step.total) <= MAX_TYPED
        ]
        self.total = len(self._asked)
        self.load(timeline.template, timeline.first)
        self.on_msg(self._on_message)
        self.restart()

    @property
    def done(self) -> bool:
        return self.index == self.total

    def answer(self, answer: object) -> Diagnosis:
        """Judge a prediction. A right one moves on; a wrong one may be tried again."""
        k, step = self._current()
        asked, before = step.writes.text, self._timeline.numbers(step.node, k)[1]
        arrow = Arrow(*step.edge, numpy_style(step.upstream)) if step.edge else None

        def outcomes(mistake: Mistake) -> list[Outcome]:
            if arrow:
                return mistake.outcomes_at(arrow, before)
            seeded = Outcome(step.node.numbers, [step.node], False)
            return [seeded] if mistake.id == "seed-value" else []

        verdict = judge(asked, answer, step.total, outcomes, self._names)
        if not verdict.readable:
            return self._try_again(verdict, f"{verdict.message} {_how_to_type(step)}")
        if verdict.correct:
            return self._accept(verdict, "Right.")
        given = parse_answer(answer)
        if arrow and any(agrees(given, total) for total in worked_totals(arrow, before)):
            words = "Right, from the rounded numbers shown."
            exact = f"{words} With more digits, {asked} = {text.numbers(step.total)}."
            return self._accept(Diagnosis(True, exact, {}), f"{words} With more digits:")
        complete = self._complete(k, step)
        if complete is not None and agrees(given, complete):
            words = (
                f"That is the complete {asked}, with every arrow from {self._names[step.node]} "
                "counted. Not all of them have been followed yet: give the total so far, up to "
                "and including the lit arrow."
            )
            return self._try_again(Diagnosis(False, words, {}), words)
        if not verdict.causes and not same_shape(given, step.total):
            return self._try_again(verdict, f"{verdict.message} {_how_to_type(step)}")
        self._missed, self.message = True, f"✗ {verdict.message}"
        return verdict

    def reveal(self) -> None:
        """Show the hidden number and its working, and move on."""
        _, step = self._current()
        self._revealed += 1
        self._ask(self.index + 1, step.sentence)

    def restart(self) -> None:
        self.score = self._revealed = 0
        self._ask(0, "")

    def __repr__(self) -> str:
        return self.question

    def _current(self) -> tuple[int, Step]:
        if self.done:
            raise RuntimeError("The quiz is over. Call restart() to take it again.")
        return self._asked[self.index]

    def _accept(self, verdict: Diagnosis, words: str) -> Diagnosis:
        self.score += not self._missed
        self._ask(self.index + 1, f"✓ {words} {self._current()[1].sentence}")
        return verdict

    def _try_again(self, verdict: Diagnosis, words: str) -> Diagnosis:
        """Reply to an answer that is no mistake in calculus, and so costs nothing."""
        self.message = words.strip()
        return replace(verdict, message=self.message)

    def _complete(self, k: int, step: Step) -> Data | None:
        """The node's whole gradient, if more arrows add to it after this step."""
        later = [s.total for s in self._timeline.steps[k + 1 :] if s and s.node is step.node]
        return later[-1] if later else None

    def _ask(self, index: int, message: str) -> None:
        timeline = self._timeline
        with self.hold_sync():
            self.index, self.message, self._missed = index, message, False
            if self.done:
                later = self.total - self.score - self._revealed
                self.focus_on, self.question = (
                    "",
                    (
                        f"Score: {self.score} of {self.total} right at the first try, "
                        f"{later} on a later try, {self._revealed} revealed."
                    ),
                )
                self.show(timeline.frame(len(timeline.beats) - 1))
                return
            k, step = self._current()
            self.focus_on = timeline.painter.keys[step.node]
            self.question = f"Question {index + 1} of {self.total}. {self._words(k, step)}"
            frame = timeline.filled(k)
            if not step.node.shape and timeline.numbers(step.node, k)[1] is None:
                frame[f"{self.focus_on}.g"] = {"text": " = ?"}
            self.show(merge(frame, timeline.beats[k + 1].lit))

    def _words(self, k: int, step: Step) -> str:
        name, asked = self._names[step.node], step.writes.text
        if step.edge is None:
            return f"The backward pass starts at the output. What is {asked}?"
        if self._complete(k, step) is not None:
            asked += " so far, before its other arrows"
        elif self._timeline.numbers(step.node, k)[1] is not None:
            asked += " now"
        route = f"Go back along the lit arrow, from {self._names[step.edge[0]]} to {name}."
        return f"{route} What is {asked}? {_how_to_type(step)}".strip()

    def _on_message(self, widget: object, content: dict[str, Any], buffers: object) -> None:
        if content["index"] != self.index:
            return
        try:
            if content["action"] == "answer":
                self.answer(content["answer"])
            else:
                self.reveal() if content["action"] == "reveal" else self.restart()
        except Exception as error:  # raised in a callback, it would reach only the log
            self.message = f"{type(error).__name__}: {error}"


def _how_to_type(step: Step) -> str:
    """A pattern in the shape of a tensor's gradient. A scalar needs none."""
    shape = step.node.shape
    if not shape:
        return ""
    pattern = str(np.zeros(shape, int).tolist()).replace("0", "#")
    rows = " row by row" if len(shape) > 1 else ""
    return f"Type it{rows} as {pattern}, with a number for each #."


def quiz(y: Value | Problem) -> Quiz:
    """Predict each step of the backward pass, and hear why a wrong prediction is wrong."""
    if isinstance(y, Problem):
        y = y.output
    order = checked_order(y)
    if len(order) > MAX_BOXES:
        raise TooLargeError(
            f"This graph has {len(order):,} nodes, and the limit for a quiz is {MAX_BOXES}. "
            "Take a node nearer the inputs."
        )
    if not y.needs_grad:
        raise ValueError("This output depends on no variable. Start from one, as in a = Value(2).")
    return Quiz(Timeline(named_copy(y, find_names(order))[y]))
