"""The look of a diagram: the words and colours of each box, circle and arrow."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from ... import text
from ...engine import Value
from ...engine.support.data import Data, Shape
from ...explain import notation
from ...rewrite.simplify import COMMUTATIVE
from . import sketch
from .diagram import FOLD_ABOVE, Box, Diagram, Fold
from .sketch import NUMBERS, PLAIN, SIGN, SMALL, TITLE, Cell, Font, Frame, text_width

INK, SOFT, GREY, LINE, LIT = "#111827", "#4b5563", "#8b939f", "#76828f", "#c2410c"
YELLOW, PALE_YELLOW, NOTE = "#fde68a", "#fef9e7", "#ffedd5"
FILL_AND_BORDER = {
    "input": ("#ffffff", "#1f2937"),
    "computed": ("#eef2f6", "#94a3b8"),
    "output": ("#bfdbfe", "#2563eb"),
    "constant": ("#ffffff", "#cbd5e1"),
    "fold": ("#ede9fe", "#7c3aed"),
}
MAX_NAME = 60  # characters
MAX_SIDE = 6  # a tensor with more rows or columns than this is summarised


class Painter:
    """Makes the pieces of a frame, and notes how much room each line has needed so far.

    Paint everything that will be shown, then ask for the `sketch`. `digits` is the least room
    kept for a number. A number that is None is not computed yet. With `gradients=False`, boxes
    have no yellow strips.
    """

    def __init__(self, diagram: Diagram, digits: int = 3, gradients: bool = True) -> None:
        self.gradients = gradients
        self.diagram, self.keys, self.digits = diagram, diagram.keys, digits
        self.lines: dict[str, dict[str, tuple[str, str, Font, bool]]] = defaultdict(dict)

    def name(self, box: Box) -> str:
        return _tidy(box.name if isinstance(box, Fold) else self.diagram.names[box])

    def kind(self, box: Box) -> str:
        if isinstance(box, Fold):
            return "fold"
        if box is self.diagram.output:
            return "output"
        return "computed" if box.inputs else "input" if box.needs_grad else "constant"

    def outlines(self) -> Frame:
        """The parts that hold no numbers: borders, circles and arrows, none of them lit."""
        frame: Frame = {}
        for box, key in self.keys.items():
            frame[key] = {"stroke": FILL_AND_BORDER[self.kind(box)][1], "stroke-width": "1.2"}
            if isinstance(box, Value) and box.op:
                sign = _tidy(notation.sign(box.op))
                font = SIGN if len(sign) == 1 else SMALL
                frame |= self._line(f"{key}op", "v", font, "", INK, sign)
                frame[f"{key}op"] = {"stroke": LINE, "stroke-width": "1.2"}
                frame[f"{key}out"] = _arrow(LINE, 1.2)
        for _, head, i in self.diagram.links:
            frame[self.arrow_key(head, i)] = _arrow(LINE, 1.2)
            if self._operand(head, i):
                frame |= self._line(
                    self.arrow_key(head, i), "v", SMALL, "", SOFT, self._operand(head, i)
                )
        for tail, head, i in self.diagram.far:
            key = self.arrow_key(head, i) + "tag"
            frame |= self._line(key, "v", SMALL, "", INK, f"from {self.name(tail)}")
            frame[key] = {"stroke": "none"}
        for box in self.diagram.cut:
            key = f"{self.keys[box]}cut"
            frame |= self._line(key, "v", TITLE, "", SOFT, "…")
            frame[key], frame[f"{key}out"] = {"stroke": "none"}, _arrow(LINE, 1.2)
        return frame

    def value(self, node: Value, data: Data | None, stale: bool = False) -> Frame:
        key, name, kind = self.keys[node], self.name(node), self.kind(node)
        fill, ink = FILL_AND_BORDER[kind][0], GREY if stale else INK
        if kind == "constant" and not node.shape and name == text.number(node.numbers):
            return self._line(key, "v", SMALL, fill, SOFT, "", text.number(data or 0))  # a bare 2
        font = SMALL if kind == "constant" else TITLE
        if not node.shape:
            return self._line(key, "v", font, fill, ink, name, " = {}", [data])
        frame = self._line(key, "v", font, fill, ink, name, f" ({text.shape(node.shape)})")
        if is_small(node.shape):
            return frame | self._rows(key, "v", fill, ink, node.shape, data)
        ends = [None] * 2 if data is None or not data.size else [data.min(), data.max()]
        return frame | self._line(key, "v0", SMALL, fill, ink, "", "from {} to {}", ends)

    def gradient(self, node: Value, data: Data | None, title: str, stale: bool = False) -> Frame:
        if not (node.needs_grad and self.gradients):
            return {}
        key, ink = self.keys[node], GREY if stale else INK
        fill = PALE_YELLOW if data is None or stale else YELLOW
        if not node.shape:
            return self._line(key, "g", PLAIN, fill, ink, title, " = {}", [data])
        if is_small(node.shape):
            frame = self._line(key, "g", PLAIN, fill, ink, title)
            return frame | self._rows(key, "g", fill, ink, node.shape, data)
        return self._line(key, "g", PLAIN, fill, ink, title, ": rms {}", [rms([data])])

    def ratio(self, top: Value, bottom: Value) -> str:
        return f"∂{self.name(top)}/∂{self.name(bottom)}"

    def local(self, node: Value, i: int, data: float | None) -> Frame:
        """The local derivative on the arrow from input number i."""
        key, operand = self.arrow_key(node, i), self._operand(node, i)
        form = ",\xa0" * bool(operand) + ("×({})" if data is not None and data < 0 else "×{}")
        frame = self._line(key, "v", SMALL, "", SOFT, operand, form, [data])
        self.lines[key][f"{key}.v"] = (
            operand,
            "×({})",
            SMALL,
            False,
        )  # the same room for either sign
        if data is None:
            frame[f"{key}.v"]["text"] = ""
        return frame

    def fold(self, fold: Fold, grads: Iterable[Data | None], stale: bool = False) -> Frame:
        """A folded group: its shapes, its parameter count, and the size of their gradients."""
        key, fill = self.keys[fold], FILL_AND_BORDER["fold"][0]
        shapes = _shapes(x for x in fold.inputs) + " → " * bool(fold.inputs) + _shapes(fold.outputs)
        count = text.count(sum(np.size(p.numbers) for p in fold.parameters), "parameter")
        size = rms(grads)
        shade, ink = PALE_YELLOW if size is None or stale else YELLOW, GREY if stale else INK
        frame = (
            self._line(key, "v", TITLE, fill, INK, self.name(fold))
            | self._line(key, "v0", SMALL, fill, INK, shapes)
            | self._line(key, "v1", SMALL, fill, INK, count)
        )
        if self.gradients:
            frame |= self._line(key, "g", PLAIN, shade, ink, "gradient", " rms {}", [size])
        return frame

    def note(self, box: Box, words: str) -> Frame:
        return self._line(self.keys[box], "note", SMALL, NOTE, INK, _tidy(words))

    def caption(self, words: str) -> Frame:
        frame: Frame = {}
        for paragraph in words.splitlines():
            for line in textwrap.wrap(text.printable(paragraph), 72):
                frame |= self._line("caption", f"v{len(frame)}", PLAIN, "", INK, line)
        return frame

    def light(self, nodes: Iterable[Value], edges: Iterable[tuple[Value, int]] = ()) -> Frame:
        """Make boxes and arrows stand out, by weight as well as by colour."""
        boxes = map(self.diagram.box_of, nodes)
        bold = {"stroke": LIT, "stroke-width": "3"}
        frame = {self.keys[box]: bold for box in boxes if box in self.keys}
        for node, i in edges:
            if node in self.keys:
                key = self.keys[node]
                frame[f"{key}op"], frame[f"{key}out"] = bold, _arrow(LIT, 2.6)
                frame[self.arrow_key(node, i)] = _arrow(LIT, 2.6)
                frame[self.arrow_key(node, i) + ".v"] = {"fill": LIT}
        return frame

    def arrow_key(self, head: Box, i: int) -> str:
        return f"{self.keys[head]}in{i}"

    def sketch(self) -> sketch.Sketch:
        # Room comes in a few sizes, so that new numbers seldom need a new layout.
        blank = "0" * next(n for n in (3, 8, 10, self.digits) if n >= self.digits)

        def cells(owner: str) -> tuple[Cell, ...]:
            return tuple([_cell(key, line, blank) for key, line in self.lines[owner].items()])

        def entrance(box: Box) -> str:
            return self.keys[box] + "op" * isinstance(box, Value)

        inward = defaultdict(list)
        shapes, arrows = [], []
        for tail, head, i in self.diagram.links:
            key, start = self.arrow_key(head, i), self.keys[tail]
            if (tail, head, i) in self.diagram.far:
                start = f"{key}tag"
                shapes.append(sketch.Shape(start, cells(start), False, False))
            label = next(iter(cells(key)), None)
            inward[head].append(sketch.Arrow(key, start, entrance(head), label))
        for box in self.diagram.cut:
            key = f"{self.keys[box]}cut"
            shapes.append(sketch.Shape(key, cells(key), False, False))
            inward[box].append(sketch.Arrow(f"{key}out", key, entrance(box), None))
        for box, key in self.keys.items():
            on_left = self.kind(box) == "input" and len(self.keys) <= FOLD_ABOVE
            arrows += inward[box]
            if isinstance(box, Value) and box.op:
                shapes.append(sketch.Shape(f"{key}op", cells(f"{key}op"), True, False))
                arrows.append(sketch.Arrow(f"{key}out", f"{key}op", key, None))
            shapes.append(sketch.Shape(key, cells(key), False, on_left))
        return sketch.Sketch(tuple(shapes), tuple(arrows), cells("caption"))

    def _operand(self, head: Box, i: int) -> str:
        """Which input this is, where the order matters."""
        if isinstance(head, Fold) or not head.op or len(head.inputs) == 1:
            return ""
        return "" if head.op.base in COMMUTATIVE else notation.ordinal(i + 1)

    def _line(
        self,
        owner: str,
        line: str,
        font: Font,
        fill: str,
        ink: str,
        head: str,
        form: str = "",
        numbers: Sequence[float | None] = (),
        write: Callable[[float], str] = text.number,
    ) -> Frame:
        """One line of text: `head`, which never changes, then `form` filled with the numbers."""
        key, words = f"{owner}.{line}", form
        if numbers:
            written = [text.UNKNOWN if x is None else write(x) for x in numbers]
            self.digits = max(self.digits, *map(len, written))
            words = form.format(*written)
        self.lines[owner][key] = (head, form, font, bool(fill))
        frame = {key: {"head": head, "text": words, "fill": ink}}
        if fill:
            frame[key + ".bg"] = {"fill": fill}
        return frame

    def _rows(
        self, owner: str, line: str, fill: str, ink: str, shape: Shape, data: Data | None
    ) -> Frame:
        """A small tensor's numbers, in aligned columns."""
        rows = np.reshape(np.full(shape, None) if data is None else data, (-1, shape[-1]))
        width = 1 if data is None else max(len(text.number(x)) for x in data.flat)
        form, frame = "\xa0\xa0".join(["{}"] * shape[-1]), Frame()

        def write(x: float) -> str:
            return text.number(x).rjust(width, "\xa0")

        for j, row in enumerate(rows):
            frame |= self._line(owner, f"{line}{j}", NUMBERS, fill, ink, "", form, list(row), write)
        return frame


