"""The leaves of a parameter pytree under the names that users know them by."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Leaf(NamedTuple):
    """A leaf and its `/`-joined path, which is empty for a bare array."""

    path: str
    value: Any

    @property
    def is_float(self) -> bool:
        """Whether it can be regularized, unlike counters, keys and an Equinox model's functions."""
        dtype = getattr(self.value, "dtype", None)
        return (
            isinstance(self.value, float) if dtype is None else jnp.issubdtype(dtype, jnp.inexact)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.value, "shape", ()))


def _join(keys: jax.tree_util.KeyPath) -> str:
    # NNX variables and partitioned Linen parameters are boxes around a `value` attribute.
    if keys and keys[-1] == jax.tree_util.GetAttrKey("value"):
        keys = keys[:-1]
    return jax.tree_util.keystr(keys, simple=True, separator="/")


def flatten(tree: Any) -> list[Leaf]:
    """The leaves in the order of `jax.tree.leaves`."""
    return [Leaf(_join(keys), value) for keys, value in jax.tree.leaves_with_path(tree)]


def all_paths(tree: Any) -> list[str]:
    """The leaves' paths, and those of the empty tuples that `optax.partition` hides leaves with."""
    found = jax.tree.leaves_with_path(
        tree, is_leaf=lambda node: isinstance(node, tuple) and not node
    )
    return [_join(keys) for keys, _ in found]
