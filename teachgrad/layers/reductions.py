"""Ops that merge the elements along some axes, beyond the engine's sum and mean."""

from functools import reduce

import numpy as np

from ..engine import ops
from ..engine.op import Reduction
from ..engine.support import arguments
from ..engine.support.arguments import Axis
from ..engine.support.branches import where
from ..engine.support.data import Data, Operand, Shape, numpy_style
from ..engine.support.declaration import add_to_table, stands_for
from ..engine.tensor_ops import count
from ..engine.value import Value, method


def shares(weights: Operand, axis: Shape) -> Operand:
    """The weights, scaled to add up to 1 along the axes."""
    return weights / numpy_style(weights).sum(axis, keepdims=True)


def _max_parts(x: Value, axis: Shape, keepdims: bool) -> Operand:
    rest = [k for k in range(x.ndim) if k not in axis]
    shape = [1 if k in axis else n for k, n in enumerate(x.shape) if keepdims or k in rest]
    rows = x.transpose((*axis, *rest)).reshape(count(x, axis), *shape)
    top = reduce(ops.MAXIMUM, rows)
    if len(rows) <= 2 or not x.needs_grad:
        return top
    wins = rows == top  # a chain of `maximum` would not share a three-way tie equally
    return where(wins, rows, 0).sum(0) / wins.sum(0)


MAX = Reduction(
    "max",
    np.maximum.reduce,
    lambda x, out, axis: shares(ops.EQ(x, out), axis),
    parts=_max_parts,
    # torch.max would not share a tie.
    export={"": "{m}.max({0}{along})", "torch": "torch.amax({0}{along})"},
)


@method
@stands_for(np.max)
def max(x: Operand, axis: Axis = None, keepdims: bool = False) -> Operand:
    """The largest element. Ties share the gradient equally."""
    return arguments.reduce(MAX, x, axis, keepdims)


def _logsumexp(x: Data, axis: Shape, keepdims: bool) -> Data:
    top = MAX.fn(x, axis, keepdims=True)  # taken out first, so that exp cannot overflow
    top = np.where(np.isfinite(top), top, 0.0)
    out = top + np.log(np.add.reduce(np.exp(x - top), axis, keepdims=True))
    return out if keepdims else out.squeeze(axis)


def _logsumexp_parts(x: Value, axis: Shape, keepdims: bool) -> Operand:
    top = max(ops.STOP_GRADIENT(x), axis, keepdims=True)
    total = ops.LOG(ops.EXP(x - top).sum(axis, keepdims))
    return (top if keepdims else top.reshape(total.shape)) + total


LOGSUMEXP = Reduction(
    "logsumexp",
    _logsumexp,
    lambda x, out, axis: shares(ops.EXP(x - out), axis),
    parts=_logsumexp_parts,
    export={
        "numpy": "np.logaddexp.reduce({0}{every_axis})",
        "torch": "torch.logsumexp({0}{every_axis})",
        "jax": "jax.nn.logsumexp({0}{every_axis})",
    },
)


@method
def logsumexp(x: Operand, axis: Axis = -1, keepdims: bool = False) -> Operand:
    """log(sum(exp(x))), safe from overflow."""
    return arguments.reduce(LOGSUMEXP, x, axis, keepdims)


add_to_table(globals())
