"""Resampling with replacement."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks


class Bootstrap(NamedTuple):
    """The rows of each resample, and a mask of those that it left out. Both are `[samples, n]`."""

    indices: Array
    out_of_bag: Array


@jax.named_scope("bootstrap")
def bootstrap(key: Array, n: int, num_samples: int) -> Bootstrap:
    """Draws `num_samples` resamples, each of `n` rows from `n` with replacement (Efron, 1979).

    Each leaves out a share of about `1 / e` of the rows.

    >>> import jax
    >>> from jaxreg import ensemble
    >>> draws = ensemble.bootstrap(jax.random.key(0), 1000, 50)
    >>> print(draws.indices.shape, f"{draws.out_of_bag.mean():.2f}")
    (50, 1000) 0.37
    """
    key, n = checks.key(key), checks.integer("n", n)
    shape = checks.integer("num_samples", num_samples), n
    indices = jax.random.randint(key, shape, 0, n, jnp.int32)
    return Bootstrap(indices, jax.vmap(lambda rows: jnp.ones(n, bool).at[rows].set(False))(indices))
