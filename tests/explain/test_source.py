"""The printed code is run, and must give the engine's value and gradients."""

import numpy as np
import pytest
from graphs import op_cases, programs, weighted
from hypothesis import given, settings
from numpy.testing import assert_allclose
from peers import peer

import teachgrad as tg
from teachgrad import Value
from teachgrad.engine.op import Linear, Reduction
from teachgrad.explain import source as module


def run(y, target, **own_ops):
    """The value and the gradients that the code gives at the variables' current data."""
    data = [x.named(f"x{k}").data for k, x in enumerate(variables(y))]
    library = peer(target)
    if target == "jax":
        library.config.update("jax_platforms", "cpu")
        library.config.update("jax_enable_x64", True)
        library.config.update("jax_disable_most_optimizations", True)  # compiles sooner
    exec(tg.source(y, target), own_ops)
    f = own_ops["f"]
    if target == "numpy":
        return f(*data)
    if target == "jax":
        return library.jit(library.value_and_grad(f, range(len(data))))(*data)
    args = [library.tensor(x, dtype=library.float64, requires_grad=True) for x in data]
    out = f(*args)
    if out.requires_grad:
        out.backward()
    return out.item(), [np.zeros(x.shape) if x.grad is None else x.grad.numpy() for x in args]


def variables(y):
    return [x for x in tg.topological_order(y) if x.needs_grad and not x.inputs]


def check(y, target, **own_ops):
    value, grads = run(y, target, **own_ops)
    assert_allclose(value, y.forward().data, rtol=1e-12, atol=1e-12)
    for grad, expected in zip(grads, tg.gradients(y, variables(y)), strict=True):
        assert np.shape(grad) == np.shape(expected)
        assert_allclose(grad, expected, rtol=1e-12, atol=1e-12)


@pytest.fixture(params=["numpy", "torch", "jax"])
def target(request):
    return request.param


def test_reads_like_the_formula():
    a, b = Value(2), Value(3)
    h = a * b
    y = (h + a) * tg.relu(4 - h)
    assert tg.source(y) == (
        "import numpy as np\n\n\n"
        "def f(a, b):\n"
        "    a = np.float64(a)\n"
        "    b = np.float64(b)\n\n"
        "    # forward\n"
        "    h = a * b\n"
        "    v1 = h + a\n"
        "    v2 = 4 - h\n"
        "    v3 = np.maximum(v2, 0.0)\n"
        "    y = v1 * v3\n\n"
        "    # backward\n"
        "    d_y = 1.0\n"
        "    d_v1 = d_y * v3\n"
        "    d_v3 = d_y * v1\n"
        "    d_v2 = d_v3 * (v2 > 0.0)\n"
        "    d_h = -d_v2\n"
        "    d_h = d_h + d_v1\n"
        "    d_a = d_v1\n"
        "    d_a = d_a + d_h * b\n"
        "    d_b = d_h * a\n"
        "    return y, [d_a, d_b]\n"
    )
    assert (a.grad, h.grad) == (0, 0)


@pytest.mark.parametrize("f, args", [pytest.param(c[2], c[4], id=c[0]) for c in op_cases()])
def test_every_op(f, args, target):
    check(weighted(f)(*map(Value, args)), target)


@pytest.mark.parametrize("target", ["numpy", "torch", "jax"])
@settings(max_examples=15)
@given(programs())
def test_random_graphs_at_another_point(target, case):
    program, args = case
    xs = [Value(x) for x in args]
    y = program(tg, *xs)
    code = tg.source(y, target)
    for k in range(len(xs)):
        xs[k].data = xs[k].data + 0.25
    assert tg.source(y, target) == code
    check(y, target)


CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "f, args",
    [
        (lambda x: tg.relu(x) + abs(x) + tg.maximum(x, 0) * tg.minimum(0, x + 1), [0]),
        (lambda x: tg.max(x), [[2, 1, 2, 2]]),
        (lambda a, b: a - (b - a) / (a * b) - (-2) ** tg.const(2) * tg.exp(-a), [2, 3]),
        (lambda a, b: (a**b) ** a + a ** (b**a) + (-a) ** 2 - a**-1 + 2**b, [1.5, 1.2]),
        (lambda a, b: ((a > b) + (a > 0) - (b > 0) + ((a > b) < 1)) * 0.1 * a, [2, 1]),
        (lambda x: tg.exp(tg.const(2)) * x + tg.const(1) / 3 + tg.where(1, x, 0.1), [2]),
        (lambda x: tg.stack([x, 0.1, 2]).sum() + tg.sum(x) + tg.logsumexp(x, None), [2]),
        (lambda x: tg.softmax(x + [0, 0, -np.inf])[0], [[0, 1, 5]]),
        (lambda x: tg.cross_entropy(x, [1, 0]), [[[1, 2, 3], [0, 1, -1]]]),
        (lambda x: tg.cross_entropy(x, 1), [[1, 2, 3]]),
        (lambda x: x[0, :, [1, 3]], [CUBE]),
        (lambda x: x[np.int64(1), ::-2].reshape(np.int64(4), -1), [CUBE]),
        (lambda x: x[CUBE > 20] + x.sum(axis=())[0, 0, 0], [CUBE]),
        (lambda a, b: tg.stop_gradient(tg.sqrt(a)).sum() * b, [[0, 4], 3]),
        (lambda x: tg.concatenate([x[:0], x]), [[1, 2]]),
        (lambda x: x, [2]),
    ],
)
def test_corners(f, args, target):
    check(weighted(f)(*map(Value, args)), target)


def test_a_constant_output():
    scope = {}
    exec(tg.source(tg.const(2)), scope)
    assert scope["f"]() == (2, [])


def test_any_label_is_a_safe_name():
    labels = [
        "w_{1}",
        "w[1]",
        "x<0",
        "θ₁",
        "θ1",
        "重み",
        "lambda",
        "None",
        "np",
        "f",
        "2",
        "a",
        "a",
    ]
    labels += ["d_a", "a_2", " ", "__debug__", "x\nimport os", '"""', "\u0301e", 7, "float"]
    xs = [Value(1, label) for label in labels]
    scale = tg.const(0.5).named("1); raise SystemExit(")
    y = sum(tg.sin(x * scale).named(x.label) * k for k, x in enumerate(xs))
    scope = {}
    exec(tg.source(y), scope)
    value, grads = scope["f"](*[1.0] * len(xs))
    assert value == y.data
    assert_allclose(sorted(grads), tg.gradients(y, xs))
    assert {"w_1", "x_0", "θ1", "重み", "lambda_2"} < set(scope["f"].__code__.co_varnames)


def test_arguments_are_in_alphabetical_order():
    w, b, X = [Value(k) for k in range(11)], Value(1), Value(2)
    names = ["b", *(f"w_{k}" for k in range(11)), "X"]
    assert f"def f({', '.join(names)}):" in tg.source(X * sum(w[::-1]) + b, "jax")


def test_constants_stand_above_and_can_be_replaced():
    X, rate, w = tg.const([1, 2]), tg.const(0.5), Value([3, 4])
    scope = {}
    exec(tg.source((X @ w) * rate), scope)
    scope.update(X=np.array([10.0, 0.0]), rate=2.0)
    assert scope["f"](w.data)[0] == 60


def test_an_op_of_your_own_is_written_out(target):
    swish = tg.Elementwise(
        "swish",
        lambda x, k: x / (1 + np.exp(-k * x)),
        lambda x, k, out: k * out + tg.sigmoid(k * x) * (1 - k * out),
        lambda x, k, out: out * (x - out),
    )
    x, k = Value([[1, -2], [3, 0.5]]), Value([0.5, 2])
    check((swish(x, k) + swish(1, k)).sum(), target)


