"""The JavaScript and CSS files beside this one."""

from pathlib import Path


def asset(*names: str) -> str:
    return "".join((Path(__file__).parent / name).read_text(encoding="utf-8") for name in names)


def module(script: str, main: str) -> str:
    """A script as the module that anywidget loads. `main` may return a function to clean up."""
    render = f"const end = {main}(el, model); if (typeof end === 'function') return end;"
    return f"{script}\nexport default {{ render({{ el, model }}) {{ {render} }} }};"
