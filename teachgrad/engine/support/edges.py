"""What a sweep reads from a node, and what it reports of each edge."""

from collections.abc import Callable
from typing import NamedTuple

from ..value import Value
from .data import Data, Operand, numpy_style


class Edge(NamedTuple):
    """One use of the chain rule, between `node` and its input number `i`."""

    node: Value
    i: int
    incoming: Operand  # the upstream gradient, or in forward mode the input's tangent
    contribution: Operand  # incoming × the local derivative
    total: Operand  # the sum so far at the receiving end


Watch = Callable[[Edge], None]
Read = Callable[[Value], tuple[list[Operand], Operand]]  # what a node's rules are run on


def read_numbers(node: Value) -> tuple[list[Data], Data]:
    """The rules then give numbers."""
    return [numpy_style(x._numbers) for x in node.inputs], numpy_style(node._numbers)


def read_nodes(node: Value) -> tuple[list[Value], Value]:
    """The rules then build the derivative as a graph."""
    return list(node.inputs), node
