"""Compare `from_torch` with PyTorch end to end, apart from the check that it makes itself."""

import numpy as np
import torch

import teachgrad as tg


def ops_of(y):
    return [x.op.name for x in tg.topological_order(y) if x.op]


def opaque_ops(y):
    return [name for name in ops_of(y) if name.startswith("torch.")]


def close(ours, theirs, tolerance, scale=0.0):
    theirs = theirs.detach().to_dense().double().numpy()
    scale = max(scale, np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    assert np.shape(ours) == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale + 1e-14)


def agrees(f, parameters, tolerance=1e-10, y=None):
    """The graph of f, once its value and its gradients are known to be PyTorch's."""
    y, parameters = tg.from_torch(f) if y is None else y, dict(parameters)
    out = f()  # the random stream is as it was, so this draws the same numbers
    close(y.data, out, tolerance)
    upstream = torch.tensor(np.random.default_rng(1).normal(size=y.shape)).to(out.dtype)
    grads = torch.autograd.grad(out, list(parameters.values()), upstream, allow_unused=True)
    y.zero_grad()
    y.backward(upstream.double().numpy())
    ours = tg.parameters(y)
    scale = max(float(g.to_dense().abs().max()) for g in grads if g is not None)
    for name, grad in zip(parameters, grads, strict=True):
        if grad is None or not grad.to_dense().any():
            assert name not in ours or np.abs(ours[name].grad).max() <= tolerance * scale
        else:
            close(ours[name].grad, grad, tolerance, scale)
    return y
