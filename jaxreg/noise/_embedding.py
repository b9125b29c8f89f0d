"""Embedding dropout."""

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, sharding
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import gain, kernel, scale_kept, switch


@jax.jit
def _look_up(table: Array, ids: Array) -> Array:
    def take(table: Array, ids: Array) -> Array:
        return table.at[ids].get(mode="fill", wrap_negative_indices=False)

    # The rows are split as the ids and the features are, but a mesh axis can serve only once.
    by_ids, features = sharding.spec(ids), sharding.spec(table)[1]
    if set(sharding.names(by_ids)) & set(sharding.names(features)):
        features = None
    rows = sharding.laid_out(ids if any(by_ids) else table, *by_ids, features)
    return sharding.inferred(take, rows)(table, ids)


@kernel()
def _drop(key: Array, rows: Array, ids: Array, rate: Array) -> Array:
    # A hash of the id drops a word wherever it occurs, and needs no mask over the vocabulary.
    keep = bits.keep(bits.words_at(key, ids.astype(np.uint32)), rate)
    return scale_kept(keep[..., None], rows, gain(rate, rows.dtype))


@jax.named_scope("embedding_dropout")
def embedding_dropout(
    key: Array | None,
    table: ArrayLike,
    ids: ArrayLike,
    rate: ArrayLike,
    *,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Looks up `table[ids]`, with each word of the vocabulary dropped everywhere or nowhere.

    That is `table[ids] * mask[ids] / (1 - rate)`. The work grows with the number of ids, and not
    with the size of the vocabulary.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016, section 4.2.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        table: `[vocabulary, features]`.
        ids: Integers of any shape. One outside the table is an error, or looks up NaN if traced.
        rate: The probability of dropping a word.
        deterministic: Return `table[ids]`, as at test time.
        axis_name: Under `shard_map`, the mesh axes that split the table's features, so that their
            shards drop the same words. Other shards of the table draw for themselves.

    Returns:
        The rows, of shape `[*ids.shape, features]`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> table, ids = jnp.ones((8, 1)), jnp.array([0, 1, 2, 3, 0, 1, 2, 3])
    >>> print(jaxreg.embedding_dropout(jax.random.key(0), table, ids, 0.5).ravel())
    [2. 0. 2. 2. 2. 0. 2. 2.]
    """
    table = checks.floats("table", table)
    layout = "table must be [vocabulary, features]"
    checks.require_shape(table.ndim == 2, layout, table, "It goes before ids.")
    ids = checks.indices("ids", ids, len(table))
    rate = checks.probability("rate", rate)
    rows = _look_up(table, ids)

    def training(key: Array) -> Array:
        # Shards of the vocabulary use the same ids for different words, so each needs its own key.
        # Shards of the batch share a key, so that they drop the same words.
        return _drop(bits.own_key(key, table, axis_name), rows, ids, rate)

    return switch(key, rate, deterministic, rows, training)
