"""What can go wrong. Every message says what to do next."""


class TeachgradError(Exception):
    """The base of teachgrad's own errors."""


class DomainError(TeachgradError, ArithmeticError, ValueError):
    """A value or a derivative is infinite or not a number, as in log(0)."""


class ShapeError(TeachgradError, ValueError, IndexError):
    """Shapes do not fit together, or an index lies outside a shape."""


class StaleGraphError(TeachgradError, RuntimeError):
    """An input changed after the graph was computed."""


class TooLargeError(TeachgradError, ValueError):
    """The job is past a stated size limit."""


class NotByHandError(TeachgradError):
    """Code that had to find a derivative by hand asked the library for one."""
