"""Freeing a deep graph without recursion.

Python frees a node's inputs from within freeing the node. It knows when to pause so as not to
overflow the stack, except in WebAssembly, where a chain of a few thousand nodes ends the kernel.
"""

from typing import Any

_waiting: list[Any] = []


def free(node: Any) -> None:
    """Value's `__del__` in a browser. The outermost call frees all that the inner ones queue."""
    outermost = not _waiting
    _waiting.append(getattr(node, "inputs", ()))
    node.inputs = ()
    if outermost:
        _waiting.insert(0, None)  # keeps the list from being empty while the last item is freed
        while len(_waiting) > 1:
            _waiting.pop()
        _waiting.clear()
