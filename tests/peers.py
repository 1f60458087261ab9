"""Other libraries, as oracles. Without one a test is skipped, except in CI."""

import importlib
import os

import pytest


def peer(name):
    load = importlib.import_module if os.environ.get("CI") == "true" else pytest.importorskip
    return load(name)
