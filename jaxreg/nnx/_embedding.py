"""Embedding dropout and weight tying for NNX."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._layers.dropout import look_up
from jaxreg.nnx._stochastic import Source, Switchable, draw, fork


class EmbeddingDropout(Switchable, nnx.Embed):
    """`flax.nnx.Embed`, with its keywords and variable, under `jaxreg.embedding_dropout`."""

    def __init__(
        self,
        num_embeddings: int,
        features: int,
        *,
        rate: float | Array,
        deterministic: bool | Array | None = False,
        rng_collection: str = "dropout",
        rngs: nnx.Rngs,
        **flax_options: Any,
    ) -> None:
        super().__init__(num_embeddings, features, rngs=rngs, **flax_options)
        self.rate = rate
        self.deterministic = deterministic
        self.rng_collection = rng_collection
        self.rngs = fork(None if checks.is_exactly(rate, 0) else rngs, rng_collection)

    def __call__(
        self,
        inputs: ArrayLike,
        out_sharding: Any = None,
        *,
        deterministic: ArrayLike | None = None,
        rngs: Source | Array = None,
    ) -> Array:
        key, flag = draw(self, (self.rate,), deterministic, rngs, self.rngs)
        rows = look_up(self, key, self.embedding[...], inputs, flag)
        (rows,) = self.promote_dtype((rows,), dtype=self.dtype)
        return rows if out_sharding is None else jax.sharding.reshard(rows, out_sharding)


class TiedEmbedding(EmbeddingDropout):
    """One table for a model's input and output: call it on ids, and `attend` gives the logits.

    Press and Wolf, "Using the Output Embedding to Improve Language Models", 2017. Dropout, if
    `rate` is given, applies to the input side only.

    Args:
        use_bias: Add a learned bias, one for each word, to the logits.
        **options: The other keywords of `EmbeddingDropout`, `rngs` among them.
    """

    def __init__(
        self,
        num_embeddings: int,
        features: int,
        *,
        rate: float | Array = 0.0,
        use_bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(num_embeddings, features, rate=rate, **options)
        self.bias = nnx.data(
            nnx.Param(jnp.zeros(num_embeddings, self.param_dtype)) if use_bias else None
        )

    def attend(self, query: Array, out_sharding: Any = None) -> Array:
        """`query @ embedding.T + bias`."""
        logits = super().attend(query, out_sharding)
        if self.bias is None:
            return logits
        return logits + lax.broadcast_to_rank(self.bias[...].astype(logits.dtype), logits.ndim)
