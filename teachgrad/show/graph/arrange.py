"""From a diagram, and the room that its words need, to a sketch."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

from ...engine import Value
from ...explain.folds import Box, Fold
from . import diagram as drawn
from .diagram import Diagram
from .sketch import WIDEST, Cell, Edge, Outline, Sketch, Vertex
from .tangle import GAP

DIRECTIONS = ("across", "down")
SMALL_ENOUGH = 60  # boxes. With more, inputs stand near their uses and not all in the first column
LONG = 12  # boxes. With more, the main line is kept straight
MAX_LEAD = 3  # columns that an edge into an outline may be lengthened by
PAGE = (WIDEST, 700)  # the shape of the room for a picture


def arrange(
    diagram: Diagram,
    cells: Callable[[str], tuple[Cell, ...]],
    direction: str | None,
    openable: bool,
    in_window: bool,
) -> Sketch:
    """`cells` gives the lines of text of the part with a key."""
    if direction is not None and direction not in DIRECTIONS:
        raise ValueError(f'direction is "across" or "down", but got {direction!r}.')
    keys = diagram.keys
    vertices: list[Vertex] = []
    inward: dict[Box, list[Edge]] = defaultdict(list)

    def outline(box: Box) -> str:
        return trail[-1].key if (trail := diagram.trail(box)) else ""

    def entrance(box: Box) -> str:
        return f"{keys[box]}op" if diagram.has_circle(box) else keys[box]

    tangles, spine = _between_columns(diagram), _spine(diagram)
    crossing = {edge for tangle in tangles for edge in tangle}
    for edge in diagram.edges:
        tail, head, i = edge
        key, start = f"{keys[head]}in{i}", keys[tail]
        if edge in diagram.far:
            if isinstance(head, Fold):  # the box itself says what it uses
                continue
            start = f"{key}tag"
            vertices.append(Vertex(start, cells(start), inside=outline(head)))
        label, heavy = next(iter(cells(key)), None), edge in spine
        inward[head].append(
            Edge(key, start, entrance(head), label, edge in crossing, 1, 4 if heavy else 1)
        )
    for box in diagram.cut:
        key = f"{keys[box]}cut"
        vertices.append(Vertex(key, cells(key), inside=outline(box)))
        inward[box].append(Edge(f"{key}out", key, entrance(box)))

    edges: list[Edge] = []
    tidy = len(keys) <= SMALL_ENOUGH and not diagram.outlines
    for box, key in keys.items():
        opens = key if openable and diagram.level.can_open(box) else ""
        edges += inward[box]
        if diagram.has_circle(box):
            circle = Vertex(f"{key}op", cells(f"{key}op"), True, inside=outline(box), opens=opens)
            vertices.append(circle)
            edges.append(Edge(f"{key}out", circle.key, key, weight=8))
        first = tidy and isinstance(box, Value) and box.needs_grad and not box.inputs
        opens = opens if isinstance(box, Fold) else ""
        vertices.append(Vertex(key, cells(key), False, first, outline(box), opens))
    outlines = [Outline(f.key, cells(f.key), outline(f), openable) for f in diagram.outlines]
    rows = tuple(dict.fromkeys(row for tangle in tangles for row in _rows(diagram, tangle)))
    sketch = Sketch(tuple(vertices), tuple(edges), cells("caption"), tuple(outlines), rows)
    sketch = _in_turn(sketch) if outlines else sketch
    return sketch._replace(direction=direction or _best_direction(sketch, in_window))


def _spine(diagram: Diagram) -> set[drawn.Edge]:
    """The edges along which a chain of results runs. Left to itself, it drifts like a staircase."""
    chain = [edge for edge in diagram.edges if edge.tail.inputs and edge not in diagram.far]
    feeders = Counter(edge.head for edge in chain)
    return {edge for edge in chain if feeders[edge.head] == 1 and len(diagram.keys) > LONG}


def _between_columns(diagram: Diagram) -> list[list[drawn.Edge]]:
    """The tangles whose heads take nothing else, so that no box stands in the gap."""
    taken = Counter(edge.head for edge in diagram.edges)
    return [
        tangle
        for tangle in diagram.tangles
        if all(taken[head] == n for head, n in Counter(edge.head for edge in tangle).items())
    ]


def _rows(diagram: Diagram, tangle: list[drawn.Edge]) -> Iterator[tuple[str, ...]]:
    """The boxes on each side of a tangle, in the order of their names: A[0,0], A[0,1], …."""

    def natural(box: Box) -> list[str]:
        return [piece.zfill(12) for piece in re.split(r"(\d+)", diagram.levels.name(box))]

    tails, heads = {edge.tail for edge in tangle}, {edge.head for edge in tangle}
    for side in (tails, heads):
        boxes = [box for box in diagram.keys if box in side]
        if not any(map(diagram.has_circle, boxes)):
            yield tuple(diagram.keys[box] for box in sorted(boxes, key=natural))


def _ranks(sketch: Sketch) -> dict[str, int]:
    """Each vertex's column, counted back from the outputs."""
    rank = {vertex.key: 0 for vertex in sketch.vertices}
    for edge in reversed(sketch.edges):  # they are in topological order
        rank[edge.tail] = max(rank[edge.tail], rank[edge.head] + edge.length)
    return rank


