"""Learn and teach backpropagation: write a formula, see its graph, move its inputs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .calculus.attribution import attribute
from .calculus.derivatives import grad, hessian, jacobian, jvp
from .calculus.gradcheck import gradcheck
from .engine import Value
from .engine.functions import abs as abs
from .engine.functions import (
    concatenate,
    cos,
    exp,
    log,
    maximum,
    mean,
    minimum,
    relu,
    reshape,
    sigmoid,
    sin,
    sqrt,
    stack,
    stop_gradient,
    tanh,
    transpose,
)
from .engine.functions import sum as sum
from .engine.op import Elementwise
from .engine.support.branches import where
from .engine.support.errors import (
    DomainError,
    ShapeError,
    StaleGraphError,
    TeachgradError,
    TooLargeError,
)
from .engine.support.modes import allow_nonfinite, group, no_grad
from .engine.sweeps import gradients, topological_order
from .engine.value import const
from .explain.checkup import checkup
from .explain.formula import formula
from .explain.paths import paths
from .explain.source import source
from .explain.steps import steps
from .explain.terms import terms
from .layers.losses import cross_entropy, mse, softmax
from .layers.reductions import logsumexp
from .layers.reductions import max as max
from .learn import nn, optim
from .learn.descent import descend, update
from .rewrite.compile import compile as compile
from .rewrite.expand import expand
from .rewrite.schedule import schedule
from .rewrite.simplify import simplify

if TYPE_CHECKING:
    from .practice.diagnose import diagnose
    from .practice.engine_check import check_engine
    from .practice.exercise import exercise
    from .practice.mistakes import Mistake
    from .practice.problems import problem
    from .practice.quiz import quiz
    from .show.charts import plots
    from .show.graph.drawing import draw
    from .show.widgets.sliders import sliders
    from .show.widgets.stepper import stepper
    from .show.widgets.watch import watch

# These need Graphviz, widgets or matplotlib, so each is imported when it is first used.
_VIEWS = {
    "check_engine": "practice.engine_check",
    "diagnose": "practice.diagnose",
    "draw": "show.graph.drawing",
    "exercise": "practice.exercise",
    "Mistake": "practice.mistakes",
    "plots": "show.charts.plots",
    "problem": "practice.problems",
    "quiz": "practice.quiz",
    "sliders": "show.widgets.sliders",
    "stepper": "show.widgets.stepper",
    "watch": "show.widgets.watch",
}

# `from teachgrad import *` leaves out abs, compile, max and sum, which would hide Python's own.
__all__ = [
    "DomainError", "Elementwise", "Mistake", "ShapeError", "StaleGraphError", "TeachgradError",
    "TooLargeError", "Value", "allow_nonfinite", "attribute", "check_engine", "checkup",
    "concatenate", "const", "cos", "cross_entropy", "descend", "diagnose", "draw", "exercise",
    "exp", "expand", "formula", "grad", "gradcheck", "gradients", "group", "hessian", "jacobian",
    "jvp", "log", "logsumexp", "maximum", "mean", "minimum", "mse", "nn", "no_grad", "optim",
    "paths", "plots", "problem", "quiz", "relu", "reshape", "schedule", "sigmoid", "simplify",
    "sin", "sliders", "softmax", "source", "sqrt", "stack", "stepper", "steps", "stop_gradient",
    "tanh", "terms", "topological_order", "transpose", "update", "watch", "where",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _VIEWS:
        raise AttributeError(f"module 'teachgrad' has no attribute {name!r}")
    module = import_module(f"{__name__}.{_VIEWS[name]}")
    return getattr(module, name, module)


def __dir__() -> list[str]:
    return [*__all__, "abs", "compile", "max", "sum"]
