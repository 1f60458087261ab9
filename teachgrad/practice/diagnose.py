"""Why an answer is wrong: try each known mistake on the graph, and see which give that number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .. import text
from ..engine import Value
from ..engine.support.checks import require_value
from ..engine.support.data import Data
from ..engine.sweeps import checked_order, gradients
from ..explain.tables import paragraph
from ..highlight import Highlight
from ..names import Names, find_names
from .answers import AnswerError, agrees, parse_answer
from .forms import shape_words
from .mistakes import Mistake, Outcome
from .pictures import draw_copy
from .rerun import Rerun

# Between the variable and the output. Past these, an answer is judged but no cause is sought.
MAX_NODES = 100
MAX_NUMBERS = 20_000

COMMA = "In Python a comma makes a tuple: write 1.5 or 1500, not 1,5 or 1,500."
ROUNDED = "It may be rounded too far: give at least three significant digits."


class Cause(NamedTuple):
    """A mistake that fits an answer: where it would have been made, and its hint."""

    nodes: Sequence[Value]
    hint: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The verdict on an answer. It is true if the answer is right."""

    correct: bool
    message: str
    causes: Mapping[str, Cause]
    readable: bool = True  # could the answer be read as numbers at all?
    output: Value | None = None
    names: Names = field(default_factory=dict)

    @property
    def mistakes(self) -> list[str]:
        """The id of each mistake that gives this answer."""
        return list(self.causes)

    def highlight(self) -> Highlight:
        nodes = dict.fromkeys(node for cause in self.causes.values() for node in cause.nodes)
        return Highlight(nodes=list(nodes), caption=self.message)

    def picture(self) -> str:
        """The graph as HTML, with the suspect nodes lit and no gradients. Empty with no cause."""
        if self.output is None or not self.causes:
            return ""
        return str(draw_copy(self.output, self.names, self.highlight().nodes)._repr_html_())

    def _repr_html_(self) -> str:
        return paragraph(self.message) + self.picture()

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return self.message


def diagnose(output: Value, wrt: Value, answer: object) -> Diagnosis:
    """Is `answer` the derivative of `output` with respect to `wrt`? If not, what went wrong?"""
    order = checked_order(output)
    right = gradients(output, require_value(wrt, "the variable"))
    names = find_names(order if wrt in order else [*order, wrt])
    graph = Rerun(order, wrt)
    size = sum(np.size(node.numbers) for user in graph.uses for node in user.inputs)
    too_large = len(graph.uses) > MAX_NODES or size > MAX_NUMBERS
    outcomes = None if too_large else lambda mistake: mistake.outcomes(graph)
    verdict = judge(f"∂{names[output]}/∂{names[wrt]}", answer, right, outcomes, names)
    return replace(verdict, output=output, names=names)


def judge(
    asked: str,
    answer: object,
    right: Data,
    outcomes: Callable[[Mistake], Sequence[Outcome]] | None,
    names: Names,
) -> Diagnosis:
    """Compare an answer with the right one, and then with what each mistake would give."""
    try:
        given = parse_answer(answer)
    except AnswerError as error:
        return Diagnosis(False, str(error), {}, readable=False)
    if agrees(given, right):
        return Diagnosis(True, f"Right: {asked} = {text.numbers(right)}.", {})
    causes = {
        id: cause
        for id, mistake in Mistake.known.items()
        if outcomes and (cause := find_cause(mistake, outcomes(mistake), given, names))
    }
    verdict = f"{asked} is not {text.numbers(given) if np.size(given) <= 8 else 'that array'}."
    if misshapen := np.shape(given) != np.shape(right) and max(map(np.size, (given, right))) > 1:
        wanted, found = shape_words(np.shape(right)), shape_words(np.shape(given))
        verdict = f"{asked} is {wanted}, but the answer is {found}."
    if causes:
        lead = "One known mistake" if len(causes) == 1 else f"Any of {len(causes)} mistakes"
        hints = [cause.hint for cause in causes.values()]
        advice = ("\n• " if len(hints) > 1 else " ").join([f"{lead} would give that:", *hints])
    elif misshapen:
        advice = "It needs one number for each element of the node."
        if isinstance(answer, tuple) and not np.shape(right):
            advice = COMMA
    elif is_rounded(given, right):
        advice = ROUNDED
    elif outcomes is None:
        advice = (
            f"No cause was sought: the limit is {MAX_NODES} nodes and {MAX_NUMBERS:,} numbers "
            "between the variable and the output."
        )
    else:
        advice = "No known mistake gives that answer. Check the arithmetic, one step at a time."
    return Diagnosis(False, f"{verdict} {advice}", causes)


def find_cause(
    mistake: Mistake, outcomes: Sequence[Outcome], given: Data, names: Names
) -> Cause | None:
    """Where a mistake gives this answer, if it does. One node is a better lead than all of them."""
    fits = [outcome for outcome in outcomes if agrees(given, outcome.grad)]
    if not fits:
        return None
    single = [outcome for outcome in fits if not outcome.throughout]
    nodes = list(dict.fromkeys(node for outcome in single or fits for node in outcome.nodes))
    some = [names[node] for node in nodes[:3]] + ["others"] * (len(nodes) > 3)
    where = (" or " if single else " and ").join(filter(None, [", ".join(some[:-1]), some[-1]]))
    return Cause(nodes, mistake.hint.replace("{node}", where))


def is_rounded(given: Data, right: Data) -> bool:
    """Is the answer what rounding a fraction to one or two significant digits gives?"""
    pairs = zip(np.ravel(given), np.ravel(right), strict=True)
    return all(
        agrees(a, b) or (b != round(b) and a in (float(f"{b:.1g}"), float(f"{b:.2g}")))
        for a, b in pairs
    )
