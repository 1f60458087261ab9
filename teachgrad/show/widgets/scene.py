"""One level of a graph, laid out for a widget, and the numbers behind its boxes."""

from collections import ChainMap
from typing import Any

from ...engine import Value
from ...explain.folds import Fold
from ...explain.levels import Level
from ...explain.rules import has_local
from ..graph.frames import Painter
from ..graph.layout import lay_out, paint
from ..graph.reading import Reading
from ..graph.sketch import Frame, merge
from .inspector import Inspector, Snapshot

# For a box's key: from which step on, under which key, and how much the inspector may show.
Stages = dict[str, list[tuple[int, str, str]]]


class Scene:
    """A layout and its first frame. Later frames are patches to that one, so nothing jumps."""

    purpose = "see its numbers"  # of a click on a box

    def __init__(self, painter: Painter, first: Frame, direction: str | None) -> None:
        self.painter, self.first, self.level = painter, first, painter.diagram.level
        sketch = painter.sketch(direction, in_window=True)
        self.direction, self.layout = sketch.direction, lay_out(sketch)
        self.selectable = {
            key: box
            for box, key in painter.keys.items()
            if isinstance(box, Value) and (box.shape or (box.needs_grad and painter.gradients))
        }
        self.stages: Stages = {}
        self.remarks = [painter.diagram.remark]

    def svg(self, patch: Frame) -> str:
        return paint(self.layout, merge(self.first, patch))

    def state(self) -> dict[str, Any]:
        """The fields that the script reads."""
        folds = "data-open=" in self.layout or "data-close=" in self.layout
        which = "any other box" if folds else "a box"
        tips = [
            "Click a box with ⊕ to open it, and ⊖ to close it again." if folds else "",
            f"Click {which} to {self.purpose}." if self.selectable else "",
        ]
        diagram = self.painter.diagram
        return {
            "picture": self.svg({}),
            "selectable": list(self.selectable),
            "stages": self.stages,
            "caption": " ".join(filter(None, [*self.remarks, *tips])),
            "near": diagram.keys[diagram.box_of(diagram.outputs[0])] if diagram.cut else "",
        }


class Snapshots:
    """The inspector's keys for a graph after one sweep. Levels share them."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._made = inspector, dict[Fold, Snapshot]()

    def key(self, level: Level, box: Value, reading: Reading) -> str:
        """The reading must have numbers for the parts of opened ops."""
        levels, node = level.levels, level.original(box)
        fold = levels.home[node] if levels.home[node].node is not None else levels.root
        if fold not in self._made:
            order, values, grads = fold.members, reading.values, reading.grads
            if fold.node is not None:  # an op's last part has the gradient of the op's node
                order, result = [*order, levels.order[-1]], level.original(fold.node)
                last = {fold.members[-1]: grads[result]} if result in grads else {}
                grads = ChainMap(last, grads)  # type: ignore[arg-type]
            forward = reading.wrt is not None
            self._made[fold] = Snapshot(order, levels.names, grads, forward, values)
        return self._inspector.key(self._made[fold], node)


def blank_labels(painter: Painter) -> Frame:
    """Room on the edges for local derivatives that are not known yet."""
    frame = Frame()
    for _, head, i in painter.diagram.edges if painter.gradients else ():
        if isinstance(head, Value) and painter.diagram.has_circle(head) and has_local(head, i):
            frame |= painter.local(head, i, None)
    return frame


def carry_over(old: Level, new: Level) -> Level:
    """A level of another graph, in which what both graphs have is open as it was in the old."""
    levels, was_open = new.levels, {fold.title: fold in old.opened for fold in old.levels.groups}
    opened = {fold for fold in levels.groups if was_open.get(fold.title, fold in new.opened)}
    level = Level(levels, frozenset(fold for fold in opened if opened.issuperset(fold.trail)))
    for node in old.opened_ops:
        twin = levels.boxes.get(old.levels.keys[node])
        same = isinstance(twin, Value) and twin.op and twin.op.name == node.op.name
        if same and twin is not None and level.can_open(twin):
            level = level.open(twin)
    return level
