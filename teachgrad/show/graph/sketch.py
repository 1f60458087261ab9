"""A picture is a sketch plus a frame.

The sketch says which vertices, edges and outlines there are, and how much room their text needs.
Graphviz turns it into a layout. The frame holds every word and colour, so when numbers change,
only the frame does.
"""

import unicodedata
from typing import NamedTuple

# For each part's key, its SVG attributes and its words: a fixed "head", then the "text".
Frame = dict[str, dict[str, str]]

WIDEST = 1200  # points. Shrunk to a notebook's 950 pixels, the smallest text is still 10 pixels
PADDING = 16  # beside a box's text, both sides together


class Font(NamedTuple):
    size: int
    height: int  # of a line
    family: str = "Helvetica,Arial,Liberation Sans,sans-serif"
    bold_head: bool = False


TITLE = Font(14, 26, bold_head=True)
PLAIN = Font(13, 24)
SMALL = Font(13, 18)
SIGN = Font(17, 20)
NUMBERS = Font(13, 17, "Menlo,Consolas,DejaVu Sans Mono,monospace")


class Cell(NamedTuple):
    """Room for one line of text. If it is filled, its background is the part `key + ".bg"`."""

    key: str
    width: int
    font: Font
    filled: bool


class Vertex(NamedTuple):
    """A box, a circle or a tag."""

    key: str
    cells: tuple[Cell, ...]
    is_round: bool = False
    is_first: bool = False  # does it stand in the first column?
    inside: str = ""  # the key of the outline round it
    opens: str = ""  # the key of the box that a click on it opens

    @property
    def size(self) -> tuple[int, int]:
        width = max(cell.width for cell in self.cells)
        if not self.is_round:
            return width + PADDING, sum(cell.font.height for cell in self.cells)
        width = max(32, width + 10)
        return (width, width) if width <= 60 else (width + 8, 40)


class Edge(NamedTuple):
    key: str
    tail: str
    head: str
    label: Cell | None = None
    crosses: bool = False  # is it in a tangle between two columns?
    length: int = 1  # the least number of columns from tail to head
    weight: int = 1  # a heavier edge is kept straighter


class Outline(NamedTuple):
    """An open fold: a title, and a line round its parts."""

    key: str
    cells: tuple[Cell, ...]
    inside: str
    closes: bool  # does a click close it?


class Sketch(NamedTuple):
    vertices: tuple[Vertex, ...]
    edges: tuple[Edge, ...]
    caption: tuple[Cell, ...]
    outlines: tuple[Outline, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()  # vertices that stand side by side, in this order
    direction: str = "across"  # or "down"


def text_width(words: str, font: Font) -> int:
    """A generous guess in points. Measuring would tie the layout to one machine's fonts."""

    def em(char: str) -> float:
        if unicodedata.east_asian_width(char) in "WF":
            return 1.05
        if font is NUMBERS:
            return 0.61
        if char in "mwMW@%…—→⊕⊖":
            return 0.95
        return 0.33 if char in " .,:;/()[]iljtfr'" else 0.72 if char.isupper() else 0.58

    return round(sum(map(em, words)) * font.size)


def merge(frame: Frame, patch: Frame) -> Frame:
    """A frame with a patch laid over it."""
    return frame | {key: frame.get(key, {}) | change for key, change in patch.items()}
