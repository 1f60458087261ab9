"""What Value means: its passes, its data, and its errors."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import teachgrad as tg
from teachgrad import Value


def test_leaves_add_and_intermediates_start_afresh():
    x = Value(2)
    h = 3 * x
    y = h**2
    for total in (36, 72, 108):
        y.backward()
        assert (x.grad, h.grad) == (total, 12)
    y.zero_grad()
    y.backward()
    assert x.grad == 36


@pytest.mark.parametrize("n", [2000, 1_000_000])
def test_any_depth(n):
    x = y = Value(1)
    for _ in range(n):
        y = y + x
    y.backward()
    assert (y.data, x.grad) == (n + 1, n + 1)


@pytest.mark.parametrize(
    "f, args, value, grads",
    [
        (lambda a, b: sum([a, b]), [1, 2], 3, [1, 1]),
        (lambda a, b: tg.mean([a, b]), [1, 2], 1.5, [0.5, 0.5]),
        (lambda a: 1 - a, [3], -2, [-1]),
        (lambda a: 2 / a, [4], 0.5, [-0.125]),
        (lambda a: 2**a, [3], 8, [8 * np.log(2)]),
        (tg.tanh, [400], 1, [0]),
        (tg.sigmoid, [-800], 0, [0]),
        (lambda z: tg.cross_entropy(z, 1), [[1000, 0, -1000]], 1000, [[1, -1, 0]]),
        (pow, [3, 2], 9, [6, 9.887511]),
        (lambda x: x**2, [-3], 9, [-6]),
        (lambda x: x**0, [0], 1, [0]),
        (lambda x: x * tg.stop_gradient(x), [3], 9, [3]),
        (
            lambda b: ((np.zeros((3, 2)) + b) * [[1, 2], [3, 4], [5, 6]]).sum(),
            [[0, 0]],
            0,
            [[9, 12]],
        ),
    ],
)
def test_known_answers(f, args, value, grads):
    xs = [Value(x) for x in args]
    y = f(*xs)
    y.backward()
    assert type(y.data) is float and y.data == pytest.approx(value)
    assert_allclose([x.grad for x in xs], grads, atol=1e-6)
    assert all(type(x.grad) is float for x in xs if not x.shape)


@pytest.mark.parametrize("wrap", [float, lambda x: [1.0, x]], ids=["scalar", "tensor"])
@pytest.mark.parametrize(
    "f, x, words",
    [
        (tg.log, 0, "value of log is -inf.*input 0"),
        (lambda x: 1 / x, 0, "value of div.*1 and 0"),
        (lambda x: x**0.5, -4, "value of power is nan.*input -4"),
        (tg.exp, 1000, "value of exp.*1000"),
        (lambda x: x * x, 1e200, "value of mul"),
        (lambda x: tg.sqrt(x).sum().backward(), 0, "derivative of sqrt.*input 0"),
        (lambda x: (x ** Value(2)).sum().backward(), -3, "derivative of pow"),
    ],
)
def test_domain_errors(f, x, words, wrap):
    leaf = Value(wrap(x))
    with pytest.raises(tg.DomainError, match=words) as error:
        f(leaf)
    assert wrap is float or "index [1]" in str(error.value) or "pow" in words
    assert not np.any(leaf.grad)
    with tg.allow_nonfinite():
        f(leaf)


@pytest.mark.parametrize("start", [3, [3.0]])
def test_stale_graphs_are_refused_until_replayed(start):
    w = Value(start)
    y = (w * w).sum()
    w.data += 7
    for attempt in (y.backward, lambda: tg.gradients(y, w), (y + 1).backward):
        with pytest.raises(tg.StaleGraphError, match=r"forward\(\)"):
            attempt()
    y.forward().backward()
    assert (y.data, np.sum(w.grad)) == (100, 20)


def test_an_edited_element_is_noticed():
    w = Value([1, 2])
    held = w.data
    y = (w * w).sum()
    for x in (5, 7):
        held[0] = x
        with pytest.raises(tg.StaleGraphError):
            y.backward()
        assert_array_equal(tg.gradients(y.forward(), w), [2 * x, 4])
    held[1] = 0
    assert_array_equal(tg.gradients((w * w).sum(), w), [14, 0])


def test_outputs_that_share_nodes():
    a = Value(1)
    h = a * a
    y1, y2 = h * h, h * 3
    a.data = 2
    y1.forward()
    with pytest.raises(tg.StaleGraphError):
        y2.backward()
    y2.forward()
    assert (tg.gradients(y1, a), tg.gradients(y2, a)) == (32, 12)


def test_an_overwritten_result_is_stale():
    a = Value(3)
    h = a * a
    h.data += 1
    with pytest.raises(tg.StaleGraphError):
        (h * h).backward()
    assert h.forward().data == 9


def test_a_failed_forward_changes_nothing():
    a = Value(2)
    h = a - 1
    y = tg.log(h)
    a.data = 1
    with pytest.raises(tg.DomainError):
        y.forward()
    assert (h.data, y.data) == (1, 0)
    with pytest.raises(tg.StaleGraphError):
        h.backward()


def test_where_replays_but_if_does_not():
    x = Value(1)
    chosen, recorded = tg.where(x > 0, x * 2, x * 5), x * 2 if x > 0 else x * 5
    x.data = -1
    assert (tg.gradients(chosen.forward(), x), tg.gradients(recorded.forward(), x)) == (5, 2)


def test_arrays_are_copied_on_the_way_in():
    data, key = np.array([1.0, 2.0]), np.array([0, 0])
    x = Value(data)
    y = (x * data)[key].sum()
    data[:], key[:] = 9, 1
    y.forward().backward()
    assert_array_equal([x.data, x.grad], [[1, 2], [2, 0]])


def test_gradients_share_no_memory():
    a, b = Value([1, 2]), Value([3, 4])
    h = a.reshape(2, 1) + b.reshape(2, 1)
    h.sum().backward()
    a.grad *= 5
    assert_array_equal([b.grad, h.grad.ravel()], np.ones((2, 2)))


def test_gradients_stores_nothing():
    a, b, unused = Value(-3), Value(2), Value([1, 2])
    y = a**b  # it has no derivative in b, which is not asked for
    slope, zeros = tg.gradients(y, [a, unused])
    assert (slope, zeros.tolist(), a.grad, y.grad) == (-6, [0, 0], 0, 0)


@pytest.mark.parametrize(
    "data, expected",
    [(True, 1), (np.int8(3), 3), (Fraction(1, 4), 0.25), (pd.Series([1, 2], [7, 8]), [1, 2])],
)
def test_what_converts(data, expected):
    assert_array_equal(Value(data).data, expected)


@pytest.mark.parametrize(
    "attempt, error, words",
    [
        (lambda: Value("2"), TypeError, "real number"),
        (lambda: Value(None), TypeError, "real number"),
        (lambda: Value(1j), TypeError, "real number"),
        (lambda: Value(1) + "a", TypeError, "real number"),
        (lambda: Value(Value(1)), TypeError, r"\.data"),
        (lambda: Value([Value(1)]), TypeError, "tg.stack"),
        (lambda: Value([1, np.nan]), tg.DomainError, r"nan.*index \[1\]"),
        (lambda: Value([]), tg.ShapeError, "empty"),
        (lambda: Value([[1, 2], [3]]), tg.ShapeError, "rows differ"),
        (lambda: Value([1, 2]) + [1, 2, 3], tg.ShapeError, r"add.*\(2,\) and \(3,\)"),
        (lambda: Value([[1, 2]]) @ [[1, 2]], tg.ShapeError, r"matmul.*\(1, 2\) and \(1, 2\)"),
        (lambda: tg.mse(Value([[1], [2], [3]]), [1, 2, 3]), tg.ShapeError, r"\(3, 1\) and \(3,\)"),
        (lambda: tg.stack([Value(1), Value([1])]), tg.ShapeError, r"stack.*\(\) and \(1,\)"),
        (lambda: Value([1, 2]).reshape(3), tg.ShapeError, "reshape"),
        (lambda: Value([1, 2]).sum(axis=1), tg.ShapeError, "axis 1"),
        (lambda: Value([1, 2]).reshape(2.0), TypeError, "whole numbers"),
        (lambda: tg.max(Value(1), Value(2)), TypeError, "tg.maximum"),
        (lambda: tg.stack([Value(1)], None), TypeError, "whole numbers"),
        (lambda: tg.topological_order(2.0), TypeError, "Expected a Value"),
        (lambda: Value(3) ^ 2, TypeError, r"x \*\* 2"),
        (lambda: Value([1, 2])[2], tg.ShapeError, "out of bounds"),
        (lambda: Value([1, 2]).backward(), tg.ShapeError, r"\.sum\(\)"),
        (lambda: bool(Value([1, 2]) > 0), tg.ShapeError, "tg.where"),
        (lambda: setattr(Value([1, 2]), "data", 3), tg.ShapeError, "new Value"),
        (lambda: tg.cross_entropy(Value([[1, 2]]), [2]), ValueError, "out of range"),
        (lambda: tg.cross_entropy(Value([[1, 2]]), [-1]), ValueError, "out of range"),
        (lambda: tg.cross_entropy(Value([[1, 2]]), [0.5]), ValueError, "not a whole number"),
        (lambda: tg.cross_entropy(Value([[1, 2]]), [0, 1]), tg.ShapeError, "examples, classes"),
        (lambda: tg.gradients(3.0, Value(1)), TypeError, "Expected a Value"),
        (lambda: tg.gradients(Value(1), tg.const(1)), ValueError, "constant has no gradient"),
    ],
)
def test_bad_input(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt()


def test_a_refused_edit_loses_nothing():
    w = Value([1, 2])
    with pytest.raises(tg.DomainError):
        w.data -= np.array([np.nan, 1])
    assert w.data.tolist() == [1, 2]
