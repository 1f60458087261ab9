"""Drawings that cannot give an answer away, and pages to print."""

import html
from pathlib import Path
from typing import Any

from ..engine import Value
from ..highlight import Highlight
from ..names import Names, named_copy


def draw_copy(output: Value, names: Names, lit: Highlight, gradients: bool = False) -> Any:
    """Draw a graph with no gradients, or with all, whatever the user's own nodes hold."""
    from ..show.graph.drawing import draw  # here, so that checking an answer does not load Graphviz

    twins = named_copy(output, names)
    for twin in twins.values():
        twin.groups = ()  # a fold would hide the node to look at
    twins[output].zero_grad()
    if gradients:
        twins[output].backward()
    nodes = [twins[node] for node in lit.nodes if node in twins]
    notes = {twins[node]: words for node, words in lit.notes.items()}
    return draw(twins[output], mark=Highlight(nodes, notes=notes, caption=lit.caption))


class Page:
    """A page that shows itself in Jupyter, and saves as one HTML file to print from a browser."""

    def __init__(self, title: str, body: str, words: str) -> None:
        self._title, self._body, self._words = title, body, words

    def save(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"Cannot save {path.name!r}. End it in .html; a browser can print it.")
        style = (
            "body{font:15px/1.5 sans-serif;max-width:60em;margin:auto;padding:1em}"
            "img{max-width:100%;min-width:0!important}.tg-picture{max-height:none!important}"
            "table{border-collapse:collapse}td,th{border:1px solid #999;padding:.5em 1em}"
        )
        head = f'<meta charset="utf-8"><title>{html.escape(self._title)}</title>'
        page = f"<!doctype html>{head}<style>{style}</style>{self._repr_html_()}\n"
        path.write_text(page, encoding="utf-8")

    def _repr_html_(self) -> str:
        return (
            f'<h3 class="tex2jax_ignore mathjax_ignore">{html.escape(self._title)}</h3>{self._body}'
        )

    def __repr__(self) -> str:
        return f"{self._title}\n{self._words}"