@lru_cache(maxsize=4096)
def _cell(key: str, line: tuple[str, str, Font, bool], blank: str) -> Cell:
    head, form, font, filled = line
    return Cell(key, text_width(head + form.replace("{}", blank), font), font, filled)


def is_small(shape: Shape) -> bool:
    return 0 < shape[-1] <= MAX_SIDE and 0 < int(np.prod(shape[:-1])) <= MAX_SIDE


def rms(tensors: Iterable[Data | None]) -> float | None:
    """The root mean square: the size of a typical element."""
    known = [np.ravel(x) for x in tensors if x is not None and np.size(x)]
    if not known:
        return None
    elements = np.abs(np.concatenate(known))
    top = float(elements.max())  # divided out, so that huge and tiny numbers can be squared
    return top * float(np.sqrt(np.mean((elements / top) ** 2))) if 0 < top < np.inf else top


def _shapes(nodes: Iterable[Value]) -> str:
    shapes = [x.shape for x in nodes]
    if len(shapes) > 1 and not any(shapes):
        return text.count(len(shapes), "scalar")
    return ", ".join(map(text.shape, shapes[:2])) + ", …" * (len(shapes) > 2)


def _arrow(colour: str, width: float) -> dict[str, str]:
    return {"stroke": colour, "fill": colour, "stroke-width": str(width)}


@lru_cache(maxsize=4096)
def _tidy(words: str) -> str:
    return text.printable(words if len(words) <= MAX_NAME else words[: MAX_NAME - 1] + "…")
