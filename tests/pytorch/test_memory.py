"""In-place writes, views and aliases, and the ways in which a gradient is cut."""

import random
import textwrap

import numpy as np
import pytest
import torch
from against_torch import agrees, opaque_ops, ops_of

import teachgrad as tg

# Each runs after `h = a * b`, and h is the result unless it sets y.
WRITES = [
    "h += a; h *= 2; h.tanh_()",
    "y = h * 1; h.add_(b); y = y * h",
    "h[:, 0].mul_(2)",
    "h[:, 0] *= b[:, 1]",
    "h[0] = a[1]; h[1:, ::2] = 3; h[2, 3] = a.sum()",
    "h[:] = b[0]; h = h * a",
    "h[h < 0] = 0",
    "h[[0, 2], [1, 1]] += a[0, :2]",
    "v = h[1]; h.mul_(3); y = v * a[0]",
    "v = h.T; u = h[:, 1:3]; v[2].add_(a[:, 0]); y = u * 2",
    "v = h.view(-1); v[::5].zero_(); y = h + v.view(3, 4)",
    "h.view(2, 6).relu_()",
    "h.T.sub_(a.T); h.diagonal().fill_(1)",
    "v = h[0]; v.mul_(2); h.add_(a); v.sub_(b[1]); y = h + v",
    "h.t_(); h[0].mul_(2); h.unsqueeze_(0)",
    "v = h[0]; h.t_(); h[1].mul_(2); y = v * 1",
    "y = torch.zeros(3, 4, dtype=h.dtype); y[0] = h[1]; y[1:].copy_(a[:2] * h[0])",
    "y = torch.empty(2, 4, dtype=h.dtype); y[0] = h[0]; y[1] = a[1]",
    "y = h.new_zeros(4); y += h[0]; y.index_add_(0, torch.tensor([1, 1]), a[0, :2])",
    "y = torch.nn.functional.linear(h[None], b); y[0, 0].mul_(2); y.relu_()",
    "k = torch.ones(4, dtype=h.dtype); y = h + k; k[1:].zero_(); y = y * k",
    "k = torch.tensor([0, 1]); y = h[k + 0]; k += 1; y = y * h[k]",
    "s = h.sum(); s.view(1).mul_(2); y = s * a",
    "v = h.expand(2, 3, 4); h.mul_(2); y = v * a",
    "d = h.detach(); h.mul_(2); y = h * d",
    "k = torch.empty(0, dtype=h.dtype); torch.add(h.detach(), 1, out=k); y = k * a",
    "v = h[:2]; v.detach().mul_(2); y = h * a",
    "h.data[0] = 5; y = h * a",
    "h.data = h.data.sign(); y = h * a",
    "with torch.no_grad():\n    h[1].clamp_(min=0)\ny = h * a",
    "with torch.no_grad():\n    k = (h * a).relu_()\ny = h * k",
    "with torch.no_grad():\n    k = a[0]\ny = h * k",
    "with torch.inference_mode():\n    k = (h * 2).add_(1)\ny = h + k",
    "h.detach_(); y = h * a",
    "y = h * torch.tensor([h[0, 0], a[0, 1], 1.0, 2.0], dtype=h.dtype) * h.sum().item()",
]


def program(code, dtype=torch.float64):
    tensors = {name: torch.randn(3, 4, dtype=dtype, requires_grad=True) for name in "ab"}
    scope = {"torch": torch, "np": np, **tensors}
    body = f"h, y = a * b, None\n{code}\nreturn h if y is None else y"
    exec("def f():\n" + textwrap.indent(body, "    "), scope)
    return scope["f"], tensors


@pytest.mark.filterwarnings("ignore:Converting a tensor")
@pytest.mark.parametrize("code", WRITES)
def test_a_write_gives_pytorchs_value_and_gradients(code):
    agrees(*program(code))
    agrees(*program(code, torch.float32), 1e-5)


def test_a_write_through_a_view_is_made_of_our_ops_and_can_be_replayed():
    f, tensors = program("v = h[1]; h[:, 0].mul_(2); y = h + v")
    y = agrees(f, tensors)
    assert not opaque_ops(y)
    tensors["a"].data += 1
    tg.parameters(y)["a"].data += 1
    agrees(f, tensors, y=y.forward())


def test_a_write_that_autograd_misses_is_marked():
    assert opaque_ops(agrees(*program("h.data[0] = 5"))) == ["torch.untracked_write"]


