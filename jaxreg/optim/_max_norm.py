"""The max-norm constraint."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes, leaves, units
from jaxreg._core.anatomy import Tree
from jaxreg.optim import _common
from jaxreg.select import as_selector, mask, weights


def max_norm(
    limit: ArrayLike, axis: int | Sequence[int] | None = None, *, select: Any = weights
) -> optax.GradientTransformationExtraArgs:
    """Keeps the norm of each unit's incoming weights at most `limit` (Srivastava et al., 2014).

    It changes the updates so that a unit that would leave the ball lands on its surface. Put it
    last in a chain, after the learning rate.

    Args:
        limit: The radius of the ball.
        axis: There is one unit for each index of these axes. By default a unit is the weights that
            share one entry of the bias, and a vector is one unit.
        select: The leaves to constrain; see `jaxreg.select`.

    Returns:
        A transformation with no state, whose `update` needs the parameters.

    >>> import jax.numpy as jnp, optax
    >>> from jaxreg import optim
    >>> tx = optax.chain(optax.sgd(0.1), optim.max_norm(2.5))
    >>> w = jnp.array([[3.0, 1.0], [4.0, 1.0]])
    >>> print(optax.apply_updates(w, tx.update(jnp.zeros((2, 2)), tx.init(w), w)[0]))
    [[1.5 1. ]
     [2.  1. ]]
    """
    limit, selector = checks.number("limit", limit, 0, above=True), as_selector(select)

    def project(moved: Array, axes: units.Axes) -> Array:
        """The factor that brings each unit back to the ball."""
        radius, size = dtypes.real(limit, moved.dtype), units.norm(moved, axes)
        return jnp.where(size <= radius, 1, radius / jnp.maximum(size, radius))

    def constrain(tree: Tree, leaf: leaves.Leaf, change: Array) -> Array:
        w = dtypes.widen(leaves.read(leaf.value))
        wide = dtypes.cast(change, w.dtype)
        moved = w + wide
        if axis is None and tree.is_vector(leaf):
            factor = project(moved, tuple(range(tree.stacked(leaf), w.ndim)))
        elif checks.is_traced(axis) and jnp.isscalar(axis):
            # `optax.inject_hyperparams` keeps integers in its state.
            factor = jnp.nan
            for each in range(w.ndim):
                chosen = jnp.logical_or(axis == each, axis == each - w.ndim)
                factor = jnp.where(chosen, project(moved, units.within(tree, leaf, each)), factor)
        else:
            given = axis.tolist() if isinstance(axis, Array) else axis
            factor = project(moved, units.within(tree, leaf, given))
        # Inside the ball this adds exactly 0.
        return dtypes.cast(wide + moved * (factor - 1), jnp.result_type(change))

    def init(params: Any) -> optax.EmptyState:
        # `nnx.Optimizer` shows its variables to a filter only here.
        mask(selector, params, strict=False)
        return optax.EmptyState()

    @jax.named_scope("max_norm")
    def update(updates: Any, state: Any, params: Any = None, **_: Any) -> tuple[Any, Any]:
        [changes], tree = _common.columns(params, updates), Tree(params)
        rows = zip(tree.leaves, changes, jax.tree.leaves(mask(selector, params)), strict=True)
        return tree.structure.unflatten(
            constrain(tree, leaf, change) if pick and change is not None else change
            for leaf, change, pick in rows
        ), state

    return optax.GradientTransformationExtraArgs(init, update)
