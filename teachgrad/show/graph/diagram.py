"""Which boxes and edges of a level are drawn. Of a very large one, the far end is left out."""

from collections import Counter, deque
from typing import NamedTuple

from ...engine import Value
from ...explain.folds import Box, Fold
from ...explain.levels import Level

MAX_BOXES = 300
MAX_EDGES = 700
MAX_DETOUR = 400  # columns that edges may pass over, in all. Graphviz slows sharply with more
MAX_FAN = 4  # long edges from an input, and twice that from a result. More make a bundle
TANGLE = 8  # edges from the forks in one column. So many must cross each other


class Edge(NamedTuple):
    """`tail` is input number `i` of `head`."""

    tail: Box
    head: Box
    i: int


class Diagram:
    """The boxes nearest the outputs, and nearest to `near`, with the edges between them.

    An output inside a folded box also has a box of its own, after that one.
    """

    def __init__(self, level: Level, near: Box | None = None) -> None:
        self.level, self.levels = level, level.levels
        levels = self.levels
        self.order, self.outputs, self.output = levels.order, levels.outputs, levels.output
        self.names = levels.names
        self.emerging = {y for y in self.outputs if isinstance(level.box_of(y), Fold)}
        self.edges: list[Edge] = []
        self.cut: list[Box] = []  # boxes that have inputs which are not drawn

        first = list(map(self.box_of, self.outputs[:MAX_BOXES]))
        focus = near.outputs if isinstance(near, Fold) else [] if near is None else [near]
        drawn = self._walk([*map(level.box_of, list(focus)[: MAX_BOXES // 3]), *first])
        drawn |= set(map(level.box_of, levels.unused[:MAX_BOXES]))
        self.keys = {box: levels.keys[box] for box in sorted(drawn, key=self._place)}
        self.edges.sort(key=lambda edge: (self._place(edge.head), edge.i))
        self.outlines = list(dict.fromkeys(f for box in self.keys for f in self.trail(box)))
        self._by_ends = {edge[:2]: edge for edge in self.edges}

        self.column = dict.fromkeys(self.keys, 0)  # counted back from the outputs
        for tail, head, _ in reversed(self.edges):
            self.column[tail] = max(self.column[tail], self.column[head] + 1)
        self.far = self._too_long()
        self.tangles = self._tangles()

    def box_of(self, node: Value) -> Box:
        return node if node in self.emerging else self.level.box_of(node)

    def trail(self, box: Box) -> tuple[Fold, ...]:
        """The outlines round a box, outermost first."""
        opened = self.level.opened
        return tuple(filter(opened.__contains__, self.levels.trail(box))) if opened else ()

    def has_circle(self, box: Box) -> bool:
        return isinstance(box, Value) and box.op is not None and box not in self.emerging

    def edge(self, node: Value, i: int) -> Edge | None:
        """What is drawn for a node's input number i. Inside a fold, nothing is."""
        tail, head = self.level.box_of(node.inputs[i]), self.level.box_of(node)
        if head is node:
            return Edge(tail, head, i) if (tail, head) in self._by_ends else None
        return self._by_ends.get((tail, head))

    @property
    def remark(self) -> str:
        """What is left out, if anything."""
        if not self.cut and len(self.outputs) <= MAX_BOXES:
            return ""
        boxes = self.level.boxes
        missing = sum(box not in self.keys for box in boxes)
        noun = "boxes" if any(isinstance(box, Fold) for box in boxes) else "nodes"
        what = f"{missing:,} of {len(boxes):,} {noun}" if missing else "Arrows"
        return f"This is only a part of the graph. {what} are left out, at each “…”."

    def _place(self, box: Box) -> tuple[int, ...]:
        return (*self.levels.places[box], int(box in self.emerging))

    def _walk(self, start: list[Box]) -> set[Box]:
        """Go outwards from these boxes, adding edges until a limit is reached."""
        queue, reached = deque(dict.fromkeys(start)), set(start)
        while queue:
            head = queue.popleft()
            sources = [head] if isinstance(head, Value) and head in self.emerging else head.inputs
            tails = map(self.level.box_of, sources)
            for i, tail in enumerate(dict.fromkeys(tails) if isinstance(head, Fold) else tails):
                full = len(reached) >= MAX_BOXES and tail not in reached
                if full or len(self.edges) >= MAX_EDGES:
                    self.cut.append(head)
                    break
                self.edges.append(Edge(tail, head, i))
                if tail not in reached:
                    reached.add(tail)
                    queue.append(tail)
        return reached

    def _too_long(self) -> dict[Edge, None]:
        """The edges to draw from a name tag nearby, and not all the way from their box."""
        spans = {edge: self.column[edge.tail] - self.column[edge.head] - 1 for edge in self.edges}
        fans = Counter(edge.tail for edge, span in spans.items() if span > 1)
        far, detour, joined = set(), 0, set()
        for edge in sorted(spans, key=spans.__getitem__):
            # One of several results of a fold is named at its tag. The shortest edge stays.
            several = isinstance(edge.tail, Fold) and len(edge.tail.outputs) > 2
            if several and self.has_circle(edge.head) and edge.tail in joined:
                far.add(edge)
                continue
            joined.add(edge.tail)
            if spans[edge] and fans[edge.tail] > MAX_FAN * (2 if edge.tail.inputs else 1):
                far.add(edge)
                continue
            detour += spans[edge]
            if detour > MAX_DETOUR and spans[edge] > 1:
                far.add(edge)
        return dict.fromkeys(edge for edge in self.edges if edge in far)

    def _tangles(self) -> list[list[Edge]]:
        """Where several boxes of one column each feed several others, all of their edges."""
        edges = [edge for edge in self.edges if edge not in self.far]
        heads = Counter(tail for tail, _ in {edge[:2] for edge in edges})
        columns: dict[int, list[Edge]] = {}
        for edge in edges:
            if heads[tail := edge.tail] > 1:
                columns.setdefault(self.column[tail] if tail.inputs else -1, []).append(edge)
        return [
            found
            for found in columns.values()
            if len(found) >= TANGLE and len({edge.tail for edge in found}) > 1
        ]
