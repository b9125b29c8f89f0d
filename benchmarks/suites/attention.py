"""Attention dropout with its gradient, and one step of decoding from a cache."""

import functools

import flax.linen as nn
import jax
import numpy as np
import torch

import jaxreg
from benchmarks import layers
from benchmarks.accelerator.gpt2 import RATE
from benchmarks.accelerator.rows.attention import flax_attention
from benchmarks.harness import Entry, Race, close
from benchmarks.layers import FAST_KEY, KEY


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


def causal(*shapes):
    for shape in shapes:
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


def decoding():
    def ours(query, key_, value, mask):
        return jaxreg.dropout_attention(
            None, query, key_, value, RATE, mask=mask, deterministic=True
        )

    def flax(query, key_, value, mask):
        return nn.dot_product_attention(query, key_, value, mask=mask)

    for batch, length in (8, 1024), (1, 4096):
        arrays = [
            layers.normal((batch, n, 12, 64), seed=i) for i, n in enumerate((1, length, length))
        ]
        arguments = *arrays, jax.device_put(np.arange(length)[None, None, None] < length // 2)
        entries = {"jaxreg": Entry(ours, *arguments)}, {"Flax": Entry(flax, *arguments)}
        yield Race(f"{batch} caches of {length:,}", *entries, close(1e-4))


OPERATIONS = {
    "Causal attention, 64 and 256 tokens": lambda: causal((80, 64, 4, 32), (8, 256, 8, 64)),
    "Causal attention, 1,024 to 4,096 tokens": lambda: causal(
        (2, 1024, 8, 64), (1, 2048, 4, 64), (1, 4096, 4, 64)
    ),
    "Decoding one token": decoding,
}
