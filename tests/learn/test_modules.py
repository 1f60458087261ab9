"""The layers beyond Linear: against PyTorch's, and in their two modes."""

import copy

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from peers import peer

import teachgrad as tg
from teachgrad import Value, nn

X = np.random.default_rng(0).normal(size=(6, 2))
LABELS = [0, 1, 1, 0, 1, 0]


@pytest.fixture
def torch():
    torch = peer("torch")
    torch.manual_seed(0)
    return torch


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def agree(torch, ours, theirs, *inputs, call=None):
    """The same values, and the same gradient for each input and each parameter."""
    xs = [Value(x) if x.dtype.kind == "f" else x for x in inputs]
    ts = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
    ours.zero_grad(), theirs.zero_grad()
    out, expected = ours(*xs), (call or theirs)(*ts)
    assert_allclose(out.data, expected.detach(), atol=1e-12)
    out.backward(upstream := normal(*out.shape))
    expected.backward(torch.tensor(upstream))
    for x, t in zip(xs, ts, strict=True):
        if t.requires_grad:
            assert_allclose(x.grad, t.grad, atol=1e-11)


@pytest.mark.parametrize(
    "name, args, inputs",
    [
        ("Linear", (3, 3), [normal(4, 3)]),
        ("Linear", (3, 2), [normal(2, 4, 3)]),
        ("Linear", (3, 2, False), [normal(2, 4, 3)]),
        ("Embedding", (4, 4), [np.array([[3, 0, 3], [1, 3, 0]])]),
        ("Conv2d", (2, 3, (3, 2), 2, 1), [normal(2, 2, 5, 6)]),
        ("Conv2d", (2, 2, 3, 1, "same"), [normal(2, 4, 5)]),
        ("MaxPool2d", (3, 2), [normal(2, 2, 6, 7)]),
        ("LayerNorm", (3,), [normal(2, 4, 3)]),
        ("BatchNorm1d", (3,), [normal(5, 3)]),
        ("BatchNorm1d", (3, 1e-3, 0.4), [normal(2, 3, 3)]),
        ("RNNCell", (3, 3), [normal(2, 3), normal(2, 3) + 1]),
        ("RNNCell", (2, 3, False, "relu"), [normal(2)]),
    ],
)
def test_against_pytorch_with_its_weights(torch, name, args, inputs):
    ours, theirs = getattr(nn, name)(*args), getattr(torch.nn, name)(*args).double()
    for p in theirs.parameters():
        torch.nn.init.normal_(p)
    ours.load_state_dict(theirs.state_dict())
    for mode in True, True, False:
        agree(torch, ours.train(mode), theirs.train(mode), *inputs)
        for key, p in ours.named_parameters():
            grad = theirs.get_parameter(key).grad.numpy()
            assert_allclose(p.grad, grad.T if name in ("Linear", "RNNCell") else grad, atol=1e-11)
    for key in ours.state_dict().keys() - dict(ours.named_parameters()):
        assert_allclose(ours.state_dict()[key], theirs.state_dict()[key])


@pytest.mark.parametrize("heads, causal, shape", [(1, False, (4, 6)), (3, True, (2, 4, 6))])
def test_self_attention_is_pytorchs_multihead_attention(torch, heads, causal, shape):
    ours = nn.SelfAttention(6, heads, causal, seed=0)
    theirs = torch.nn.MultiheadAttention(6, heads, batch_first=True).double()
    qkv = np.hstack([layer.weight.data for layer in (ours.query, ours.key, ours.value)])
    theirs.in_proj_weight.data = torch.tensor(qkv.T)
    theirs.out_proj.weight.data = torch.tensor(ours.output.weight.data.T)
    mask = torch.tensor(np.tri(4) == 0) if causal else None
    agree(torch, ours, theirs, normal(*shape), call=lambda x: theirs(x, x, x, attn_mask=mask)[0])
    assert_allclose(ours.key.weight.grad, theirs.in_proj_weight.grad[6:12].T, atol=1e-11)


@pytest.mark.parametrize("sizes", [(3, 3, 3), (3, 3, 2), (3, 3, 1)])
def test_pytorchs_tensors_load_rightly_or_not_at_all(torch, sizes):
    a, b, c = sizes
    theirs = torch.nn.Sequential(torch.nn.Linear(a, b), torch.nn.ReLU(), torch.nn.Linear(b, c))
    own, x = theirs.state_dict(), normal(4, 3)
    flipped = {key: w.t() for key, w in own.items()}
    half = own.copy() | {"0.weight": own["0.weight"].T}
    states = {
        "own": own,
        "flipped": flipped,
        "arrays": {key: w.numpy() for key, w in flipped.items()},
        "parameters": dict(theirs.named_parameters()),
        "packed": {key: w.contiguous() for key, w in flipped.items()},
        "half": half,
    }
    refused = set()
    for name, state in states.items():
        model = nn.MLP(sizes, seed=0)
        try:
            model.load_state_dict(state)
            assert_allclose(model(x).data, theirs(torch.tensor(x).float()).detach(), atol=1e-5)
        except ValueError as error:
            assert "which way round" in str(error)
            assert_array_equal(model(x).data, nn.MLP(sizes, seed=0)(x).data)
            refused.add(name)
    assert "half" in refused and refused.isdisjoint({"own", "flipped", "arrays"})


def network():
    layers = nn.Linear(2, 8, seed=0), nn.BatchNorm1d(8), tg.tanh, nn.Dropout(0.4, seed=1)
    return nn.Sequential(*layers, nn.Linear(8, 2, seed=2))


