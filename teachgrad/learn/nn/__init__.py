"""Networks: functions that own their parameters. They are named and called as in PyTorch."""

from typing import NoReturn

from .dense import MLP, Linear, Sequential
from .images import Conv2d, MaxPool2d
from .module import Module
from .regularisers import BatchNorm1d, Dropout, LayerNorm
from .sequences import Embedding, RNNCell, SelfAttention

__all__ = [
    "MLP", "BatchNorm1d", "Conv2d", "Dropout", "Embedding", "LayerNorm", "Linear", "MaxPool2d",
    "Module", "RNNCell", "SelfAttention", "Sequential",
]  # fmt: skip

_INSTEAD = {
    **{name: f"tg.{name.lower()}" for name in ("ReLU", "GELU", "Tanh", "Sigmoid", "Softmax")},
    "LogSoftmax": "tg.log_softmax",
    "Flatten": "lambda x: x.flatten(1)",
    "MSELoss": "tg.mse",
    "CrossEntropyLoss": "tg.cross_entropy",
    "BCEWithLogitsLoss": "tg.binary_cross_entropy_with_logits",
    "Parameter": "tg.Value(numbers)",
    "ModuleList": "a plain list",
    "MultiheadAttention": "tg.nn.SelfAttention(width, heads)",
    "functional": "the functions in tg, such as tg.relu",
}


def __getattr__(name: str) -> NoReturn:
    advice = f" In its place write {_INSTEAD[name]}." if name in _INSTEAD else ""
    raise AttributeError(f"tg.nn has no {name}.{advice}")
