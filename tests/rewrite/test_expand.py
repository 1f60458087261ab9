import numpy as np
import pytest
from graphs import op_cases, programs, weighted
from hypothesis import given, settings

import teachgrad as tg
from teachgrad import Value


def by_label(y):
    return {x.label: x for x in tg.topological_order(y) if x.label}


def check(f, args):
    variables = [Value(x, f"x{k}") for k, x in enumerate(args)]
    y = f(*variables)
    flat = tg.expand(y)
    assert not any(x.shape for x in tg.topological_order(flat))
    assert flat.item() == pytest.approx(y.item(), rel=1e-12)
    flat.backward()
    elements = by_label(flat)
    for x, grad in zip(variables, tg.gradients(y, variables), strict=True):
        assert not np.any(x.grad)
        for index in np.ndindex(x.shape):
            name = x.label + (f"[{','.join(map(str, index))}]" if index else "")
            got = elements[name].grad if name in elements else 0
            assert got == pytest.approx(np.asarray(grad)[index], rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("case", list(op_cases()), ids=lambda case: case[0])
def test_every_op(case):
    _, _, f, _, args = case
    check(weighted(f), args)
    y = f(*map(Value, args))
    assert tg.expand(y).shape == y.shape
    np.testing.assert_allclose(tg.expand(y).data, y.data)


@settings(max_examples=40)
@given(programs())
def test_random_graphs(case):
    program, args = case
    check(lambda *xs: program(tg, *xs), args)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (tg.max, [2, 2, 1, 2]),
        (tg.max, [2, 2]),
        (lambda x: x[:0].sum() + x[:0] @ x[:0] + x[1], [1, 2]),
        (lambda x: (x + [0, -np.inf, 0]).max(), [1, 5, 2]),
        (lambda x: tg.cross_entropy(x, [1]), [[1000, 0, -1000]]),
        (lambda x: x.softmax()[0], [1000, 1001, 999]),
        (lambda x: x.sum(axis=0).sum().mean().max(), [[3]]),
        (lambda x: tg.Elementwise("cube", lambda x: x**3, lambda x, out: 3 * x * x)(x).sum(), [2]),
    ],
)
def test_ties_extremes_and_new_ops(f, x):
    check(f, [x])


def test_it_replays():
    x = Value([1, 2, 3])
    flat = tg.expand(x.max() + x.logsumexp())
    by_label(flat)["x[0]"].data = 900
    assert flat.forward().item() == 1800


def test_a_matmul_is_a_sum_of_products_and_a_broadcast_is_a_fork():
    X, W, b = tg.const([[1, 2], [3, 4]]), Value([[5], [6]]), Value([7])
    with tg.group("layer"):
        h = X @ W + b
    flat = tg.expand(h.sum().named("total"))
    order, nodes = tg.topological_order(flat), by_label(flat)
    assert nodes.keys() == {
        *("X[0,0]", "X[0,1]", "X[1,0]", "X[1,1]", "W[0,0]", "W[1,0]"),
        *("b[0]", "h[0,0]", "h[1,0]", "total"),
    }
    assert sorted(x.op.name for x in order if x.op) == ["add"] * 5 + ["mul"] * 4
    assert [x.label for x in order if nodes["b[0]"] in x.inputs] == ["h[0,0]", "h[1,0]"]
    assert not nodes["X[0,0]"].needs_grad
    assert sum([g.name for g in x.groups] == ["layer"] for x in order) == 8


def test_an_element_keeps_its_first_name():
    a = Value([1, 2])
    b = a.reshape(2, 1)
    c = b.sum(axis=1)
    assert list(by_label(tg.expand(c @ Value([3, 4])))) == ["a[0]", "v1[0]", "a[1]", "v1[1]"]


def test_a_deep_graph():
    y = Value([1, 2])
    for _ in range(3000):
        y = y + 1
    assert tg.expand(y.sum()).item() == 6003


def test_refusals():
    W = Value(np.ones((100, 100)))
    with pytest.raises(tg.TooLargeError, match="200,000"):
        tg.expand(W @ W)
    with pytest.raises(TypeError, match="Expected a Value"):
        tg.expand(np.ones(2))
    y = W[0, 0] * 2
    W.data[0, 0] = 5
    with pytest.raises(tg.StaleGraphError):
        tg.expand(y)
