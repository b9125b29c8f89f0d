"""The dtypes that arithmetic is done in."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike


def wide(dtype: DTypeLike) -> np.dtype:
    """The dtype to compute in: float32, unless the input is wider or complex."""
    wider = np.dtype(dtype) in (np.float64, np.complex64, np.complex128)
    return np.dtype(dtype if wider else np.float32)


def cast(value: Any, dtype: DTypeLike) -> Array:
    """`jnp.asarray`, without its cost in tracing where it would change nothing."""
    unchanged = isinstance(value, jax.Array) and value.dtype == dtype
    return value if unchanged else jnp.asarray(value, dtype)


def widen(value: Any) -> Array:
    """The same values as floats of at least 32 bits."""
    array = value if isinstance(value, jax.Array) else jnp.asarray(value)
    return cast(array, wide(array.dtype))


def real(value: Any, dtype: DTypeLike) -> Array:
    """A rate or strength, in the real dtype in which arrays of `dtype` are computed."""
    return cast(value, np.finfo(wide(dtype)).dtype)


def rounded(x: Array) -> Array:
    """`x`, which no compiler may regroup with later sums. Compensated arithmetic needs that."""
    return jax.lax.optimization_barrier(x)
