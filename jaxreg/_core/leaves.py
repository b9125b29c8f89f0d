"""The leaves of a parameter pytree under the names that users know them by."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Leaf(NamedTuple):
    """A leaf and its `/`-joined path, which is empty for a bare array."""

    path: str
    value: Any

    @property
    def is_float(self) -> bool:
        """Whether it can be regularized, unlike counters, keys and an Equinox model's functions."""
        dtype = dtype_of(self.value)
        return dtype is not None and jnp.issubdtype(dtype, jnp.inexact)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.value, "shape", ()))

    @property
    def names(self) -> tuple[str, ...]:
        """The parts of the path, whether the tree is nested or was flattened with `/` or `.`."""
        return tuple(self.path.replace(".", "/").split("/"))


def dtype_of(value: Any) -> Any:
    """The dtype of an array, `float` for a Python float, and None for anything else."""
    return getattr(value, "dtype", float if isinstance(value, float) else None)


def path_of(keys: jax.tree_util.KeyPath, tree: Any) -> str:
    """The path of the node that JAX reaches in `tree` by these keys."""
    # NNX variables and partitioned Linen parameters are boxes around a `value` attribute.
    if keys and keys[-1] == jax.tree_util.GetAttrKey("value"):
        keys = keys[:-1]
    parts = [
        key.key if hasattr(key, "key") else jax.tree_util.keystr((key,), simple=True)
        for key in keys
    ]
    if parts and type(tree).__name__ == "FlatState":
        parts[0] = tree.paths[parts[0]]
    # A flattened dictionary has whole paths as its keys.
    paths = (part if isinstance(part, tuple) else (part,) for part in parts)
    return "/".join(str(name) for path in paths for name in path)


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> list[Leaf]:
    """The leaves in the order of `jax.tree.leaves`."""
    found = jax.tree.leaves_with_path(tree, is_leaf)
    return [Leaf(path_of(keys, tree), value) for keys, value in found]


def label(path: str) -> str:
    """The path as a table prints it."""
    return (path or "(array)") if path.isprintable() else repr(path)


def is_variable(node: Any) -> bool:
    """Whether the node is an NNX variable."""
    return hasattr(type(node), "get_metadata")


def read(value: Any) -> Any:
    """The value that a leaf holds now, which later writes to the leaf cannot change.

    NNX's `ref=True` makes mutable references, which are read. A NumPy array is copied, because JAX
    reads it in place, and may do so after the call has returned.
    """
    if isinstance(value, jax.Array):  # This is the usual case, and the tests below are slow.
        return value
    if isinstance(value, np.ndarray):
        return value.copy()
    return value[...] if isinstance(value, jax.Ref) or is_variable(value) else value
