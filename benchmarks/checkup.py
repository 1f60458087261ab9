"""Does `tg.checkup` name the true cause? `python benchmarks/checkup.py [DATA SET...]`

The faults are seeded, one to a run, in small networks that otherwise learn. Each network is
checked before training, and again straight after a loop of 100 steps. A fault that only slows
learning counts if it did harm: after the loop, the loss is above that of the same run without the
fault by a tenth of the loss of guessing. Exits with 1 if a target is missed.
"""

import sys
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from sklearn import datasets

import teachgrad as tg
from teachgrad import Value

EXAMPLES, WIDTH, STEPS = 48, 12, 100
TUNED_ON = ["moons", "digits", "diabetes"]
KEPT_OUT = ["wine", "breast cancer"]
NETWORKS = ["relu", "tanh", "convolutional", "recurrent", "attention"]
RATES = {
    "SGD": (0.1, 0.03, 0.01),
    "Adam": (0.01, 0.003, 0.001),
}  # all healthy; faults use the first
LOADERS: dict[str, Callable[[], Any]] = {
    "moons": lambda: datasets.make_moons(200, noise=0.15, random_state=0),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
}

# Each fault, and the kinds that are a true name for it.
FAULTS = {
    "rate too high": ["learning rate"],
    "rate too low": ["learning rate"],
    "inputs too large": ["unscaled inputs"],
    "inputs too small": ["unscaled inputs"],
    "weights all equal": ["identical units"],
    "weights too large": ["exploding gradient", "saturated"],
    "weights too small": ["vanishing gradient"],
    "biases far below 0": ["dead relu", "saturated"],
    "many sigmoids": ["vanishing gradient"],
    "fading through time": ["vanishing gradient"],
    "softmax twice": ["softmax twice"],
    "no zero_grad": ["gradients not cleared"],
    "layer cut off": ["no gradient"],
    "column meets row": ["accidental broadcast"],
}
ALWAYS_COUNT = [*list(FAULTS)[-4:], "weights all equal"]  # wrong, whether or not they did harm


@cache
def load(name: str) -> tuple[Any, Any]:
    """Examples near 1 in size, each laid out as a grid, and their classes or scaled targets."""
    x, y = LOADERS[name]()
    x = x / 16 if name == "digits" else (x - x.mean(0)) / x.std(0)
    rows = int(np.ceil(x.shape[1] ** 0.5))
    x = np.pad(x, ((0, 0), (0, -x.shape[1] % rows))).reshape(len(x), rows, -1)
    return x, (y - y.mean()) / y.std() if y.dtype.kind == "f" else y


@dataclass(frozen=True)
class Case:
    data: str
    network: str
    optimiser: str
    lr: float
    fault: str = ""
    long: bool = False  # blank time steps follow the data

    def applies(self) -> bool:
        regression: bool = load(self.data)[1].dtype.kind == "f"
        return {
            "softmax twice": not regression,
            "column meets row": regression,
            "fading through time": self.network == "recurrent",
            "many sigmoids": self.network != "recurrent",
        }.get(self.fault, True)


class Run:
    """A network, its data and its optimiser, with the case's fault."""

    def __init__(self, case: Case) -> None:
        self.case, fault = case, case.fault
        self.rng = np.random.default_rng(zlib.crc32(repr(replace(case, fault="")).encode()))
        pick = np.random.default_rng(zlib.crc32(repr(case).encode())).choice
        x, y = load(case.data)
        chosen = self.rng.permutation(len(x))[:EXAMPLES]
        self.x, self.y = x[chosen], y[chosen]
        self.outputs = 1 if y.dtype.kind == "f" else int(y.max()) + 1
        shares = np.unique(self.y, return_counts=True)[1] / EXAMPLES
        self.guessing = self.y.var() if self.outputs == 1 else -shares @ np.log(shares)
        self.sigmoids = pick([5, 6, 8]) if fault == "many sigmoids" else 0
        self.params: dict[str, Value] = {}
        self.loss()  # makes the parameters
        weights = [p for key, p in self.params.items() if key[0] == "W"]
        lr = case.lr
        if fault == "rate too high":
            lr *= pick([100, 1000, 10000])
        elif fault == "rate too low":
            lr /= pick([1e3, 1e4, 1e5])
        elif fault == "inputs too large":
            self.x = self.x * pick([50, 100, 255, 1000]) + pick([0, 100])
        elif fault == "inputs too small":
            self.x = self.x / pick([255, 1000, 10000])
        elif fault == "biases far below 0":
            self.params["b2" if "b2" in self.params else "b1"].data -= pick([10, 30, 100])
        elif fault == "fading through time":
            self.params["Wh"].data *= pick([0.3, 0.5])
        elif fault.startswith("weights"):
            factor = pick([5, 10, 30] if fault.endswith("large") else [0.01, 0.003, 0.001])
            same = pick([0, 0.05])
            for w in weights:
                w.data = np.full(w.shape, same) if fault.endswith("equal") else w.data * factor
        self.optimiser = getattr(tg.optim, case.optimiser)(self.params.values(), lr)

    def weight(self, key: str, *shape: int, fan_in: int = 0) -> Value:
        if key not in self.params:
            numbers = self.rng.normal(0, ((fan_in or shape[0]) / 2) ** -0.5, shape)
            self.params[key] = Value(np.linalg.qr(numbers)[0] if key == "Wh" else numbers, key)
        return self.params[key]

    def bias(self, key: str, size: int) -> Value:
        return self.params.setdefault(key, Value(np.zeros(size), key))

    def linear(self, key: object, x: Any, size: int = WIDTH) -> Any:
        return x @ self.weight(f"W{key}", x.shape[-1], size) + self.bias(f"b{key}", size)

    def features(self) -> Any:
        x, network = self.x, self.case.network
        if network == "convolutional":
            kernels = self.weight("W1", 4, 1, 3, 3, fan_in=9)
            stride = 2 if x.shape[1] > 4 else 1
            return tg.conv2d(x[:, None], kernels, self.bias("b1", 4), stride, 1).relu().flatten(1)
        if network == "recurrent":
            steps = x.reshape(EXAMPLES, 4, -1) if x.shape[1] == 8 else x
            h: Any = np.zeros((EXAMPLES, WIDTH))
            for step in [*steps.swapaxes(0, 1), *[0 * steps[:, 0]] * (14 if self.case.long else 1)]:
                h = tg.tanh(self.linear(1, step) + h @ self.weight("Wh", WIDTH, WIDTH))
            return h
        if network == "attention":
            h = self.linear(1, x, 6)
            q, k, v = (h @ self.weight(f"W{key}", 6, 6) for key in "qkv")
            return tg.layer_norm(h + tg.attention(q, k, v)).flatten(1)
        return self.activation(self.linear(1, x.reshape(EXAMPLES, -1)))

    def activation(self, x: Any) -> Any:
        return (
            x.sigmoid() if self.sigmoids else x.tanh() if self.case.network == "tanh" else x.relu()
        )

    def loss(self) -> Any:
        h, fault = self.features(), self.case.fault
        if fault == "layer cut off":
            h = h.data if self.case.optimiser == "SGD" else tg.stop_gradient(h)
        if self.case.network != "recurrent":
            for k in range(self.sigmoids or 1):
                h = self.activation(self.linear(k + 2, h))
        out = self.linear("out", h, self.outputs)
        if self.outputs == 1:
            return (((out if fault == "column meets row" else out[:, 0]) - self.y) ** 2).mean()
        return tg.cross_entropy(out.softmax() if fault == "softmax twice" else out, self.y)

    def train(self) -> Any:
        """A student's loop. It ends on a step, so its last loss is out of date."""
        loss = self.loss()
        try:
            for _ in range(STEPS):
                loss.forward()
                if self.case.fault != "no zero_grad":
                    self.optimiser.zero_grad()
                loss.backward()
                self.optimiser.step()
        except tg.DomainError:
            pass
        return loss


