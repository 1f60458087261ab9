"""How well does `tg.diagnose` find causes? `python benchmarks/diagnosis.py [GRAPHS]`

The learners are simulated. Each makes one mistake, throughout or at one node, visits the nodes
in a random valid order, and rounds as one does by hand. Their backward pass is written here, and
shares no code with the rules that `diagnose` tries. Exits with 1 if a call takes over a second.
"""

import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

import teachgrad as tg
from teachgrad.engine import Value
from teachgrad.engine.sweeps import gradients, topological_order
from teachgrad.practice.answers import matches

AT_A_NODE = [
    *("overwrite", "multiply-at-fork", "early-pass", "local-only", "add-along-chain"),
    *("product-unswapped", "sum-halves", "minus-lost", "input-for-output", "activation-twice"),
    *("activation-skipped", "broadcast-unsummed", "transpose-missing", "exponent-lost"),
]
WHOLE = ["seed-value", "not-cleared"]
SLOPES: dict[str, Callable[[Any], Any]] = {
    "tanh": lambda y: 1 - y * y,
    "sigmoid": lambda y: y - y * y,
}


def rounded(x: Any, digits: int) -> Any:
    return np.vectorize(lambda v: v if v == np.round(v) else float(f"{v:.{digits}g}"))(x)[()]


def passed_back(node: Any, i: int, upstream: Any, slip: str) -> Any:
    """What a learner who makes this slip hands from a node to its input number i."""
    op, x, other = node.op.name, node.inputs[i].numbers, node.inputs[i - 1].numbers
    if slip == "local-only":
        upstream = np.ones(node.shape)
    if op == "matmul":
        other = other if slip == "transpose-missing" else other.T
        return other @ upstream if i else upstream @ other
    if op == "sum":
        return upstream * np.ones(np.shape(x))
    if op in SLOPES:
        twice = getattr(tg, op)(node.numbers)
        at = {"input-for-output": x, "activation-twice": twice}.get(slip, node.numbers)
        local = 1 if slip == "activation-skipped" else SLOPES[op](rounded(at, 4))
    else:
        local = {
            "add": 0.5 if slip == "sum-halves" else 1,
            "sub": -1 if i and slip != "minus-lost" else 1,
            "mul": x if slip == "product-unswapped" else other,
            "power": x if slip == "exponent-lost" else 2 * x,
        }[op]
    result = upstream + local if slip == "add-along-chain" else upstream * rounded(local, 4)
    if np.shape(result) != np.shape(x):
        return result.mean(0) if slip == "broadcast-unsummed" else result.sum(0)
    return result


def learner(y: Value, wrt: Value, mistake: str, only: Value | None, rng: random.Random) -> Any:
    """The answer of a learner who makes the mistake at the `only` node, or else throughout."""
    waiting = Counter(x for node in topological_order(y) for x in node.inputs)
    grads: dict[Value, Any] = {y: y.numbers if mistake == "seed-value" else 1.0}
    habit = {x: rng.sample(range(len(x.inputs)), len(x.inputs)) for x in topological_order(y)}
    ready = [y]
    recursing = mistake == "early-pass"
    while ready:
        node = ready.pop(-1 if recursing else rng.randrange(len(ready)))
        slip = mistake if only in (None, node) else ""
        for i in habit[node]:
            x, part = node.inputs[i], passed_back(node, i, grads[node], slip)
            at_fork = mistake if only in (None, x) else ""
            if x not in grads or at_fork == "overwrite":
                grads[x] = part
            else:
                grads[x] = grads[x] * part if at_fork == "multiply-at-fork" else grads[x] + part
            waiting[x] -= 1
            if x.inputs and (waiting[x] == 0 or recursing):
                ready.append(x)
    return rounded(grads[wrt] * (2 if mistake == "not-cleared" else 1), 3)


