"""Time teachgrad against its peers: `python benchmarks/run.py`. It prints Markdown.

Needs the `test` and `peers` extras. docs/performance.md gives the method.
"""

import platform
import sys
import tracemalloc
from functools import partial
from importlib.metadata import version

import networks
import numpy as np
import views
import work
from timing import OFF, Step, figure, one_thread, race, table, turn

import teachgrad as tg
from teachgrad.engine.sweeps import topological_order

PLANNING = "teachgrad, planning and one compiled step"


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


def main() -> None:
    one_thread()
    packages = ("numpy", "micrograd", "autograd", "mygrad", "torch")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"Python {platform.python_version()} on {sys.platform}; {versions}.\n", flush=True)

    anew, replayed, compiled = (f"teachgrad, {x}" for x in ("built anew", "replayed", "compiled"))
    moons = race(moons_steps(), rounds=5)
    peer = {name: f"micrograd{OFF}" if OFF in name else "micrograd" for name in moons}
    gain = {name: moons[peer[name]] / t for name, t in moons.items()}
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

    networks.main()
    views.main()


if __name__ == "__main__":
    main()
