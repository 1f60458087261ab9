"""The mistakes that learners make. Each is declared once, as a wrong rule and a hint."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice, permutations
from typing import ClassVar, NamedTuple

import numpy as np

from ..engine import Value
from ..engine.op import unbroadcast
from ..engine.support.data import Data, shape_of
from ..engine.support.modes import allow_nonfinite
from .rerun import Arrow, ArrowRule, ForkRule, Rerun

PassRule = Callable[[Rerun], Iterable[Data]]


class Outcome(NamedTuple):
    """A gradient that a mistake gives, and where the mistake was made."""

    grad: Data
    nodes: Sequence[Value]
    throughout: bool


class Mistake:
    """A wrong rule. Once it is declared, every diagnosis tries it:

    Mistake("power-kept", "At {node}, the exponent must drop by one.",
            lambda e: e.right * e.x if e.op == "power" else None)

    Each of the `arrows` is a form of the mistake. It gives what an arrow passes back, or None
    where it does not apply. `fork` gives the totals that a list of contributions can lead to,
    and `whole` the results of a pass that goes wrong as a whole.
    """

    known: ClassVar[dict[str, "Mistake"]] = {}

    def __init__(
        self,
        id: str,
        hint: str,
        *arrows: ArrowRule,
        fork: ForkRule | None = None,
        whole: PassRule | None = None,
    ) -> None:
        rules = [*arrows, *filter(None, (fork, whole))]
        worded = isinstance(id, str) and isinstance(hint, str)
        if not (worded and rules and all(map(callable, rules))):
            raise TypeError(
                'Mistake takes an id, a hint and a wrong rule, as in Mistake("sign", '
                '"Check the sign at {node}.", lambda e: -e.right).'
            )
        self.id, self.hint, self.arrows, self.fork, self.whole = id, hint, arrows, fork, whole
        self.known[id] = self

    def outcomes(self, graph: Rerun) -> list[Outcome]:
        """What this mistake gives when it is made throughout, and at each single node."""
        found: list[Outcome] = []
        forms = [(arrow, None) for arrow in self.arrows] + [(None, self.fork)] * bool(self.fork)
        with allow_nonfinite():
            for arrow, fork in forms:
                grads, places = graph.sweep(arrow, fork)
                found += [Outcome(grad, places, True) for grad in grads if places]
                for node in places if len(places) > 1 else ():
                    found += [Outcome(g, [node], False) for g in graph.sweep(arrow, fork, node)[0]]
            if self.whole and graph.uses:
                found += [
                    x if isinstance(x, Outcome) else Outcome(x, [graph.output], True)
                    for x in self.whole(graph)
                ]
        return [outcome for outcome in found if np.isfinite(outcome.grad).all()]

    def outcomes_at(self, e: Arrow, before: Data | None) -> list[Outcome]:
        """What this mistake gives in one step, which adds to the total `before`, if any."""
        found = []
        with allow_nonfinite():
            for rule in self.arrows:
                if (wrong := rule(e)) is not None:
                    adds = before is not None and np.shape(wrong) == np.shape(before)
                    found.append(Outcome(before + wrong if adds else wrong, [e.node], False))
            if self.fork and before is not None:
                totals = self.fork([before, e.right])
                found += [Outcome(total, [e.node.inputs[e.i]], False) for total in totals]
        return [outcome for outcome in found if np.isfinite(outcome.grad).all()]

    def __repr__(self) -> str:
        return f"<mistake {self.id}>"


def _running_totals(parts: Sequence[Data]) -> list[Data]:
    return [sum(accumulate(order)) for order in islice(permutations(parts), 24)]


def _early(graph: Rerun) -> Iterator[Outcome]:
    forks = [x for x, uses in graph.uses.items() if len(uses) > 1 and x is not graph.wrt]
    if forks:
        yield from (Outcome(grad, forks, True) for grad in graph.recursions())
    for x in forks:
        yield from (Outcome(g, [x], False) for g in graph.sweep(fork=_running_totals, only=x)[0])


def _local_only(e: Arrow) -> Data:
    return Arrow(e.node, e.i, np.ones(shape_of(e.out))[()]).right


def _added(e: Arrow) -> Data:
    return None if (local := e.local) is None else unbroadcast(e.upstream + local, shape_of(e.x))


def _unswapped(e: Arrow) -> Data:
    return unbroadcast(e.upstream * e.x, shape_of(e.x)) if e.op == "mul" else None


def _exponent_lost(e: Arrow) -> Data:
    return e.right / p if e.op == "power" and (p := e.node.op.params["p"]) not in (0, 1) else None


def _is_activation(e: Arrow) -> bool:
    """A function of one number, such as tanh, exp or one that the user declared."""
    return len(e.args) == 1 and e.op not in ("neg", "power") and e.local is not None


def _activation_at(e: Arrow, x: Data, out: Data) -> Data:
    """The rule with the wrong numbers put in, if that makes any difference to it."""
    local = e.node.op.local(0, [x], out)
    return None if np.array_equal(local, e.local) else e.upstream * local


def _input_for_output(e: Arrow) -> Data:
    return _activation_at(e, e.x, e.x) if _is_activation(e) else None


def _activation_twice(e: Arrow) -> Data:
    return _activation_at(e, e.out, e.node.op(e.out)) if _is_activation(e) else None


def _is_broadcast(e: Arrow) -> bool:
    return shape_of(e.x) != shape_of(e.out) and e.local is not None


def _unsummed(e: Arrow) -> Data:
    return e.upstream * e.local if _is_broadcast(e) else None


def _averaged(e: Arrow) -> Data:
    return e.right * np.size(e.x) / np.size(e.out) if _is_broadcast(e) else None


def _untransposed(e: Arrow) -> Data:
    if e.op == "matmul" and np.ndim(e.args[1 - e.i]) > 1:
        with suppress(ValueError):  # the shapes do not fit, so the learner would have noticed
            wrong = e.args[0] @ e.upstream if e.i else e.upstream @ e.args[1]
            return wrong if shape_of(wrong) == shape_of(e.x) else None
    return None


def _diagonal(e: Arrow) -> Data:
    """Softmax ends in exp(x) / sum(exp(x)). Here each element feels only its own share."""
    if e.op == "softmax":
        return e.upstream * e.out * (1 - e.out)
    if e.op != "div":
        return None
    top, bottom = e.node.inputs
    if [x.op and x.op.name for x in (top, bottom)] != ["exp", "sum"] or bottom.inputs != (top,):
        return None
    return 0 * e.right if e.i else e.right * (1 - e.out)


def _uncleared(graph: Rerun) -> Iterator[Data]:
    yield 2 * graph.sweep()[0][0]  # only the leaves remember, as in PyTorch
    yield graph.second_pass()  # every node remembers, as in micrograd


# A hint holds no number, so that it cannot give the answer away.
# Problems are searched with these very rules: see problems.py before you change one.
BUILT_IN = (
    Mistake(
        "overwrite",
        "There is a fork at {node}, and only one of its paths was counted. "
        "Every path adds its share: +=, not =.",
        fork=list,
    ),
    Mistake(
        "multiply-at-fork",
        "The contributions that meet at {node} were multiplied. "
        "Multiply along a path, but add across paths.",
        fork=lambda parts: [math.prod(parts)],
    ),
    Mistake(
        "early-pass",
        "The gradient at {node} was passed on before it was complete, so part of it went back "
        "again later. Wait for every contribution: use a topological order.",
        whole=_early,
    ),
    Mistake(
        "local-only",
        "Going back from {node}, the local derivative was taken as the gradient. "
        "Multiply it by the upstream gradient.",
        _local_only,
    ),
    Mistake(
        "add-along-chain",
        "Going back from {node}, the upstream gradient and the local derivative were added. "
        "The chain rule multiplies them.",
        _added,
    ),
    Mistake(
        "product-unswapped",
        "In the product at {node}, a factor was taken as its own local derivative. "
        "It is the other factor.",
        _unswapped,
    ),
    Mistake(
        "sum-halves",
        "The sum at {node} shared its gradient out between its inputs. Each gets all of it.",
        lambda e: e.right / 2 if e.op == "add" else None,
    ),
    Mistake(
        "minus-lost",
        "A minus sign was lost at {node}. When what is subtracted goes up, the result goes down.",
        lambda e: -e.right if (e.op, e.i) in (("sub", 1), ("neg", 0)) else None,
    ),
    Mistake(
        "seed-value",
        "The pass started from the value of {node}. Start from its gradient: "
        "how fast does the output move with itself?",
        whole=lambda graph: graph.sweep(seed=graph.output.numbers)[0],
    ),
    Mistake(
        "not-cleared",
        "Gradients from an earlier backward pass were still there, and this pass added to them. "
        "Clear them first, with zero_grad().",
        whole=_uncleared,
    ),
    Mistake(
        "input-for-output",
        "The rule at {node} is written in terms of the function's output, "
        "but its input was put in.",
        _input_for_output,
    ),
    Mistake(
        "activation-twice",
        "At {node}, the function was applied again to its own output. "
        "Take the derivative at the input.",
        _activation_twice,
    ),
    Mistake(
        "activation-skipped",
        "The gradient went through the function at {node} unchanged. "
        "Multiply by that function's local derivative.",
        lambda e: e.upstream if _is_activation(e) else None,
    ),
    Mistake(
        "broadcast-unsummed",
        "An input of {node} was broadcast, so each of its elements is a fork. "
        "Add up the gradients of its copies: neither keep them apart nor average them.",
        _unsummed,
        _averaged,
    ),
    Mistake(
        "transpose-missing",
        "Going back through the matrix product at {node}, the other matrix was not transposed.",
        _untransposed,
    ),
    Mistake(
        "softmax-diagonal",
        "In the softmax at {node}, each score was taken to move only its own probability. "
        "They share one denominator, so it moves them all.",
        _diagonal,
    ),
    Mistake(
        "exponent-lost",
        "The power at {node} lost the factor in front. The exponent comes down: "
        "xⁿ has the local derivative n × xⁿ⁻¹.",
        _exponent_lost,
    ),
)
