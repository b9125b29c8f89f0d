"""GPT-2 with dropout and label smoothing, from jaxreg's parts or from stock Flax and optax."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxreg
from benchmarks.accelerator.rows.steps import plain_loss
from jaxreg import linen as reg

RATE, SMOOTHING = 0.1, 0.1


class GPT2(nn.Module):
    """Gives the loss of predicting `labels`. The defaults are those of GPT-2 small."""

    stock: bool  # Whether the attention and the loss are those of Flax and optax.
    dropout: Any
    one_hot: bool = False  # Whether optax's loss takes one-hot labels, or integers.
    layers: int = 12
    width: int = 768
    classes: int = 50_257
    dtype: Any = jnp.bfloat16

    @nn.compact
    def __call__(self, tokens, labels):
        dense, norm = (functools.partial(f, dtype=self.dtype) for f in (nn.Dense, nn.LayerNorm))
        drop = self.dropout(RATE, deterministic=False)
        causal = functools.partial(reg.attention_fn, is_causal=True)
        attention = functools.partial(
            nn.MultiHeadAttention,
            self.width // 64,
            dtype=self.dtype,
            dropout_rate=RATE,
            broadcast_dropout=False,
            deterministic=False,
            attention_fn=nn.dot_product_attention if self.stock else causal,
        )
        mask = nn.make_causal_mask(tokens[:1], dtype=bool) if self.stock else None

        embed = nn.Embed(self.classes, self.width, dtype=self.dtype)
        places = nn.Embed(tokens.shape[1], self.width, dtype=self.dtype)
        x = drop(embed(tokens) + places(jnp.arange(tokens.shape[1])))
        for _ in range(self.layers):
            x += drop(attention()(norm()(x), mask=mask))
            x += drop(dense(self.width)(nn.gelu(dense(4 * self.width)(norm()(x)))))
        x = norm()(x)
        if not self.stock:
            kernel = embed.embedding.astype(self.dtype).T
            return jaxreg.linear_cross_entropy(x, kernel, labels, SMOOTHING)
        targets = jax.nn.one_hot(labels, self.classes) if self.one_hot else labels
        return plain_loss(embed.attend(x), targets).mean()

    def arguments(self, batch, length, key):
        tokens, labels = jax.random.randint(key, (2, batch, length), 0, self.classes)
        return self.init(key, tokens, labels), key, tokens, labels

    def gradient(self, variables, key, tokens, labels):
        return jax.value_and_grad(self.apply)(variables, tokens, labels, rngs={"dropout": key})
