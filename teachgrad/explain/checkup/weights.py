"""What may be wrong with the weights themselves, and the cure to try for it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .anatomy import Parameter
from .exam import Exam
from .report import Finding, about

LARGE, SMALL = 1.9, 0.25  # as multiples of the usual starting size
VAST = 1000  # large enough to explain an overflow
FADES = 30  # a gradient that shrinks or grows this many times is worth a trial
AFRESH = "Start afresh, with random weights of the usual size and biases of 0."


class Suspect(NamedTuple):
    finding: Finding
    cure: dict[str, Any]  # the fields of a trial's Setup to change
    advice: str = AFRESH


def weight_suspects(exam: Exam, times_par: float) -> Iterator[Suspect]:
    """The likeliest first. A layer that is drawn again takes those after it along."""
    net = exam.net
    matrices = [
        group
        for layer in net.layers.values()
        for group in ([[p] for p in layer] if layer[0].leaf.shape else [layer])
        if group[0].role == "weight"
    ]
    large = [
        group for group in matrices if _size(exam, group) > (VAST if exam.nonfinite else LARGE)
    ]
    small = [group for group in matrices if 0 < _size(exam, group) < SMALL]
    if exam.nonfinite:
        if large:
            yield _sized(exam, large, "exploding gradient", [])
        return
    changes = exam.gradient_size(FADES)
    fades = [f for f in changes if f.kind == "vanishing gradient"]
    grows = [f for f in changes if f.kind == "exploding gradient"]
    deep, largest = len(net.layers) > 1, max((_size(exam, group) for group in large), default=0)
    if large and exam.saturated:
        yield _sized(exam, large, "saturated", exam.saturated)
    elif large and (grows or times_par > (3 if deep else VAST) or (deep and largest > 2 * LARGE)):
        yield _sized(exam, large, "exploding gradient", grows)
    recurrent = [p.leaf for p in net.weights if p.is_square_and_recurrent]
    if changes and recurrent:
        advice = (
            f"Start {exam.places.listed(recurrent)} as an orthogonal matrix, which keeps a "
            "gradient's size from one time step to the next, or use shorter sequences."
        )
        yield Suspect(changes[0], {"orthogonal": True}, advice)
    if fades and small:
        yield _sized(exam, small, "vanishing gradient", fades)
    for symptom in [*exam.dead[:1], *exam.saturated[:1]]:
        yield Suspect(symptom, {"fresh": net.layer_before(symptom.nodes[0])})
    if changes and not recurrent:
        yield Suspect(changes[0], {"fresh": net.top})


def _size(exam: Exam, weights: Sequence[Parameter]) -> float:
    """As a multiple of the usual start, whose variance is 2 / fan-in."""
    scaled = [np.ravel(exam.numbers[p.leaf]) * (p.fan_in / 2) ** 0.5 for p in weights]
    numbers = np.concatenate(scaled)
    return float(np.hypot.reduce(numbers, initial=0) / len(numbers) ** 0.5)  # it cannot overflow


def _sized(exam: Exam, groups: list[list[Parameter]], kind: str, seen: list[Finding]) -> Suspect:
    leaves = tuple(p.leaf for group in groups for p in group)
    size = float(np.exp(np.mean([np.log(_size(exam, group)) for group in groups])))
    how = f"{about(size, 1)} times" if size > 1 else f"{about(100 * size, 1)}% of"
    words = f"The weights in {exam.places.listed(leaves)} are about {how} the usual starting size."
    if seen:
        words, leaves = f"{words} {seen[0].sentence}", seen[0].nodes
    return Suspect(Finding(kind, leaves, words), {"fresh": groups[0][0].height})
