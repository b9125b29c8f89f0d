"""Attention dropout with its gradient, alone and in a training step."""

import functools

import jax
import numpy as np
import optax
import torch

import jaxreg
from benchmarks import layers
from benchmarks.accelerator.gpt2 import GPT2, RATE
from benchmarks.accelerator.rows.attention import flax_attention
from benchmarks.harness import Entry, Race
from benchmarks.layers import FAST_KEY, KEY

SHAPES = [(80, 64, 4, 32), (8, 256, 8, 64), (2, 1024, 8, 64), (1, 4096, 4, 64)]


def in_jax(attend, arrays, key=KEY):
    return layers.function(lambda key, x: attend(key, *x, is_causal=True), arrays, True, key)


def in_torch(arrays, rate):
    """With its own layout of the heads. Only without dropout does PyTorch take its flash kernel."""
    tensors = [
        torch.tensor(np.asarray(x).swapaxes(1, 2).copy(), requires_grad=True) for x in arrays
    ]
    cotangent = torch.randn_like(tensors[0])

    def call():
        attend = torch.nn.functional.scaled_dot_product_attention
        y = attend(*tensors, dropout_p=rate, is_causal=True)
        torch.autograd.grad(y, tensors, cotangent)
        return y.detach().numpy()

    return Entry(call, jit=False)


def causal():
    for shape in SHAPES:
        arrays = [layers.normal(shape, seed=seed) for seed in range(3)]
        ours = functools.partial(jaxreg.dropout_attention, rate=RATE)
        yield Race(
            " × ".join(map(str, shape)),  # noqa: RUF001
            {"jaxreg": in_jax(ours, arrays)},
            {
                "Flax": in_jax(flax_attention, arrays),
                "Flax, Philox": in_jax(flax_attention, arrays, FAST_KEY),
                "PyTorch": in_torch(arrays, RATE),
            },
            layers.same_noise(0.1),
            others={"PyTorch, no dropout": in_torch(arrays, 0.0)},
        )


def training(stock, batch, length, key=KEY):
    model = GPT2(stock, layers=4, width=256, classes=16_000, dtype=np.float32)
    variables, _, *data = jax.jit(model.arguments, static_argnums=(0, 1))(batch, length, KEY)
    tx = optax.adamw(1e-4)

    def step(variables, moments, key, tokens, labels):
        loss, gradient = model.gradient(variables, key, tokens, labels)
        updates, moments = tx.update(gradient, moments, variables)
        return optax.apply_updates(variables, updates), moments, loss

    return Entry(step, variables, tx.init(variables), key, *data, donate=(0, 1))


def same_loss(result, reference):
    np.testing.assert_allclose(result[2], reference[2], rtol=0.01)


def step():
    for batch, length in ((2, 1024), (1, 2048)):
        yield Race(
            f"{batch} × {length} tokens",  # noqa: RUF001
            {"jaxreg": training(False, batch, length)},
            {"Flax, Philox": training(True, batch, length, FAST_KEY)},
            same_loss,
            seconds_each=0.5,
        )


TABLES = {"causal": causal, "step": step}
