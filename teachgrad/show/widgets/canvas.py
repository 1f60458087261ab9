"""A widget that holds an SVG and patches its words and colours in place, so nothing jumps."""

import json
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from ..graph.layout import paint
from ..graph.sketch import Frame, merge


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def module(script: str, main: str) -> str:
    """A script as the module that anywidget loads. `main` may return a function to clean up."""
    render = f"const end = {main}(el, model); if (typeof end === 'function') return end;"
    return f"{script}\nexport default {{ render({{ el, model }}) {{ {render} }} }};"


class Canvas(anywidget.AnyWidget):
    """Call `load` with a layout and its first frame, then `show` with each later frame."""

    _esm = module(asset("canvas.js"), "canvas")
    _css = asset("canvas.css")

    picture = traitlets.Unicode().tag(sync=True)
    patch = traitlets.Unicode("{}").tag(sync=True)  # JSON: how the frame differs from the picture
    zoomable = traitlets.Bool(True).tag(sync=True)
    selectable: Any = traitlets.List(traitlets.Unicode()).tag(sync=True)  # keys of boxes
    selected = traitlets.Unicode().tag(sync=True)
    detail = traitlets.Unicode().tag(sync=True)  # HTML about the selected box

    def load(self, template: str, frame: Frame) -> None:
        self._template, self._first, self._changes = template, frame, Frame()
        with self.hold_sync():
            self.picture, self.patch, self.selected = paint(template, frame), "{}", ""

    def show(self, frame: Frame) -> None:
        """Show a frame. Parts that it leaves out go back to how they were first."""
        self._changes = {key: part for key, part in frame.items() if part != self._first.get(key)}
        self.patch = json.dumps(self._changes)

    @property
    def svg(self) -> str:
        return paint(self._template, merge(self._first, self._changes))