VIEWS = ["{}[1:]", "{}[..., ::2]", "{}.transpose(0, -1)", "{}[None]", "{}.detach()", "{}.clone()"]
VIEWS += ["{}.flatten()", "{}.contiguous()", "({} + 1)", "{}[..., :1]"]
CHANGES = ["{}.mul_(2)", "{}.add_(a[0, 0])", "{}[..., :1] = b[1, 1]", "{}.sub_({}.sum())"]
CHANGES += ["{}.copy_({}.mean())", "{}.data.add_(1)", "{}.neg_()"]


def test_random_programs_of_views_and_writes():
    compared = 0
    for seed in range(120):
        pick, names, lines = random.Random(seed), ["h"], []
        for k in range(8):
            if pick.random() < 0.55:
                lines.append(f"v{k} = " + pick.choice(VIEWS).format(pick.choice(names)))
                names.append(f"v{k}")
            else:
                lines.append(pick.choice(CHANGES).format(*pick.choices(names, k=2)))
        lines.append("y = " + " + ".join(f"({name} * 1).sin().sum()" for name in names))
        f, tensors = program("\n".join(lines))
        try:
            usable = f().isfinite()  # the mean of an empty view is nan
        except RuntimeError:  # PyTorch refuses some writes
            continue
        if usable:
            print(*lines, "", sep="\n")
            agrees(f, tensors)
            compared += 1
    assert compared > 100


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize(
    ("code", "label"),
    [
        ("k = b.exp().detach()", "detach"),
        ("k = b.exp().data", ".data"),
        ("k = torch.tensor(b.exp())", "torch.tensor"),
        ("with torch.no_grad():\n    k = b.exp()", "no_grad"),
    ],
)
def test_a_cut_is_a_stop_gradient_that_says_what_made_it(code, label):
    y = agrees(*program(f"{code}\ny = a * k"))
    assert ops_of(y) == ["exp", "stop_gradient", "mul"] and y.inputs[1].label == label
    assert not np.any(tg.parameters(y)["b"].grad)


@pytest.mark.parametrize(
    ("code", "culprit"),
    [
        ("y = h.exp(); y.detach().numpy()[0] = 0; y = y + 1", "is exp.*PyTorch has 0 at"),
        ("h.register_hook(lambda g: 2 * g); y = h.sin() + 1", "backward.* is mul.*hook"),
        ("h.register_hook(lambda g: g * 1.0001); y = 1e-3 * h.tanh().mean()", "backward.* is mul"),
        ("y = h.sin(); h.data.mul_(2); y = y.exp()", "backward.* is sin.*\\.data"),
    ],
)
def test_a_difference_raises_and_names_the_first_call_that_went_wrong(code, culprit):
    with pytest.raises(tg.TeachgradError, match=culprit):
        tg.from_torch(program(code)[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_error_gives_the_module_the_line_and_the_parameter(dtype):
    class Net(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.linear(x, self.weight).tanh()

    model = torch.nn.Sequential(torch.nn.Linear(2, 2), Net()).to(dtype)
    model[1].weight = torch.nn.Parameter(torch.ones(2, 2, dtype=dtype))
    model[1].weight.register_hook(lambda grad: grad * 1.01)
    culprit = r"linear in 1 \(Net\) \(line \d+: return torch.nn.*gradient of 1.weight"
    with pytest.raises(tg.TeachgradError, match=culprit):
        tg.from_torch(model, torch.ones(3, 2, dtype=dtype))


@pytest.mark.parametrize(
    ("part", "culprit"), [("fn", "wrong is tanh"), ("rules", "backward.*tanh")]
)
def test_a_fault_in_one_of_our_own_ops_is_caught(monkeypatch, part, culprit):
    from teachgrad.engine.ops import TANH

    wrong = {"fn": lambda x: np.tanh(x) * (1 + 1e-6), "rules": (lambda x, out: 1 - out,)}
    monkeypatch.setattr(TANH, part, wrong[part])
    with pytest.raises(tg.TeachgradError, match=culprit):
        tg.from_torch(program("y = h.tanh().exp().sum()")[0])


def test_where_pytorch_gives_nan_so_does_the_graph():
    """Our `where` passes exactly nothing to a branch that was not taken. PyTorch's gives nan."""
    x = torch.tensor([-1.0, 4.0], dtype=torch.float64, requires_grad=True)
    y = tg.from_torch(lambda: torch.where(x > 0, x.sqrt(), 0).sum())
    with tg.allow_nonfinite():
        np.testing.assert_array_equal(tg.gradients(y, tg.parameters(y)["x"]), [np.nan, 0.25])
    y = agrees(lambda: x.relu().sqrt().sum(), {"x": x})  # and here ours would be 0 × inf
    assert opaque_ops(y) == ["torch.relu"]
