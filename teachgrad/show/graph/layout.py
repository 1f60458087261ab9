"""Lay a sketch out once as an SVG with gaps, then paint any number of frames into it."""

import html
import re
from functools import lru_cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from .dot import to_dot
from .render import render
from .sketch import Cell, Frame, Sketch

SVG = "http://www.w3.org/2000/svg"
GAP = re.compile(r'data-part="([\w.]+)"|\{([\w.]+):(head|text)\}')


@lru_cache(maxsize=32)
def lay_out(sketch: Sketch) -> str:
    """Graphviz's SVG, with each part marked by `data-part`, and `{key:text}` where words go.

    It has no ids and no style sheet, which would clash between the pictures on a page.
    """
    root = ElementTree.fromstring(render(to_dot(sketch).source, "svg"))
    for element in root.iter():
        element.tag, element.text, element.tail = element.tag.rpartition("}")[2], None, None
    groups = {g.attrib.pop("id", ""): g for g in root.iter("g")}
    for group in groups.values():
        for title in group.findall("title"):
            group.remove(title)

    for shape in sketch.shapes:
        group = groups[shape.key]
        outline = next(child for child in group if child.tag != "g")
        group.remove(outline)
        group.append(outline)  # over the cells' backgrounds
        del outline.attrib["stroke"]
        outline.set("data-part", shape.key)
        group.set("data-node", shape.key)
    for arrow in sketch.arrows:
        group = groups[arrow.key]
        group.set("data-part", arrow.key)
        for child in group:  # the line and its head take their colour from the group
            child.attrib.pop("stroke", None)
            if child.tag == "polygon":
                del child.attrib["fill"]
    cells = {cell: True for shape in sketch.shapes for cell in shape.cells}
    cells |= {arrow.label: not sketch.downward for arrow in sketch.arrows if arrow.label}
    for cell, centred in (cells | dict.fromkeys(sketch.caption, False)).items():
        _open_gap(groups[f"a_{cell.key}"], cell, centred)

    width, height = (f"{float(n):.0f}" for n in root.attrib["viewBox"].split()[2:])
    root.attrib |= {"xmlns": SVG, "width": width, "height": height}
    return ElementTree.tostring(root, encoding="unicode")


def _open_gap(group: Element, cell: Cell, centred: bool) -> None:
    """Replace a blank cell by a background and a line of text."""
    points = next(group.iter("polygon")).attrib["points"]
    xs, ys = zip(*(map(float, point.split(",")) for point in points.split()), strict=True)
    group.clear()
    if cell.filled:
        background = {"data-part": f"{cell.key}.bg", "points": points, "stroke": "none"}
        SubElement(group, "polygon", background)
    place = {
        "x": f"{(min(xs) + max(xs)) / 2:.1f}",
        "y": f"{(min(ys) + max(ys)) / 2 + 0.35 * cell.font.size:.1f}",
        "text-anchor": "middle",
    }
    if not centred:
        place |= {"x": f"{min(xs) + 4:.1f}", "text-anchor": "start"}
    font = {"font-family": cell.font.family, "font-size": str(cell.font.size), "stroke": "none"}
    line = SubElement(group, "text", {"data-part": cell.key} | place | font)
    weight = {"font-weight": "bold"} if cell.font.bold_head else {}
    SubElement(line, "tspan", weight).text = f"{{{cell.key}:head}}"
    SubElement(line, "tspan").text = f"{{{cell.key}:text}}"


def paint(template: str, frame: Frame) -> str:
    """Fill the gaps. They are found first, so users' words are never read as gaps or as markup."""
    gaps, end = _gaps(template)
    pieces = []
    for before, key, field in gaps:
        pieces.append(before)
        if field:
            pieces.append(html.escape(frame[key][field], quote=False))
        else:
            for name, setting in frame[key].items():
                if name != "head" and name != "text":
                    pieces.append(f' {name}="{setting}"')
    return "".join(pieces) + end


@lru_cache(maxsize=32)
def _gaps(template: str) -> tuple[list[tuple[str, str, str | None]], str]:
    """Each gap as (the SVG before it, a part's key, which of its words), and the SVG after all."""
    gaps, start = [], 0
    for match in GAP.finditer(template):
        stop = match.end() if match[1] else match.start()
        gaps.append((template[start:stop], match[1] or match[2], match[3]))
        start = match.end()
    return gaps, template[start:]


def window(svg: str, key: str, width: int, height: int) -> str:
    """The part of a picture that ends at one shape on the right."""
    shift = re.findall(r"translate\(([^)]*)", svg)[0].split()
    corner = re.findall(rf'points="([^ ]*)[^>]*data-part="{key}"', svg)[0].split(",")
    x, y = (float(a) + float(b) for a, b in zip(shift, corner, strict=True))
    box = f"{x + 30 - width:.0f} {y - height / 2:.0f} {width} {height}"
    size = f'width="{width}" height="{height}" viewBox="{box}" style="background:white"'
    return re.sub(r'width="\d+" height="\d+" viewBox="[^"]*"', size, svg, count=1)
