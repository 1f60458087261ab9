"""A convolutional network and a transformer, against PyTorch: `python benchmarks/networks.py`.

Each model is written once, and built from either library's own layers with the same weights.
PyTorch runs eagerly in float64 on one thread, with its fused attention.
"""

import gc
import tracemalloc
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from timing import Step, figure, one_thread, race, table

import teachgrad as tg

BATCH, LENGTH, WIDTH, HEADS, TOKENS = 16, 32, 64, 4, 65
F = torch.nn.functional


def convolutional(lib: Any) -> Any:
    class Network(lib.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.first = lib.nn.Conv2d(1, 8, 3, padding=1)
            self.second = lib.nn.Conv2d(8, 16, 3, padding=1)
            self.pool, self.scores = lib.nn.MaxPool2d(2), lib.nn.Linear(64, 10)

        def forward(self, x: Any) -> Any:
            x = self.pool(self.first(x).relu())
            return self.scores(self.pool(self.second(x).relu()).flatten(1))

    return Network()


class TorchAttention(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = (torch.nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.query, self.key, self.value, self.output = layers

    def forward(self, x: Any) -> Any:
        parts = self.query, self.key, self.value
        q, k, v = (f(x).view(BATCH, LENGTH, HEADS, -1).transpose(1, 2) for f in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.output(mixed.transpose(1, 2).flatten(2))


def transformer(lib: Any, activation: Callable[[Any], Any]) -> Any:
    nn = lib.nn

    class Block(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.attend = nn.SelfAttention(WIDTH, HEADS, True) if lib is tg else TorchAttention()
            self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

        def forward(self, x: Any) -> Any:
            x = x + self.attend(self.norm1(x))
            return x + self.down(activation(self.up(self.norm2(x))))

    class Network(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.tokens, self.places = nn.Embedding(TOKENS, WIDTH), nn.Embedding(LENGTH, WIDTH)
            self.blocks = nn.Sequential(Block(), Block())
            self.norm, self.scores = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, TOKENS)

        def forward(self, ids: Any) -> Any:
            x = self.tokens(ids) + self.places.weight
            return self.scores(self.norm(self.blocks(x))).flatten(0, 1)

    return Network()


def steps(ours: Any, theirs: Any, inputs: Any, labels: Any) -> dict[str, Step]:
    """A step builds the graph anew, goes back through it, and returns the gradients."""
    ours.load_state_dict(theirs.double().state_dict())
    params = dict(ours.named_parameters())
    linear = {f"{k}.weight" for k, m in theirs.named_modules() if isinstance(m, torch.nn.Linear)}
    peers = [(theirs.get_parameter(key), key in linear) for key in params]

    def pytorch() -> Any:
        loss: Any = F.cross_entropy(theirs(torch.from_numpy(inputs)), torch.from_numpy(labels))
        loss.backward()
        grads = [p.grad.T if is_linear else p.grad for p, is_linear in peers]
        theirs.zero_grad()
        return grads

    def teachgrad() -> Any:
        tg.cross_entropy(ours(inputs), labels).backward()
        grads = [p.grad for p in params.values()]
        ours.zero_grad()
        return grads

    return {"PyTorch": pytorch, "teachgrad": teachgrad}


def peak_of_ours(step: Step) -> int:
    """The most bytes that one step holds at once."""
    gc.collect()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def peak_of_pytorch(step: Step) -> int:
    """The same, from the profiler's record of each allocation and release."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    results: Any = profile.kineto_results
    events = [e for e in results.events() if e.name() == "[memory]"]
    return int(max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns()))))


def work() -> dict[str, dict[str, Step]]:
    torch.manual_seed(0)
    images, digits = load_digits(return_X_y=True)
    batch = images[:64].reshape(-1, 1, 8, 8) / 16, digits[:64]
    ids = np.random.default_rng(0).integers(TOKENS, size=(BATCH, LENGTH + 1))
    text = ids[:, :-1].copy(), ids[:, 1:].ravel()
    with_relu = transformer(tg, tg.relu), transformer(torch, F.relu)
    with_gelu = transformer(tg, tg.gelu), transformer(torch, F.gelu)
    return {
        "Convolutional": steps(convolutional(tg), convolutional(torch), *batch),
        "Transformer, relu": steps(*with_relu, *text),
        "Transformer, gelu": steps(*with_gelu, *text),
    }


def main() -> None:
    one_thread()
    rows = []
    for name, pair in work().items():
        theirs, ours = race(pair, rounds=15).values()
        held, peers = peak_of_ours(pair["teachgrad"]), peak_of_pytorch(pair["PyTorch"])
        rows.append([name, *map(figure, (1e3 * ours, ours / theirs, held / 1e6, held / peers))])
    table(["Network", "ms a step", "÷ PyTorch", "Peak MB", "÷ PyTorch"], rows)


if __name__ == "__main__":
    main()
