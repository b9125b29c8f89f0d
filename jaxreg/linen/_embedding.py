"""Embedding dropout and weight tying for Linen."""

import flax.linen as nn
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._layers.dropout import look_up
from jaxreg.linen._stochastic import draw


class EmbeddingDropout(nn.Embed, kw_only=True):
    """`flax.linen.Embed`, with its variable, under `jaxreg.embedding_dropout`."""

    rate: float | Array
    deterministic: bool | Array | None = None
    rng_collection: str = "dropout"

    def __call__(
        self, inputs: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        if self.deterministic is None and deterministic is None and checks.is_exactly(self.rate, 0):
            deterministic = True
        key, flag = draw(self, (self.rate,), deterministic, rng)
        rows = look_up(self, key, self.embedding, inputs, flag)
        return self.promote_dtype(rows, dtype=self.dtype)[0]  # pyright: ignore[reportReturnType]


class TiedEmbedding(EmbeddingDropout, kw_only=True):
    """One table for a model's input and output: call it on ids, and `attend` gives the logits.

    Press and Wolf, "Using the Output Embedding to Improve Language Models", 2017. Dropout, if
    `rate` is given, applies to the input side only.

    Attributes:
        use_bias: Add a learned bias, one for each word, to the logits.
    """

    rate: float | Array = 0.0
    use_bias: bool = True

    def setup(self) -> None:
        super().setup()
        if self.use_bias:
            self.bias = self.param(
                "bias", nn.initializers.zeros, (self.num_embeddings,), self.param_dtype
            )

    def attend(self, query: Array) -> Array:
        """`query @ embedding.T + bias`."""
        logits = super().attend(query)
        return (
            logits + lax.broadcast_to_rank(self.bias.astype(logits.dtype), logits.ndim)
            if self.use_bias
            else logits
        )
