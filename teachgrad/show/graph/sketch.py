"""A picture is a sketch plus a frame.

The sketch says which shapes there are and how much room their text needs. Graphviz lays it out.
The frame holds every word and colour. So when numbers change, only the frame does.
"""

import unicodedata
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

# For each part's key, its SVG attributes and its words: a fixed "head", then the "text".
Frame = dict[str, dict[str, str]]

WIDEST = 1450  # points that can shrink to a notebook's width and still be read


class Font(NamedTuple):
    size: int
    height: int  # of a line
    family: str = "Helvetica,Arial,sans-serif"
    bold_head: bool = False


TITLE = Font(14, 26, bold_head=True)
PLAIN = Font(13, 24)
SMALL = Font(12, 18)
SIGN = Font(17, 20)
NUMBERS = Font(12, 17, "Menlo,Consolas,DejaVu Sans Mono,monospace")


class Cell(NamedTuple):
    """Room for one line of text. If it is filled, its background is the part `key + ".bg"`."""

    key: str
    width: int
    font: Font
    filled: bool


class Shape(NamedTuple):
    key: str
    cells: tuple[Cell, ...]
    is_round: bool
    on_left: bool


class Arrow(NamedTuple):
    key: str
    tail: str
    head: str
    label: Cell | None


class Sketch(NamedTuple):
    shapes: tuple[Shape, ...]
    arrows: tuple[Arrow, ...]
    caption: tuple[Cell, ...]
    downward: bool = False  # from top to bottom, in place of left to right

    @lru_cache(maxsize=32)  # noqa: B019
    def fitted(self) -> "Sketch":
        """Turned downward if it is a long, thin graph that would run far off the page."""
        width = {shape.key: max(cell.width for cell in shape.cells) + 45 for shape in self.shapes}
        reach, level = dict(width), dict.fromkeys(width, 0)
        for arrow in self.arrows:  # they are in topological order
            reach[arrow.head] = max(reach[arrow.head], reach[arrow.tail] + width[arrow.head])
            level[arrow.head] = max(level[arrow.head], level[arrow.tail] + 1)
        across = Counter[int]()
        for key, k in level.items():
            across[k] += width[key]
        thin = max(level.values()) <= 30 and max(across.values()) < WIDEST
        return self._replace(downward=thin and max(reach.values()) > WIDEST)


def text_width(words: str, font: Font) -> int:
    """A generous guess in points. Measuring would tie the layout to one machine's fonts."""

    def em(char: str) -> float:
        if unicodedata.east_asian_width(char) in "WF":
            return 1.05
        if font is NUMBERS:
            return 0.61
        if char in "mwMW@%…—→":
            return 0.95
        return 0.33 if char in " .,:;/()[]iljtfr'" else 0.72 if char.isupper() else 0.58

    return round(sum(map(em, words)) * font.size)


def merge(frame: Frame, patch: Frame) -> Frame:
    """A frame with a patch laid over it."""
    return frame | {key: frame.get(key, {}) | change for key, change in patch.items()}