def random_graph(size: int, rng: random.Random) -> tuple[Value, Value]:
    """Sums, differences and products of small integers, with no search to keep mistakes apart."""
    while True:
        nodes = [Value(rng.choice([-3, -2, -1, 2, 3])) for _ in range(3)]
        while len(topological_order(nodes[-1])) < size:
            a, b = nodes[-1], rng.choice([*nodes[-6:], Value(rng.choice([-2, -1, 2, 3]))])
            nodes.append(
                rng.choice([x for x in (a + b, b - a, a * b) if abs(x.data) <= 200] or [b])
            )
        if gradients(nodes[-1], nodes[2]):
            return nodes[-1], nodes[2]


def wrong_numbers(right: Any, rng: random.Random) -> dict[str, Any]:
    """A guess of about the right size, and the right answer with one element a little out."""
    whole, size = np.all(right == np.round(right)), max(np.max(np.abs(right)), 1e-9)
    reach = max(2 * size, 10) if whole else 2 * size
    guess = np.reshape([rng.uniform(-reach, reach) for _ in np.ravel(right)], np.shape(right))
    slip = np.array(right)
    unit = 1 if whole else 10 ** (np.floor(np.log10(size)) - 1)
    slip.flat[rng.randrange(slip.size)] += unit * rng.choice([-10, -2, -1, 1, 2, 10])
    return {"guess": np.round(guess) if whole else rounded(guess, 3), "slip": slip}


def measure(title: str, graphs: list[tuple[Value, Value]], rng: random.Random) -> float:
    tally, slowest = Counter[str](), 0.0

    def causes(y: Value, wrt: Value, answer: Any) -> list[str]:
        nonlocal slowest
        start = time.process_time()
        found: list[str] = tg.diagnose(y, wrt, answer).mistakes
        slowest = max(slowest, time.process_time() - start)
        return found

    for y, wrt in graphs:
        right, order = gradients(y, wrt), topological_order(y)
        trials: list[tuple[str, Value | None]] = [(id, None) for id in AT_A_NODE + WHOLE]
        trials += [(id, rng.choice(order)) for id in AT_A_NODE if id != "early-pass"]
        for id, only in trials:
            answer = learner(y, wrt, id, only, rng)
            harmless = learner(y, wrt, "", None, rng)
            if (
                np.all(np.isfinite(answer))
                and np.any(answer != harmless)
                and not matches(answer, right)
            ):
                found = causes(y, wrt, answer)
                tally.update(answers=1, named=id in found, alone=found == [id])
        for kind, answer in wrong_numbers(right, rng).items():
            if not matches(answer, right):
                tally.update({kind: 1, f"{kind} blamed": bool(causes(y, wrt, answer))})
    shares = [
        ("named", "answers"),
        ("alone", "answers"),
        ("guess blamed", "guess"),
        ("slip blamed", "slip"),
    ]
    cells = [f"{tally[part] / tally[total]:.1%}" for part, total in shares]
    print(f"| {title} | {tally['answers']:,} | {' | '.join(cells)} | {slowest:.2f} s |", flush=True)
    return slowest


def main(n: int) -> bool:
    np.seterr(all="ignore")  # multiplying at every fork can overflow
    rng, times, setting = random.Random(0), [], []
    print("| Graphs | Simulated answers | Cause named | Named alone ", end="")
    print("| Guess given a cause | Slip given a cause | Slowest call |\n" + "|---" * 7 + "|")
    for level in (1, 2, 3, 4):
        problems = []
        for seed in range(n):
            start = time.process_time()
            problems.append(tg.problem(seed, level))
            setting.append(time.process_time() - start)
        times.append(measure(f"Level {level}", [(p.output, p.wrt) for p in problems], rng))
    for size, count in ((8, n), (30, max(n // 5, 1))):
        graphs = [random_graph(size, rng) for _ in range(count)]
        times.append(measure(f"Random, {size} nodes", graphs, rng))
    print(f"\nThe slowest of {len(setting)} problems took {max(setting):.2f} s to set.")
    return max(times + setting) < 1


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 200))
