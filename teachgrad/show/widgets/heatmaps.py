"""Heat maps of a selected tensor's value and gradient."""

import base64
import html
import io

import numpy as np

from ... import text
from ...engine.support.data import Data

SIDE = 220  # pixels


def heat_maps(name: str, value: Data | None, grad: Data | None) -> str:
    """HTML. A tensor with more than two axes is shown with its leading axes run together."""
    maps = {name: value, f"gradient of {name}": grad}
    return "".join(_figure(title, x) for title, x in maps.items() if x is not None and np.size(x))


def _figure(title: str, x: Data) -> str:
    from matplotlib.image import imsave

    grid = np.reshape(x, (-1, np.shape(x)[-1]))
    top = float(np.abs(grid[np.isfinite(grid)]).max(initial=0))
    png = io.BytesIO()
    imsave(png, grid / (top or 1), vmin=-1, vmax=1, cmap="RdBu_r", format="png")
    height, width = (max(24, round(SIDE * n / max(grid.shape))) for n in grid.shape)
    title = html.escape(f"{title} ({text.shape(np.shape(x))})")
    scale = f"blue {text.number(-top)}, white 0, red {text.number(top)}" if top else "white is 0"
    return (
        f'<figure><figcaption>{title}</figcaption><img alt="Heat map of {title}" '
        f'style="width:{width}px;height:{height}px" '
        f'src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
        f"<small>{scale}</small></figure>"
    )
