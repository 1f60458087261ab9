"""Functions of each element alone, beyond the engine's table."""

import math
from functools import cache

import numpy as np

from ..engine import ops
from ..engine.op import Elementwise
from ..engine.support.branches import where
from ..engine.support.data import Data, Operand
from ..engine.support.declaration import add_to_table, stands_for
from ..engine.support.fused import run
from ..engine.value import method

REACH, STEPS = 39, 512  # the table's ends, where the area is exactly 0 or 1, and its rows a unit


def _bell(x: Data) -> Data:
    return np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


@cache
def _table() -> tuple[Data, Data]:
    grid = np.arange(-REACH * STEPS, REACH * STEPS + 1) / STEPS
    return np.array([math.erfc(-a / math.sqrt(2)) / 2 for a in grid.tolist()]), _bell(grid)


def _area(x: Data) -> Data:
    """NumPy has no erf. Four Taylor terms from the nearest row of a table are right to 2e-16."""
    areas, heights = _table()
    x = np.clip(x, -REACH, REACH)
    steps = np.rint(x * STEPS)
    row, a = (steps + REACH * STEPS).astype(np.intp), steps / STEPS
    h, square = x - a, a * a
    series = h * (1 - h * (a / 2 - h * ((square - 1) / 6 - h * a * (square - 3) / 24)))
    return areas.take(row, mode="clip") + heights.take(row, mode="clip") * series


# The bell curve of the standard normal distribution, and the area under it to the left of x.
NORMAL_PDF = Elementwise(
    "normal_pdf",
    _bell,
    lambda x, out: -x * out,
    parts=lambda x: ops.EXP(x**2 / -2) / math.sqrt(2 * math.pi),
)
NORMAL_CDF = Elementwise(
    "normal_cdf",
    _area,
    lambda x, out: run(NORMAL_PDF, x),
    export={
        "numpy": "(np.vectorize(math.erfc)(-{tight[0]} / math.sqrt(2)) / 2)",
        "torch": "torch.special.ndtr({0})",
        "jax": "jax.scipy.special.ndtr({0})",
    },
)
GELU = Elementwise(
    "gelu",
    lambda x: x * _area(x),
    lambda x, out: run(NORMAL_CDF, x) + x * run(NORMAL_PDF, x),
    parts=lambda x: x * NORMAL_CDF(x),
    export={"torch": "torch.nn.functional.gelu({0})", "jax": "jax.nn.gelu({0}, approximate=False)"},
)


def _clip_parts(x: Operand, low: Operand, high: Operand) -> Operand:
    raised = where(x < low, low, x)
    return where(raised > high, high, raised)


CLIP = Elementwise(
    "clip",
    np.clip,
    lambda x, low, high, out: (x >= low) * (x <= high),
    lambda x, low, high, out: (x < low) * (low <= high),
    lambda x, low, high, out: np.maximum(x, low) > high,
    parts=_clip_parts,
    export={"numpy": "np.clip({all})"},  # the others would share the gradient at a bound
)
# The mask is 0 where an element is dropped, and 1 / (1 - p) where it is kept.
DROPOUT = Elementwise("dropout", lambda x, mask: x * mask, *ops.MUL.rules, parts=ops.MUL)
add_to_table(globals())


@method
def gelu(x: Operand) -> Operand:
    """A smooth relu: x times the chance that a standard normal number is below x."""
    return GELU(x)


@method
@stands_for(np.clip)
def clip(x: Operand, min: Operand = None, max: Operand = None, **bounds: Operand) -> Operand:
    """x, held between two bounds. None is no bound. Exactly at a bound, the derivative is 1."""
    low, high = bounds.pop("a_min", min), bounds.pop("a_max", max)  # NumPy's older names
    if bounds or (low is None and high is None):
        raise TypeError("clip takes x and one or two bounds, as in x.clip(0, 1) or x.clip(max=1).")
    return CLIP(x, -np.inf if low is None else low, np.inf if high is None else high)
