"""Which cures to try, and what their results show.

A symptom only makes a cause worth a trial. The cause is named if its cure beats a control: the
same trial without the cure. A fault in the setup, such as the rate, may have wrecked the weights
already, so its cure and its control may both start afresh. The weights are blamed only after that.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from .anatomy import name
from .exam import Exam
from .report import Finding, about
from .trials import ROUNDS, Setup, Trial, Trials
from .weights import Suspect, weight_suspects

# Losses are in units of `Trials.par`, the loss of the best answer that ignores the inputs.
LEARNED = 0.5  # a loss under this needs no cure
SOLVED = 0.02
MARGIN = 0.04  # by which a cure must beat par, and its control
CRAWL = 0.02  # a fall of less than this in a trial is no progress
UNSTEADY = 0.3  # the rises in a trial add up to more than this
WILD = 5.0
FAR = 1000  # a loss that only overshooting, or a strange start, leads to

LARGE_INPUTS, ODD_INPUTS, SMALL_INPUTS = 15, 3, 0.03  # the size of the largest feature
DEEP = 4  # layers of sigmoids
SCALE = "Give each input a mean near 0 and a size near 1"


class Search:
    def __init__(self, exam: Exam, trials: Trials) -> None:
        self.exam, self.net, self.places, self.trials = exam, exam.net, exam.places, trials
        self.base = trials.own  # with the faults that are already named put right
        self.in_doubt = False  # was it not shown either to learn, or why it does not?
        self.stuck = False
        self.found: list[Finding] = []

    def run(self) -> list[Finding]:
        exam, trials = self.exam, self.trials
        trains = trials.params and (self.net.is_loss or trials.lr is not None)
        if not trains or (exam.nonfinite and not trials.has_data):
            self.in_doubt = True
            return list(self.not_cleared(""))
        self.found = self.proven()
        solved = 0 <= exam.loss < SOLVED * (trials.scale if trials.has_data else 1)
        trained = self.gain(exam.loss) > LEARNED
        if not exam.nonfinite and (solved or (trained and trials.lr is None)):
            return self.found
        if trials.lr is None and len(self.net.layers) == 1 and self.gain(exam.loss) < -FAR:
            return self.found or [next(self.inputs(LARGE_INPUTS), None) or self.thrown_far()]
        if self.learns(self.now):
            return self.found or list(islice(self.despite_inputs(), 1))
        if cause := next(self.suspects(), None):
            return [*self.found, cause]
        now = self.now
        if not now.losses:
            self.in_doubt = not trained
        elif not self.gain(now.level) > MARGIN:
            self.in_doubt = True
            at_minimum = not trials.has_data and self.steady(now) and not exam.symptoms
            explained = self.found or exam.nonfinite or any(exam.cut_off())
            self.stuck = not (at_minimum or explained or self.still_falls(now))
        return self.found

    def suspects(self) -> Iterator[Finding]:
        """The causes whose cure works. One that would also yield to a later cure comes first."""
        yield from self.inputs(LARGE_INPUTS)
        yield from self.sigmoids(DEEP)
        yield from self.too_fast()
        if self.learns(self.now):  # at a better rate than the one that was assumed
            return
        if not self.found:
            yield from self.weights()
        yield from self.too_slow()
        if self.gain(self.now.level) < MARGIN or not self.steady(self.now):
            yield from self.inputs(ODD_INPUTS)
            yield from self.sigmoids(2) if self.trials.lr is not None else ()

    # Judging trials.

    @property
    def now(self) -> Trial:
        return self.trials.run(self.base)

    @property
    def afresh(self) -> Setup:
        return replace(self.base, fresh=self.net.top) if self.trials.has_data else self.base

    def gain(self, loss: float) -> float:
        return (self.trials.par - loss) / self.trials.scale

    def learns(self, trial: Trial) -> bool:
        usual = min(trial.level, float(np.median(trial.losses))) if trial.whole else np.inf
        return self.gain(usual) > LEARNED

    def steady(self, trial: Trial) -> bool:
        return trial.climb < UNSTEADY * self.trials.scale

    def crawls(self, trial: Trial, share: float = CRAWL) -> bool:
        size = max(self.trials.scale, abs(trial.level))
        return abs(trial.fall) + trial.climb < share * size

    def still_falls(self, trial: Trial) -> bool:
        least = CRAWL / 4 * self.trials.scale
        return self.steady(trial) and trial.losses[ROUNDS // 2] - trial.level > least

    def beats(self, cure: Trial, control: Trial) -> bool:
        if not control.losses or not np.isfinite(cure.level):
            return False
        gain, other = self.gain(cure.level), self.gain(control.level)
        if gain > MARGIN + 1.5 * max(other, 0):
            return True
        falls = self.steady(cure) and not self.crawls(cure) and cure.fall > 0
        if gain > MARGIN or (falls and gain > -0.5):
            return control.level > 2 * cure.level > 0
        return falls and gain > -5 and control.level > 10 * cure.level

    def evidence(self, cure: Trial, control: Trial) -> str:
        change = self.trials.describe(cure.setup, control.setup)
        start = "From fresh random weights, with" if control.setup.fresh >= 0 else "With"
        if cure.setup.lr != control.setup.lr:
            without = f"with lr = {about(control.setup.lr, 3)}"
        else:
            without = "as it is" if control.setup == self.trials.own else "without that"
        return (
            f"{start} {change}, the loss {cure.outcome()} in {ROUNDS} rounds; {without}, it "
            f"{control.outcome()}."
        )

    # Faults that the graph proves. A trial shows what they cost.

    def proven(self) -> list[Finding]:
        exam, trials = self.exam, self.trials
        same = exam.identical(exam.numbers)
        if not (same or exam.squashed_twice or trials.training.uncleared):
            return []
        as_is = self.now
        grads = {p: exam.grads.get(p, 0 * exam.numbers[p]) for p in self.net.params}
        later = {**exam.numbers, **trials.reached} if as_is.whole else grads
        same = [k for k in same if k in exam.identical(grads) and k in exam.identical(later)]
        self.base = replace(
            self.base,
            cleared=bool(trials.training.uncleared),
            unsquashed=bool(exam.squashed_twice),
            fresh=self.net.top if same else -1,
        )
        if not (self.beats(self.now, as_is) or self.learns(self.now)) and self.base != trials.own:
            self.base = min(self.base, self.afresh, key=lambda setup: trials.run(setup).level)
        shown = ""
        if self.now.level < as_is.level and self.now.outcome() != as_is.outcome():
            shown = self.evidence(self.now, as_is) + " "
        return [*self.not_cleared(shown), *self.squashed(shown), *self.identical(same, shown)]

    def not_cleared(self, shown: str) -> Iterator[Finding]:
        training = self.trials.training
        if params := list(training.uncleared):
            yield Finding(
                "gradients not cleared",
                tuple(params),
                f"backward() adds to .grad, and that of {self.places.listed(params)} still holds "
                f"the gradients of earlier steps. {shown}Call zero_grad() before each backward()."
                f"{training.doubt}",
            )

    def squashed(self, shown: str) -> Iterator[Finding]:
        if twice := self.exam.squashed_twice:
            first, second = next(iter(twice.items()))
            own = "sigmoid" if name(second).startswith("binary") else "softmax"
            taker = "another softmax" if name(second) == own else second.op.symbol
            does = "" if name(second) == own else f", which applies a {own} of its own"
            yield Finding(
                "softmax twice",
                tuple(twice),
                f"The result of {self.places.of([first])} goes into {taker}{does}. Scores between "
                f"0 and 1 can never give a sure answer. {shown}Pass the scores from before the "
                f"{name(first)}.",
            )

    def identical(self, heights: list[int], shown: str) -> Iterator[Finding]:
        if weights := [p.leaf for height in heights for p in self.net.layers[height]]:
            yield Finding(
                "identical units",
                tuple(weights),
                f"In {self.places.listed(weights)}, all the units of a layer have the same weights "
                f"and get the same gradient, so they stay the same and act as one. {shown}Start "
                "the weights at random, not at 0 or any other one number.",
            )

    # Faults in the setup.

    @cached_property
    def input_sizes(self) -> tuple[float, float]:
        """The largest feature's root mean square, and the widest one's standard deviation."""
        tables = self.exam.examples.values()
        size = max((np.sqrt(np.mean(x * x, axis=0)).max() for x in tables), default=1.0)
        spread = max((x.std(0).max() if len(x) > 3 else x.std() for x in tables), default=1.0)
        return float(size), float(spread)

    def odd_inputs(self, limit: float) -> str:
        size, spread = self.input_sizes
        if size > limit:
            largest = max(np.abs(x).max() for x in self.exam.examples.values())
            return f"The inputs are as large as {about(largest, 3)}"
        return f"The inputs vary by only about {about(spread, 1)}" if spread < SMALL_INPUTS else ""

    def inputs(self, limit: float, afresh: bool = False) -> Iterator[Finding]:
        if not (odd := self.odd_inputs(limit)):
            return
        starts = [self.base, replace(self.afresh, head_size=1.0), self.afresh]
        for start in starts[1:2] if afresh else starts:
            cure = self.trials.run(replace(start, scaled=True))
            if np.isfinite(cure.level) and self.beats(cure, control := self.trials.run(start)):
                yield Finding(
                    "unscaled inputs",
                    self.exam.inputs,
                    f"{odd}. {self.evidence(cure, control)} {SCALE}{self.start_again(control)}.",
                )

    def despite_inputs(self) -> Iterator[Finding]:
        """For a network that learns, but perhaps worse than it would on scaled inputs."""
        yield from self.inputs(LARGE_INPUTS, afresh=True)
        if (odd := self.odd_inputs(LARGE_INPUTS)) and self.exam.symptoms:
            sentence = f"{odd}. The loss falls all the same, but it may stall early. {SCALE}."
            yield Finding("unscaled inputs", self.exam.inputs, sentence, "sign")

    def sigmoids(self, least: int) -> Iterator[Finding]:
        layers = self.trials.sigmoids
        depth = len({self.net.height[layer[0]] for layer in layers})
        if depth < least:
            return
        cure = self.trials.run(replace(self.afresh, tanh=True))
        if self.beats(cure, self.now) and self.beats(cure, control := self.trials.run(self.afresh)):
            what = "time steps" if any(p.time_steps for p in self.net.weights) else "layers"
            sizes = [f.sentence for f in self.exam.gradient_size(10) if f.kind.startswith("van")]
            yield Finding(
                "vanishing gradient",
                tuple(x for layer in layers for x in layer),
                " ".join(
                    [f"Each of {depth} {what} has a sigmoid, whose slope is at most ¼.", *sizes]
                )
                + f" {self.evidence(cure, control)} Use tanh or relu in the hidden layers.",
            )

    def too_fast(self) -> Iterator[Finding]:
        now, wrecked = self.now, bool(self.weight_suspects or self.exam.nonfinite)
        if self.steady(now) and not wrecked and not self.crawls(now):
            return
        # The user's own start is gone if the weights are wrecked. It had a last layer of full size.
        usual = replace(self.afresh, head_size=1.0)
        for start in dict.fromkeys([self.afresh, usual] if wrecked else [self.base, self.afresh]):
            control = self.trials.run(start)
            wild = control.climb > WILD * self.trials.scale
            if self.steady(control) or len(control.losses) == 1 or (start == usual and not wild):
                continue
            lr = start.lr
            for _ in range(12):
                lr = float(f"{lr / 10:.3g}")
                cure = self.trials.run(replace(start, lr=lr), ceiling=3)
                better = self.beats(cure, control) or (wild and self.steady(cure))
                if better and self.beats(cure, now):
                    yield from self.rate(cure, control, "large: the steps overshoot")
                    return
                if self.steady(cure) or not cure.losses:
                    break

    def too_slow(self) -> Iterator[Finding]:
        # Far above par, any usable rate makes the loss drop quickly.
        if not self.crawls(self.now, 5 * CRAWL if self.gain(self.now.level) < -0.25 else CRAWL / 2):
            return
        if not self.crawls(control := self.trials.run(self.afresh)):
            return
        # A small step lowers the loss in proportion to the rate. Aim at a fall of about par.
        lr = control.setup.lr
        share = control.fall / max(self.trials.scale, abs(control.level))
        if lr == 0:
            lr = 0.1
        elif share > 1e-13:
            lr *= 10 ** min(max(round(-np.log10(share)), 2), 12)
        else:
            return
        cures = []
        for _ in range(3):
            cure = self.trials.run(replace(control.setup, lr=float(f"{lr:.3g}")), ceiling=3)
            if self.beats(cure, control) and cure.level < self.now.level:
                cures.append(cure)
            lr *= 10 if self.steady(cure) else 0.1
            if (cures and self.steady(cure)) or lr < 5 * control.setup.lr:
                break
        if cures:
            yield from self.rate(cures[-1], control, "small: the steps hardly move the parameters")

    def rate(self, cure: Trial, control: Trial, fault: str) -> Iterator[Finding]:
        if self.trials.lr is None:  # the fault is in the rate that was assumed
            self.base = replace(self.base, lr=cure.setup.lr)
            return
        yield Finding(
            "learning rate",
            tuple(self.trials.params),
            f"lr = {about(control.setup.lr, 3)} is too {fault}. {self.evidence(cure, control)} "
            f"Try lr = {about(cure.setup.lr, 3)}"
            f"{self.start_again(control) if cure.setup.lr < control.setup.lr else ''}.",
        )

    def thrown_far(self) -> Finding:
        """For a model of one layer, which can come back from anywhere, at an unknown rate."""
        sentence = (
            f"The loss is {about(self.exam.loss)}, where ignoring the inputs would give "
            f"{about(self.trials.par)}. If it rose as you trained, your steps overshoot: try a "
            "rate 10 times smaller. To have that tested, pass your optimiser in place of the "
            "parameters."
        )
        return Finding("learning rate", tuple(self.trials.params), sentence, "sign")

    def start_again(self, control: Trial) -> str:
        return ", and start from fresh weights" if control.setup.fresh >= 0 else ""

    # Faults in the weights.

    @cached_property
    def weight_suspects(self) -> list[Suspect]:
        if not self.trials.has_data:
            return []
        return list(weight_suspects(self.exam, self.exam.loss / self.trials.scale))

    def weights(self) -> Iterator[Finding]:
        for finding, change, advice in self.weight_suspects:
            cure = self.trials.run(setup := replace(self.base, **change))
            if setup.fresh >= 0 and not self.beats(cure, self.now):
                cure = self.trials.run(replace(setup, head_size=1.0))  # quicker under plain descent
            if self.beats(cure, self.now):
                shown = self.evidence(cure, self.now)
                if self.trials.lr is None and finding.kind != "vanishing gradient":
                    advice += " If training led to this, use a smaller lr too."
                yield replace(finding, sentence=f"{finding.sentence} {shown} {advice}")
