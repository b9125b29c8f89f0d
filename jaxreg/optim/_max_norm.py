"""The max-norm constraint."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes, leaves, units
from jaxreg._core.anatomy import Tree, outline
from jaxreg.optim import _common
from jaxreg.select import as_selector, mask, weights


def max_norm(
    limit: ArrayLike, axis: int | Sequence[int] | None = None, *, select: Any = weights
) -> optax.GradientTransformationExtraArgs:
    """Keeps the norm of each unit's incoming weights at or below a limit.

    It changes the updates so that the weights of a unit move to `v * min(1, limit / |v|)`, where
    `v = w + update`. Put it last in a chain, after the learning rate. Srivastava et al. (2014)
    pair it with dropout: https://jmlr.org/papers/v15/srivastava14a.html.

    Args:
        limit: The largest norm that a unit may have.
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
        """The factor that brings the norm of each unit down to the limit."""
        radius, size = dtypes.real(limit, moved.dtype), units.norm(moved, axes)
        return jnp.where(size <= radius, 1, radius / jnp.maximum(size, radius))

    def constrain(tree: Tree, leaf: leaves.Leaf, value: Any, change: Array) -> Array:
        w = dtypes.widen(leaves.read(value))
        wide = dtypes.cast(change, w.dtype)
        moved = w + wide
        if axis is None and tree.is_vector(leaf):
            factor = project(moved, tuple(range(tree.stacked(leaf), w.ndim)))
        elif checks.is_traced(axis) and jnp.isscalar(axis):
            # `optax.inject_hyperparams` keeps integers in its state, so the axis is traced.
            factor = jnp.nan
            for each in range(w.ndim):
                chosen = jnp.logical_or(axis == each, axis == each - w.ndim)
                factor = jnp.where(chosen, project(moved, units.within(tree, leaf, each)), factor)
        else:
            given = axis.tolist() if isinstance(axis, Array) else axis
            factor = project(moved, units.within(tree, leaf, given))
        # For a unit within the limit, this adds exactly 0.
        return dtypes.cast(wide + moved * (factor - 1), jnp.result_type(change))

    def init(params: Any) -> optax.EmptyState:
        # `nnx.Optimizer` shows its variables to a filter only here.
        mask(selector, params, strict=False)
        return optax.EmptyState()

    @jax.named_scope("max_norm")
    def update(updates: Any, state: Any, params: Any = None, **_: Any) -> tuple[Any, Any]:
        values, changes = _common.columns(params, params, updates)
        tree, picks = outline(params), jax.tree.leaves(mask(selector, params))
        return jax.tree.structure(params).unflatten(
            constrain(tree, leaf, value, change) if pick and change is not None else change
            for leaf, value, change, pick in zip(tree.leaves, values, changes, picks, strict=True)
        ), state

    return optax.GradientTransformationExtraArgs(init, update)
