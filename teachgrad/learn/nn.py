"""Networks: functions that own their parameters. They are named and called as in PyTorch."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from ..engine import Value
from ..engine.functions import relu
from ..engine.support.data import Operand, as_data, shape_of
from ..engine.support.errors import ShapeError
from ..engine.support.modes import Group, group_names, open_groups
from ..engine.value import as_value, const

__all__ = ["MLP", "Linear", "Module", "Sequential"]

Seed = int | np.random.Generator | None


class Module:
    """A part of a network. Keep variables and other modules in attributes, and write `forward`.

    The nodes of each call form a group, which a drawing can fold into one box. A whole model
    that is called once is always open, so that `depth=1` shows its parts.
    """

    _settled = False  # have its parameters and parts been named?
    _group_name = ""  # a whole model has none
    _last_call: tuple[Group, ...] = ()

    def forward(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"Give {type(self).__name__} a method forward(self, x).")

    def __call__(self, *args: Any, **options: Any) -> Any:
        # Data becomes a node out here, where it is no part of the group. Integers may be indices.
        inputs = [const(x) if type(x) is np.ndarray and x.dtype.kind == "f" else x for x in args]
        if not self._settled:
            has_parts = any(isinstance(member, Module) for _, member in self._members())
            self._name("" if has_parts else type(self).__name__, prefix="")
        named = [*zip(_argument_names(self.forward), inputs, strict=False), *options.items()]
        arguments = {id(x): name for name, x in named if isinstance(x, Value)}
        call = Group(
            self._group_name or type(self).__name__, id(self), not self._group_name, arguments
        )
        groups = (*open_groups.get(), call)
        if not self._last_call or group_names(groups) != group_names(self._last_call):
            for _, member in self._members():
                if isinstance(member, Value):
                    member.groups = groups
        self._last_call = groups
        token = open_groups.set(groups)
        try:
            return self.forward(*inputs, **options)
        finally:
            open_groups.reset(token)

    def parameters(self) -> list[Value]:
        """The variables of this module and of the modules inside it, each one once."""
        return list(dict.fromkeys(p for _, p in self.named_parameters()))

    def named_parameters(self) -> Iterator[tuple[str, Value]]:
        """Each variable with its key, which is the way to it: "hidden.weight", "blocks.0.bias"."""
        for key, member in self._members():
            if isinstance(member, Module):
                yield from ((f"{key}.{rest}", p) for rest, p in member.named_parameters())
            else:
                yield key, member

    def zero_grad(self) -> None:
        """Clear the gradients of all the parameters."""
        for p in self.parameters():
            p.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        """A copy of the parameters as plain arrays. Store it with `np.savez(path, **state)`."""
        return {key: np.array(p.numbers) for key, p in self.named_parameters()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set the parameters from `state_dict()` or `np.load(path)`. A misfit changes nothing."""
        if not isinstance(state, Mapping):
            raise TypeError("Expected arrays by name, as from model.state_dict() or np.load(path).")
        params = dict(self.named_parameters())
        if params.keys() != set(state):
            raise ValueError(
                f"These weights do not fit this model. It needs {list(params)}, but got "
                f"{list(state)}. Build the model as it was, and save with np.savez(path, **state)."
            )
        arrays = {key: as_data(state[key]) for key in params}
        for key, p in params.items():
            if shape_of(arrays[key]) != p.shape:
                raise ShapeError(
                    f"{key} has shape {p.shape} in this model, but {shape_of(arrays[key])} in the "
                    "saved weights. Build the model as it was. Weights from PyTorch need a .T."
                )
        for key, p in params.items():
            p.hold(arrays[key])

    def _attributes(self) -> Iterable[tuple[Any, Any]]:
        return vars(self).items()

    def _members(self) -> Iterator[tuple[str, "Value | Module"]]:
        """This module's own variables and its parts, also those in lists, tuples and dicts."""
        for key, member in _flatten(self._attributes()):
            if isinstance(member, Module):
                yield key, member
            elif isinstance(member, Value) and member.needs_grad:
                if not member.inputs:
                    yield key, member
                elif not self._settled:  # later on, it is a result that forward chose to keep
                    raise ValueError(
                        f"{type(self).__name__}.{key} is computed from other Values, so it cannot "
                        "be trained. Write Value(0.1 * x), not 0.1 * Value(x). If it is a result, "
                        "compute it in forward, and call the module as model(x)."
                    )

    def _name(self, name: str, prefix: str) -> None:
        """Settle the group's name, and label the parameters that have no label."""
        for key, member in self._members():
            if isinstance(member, Value):
                member.label = member.label or prefix + key
            elif not member._group_name:
                member._name(key, f"{prefix}{key}.")
        self._group_name, self._settled = name, True

    def __repr__(self) -> str:
        parts = [f"{key}={part!r}" for key, part in self._members() if isinstance(part, Module)]
        return f"{type(self).__name__}({', '.join(parts)})"


