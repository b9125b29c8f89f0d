"""The max-norm constraint."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes, leaves
from jaxreg.optim import _carry
from jaxreg.penalties._pieces import norm
from jaxreg.penalties._term import scalar_like, within_groups
from jaxreg.select import as_selector, mask, weights


def max_norm(
    limit: ArrayLike, axis: int | Sequence[int] | None = None, *, select: Any = weights
) -> optax.GradientTransformation:
    """Keeps the norm of each unit's incoming weights at most `limit` (Srivastava et al., 2014).

    It changes the updates so that a unit that would leave the ball lands on its surface. Put it
    last in a chain, after the learning rate.

    Args:
        limit: The radius of the ball.
        axis: There is one unit for each index of these axes. By default that is the last axis, as
            in Flax's dense and convolution kernels, and a vector is one unit.
        select: The leaves to constrain.

    >>> import jax.numpy as jnp, optax
    >>> from jaxreg import optim
    >>> tx = optax.chain(optax.sgd(0.1), optim.max_norm(2.5))
    >>> w = jnp.array([[3.0, 1.0], [4.0, 1.0]])
    >>> print(optax.apply_updates(w, tx.update(jnp.zeros((2, 2)), tx.init(w), w)[0]))
    [[1.5 1. ]
     [2.  1. ]]
    """
    checks.number("limit", limit, 0, above=True)
    selector = as_selector(select)

    def constrain(leaf: leaves.Leaf, change: Array) -> Array:
        w = dtypes.widen(leaf.value)
        units = axis if axis is not None else -1 if w.ndim > 1 else ()
        moved, radius = w + dtypes.cast(change, w.dtype), scalar_like(limit, w)
        size = norm(moved, within_groups(leaf, units))
        projected = moved * (radius / jnp.maximum(size, radius)) - w
        return jnp.where(size > radius, dtypes.cast(projected, jnp.result_type(change)), change)

    @jax.named_scope("max_norm")
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        _carry.check_params(params)
        structure, picks = jax.tree.structure(params), jax.tree.leaves(mask(selector, params))
        rows = zip(leaves.flatten(params), structure.flatten_up_to(updates), picks, strict=True)
        changes = [
            constrain(leaf, change) if pick and change is not None else change
            for leaf, change, pick in rows
        ]
        return structure.unflatten(changes), state

    return optax.GradientTransformation(lambda params: optax.EmptyState(), update)
