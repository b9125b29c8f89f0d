"""Dropout alone, and inside a transformer's training step."""

import functools

import flax.linen as nn
import jax
import numpy as np
import optax
from flax import nnx

import jaxreg
import jaxreg.linen
import jaxreg.nnx
from benchmarks import layers
from benchmarks.harness import Entry, Race
from benchmarks.layers import FAST_KEY, KEY

RATE = 0.1


def alone(shapes=((128, 512), (32, 256, 768), (61, 333, 1001))):
    for work, x, gradient in layers.cases(shapes):
        flax = nn.Dropout(RATE, deterministic=False)
        yield Race(
            work,
            ours={
                "function": layers.function(
                    lambda key, x: jaxreg.dropout(key, x, RATE), x, gradient
                ),
                "Linen": layers.linen(jaxreg.linen.Dropout(RATE, deterministic=False), x, gradient),
                "NNX": layers.nnx_(jaxreg.nnx.Dropout(RATE, rngs=nnx.Rngs(0)), x, gradient),
            },
            peers={
                "Flax": layers.linen(flax, x, gradient),
                "Flax, Philox": layers.linen(flax, x, gradient, FAST_KEY),
            },
            floor=layers.copying(x, gradient),
            agree=layers.same_noise(),
        )


class Transformer(nn.Module):
    """Dropout on the embedding, the attention weights, the hidden layer and both branches."""

    dropout: type
    attention_fn: object
    rate: float
    depth: int
    dtype: str

    @nn.compact
    def __call__(self, tokens):
        def drop(x):
            return self.dropout(self.rate, deterministic=False)(x)

        dense = functools.partial(nn.Dense, dtype=self.dtype)
        x = drop(nn.Embed(256, 128, dtype=self.dtype)(tokens))
        for _ in range(self.depth):
            attention = nn.MultiHeadAttention(
                4,
                dtype=self.dtype,
                attention_fn=self.attention_fn,
                dropout_rate=self.rate,
                broadcast_dropout=False,
                deterministic=False,
            )
            x += drop(attention(nn.LayerNorm(dtype=self.dtype)(x)))
            x += drop(dense(128)(drop(nn.gelu(dense(512)(nn.LayerNorm(dtype=self.dtype)(x))))))
        return dense(256)(x)


def training_step(dropout, attention_fn, rate, depth, shape, dtype, key=KEY):
    model = Transformer(dropout, attention_fn, rate, depth, dtype)
    tokens = jax.device_put(np.random.default_rng(0).integers(256, size=shape))
    shapes = jax.eval_shape(model.init, KEY, tokens)
    params = jax.tree.map(lambda s: 0.1 * layers.normal(s.shape), shapes)

    def loss(params, key, tokens):
        logits = model.apply(params, tokens, rngs={"dropout": key}).astype("float32")
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()

    def step(params, key, tokens):
        value, gradient = jax.value_and_grad(loss)(params, key, tokens)
        return value, jax.tree.map(lambda p, g: p - 0.1 * g, params, gradient)

    return Entry(step, params, key, tokens)


def transformer():
    ours, flax = (
        (jaxreg.linen.Dropout, jaxreg.linen.attention_fn),
        (nn.Dropout, nn.dot_product_attention),
    )
    for depth, shape, dtype in [
        (2, (16, 256), "float32"),
        (2, (16, 256), "bfloat16"),
        (2, (8, 64), "float32"),
        (12, (3, 100), "float32"),
    ]:
        size = depth, shape, dtype
        yield Race(
            f"{depth} layers, {shape[0]}×{shape[1]} tokens, {dtype}",  # noqa: RUF001
            ours={"jaxreg": training_step(*ours, RATE, *size)},
            peers={
                "Flax": training_step(*flax, RATE, *size),
                "Flax, Philox": training_step(*flax, RATE, *size, FAST_KEY),
            },
            others={"Flax, no dropout": training_step(*flax, 0.0, *size)},
            floor=training_step(*ours, 0.0, *size),
            agree=layers.same_output(0.1),
            seconds_each=2.0,
        )


TABLES = {"dropout": alone, "transformer": transformer}
