"""`from_torch` on distilgpt2, against PyTorch's own float64 forward and backward pass.

    pip install transformers && python benchmarks/pytorch_models.py

Each side runs in a process of its own, on one thread. Time is the least CPU time of a few runs,
and memory is the whole process's peak. It then steps through the model block by block.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

import teachgrad as tg

MODEL = "distilbert/distilgpt2"
SENTENCE = "The gradient flows backward through every block of the network, one rule at a time."
RUNS = 3
TARGETS = {"seconds": 8, "gigabytes": 2.5}


def load(dtype: torch.dtype) -> tuple[Any, Callable[[], Any]]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    ids = AutoTokenizer.from_pretrained(MODEL)(SENTENCE, return_tensors="pt").input_ids
    return model, lambda: model(ids, labels=ids).loss


def peak() -> float:
    unit = 1e9 if sys.platform == "darwin" else 1e6  # macOS counts bytes, and Linux kilobytes
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def measure(job: Callable[[], object]) -> dict[str, float]:
    times = []
    for _ in range(RUNS):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return {"seconds": min(times), "gigabytes": peak()}


def theirs() -> dict[str, Any]:
    model, loss = load(torch.float64)

    def both_passes() -> None:
        model.zero_grad()
        loss().backward()

    return {"PyTorch, float64": measure(both_passes)}


def ours() -> dict[str, Any]:
    _, f = load(torch.float32)
    found = {
        "from_torch": measure(lambda: tg.from_torch(f)),
        "from_torch and backward()": measure(lambda: tg.from_torch(f).backward()),
    }
    loss, start = tg.from_torch(f), time.process_time()
    steps = tg.steps(loss, depth=2)
    blocks = [str(step) for step in steps if "transformer / h." in str(step)]
    print(*blocks, sep="\n", file=sys.stderr)
    nodes, seconds = len(tg.topological_order(loss)), time.process_time() - start
    print(f"{nodes} nodes. {len(steps)} steps: {seconds:.1f} s, {peak():.1f} GB", file=sys.stderr)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["theirs", "ours"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        torch.set_num_threads(1)
        with threadpool_limits(1):
            print(json.dumps(theirs() if args.side == "theirs" else ours()))
        return
    rows: dict[str, dict[str, float]] = {}
    for side in "theirs", "ours":
        output = subprocess.check_output([sys.executable, *sys.argv, "--side", side], text=True)
        rows |= json.loads(output.splitlines()[-1])
    peer = next(iter(rows.values()))
    for name, row in rows.items():
        cells = [f"{x:5.2f} {unit} ({x / peer[unit]:.1f}×)" for unit, x in row.items()]
        print(f"{name:28}", *cells, sep="  ")
    print(f"Targets for from_torch: {TARGETS['seconds']}× and {TARGETS['gigabytes']}×")
    sys.exit(any(rows["from_torch"][unit] > most * peer[unit] for unit, most in TARGETS.items()))


if __name__ == "__main__":
    main()
