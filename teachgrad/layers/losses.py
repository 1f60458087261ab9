"""Softmax, and the losses."""

from typing import Any

import numpy as np

from ..engine.functions import exp, mean, stop_gradient, sum
from ..engine.op import Reduction
from ..engine.support.arguments import Axis, as_operand
from ..engine.support.data import Data, Operand, Shape, as_data, at_index, shape_of
from ..engine.support.declaration import add_to_table
from ..engine.support.errors import ShapeError
from ..engine.tensor_ops import count
from ..engine.value import method
from .reductions import logsumexp, max, shares


def _cross_entropy(x: Data, axis: Shape, keepdims: bool, target: Data) -> Data:
    x = x - x.max(-1, keepdims=True)
    losses = np.log(np.exp(x).sum(-1)) - x[target].reshape(x.shape[:-1])
    return losses.sum() / losses.size


def _softmax_less_target(x: Operand, out: Operand, axis: Shape, target: Data) -> Operand:
    softmax = shares(np.exp(x - x.max(-1, keepdims=True)), (-1,))
    return (softmax - target) / count(x, axis[:-1])


# `target` is true at the right class of each row.
CROSS_ENTROPY = Reduction(
    "cross_entropy",
    _cross_entropy,
    _softmax_less_target,
    parts=lambda x, axis, keepdims, target: mean(logsumexp(x) - x[target].reshape(x.shape[:-1])),
    notation="cross_entropy({all}, labels)",
    export={
        "numpy": "(np.logaddexp.reduce({0}, -1).mean() - {tight[0]}[{target}].mean())",
        "torch": "(torch.logsumexp({0}, -1).mean() - {tight[0]}[{target}].mean())",
        "jax": "(jax.nn.logsumexp({0}, -1).mean() - {tight[0]}[{target}].mean())",
    },
)
add_to_table(globals())


@method
def softmax(x: Operand, axis: Axis = -1) -> Operand:
    """Turn scores into probabilities that add up to 1 along an axis."""
    x = as_operand(x)
    # Taking the largest score from all of them changes nothing, and exp cannot overflow.
    weights = exp(x - stop_gradient(max(x, axis, keepdims=True)))
    return weights / sum(weights, axis, keepdims=True)


def mse(pred: Operand, target: Operand) -> Operand:
    """The mean squared error."""
    pred, target = as_operand(pred), as_operand(target)
    if shape_of(target) not in (shape_of(pred), ()):
        raise ShapeError(
            f"mse cannot take shape {shape_of(pred)} and {shape_of(target)}: it would compare "
            "predictions with the wrong targets. Reshape one to match the other."
        )
    return mean((pred - target) ** 2)


def cross_entropy(logits: Operand, labels: Any) -> Operand:
    """The mean of -log(softmax(logits)[label]). Labels are class numbers, counted from 0."""
    logits, labels = as_operand(logits), as_data(labels)
    shape = shape_of(logits)
    if not shape or shape_of(labels) != shape[:-1]:
        raise ShapeError(
            f"cross_entropy cannot take shape {shape} and {shape_of(labels)}: give a row of "
            "scores and one class number (not a one-hot row) for each example."
        )
    target = np.equal.outer(labels, np.arange(shape[-1]))
    if np.count_nonzero(target) < np.size(labels):
        bad = ~target.any(-1)
        label = np.extract(bad, labels)[0]
        fault = "out of range" if np.floor(label) == label else "not a whole number"
        raise ValueError(
            f"The label {label:g}{at_index(bad)} is {fault}. With {shape[-1]} classes, "
            f"labels are whole numbers from 0 to {shape[-1] - 1}."
        )
    every_axis = tuple(range(len(shape)))
    return CROSS_ENTROPY.using(axis=every_axis, keepdims=False, target=target)(logits)
