"""A sketch in Graphviz's language, DOT."""

import html
from collections.abc import Sequence

import graphviz

from .sketch import Cell, Frame, Sketch

POINTS_PER_INCH = 72


def to_dot(sketch: Sketch, frame: Frame | None = None) -> graphviz.Digraph:
    """With a frame, the whole picture. With none, blank cells that can be found by their keys."""
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "nodesep": "0.25", "ranksep": "0.22", "pad": "0.15"},
        node_attr={"shape": "box", "margin": "0", "width": "0", "height": "0"},
        edge_attr={"arrowsize": "0.7"},
    )
    if sketch.downward:
        graph.attr(rankdir="TB", ranksep="0.2")
    if len(sketch.shapes) > 200:  # settle for a quicker layout
        graph.attr(nslimit="2", nslimit1="2", mclimit="0.3")
    if sketch.caption:
        graph.attr(label=_table(sketch.caption, frame, padding=0), labeljust="l")
    if not any(arrow.label for arrow in sketch.arrows):
        graph.attr(ranksep="0.25" if sketch.downward else "0.4")  # labels would have made room
    if len({arrow.tail for arrow in sketch.arrows}) == len(sketch.arrows):
        graph.attr(ordering="in")  # in a + b, a stands above b. With forks it could cross arrows
    with graph.subgraph(graph_attr={"rank": "min"}) as left:
        for shape in sketch.shapes:
            if shape.on_left and not sketch.downward:
                left.node(shape.key)
    for shape in sketch.shapes:
        look = _outline(shape.key, frame)
        look["label"] = _table(shape.cells, frame, padding=0 if shape.is_round else 16)
        if shape.is_round:
            width = max(32, shape.cells[0].width + 10)
            sizes = (width, width if width <= 60 else 40)
            look["width"], look["height"] = (f"{n / POINTS_PER_INCH:.3f}" for n in sizes)
            look |= {"shape": "ellipse", "fixedsize": "true"}
        graph.node(shape.key, **look)
    for arrow in sketch.arrows:
        look = _outline(arrow.key, frame)
        if arrow.label:
            look["label"] = _table([arrow.label], frame, padding=0)
        if arrow.key.endswith("out"):
            look["weight"] = "8"  # a circle stays in line with its result
        graph.edge(arrow.tail, arrow.head, **look)
    return graph


def _outline(key: str, frame: Frame | None) -> dict[str, str]:
    if frame is None:
        return {"id": key}
    colour = frame[key]["stroke"].replace("none", "transparent")
    return {"color": colour, "penwidth": frame[key].get("stroke-width", "1")}


def _table(cells: Sequence[Cell], frame: Frame | None, padding: int) -> str:
    rows = []
    for key, width, font, filled in cells:
        size = f'WIDTH="{width + padding}" HEIGHT="{font.height}"'
        if frame is None:  # a cell's ID reaches the SVG only if it has an HREF
            rows.append(f'<TR><TD {size} ID="{key}" HREF="#" BGCOLOR="white"></TD></TR>')
            continue
        part, fill = frame[key], frame[f"{key}.bg"]["fill"] if filled else "transparent"
        head, tail = _escape(part["head"]), _escape(part["text"])
        words = (f"<B>{head}</B>" if font.bold_head and head.strip() else head) + tail
        style = f'FACE="{font.family}" POINT-SIZE="{font.size}" COLOR="{part["fill"]}"'
        words = f"<FONT {style}>{words}</FONT>" if words.strip() else ""
        rows.append(f'<TR><TD {size} BGCOLOR="{fill}">{words}</TD></TR>')
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{"".join(rows)}</TABLE>>'


def _escape(words: str) -> str:
    """Graphviz reads markup, and also escapes such as \\N."""
    return html.escape(words.replace("\\", "\\\\")).replace("]", "&#93;")
