"""Time the drawings and widgets: `python benchmarks/views.py`. It prints Markdown."""

import shutil
import time
from collections.abc import Callable
from itertools import count
from statistics import median
from typing import Any
from unittest.mock import patch

import micrograd.nn
import numpy as np

import teachgrad as tg
from teachgrad.show.graph.layout import lay_out
from teachgrad.show.graph.render import render


def hundred_boxes(a: Any, b: Any) -> Any:
    for _ in range(24):
        a, b = tg.tanh(a + b), tg.sin(a * b)
    return a * b + a


def large_loss() -> tg.Value:
    """A 2-16-16-1 network of scalars on 100 points, with hinge loss and L2."""
    with patch("micrograd.nn.Value", tg.Value):
        model = micrograd.nn.MLP(2, [16, 16, 1])
    points = np.random.default_rng(0).normal(size=(100, 2)).tolist()
    hinge: Any = sum((1 + -1 * model(point)).relu() for point in points) * 0.01
    loss: tg.Value = hinge + 1e-4 * sum(p * p for p in model.parameters())
    loss.backward()
    return loss


def race(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median milliseconds on the wall clock, since Graphviz runs in a child process."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(1e3 * (time.perf_counter() - start))
    return {name: median(ms) for name, ms in times.items()}


def main() -> None:
    a, b, turns = tg.Value(0.5), tg.Value(0.8), count()
    y = hundred_boxes(a, b)
    y.backward()
    source = tg.draw(y).dot.source
    by_function, by_graph = tg.sliders(hundred_boxes, a=0.5, b=0.8), tg.sliders(y)
    stepper, loss = tg.stepper(y), large_loss()

    def position() -> float:
        return 0.3 + 0.01 * (next(turns) % 61)

    def change() -> None:
        a.data = position()
        y.zero_grad()
        y.forward().backward()

    def draw_large() -> object:
        lay_out.cache_clear()
        return tg.draw(loss).svg

    ms = race(
        {
            "dot": lambda: render(source, "svg"),
            "function": lambda: setattr(by_function.controls["a"], "value", position()),
            "graph": lambda: setattr(by_graph.controls["a"], "value", position()),
            "change": change,
            "redraw": lambda: tg.draw(y).svg,
            "step": lambda: setattr(stepper, "index", next(turns) % stepper.last),
        },
        rounds=31,
    ) | race({"large": draw_large}, rounds=5)

    graphviz = "the system's dot" if shutil.which("dot") else "pygraphviz"
    boxes, nodes = len(tg.topological_order(y)), len(tg.topological_order(loss))
    print(f"| Views of {boxes} boxes | ms | Against a fresh run of Graphviz | Target | Met |")
    print("| --- | --- | --- | --- | --- |")
    print(f"| A fresh run of Graphviz ({graphviz}) | {ms['dot']:.0f} | | | |")
    for key, name, target, met in (
        ("function", "A slider move on a function, plot included", "≥ 5×", ms["dot"] / 5),
        ("graph", "A slider move on a graph, plot included", "≥ 5×", ms["dot"] / 5),
        ("redraw", "`tg.draw` after the numbers changed", "≥ 10×", ms["dot"] / 10),
        ("step", "A step of the stepper", "≤ 5 ms", 5),
        ("large", f"Drawing a loss of {nodes:,} nodes", "≤ 2,000 ms", 2000),
    ):
        gain = f"{ms['dot'] / ms[key]:,.1f}× faster" if "×" in target else ""
        verdict = "yes" if ms[key] <= met else "**no**"
        print(
            f"| {name} | {ms[key]:.{2 if ms[key] < 100 else 0}f} | {gain} | {target} | {verdict} |"
        )


if __name__ == "__main__":
    main()
