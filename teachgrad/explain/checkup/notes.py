"""What the findings leave unsaid: what was assumed, what was not tried, and what is unexplained."""

from collections.abc import Iterator
from dataclasses import replace

from ... import text
from .causes import LARGE_INPUTS, Search
from .report import about
from .trials import STEPS, Trials


def notes(search: Search, explained: bool) -> Iterator[str]:
    trials = search.trials
    if search.stuck:
        yield _unexplained(search)
    if trials.untried:
        yield _not_tried(trials)
    elif (odd := search.odd_inputs(LARGE_INPUTS)) and not (explained or search.in_doubt):
        yield f"{odd}. It learns all the same, but a size near 1 is usually easier."
    changed = search.base.lr != trials.own.lr
    if trials.lr is None and trials.done and (changed or search.stuck or explained):
        why = f", since {about(trials.own.lr)} did not suit" if changed else ""
        yield (
            f"The trials used plain descent with lr = {about(search.base.lr)}{why}. To have your "
            "own rate tested, pass your optimiser: tg.checkup(loss, optimiser)."
        )


def _unexplained(search: Search) -> str:
    trials, now = search.trials, search.now
    words = f"The loss does not fall, and I cannot say why. On a copy, it {now.outcome()}."
    if trials.has_data:
        words += f" Ignoring the inputs would give {about(trials.par)}."
    others = [trial for trial in trials.done if trial is not now and trial.change]
    if better := [trial for trial in others if search.beats(trial, now)]:
        return f"{words} With {better[0].change}, it {better[0].outcome()}."
    if others:
        cures = (
            trials.describe(replace(t.setup, fresh=-1), trials.own) or t.change for t in others
        )
        words += f" These did not help: {'; '.join(dict.fromkeys(cures))}."
    if trials.has_data:
        words += " The model may be too simple, or the targets may not match the inputs."
    return words


def _not_tried(trials: Trials) -> str:
    cures = (
        trials.describe(replace(t.setup, fresh=-1), trials.own) or t.change for t in trials.untried
    )
    what = [cure or "training it as it is" for cure in dict.fromkeys(cures)]
    if not trials.done:
        what = [*(cure for cure in what if "lr = " not in cure), "other learning rates"]
    if impure := trials.exam.impure:
        why = (
            f"No cure was tried, since running {trials.exam.places.of(impure[:1])} again might "
            "draw random numbers or change its state."
        )
    elif trials.allowed < STEPS:
        most = f"more than {text.count(len(trials.done), 'trial')}" if trials.done else "a trial"
        why = f"This graph is too large for {most}. A loss on fewer examples would allow more."
    else:
        why = f"The {STEPS} steps were used up."
    return f"{why} Not tried: {'; '.join(what)}."
