"""Attention dropout alone, and the gradient of GPT-2 small with dropout and label smoothing."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxreg.linen
from benchmarks.accelerator.gpt2 import GPT2, RATE
from benchmarks.accelerator.row import Budget, Row, key, normal

WIDE = "the logits are float32, where Flax rounds them to bfloat16"


def flax_attention(key, query, key_, value, is_causal=False, window=None):
    length = query.shape[1]
    mask = jnp.tri(length, dtype=bool) if is_causal else None
    if window is not None:
        mask &= ~jnp.tri(length, k=-window - 1, dtype=bool)
    return nn.dot_product_attention(
        query, key_, value, mask=mask, broadcast_dropout=False, dropout_rng=key, dropout_rate=RATE
    )


def attention(label, batch, length, options, *, has_peer=True, **fields):
    return Row(
        f"dropout_attention[{label}]",
        functools.partial(jaxreg.dropout_attention, rate=RATE, **options),
        functools.partial(flax_attention, **options) if has_peer else None,
        lambda: (key(), *(normal((batch, length, 12, 64), seed=seed) for seed in (1, 2, 3))),
        wrt=(1, 2, 3),
        against="Flax",
        **fields,
    )


def gpt2(batch, length, budget, one_hot=False):
    ours, stock = GPT2(False, jaxreg.linen.Dropout), GPT2(True, nn.Dropout, one_hot)
    return Row(
        f"step[GPT-2 small, {batch} x {length}{', one-hot peer' * one_hot}]",
        ours.gradient,
        stock.gradient,
        lambda: ours.arguments(batch, length, key()),
        budget=budget,
        against="Flax and optax",
    )


CAUSAL = {"is_causal": True}
ROWS = [
    attention(
        "causal", 4, 2048, CAUSAL, budget=Budget(1.1, 0.4, why=WIDE), gradient_budget=Budget(1, 0.4)
    ),
    attention("window", 2, 4096, CAUSAL | {"window": 512}, budget=Budget(0.55, 0.1)),
    attention("unmasked", 16, 512, {}, budget=Budget(1.65, 1.3, why=WIDE)),
    attention("short", 64, 197, {}, budget=Budget(1.65, 1.3, why=WIDE)),
    # The queries take 47 MiB, and Flax's weights 23 GiB.
    attention(
        "32,000 tokens",
        1,
        32_000,
        CAUSAL,
        has_peer=False,
        budget=Budget(floors=900, mib=12 * 46.875),
    ),
    attention(
        "8 devices",
        8,
        8192,
        CAUSAL,
        mesh={"data": 4, "model": 2},
        specs=(jax.P(), *[jax.P("data", None, "model")] * 3),
        budget=Budget(1.1, 0.1, collectives=0, why=WIDE),
        gradient_budget=Budget(1, 0.1, collectives=0),
    ),
    Row(
        "dropout_attention[decoding]",
        lambda q, k, v, mask: jaxreg.dropout_attention(None, q, k, v, 0.0, mask=mask),
        lambda q, k, v, mask: nn.dot_product_attention(q, k, v, mask=mask),
        lambda: (
            *(normal((8, length, 12, 64), seed=i) for i, length in enumerate((1, 4096, 4096))),
            jnp.arange(4096)[None, None, None] < 3000,
        ),
        budget=Budget(1.06, why=WIDE),
        against="Flax",
    ),
    gpt2(8, 1024, Budget(temporaries=1 / 3)),
    gpt2(8, 1024, Budget(1.05, 0.37, why="the loss reads the kernel for each chunk"), one_hot=True),
    gpt2(2, 4096, Budget(temporaries=1 / 6)),
    gpt2(2, 4096, Budget(temporaries=1 / 6), one_hot=True),
]
