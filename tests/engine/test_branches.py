"""A branch of `where` that is not taken passes back exactly nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import teachgrad as tg
from teachgrad import Value

ROOT = tg.Elementwise("root", np.sqrt, lambda x, out: 0.5 / out)
CASES = [
    (lambda x: tg.where(x > 0, tg.sqrt(x), 0), 0, 0),
    (lambda x: tg.where(x > 0, tg.sqrt(x), 3 * x), [0, 4], [3, 0.25]),
    (lambda x: tg.where(x <= 0, x, 2 * x**0.5 + 1), [0, 4], [1, 0.5]),
    (lambda x: tg.where(x > 0, ROOT(x), 0), [0, 4], [0, 0.25]),
    (lambda x: tg.where(x[::-1] > 0, tg.sqrt(x)[::-1], 0), [0, 4], [0, 0.25]),
    (lambda x: tg.where(x > 0, tg.where(x < 9, tg.sqrt(9 - x), 0), 0), [9, 5], [0, -0.25]),
    (lambda x: tg.where((h := tg.sqrt(x)) > 0, h, 0), [0, 4], [0, 0.25]),
    (lambda x: tg.where(x.sum() > 0, tg.sqrt(x).sum(), 0), [0, 0], [0, 0]),
    (lambda x: tg.where(x > 0, tg.sqrt(tg.where(x > 0, x, 0)), 0), [-1, 4], [0, 0.25]),
    (
        lambda x: tg.where((x * x).sum(1) > 0, tg.sqrt((x * x) @ np.ones(2)), 0),
        [[0, 0], [3, 4]],
        [[0, 0], [0.6, 0.8]],
    ),
]


@pytest.mark.parametrize("f, start, expected", CASES)
def test_every_route_to_the_gradient(f, start, expected):
    x = Value(start)
    y = f(x).sum()
    y.backward()
    assert not any(np.isnan(node.grad).any() for node in tg.topological_order(y))
    found = [x.grad, tg.compile(y, x)()[1], tg.grad(lambda x: f(x).sum())(start).data]
    found.append([step.total for step in tg.steps(y) if step.node is x][-1])
    found.append(sum(path.product for path in tg.paths(y, x)))
    for grad in found:
        assert_allclose(grad, expected)
    tangent = tg.jvp(lambda x: f(x).sum(), (start,), (np.ones(x.shape),))[1]
    assert tangent.data == pytest.approx(np.sum(expected))


def test_the_derivative_graph_chooses_anew_and_can_be_differentiated():
    def f(x):
        return tg.where(x > 0, tg.sqrt(x), 0)

    x = Value(4)
    slope = tg.grad(f)(x)
    for x.data, expected in (0, 0), (1, 0.5):
        assert slope.forward().data == expected
    assert [tg.grad(tg.grad(f))(at).data for at in (0, 1)] == [0, -0.25]


def test_the_steps_say_why():
    x = Value(0)
    y = tg.where(x > 0, tg.sqrt(x), 0)
    for steps in tg.steps(y), tg.steps(y, x):
        assert "not taken" in str(steps) and "nan" not in str(steps) and steps[-1].total == 0


def test_in_a_large_graph():
    x = Value(0)
    assert tg.gradients(sum([x] * 3000, tg.where(x > 0, tg.sqrt(x), 0)), x) == 3000


def test_an_infinite_upstream_does_not_enter_the_other_branch():
    x = Value([-1, 4])
    assert tg.gradients(tg.sqrt(tg.where(x > 0, x, 0)).sum(), x).tolist() == [0, 0.25]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 0 * tg.sqrt(x),
        lambda x: tg.sqrt(x) ** 2,
        lambda x: (x > 0) * tg.sqrt(x),
        lambda x: tg.where(x >= 0, 0 * tg.sqrt(x), 0),
        lambda x: tg.where(x > 0, h := tg.sqrt(x), 0) + 0 * h,
        lambda x: tg.where(x > 0, tg.sqrt(x).sum(), 0),
    ],
)
def test_any_other_zero_times_infinity_is_loud(f):
    with pytest.raises(tg.DomainError, match="derivative of sqrt"):
        f(Value([0, 4])).sum().backward()
    with pytest.raises(tg.DomainError, match="no derivative"):
        tg.grad(lambda x: f(x).sum())([0, 4])


def test_a_branch_that_fails_going_forward_says_how_to_guard_it():
    x = Value(1)
    y = tg.where(x > 0, tg.log(x), 0)
    guarded = tg.where(x > 0, tg.log(tg.where(x > 0, x, 1)), 0)
    x.data = -1
    assert (guarded.forward().data, tg.gradients(guarded, x)) == (0, 0)
    for attempt in y.forward, lambda: tg.where(x > 0, tg.log(x), 0):
        with pytest.raises(tg.DomainError, match="computes both branches"):
            attempt()


def test_other_failures_do_not_mention_it():
    with pytest.raises(tg.DomainError) as error:
        tg.log(Value(-1))
    assert "both branches" not in str(error.value)
