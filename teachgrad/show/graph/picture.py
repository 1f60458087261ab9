"""Pictures in a notebook's outputs."""

import base64
import html
import re
from typing import Any

from .sketch import WIDEST

SMALLEST = 0.6  # a picture shrinks to fit the page down to this scale, and then it scrolls


def picture_html(
    svg: str, alt: str, attributes: str = 'class="tg-picture"', style: str = ""
) -> str:
    """An SVG as an <img>, the one form that JupyterLab shows in an untrusted notebook."""
    width = float(re.findall(r'<svg[^>]*? width="([\d.]+)', svg)[0])
    # A wide picture keeps its scroll bar in sight, and starts at the output's end.
    limit = "" if width < 1.2 * WIDEST else ";max-height:720px;direction:rtl"
    data = base64.b64encode(svg.encode()).decode()
    return (
        f'<div {attributes} style="overflow:auto{limit}">{style}'
        f'<img alt="{html.escape(alt)}" style="max-width:100%;min-width:{width * SMALLEST:.0f}px" '
        f'src="data:image/svg+xml;base64,{data}"></div>'
    )


class Live:
    """The base of widgets that have an `.svg`, which shows wherever the widget cannot."""

    _needs_kernel = True  # are the controls of no use once the kernel has stopped?

    def _ipython_display_(self: Any) -> None:
        from ..widgets.guard import display  # a plain drawing loads no widget library

        display(self, self.svg, self._needs_kernel)
