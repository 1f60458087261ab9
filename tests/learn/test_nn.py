import copy
import pickle

import numpy as np
import pytest

import teachgrad as tg
from teachgrad import Value
from teachgrad.engine.support.modes import group_names
from teachgrad.explain.levels import Levels
from teachgrad.learn.nn import MLP, Linear, Module, Sequential

X = np.array([[1.0, -2], [0.5, 3], [-1, 1]])


class Net(Module):
    def __init__(self):
        self.table = Value(np.eye(3, 2))
        self.blocks = [MLP([2, 3, 2], seed=k) for k in range(2)]
        self.head = Linear(2, 1, bias=False, seed=0)
        self.fixed = tg.const(2)

    def forward(self, ids):
        x = self.table[ids]
        for block in self.blocks:
            x = x + block(x)
        self.kept = x
        return self.fixed * self.head(x)


def groups(y, depth):
    boxes = Levels([y]).at(depth).boxes
    return [tuple(f.name for f in box.trail) for box in boxes if not isinstance(box, Value)]


def test_an_mlp_is_its_formula():
    model = MLP([2, 4, 3], tg.tanh, seed=0)
    for p in model.parameters():
        p.data += 0.1
    W1, b1, W2, b2 = (p.data for p in model.parameters())
    np.testing.assert_allclose(model(X).data, np.tanh(X @ W1 + b1) @ W2 + b2)
    np.testing.assert_allclose(model[:2](X).data, np.tanh(X @ W1 + b1))
    np.testing.assert_allclose(model([1, -2]).data, model(X).data[0])
    assert repr(model) == "MLP(Linear(2, 4), tanh, Linear(4, 3))"


def test_a_list_of_values_keeps_its_gradients():
    layer, a = Linear(2, 1, seed=0), Value(1)
    assert tg.gradients(layer([a, 2])[0], a) == layer.weight.data[0, 0]


def test_seeds():
    first, again, other = (MLP([50, 50, 50], seed=seed).state_dict() for seed in (0, 0, 1))
    np.testing.assert_equal(first, again)
    assert not np.allclose(first["0.weight"], other["0.weight"])
    assert not np.allclose(first["0.weight"], first["2.weight"])
    assert first["0.weight"].var() == pytest.approx(2 / 50, rel=0.1)


def test_the_stored_format(tmp_path):
    """Files that were saved with these keys and this orientation must always load."""
    saved = {
        "0.weight": [[1, 2, 3], [4, 5, 6]],
        "0.bias": [0, 0, -100],
        "2.weight": [[1], [10], [100]],
        "2.bias": [0.5],
    }
    np.savez(tmp_path / "old.npz", **saved)
    model = MLP([2, 3, 1])
    model.load_state_dict(np.load(tmp_path / "old.npz"))
    assert model([1, 1]).item() == 75.5
    np.testing.assert_equal(model.state_dict(), saved)
    assert list(Net().state_dict())[:2] == ["table", "blocks.0.0.weight"]
    assert list(Net().state_dict())[-2:] == ["blocks.1.2.bias", "head.weight"]


def test_weights_move_to_pytorch_with_a_transpose():
    torch = pytest.importorskip("torch")
    model, nn = MLP([2, 4, 3], seed=0), torch.nn
    peer = nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 3)).double()
    peer.load_state_dict({key: torch.tensor(w.T) for key, w in model.state_dict().items()})
    np.testing.assert_allclose(peer(torch.tensor(X)).detach(), model(X).data)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"extra": 1}, ValueError, "extra"),
        ({"2.bias": np.ones(2)}, tg.ShapeError, r"2.bias has shape \(1,\).*\(2,\)"),
        ({"2.bias": [np.nan]}, tg.DomainError, "nan"),
    ],
)
def test_a_bad_load_changes_nothing(change, error, words):
    model = MLP([2, 3, 1], seed=0)
    before = model.state_dict()
    with pytest.raises(error, match=words):
        model.load_state_dict(MLP([2, 3, 1], seed=1).state_dict() | change)
    np.testing.assert_equal(model.state_dict(), before)


