"""A habit from PyTorch works as it does there, or is told what to write."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from peers import peer

import teachgrad as tg
from teachgrad import Value

X = np.random.default_rng(0).normal(size=(2, 3, 3))


@pytest.mark.parametrize(
    "f",
    [
        lambda m, x: x.sum(dim=1, keepdim=True),
        lambda m, x: m.mean(x, dim=(0, 2)),
        lambda m, x: x.softmax(dim=1),
        lambda m, x: m.log_softmax(x, dim=0),
        lambda m, x: x.logsumexp(dim=1, keepdim=True),
        lambda m, x: x.var(dim=1, unbiased=False),
        lambda m, x: x.std(dim=1, correction=1),
        lambda m, x: m.stack([x, 2 * x], dim=1),
        lambda m, x: x[:1].squeeze(dim=0),
        lambda m, x: x.flatten(start_dim=1),
        lambda m, x: x.transpose(-2, -1),
        lambda m, x: m.transpose(x, 0, 1),
        lambda m, x: x[0].transpose(1, 0),
    ],
)
def test_it_works(f):
    torch = peer("torch")
    assert_allclose(f(tg, Value(X)).data, f(torch, torch.tensor(X)))


@pytest.mark.parametrize(
    "f, advice",
    [
        (lambda x: x.view(-1), "x.reshape"),
        (lambda x: x.detach(), "tg.stop_gradient"),
        (lambda x: x.size(0), r"x.shape\[0\]"),
        (lambda x: x.masked_fill(x > 0, 0), "tg.where"),
        (lambda x: setattr(x, "requires_grad", False), "tg.const"),
        (lambda x: x.__setitem__(0, 1), r"tg.where.*x.data\[i\]"),
        (lambda x: x.max(dim=1), "gives a pair.*argmax"),
        (lambda x: x.var(dim=1), "ddof=1 for PyTorch's"),
        (lambda x: x.sum(dim=1, axis=0), "twice"),
    ],
)
def test_it_says_what_to_write(f, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        f(Value(X))


def test_a_transpose_that_swaps_in_pytorch_alone_warns():
    with pytest.warns(UserWarning, match="swapaxes") as caught:
        assert_allclose(Value(X[0]).transpose(-2, -1).data, X[0])
    assert caught[0].filename == __file__
