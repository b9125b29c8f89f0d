"""What an array's type says about meshes: Explicit axes under `jit`, manual ones in `shard_map`."""

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from jaxreg._core import checks

AxisName: TypeAlias = Hashable | PartitionSpec | None
"""Under `shard_map` or `pmap`: the axes that split the first dimension, or a spec for them all."""


def spec(x: Array) -> tuple[Any, ...]:
    """The Explicit mesh axes that split each dimension, or None."""
    return tuple(jax.typeof(x).sharding.spec)


def laid_out(like: Array, *axes: Any) -> NamedSharding:
    """A sharding on the mesh of `like`, with these Explicit axes on the leading dimensions."""
    return jax.typeof(like).sharding.update(spec=PartitionSpec(*axes))


def inferred(function: Callable[..., Any], out_sharding: Any) -> Callable[..., Any]:
    """The function, with any Explicit mesh axes switched to Auto while it runs.

    Explicit axes would need a sharding at every gather and iota, where Auto axes infer one.
    `out_sharding` is a `laid_out` sharding, or a pytree of them for several results.
    """
    if axes := jax.tree.leaves(out_sharding)[0].mesh.explicit_axes:
        return jax.sharding.auto_axes(function, axes=axes, out_sharding=out_sharding)
    return function


def names(axis_name: AxisName) -> tuple[Hashable, ...]:
    """Every mesh axis that is named."""
    return tuple(jax.tree.leaves(tuple(axis_name) if isinstance(axis_name, jax.P) else axis_name))


def axis_size(axis_name: AxisName) -> int:
    """The number of shards along the named axes of an enclosing map, and 1 for None."""
    try:
        return math.prod(map(jax.lax.axis_size, names(axis_name)))
    except NameError as error:
        raise ValueError(
            f"axis_name={checks.show(axis_name)} is not an axis of an enclosing shard_map, pmap or "
            "vmap. Under plain jit, leave it out."
        ) from error


def by_dimension(axis_name: AxisName, x: Array) -> list[tuple[Hashable, ...]]:
    """The mesh axes that `axis_name` gives to each dimension of `x`."""
    given = tuple(axis_name) if isinstance(axis_name, PartitionSpec) else (axis_name,)
    if len(given) > max(x.ndim, 1):
        raise ValueError(
            f"axis_name={axis_name} names more dimensions than shape {x.shape} has. Pass the "
            "PartitionSpec of this array."
        )
    return [names(axes) for axes in (*given, *[None] * x.ndim)[: x.ndim]]


def positions(x: Array, axis: int, manual: tuple[Hashable, ...] = ()) -> Array:
    """The uint32 indices along one axis of `x`, at its rank, counted across the `manual` axes."""
    explicit = spec(x)[axis]
    indices = lax.broadcasted_iota(
        np.uint32,
        [size if i == axis else 1 for i, size in enumerate(x.shape)],
        axis,
        out_sharding=explicit and laid_out(x, *[None] * axis, explicit),
    )
    return indices + lax.axis_index(manual).astype(np.uint32) * x.shape[axis] if manual else indices


def varying(tree: Any) -> tuple[Hashable, ...]:
    """The axes of an enclosing `shard_map` over which any of the arrays varies, in mesh order."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, Array)]
    found = {axis for x in arrays for axis in jax.typeof(x).manual_axis_type.varying}
    return tuple(axis for axis in jax.sharding.get_abstract_mesh().axis_names if axis in found)


def unnamed(key: Array, x: Any, axis_name: AxisName = None) -> tuple[Hashable, ...]:
    """The `shard_map` axes whose shards would repeat one another's draws.

    `x` varies over them, the key does not, and `axis_name` does not name them.
    """
    axis_size(axis_name)
    known = (*varying(key), *names(axis_name))
    return tuple(axis for axis in varying(x) if axis not in known)


def varying_alike(*trees: Any) -> tuple[Any, ...]:
    """The trees, with every array marked as varying over the `shard_map` axes that any does.

    The gradient of a shared operand is then summed over the shards once, and not at each turn of a
    loop that follows.
    """
    axes = varying(trees)

    def vary(x: Array) -> Array:
        missing = tuple(axis for axis in axes if axis not in varying(x))
        return lax.pcast(x, missing, to="varying") if missing else x

    return jax.tree.map(vary, trees)