def test_state_is_copied_both_ways_and_old_graphs_replay():
    layer = Linear(2, 1, seed=0)
    y, state = layer(X).sum(), layer.state_dict()
    state["bias"] += 1
    assert layer.bias.data == [0]
    before = y.item()
    layer.load_state_dict(state)
    state["bias"] += 1
    assert y.forward().item() == pytest.approx(before + 3)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(clone):
    model = Net()
    y = model([0, 2])
    twin = clone(model)
    np.testing.assert_array_equal(twin([0, 2]).data, y.data)
    assert set(twin.parameters()).isdisjoint(model.parameters())
    assert len(groups(twin([0, 2]), 2)) == len(groups(y, 2)) == 4
    pair = clone([layer := MLP([2, 2], tg.tanh), MLP([2, 2, 2], tg.tanh), layer])
    assert pair[0] is pair[2] and pair[1][1] is tg.tanh


def test_each_layer_is_a_group_with_its_parameters_and_activation():
    for data in (X, X.astype(int), X.tolist()):
        order = tg.topological_order(MLP([2, 3, 1])(data))
        first, second = ("layer 1",), ("layer 2",)
        assert [group_names(x.groups) for x in order] == [(), *[first] * 5, *[second] * 4]
        assert [x.label for x in order if x.label] == ["W1", "b1", "W2", "b2"]


def test_nested_modules():
    model = Net()
    y = model(np.array([0, 2, 2]))
    assert groups(y, 1) == [("blocks.0",), ("blocks.1",), ("head",)]
    assert groups(y, 2)[:2] == [("blocks.0", "layer 1"), ("blocks.0", "layer 2")]
    labels = [p.label for p in model.parameters()]
    assert labels[:2] == ["table", "blocks.0.W1"] and len(set(labels)) == len(labels) == 10


def test_separate_modules_never_share_a_group():
    a, b = Linear(2, 2), Linear(2, 2)
    assert len(groups(b(a(X)), 1)) == 2
    assert tg.draw(b(a(X)).sum(), depth=1).svg.count(">6 parameters<") == 2
    assert groups(a(a(X)), 1) == [("Linear #1",), ("Linear #2",)]
    assert len(groups(MLP([2, 2, 2])(MLP([2, 2, 2])(X)), 1)) == 4
    with tg.group("encoder"):
        a(X)
    assert group_names(a.weight.groups) == ("encoder", "Linear")


def test_a_failed_call_closes_its_group():
    with pytest.raises(ZeroDivisionError):
        Sequential(Linear(2, 2), lambda x: 1 / 0)(X)
    assert Value(1).groups == ()


def test_a_shared_layer_counts_once():
    layer = Linear(2, 2)
    model = Sequential(layer, tg.relu, layer)
    model(X).sum().backward()
    assert model.parameters() == [layer.weight, layer.bias] and layer.bias.grad.any()
    model.zero_grad()
    assert not layer.bias.grad.any()


def test_a_computed_parameter_is_refused():
    model = Module()
    model.w = 0.1 * Value([1, 2])
    with pytest.raises(ValueError, match="Module.w is computed"):
        model.parameters()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: MLP([3, 2])(X), tg.ShapeError, r"matmul shape \(3, 2\) and \(3, 2\)"),
        (lambda: Linear(1, 2)(3.0), tg.ShapeError, "one row"),
        (lambda: MLP([2, 2])("X"), TypeError, "real number"),
        (lambda: MLP([2]), ValueError, "list of sizes"),
        (lambda: MLP(2, [4, 1]), ValueError, "list of sizes"),
        (lambda: MLP([2, 0]), ValueError, "whole numbers"),
        (lambda: Linear(2.5, 1), ValueError, "whole numbers"),
        (lambda: MLP([2, 2], "relu"), TypeError, "tg.tanh"),
        (lambda: Sequential([Linear(2, 2)]), TypeError, "one by one"),
        (lambda: Sequential(Linear), TypeError, "Expected a module"),
        (lambda: Module()(X), NotImplementedError, "forward"),
        (lambda: MLP([2, 2]).load_state_dict("w.npz"), TypeError, "np.load"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_table_is_an_input():
    pandas = pytest.importorskip("pandas")
    model = MLP([2, 3], seed=0)
    np.testing.assert_array_equal(model(pandas.DataFrame(X)).data, model(X).data)


def test_digits_are_learnt():
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    images, labels = load_digits(return_X_y=True)
    X, X_test, t, t_test = train_test_split(images / 16, labels, random_state=0)
    model = MLP([64, 64, 10], seed=0)
    tg.descend(tg.cross_entropy(model(X), t), tg.optim.Adam(model.parameters(), 0.02), steps=100)
    assert np.mean(model(X_test).data.argmax(axis=1) == t_test) >= 0.96
