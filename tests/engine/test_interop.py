"""Value among NumPy, math, pickle and micrograd."""

import copy
import math
import pickle
import random
import subprocess
import sys

import micrograd.nn
import numpy as np
import pandas as pd
import pytest

import teachgrad as tg
from teachgrad import Value


@pytest.mark.parametrize(
    "lose, advice",
    [
        (math.exp, "tg.exp"),
        (float, r"\.item\(\)"),
        (np.asarray, r"\.data"),
        (lambda x: np.sum([x, x]), "tg.stack"),
        (np.arctan, "np.arctan"),
        (np.linalg.det, "np.det"),
        (lambda x: np.ones(2).__iadd__(x), "a = a \\+ x"),
    ],
)
def test_no_silent_loss_of_gradient(lose, advice):
    with pytest.raises(TypeError, match=advice):
        lose(Value(1))


def test_numpy_and_pandas_keep_the_gradient():
    x = Value([0, 0])
    y = np.sum(np.tanh(x)) + np.array([1, 2]) @ x + np.mean(np.float64(2) * x)
    (y + (pd.Series([10, 20]) * x).sum()).backward()
    assert x.grad.tolist() == [13, 24]


def test_python_habits():
    x, twin = Value(2), Value(2)
    assert f"{x:.2f}" == "2.00" and repr(x) == "Value(data=2.0, grad=0.0)"
    assert x > 1 and 3 >= x and not x < twin and x == 2 and x != 3  # noqa: SIM300
    assert x != twin and len({x, twin, x}) == 2 and twin not in [x]
    assert [item.data for item in Value([1, 2])] == [1, 2]


def test_micrograd_networks_run_unchanged(monkeypatch):
    def train():
        random.seed(0)
        model = micrograd.nn.MLP(2, [4, 1])
        for _ in range(3):
            loss = sum((1 + -y * model(x)).relu() for x, y in [([1, 2], 1), ([-1, 0.5], -1)])
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= 0.05 * p.grad
        return [number for p in model.parameters() for number in (p.data, p.grad)]

    theirs = train()
    monkeypatch.setattr(micrograd.nn, "Value", Value)
    assert train() == pytest.approx(theirs) and any(theirs[1::2])


def test_micrograd_by_hand():
    a, b = Value(2, label="a"), Value(-3)
    h = a * b
    y = h + h
    assert (y._prev, y._op, a._op, (a**2)._op, a.grad) == ({h}, "+", "", "**2", 0)
    y.grad = 1.0
    y._backward()
    assert (h.grad, a.grad) == (2, 0)
    h._backward()
    assert (a.grad, b.grad) == (-6, 4)
    a.data = 5
    with pytest.raises(tg.StaleGraphError):
        h._backward()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_whole_and_separate_at_any_depth(clone):
    x = Value([1, 2], label="x")
    chain = [(x**2)[::-1].sum()]
    for _ in range(5000):
        chain.append(chain[-1] + 1)
    for _ in range(2):  # a second copy must not lean on the first
        y, middle, twin = clone((chain[-1], chain[10], x))
        twin.data = [3, 4]
        y.forward().backward()
        assert (y.data, middle.grad, twin.grad.tolist(), twin.label) == (5025, 1, [6, 8], "x")
    assert (chain[-1].data, x.grad.tolist()) == (5005, [0, 0])


def test_a_pickle_from_another_process_still_notices_changes():
    x = Value(1)
    for _ in range(100):
        x.data = 3
    code = (
        "import pickle, sys; x, y = pickle.load(sys.stdin.buffer); x.data = 4; "
        "y.forward().backward(); print(y.data, x.grad)"
    )
    run = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps((x, x * x)), capture_output=True
    )
    assert run.stdout.split() == [b"16.0", b"8.0"]


def test_an_op_is_never_swapped_for_its_namesake():
    mine = tg.Elementwise("exp", lambda x: 2 * x, lambda x, out: 2)
    x = Value(0)
    y = mine(x) + tg.exp(x)
    x2, y2 = pickle.loads(pickle.dumps((x, y)))
    assert tg.gradients(y2, x2) == 3
    tg.Elementwise("exp", lambda x: 5 * x, lambda x, out: 5)
    with pytest.raises(pickle.PicklingError, match="declared again"):
        pickle.dumps(y)
