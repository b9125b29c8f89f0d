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
    """An embedding that drops a word wherever it occurs: `table[ids] * mask[ids] / (1 - rate)`.

    It replaces `flax.nnx.Embed`, and has the same arguments and variable.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016.

    Args:
        num_embeddings: The number of words in the vocabulary.
        features: The length of each word's vector.
        rate: The probability of dropping a word.
        deterministic: Turns the noise off. `model.eval()` sets it, and a call can override it.
        rng_collection: The name of the RNG stream to draw from.
        rngs: The source of the first table and of the masks.
        **flax_options: The other keywords of `flax.nnx.Embed`.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> ones, rngs = nnx.initializers.ones, nnx.Rngs(1)
    >>> layer = jaxreg.nnx.EmbeddingDropout(8, 1, rate=0.5, embedding_init=ones, rngs=rngs)
    >>> print(layer(jnp.array([0, 1, 2, 3, 0, 1, 2, 3])).ravel())
    [0. 2. 0. 0. 0. 2. 0. 0.]
    """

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
    """One table for a language model's input and its output, so that they share their weights.

    Call it on ids to look them up. `attend(hidden)` gives the logits, `hidden @ table.T + bias`.

    Press and Wolf, [Using the Output Embedding to Improve Language
    Models](https://arxiv.org/abs/1608.05859), 2017.

    Args:
        num_embeddings: The number of words in the vocabulary.
        features: The length of each word's vector.
        rate: The probability of dropping a word, as in `EmbeddingDropout`. It applies to the input
            side only.
        use_bias: Add a learned bias, one for each word, to the logits.
        **options: The other keywords of `EmbeddingDropout`, `rngs` among them.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> ones, rngs = nnx.initializers.ones, nnx.Rngs(0)
    >>> layer = jaxreg.nnx.TiedEmbedding(8, 1, embedding_init=ones, rngs=rngs)
    >>> print(layer.attend(jnp.ones(1)))
    [1. 1. 1. 1. 1. 1. 1. 1.]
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
        bias = nnx.Param(jnp.zeros(num_embeddings, self.param_dtype)) if use_bias else None
        self.bias = nnx.data(bias)

    def attend(self, query: Array, out_sharding: Any = None) -> Array:
        """Returns the logits, `query @ embedding.T + bias`."""
        logits = super().attend(query, out_sharding)
        if self.bias is None:
            return logits
        return logits + lax.broadcast_to_rank(self.bias[...].astype(logits.dtype), logits.ndim)
