"""Embedding dropout."""

import jax
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxreg._core import bits, checks
from jaxreg.noise._common import gain, kernel, scale_kept, switch


@jax.jit
def _look_up(table: Array, ids: Array) -> Array:
    by_ids, by_table = jax.typeof(ids).sharding, jax.typeof(table).sharding
    used = set(jax.tree.leaves(tuple(by_ids.spec)))
    features = by_table.spec[1] if used.isdisjoint(jax.tree.leaves(by_table.spec[1])) else None
    sharding = by_ids if any(by_ids.spec) else by_table
    return table.at[ids].get(
        mode="fill",
        wrap_negative_indices=False,
        out_sharding=sharding.update(spec=PartitionSpec(*by_ids.spec, features))
        if any(sharding.spec)
        else None,
    )


@kernel()
def _drop(key: Array, rows: Array, ids: Array, rate: Array) -> Array:
    # Hashing the id, not the position, drops a word everywhere without a mask of the vocabulary.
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
) -> Array:
    """Looks up `table[ids]`, with each word of the vocabulary dropped everywhere or nowhere.

    Survivors are divided by `1 - rate`. The work grows with `ids`, not with the vocabulary. Gal and
    Ghahramani, 2016, section 4.2.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        table: `[vocabulary, features]`.
        ids: Integers of any shape. One outside the table is an error, or looks up NaN if traced.
        rate: The probability of dropping a word.
        deterministic: Only look up.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> table, ids = jnp.ones((9, 4)), jnp.array([3, 5, 3])
    >>> rows = jaxreg.embedding_dropout(jax.random.key(0), table, ids, 0.5)
    >>> print((rows[0] == rows[2]).all())
    True
    """
    table = checks.floats("table", table)
    if table.ndim != 2:
        raise ValueError(
            f"table must be [vocabulary, features], got shape {table.shape}. It goes before ids."
        )
    ids = checks.indices("ids", ids, len(table))
    checks.probability("rate", rate)
    rows = _look_up(table, ids)
    return switch(key, rate, deterministic, rows, lambda key: _drop(key, rows, ids, rate))
