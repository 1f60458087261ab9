"""`tg.stepper`: the drawing fills in one step at a time, in a notebook or on a page of its own."""

import json
from pathlib import Path
from typing import Any

import traitlets

from ... import text
from ...engine import Value
from ..graph.picture import Live
from .canvas import Canvas, asset, module
from .heatmaps import heat_maps
from .timeline import Timeline

SCRIPT = asset("canvas.js") + asset("stepper.js")
PLAYED = ("sentence", "patch", "lit", "box", "term", "clears")  # the fields that the script reads

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>A graph, step by step</title>
<style>body {{ margin: 24px; background: white; }}
{css}</style>
<main></main>
<script>
{script}
const state = {state};
const listeners = {{}};
stepper(document.querySelector("main"), {{
  get: (name) => state[name],
  set(name, value) {{
    state[name] = value;
    listeners[`change:${{name}}`].forEach((listener) => listener());
  }},
  on: (event, listener) => (listeners[event] ??= []).push(listener),
  save_changes() {{}},
}});
document.querySelector(".tg-canvas").focus({{ preventScroll: true }});
</script>
</html>
"""


class Stepper(Live, Canvas):
    """`.index` is the number of steps taken, from 0 to `.last`. Set it to move."""

    _esm = module(SCRIPT, "stepper")
    _needs_kernel = False

    index = traitlets.Int(0).tag(sync=True)
    beats = traitlets.Unicode().tag(sync=True)  # JSON

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self.last = timeline, len(timeline.beats) - 1
        self._nodes: dict[str, Any] = {key: node for node, key in timeline.painter.keys.items()}
        super().__init__(
            beats=json.dumps([{name: getattr(b, name) for name in PLAYED} for b in timeline.beats]),
            picture=timeline.svg(0),
            selectable=[key for key, node in self._nodes.items() if node.needs_grad or node.shape],
        )
        self.observe(self._show_detail, ["index", "selected"])

    @property
    def svg(self) -> str:
        return self._timeline.svg(self.index)

    @property
    def sentence(self) -> str:
        return self._timeline.beats[self.index].sentence

    def save(self, path: str | Path) -> None:
        """Write one HTML file that steps in any browser, with no kernel and no network."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"A stepper is saved as a web page, so end {str(path)!r} in .html.")
        state = self.get_state(["picture", "patch", "zoomable", "selectable", "beats"])
        state |= {"index": 0, "selected": "", "detail": ""}
        data = json.dumps(state).replace("<", "\\u003c")  # no label can close the script
        page = PAGE.format(css=asset("canvas.css"), script=SCRIPT, state=data)
        Path(path).expanduser().write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        name = self._timeline.painter.name(self._timeline.output)
        return f"The graph of {name}, in {text.count(self.last, 'step')}."

    @traitlets.validate("index")
    def _check_index(self, proposal: Any) -> Any:
        if not 0 <= proposal.value <= self.last:
            raise IndexError(f"There is no step {proposal.value}. Choose from 0 to {self.last}.")
        return proposal.value

    def _show_detail(self, change: object) -> None:
        node, timeline = self._nodes.get(self.selected), self._timeline
        if node is None or not node.shape:
            self.detail = ""
        else:
            self.detail = heat_maps(
                timeline.painter.name(node), *timeline.numbers(node, self.index)
            )


def stepper(y: Value, wrt: Value | None = None, *, lr: float | None = None) -> Stepper:
    """Watch `tg.steps(y, wrt)` on the drawing.

    With `lr`, an update and a second round follow. That round replays the recorded graph, so it
    takes the same branch of any Python `if` as the first.
    """
    return Stepper(Timeline(y, wrt, lr))
