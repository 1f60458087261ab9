"""Timing steps against each other, and printing the results as Markdown."""

import gc
import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

Step = Callable[[], Any]
TURN = 0.15  # seconds. A turn is this long, or three steps
SLOW = 2.0  # seconds. A step this long is a turn by itself, in every second round
OFF = ", collector off"


def one_thread() -> None:
    threadpool_limits(1)
    torch.set_num_threads(1)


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


def figure(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:#.3g}".rstrip(".")


def table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
