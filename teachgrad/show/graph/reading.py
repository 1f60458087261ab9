"""The numbers that a diagram shows at one moment, and the frame that shows them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ... import text
from ...engine import Value
from ...engine.support.data import Data
from ...explain.rules import has_local, local_derivative
from .diagram import Fold
from .frames import Painter
from .sketch import Frame


@dataclass
class Reading:
    values: Mapping[Value, Data]  # in these two, a node that is missing has none
    grads: Mapping[Value, Data]
    foreign: Collection[Value] = ()  # gradients that are not simply the output's derivative
    stale_values: Collection[Value] = ()
    stale_grads: Collection[Value] = ()

    def frame(self, painter: Painter) -> Frame:
        diagram, frame = painter.diagram, Frame()
        output = diagram.output if diagram.output is not None and not diagram.output.shape else None
        for box in diagram.keys:
            if isinstance(box, Fold):
                measured = box.parameters or list(box.outputs)
                stale = any(x in self.stale_grads for x in measured)
                frame |= painter.fold(box, map(self.grads.get, measured), stale)
                continue
            title = "grad" if output is None or box in self.foreign else painter.ratio(output, box)
            frame |= painter.value(box, self.values.get(box), box in self.stale_values)
            frame |= painter.gradient(box, self.grads.get(box), title, box in self.stale_grads)
        for _, head, i in diagram.links:
            if isinstance(head, Value) and head in self.grads and has_local(head, i):
                local = None if head in self.stale_grads else local_derivative(head, i, self.values)
                frame |= painter.local(head, i, local)
        return frame

    def summary(self, painter: Painter) -> str:
        """The outputs and inputs in words, for screen readers and terminals."""
        diagram = painter.diagram
        inputs = [x for x in diagram.names if painter.kind(x) == "input"]
        shown = [x for x in dict.fromkeys((*diagram.outputs, *inputs)) if x in diagram.names]
        parts = [
            f"{painter.name(x)} = "
            + (text.numbers(self.values[x]) if x in self.values else text.UNKNOWN)
            + (
                f" (gradient {text.numbers(self.grads[x])})"
                if x in self.grads and x in inputs
                else ""
            )
            for x in shown[:9]
        ]
        more = ", …" if len(shown) > 9 else ""
        return f"A graph of {text.count(len(diagram.order), 'node')}: {', '.join(parts)}{more}."
