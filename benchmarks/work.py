"""The work that is timed, written once for each library.

A step is one forward and one backward pass. It returns the parameters' gradients.
"""

from collections.abc import Callable
from typing import Any

import autograd
import autograd.numpy as anp
import micrograd.engine
import numpy as np
import torch
from autograd.scipy.special import logsumexp
from mygrad.nnet.activations import relu as mygrad_relu
from mygrad.nnet.losses import softmax_crossentropy
from mygrad.tensor_base import Tensor
from sklearn.datasets import load_digits, make_moons
from timing import Step

import teachgrad as tg
from teachgrad.engine import Value, functions
from teachgrad.engine.value import const
from teachgrad.layers.losses import cross_entropy

POINTS, CLASSES = make_moons(100, noise=0.1, random_state=0)
SIGNS = 2.0 * CLASSES - 1
DECAY = 1e-4


def weights(*sizes: int) -> list[Any]:
    """A matrix and a bias for each layer."""
    rng = np.random.default_rng(0)
    layers = zip(sizes, sizes[1:], strict=False)
    return [rng.normal(0, m**-0.5, shape) for m, n in layers for shape in ((m, n), (n,))]


# Moons: a 2-16-16-1 relu network made of scalars, with hinge loss and L2.

MOONS = weights(2, 16, 16, 1)
FLAT = np.concatenate([w.ravel() for w in MOONS]).tolist()


def moons_loss(params: list[Any], scalar: Any, relu: Any) -> Any:
    items = iter(params)
    layers = []  # each a list of neurons: weights, then a bias
    for W in MOONS[::2]:
        rows = [[next(items) for _ in row] for row in W]
        layers.append([(column, next(items)) for column in zip(*rows, strict=True)])
    losses = []
    for point, sign in zip(POINTS.tolist(), SIGNS.tolist(), strict=True):
        xs = [scalar(x) for x in point]
        for layer in layers:
            xs = [sum([w * x for w, x in zip(ws, xs, strict=True)], b) for ws, b in layer]
            if layer is not layers[-1]:
                xs = [relu(x) for x in xs]
        losses.append(relu(1 + -sign * xs[0]))
    return sum(losses) * (1 / len(losses)) + DECAY * sum(p * p for p in params)


def moons_anew(scalar: Any, relu: Any = lambda x: x.relu(), constant: Any = None) -> Step:
    def step() -> Any:
        params = [scalar(p) for p in FLAT]
        moons_loss(params, constant or scalar, relu).backward()
        return [p.grad for p in params]

    return step


def moons_graph() -> tuple[Value, list[Value]]:
    params = [Value(p) for p in FLAT]
    return moons_loss(params, const, functions.relu), params


def touch(params: list[Value], data: list[Any]) -> None:
    """Assign, as an update does. Without this, a graph would have nothing to compute again."""
    for p, x in zip(params, data, strict=True):
        p.hold(x)


def replayed(loss: Value, params: list[Value]) -> Step:
    data = [p.numbers for p in params]

    def step() -> Any:
        touch(params, data)
        for p in params:
            p.grad = None
        loss.forward().backward()
        return [p.grad for p in params]

    return step


def compiled(loss: Value, params: list[Value]) -> Step:
    run, data = tg.compile(loss, params), [p.numbers for p in params]

    def step() -> Any:
        if not run.vectorized:  # batches compute everything on each call, changed or not
            touch(params, data)
        return run()[1]

    return step


def moons_numpy() -> Any:
    W1, b1, W2, b2, W3, b3 = MOONS
    h1 = np.maximum(POINTS @ W1 + b1, 0)
    h2 = np.maximum(h1 @ W2 + b2, 0)
    hinge = np.maximum(1 - SIGNS[:, None] * (h2 @ W3 + b3), 0)
    hinge.mean() + DECAY * sum(np.vdot(w, w) for w in MOONS)
    g3 = (hinge > 0) * -SIGNS[:, None] / len(POINTS)
    g2 = g3 @ W3.T * (h2 > 0)
    g1 = g2 @ W2.T * (h1 > 0)
    grads = [POINTS.T @ g1, g1.sum(0), h1.T @ g2, g2.sum(0), h2.T @ g3, g3.sum(0)]
    return [g + 2 * DECAY * w for g, w in zip(grads, MOONS, strict=True)]