class Linear(Module):
    """`x @ weight + bias`, where `weight` has a row for each input and a column for each output.

    Weights start random with variance 2 / in_features, which suits relu. Biases start at 0.
    """

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, seed: Seed = None
    ) -> None:
        shape = (in_features, out_features)
        if not all(isinstance(n, Integral) and n > 0 for n in shape):
            raise ValueError(f"A layer's sizes must be whole numbers, 1 or more, but got {shape}.")
        self.weight = Value(np.random.default_rng(seed).normal(0, (2 / in_features) ** 0.5, shape))
        self.bias = Value(np.zeros(out_features)) if bias else None

    def __call__(self, x: Operand) -> Any:
        return super().__call__(as_value(x))

    def forward(self, x: Operand) -> Any:
        x = as_value(x)
        if x.shape[-1:] != self.weight.shape[:1]:
            raise ShapeError(
                f"{self!r} cannot matmul shape {x.shape} and {self.weight.shape}. Give it one row "
                f"for each example, of length {self.weight.shape[0]}."
            )
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias

    def __repr__(self) -> str:
        n, m = self.weight.shape
        return f"Linear({n}, {m}{', bias=False' if self.bias is None else ''})"


class Sequential(Module):
    """Modules and functions, applied in turn: `Sequential(Linear(2, 8), tg.relu, Linear(8, 2))`."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(
                    f"Expected a module or a function such as tg.relu, but got {layer!r:.40}. "
                    "Give them one by one, as in Sequential(Linear(2, 8), tg.relu)."
                )
        self.layers = list(layers)

    def __call__(self, x: Operand) -> Any:
        starts_with_linear = self.layers and isinstance(self.layers[0], Linear)
        return super().__call__(as_value(x) if starts_with_linear else x)

    def forward(self, x: Any) -> Any:
        groups = open_groups.get()
        for layer in self.layers:
            if isinstance(layer, Module):
                x, groups = layer(x), layer._last_call or groups
            else:  # an activation joins the group of the layer before it
                token = open_groups.set(groups)
                try:
                    x = layer(x)
                finally:
                    open_groups.reset(token)
        return x

    def __getitem__(self, k: int | slice) -> Any:
        return Sequential(*self.layers[k]) if isinstance(k, slice) else self.layers[k]

    def __len__(self) -> int:
        return len(self.layers)

    def _attributes(self) -> Iterable[tuple[Any, Any]]:
        others = [item for item in vars(self).items() if item[0] != "layers"]
        return [*enumerate(self.layers), *others]

    def _name(self, name: str, prefix: str) -> None:
        for n, layer in enumerate((x for x in self.layers if isinstance(x, Module)), 1):
            if isinstance(layer, Linear):
                for p, letter in zip(layer.parameters(), "Wb", strict=False):
                    p.label = p.label or f"{prefix}{letter}{n}"
            if not layer._group_name:
                layer._name(f"layer {n}", f"{prefix}layer{n}.")
        super()._name(name, prefix)

    def __repr__(self) -> str:
        parts = [getattr(layer, "__name__", None) or repr(layer) for layer in self.layers]
        return f"{type(self).__name__}({', '.join(parts)})"


class MLP(Sequential):
    """Linear layers with an activation between them. `MLP([64, 32, 10])` has two layers."""

    def __init__(
        self, sizes: Iterable[int], activation: Callable[[Any], Any] = relu, *, seed: Seed = None
    ) -> None:
        shapes = list(pairwise(sizes)) if isinstance(sizes, Iterable) else []
        if not shapes:
            raise ValueError("Give a list of sizes from input to output, as in MLP([2, 16, 2]).")
        if not callable(activation):
            raise TypeError(f"activation is a function, such as tg.tanh, but got {activation!r}.")
        rng = np.random.default_rng(seed)
        layers = [part for n, m in shapes for part in (Linear(n, m, seed=rng), activation)]
        super().__init__(*layers[:-1])


def _argument_names(forward: Any) -> tuple[str, ...]:
    code = getattr(forward, "__code__", None)
    return code.co_varnames[1 : code.co_argcount] if code else ()


def _flatten(items: Iterable[tuple[Any, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, x in items:
        if isinstance(x, list | tuple | dict):
            inner = x.items() if isinstance(x, dict) else enumerate(x)
            yield from _flatten(inner, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", x