def test_an_op_that_cannot_be_traced_is_called_by_name():
    leaky = tg.Elementwise("leaky", lambda x: max(x, x / 10), lambda x, out: 1 if x > 0 else 0.1)
    x = Value(2)
    y = leaky(x) * leaky(-x)
    assert "# Define leaky" in tg.source(y)
    check(y, "numpy", leaky=leaky)


def test_a_branch_not_taken(target):
    x = Value([0, 4])
    h = tg.sqrt(x)
    check((tg.where(h > 0, 2 * h, x) + tg.where(x <= 0, 0, x**0.25)).sum(), target)


@pytest.mark.parametrize(
    "f, x",
    [
        (lambda x: x**0, 0),
        (lambda x: x ** tg.const(0), 0),
        (lambda x: (x ** np.arange(3)).sum(), 0),
        (lambda x: x * tg.const(10) ** tg.const(30), 2),
        (lambda x: x * tg.where(x > 0, 10, 3) ** 30, 2),
        (lambda x: tg.concatenate([np.zeros((0, 3)), x]).sum(), [[1, 2, 3]]),
        (lambda x: x[[]].sum() + x[0], [1, 2]),
    ],
)
def test_numbers_that_other_libraries_read_their_own_way(f, x, target):
    check(f(Value(x)), target)


def test_whole_numbers_do_not_overflow_and_roots_stay_real():
    a, big, root = Value(3), {}, {}
    exec(tg.source(a**40), big)
    exec(tg.source(a**0.5), root)
    assert big["f"](np.int64(3))[0] == big["f"](3)[0] == pytest.approx(3.0**40)
    with pytest.warns(RuntimeWarning, match="invalid"):
        assert np.isnan(root["f"](-4.0)[0])


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [lambda x: x + RNG.normal(), lambda x: x + np.random.rand(), lambda x, r=RNG: r.normal(x)],
)
def test_a_random_op_draws_anew(draw):
    noisy = tg.Elementwise("noisy", draw, lambda x, out: 1)
    x, scope = Value(1), {"noisy": noisy}
    y = noisy(x) - noisy(x)
    exec(tg.source(y), scope)
    assert len({scope["f"](1)[0] for _ in range(3)}) == 3
    short = tg.simplify(y + noisy(tg.const(1)))
    assert sum(node.op is noisy for node in tg.topological_order(short)) == 3


def test_ops_of_other_kinds_from_outside():
    running = Linear(
        "running",
        lambda x, step: np.cumsum(x[::step]),
        lambda g, x, step: np.cumsum(g[::-1])[::-1][::step],
    )
    squares = Reduction(
        "squares",
        lambda x, axis, keepdims: (x * x).sum(axis, keepdims=keepdims),
        lambda x, out, axis: 2 * x,
        parts=lambda x, axis, keepdims: (x * x).sum(axis, keepdims),
    )
    x = Value([1, 2, 4])
    y = squares.using(axis=(0,), keepdims=False)(running.using(step=-1)(x))
    assert tg.gradients(y, x).tolist() == [14, 26, 34]
    check(y, "numpy", running=running)
    flat = tg.expand(y)
    assert sorted(tg.gradients(flat, variables(flat))) == [14, 26, 34]


def test_bad_input():
    x = Value([1, 2])
    with pytest.raises(ValueError, match='"numpy", "torch" or "jax"'):
        tg.source(x.sum(), "pytorch")
    with pytest.raises(TypeError, match="Expected a Value"):
        tg.source(lambda x: x)
    with pytest.raises(tg.ShapeError, match="Reduce it first"):
        tg.source(x * 2)
    assert "return v1" in tg.source(x * 2, "torch")
    with pytest.raises(tg.TooLargeError, match="fewer examples"):
        tg.source(sum([Value(1)] * module.NODE_LIMIT))
    with pytest.raises(tg.TooLargeError, match="fewer examples"):
        tg.source((Value(1) * np.ones(module.NUMBER_LIMIT + 1)).sum())