@cache
def examine(case: Case) -> tuple[dict[str, Any], float]:
    """The first finding's kind and the steps taken, before and after; and the loss after."""
    run, results = Run(case), {}
    for when in ("before", "after"):
        loss = run.loss() if when == "before" else run.train()
        if when == "after" or case.fault != "no zero_grad":
            report = tg.checkup(loss, run.optimiser)
            first = report.findings[0] if report.findings else None
            steps = sum(len(trial.losses) for trial in report.trials)
            results[when] = first and (first.kind, first.role), report.stuck, steps
    return results, loss.item() / run.guessing


def outcomes(data: str) -> Iterator[tuple[Case, str, str, int]]:
    for network, (optimiser, rates) in product(NETWORKS, RATES.items()):
        usual = Case(data, network, optimiser, rates[0])
        cases = [replace(usual, lr=lr) for lr in rates]
        cases += [replace(usual, long=True)] if network == "recurrent" else []
        cases += [replace(usual, fault=fault, long="time" in fault) for fault in FAULTS]
        for case in filter(Case.applies, cases):
            results, end = examine(case)
            harmed = not end < examine(replace(case, fault=""))[1] + 0.1
            for when, (first, stuck, steps) in results.items():
                if not case.fault:
                    outcome = "finding" if first else "stuck" if stuck else "clear"
                else:
                    named = first is not None and first[1] == "cause"
                    outcome = (
                        "none"
                        if not named
                        else "true"
                        if first[0] in FAULTS[case.fault]
                        else "false"
                    )
                    if not harmed and case.fault not in ALWAYS_COUNT:
                        outcome = f"harmless, {outcome}"
                yield case, when, outcome, steps


def share(counts: Counter[str], key: str, among: list[str]) -> str:
    total = sum(counts[k] for k in among)
    return f"{counts[key]} of {total} ({counts[key] / max(total, 1):.1%})"


def report(names: list[str]) -> bool:
    """Print the figures for these data sets, and say whether they meet the targets."""
    tables: dict[str, Counter[str]] = defaultdict(Counter)
    most = 0
    for case, when, outcome, steps in (x for name in names for x in outcomes(name)):
        most = max(most, steps)
        for key in ("all", case.fault, case.data, case.network, case.optimiser, when):
            tables[key][outcome] += 1
    total, faulty, healthy = tables["all"], ["true", "false", "none"], ["finding", "stuck", "clear"]
    harmless = [f"harmless, {outcome}" for outcome in faulty]
    print(f"\n{', '.join(names)}\n{'':22}{'true cause first':22}{'false':7}healthy, with a finding")
    for key in ["all", *names, *NETWORKS, *RATES, "before", "after", *FAULTS]:
        row = tables[key]
        alarms = "" if key in FAULTS else share(row, "finding", healthy)
        print(f"{key:22}{share(row, 'true', faulty):22}{row['false']:<7}{alarms}")
    print(f"Healthy, but told that the loss does not fall: {share(total, 'stuck', healthy)}")
    print("Faults that did no harm:", {key: total[key] for key in harmless})
    print(f"Most steps in the trials of one checkup: {most}")
    right, alarms_ok = total["true"], 0.05 * sum(total[key] for key in healthy)
    return right >= 0.9 * sum(total[key] for key in faulty) and total["finding"] <= alarms_ok


if __name__ == "__main__":
    met = [report(names) for names in ([sys.argv[1:]] if sys.argv[1:] else [TUNED_ON, KEPT_OUT])]
    print(f"\n{time.process_time():.0f} s of CPU time")
    sys.exit(not all(met))
