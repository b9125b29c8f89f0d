"""Embedding dropout and weight tying for Linen."""

import flax.linen as nn
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._layers.dropout import look_up
from jaxreg.linen._stochastic import draw


class EmbeddingDropout(nn.Embed, kw_only=True):
    """An embedding that drops a word wherever it occurs: `table[ids] * mask[ids] / (1 - rate)`.

    It replaces `flax.linen.Embed`, and has the same arguments and variable.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016.

    Attributes:
        num_embeddings: The number of words in the vocabulary.
        features: The length of each word's vector.
        rate: The probability of dropping a word.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.EmbeddingDropout(8, 1, rate=0.5, deterministic=False)
    >>> variables = {"params": {"embedding": jnp.ones((8, 1))}}
    >>> ids = jnp.array([0, 1, 2, 3, 0, 1, 2, 3])
    >>> print(layer.apply(variables, ids, rng=jax.random.key(0)).ravel())
    [2. 0. 2. 2. 2. 0. 2. 2.]
    """

    rate: float | Array
    deterministic: bool | Array | None = None
    rng_collection: str = "dropout"

    def __call__(
        self, inputs: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        # Without dropout it is called as Flax's `Embed` is, with no flag.
        if self.deterministic is None and deterministic is None and checks.is_exactly(self.rate, 0):
            deterministic = True
        key, flag = draw(self, (self.rate,), deterministic, rng)
        rows = look_up(self, key, self.embedding, inputs, flag)
        return self.promote_dtype(rows, dtype=self.dtype)[0]  # pyright: ignore[reportReturnType]


class TiedEmbedding(EmbeddingDropout, kw_only=True):
    """One table for a language model's input and its output, so that they share their weights.

    Call it on ids to look them up. `attend(hidden)` gives the logits, `hidden @ table.T + bias`.

    Press and Wolf, [Using the Output Embedding to Improve Language
    Models](https://arxiv.org/abs/1608.05859), 2017.

    Attributes:
        num_embeddings: The number of words in the vocabulary.
        features: The length of each word's vector.
        rate: The probability of dropping a word, as in `EmbeddingDropout`. It applies to the input
            side only.
        use_bias: Add a learned bias, one for each word, to the logits.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.

    >>> import jax.numpy as jnp, jaxreg
    >>> variables = {"params": {"embedding": jnp.ones((8, 1)), "bias": jnp.arange(8.0)}}
    >>> print(jaxreg.linen.TiedEmbedding(8, 1).apply(variables, jnp.ones(1), method="attend"))
    [1. 2. 3. 4. 5. 6. 7. 8.]
    """

    rate: float | Array = 0.0
    use_bias: bool = True

    def setup(self) -> None:
        super().setup()
        if self.use_bias:
            shape = (self.num_embeddings,)
            self.bias = self.param("bias", nn.initializers.zeros, shape, self.param_dtype)

    def attend(self, query: Array) -> Array:
        """Returns the logits, `query @ embedding.T + bias`."""
        logits = super().attend(query)
        if not self.use_bias:
            return logits
        return logits + lax.broadcast_to_rank(self.bias.astype(logits.dtype), logits.ndim)