def test_running_statistics_are_saved_and_modes_reach_every_part(tmp_path):
    model, fresh = network(), network()
    model(X + 3)
    assert model.eval() is model and not model[3].training and fresh[3].training
    np.savez(tmp_path / "w.npz", **model.state_dict())
    assert not np.allclose(fresh.eval()(X).data, model(X).data)
    fresh.load_state_dict(np.load(tmp_path / "w.npz"))
    assert_array_equal(fresh(X[:1]).data, model(X[:1]).data)
    assert len(model.parameters()) == 6 and model.train()[1].training


def test_dropout_is_seeded_and_a_replay_keeps_its_mask():
    layer, x = nn.Dropout(0.25, seed=3), Value(np.ones(4000))
    y = layer(x)
    assert set(y.data) == {0, 4 / 3} and 0.22 < np.mean(y.data == 0) < 0.28
    assert_array_equal(nn.Dropout(0.25, seed=3)(x).data, mask := y.data.copy())
    assert not np.array_equal(layer(x).data, mask)
    x.data = 2 * x.data
    y.sum().forward().backward()
    assert_array_equal(y.data, 2 * mask)
    assert_array_equal(x.grad, mask)
    assert layer.eval()(x) is x


@pytest.mark.parametrize(
    "look",
    [
        lambda m: tg.gradcheck(m, X).passed or pytest.fail("the masks differed between calls"),
        lambda m: tg.attribute(lambda x: m(x)[0, 0], X, steps=2),
        lambda m: tg.sliders(lambda a: m(a * X).sum(), a=1),
        lambda m: tg.plots.boundary(m, X, LABELS, ax=Figure().subplots()),
        lambda m: pytest.raises(ValueError, tg.watch, lambda x: m(x), X, LABELS, sgd(m)),
    ],
)
def test_a_view_of_a_model_leaves_no_trace(look):
    model, untouched = network(), network()
    look(model)
    assert model.training
    assert_array_equal(model(X).data, untouched(X).data)
    assert_array_equal(model[1].running_var, untouched[1].running_var)


def sgd(model):
    return tg.optim.SGD(model.parameters())


def test_a_view_of_a_graph_leaves_no_trace():
    model = network()
    loss = tg.cross_entropy(model(X), LABELS)
    untouched = copy.deepcopy(model)
    for look in tg.steps, tg.checkup, tg.expand, tg.source, tg.simplify, Value.forward:
        look(loss)
    assert_array_equal(model(X).data, untouched(X).data)
    assert_array_equal(model[1].running_mean, untouched[1].running_mean)


def test_a_boundary_shows_the_model_as_it_predicts():
    def outlines(model):
        ax = tg.plots.boundary(model, X + 5, LABELS, ax=Figure().subplots())
        return [path.vertices.tolist() for found in ax.collections for path in found.get_paths()]

    assert outlines(network()) == outlines(network().eval())


def test_training_by_replay_says_what_it_loses():
    model = network()
    with pytest.warns(UserWarning, match="same mask.*running statistics"):
        tg.descend(tg.cross_entropy(model(X), LABELS), sgd(model), steps=1)
    with pytest.raises(ValueError, match="loop of your own"):
        tg.watch(model, X, LABELS, sgd(model))


@pytest.mark.parametrize(
    "name, options", [("SGD", {"momentum": 0.9}), ("Adagrad", {}), ("Adam", {})]
)
def test_weight_decay(torch, name, options):
    w, t = Value(normal(3)), torch.tensor(normal(3), requires_grad=True)
    for library, p in (tg, w), (torch, t):
        optimiser = getattr(library.optim, name)([p], lr=0.1, weight_decay=0.3, **options)
        for _ in range(4):
            optimiser.zero_grad()
            p.sin().sum().backward()
            optimiser.step()
    assert_allclose(w.data, t.detach(), rtol=1e-12)
    assert_allclose(w.grad, t.grad, rtol=1e-12)


@pytest.mark.parametrize(
    "slip, error, advice",
    [
        (lambda: nn.BatchNorm1d(2)(X[:1]), tg.ShapeError, r"eval\(\)"),
        (lambda: nn.BatchNorm1d(6)(X), tg.ShapeError, r"\(batch, features\)"),
        (lambda: nn.LayerNorm(6)(X), tg.ShapeError, "last axis"),
        (lambda: nn.LayerNorm(1)(X), tg.ShapeError, "last axis"),
        (lambda: nn.Embedding(3, 2)([0, 3]), ValueError, r"id 3 at index \[1\]"),
        (lambda: nn.Embedding(3, 2)([-1]), ValueError, "from 0 to 2"),
        (lambda: nn.Embedding(3, 2)(X), ValueError, "whole numbers"),
        (lambda: nn.RNNCell(2, 3)(X, np.zeros((1, 3))), tg.ShapeError, r"needs shape \(6, 3\)"),
        (lambda: nn.SelfAttention(6, 4), ValueError, "equally"),
        (lambda: nn.SelfAttention(2)(X[0]), tg.ShapeError, "length"),
        (lambda: nn.Linear(8, 2)(normal(1, 2, 2, 2)), tg.ShapeError, r"flatten\(1\)"),
        (lambda: nn.Dropout(50), ValueError, "less than 1"),
        (lambda: network().train(X), TypeError, "only sets a mode"),
        (lambda: nn.ReLU(), AttributeError, "tg.relu"),
        (lambda: tg.optim.SGD([Value(1)], weight_decay=-1), ValueError, "weight_decay"),
    ],
)
def test_slips(slip, error, advice):
    with pytest.raises(error, match=advice):
        slip()
