"""Why an answer is wrong: try each known mistake on the graph, and see which give that number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import text
from ..engine import Value
from ..engine.support.checks import require_value
from ..engine.support.data import Data
from ..engine.sweeps import checked_order, downstream, gradients
from ..explain.tables import paragraph
from ..highlight import Highlight
from ..names import Names, find_names
from .answers import AnswerError, agrees, parse_answer
from .follow_up import DOUBT, MAX_ASKED, SLIP, best_question, explanations, shares
from .forms import shape_words
from .mistakes import Mistake
from .pictures import draw_copy
from .rerun import Outcome
from .views import Views

# Between the variable and the output. Past these, an answer is judged but no cause is sought.
MAX_NODES = 100
MAX_NUMBERS = 20_000

COMMA = "In Python a comma makes a tuple: write 1.5 or 1500, not 1,5 or 1,500."
ROUNDED = "It may be rounded too far: give at least three significant digits."
SIGN = "Only the sign is wrong. Check each subtraction, and each product with a negative number."
REPLY = "Add it to the call, as "
NO_CAUSE = "No known mistake gives that answer. Check the arithmetic, one step at a time."


class Cause(NamedTuple):
    """A mistake that fits an answer: where it would have been made, and its hint."""

    nodes: Sequence[Value]
    hint: str
    fits: Sequence[Outcome] = ()


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The verdict on an answer. It is true if the answer is right."""

    correct: bool
    message: str
    causes: Mapping[str, Cause]
    readable: bool = True  # could the answer be read as numbers at all?
    output: Value | None = None
    names: Names = field(default_factory=dict)
    ask: Value | None = None  # the node whose gradient would best tell the causes apart

    @property
    def mistakes(self) -> list[str]:
        """The id of each mistake that gives this answer, the likeliest first."""
        return list(self.causes)

    def message_for(self, call: str) -> str:
        """The message, for a learner who must reply with this call, not the one that was made."""
        if self.ask is None or not call.endswith(")"):
            return self.message
        words, _, work = self.message.rpartition(REPLY)
        return f"{words}Put it in a new cell:\n    {call[:-1]}, {work[:-1]})"

    def highlight(self) -> Highlight:
        nodes = dict.fromkeys(node for cause in self.causes.values() for node in cause.nodes)
        notes = {} if self.ask is None else {self.ask: "your gradient here?"}
        return Highlight(nodes=list(nodes), notes=notes, caption=self.message)

    def picture(self) -> str:
        """The graph as HTML, with the suspect nodes lit and no gradients. Empty with none."""
        lit = self.highlight()
        if self.output is None or not lit.nodes:
            return ""
        return str(draw_copy(self.output, self.names, lit.nodes, notes=lit.notes)._repr_html_())

    def _repr_html_(self) -> str:
        return paragraph(self.message) + self.picture()

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return self.message


def diagnose(
    output: Value, wrt: Value, answer: object, work: Mapping[Any, object] | None = None
) -> Diagnosis:
    """Is `answer` the derivative of `output` with respect to `wrt`? If not, what went wrong?

    `work` gives other gradients from the same working, by node or by name, as in {h: 12}.
    """
    order = checked_order(output)
    right = gradients(output, require_value(wrt, "the variable"))
    names = find_names(order if wrt in order else [*order, wrt])
    try:
        shown = _read_work({} if work is None else work, order, names)
    except AnswerError as error:
        return Diagnosis(False, str(error), {}, readable=False)
    route = downstream(order, [wrt])
    views = Views(order, wrt, names) if _is_small(route) else None
    asked = f"∂{names[output]}/∂{names[wrt]}"
    outcomes = views.outcomes if views else None
    found = judge(asked, answer, right, outcomes, views.names if views else names)
    if views and found.readable and not found.correct:
        given = parse_answer(answer)
        if any(cause.fits for cause in found.causes.values()):
            nodes = [x for x in reversed(order) if x.needs_grad and x is not wrt and x not in shown]
            nodes.sort(key=lambda x: x not in route)  # the learner already has those on the route
            askable = [x for x in nodes if np.size(x.numbers) <= MAX_ASKED]
            found = _weigh(found, views, given, shown, askable if _is_small(order) else [])
            found = replace(found, message=f"{_refusal(asked, given, right)} {found.message}")
        if found.ask is not None:
            name = names[found.ask]
            question = f"To tell which, what do you get for ∂{names[output]}/∂{name}?"
            words = f"{found.message}\n{question} {REPLY}work={{{name!r}: ...}}."
            found = replace(found, message=words)
        elif not found.causes:
            found = replace(found, message=found.message + _on_work(output, shown, route, names))
    return replace(found, output=output, names=names)


def _is_small(nodes: Sequence[Value] | set[Value]) -> bool:
    size = sum(np.size(x.numbers) for node in nodes for x in node.inputs)
    return len(nodes) <= MAX_NODES and size <= MAX_NUMBERS


def _read_work(
    work: Mapping[Any, object], order: Sequence[Value], names: Names
) -> dict[Value, Data]:
    if not isinstance(work, Mapping):
        raise TypeError("work gives other gradients by node or by name, as in work={h: 12}.")
    nodes = {key: x for x in order if x.needs_grad for key in (x, names[x])}
    shown = {}
    for key, grad in work.items():
        if key not in nodes:
            raise ValueError(
                f"work has the key {key!r:.40}, which is no node that gets a gradient in this "
                "graph. Give one of its Values, or the name that its drawing shows."
            )
        try:
            shown[nodes[key]] = parse_answer(grad)
        except AnswerError as error:
            raise AnswerError(f"In work, at {names[nodes[key]]}: {error}") from None
    if shown and not _is_small(order):
        raise ValueError(f"work needs a graph of at most {MAX_NODES} nodes. Leave it out.")
    return shown


