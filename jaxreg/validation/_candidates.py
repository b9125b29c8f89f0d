"""The settings that cross-validation compares."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks
from jaxreg._core.rows import as_rows, take


def grid(**axes: Any) -> dict[str, Any]:
    """Every combination of the values given, as candidates for `cross_validate`.

    Args:
        **axes: A list of values for each name.

    Returns:
        A dictionary with an array for each name, which has a row for each combination.

    >>> from jaxreg import validation
    >>> print(validation.grid(depth=[1, 2], rate=[0.0, 0.5]))
    {'depth': Array([1, 1, 2, 2], dtype=int32), 'rate': Array([0. , 0.5, 0. , 0.5], dtype=float32)}
    """
    if not axes:
        raise ValueError("grid needs at least one keyword, as in grid(rate=[0.0, 0.5]).")
    stacks = {name: stack(values, name) for name, values in axes.items()}
    picks = np.indices([count for _, count in stacks.values()]).reshape(len(axes), -1)
    return {
        name: take(values, jnp.asarray(pick))
        for (name, (values, _)), pick in zip(stacks.items(), picks, strict=True)
    }


def stack(candidates: Any, name: str = "candidates") -> tuple[Any, int]:
    """One pytree whose leaves have a row for each candidate, and the number of candidates."""

    def join(node: Any) -> Any:
        if not _is_listing(node):
            return node
        alike = len({jax.tree.structure(each) for each in node}) == 1
        rule = f"{name} must list one or more settings that differ only in numbers"
        checks.require(alike, rule, node, "Compare other kinds of setting in separate calls.")
        return jax.tree.map(lambda *values: checks.array(name, values), *node)

    return as_rows(name, jax.tree.map(join, candidates, is_leaf=_is_listing))


def _is_listing(node: Any) -> bool:
    """Whether the node lists candidates. A tuple of lists or arrays holds their parts instead."""
    if type(node) is not tuple:
        return isinstance(node, list | range)
    holds_lists = any(isinstance(each, list) for each in node)
    return not holds_lists and all(map(jnp.isscalar, jax.tree.leaves(node)))


def chosen(candidates: Any, index: Array) -> Any:
    """The candidate at an index. The index -1 means that there is none, and gives NaN floats."""

    def if_any(leaf: Array) -> Array:
        return checks.poison(leaf, index >= 0) if jnp.issubdtype(leaf.dtype, jnp.inexact) else leaf

    return jax.tree.map(if_any, take(candidates, index))


def settings(candidates: Any) -> list[Array]:
    """The leaves that hold one real number for each candidate."""
    return [
        leaf
        for leaf in jax.tree.leaves(candidates)
        if leaf.ndim == 1 and jnp.issubdtype(leaf.dtype, jnp.number)
    ]
