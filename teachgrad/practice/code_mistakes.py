"""The mistakes that are made in the code of a backward pass, and seldom on paper.

Only `check_backward` tries them. It compares whole arrays to six digits, so even a mistake with
many forms, such as a wrong array in a product, does not fit by chance.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations, product
from typing import ClassVar

import numpy as np

from ..engine import ops
from ..engine.op import unbroadcast
from ..engine.support.data import Data, Shape, shape_of
from ..engine.tensor_ops import flip
from ..layers.shapes import inside
from ..layers.windows import windows
from .mistakes import Mistake
from .rerun import Arrow, Outcome, Rerun
from .wrong_rules import NORMS, SOFTMAXES, divisor


class CodeMistake(Mistake):
    known: ClassVar[dict[str, Mistake]] = {}


# Softmax and normalisation, as the one formula that a learner codes.


def _axes(e: Arrow) -> Shape:
    return tuple(int(k) % e.x.ndim for k in np.atleast_1d(e.node.op.params["axis"]))


def _total(e: Arrow, x: Data) -> Data:
    return x.sum(_axes(e), keepdims=True)


def _count(e: Arrow) -> int:
    return int(np.prod([e.x.shape[k] for k in _axes(e)]))


def _spread(e: Arrow, ddof: int = 0, eps: bool = True) -> Data:
    variance = e.x.var(_axes(e), keepdims=True, ddof=ddof)
    return np.sqrt(variance + (e.node.op.params["eps"] if eps else 0))


def _formula(e: Arrow, total: Callable[[Data], Data], n: float | None = None) -> Data:
    """The layer's rule, with another way of adding up."""
    g = e.upstream
    if e.op == "softmax":
        return e.out * (g - total(g * e.out))
    if e.op == "log_softmax":
        return g - np.exp(e.out) * total(g)
    return (g - (total(g) + e.out * total(g * e.out)) / (n or _count(e))) / _spread(e)


def _other_axis(axis: int | None, recounted: bool, e: Arrow) -> Data:
    if e.op in SOFTMAXES + NORMS and e.x.ndim > 1 and (e.op in NORMS or not recounted):
        n = np.size(e.x, axis) if recounted else None
        return _formula(e, lambda x: x.sum(axis, keepdims=True), n)
    if e.op in ("add", "mul") and e.x.ndim == 1 and e.out.ndim == 2 and axis == -1:
        return (e.upstream * e.local).sum(1) if not recounted else None
    return None


def _unkept(e: Arrow) -> Data:
    return _formula(e, lambda x: x.sum(_axes(e))) if e.op in SOFTMAXES + NORMS else None


def _renormalised(e: Arrow, **spread: int | bool) -> Data:
    """The rule with a wrong spread, in the normalised input as well as in the final division."""
    g, width = e.upstream, _spread(e, **spread)  # type: ignore[arg-type]
    normal = e.out * _spread(e) / width
    return (g - (_total(e, g) + normal * _total(e, g * normal)) / _count(e)) / width


def _only(names: Sequence[str], rule: Callable[[Arrow], Data]) -> Callable[[Arrow], Data]:
    return lambda e: rule(e) if e.op in names else None


_norm, _softmax = partial(_only, NORMS), partial(_only, ["softmax"])


def _miscounted(by: int, e: Arrow) -> Data:
    return e.right * n / (n + by) if (n := divisor(e)) and n + by > 0 else None


# Convolution and pooling.


def _flipped(e: Arrow) -> Data:
    if e.i == 0:
        args = [e.x, e.args[1][..., ::-1, ::-1], *e.args[2:]]
        return e.node.op.vjp(0, e.upstream, args, e.out)
    return e.right[..., ::-1, ::-1] if e.i == 1 else None


def _unstrided(e: Arrow) -> Data:
    op = e.node.op.using(**e.node.op.params | {"stride": (1, 1)})
    out = op.compute(e.args)
    upstream = np.zeros(out.shape)
    upstream[..., : e.out.shape[-2], : e.out.shape[-1]] = e.upstream
    return op.vjp(e.i, upstream, e.args, out)


def _border(e: Arrow) -> tuple[tuple[int, int], ...]:
    down, across = e.node.op.params.get("padding", (0, 0))
    return *((0, 0),) * (e.x.ndim - 2), (down, down), (across, across)


def _uncropped(e: Arrow) -> Data:
    """The gradient of the padded input."""
    if e.op == "pad":
        return e.upstream
    if e.op != "conv2d" or e.i:
        return None
    op = e.node.op.using(**e.node.op.params | {"padding": (0, 0)})
    return op.vjp(0, e.upstream, [np.pad(e.x, _border(e)), *e.args[1:]], e.out)


def _cropped_at_corner(e: Arrow) -> Data:
    return None if (grad := _uncropped(e)) is None else grad[tuple(map(slice, e.x.shape))]