def _in_turn(sketch: Sketch) -> Sketch:
    """Lengthen the edges into an outline, so that it starts after what feeds it, not beside it."""
    around: dict[str, list[str]] = {"": []}
    for outline in sketch.outlines:
        around[outline.key] = [*around[outline.inside], outline.key]
    trails = {vertex.key: around[vertex.inside] for vertex in sketch.vertices}
    rank, top = _ranks(sketch), Counter[str]()
    for key, trail in trails.items():
        for fold in trail:
            top[fold] = max(top[fold], rank[key])
    edges = []
    for edge in sketch.edges:
        entered = [fold for fold in trails[edge.head] if fold not in trails[edge.tail]]
        lead = top[entered[0]] - rank[edge.head] if entered and not edge.crosses else 0
        edges.append(edge._replace(length=1 + lead) if lead <= MAX_LEAD else edge)
    return sketch._replace(edges=tuple(edges))


@lru_cache(maxsize=32)
def _best_direction(sketch: Sketch, in_window: bool) -> str:
    """Across if that fits. On a page, which scrolls, then down. Else whichever shrinks less."""
    across, down = _size(sketch, True), _size(sketch, False)
    if across[0] <= WIDEST or (down[0] <= WIDEST and not in_window):
        return "across" if across[0] <= WIDEST else "down"
    excess = [max(width / PAGE[0], height / PAGE[1]) for width, height in (across, down)]
    return "across" if excess[0] <= excess[1] else "down"


def _size(sketch: Sketch, across: bool) -> tuple[int, int]:
    """About how wide and high Graphviz will make it."""
    rank = _ranks(sketch)
    for row in sketch.rows:
        rank |= dict.fromkeys(row, max(rank[key] for key in row))
    last = max(rank.values())
    along, beside, gaps = Counter[int](), Counter[int](), Counter[int]()
    for vertex in sketch.vertices:
        k = last if vertex.is_first and across else rank[vertex.key]
        width, height = vertex.size
        along[k] = max(along[k], width if across else height)
        beside[k] += (height if across else width) + 18
    for edge in sketch.edges:
        label = edge.label.width if edge.label and across else 0
        gap = GAP["across" if across else "down"] if edge.crosses else 28 + label
        k = rank[edge.tail] - 1 if edge.crosses else rank[edge.head]
        gaps[k] = max(gaps[k], gap)
    margin = 22 + 16 * len(sketch.outlines)
    length, breadth = along.total() + gaps.total() + margin, max(beside.values()) + margin
    return (length, breadth) if across else (breadth, length)
