"""== is a mask in arithmetic, and identity as a truth value."""

import copy
import pickle

import numpy as np
import pytest

import teachgrad as tg
from teachgrad import Value


@pytest.mark.parametrize(
    "f, value, grad",
    [
        (lambda x: x * (x == x.max()), 3, [0, 1, 0]),
        (lambda x: x * (x != x.max()), 3, [1, 0, 1]),
        (lambda x: (x == [1, 0, 2]) * x, 3, [1, 0, 1]),
        (lambda x: ([1, 0, 2] != x) * x, 3, [0, 1, 0]),  # noqa: SIM300
        (lambda x: x * (x == np.array([1, 0, 0])), 1, [1, 0, 0]),
        (lambda x: tg.where(x == x[::-1], x, 0), 3, [0, 1, 0]),
        (lambda x: x * ((x > 1) & (x < 3)), 2, [0, 0, 1]),
        (lambda x: x * ((x < 2) | (x > 2) | (x > 2)), 4, [1, 1, 0]),
        (lambda x: x * ~(x > 1), 1, [1, 0, 0]),
        (lambda x: x * (np.array([True, True, False]) & (x > 1)), 3, [0, 1, 0]),
        (lambda x: x[[]].sum() + x[[0]], 1, [1, 0, 0]),
    ],
)
def test_masks(f, value, grad):
    x = Value([1, 3, 2])
    y = f(x).sum()
    assert (y.data, tg.gradients(y, x).tolist()) == (value, grad)


def test_a_mask_is_replayed():
    x = Value([1, 3, 2])
    y = (x * (x == x.max())).sum()
    x.data = [5, 3, 2]
    assert (y.forward().data, tg.gradients(y, x).tolist()) == (5, [1, 0, 0])


def test_as_a_truth_value_it_is_identity():
    a, twin, row, other = Value(2), Value(2), Value([2, 2]), Value([2, 2, 2])
    assert a == a and a != twin and not (a == twin) and not (a != a)  # noqa: SIM201, SIM202
    assert [twin, row, other, "a", None, ["a"], [2], [np.nan], a].index(a) == 8
    assert row not in [other, a, [2, 2]] and row != other and row in [other, row]
    for clone in copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)):
        assert not clone(a == twin) and clone(a == twin).data == 1


def test_shapes_that_do_not_fit_are_loud_in_arithmetic():
    row, other = Value([2, 2]), Value([2, 2, 2])
    for attempt in (lambda m: row * m, lambda m: m * 2, lambda m: tg.where(m, row, 0)):
        with pytest.raises(tg.ShapeError):
            attempt(row == other)


def test_and_without_brackets_says_what_to_write():
    x = Value([1, 3, 2])
    with pytest.raises(TypeError, match=r"\(x > 1\) & \(x < 3\)"):
        x > 1 & x < 3  # noqa: B015


def test_a_rule_may_compare_with_the_result():
    ramp = tg.Elementwise("ramp", lambda x: np.maximum(x, 0), lambda x, out: out == x)
    x, code = Value([2, -1]), {}
    exec(tg.source(ramp(x).sum()), code)
    assert tg.gradients(ramp(x).sum(), x).tolist() == [1, 0]
    assert tg.grad(lambda x: ramp(x).sum())([2, -1]).data.tolist() == [1, 0]
    assert tg.jvp(ramp, ([2, -1],), ([1, 1],))[1].data.tolist() == [1, 0]
    assert code["f"]([2, -1])[1][0].tolist() == [1, 0]