def _weigh(
    found: Diagnosis,
    views: Views,
    given: Data,
    work: Mapping[Value, Data],
    askable: Sequence[Value],
) -> Diagnosis:
    """Keep the causes that the work bears out, and ask for more if there is still doubt."""
    left = explanations(views, {id: x.fits for id, x in found.causes.items()}, given, work)
    odds = shares(left)
    slip = odds.pop(SLIP, 0.0)
    doubtful = len(odds) > 1 or (odds and slip > DOUBT)
    ask = best_question(left, askable) if doubtful else None
    if not odds or (slip > 0.5 and (work or ask is None)):
        graph = views.views[0].graph
        if agrees(given, -graph.right[graph.wrt]):
            return Diagnosis(False, SIGN, {"sign-flipped": Cause([], SIGN)})
        words = "That is more likely a slip of arithmetic than a wrong rule."
        return Diagnosis(False, words if odds else "No known mistake gives all of that.", {})
    causes = {}
    for id in odds:
        fits = [x.outcome for x in left if x.id == id and x.outcome]
        cause = name_cause(Mistake.known[id], fits, views.names)
        causes[id] = cause._replace(nodes=[*dict.fromkeys(views.origin[x] for x in cause.nodes)])
    advice = _listed(causes, "that and your other work" if work else "that")
    if slip > DOUBT:
        advice += "\nIt may be chance: a slip of arithmetic would give it too."
    return Diagnosis(False, advice, causes, ask=ask)


def _on_work(output: Value, work: Mapping[Value, Data], route: set[Value], names: Names) -> str:
    """Where the other gradients show that the fault lies."""
    words = ""
    for node, grad in work.items():
        words += f" Your ∂{names[output]}/∂{names[node]} is "
        if agrees(grad, gradients(output, node)):
            words += "right, so check the steps after it." if node in route else "right."
        else:
            words += "not right either, so diagnose that first."
    return words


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
        id: name_cause(mistake, fits, names)
        for id, mistake in Mistake.known.items()
        if outcomes and (fits := [x for x in outcomes(mistake) if agrees(given, x.grad)])
    }
    if causes := without_restatements(causes):
        advice = _listed(causes, "that")
    elif _is_misshapen(given, right):
        typed_comma = isinstance(answer, tuple) and not np.shape(right)
        advice = COMMA if typed_comma else "It needs one number for each element of the node."
    elif agrees(given, -right):
        advice, causes = SIGN, {"sign-flipped": Cause([], SIGN)}
    elif is_rounded(given, right):
        advice = ROUNDED
    elif outcomes is None:
        advice = (
            f"No cause was sought: the limit is {MAX_NODES} nodes and {MAX_NUMBERS:,} numbers "
            "between the variable and the output."
        )
    else:
        advice = NO_CAUSE
    return Diagnosis(False, f"{_refusal(asked, given, right)} {advice}", causes)


def _is_misshapen(given: Data, right: Data) -> bool:
    return np.shape(given) != np.shape(right) and max(map(np.size, (given, right))) > 1


def _refusal(asked: str, given: Data, right: Data) -> str:
    if _is_misshapen(given, right):
        wanted, found = shape_words(np.shape(right)), shape_words(np.shape(given))
        return f"{asked} is {wanted}, but the answer is {found}."
    return f"{asked} is not {text.numbers(given) if np.size(given) <= 8 else 'that array'}."


def _listed(causes: Mapping[str, Cause], what: str) -> str:
    lead = "One known mistake" if len(causes) == 1 else f"Any of {len(causes)} mistakes"
    hints = [cause.hint for cause in causes.values()]
    return ("\n• " if len(hints) > 1 else " ").join([f"{lead} would give {what}:", *hints])


def name_cause(mistake: Mistake, fits: Sequence[Outcome], names: Names) -> Cause:
    """Where a mistake gives the answer. One node is a better lead than all of them."""
    single = [outcome for outcome in fits if not outcome.throughout]
    nodes = list(dict.fromkeys(node for outcome in single or fits for node in outcome.nodes))
    some = list(dict.fromkeys(names[node] for node in nodes))
    some = [*some[:3], "others"] if len(some) > 3 else some
    where = (" or " if single else " and ").join(filter(None, [", ".join(some[:-1]), some[-1]]))
    other = next((names[x.other] for x in fits if x.other is not None), "{other}")
    return Cause(nodes, mistake.hint.replace("{other}", other).replace("{node}", where), fits)


def without_restatements(causes: Mapping[str, Cause]) -> dict[str, Cause]:
    """Leave out a mistake that only says less plainly what another says."""
    dropped = set()
    if "statistics-constant" in causes:  # a statistic that is held constant is a lost path
        dropped.add("overwrite")
    if "exponent-lost" in causes and "sum-halves" in causes:
        # A gradient that is shared out over a broadcast sum is averaged, not halved.
        sums = causes["sum-halves"].nodes
        if all(x.inputs[0].shape != x.inputs[1].shape for x in sums):
            dropped.add("sum-halves")
    return {id: cause for id, cause in causes.items() if id not in dropped}


def is_rounded(given: Data, right: Data) -> bool:
    """Is the answer what rounding a fraction to one or two significant digits gives?"""
    pairs = zip(np.ravel(given), np.ravel(right), strict=True)
    return all(
        agrees(a, b) or (b != round(b) and a in (float(f"{b:.1g}"), float(f"{b:.2g}")))
        for a, b in pairs
    )
