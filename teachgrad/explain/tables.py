"""Users' text as HTML: a table, or a paragraph."""

import html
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
    """A sentence or a tensor may wrap, so that the table fits the page."""
    wrapping = "" if len(words) >= 28 or words.startswith("[") else ";white-space:nowrap"
    return f'<{tag} style="text-align:left{wrapping}">{html.escape(words)}</{tag}>'


def paragraph(words: str) -> str:
    lines = html.escape(words).replace("\n", "<br>")
    return f'<p class="tex2jax_ignore mathjax_ignore">{lines}</p>'  # a $ in a label stays a $