def moons() -> dict[str, Step]:
    def tensor(x: float, requires_grad: bool = True) -> Any:
        return torch.tensor(x, dtype=torch.float64, requires_grad=requires_grad)

    hips = autograd.grad(lambda params: moons_loss(params, float, lambda x: anp.maximum(x, 0.0)))
    return {
        "micrograd": moons_anew(micrograd.engine.Value),
        "teachgrad, built anew": moons_anew(Value, constant=const),
        "teachgrad, replayed": replayed(*moons_graph()),
        "teachgrad, compiled": compiled(*moons_graph()),
        "HIPS autograd": lambda: hips(FLAT),
        "MyGrad": moons_anew(Tensor, mygrad_relu, float),
        "PyTorch eager": moons_anew(tensor, constant=lambda x: tensor(x, False)),
        "hand NumPy": moons_numpy,
    }


# Classifiers: one hidden relu layer and cross-entropy, in tensors.


def classifier(X: Any, labels: Any, hidden: int) -> dict[str, Step]:
    arrays, rows = weights(X.shape[1], hidden, 10), np.arange(len(X))

    def logits(X: Any, params: list[Any], relu: Any) -> Any:
        W1, b1, W2, b2 = params
        return relu(X @ W1 + b1) @ W2 + b2

    def eager(params: list[Any], batch: Callable[[], Any], relu: Any, loss: Any) -> Step:
        def step() -> Any:
            for p in params:
                p.null_grad() if isinstance(p, Tensor) else setattr(p, "grad", None)
            inputs, targets = batch()
            loss(logits(inputs, params, relu), targets).backward()
            return [p.grad for p in params]

        return step

    def hips(params: list[Any]) -> Any:
        z = logits(X, params, lambda x: anp.maximum(x, 0.0))
        return anp.mean(logsumexp(z, axis=1) - z[rows, labels])

    def by_hand() -> Any:
        W1, b1, W2, b2 = arrays
        h = np.maximum(X @ W1 + b1, 0)
        z = h @ W2 + b2
        p = np.exp(z - z.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        np.log(p[rows, labels]).mean()
        p[rows, labels] -= 1
        p /= len(X)
        g = p @ W2.T * (h > 0)
        return [X.T @ g, g.sum(0), h.T @ p, p.sum(0)]

    def as_arrays() -> Any:
        return X, labels

    def graph() -> tuple[Value, list[Value]]:
        params = [Value(w) for w in arrays]
        return cross_entropy(logits(X, params, functions.relu), labels), params

    return {
        "PyTorch eager": eager(
            [torch.tensor(w, requires_grad=True) for w in arrays],
            lambda: (torch.from_numpy(X), torch.from_numpy(labels)),
            torch.relu,
            torch.nn.functional.cross_entropy,
        ),
        "teachgrad, built anew": eager(graph()[1], as_arrays, functions.relu, cross_entropy),
        "teachgrad, replayed": replayed(*graph()),
        "teachgrad, compiled": compiled(*graph()),
        "HIPS autograd": lambda: autograd.grad(hips)(arrays),
        "MyGrad": eager([Tensor(w) for w in arrays], as_arrays, mygrad_relu, softmax_crossentropy),
        "hand NumPy": by_hand,
    }


def digits() -> dict[str, Step]:
    images, labels = load_digits(return_X_y=True)
    return classifier(images[:32] / 16, labels[:32], hidden=64)


def wide() -> dict[str, Step]:
    rng = np.random.default_rng(1)
    return classifier(rng.random((128, 784)), rng.integers(10, size=128), hidden=256)


def chain(nodes: int) -> Value:
    """Each node has two inputs, and a value and a gradient of its own."""
    y = x = Value(1.0000001)
    for _ in range(nodes - 1):
        y = y * x
    y.backward()
    return y
