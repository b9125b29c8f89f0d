"""Turns a function, a Linen layer or an NNX layer into an `Entry` that does the same work."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from benchmarks.harness import Entry

KEY = jax.random.key(0)
# Of JAX's six generators this is the fastest on CPU.
FAST_KEY = jax.random.key(0, impl="philox2x32")


def normal(shape, dtype="float32", seed=0):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape, np.float32), dtype)


def passes(forward, params, state, x, gradient):
    """Times `forward(params, state, x) -> (y, state)`, alone or with the gradient of y."""
    if not gradient:
        return Entry(forward, params, state, x)

    def both(params, state, x, cotangent):
        y, pull, state = jax.vjp(
            lambda params, x: forward(params, state, x), params, x, has_aux=True
        )
        return y, pull(cotangent), state

    y = jax.eval_shape(forward, params, state, x)[0]
    return Entry(both, params, state, x, normal(y.shape, y.dtype, seed=1))


def function(f, x, gradient, key=KEY):
    """For `f(key, x)`."""
    return passes(lambda _, key, x: (f(key, x), ()), (), key, x, gradient)


def linen(layer: nn.Module, x, gradient, key=KEY, **kwargs):
    state = layer.init(KEY, x, **kwargs)
    params = state.pop("params", {})

    def forward(params, state, x):
        variables = {"params": params, **state[0]}
        return layer.apply(
            variables, x, rngs={"dropout": state[1]}, mutable=["batch_stats"], **kwargs
        )

    return passes(forward, params, (state, key), x, gradient)


def nnx_(layer: nnx.Module, x, gradient, **kwargs):
    graph, params, state = nnx.split(layer, nnx.Param, ...)

    def forward(params, state, x):
        layer = nnx.merge(graph, params, state, copy=True)
        return layer(x, **kwargs), nnx.state(layer, nnx.Any(nnx.BatchStat, nnx.RngCount))

    return passes(forward, params, state, x, gradient)


def copying(x, gradient):
    """The floor of an elementwise operation: each input read once, and each output written once."""
    return function(lambda _, x: x * 2, x, gradient)


def cases(shapes, dtypes=("float32", "bfloat16")):
    """Each shape and dtype, forward and with the gradient: a label, the input and that flag."""
    for shape in shapes:
        for dtype in dtypes:
            x = normal(shape, dtype)
            for gradient in (False, True):
                size = "×".join(map(str, shape))  # noqa: RUF001
                yield f"{size} {dtype} {'gradient' if gradient else 'forward'}", x, gradient


def same_output(tolerance):
    """An `agree` for deterministic layers."""

    def agree(result, reference):
        a, b = (np.asarray(jax.tree.leaves(r)[0], np.float32).ravel() for r in (result, reference))
        assert np.abs(a - b).max() <= tolerance * np.abs(b).max(), np.abs(a - b).max()

    return agree


def same_noise(tolerance=0.05):
    """An `agree` for random layers: the same share of zeros, and the same root mean square."""

    def agree(result, reference):
        a, b = (np.asarray(jax.tree.leaves(r)[0], np.float32) for r in (result, reference))
        assert abs((a == 0).mean() - (b == 0).mean()) < tolerance, (
            (a == 0).mean(),
            (b == 0).mean(),
        )
        assert abs(a.std() / b.std() - 1) < tolerance, (a.std(), b.std())

    return agree


def eager_torch(f, x, gradient, parameters=(), channels_first=True):
    """Times a PyTorch function on the same values, stored channels-last as ours are."""
    import torch

    def tensor(array):
        value = torch.tensor(np.asarray(array, np.float32)).to(getattr(torch, str(array.dtype)))
        return value.movedim(-1, 1) if channels_first else value

    value = tensor(x).requires_grad_(gradient)
    with torch.no_grad():
        y = f(value)
    cotangent = torch.randn_like(y)

    def call():
        with torch.set_grad_enabled(gradient):
            y = f(value)
        if gradient:
            torch.autograd.grad(y, [value, *parameters], cotangent)
        return _Result(y.detach().movedim(1, -1) if channels_first else y.detach())

    return Entry(call, jit=False)


class _Result:
    """A tensor that is converted only when it is checked, and not while it is timed."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __array__(self, dtype=None, copy=None):
        return self.tensor.float().numpy()
