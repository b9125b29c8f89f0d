"""Data as users hold it: in frames, and with more digits than float32 has."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks, frames


def read(name: str, value: Any) -> Array | np.ndarray:
    """Reads an array of real numbers. It stays on the host, in float64, if JAX would round it."""
    if hasattr(value, "columns"):
        value = frames.values(name, value)
    short = getattr(getattr(value, "dtype", None), "itemsize", 8) < 8
    if not isinstance(value, Array) and not short:
        # JAX would also wrap 64-bit integers around to 32 bits.
        value = checks.on_host(name, value)
        if jax.dtypes.canonicalize_dtype(value.dtype) != value.dtype:
            return value
    array = checks.array(name, value)
    return checks.floats(name, array) if jnp.issubdtype(array.dtype, jnp.inexact) else array


def as_floats(x: Array | np.ndarray) -> Array:
    """Moves what `read` gave to the device. Integers and booleans become the default floats."""
    x = jnp.asarray(x)
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(float)


def has_more_digits(x: Array | np.ndarray) -> bool:
    """Whether the data may have more digits than `as_floats` keeps."""
    long = jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize == 4
    return isinstance(x, np.ndarray) or (long and jnp.result_type(float) == np.float32)


def in_two_floats(x: Array | np.ndarray) -> tuple[Array, Array | float]:
    """Splits the data into a large and a small part, whose sum keeps all of its digits."""
    if not has_more_digits(x):
        return as_floats(x), 0.0
    if isinstance(x, np.ndarray):
        large = x.astype(np.float32)
        return jnp.asarray(large), jnp.asarray(x - np.where(np.isfinite(large), large, 0))
    return as_floats(x - x % 256), as_floats(x % 256)


def rounding(value: Any) -> np.ndarray:
    """The relative spread that rounding alone gives to the array, or to each column of a frame."""
    kinds = value.dtypes if hasattr(value, "columns") else [getattr(value, "dtype", None)]

    def spread(dtype: Any) -> float:
        floating = isinstance(dtype, np.dtype) and jnp.issubdtype(dtype, jnp.floating)
        info = jnp.finfo(dtype if floating else np.float64)
        # A narrow float is the result of wider arithmetic, rounded once.
        return float(info.eps) * (2 if info.bits < 32 else 10)

    return np.array([spread(dtype) for dtype in kinds]).squeeze()
