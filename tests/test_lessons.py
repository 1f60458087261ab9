"""nbval runs the lessons themselves. Here: that its check can fail, and what every lesson has."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parent.parent
LESSONS = sorted((ROOT / "notebooks" / "lessons").glob("*.ipynb"))


def nbval(path):
    command = [sys.executable, "-m", "pytest", "-c", "pyproject.toml", path]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8").stdout


def test_nbval_fails_on_a_changed_number_but_not_on_a_changed_picture(tmp_path):
    stored = LESSONS[0].read_text(encoding="utf-8")
    changed = (
        stored.replace('"24.0"', '"25.0"').replace("z = 6", "z = 7").replace("base64,", "base64,A")
    )
    (tmp_path / "lesson.ipynb").write_text(changed, encoding="utf-8")
    assert re.search(r"= 2 failed, \d+ passed", nbval(tmp_path / "lesson.ipynb"))


def test_nbval_passes_on_a_machine_so_slow_that_a_progress_bar_appears(tmp_path):
    source = """import teachgrad as tg, teachgrad.learn.progress
tg.learn.progress.DELAY = 0
w = tg.Value(1)
history = tg.descend(w * w, w)"""
    cell = nbformat.v4.new_code_cell(source, execution_count=1)
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "lesson.ipynb")
    assert "= 1 passed" in nbval(tmp_path / "lesson.ipynb")


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_is_whole(path):
    cells = nbformat.read(path, as_version=4).cells
    assert "?" in cells[0].source and "By the end you can" in cells[0].source
    assert any("**Predict" in cell.source for cell in cells)
    assert f"(../exercises/{path.name})" in cells[-1].source
    for link in re.findall(r"\]\(([^)]+\.ipynb)\)", "".join(cell.source for cell in cells)):
        assert (path.parent / link).exists()
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code)  # nbval compares only cells that were run
    stored = path.read_text(encoding="utf-8")
    assert "widget-view" not in stored and "NBVAL_" not in stored and "nbval-" not in stored
