"""Graphs with groups and modules in them."""

import random

import numpy as np

import teachgrad as tg
from teachgrad import Value


class Cell(tg.nn.Module):
    def __init__(self):
        rng = np.random.default_rng(0)
        self.W, self.U = Value(rng.normal(0, 0.3, (8, 8))), Value(rng.normal(size=(3, 8)))
        self.b = Value(np.zeros(8))

    def forward(self, x, h):
        return tg.tanh(h @ self.W + x @ self.U + self.b)


def unrolled(cell, steps):
    h = np.zeros((4, 8))
    for _ in range(steps):
        h = cell(np.ones((4, 3)), h)
    return h.sum()


def scalar_network():
    """2-4-4-1, with a group for each layer and each neuron."""
    rng, xs = random.Random(0), [Value(0.5, "x1"), Value(-1.2, "x2")]
    for k, size in enumerate([4, 4, 1], 1):
        with tg.group(f"layer {k}"):
            before, xs = xs, []
            for j in range(size):
                with tg.group(f"neuron {j + 1}"):
                    xs.append(tg.tanh(sum((Value(rng.gauss()) * x for x in before), Value(0.1))))
    return ((xs[0] - 1) ** 2).named("loss")


def random_grouped_graph(seed):
    """An output and its variables. Group names nest and repeat, and a module is called anywhere."""
    rng, layer = random.Random(seed), tg.nn.Linear(3, 3, seed=seed)
    scale = Value(0.7)
    nodes = [scale * np.array([1.0, -2, 0.5]), Value([0.3, 0.1, -0.4])]
    makers = [
        lambda a, b: a * b,
        lambda a, b: a - b,
        lambda a, b: tg.tanh(a) * (b > 0),
        lambda a, b: a + b.mean(),
        lambda a, b: tg.softmax(a) + tg.logsumexp(b),
        lambda a, b: a * Value([1, 0.5, 2]),
        lambda a, b: layer(a),
        lambda a, b: layer(a * layer.bias),
    ]

    def grow(depth):
        for _ in range(rng.randint(2, 4)):
            if depth and rng.random() < 0.6:
                with tg.group(rng.choice("abc")):
                    grow(depth - 1)
            else:
                nodes.append(rng.choice(makers)(rng.choice(nodes[-3:]), rng.choice(nodes)))

    grow(2)
    with tg.group(rng.choice("abz")):
        y = (nodes[-1] * nodes[0] + nodes[-2]).sum()
    others = [x for x in tg.topological_order(y) if x.needs_grad and not x.inputs]
    return y, list(dict.fromkeys([scale, *others]))
