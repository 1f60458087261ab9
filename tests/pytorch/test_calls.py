"""Each call, alone: as our op where we have one, and else as one circle."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: F401
from against_torch import agrees, opaque_ops, ops_of

import teachgrad as tg
from teachgrad.pytorch import layers  # noqa: F401
from teachgrad.pytorch.translate import TRANSLATIONS

SHAPES = {"a": (3, 4), "b": (3, 4), "v": (4,), "w": (5, 4), "c": (5,), "s": (), "t": (3, 3, 4)}
SHAPES |= {"image": (2, 3, 6, 6), "kernel": (4, 3, 3, 3), "g": (3,), "q": (2, 2, 3, 4)}

# Each line is the name of an op that must be in the graph, and the code.
OURS = """
add: a + b + 2 + torch.add(a, v, alpha=3) + (1 + a)
sub: a - b - torch.sub(a, v, alpha=2) + (1 - a) + torch.rsub(a, b)
mul: 2 * a * b * s * (a > 0)
div: a / b + 2 / a + a.reciprocal() + torch.div(a, other=b)
power: a**2 + a.square() + a.abs().rsqrt() + torch.pow(a, 3)
pow: 2**a + a.abs() ** b
exp: (-a).exp() + a.abs().log() + a.abs().sqrt() + a.sin() * a.cos() + a.sign()
tanh: torch.tanh(a) + F.tanh(a) + torch.sigmoid(b) + F.sigmoid(a)
relu: F.relu(a) + torch.relu(b) + F.relu(a * 0) + F.relu(a * 2, inplace=True)
gelu: F.gelu(a)
clip: a.clamp(-0.5, 0.5) + a.clamp(min=0) + torch.clip(a, max=b) + a.clamp_min(0) + a.clamp_max(0)
clip: (a - a.detach()).clamp(0, 1) + (a - a.detach()).clamp(-1, 0)
maximum: torch.max(a, b) + torch.minimum(a, b) + torch.maximum(a, a) + torch.min(a, b)
where: torch.where(a > b, a, 0.0) + a.where(a <= 0, b) + a.masked_fill(mask, 3) + (a == b) * a
matmul: a @ w.T + F.linear(a, w, c) + torch.addmm(c, a, w.t(), alpha=2) + torch.mm(a, w.mT)
matmul: F.linear(t, w) + torch.bmm(t, w.T.expand(3, 4, 5)) + w.mv(v) + v.dot(v) + F.linear(v, w)
sum: a.sum() + a.sum(0) + a.sum(dim=1, keepdim=True) + a.sum(axis=0) + t.sum((0, 1)) + s.sum(0)
mean: a.mean() + a.mean(-1, True) + a.prod(0) + a.logsumexp(0)
max: a.max() + a.max(0).values + a.min(dim=1, keepdim=True)[0] + a.amax(0) + (a * 0).amin()
var: a.var() + a.var(0) + a.std(1, False, True) + a.var(dim=0, correction=0) + a.std(False)
norm: a.norm() + a.norm(dim=0) + torch.linalg.norm(a) + torch.norm(v, 2)
softmax: a.softmax(0) + F.softmax(a, dim=-1) + torch.softmax(a, 1)
log_softmax: F.log_softmax(a, dim=1)
reshape: a.view(-1) + a.reshape(12) + a.view(2, 6).view_as(b).flatten()
reshape: a.unflatten(1, (2, 2)).ravel()
squeeze: a.unsqueeze(0).squeeze() + a.clone().contiguous().to(torch.float64).type_as(b)
transpose: t.permute(2, 0, 1) + t.permute((2, 1, 0)) + t.transpose(0, -1)
concatenate: torch.cat([a, torch.ones(3, 4)], dim=-1) + torch.cat([torch.tensor([]), a, b], -1)
stack: torch.stack([a, b], 1) + torch.stack((a, a), dim=1)
index: a[0] + a[-1, :] + a[labels].sum(0) + a[:, [0, 0, 2, 1]] + a[..., None][:, :, 0]
index: a[labels[0]]
index: a[mask].sum() + a[torch.arange(3), labels].sum()
index: a[:, labels[1] :].sum() + a[:, ::2].sum()
index: a.chunk(2, 1)[1] + a.split([1, 2, 1], dim=1)[1]
index: a.unbind(1)[2][:, None] + a.split(2, -1)[0]
index: a.gather(1, labels[:, None]) + a.index_select(0, labels) + a.select(0, 1)
index: sum(row for row in a)
embedding: F.embedding(labels, w)
embedding: F.embedding(labels, w, padding_idx=2) + F.embedding(labels, w, sparse=True)
pad: F.pad(t, (1, 2, 0, 1))
conv2d: F.conv2d(image, kernel, v, stride=2, padding=1)
conv2d: F.conv2d(image[0], kernel, padding="same")
max_pool2d: F.max_pool2d(image, 2) + F.max_pool2d(image.relu(), (2, 2), stride=2)
layer_norm: F.layer_norm(t, (4,), v, v * 2) + F.layer_norm(t, [4], eps=0.1)
batch_norm: F.batch_norm(image, None, None, g, g * 2, training=True)
batch_norm: F.batch_norm(a, None, None, v, training=True)
div: F.batch_norm(image, g.detach(), g.detach() ** 2, g, g)
dropout: F.dropout(a, 0.3) + F.dropout(a.T, 0.5).T + torch.dropout(a, 0.5, True)
dropout: F.dropout2d(image, 0.5) + F.dropout(image * 2, 0.5, inplace=True)
attention: F.scaled_dot_product_attention(q, q * 2, q + 1)
attention: F.scaled_dot_product_attention(q, q * 2, q + 1, is_causal=True)
attention: F.scaled_dot_product_attention(q, q, q, torch.ones(3, 3).tril().bool())
softmax: F.scaled_dot_product_attention(q, q, q, attn_mask=mask[:, :3], scale=0.1)
softmax: F.scaled_dot_product_attention(q, q, q, a[:, :3])
dropout: F.scaled_dot_product_attention(q, q, q, dropout_p=0.4, is_causal=True)
cross_entropy: F.cross_entropy(a, labels) + F.cross_entropy(v, labels[0])
cross_entropy: F.cross_entropy(a, labels, ignore_index=2, reduction="sum")
cross_entropy: F.cross_entropy(t.mT, labels.expand(3, 3))
soft_cross_entropy: F.cross_entropy(a, b.softmax(1))
soft_cross_entropy: F.cross_entropy(a, labels, label_smoothing=0.1)
index: F.nll_loss(a, labels) + F.nll_loss(a, labels, ignore_index=0, reduction="sum")
mse: F.mse_loss(a, b) + F.mse_loss(a, b, reduction="sum") + F.l1_loss(a, b)
binary_cross_entropy_with_logits: F.binary_cross_entropy_with_logits(a, mask.double())
stop_gradient: a * a.detach() * b.data
"""

# Calls that we have no op for, or whose arguments or ties our op would treat in another way.
THEIRS = """
leaky_relu: F.leaky_relu(a, 0.2)
silu: F.silu(a * 2, inplace=True)
gelu: F.gelu(a, approximate="tanh")
einsum: torch.einsum("ij,kj->ik", a, w)
cumsum: a.cumsum(1)
sort: a.sort(1).values
topk: a.gather(1, a.topk(2).indices)
argmax: w[a.argmax(1)]
getitem: a[a > 0]
getitem: t[0, :, [0, 1, 3]]
max: (a - a.detach()).max(1).values
div: torch.div(a, b, rounding_mode="floor") * a
addmm: torch.addmm(c, a, w.T, beta=2)
norm: a.norm(p=1)
linalg_norm: torch.linalg.norm(a, 2)
linalg_inv: torch.linalg.inv(a[:, :3])
conv2d: F.conv2d(image, kernel, dilation=2)
max_pool2d: F.max_pool2d(image, 3, 2, padding=1)
avg_pool2d: F.avg_pool2d(image, 2)
interpolate: F.interpolate(image, scale_factor=2, mode="bilinear")
pad: F.pad(image, (1, 1, 1, 1), mode="reflect")
group_norm: F.group_norm(image, 3, g, g)
layer_norm: F.layer_norm(t, (3, 4))
cross_entropy: F.cross_entropy(a, labels, weight=v.detach().abs())
cross_entropy: F.cross_entropy(a, labels, reduction="none")
binary_cross_entropy: F.binary_cross_entropy(a.sigmoid(), mask.double())
alpha_dropout: F.alpha_dropout(a, 0.5, training=True)
gumbel_softmax: F.gumbel_softmax(a, hard=True)
bernoulli: a * torch.bernoulli(b.sigmoid(), generator=torch.Generator().manual_seed(3))
fft_rfft: (torch.fft.rfft(a) * 2j).abs()
sparse_mm: torch.sparse.mm(mask.double().to_sparse(), w.T)
relu: torch.ops.aten.relu.default(a)
to: a.to(torch.int64) * a
scaled_dot_product_attention: F.scaled_dot_product_attention(q, q, q, mask[:, :3].tril(-1))
"""


def cases(table):
    return [line.split(": ", 1) for line in table.strip().splitlines()]


def graph(code, dtype=torch.float64):
    tensors = {
        name: torch.randn(shape, dtype=dtype).requires_grad_() for name, shape in SHAPES.items()
    }
    scope = {"torch": torch, "F": F, "labels": torch.tensor([2, 0, 2]), **tensors}
    scope["mask"] = torch.arange(12).reshape(3, 4) % 5 != 1
    f = eval("lambda: " + code, scope)
    return agrees(f, tensors, 1e-10 if dtype == torch.float64 else 1e-4), f, tensors


@pytest.mark.parametrize(("op", "code"), cases(OURS))
def test_a_call_that_we_have_an_op_for_becomes_that_op(op, code):
    y, _, _ = graph(code)
    assert op in ops_of(y) and not opaque_ops(y)


@pytest.mark.parametrize(("op", "code"), cases(THEIRS))
def test_any_other_call_becomes_one_circle_with_its_name(op, code):
    y, _, _ = graph(code)
    assert f"torch.{op}" in opaque_ops(y)


@pytest.mark.parametrize("table", [OURS, THEIRS], ids=["ours", "theirs"])
def test_float32_gives_the_same_ops(table):
    for op, code in cases(table):
        y, _, _ = graph(code.replace("double", "float"), torch.float32)
        assert {op, f"torch.{op}"} & set(ops_of(y)), code
        assert table is THEIRS or not opaque_ops(y), code


@pytest.mark.parametrize(
    "code",
    ["(a > 0) * b", "w[a.argmax(1)] * a", "F.leaky_relu(a) * a.detach()", "F.dropout(a) * a"],
)
def test_forward_follows_a_changed_variable_as_pytorch_does(code):
    y, f, tensors = graph(code)
    torch.manual_seed(0)
    state = [torch.randn(shape, dtype=torch.float64) for shape in SHAPES.values()]
    tensors["a"].data = -state[0] + 0.1
    tg.parameters(y)["a"].data = tensors["a"].detach().numpy()
    agrees(f, tensors, y=y.forward())


def test_every_name_in_the_table_is_one_of_pytorchs():
    homes = torch, F, torch.Tensor, torch.autograd, torch._C._linalg
    known = {name.strip("_") for home in homes for name in dir(home)}
    assert not TRANSLATIONS.keys() - known


def test_a_large_linear_layer_makes_one_product_for_the_whole_batch():
    layer, x = torch.nn.Linear(600, 500).double(), torch.randn(4, 2, 600).double()
    y = agrees(lambda: layer(x), layer.named_parameters())
    (product,) = (node for node in tg.topological_order(y) if node.op and node.op.name == "matmul")
    assert product.shape == (8, 500) and np.shape(y.data) == (4, 2, 500)
