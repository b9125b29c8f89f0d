"""What fitted scalers share. The first field of each is the centre that it subtracts."""

import collections
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks, dtypes, frames
from jaxreg.scalers import _held


def extended(kind: Any, columns: tuple[Hashable, ...] | None, fields: tuple[Any, ...]) -> Any:
    """A scaler of this kind that knows its columns, and may have `remainder` as one more field."""
    return _subclass(kind, columns, len(fields) > len(kind._fields))(*fields)


@functools.cache
def _subclass(kind: Any, columns: tuple[Hashable, ...] | None, has_remainder: bool) -> type:
    # Names are not arrays. Kept on the class, they survive `jit` and stay out of checkpoints.
    if columns is None and not has_remainder:
        return kind
    fields = collections.namedtuple(kind.__name__, kind._fields + ("remainder",) * has_remainder)  # pyright: ignore[reportUntypedNamedTuple]
    own = {"columns": columns, "__reduce__": lambda self: (extended, (kind, columns, (*self,)))}
    return type(kind.__name__, (fields, kind), own)


def transform(scaled: Callable[[Any, Array], Array], scaler: Any, value: Any) -> Array:
    """Computes `scaled(scaler, x - centre)` in at least float32, and gives it the dtype of `x`."""
    x = _read("x", value, scaler[0], scaler.columns)
    parts = (_held.as_floats(x), None) if scaler.remainder is None else _held.in_two_floats(x)
    return _transform(scaled, scaler, *parts)


def inverse(
    unscaled: Callable[[Any, Array], Array],
    scaler: Any,
    value: Any,
    features: Array,
    columns: tuple[Hashable, ...] | None,
) -> Any:
    """Computes `centre + unscaled(scaler, y)`, for a `y` that ends in the shape of `features`."""
    y = _held.as_floats(_read("y", value, features, columns))
    if scaler.remainder is None:
        return _inverse(unscaled, scaler, y, scaler[0])
    offset = _inverse(unscaled, scaler, dtypes.widen(y), scaler.remainder)
    if checks.is_traced(offset):
        return (jnp.broadcast_to(scaler[0], offset.shape) + offset).astype(y.dtype)
    return np.asarray(scaler[0], np.float64) + np.asarray(offset)


def _read(name: str, value: Any, features: Array, columns: tuple[Hashable, ...] | None) -> Any:
    """Checks the data's shape, and puts a frame's columns in the order that was fitted."""
    order, x = frames.order_of(name, value, columns, "scaler"), _held.read(name, value)
    trailing = x.shape[max(x.ndim - features.ndim, 0) :]
    # If the statistics have several axes, one of length 1 was pooled, and so fits any length.
    fits = len(trailing) == features.ndim and all(
        size == given or size == 1 < features.ndim
        for size, given in zip(features.shape, trailing, strict=True)
    )
    if not fits:
        raise ValueError(
            f"{name} has shape {x.shape}, but the scaler expects it to end in {features.shape}."
        )
    return x if order is None else x[..., np.array(order)]


# The statistics are at least float32, and broadcast over any leading axes.
@functools.partial(jax.jit, static_argnums=0)
def _transform(scaled: Callable, scaler: Any, x: Array, small: Array | None) -> Array:
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        deviation = dtypes.widen(x) - scaler[0]
        if small is not None:
            # XLA would otherwise add a constant centre and remainder first, and lose the remainder.
            deviation = dtypes.rounded(deviation) + (small - scaler.remainder)
        return scaled(scaler, deviation).astype(x.dtype)


@functools.partial(jax.jit, static_argnums=0)
def _inverse(unscaled: Callable, scaler: Any, y: Array, centre: Array) -> Array:
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        return (centre + unscaled(scaler, dtypes.widen(y))).astype(y.dtype)