def _into_windows(e: Arrow, shares: Callable[[Data], Data], adds: bool, by_place: bool) -> Data:
    """Put `shares(windows)` back in the input: window by window, or one place of each at a time."""
    settings, image = e.node.op.params, np.pad(e.x, _border(e))
    size = e.args[1].shape[1:] if e.op == "conv2d" else settings["size"]
    places = np.arange(image.size).reshape(image.shape)
    places, found = (windows(x, size, settings["stride"]) for x in (places, image))
    found, grad = np.broadcast_to(shares(found), found.shape), np.zeros(image.shape)
    if by_place:
        places, found = np.moveaxis(places, -1, 0), np.moveaxis(found, -1, 0)
    if adds:
        np.add.at(grad.reshape(-1), places.ravel(), found.ravel())
    else:
        grad.flat[places.ravel()] = found.ravel()
    return grad[inside(_border(e))]


def _overlaps_lost(kernels: slice, by_place: bool, e: Arrow) -> Data:
    def shares(found: Data) -> Data:
        if e.op == "max_pool2d":
            return e.upstream[..., None] * (found == e.out[..., None])
        weight = e.args[1].reshape(len(e.args[1]), -1)
        return np.moveaxis(e.upstream, 1, -1)[..., kernels] @ weight[kernels]

    return None if e.i else _into_windows(e, shares, False, by_place)


def _to_all(averaged: bool, e: Arrow) -> Data:
    if e.op == "max_pool2d":
        n = np.prod(e.node.op.params["size"]) if averaged else 1
        return _into_windows(e, lambda _: e.upstream[..., None] / n, True, False)
    n = np.size(e.x) / np.size(e.out) if averaged else 1
    return e.node.op.keep_axes(e.upstream, e.x) / n + np.zeros(e.x.shape)


# Any layer.


def _scaled(e: Arrow, power: int) -> Data:
    """Going back through a product or a quotient, with the factor raised to this power."""
    if e.op == "mul" or (e.op, e.i) == ("div", 0):
        return unbroadcast(e.upstream * e.local**power, shape_of(e.x))
    return None


def _other_function(op: object, e: Arrow) -> Data:
    if e.op in ("tanh", "sigmoid") and e.node.op is not op:
        return op.vjp(0, e.upstream, e.args, e.out)  # type: ignore[attr-defined]
    return None


def _seeded(graph: Rerun, seed: Data) -> Iterator[Outcome]:
    yield from (Outcome(grad, [graph.output], True) for grad in graph.sweep(seed=seed)[0])


def _last_only(graph: Rerun) -> Iterator[Outcome]:
    """The passes in which only the last place along some axes of the result counts."""
    axes = range(min(graph.seed.ndim, 4))
    for some in (some for n in axes for some in combinations(axes, n + 1)):
        last = tuple(-1 if k in some else slice(None) for k in axes)
        seed = np.zeros(graph.seed.shape)
        seed[last] = graph.seed[last]
        yield from _seeded(graph, seed)


def _transposed(graph: Rerun) -> Iterator[Data]:
    if np.ndim(right := graph.right[graph.wrt]) > 1:
        yield right.swapaxes(-1, -2)


def _wrong_arrays(graph: Rerun) -> Iterator[Outcome]:
    """Each rule that reads an array, given every other array of that shape in its place."""

    def rule(i: int, array: Data, e: Arrow) -> Data:
        if len(e.args) == 1:
            return e.node.op.vjp(0, e.upstream, [array], array)
        args = [x if k == i else array for k, x in enumerate(e.args)]
        return e.node.op.vjp(i, e.upstream, args, e.out) if e.i == i else None

    tensors = [x for x in graph.order if x.shape]
    for node, sources in graph.sources.items():
        if sources and node.op.name in ("mul", "matmul", "tanh", "sigmoid", "relu", "softmax"):
            for i, other in product(sources, tensors):
                flips = node.op.name == "matmul" and other.ndim > 1
                for array in [other.numbers, *([flip(other.numbers)] if flips else [])]:
                    if array.shape == node.inputs[i - 1].shape:
                        grads = graph.sweep(partial(rule, i, array), only=node)[0]
                        yield from (Outcome(x, [node], False, other=other) for x in grads)


