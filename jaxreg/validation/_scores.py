"""Scoring one fitted model on one fold."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes, sharding
from jaxreg._core.rows import length
from jaxreg.validation._folds import Stacked

Score = Callable[[Any, Any], ArrayLike]


def needs_turns(side: Stacked) -> bool:
    """Whether the folds must be scored one after another.

    Under `vmap` each fold is scored at every fold's length, which is too costly for more than two.
    """
    return len(side.lengths) > 2


def exact(score: Score, model: Any, rows: Any, side: Stacked) -> Array:
    """The mean score without the padding, so that any metric is exact."""

    def on_last(count: int) -> Array:
        return _mean(score, model, jax.tree.map(lambda x: x[len(x) - count :], rows))

    branch = (side.counts > np.array(side.lengths, np.int32)).sum()
    if needs_turns(side):
        return lax.switch(branch, [functools.partial(on_last, count) for count in side.lengths])
    return jnp.stack([on_last(count) for count in side.lengths])[branch]


def _mean(score: Score, model: Any, rows: Any) -> Array:
    values, n = score(model, rows), length(rows)
    if not isinstance(values, jax.Array | np.ndarray | numbers.Real):
        raise TypeError(
            f"score must return one number or array, got a {type(values).__name__}. For more "
            "metrics, pass keep_models=True and score result.models."
        )
    if n > 1 and np.shape(values) == (n, n):
        raise ValueError(
            f"score returned shape {np.shape(values)} for {n} rows, which suggests that a "
            "column was broadcast against a vector. If it is meant, return its mean."
        )
    return checks.floats("score", dtypes.widen(values)).mean()


def rests_on_non_finite(score: Score, model: Any, rows: Any) -> Array:
    """Whether the score changes when finite values stand in for the model's NaN and infinities.

    A model of NaN still has an accuracy, so the score alone does not show divergence. Nor does the
    model alone, which may well hold a learning curve that is padded with NaN.
    """
    leaves, tree = jax.tree.flatten(model)
    floats = {
        place: lax.stop_gradient(jnp.asarray(leaf))
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.inexact)
    }
    suspect = ~jnp.array([jnp.isfinite(leaf).all() for leaf in floats.values()], bool).all()

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        """Attempt 0 takes the model as it is. The other two take stand-ins of opposite signs."""
        number, scores = carry

        def mended(leaf: Array) -> Array:
            positions = jnp.arange(leaf.size, dtype=np.float32).reshape(leaf.shape)
            pattern = jnp.cos(positions**1.5) * jnp.where(number == 1, 1.0, -1.0)
            stand_in = jnp.zeros_like(leaf, np.float32) + pattern
            return jnp.where(jnp.isfinite(leaf) | (number == 0), leaf, stand_in.astype(leaf.dtype))

        changed = [mended(floats[i]) if i in floats else leaf for i, leaf in enumerate(leaves)]
        value = lax.stop_gradient(_mean(score, tree.unflatten(changed), lax.stop_gradient(rows)))
        return number + 1, jnp.where(jnp.arange(3) == number, value.astype(np.float32), scores)

    # Unlike a conditional, a loop is skipped under `vmap` too, if no model in the batch is suspect.
    start = jnp.zeros((), int), jnp.zeros(3, np.float32)
    start = lax.pcast(start, sharding.varying((floats, rows)), to="varying")
    _, scores = lax.while_loop(lambda carry: suspect & (carry[0] < 3), attempt, start)
    return ~jnp.isclose(scores, scores[0], rtol=1e-5, atol=0).all()
