"""Time teachgrad against its peers: `python benchmarks/run.py`. It prints Markdown.

Needs the `test` and `peers` extras. docs/performance.md gives the method.
"""

import gc
import platform
import sys
import time
import tracemalloc
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.metadata import version
from statistics import median
from typing import Any

import numpy as np
import torch
import views
import work
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
from work import Step

import teachgrad as tg
from teachgrad.engine.sweeps import topological_order

TURN = 0.15  # seconds. A turn is this long, or three steps
SLOW = 2.0  # seconds. A step this long is a turn by itself, in every second round
OFF = ", collector off"
PLANNING = "teachgrad, planning and one compiled step"


def turn(step: Step, steps: int, collector: bool = True) -> float:
    """Seconds of CPU for each of some steps in a row, with nobody else's garbage about."""
    gc.collect()
    if not collector:
        gc.disable()
    start = time.process_time()
    for _ in range(steps):
        step()
    seconds = time.process_time() - start
    gc.enable()
    return seconds / steps


def race(steps: dict[str, Step], rounds: int) -> dict[str, float]:
    """Median seconds for each step. All take turns, and all gradients must match the first's."""
    counts, expected = {}, None
    for name, step in steps.items():
        start = time.process_time()
        grads = step()
        seconds = time.process_time() - start
        counts[name] = 1 if seconds > SLOW else max(3, int(TURN / max(seconds, 1e-4)))
        flat = np.concatenate([np.ravel(np.asarray(grad)) for grad in grads])
        expected = flat if expected is None else expected
        np.testing.assert_allclose(flat, expected, rtol=1e-9, atol=1e-12, err_msg=name)
    times: dict[str, list[float]] = {name: [] for name in steps}
    for k in range(rounds):
        for name, step in steps.items():
            if counts[name] > 1 or k % 2 == 0:
                times[name].append(turn(step, counts[name], collector=OFF not in name))
    return {name: median(seconds) for name, seconds in times.items()}


def moons_steps() -> dict[str, Step]:
    steps, (loss, params) = work.moons(), work.moons_graph()
    steps[PLANNING] = lambda: tg.compile(loss, params)()[1]
    return steps | {name + OFF: steps[name] for name in ("micrograd", "teachgrad, built anew")}


def bytes_a_node(nodes: int) -> float:
    """What a chain holds on to, after a backward pass and a replay."""
    tracemalloc.start()
    y = work.chain(nodes)
    y.forward()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / nodes


def figure(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:#.3g}".rstrip(".")


def table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def main() -> None:
    threadpool_limits(1)
    torch.set_num_threads(1)
    packages = ("numpy", "micrograd", "autograd", "mygrad", "torch")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"Python {platform.python_version()} on {sys.platform}; {versions}.\n", flush=True)

    anew, replayed, compiled = (f"teachgrad, {x}" for x in ("built anew", "replayed", "compiled"))
    moons = race(moons_steps(), rounds=5)
    gain = {name: moons["micrograd" + OFF * (OFF in name)] / t for name, t in moons.items()}
    nodes = len(topological_order(work.moons_graph()[0]))
    table(
        [f"Moons, {nodes:,} nodes", "ms a step", "Times faster than micrograd"],
        [[name, figure(1e3 * t), figure(gain[name])] for name, t in moons.items()],
    )

    digits, wide = race(work.digits(), rounds=7), race(work.wide(), rounds=7)
    numpy, pytorch = "hand NumPy", "PyTorch eager"
    table(
        ["Tensors", "64-64-10, ms", "÷ PyTorch", "784-256-10, ms", "÷ hand NumPy"],
        [
            [name, *map(figure, (1e3 * t, t / digits[pytorch], 1e3 * u, u / wide[numpy]))]
            for (name, t), u in zip(digits.items(), wide.values(), strict=True)
        ],
    )

    sizes = (100_000, 1_000_000)
    runs = [[turn(partial(work.chain, n), 1) / n for n in sizes] for _ in range(3)]
    short, long = np.median(runs, axis=0)
    memory = bytes_a_node(sizes[0])
    table(
        ["Chain, nodes", "µs a node", "Bytes a node"],
        [
            [f"{sizes[0]:,}", figure(1e6 * short), figure(memory)],
            [f"{sizes[1]:,}", figure(1e6 * long), ""],
        ],
    )

    views.main()


if __name__ == "__main__":
    main()