PARTICULAR = (
    CodeMistake(
        "wrong-axis",
        "Going back through {node}, a sum or a mean runs along the wrong axis.",
        *(partial(_other_axis, *how) for how in product((0, -1, -2, None), (False, True))),
    ),
    CodeMistake(
        "keepdims-lost",
        "Going back through {node}, a sum lost its axis, and so was broadcast the wrong way. "
        "Give it keepdims=True.",
        _unkept,
    ),
    CodeMistake(
        "softmax-unweighted",
        "Going back through {node}, the sum that is subtracted is not weighted by the "
        "probabilities.",
        _softmax(lambda e: e.out * (e.upstream - _total(e, e.upstream))),
    ),
    CodeMistake(
        "softmax-factor-lost",
        "Going back through {node}, the whole difference must be multiplied by the probabilities.",
        _softmax(lambda e: e.upstream - _total(e, e.upstream * e.out)),
        _softmax(lambda e: e.upstream * e.out - _total(e, e.upstream * e.out)),
    ),
    CodeMistake(
        "spread-lost",
        "Going back through {node}, the gradient must be divided by the standard deviation, "
        "as the input was: not by the variance, and not left undivided.",
        _norm(lambda e: e.right * _spread(e)),
        _norm(lambda e: e.right / _spread(e)),
    ),
    CodeMistake(
        "count-off-by-one",
        "The count at {node} is out by one: n and n − 1 are mixed up. Use what forward uses.",
        *(partial(_miscounted, by) for by in (-1, 1)),
        _norm(lambda e: _formula(e, partial(_total, e), _count(e) - 1)),
        _norm(lambda e: e.right * _count(e) / (_count(e) - 1)),
        _norm(lambda e: _renormalised(e, ddof=1)),
        _norm(lambda e: e.right * _spread(e) / _spread(e, ddof=1)),
    ),
    CodeMistake(
        "eps-lost",
        "Going back through {node}, the small eps that forward adds to the variance is left out.",
        _norm(lambda e: _renormalised(e, eps=False)),
        _norm(lambda e: e.right * _spread(e) / _spread(e, eps=False)),
    ),
    CodeMistake(
        "kernel-flipped",
        "Going back through {node}, the kernel is the wrong way round. Each place in a window "
        "meets the same weight as it did going forward.",
        _only(["conv2d"], _flipped),
    ),
    CodeMistake(
        "stride-lost",
        "Going back through {node}, the windows are one step apart. They must be a stride apart.",
        _only(["conv2d"], _unstrided),
    ),
    CodeMistake(
        "padding-kept",
        "Going back through {node}, the padding is not cut off evenly. Drop it from each side.",
        _uncropped,
        _cropped_at_corner,
    ),
    CodeMistake(
        "windows-overwritten",
        "The windows of {node} overlap, and each one overwrites what came before: use +=, not =.",
        *(
            _only(["conv2d", "max_pool2d"], partial(_overlaps_lost, *how))
            for how in product((slice(None), slice(-1, None)), (False, True))
        ),
    ),
    CodeMistake(
        "max-shared",
        "Going back through {node}, every element gets a gradient. Only the largest should.",
        *(_only(["max", "max_pool2d"], partial(_to_all, averaged)) for averaged in (False, True)),
    ),
    CodeMistake(
        "gate-on-gradient",
        "The relu at {node} is applied to the gradient. Let the gradient through, whatever its "
        "sign, where the input was positive.",
        _only(["relu"], lambda e: np.maximum(e.upstream, 0)),
    ),
    CodeMistake(
        "other-activation",
        "At {node}, the local derivatives of tanh and sigmoid are mixed up.",
        *(partial(_other_function, op) for op in (ops.TANH, ops.SIGMOID)),
    ),
    CodeMistake(
        "transpose-misplaced",
        "Going back through the matrix product at {node}, the upstream gradient is transposed "
        "where it should not be, or is not where it should be.",
        _only(["matmul"], lambda e: Arrow(e.node, e.i, e.upstream.swapaxes(-1, -2)).right),
    ),
    CodeMistake(
        "transposed",
        "It is the transpose of the right gradient. A gradient has the layout of its input.",
        whole=_transposed,
    ),
    CodeMistake(
        "upstream-ignored",
        "The upstream gradient is not used: this is the answer for an upstream of 1. "
        "Multiply by it.",
        whole=lambda graph: _seeded(graph, np.ones(graph.seed.shape)),
    ),
)
# These can restate a mistake above in vaguer words, so they are tried only if none of those fits.
GENERAL = (
    CodeMistake(
        "batch-averaged",
        "It is divided by the number of examples. Their shares add: the loss takes any mean.",
        whole=lambda graph: [graph.right[graph.wrt] / n for n in graph.output.shape[:1]],
    ),
    CodeMistake(
        "last-only",
        "Only the last example or position of {node} counts, as when a loop has = for +=.",
        whole=_last_only,
    ),
    CodeMistake(
        "factor-lost",
        "Going back through {node}, a factor is left out. What multiplies or divides on the way "
        "forward does the same to the gradient.",
        lambda e: _scaled(e, 0),
    ),
    CodeMistake(
        "factor-inverted",
        "Going back through {node}, multiplying and dividing are swapped. The gradient is scaled "
        "the same way as the input was.",
        lambda e: _scaled(e, -1),
    ),
)
VAGUE = (
    CodeMistake(
        "path-lost",
        "A term is missing: the one that goes back through {node}.",
        *(partial(lambda i, e: 0.0 if e.i == i else None, i) for i in (0, 1)),
    ),
    CodeMistake(
        "wrong-array",
        "Going back through {node}, {other} is used where another array of its shape is needed.",
        whole=_wrong_arrays,
    ),
)
