import numpy as np
import pytest
from graphs import op_cases, programs, weighted
from hypothesis import given
from numpy.testing import assert_allclose

import teachgrad as tg
from teachgrad import Value


def op_names(y):
    return [node.op.name for node in tg.topological_order(y) if node.op]


def assert_same_function(y, short, xs):
    for x in xs:
        x.data = x.data * 1.25 + 0.125 * np.sign(x.data) + (x.data == 0)
    assert_allclose(short.forward().data, y.forward().data, rtol=1e-13)
    for grad, expected in zip(tg.gradients(short, xs), tg.gradients(y, xs), strict=True):
        assert_allclose(grad, expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize(
    "f, left",
    [
        (lambda a, b: (1 * a * 1 + 0) * (0 + b - 0), ["mul"]),
        (lambda a, b: (a / 1) ** 1 * b ** tg.const(1), ["mul"]),
        (lambda a, b: -(a * -1) * (-1 * b), ["neg", "mul"]),
        (lambda a, b: (tg.const(2) * 3 - tg.exp(tg.const(0))) * a + b, ["mul", "add"]),
        (lambda a, b: (tg.const(3) - 2) * a + b, ["add"]),
        (lambda a, b: tg.sin(a * b + 2) * tg.sin(2 + b * a), ["mul", "add", "sin", "mul"]),
        (lambda a, b: a**2 + a**2 + b**3, ["power", "add", "power", "add"]),
        # None of these may change.
        (lambda a, b: (a - b) * (b - a), ["sub", "sub", "mul"]),
        (lambda a, b: (0 - a) + 1 / b + 1**a, ["sub", "div", "add", "pow", "add"]),
        (lambda a, b: a * 0 + (b - b), ["mul", "sub", "add"]),
        (lambda a, b: a**2 + a**3 + b, ["power", "power", "add", "add"]),
        (lambda a, b: tg.stop_gradient(a) * b, ["stop_gradient", "mul"]),
        (lambda a, b: (a * np.ones(3)).sum() + b, ["mul", "sum", "add"]),
    ],
)
def test_rewrites(f, left):
    xs = [Value(2), Value(3)]
    y = f(*xs)
    short = tg.simplify(y)
    assert op_names(short) == left
    assert_same_function(y, short, xs)


def test_merges_by_structure_and_never_by_value():
    xs = a, b, one, zero = Value(2), Value(2), Value(1), Value(0)
    y = tg.exp(a) * one + tg.exp(b) + zero
    short = tg.simplify(y)
    assert op_names(short) == op_names(y)
    a.data = 0.5
    assert_same_function(y, short, xs)


def test_settings_tell_ops_apart():
    x = Value([[1, 2], [3, 5]])
    y = (x[:, 0] * x[:, 0] + x[:, 1] + x[[0, 1], 0] * x[[1, 0], 0] + x.sum(0) * x.sum(1)).sum()
    short = tg.simplify(y)
    assert (op_names(short).count("index"), op_names(short).count("sum")) == (4, 3)
    assert_same_function(y, short, [x])


def test_arrays_and_labelled_constants_stay_inputs():
    batch, rate, w = tg.const([1, 1]), tg.const(1).named("rate"), Value(3)
    short = tg.simplify((batch * 2).sum() * (rate * w))
    batch.data, rate.data = [2, 3], 10
    assert (short.forward().data, tg.gradients(short, w)) == (300, 100)


def test_shares_only_leaves_and_keeps_labels_and_groups():
    x = Value(2)
    with tg.group("part"):
        y = (tg.sin(x) * 1).named("s") * 3
    before = [(node, node.data, node.label, node.inputs) for node in tg.topological_order(y)]
    short = tg.simplify(y)
    short.backward()
    assert (short.inputs[0].label, short.groups[0].name) == ("s", "part")
    assert (y.grad, x.grad) == (0, 3 * np.cos(2))
    assert [(node, node.data, node.label, node.inputs) for node, *_ in before] == before
    assert tg.simplify(x + 0) is x


@pytest.mark.parametrize("f, args", [pytest.param(c[2], c[4], id=c[0]) for c in op_cases()])
def test_every_op_merges_with_its_repeat(f, args):
    xs = [Value(x) for x in args]
    y = (f(*xs) + f(*xs)).sum() + weighted(f)(*xs)
    short = tg.simplify(y)
    assert len(op_names(short)) < len(op_names(y))
    assert_same_function(y, short, xs)


@given(programs())
def test_random_graphs(case):
    program, args = case
    xs = [Value(x) for x in args]
    y = program(tg, *xs) * program(tg, *xs)
    short = tg.simplify(y)
    if not any(x.shape and not x.inputs for x in set(tg.topological_order(y)) - set(xs)):
        assert short.inputs[0] is short.inputs[1]  # constant arrays are inputs, and never merge
    assert op_names(tg.simplify(short)) == op_names(short)
    assert_same_function(y, short, xs)


def test_a_derivative():
    x = Value(0.5)
    slope = tg.grad(lambda x: 3 * (tg.sin(x) * tg.sin(x)))(x)
    assert sorted(op_names(tg.simplify(slope))) == ["add", "cos", "mul", "mul", "sin"]
    assert_same_function(slope, tg.simplify(slope), [x])
    at_a_constant = tg.simplify(tg.grad(tg.sin)(tg.const(0)))
    assert (at_a_constant.data, at_a_constant.needs_grad) == (1, False)


def test_any_depth():
    y = x = Value(1)
    for _ in range(5000):
        y = y * 1
    assert tg.simplify(y) is x


def test_bad_input():
    x = Value(1)
    y = x * 2
    x.data = 3
    with pytest.raises(tg.StaleGraphError):
        tg.simplify(y)
    with pytest.raises(TypeError, match="Expected a Value"):
        tg.simplify(2.0)
