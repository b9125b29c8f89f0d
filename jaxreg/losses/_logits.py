"""Logits and masks as the losses take them, and results laid out as their rows are."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, sharding

Axis: TypeAlias = int | Sequence[int] | None


def class_axes(axis: Axis, logits: Array) -> tuple[int, ...]:
    """The axes that hold the classes, counted from the end, in the order given."""
    if not logits.ndim:
        raise ValueError("logits must be [..., classes], got shape (). Put the classes last.")
    given: Any = range(logits.ndim) if axis is None else axis
    distinct = checks.axes("axis", given, logits.ndim)
    if not distinct or any(logits.shape[i] == 0 for i in distinct):
        raise ValueError(
            f"logits must have one or more classes along axis={axis}, got shape {logits.shape}."
        )
    ordered = dict.fromkeys(int(i) % logits.ndim for i in given) if distinct[1:] else distinct
    return tuple(i - logits.ndim for i in ordered)


def row_shape(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for i, size in enumerate(shape, -len(shape)) if i not in axes)


def broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(n in (1, m) for n, m in pairs)


def classes_last(x: Array, axes: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """An array that broadcasts to logits of this shape, with the class axes as one last axis."""
    if len(axes) == 1:
        return jnp.moveaxis(x, axes[0], -1)
    x = jnp.moveaxis(x, axes, range(-len(axes), 0))
    rows, sizes = x.shape[: -len(axes)], [shape[i] for i in axes]
    return jnp.broadcast_to(x, (*rows, *sizes)).reshape(*rows, math.prod(sizes))


def class_mask(
    where: ArrayLike | None, shape: tuple[int, ...], axes: tuple[int, ...]
) -> tuple[Array | None, Array | None, bool | Array]:
    """The classes that exist, the rows that have any, and whether the mask is valid.

    As in optax, the mask may have the shape of the rows. If that also broadcasts to the logits, it
    marks classes.
    """
    if where is None:
        return None, None, True
    given, rows = checks.array("where", where).shape, row_shape(shape, axes)
    marks_rows = len(given) == len(rows) and broadcasts(given, rows)
    if marks_rows and not (axes == (-1,) and broadcasts(given, shape)):
        mask, valid = checks.mask("where", where, rows)
        return None, mask[..., None], valid
    mask, valid = checks.mask("where", where, shape)
    mask = classes_last(mask, axes, shape)
    return None if mask.shape[-1] == 1 else mask, mask.any(-1, keepdims=True), valid


def by_rows(function: Callable[..., Any], like: Array, *arguments: Any) -> Any:
    """`function(*arguments)`, whose arrays are sharded as `like` is without its last axis."""
    return sharding.inferred(function, sharding.laid_out(like, *sharding.spec(like)[:-1]))(
        *arguments
    )


def per_class(name: str, value: Any, size: int) -> Any:
    """The value, if it has one number for each class."""
    if (shape := checks.array(name, value).shape) != (size,):
        raise ValueError(f"{name} must have shape ({size},), a value for each class, got {shape}.")
    return value


def hard_labels(
    labels: Any, rows: tuple[int, ...], size: int, ignore_index: int | None, counts: Array | None
) -> tuple[Array, Array | None]:
    """Integer labels as `[*rows, 1]`, and `counts` without the rows to ignore.

    The label of a row that does not count may be anything.
    """
    if ignore_index is not None:
        ignore_index = checks.integer("ignore_index", ignore_index, -(2**31))
    if counts is not None and jnp.issubdtype(checks.array("labels", labels).dtype, jnp.integer):
        labels = jnp.where(
            counts[..., 0], jnp.broadcast_to(checks.array("labels", labels), rows), 0
        )
    labels = jnp.broadcast_to(checks.indices("labels", labels, size, ignore_index), rows)[..., None]
    if ignore_index is not None:
        counts = labels != ignore_index if counts is None else counts & (labels != ignore_index)
    return labels, counts
