"""Resampling with replacement."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry2x32_p

from jaxreg._core import checks


class Bootstrap(NamedTuple):
    """What `bootstrap` drew.

    Attributes:
        indices: The rows of each resample, `[samples, n]`.
        out_of_bag: True for each row that a resample left out, `[samples, n]`.
    """

    indices: Array
    out_of_bag: Array


@jax.named_scope("bootstrap")
def bootstrap(key: Array, n: int, num_samples: int) -> Bootstrap:
    """Draws `num_samples` resamples, each of `n` rows from `n` with replacement.

    A statistic varies between the resamples much as it would between new sets of data.

    Efron, [Bootstrap Methods: Another Look at the
    Jackknife](https://doi.org/10.1214/aos/1176344552), 1979.

    Args:
        key: A PRNG key.
        n: The number of rows. `n * num_samples` may be at most `2**30`.
        num_samples: The number of resamples.

    Returns:
        A `Bootstrap`. Each resample leaves out a share of about `1 / e` of the rows.

    >>> import jax
    >>> from jaxreg import ensemble
    >>> draws = ensemble.bootstrap(jax.random.key(0), 1000, 50)
    >>> print(draws.indices.shape, f"{draws.out_of_bag.mean():.2f}")
    (50, 1000) 0.37
    """
    key, n = checks.key(key), checks.integer("n", n)
    num_samples = checks.integer("num_samples", num_samples)
    if n * num_samples > 2**30:
        raise ValueError(
            f"num_samples={num_samples} resamples of n={n} rows need over 2**30 indices (4 GiB). "
            "Draw fewer at a time, or use bagging, which never holds them all."
        )
    return jax.vmap(lambda start: resample(key, n, start))(starts(n, num_samples))


def starts(n: int, num_samples: int) -> np.ndarray:
    """Where each resample starts in the stream of draws, as the two halves of a 64-bit number."""
    halves = np.divmod(np.arange(num_samples, dtype=np.int64) * n, 2**32)
    return np.stack(halves, 1).astype(np.uint32)


def resample(key: Array, n: int, start: Array) -> Bootstrap:
    """One row of `jax.random.randint(key, (samples, n), 0, n)`, made without the others.

    Only the default generator can start in the middle of its stream. With any other, each row
    gets a key of its own.
    """
    if str(jax.random.key_impl(key)) == "threefry2x32":
        low = start[1] + jnp.arange(n, dtype=np.uint32)
        position = start[0] + (low < start[1]).astype(np.uint32), low
        upper, lower = (
            jnp.bitwise_xor(*threefry2x32_p.bind(*half, *position)) % np.uint32(n)
            for half in jax.random.key_data(jax.random.split(key))
        )
        # As in `randint`, the two words make one number of 64 bits, which is taken modulo `n`.
        carried = np.uint32((2**16 % n) ** 2 % 2**32 % n)
        indices = ((upper * carried + lower) % np.uint32(n)).astype(np.int32)
    else:
        key = jax.random.fold_in(jax.random.fold_in(key, start[0]), start[1])
        indices = jax.random.randint(key, (n,), 0, n, np.int32)
    return Bootstrap(indices, jnp.ones(n, bool).at[indices].set(False))
