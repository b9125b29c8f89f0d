"""Pytrees of arrays that share their first axis."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from jaxreg._core import checks, leaves


def as_rows(name: str, tree: Any) -> tuple[Any, int]:
    """The tree with lists of numbers made into arrays, and its number of rows."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array):
            return leaf
        array = checks.array(name, leaf)
        integers = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "iu"
        if integers and (leaf != leaf.astype(array.dtype)).any():
            raise ValueError(
                f"{name} holds integers that do not fit in {array.dtype}. Renumber them, convert "
                "them to floats, or turn on jax_enable_x64."
            )
        return array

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
    return (
        isinstance(node, list)
        and bool(node)
        and (isinstance(node[0], int | float) or _is_list_of_numbers(node[0]))
    )


def take(tree: Any, indices: Array) -> Any:
    """These rows of every leaf."""

    def rows(leaf: Array) -> Array:
        sharding = jax.typeof(leaf).sharding
        # Over Explicit mesh axes, JAX does not guess where rows from several devices should go.
        spec = PartitionSpec(*[None] * indices.ndim, *sharding.spec[1:])
        return leaf.at[indices].get(
            out_sharding=sharding.update(spec=spec) if any(sharding.spec) else None
        )

    return jax.tree.map(rows, tree)


def squared_error(predicted: Array, y: Any) -> Array:
    """`(predicted - y)^2`, refusing shapes that would broadcast."""
    if predicted.shape != jnp.shape(y):
        raise ValueError(
            f"The predictions have shape {predicted.shape} and y has shape {jnp.shape(y)}. Squared "
            "error needs them equal: reshape one, or make class labels one-hot."
        )
    return (predicted - jnp.asarray(y, predicted.dtype)) ** 2
