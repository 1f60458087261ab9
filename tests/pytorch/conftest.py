import importlib.util
import os

import pytest

if os.environ.get("CI") != "true" and importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["*.py"]


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
