"""The layer functions against PyTorch and NumPy, at the points where libraries tend to differ."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from peers import peer

import teachgrad as tg
from teachgrad import Value
from teachgrad.rewrite.parts import opened


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def results(f, args):
    """The value and the gradients: of the op itself, of its parts, and by derivative graphs."""
    xs = [Value(x) for x in args]
    out = f(*xs)
    upstream = normal(*out.shape)
    parts = opened(tg.topological_order(out), lambda op: True)[out]
    for y in out, parts:
        yield y.data, *tg.gradients((y * upstream).sum(), xs)
    grads = tg.grad(lambda *xs: (f(*xs) * upstream).sum(), tuple(range(len(xs))))(*args)
    yield f(*args), *(x.data for x in grads)


def agree(ours, theirs, *args):
    torch, args = peer("torch"), [np.array(x, float) for x in args]
    ts = [torch.tensor(x, requires_grad=True) for x in args]
    out = theirs(torch.nn.functional, *ts)
    out.backward(torch.tensor(normal(*out.shape)))
    for found in results(ours, args):
        for x, expected in zip(found, [out.detach(), *(t.grad for t in ts)], strict=True):
            assert np.shape(x) == expected.shape
            assert_allclose(x, expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("image", [(2, 3, 7, 5), (3, 3, 4)])
@pytest.mark.parametrize("kernel", [(3, 3), (2, 4), (1, 1)])
@pytest.mark.parametrize("stride, padding", [(1, 0), (2, 1), ((3, 1), (0, 2)), (4, 3)])
def test_conv2d(image, kernel, stride, padding):
    agree(
        lambda *xs: tg.conv2d(*xs, stride, padding),
        lambda F, *xs: F.conv2d(*xs, stride, padding),
        *(normal(*image), normal(2, 3, *kernel), normal(2)),
    )


@pytest.mark.parametrize("x", [normal(2, 2, 7, 5), normal(2, 6, 5).round(), np.zeros((1, 1, 4, 4))])
@pytest.mark.parametrize("size, stride", [(2, None), (3, 1), ((2, 3), (1, 2)), (1, 2), (2, 3)])
def test_max_pool2d_with_overlaps_and_ties(x, size, stride):
    agree(lambda x: tg.max_pool2d(x, size, stride), lambda F, x: F.max_pool2d(x, size, stride), x)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("batch, queries, keys", [((), 3, 3), ((2, 2), 2, 4), ((2,), 4, 2)])
@pytest.mark.parametrize("scale", [1, 30])
def test_attention(batch, queries, keys, causal, scale):
    agree(
        lambda *xs: tg.attention(*xs, causal),
        lambda F, *xs: F.scaled_dot_product_attention(*xs, is_causal=causal),
        *(scale * normal(*batch, queries, 3), scale * normal(*batch, keys, 3) + 1),
        normal(*batch, keys, 2),
    )


MASK = np.array([0, -np.inf, 0])
ZEROS = [[2, 0, 3, 5, -1, 7], [0, 4, 0, 2, 1, 3], [1, 2, 3, 4, 5, 6]]
SOFT = [[0.2, 0.5, 0.3], [0, 1, 0]]


@pytest.mark.parametrize(
    "ours, theirs, args",
    [
        (lambda x: x.prod(1), lambda F, x: x.prod(1), [ZEROS]),
        (lambda x: tg.prod(x, 0, True), lambda F, x: x.prod(0, True), [ZEROS]),
        (tg.prod, lambda F, x: x.prod(), [[3]]),
        (lambda x: x.min(1), lambda F, x: x.amin(1), [[[1, 1, 1, 2], [0, 3, 0, 5]]]),
        (lambda x: x.var(0, ddof=1), lambda F, x: x.var(0), [normal(4, 2) + 1e3]),
        (lambda x: x.std(1, ddof=1), lambda F, x: x.std(1), [[[0.1, 0.1, 0.1], [1, 2, 4]]]),
        (lambda x: np.linalg.norm(x, axis=1), lambda F, x: x.norm(dim=1), [[[0, 0], [3, 4]]]),
        (lambda x: np.linalg.norm(x, 1), lambda F, x: x.norm(1), [[3, -4]]),
        (lambda x: np.linalg.norm(x, np.inf), lambda F, x: x.norm(np.inf), [[3, -4]]),
        (lambda x: np.clip(x, 0, 1), lambda F, x: x.clamp(0, 1), [[-1, 0, 0.5, 1, 2]]),
        (lambda x: tg.clip(x, max=1), lambda F, x: x.clamp(max=1), [[-1, 1, 2]]),
        (tg.gelu, lambda F, x: F.gelu(x), [[*np.linspace(-9, 9, 1001), 0, -1e20, 1e20, 45]]),
        (tg.layer_norm, lambda F, x: F.layer_norm(x, (3,)), [[[2, 2, 2], [1, 5, -3]]]),
        (tg.log_softmax, lambda F, x: x.log_softmax(-1), [[[1000, 0, -1000], [1, 2, 3]]]),
        (tg.softmax, lambda F, x: x.softmax(-1), [[[1000, 0, -1000], [-900, -901, -902]]]),
        (
            lambda x: tg.softmax(x + MASK),
            lambda F, x: (x + x.new_tensor(MASK)).softmax(-1),
            [normal(2, 3)],
        ),
        (
            lambda x: tg.log_softmax(x + MASK)[:, ::2],
            lambda F, x: (x + x.new_tensor(MASK)).log_softmax(-1)[:, ::2],
            [normal(2, 3)],
        ),
        (tg.mse, lambda F, *xs: F.mse_loss(*xs), [normal(2, 3), SOFT]),
        (tg.cross_entropy, lambda F, *xs: F.cross_entropy(*xs), [normal(2, 3), SOFT]),
        (
            lambda x: tg.cross_entropy(x, [[0, 0, 1], [1, 0, 0]]),
            lambda F, x: F.cross_entropy(x, x.new_tensor([2, 0]).long()),
            [normal(2, 3)],
        ),
        (
            tg.binary_cross_entropy_with_logits,
            lambda F, *xs: F.binary_cross_entropy_with_logits(*xs),
            [[0, 800, -800, 0.3], [1, 0, 0, 0.25]],
        ),
    ],
)
def test_zeros_ties_masks_and_extremes(ours, theirs, args):
    agree(ours, theirs, *args)


@pytest.mark.parametrize("scale", [1, 1000])
def test_cross_entropy_of_a_large_batch(scale):
    labels = np.arange(100) % 50
    agree(
        lambda x: tg.cross_entropy(x, labels),
        lambda F, x: F.cross_entropy(x, x.new_tensor(labels).long()),
        scale * normal(100, 50),
    )


def test_second_derivatives_of_a_product_with_zeros():
    assert tg.hessian(tg.prod)([0, 0, 5]).data.tolist() == [[0, 5, 0], [5, 0, 0], [0, 0, 0]]


def test_gelu_to_the_last_digits():
    x = np.random.default_rng(0).uniform(-8, 8, 5000)
    assert_allclose(tg.gelu(x) / x, [math.erfc(-a / 2**0.5) / 2 for a in x], rtol=0, atol=4e-16)


@pytest.mark.parametrize(
    "f",
    [
        np.min,
        np.prod,
        np.var,
        np.squeeze,
        np.ravel,
        np.linalg.norm,
        lambda x: np.std(x, axis=(0, 2), ddof=1, keepdims=True),
        lambda x: np.amax(x, -1),
        lambda x: np.clip(x, a_min=None, a_max=0.5),
        lambda x: x.flatten(),
        lambda x: np.swapaxes(x, 0, -1),
        lambda x: np.expand_dims(x, (0, -1)),
        lambda x: np.pad(x, 1),
        lambda x: np.pad(x, (0, 2)),
        lambda x: np.dot(x, x[:, 0].T),
        lambda x: x[0, 0].dot(x[1, 0]),
        lambda x: np.dot(2, x),
    ],
)
def test_numpys_namesakes(f):
    x = normal(2, 1, 3)
    out = f(Value(x))
    assert out.shape == np.shape(f(x)) and tg.gradcheck(f, x)
    assert_allclose(out.data, f(x))


def test_functions_that_lose_no_gradient_give_plain_arrays():
    x = normal(2, 3)
    for f in np.argmax, np.argmin, np.argsort, np.zeros_like, np.ones_like, np.isnan:
        assert type(f(Value(x))) is type(f(x))
        assert_array_equal(f(Value(x)), f(x))
    assert_array_equal(Value(x).argmax(dim=1), x.argmax(1))
    with pytest.raises(TypeError, match="gradient would be lost"):
        np.full_like(Value(x), Value(2))


def test_a_row_of_softmax_in_a_branch_not_taken_passes_back_nothing():
    x = Value([[0, 0], [1, 4]])
    tg.where([[0, 0], [1, 0]], x.sqrt().softmax(), 0).sum().backward()
    slope = math.e / (1 + math.e) ** 2
    assert_allclose(x.grad, [[0, 0], [slope / 2, -slope / 4]])


IMAGES, KERNELS, ROWS = np.ones((4, 3, 5, 5)), np.ones((2, 3, 2, 2)), np.ones((2, 3))


@pytest.mark.parametrize(
    "slip, advice",
    [
        (lambda: tg.conv2d(IMAGES[0, 0], KERNELS), r"\(batch, channels, height, width\).*reshape"),
        (lambda: tg.conv2d(IMAGES[:, 0], KERNELS[:, :1]), r"images have 4 .*x\[:, None\]"),
        (lambda: tg.conv2d(IMAGES.transpose(0, 2, 3, 1), KERNELS), "channels come last"),
        (lambda: tg.conv2d(IMAGES, KERNELS, [1]), r"each out channel: shape \(2,\)"),
        (lambda: tg.conv2d(KERNELS, IMAGES, padding=1), "5×5 does not fit in 4×4 with the padd"),
        (lambda: tg.conv2d(IMAGES, KERNELS, stride=0), "stride is a whole number, 1 or more"),
        (lambda: tg.conv2d(IMAGES, KERNELS, padding="same"), "odd height"),
        (lambda: tg.max_pool2d(ROWS, 2), "batch, channels, height, width"),
        (lambda: tg.max_pool2d(IMAGES, 6), "does not fit"),
        (lambda: tg.attention(ROWS, ROWS.T, ROWS), "queries have width 3 and the keys 2"),
        (lambda: tg.attention(ROWS, ROWS, ROWS.T), "2 keys and 3 values"),
        (lambda: tg.attention(ROWS[None], ROWS, ROWS), "batch and head"),
        (lambda: tg.attention(ROWS, ROWS, ROWS, np.tri(2)), "mask of your own"),
        (lambda: tg.layer_norm(2), "features"),
        (lambda: tg.cross_entropy(ROWS, ROWS), r"row at index \[0\] is not"),
        (lambda: tg.binary_cross_entropy_with_logits([1, 2], [1, -1]), "labels of -1 and 1"),
        (lambda: tg.binary_cross_entropy_with_logits([[1], [2]], [1, 0]), "wrong targets"),
        (lambda: tg.squeeze(ROWS, 1), "axis 1 has size 3"),
        (lambda: tg.pad(ROWS, (1, 1, 1, 1)), "pair for each axis"),
        (lambda: tg.pad(ROWS, -1), "0 or more"),
        (lambda: np.pad(Value(ROWS), 1, "edge"), "zeros only"),
        (lambda: tg.var([1], ddof=1), "n is 1"),
        (lambda: np.linalg.norm(Value(ROWS), 2), "'fro' for a matrix"),
        (lambda: np.dot(Value(IMAGES), IMAGES), "a @ b"),
        (lambda: tg.clip(ROWS), "one or two bounds"),
    ],
)
def test_slips(slip, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        slip()
