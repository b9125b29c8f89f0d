"""What the Linen and NNX `Dropout` and `EmbeddingDropout` do alike."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.noise import classic_dropout, dropout, embedding_dropout


def needs_key(rate: ArrayLike) -> tuple[ArrayLike, ...]:
    """The knobs that decide whether a `Dropout` draws a key. As in Flax, it draws none at 1."""
    return () if checks.is_exactly(rate, 1) else (rate,)


def layer_dropout(layer: Any, key: Array | None, x: Any, deterministic: ArrayLike) -> Array:
    """What a Linen or NNX `Dropout` returns. Like Flax's, it lets anything through when off."""
    checks.probability("rate", layer.rate)
    if not checks.boolean("classic", layer.classic) and checks.is_off(layer.rate, deterministic):
        return x
    return (classic_dropout if layer.classic else dropout)(
        key if needs_key(layer.rate) else jax.random.key(0),  # At rate 1 every key drops all.
        x,
        layer.rate,
        broadcast_dims=layer.broadcast_dims,
        deterministic=deterministic,
        axis_name=layer.axis_name,
    )


def look_up(layer: Any, key: Array | None, table: Array, ids: Any, deterministic: Any) -> Array:
    """What an `EmbeddingDropout` returns. As in Flax's `Embed`, -1 is the last row."""
    ids = checks.array("inputs", ids)
    if jnp.issubdtype(ids.dtype, jnp.signedinteger):
        if not checks.is_traced(ids):
            checks.number("inputs", ids, -len(table), len(table) - 1, scalar=False)
        ids = jnp.where(ids < 0, ids.astype(int) + len(table), ids.astype(int))
    return embedding_dropout(key, table, ids, layer.rate, deterministic=deterministic)
