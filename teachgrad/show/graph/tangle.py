"""Edges that must cross, as between two layers, drawn as smooth curves across an open gap.

Graphviz would bundle them along the sides of the boxes, where no eye can follow one. Each label
here is a stop on its own edge, just before the arrowhead.
"""

from collections import defaultdict
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement

from .sketch import Edge, Sketch

GAP = {"across": 210, "down": 130}  # points between the two columns
ARROWHEAD = 7


def redraw(sketch: Sketch, groups: dict[str, Element], borders: Mapping[str, Element]) -> None:
    """Replace the lines of these edges, and add blank cells for their labels to `groups`."""
    across = sketch.direction == "across"

    def extent(key: str) -> tuple[float, float, float]:
        """Where a vertex starts and ends along the picture's direction, and its middle."""
        xs, ys = corners(borders[key])
        along, beside = (xs, ys) if across else (ys, xs)
        return min(along), max(along), (min(beside) + max(beside)) / 2

    def points(*pairs: tuple[float, float]) -> str:
        return " ".join(f"{a:.1f},{b:.1f}" if across else f"{b:.1f},{a:.1f}" for a, b in pairs)

    arriving: dict[str, list[Edge]] = defaultdict(list)
    for edge in sketch.edges:
        if edge.crosses:
            arriving[edge.head].append(edge)
    for head, edges in arriving.items():
        end, _, middle = extent(head)
        edges.sort(key=lambda edge: extent(edge.tail)[2])
        sizes = [(e.label.width + 6, e.label.font.height) for e in edges if e.label]
        length, breadth = (0, 8) if not sizes else max(sizes) if across else max(sizes)[::-1]
        for k, edge in enumerate(edges):
            _, start, level = extent(edge.tail)
            place = k - (len(edges) - 1) / 2
            lane, tip = middle + place * (breadth + 3), middle + place * min(11, 40 / len(edges))
            far, near = end - 20 - length, end - 20
            bend = (start + far) / 2
            curve = points((bend, level), (bend, lane), (far, lane))
            last = points((near, lane), (end - ARROWHEAD, tip))
            group = groups[edge.key]
            group[:] = []
            line = f"M{points((start, level))} C{curve} L{last}"
            SubElement(group, "path", fill="none", d=line)
            point = points((end - ARROWHEAD, tip - 2.5), (end, tip), (end - ARROWHEAD, tip + 2.5))
            SubElement(group, "polygon", points=point)
            if edge.label:
                low, high = lane - breadth / 2, lane + breadth / 2
                stop = points((far, low), (near, low), (near, high), (far, high))
                SubElement(group, "polygon", points=stop, fill="white")
                cell = groups[f"a_{edge.label.key}"] = SubElement(group, "g")
                SubElement(cell, "polygon", points=stop)


def corners(shape: Element) -> tuple[list[float], list[float]]:
    """The xs and ys of a polygon's corners, or of those of the box round an ellipse."""
    if shape.tag == "ellipse":
        x, y, a, b = (float(shape.attrib[name]) for name in ("cx", "cy", "rx", "ry"))
        return [x - a, x + a], [y - b, y + b]
    pairs = [point.split(",") for point in shape.attrib["points"].split()]
    return [float(x) for x, _ in pairs], [float(y) for _, y in pairs]
