"""The kinds of operation, and how each kind turns its rule into a gradient.

An op is data: a function, and one rule for each input. A rule is ordinary arithmetic, so it
runs on numbers (that is backpropagation) and on Values (that builds the derivative's graph).

Each kind answers two questions about the edge from input number i to the result `out`:

    vjp: given the upstream gradient at `out`, what does input i receive?   (backprop)
    jvp: given how fast input i moves, its tangent, how fast does `out`?    (forward mode)

The names are short for vector-Jacobian and Jacobian-vector product. A Jacobian is the table of
local derivatives of every output element by every input element. On scalars it is one number,
and both products are a plain multiplication. No op ever builds the table.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .support.data import Operand, Shape, numpy_style, shape_of
from .support.declaration import Declaration, Rule
from .value import holds_values, record

Args = Sequence[Operand]  # the inputs of one node: all numbers, or all Values


class Op(Declaration):
    """A named function with its rules. Call it on Values to add a node to their graph."""

    def __init__(self, name: str, fn: Rule, *rules: Rule, **facts: Any) -> None:
        self.name, self.fn, self.rules = name, fn, rules
        self.params: dict[str, Any] = {}  # settings that are not inputs: op.using(axis=0) sets one
        self.declare(**facts)  # checks all this, and notes how the op is printed

    def __call__(self, *operands: Operand) -> Operand:
        """Values give a Value. Plain numbers give plain numbers."""
        return record(self, operands) if holds_values(operands) else self.on_numbers(operands)

    def vjp(self, i: int, upstream: Operand, args: Args, out: Operand) -> Operand:
        raise NotImplementedError

    def jvp(self, i: int, tangent: Operand, args: Args, out: Operand) -> Operand:
        raise NotImplementedError


class Elementwise(Op):
    """An op on each element alone. Give its name, its function, and one derivative per input:

    Elementwise("softplus", lambda x: np.logaddexp(0, x), lambda x, out: tg.sigmoid(x))

    A derivative is called with all the inputs and then the result.
    """

    elementwise = True

    def local(self, i: int, args: Args, out: Operand) -> Operand:
        """The local derivative: how much `out` moves when input i moves."""
        return self.rules[i](*args, out, **self.params)

    def vjp(self, i: int, upstream: Operand, args: Args, out: Operand) -> Operand:
        return unbroadcast(upstream * self.local(i, args, out), shape_of(args[i]))

    def jvp(self, i: int, tangent: Operand, args: Args, out: Operand) -> Operand:
        return broadcast(tangent * self.local(i, args, out), shape_of(out))


class Flat(Elementwise):
    """An elementwise op with no rules, such as a comparison. No gradient passes through it."""

    has_rules = False


# All that follows is for tensors.


class Reduction(Op):
    """An op that merges the elements along some axes. Its rule is each one's local derivative."""

    def local(self, x: Operand, out: Operand) -> Operand:
        settings = {key: setting for key, setting in self.params.items() if key != "keepdims"}
        return self.rules[0](x, self.keep_axes(out, x), **settings)

    def vjp(self, i: int, upstream: Operand, args: Args, out: Operand) -> Operand:
        return self.keep_axes(upstream, args[0]) * self.local(args[0], out)

    def jvp(self, i: int, tangent: Operand, args: Args, out: Operand) -> Operand:
        shares = tangent * self.local(args[0], out)
        return numpy_style(shares).sum(self.params["axis"], keepdims=self.params["keepdims"])

    def keep_axes(self, merged: Operand, x: Operand) -> Operand:
        """Put the merged axes back, with size 1, so that `merged` broadcasts against x."""
        if not shape_of(merged):
            return merged
        axes = self.params["axis"]
        return reshaped(merged, tuple(1 if k in axes else n for k, n in enumerate(x.shape)))


class Linear(Op):
    """An op that is linear in each input. A rule takes the upstream gradient and the inputs."""

    def vjp(self, i: int, upstream: Operand, args: Args, out: Operand) -> Operand:
        return self.rules[i](upstream, *args, **self.params)

    def jvp(self, i: int, tangent: Operand, args: Args, out: Operand) -> Operand:
        return self(*args[:i], tangent, *args[i + 1 :])  # a linear map is its own derivative


def broadcast(x: Operand, shape: Shape) -> Operand:
    """Repeat x until it fills a larger shape."""
    return x if shape_of(x) == shape else x * np.ones(shape)


def unbroadcast(grad: Operand, shape: Shape) -> Operand:
    """Broadcasting uses one element many times. That is a fork, so its gradients add up."""
    wide = shape_of(grad)
    if wide == shape:
        return grad
    added = len(wide) - len(shape)  # broadcasting puts new axes in front, and stretches size 1
    axes = tuple(k for k, n in enumerate(wide) if k < added or n != shape[k - added])
    return reshaped(grad.sum(axis=axes), shape)


def reshaped(x: Operand, shape: Shape) -> Operand:
    return x if shape_of(x) == shape else numpy_style(x).reshape(shape)
