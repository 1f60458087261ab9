"""Which boxes and arrows stand for a graph: groups are folded, and the far end is left out."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...engine import Value
from ...explain.folds import Box as Box
from ...explain.folds import Fold as Fold
from ...explain.levels import Levels

MAX_BOXES = 300
MAX_ARROWS = 700
FOLD_ABOVE = 60  # boxes
MAX_DETOUR = 400  # columns that arrows may pass over, in all. Graphviz slows sharply with more


class Link(NamedTuple):
    """`tail` is input number `i` of `head`."""

    tail: Box
    head: Box
    i: int


class Diagram:
    """The boxes and links to draw. With `fold=False`, groups stay open however large they are.

    `unused` are inputs to draw as well, though the outputs do not depend on them.
    """

    def __init__(
        self,
        outputs: Sequence[Value],
        depth: int | None = None,
        fold: bool = True,
        scopes: Sequence[Mapping[str, Any]] | None = None,
        unused: Sequence[Value] = (),
    ) -> None:
        self.outputs = list(dict.fromkeys(outputs))
        self.output = self.outputs[0] if len(self.outputs) == 1 else None
        levels = Levels(outputs, scopes, unused)
        self.order = levels.order
        self.box_of = levels.at(depth if fold else len(levels.groups) + 1).box_of
        self.links: list[Link] = []
        self.cut: list[Box] = []  # boxes that have inputs which are not drawn
        near = self._nearest() | set(map(self.box_of, unused[:MAX_BOXES]))
        drawn = [node for node in self.order if self.box_of(node) in near]
        self.left_out = len(self.order) - len(drawn)
        boxes = dict.fromkeys(map(self.box_of, drawn))
        self.keys = {box: f"n{k}" for k, box in enumerate(boxes)}
        place = {box: k for k, box in enumerate(boxes)}
        self.links.sort(key=lambda link: (place[link.head], link.i))
        self.far = self._too_long()
        self.names = {box: levels.names[box] for box in boxes if isinstance(box, Value)}

    def _nearest(self) -> set[Box]:
        """Walk outwards from the outputs, adding links until a limit is reached."""
        queue: deque[Box] = deque(dict.fromkeys(map(self.box_of, self.outputs[:MAX_BOXES])))
        near = set(queue)
        while queue:
            head = queue.popleft()
            tails = list(map(self.box_of, head.inputs))
            for i, tail in enumerate(dict.fromkeys(tails) if isinstance(head, Fold) else tails):
                full = len(near) >= MAX_BOXES and tail not in near
                if full or len(self.links) >= MAX_ARROWS:
                    self.cut.append(head)
                    break
                self.links.append(Link(tail, head, i))
                if tail not in near:
                    near.add(tail)
                    queue.append(tail)
        return near

    def _too_long(self) -> set[Link]:
        """The links to draw from a name tag nearby, and not all the way from their box."""
        level = dict.fromkeys(self.keys, 0)
        for tail, head, _ in reversed(self.links):
            level[tail] = max(level[tail], level[head] + 1)
        spans = {link: level[link.tail] - level[link.head] - 1 for link in self.links}
        far, detour = set(), 0
        for link in sorted(spans, key=spans.__getitem__):
            detour += spans[link]
            if detour > MAX_DETOUR and spans[link] > 1:
                far.add(link)
        return far
