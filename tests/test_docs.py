"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from peers import peer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, scope = page.read_text(encoding="utf-8"), {"__name__": "example"}
    if re.search(r"^import torch$", source, re.M):
        peer("torch")
    for block in re.findall(r"^```python\n(.*?)^```", source, re.S | re.M):
        exec(block, scope)
    prose = re.sub(r"`+[^`]*`+", "", source)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / link).exists()
