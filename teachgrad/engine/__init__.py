"""The autodiff engine. It needs NumPy alone. Read it in this order:

    value.py       the one kind of node
    sweeps.py      the passes: forward for values, backward for gradients
    ops.py         the table of operations on numbers, with their derivatives
    op.py          how each kind of operation turns its rule into a gradient
    functions.py   what `a + b` and `tg.exp(x)` call
    tensor_ops.py  sums, matrix products, and operations that move elements about

Lesson 6 is enough for all but `jvp` (lesson 7) and the parts on tensors (lesson 8). A tensor is
an array of numbers, and a scalar is one number. "Op" is short for operation.

Skip `support/`. It holds checks, bookkeeping, short cuts and corner cases, and no calculus that
you need. Where these files call it, a comment says what it does.
"""

from . import functions, ops, sweeps, tensor_ops
from .support import habits
from .support.errors import NotByHandError
from .support.modes import by_hand
from .value import Value

habits.install()  # lets NumPy, pickle and code written for micrograd work with Values

__all__ = ["NotByHandError", "Value", "by_hand", "functions", "ops", "sweeps", "tensor_ops"]
