"""Pytrees of arrays that share their first axis."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks, frames, leaves, sharding


def length(tree: Any) -> int:
    """The number of rows."""
    return len(jax.tree.leaves(tree)[0])


def columns_in(tree: Any) -> tuple[frames.Columns, ...] | None:
    """The names of the columns of each leaf, if any leaf is a data frame."""
    found = tuple(map(frames.columns_of, jax.tree.leaves(tree, is_leaf=_is_list_of_numbers)))
    return found if any(found) else None


def as_rows(
    name: str, tree: Any, columns: tuple[frames.Columns, ...] | None = None
) -> tuple[Any, int]:
    """Converts lists of numbers and data frames to arrays, and returns the tree and its length.

    A frame's columns are put in the order that `columns_in` found in the training data.
    """
    wanted = iter(columns or ())

    def convert(leaf: Any) -> Any:
        names = next(wanted, None)
        if frames.columns_of(leaf) is not None:
            order = frames.order_of(name, leaf, names, "model")
            leaf = frames.values(name, leaf)[:, order or slice(None)]
        elif hasattr(leaf, "to_numpy"):
            leaf = leaf.to_numpy()
        return leaf if isinstance(leaf, jax.Array) else checks.array(name, leaf)

    tree = jax.tree.map(convert, tree, is_leaf=_is_list_of_numbers)
    shapes = {leaf.path: leaf.shape for leaf in leaves.flatten(tree)}
    lengths = {shape[0] if shape else 0 for shape in shapes.values()}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(
            f"{name} must hold arrays whose first axes have the same length, above 0, got shapes "
            f"{checks.show(shapes)}."
        )
    return tree, lengths.pop()


def _is_list_of_numbers(node: Any) -> bool:
    if not isinstance(node, list) or not node:
        return False
    return isinstance(node[0], int | float) or _is_list_of_numbers(node[0])


def take(tree: Any, indices: Array) -> Any:
    """The rows of every leaf that are at these indices."""

    def rows(leaf: Array) -> Array:
        # Over Explicit mesh axes, JAX does not guess where rows from several devices should go.
        spec = sharding.spec(leaf)
        layout = sharding.laid_out(leaf, *[None] * indices.ndim, *spec[1:])
        return leaf.at[indices].get(out_sharding=layout if any(spec) else None)

    return jax.tree.map(rows, tree)


def only(rows: Array, values: Array) -> Array:
    """The values in the rows where the mask `rows` is True, and zeros in the others."""
    return jnp.where(jnp.expand_dims(rows, range(1, values.ndim)), values, 0)


def squared_error(predicted: Array, y: Any) -> Array:
    """`(predicted - y)**2`. The shapes must be equal, since a broadcast would hide a mistake."""
    if predicted.shape != jnp.shape(y):
        raise ValueError(
            f"The predictions have shape {predicted.shape} and y has shape {jnp.shape(y)}. Squared "
            "error needs them equal: reshape one, or make class labels one-hot."
        )
    return (predicted - jnp.asarray(y, predicted.dtype)) ** 2
