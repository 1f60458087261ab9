"""Notebooks that import PyTorch are skipped without it, except under CI=true."""

import os
import re
from functools import cache
from importlib.util import find_spec

import nbformat
import pytest

IMPORT = re.compile(r"^ *(import|from) torch\b", re.MULTILINE)


@cache
def lacks_torch(path):
    if find_spec("torch") or os.environ.get("CI") == "true":
        return False
    cells = nbformat.read(path, as_version=4).cells
    return any(IMPORT.search(cell.source) for cell in cells if cell.cell_type == "code")


def skip_without_torch(path):
    return pytest.mark.skipif(lacks_torch(path), reason=f"{path.name} needs PyTorch")
