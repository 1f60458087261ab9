"""Former import paths, until the views use the new ones."""

import sys
from typing import Any

from ...layers import losses
from .. import functions, sweeps
from ..value import Value
from . import checks, data, errors, modes, staleness

sys.modules["teachgrad.engine.data"], sys.modules["teachgrad.engine.errors"] = data, errors
moved: list[tuple[Any, Any, str]] = [
    (data, modes, "allow_nonfinite"),
    (sweeps, checks, "require_value"),
    (sweeps, checks, "as_variables"),
    (sweeps, staleness, "stale_nodes"),
    (functions, losses, "cross_entropy"),
    (functions, losses, "mse"),
]
for old, new, name in moved:
    setattr(old, name, getattr(new, name))
setattr(Value, "_assign", Value.hold)  # noqa: B010
