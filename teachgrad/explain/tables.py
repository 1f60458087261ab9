"""Users' text as HTML: a table, or a paragraph."""

import html
import re
from collections.abc import Iterable, Sequence


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "") -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(_cell(tag, words) for words in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in rows)
    # These classes keep MathJax from reading a $ in a label as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore"><table style="margin-left:0">'
        f"<thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
        f"<p>{html.escape(caption)}</p></div>"
    )


def _cell(tag: str, words: str) -> str:
    """A matrix has a line for each row, so that the table fits the page. Only long lines wrap."""
    lines = re.split(r"(?<=\],) ", words) if words.startswith("[[") else [words]
    wrapping = ";white-space:nowrap" if max(map(len, lines)) < 28 else ""
    content = "<br>".join(map(html.escape, lines))
    return f'<{tag} style="text-align:left{wrapping}">{content}</{tag}>'


def paragraph(words: str) -> str:
    lines = html.escape(words).replace("\n", "<br>")
    return f'<p class="tex2jax_ignore mathjax_ignore">{lines}</p>'  # a $ in a label stays a $
