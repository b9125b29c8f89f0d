"""Argument checks. Each error names the argument, its value and the fix."""

import math
import numbers
from collections.abc import Callable, Collection, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import dtypes


def is_traced(value: Any) -> bool:
    """Whether the value is unknown until the compiled program runs."""
    return isinstance(value, jax.core.Tracer)  # pyright: ignore[reportAttributeAccessIssue]


def any_traced(*trees: Any) -> bool:
    """Whether any of these values, or of the values in these lists or pytrees, is traced."""
    return any(map(is_traced, jax.tree.leaves(trees)))


def _known(value: Any) -> np.ndarray:
    """The values that this host holds, as a vector. An array may have shards on other hosts."""
    parts = (
        [shard.data for shard in value.addressable_shards] if isinstance(value, Array) else [value]
    )
    return np.concatenate([np.ravel(np.asarray(part)) for part in parts])


def show(value: Any) -> str:
    """The value as an error message quotes it. An array is given by its dtype and shape."""
    if isinstance(value, jax.Array | np.ndarray) and (value.ndim or is_traced(value)):
        return f"an array of dtype {value.dtype} and shape {value.shape}"
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return "a PRNG key"
    text = str(value) if isinstance(value, jax.Array | np.generic) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def require(holds: Any, rule: str, value: Any, fix: str = "") -> None:
    """Unless the rule holds, raises `ValueError("{rule}, got {value}. {fix}")`."""
    if not holds:
        raise ValueError(f"{rule}, got {show(value)}. {fix}".strip())


def require_type(holds: Any, rule: str, value: Any, fix: str = "") -> None:
    """Unless the rule holds, raises `TypeError("{rule}, got {value}. {fix}")`."""
    if not holds:
        raise TypeError(f"{rule}, got {show(value)}. {fix}".strip())


def require_shape(holds: Any, rule: str, x: Any, fix: str = "") -> None:
    """Unless the rule holds, raises `ValueError("{rule}, got shape {x.shape}. {fix}")`."""
    if not holds:
        raise ValueError(f"{rule}, got shape {np.shape(x)}. {fix}".strip())


def key(value: Any, name: str = "key") -> Array:
    """One typed PRNG key, from a typed or a raw one."""
    held = getattr(value, "dtype", None)
    if held == np.uint32 and value.ndim:
        try:
            value = jax.random.wrap_key_data(value)
        except TypeError as error:
            raise TypeError(
                f"{name} is {show(value)}, which is not a raw key of the default PRNG "
                "implementation. Pass a typed key from jax.random.key(seed, impl=...)."
            ) from error
    else:
        is_key = held is not None and jnp.issubdtype(held, jax.dtypes.prng_key)
        fix = "Make one with jax.random.key(seed), and check the order of the arguments."
        require_type(is_key, f"{name} must be a PRNG key", value, fix)
    if value.shape:
        raise ValueError(
            f"{name} must be one key, got a batch of shape {value.shape}. Pass one of them, or "
            "map over them with jax.vmap."
        )
    return value


def array(name: str, value: Any) -> Array:
    """A JAX array of numbers, from a JAX or NumPy array or nested lists."""
    try:
        result = jnp.asarray(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of numbers, got {show(value)}.") from error
    if jnp.issubdtype(result.dtype, jax.dtypes.prng_key):
        raise TypeError(f"{name} must be an array of numbers, got a PRNG key. The key goes first.")
    narrowed = isinstance(value, np.ndarray) and value.dtype != result.dtype
    if narrowed and value.dtype.kind in "iu" and (value != value.astype(result.dtype)).any():
        raise ValueError(
            f"{name} holds integers that do not fit in {result.dtype}. Renumber them, convert "
            "them to floats, or turn on jax_enable_x64."
        )
    return result


def on_host(name: str, value: Any) -> np.ndarray:
    """A NumPy array of real numbers, at their full width."""
    try:
        return np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers, got {show(value)}.") from error


def floats(name: str, value: Any, *, complex_ok: bool = False) -> Array:
    """A JAX array of floating-point numbers."""
    result = array(name, value)
    holds = jnp.issubdtype(result.dtype, jnp.inexact if complex_ok else jnp.floating)
    fix = f"Convert it with {name}.astype(jnp.float32)."
    require_type(holds, f"{name} must hold real floats", result, fix)
    return result


def dtype(name: str, value: Any) -> np.dtype:
    """A dtype of floats."""
    try:
        if jnp.issubdtype(np.dtype(value), jnp.inexact):
            return np.dtype(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be a float dtype, such as jnp.bfloat16, got {show(value)}.")


def poison(value: Any, valid: bool | Array) -> Any:
    """`value`, with NaN where `valid` is False. This is how a traced value fails a check."""
    if valid is True:
        return value
    exact = not jnp.issubdtype(jnp.result_type(value), jnp.inexact)
    return jnp.where(valid, jnp.asarray(value, np.float32) if exact else value, math.nan)


def number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: bool = False,
    scalar: bool = True,
) -> Any:
    """A real, finite number in [low, high], such as a rate or a strength.

    A known value outside that range is refused, and a traced one becomes NaN. A value that is
    outside by only a rounding of its dtype, as the end of a schedule can be, is moved to the bound.
    `above` excludes `low` itself, and `scalar=False` admits an array of such numbers.
    """
    values = value if isinstance(value, jax.Array) else np.asarray(value)
    is_float = jnp.issubdtype(values.dtype, jnp.floating)
    is_real = is_float or jnp.issubdtype(values.dtype, jnp.integer)
    require_type(is_real, f"{name} must be a real number", value)
    fix = "Check the order of the arguments, or use jax.vmap to sweep it."
    require(not (scalar and values.ndim), f"{name} must be one number", value, fix)
    step = float(jnp.finfo(values.dtype).eps) if is_float else 0
    slack = [step * min(abs(bound), 1e30) + min(step, 2.0**-23) for bound in (low, high)]
    traced = is_traced(value)
    xp, wide = (jnp, dtypes.widen(values)) if traced else (np, _known(values).astype(np.float64))
    good = xp.isfinite(wide) & (wide > low if above else wide >= low - slack[0])
    good &= wide <= high + slack[1]
    if traced:
        # Unlike `clip`, this keeps the whole gradient at the bounds.
        return poison(jnp.where(wide < low, low, jnp.where(wide > high, high, wide)), good)
    if not good.all():
        opening = "(" if above or low == -math.inf else "["
        closing = ")" if high == math.inf else "]"
        raise ValueError(
            f"{name} must be in {opening}{low:g}, {high:g}{closing}, got {wide[~good][0]:.10g}."
        )
    return value if ((wide >= low) & (wide <= high)).all() else np.clip(values, low, high)


def probability(name: str, value: Any) -> Any:
    """A `number` in [0, 1]."""
    return number(name, value, 0, 1)


def integer(name: str, value: Any, low: int = 1) -> int:
    """A Python int of at least `low`, for a size or count that shapes the program."""
    if isinstance(value, jax.Array | np.ndarray) and not value.ndim and not is_traced(value):
        value = value.item() if jnp.issubdtype(value.dtype, jnp.integer) else value
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    fix = "It cannot be traced: make it a static argument." if is_traced(value) else ""
    require_type(is_integer, f"{name} must be an integer", value, fix)
    require(int(value) >= low, f"{name} must be at least {low}", int(value))
    return int(value)


def flag(name: str, value: Any) -> bool | Array:
    """A Python bool if the flag is known, else a traced boolean scalar."""
    values = value if isinstance(value, jax.Array) else np.asarray(value)
    if values.ndim or not (values.dtype == bool or jnp.issubdtype(values.dtype, jnp.integer)):
        raise TypeError(f"{name} must be True or False, got {show(value)}.")
    return value.astype(bool) if is_traced(value) else bool(value)


def boolean(name: str, value: Any) -> bool:
    """A Python bool, for an option that shapes the program."""
    known = isinstance(flag(name, value), bool)
    require_type(known, f"{name} cannot be traced", value, "Make it a static argument.")
    return bool(value)


def instance(name: str, value: Any, kind: Any, expected: str) -> None:
    """Checks an object's class. `expected` tells the user where to get one."""
    fix = "Check the order of the arguments."
    require_type(isinstance(value, kind), f"{name} must be {expected}", value, fix)


def pair(name: str, value: Any, parts: str) -> tuple[Any, Any]:
    """The two items of a tuple or a list. `parts` names them, as in "x, y"."""
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    require_type(is_pair, f"{name} must be a pair ({parts})", value)
    return value[0], value[1]


def function(name: str, value: Any, arguments: str) -> None:
    """Checks a function that the user supplies."""
    instance(name, value, Callable, f"a function of ({arguments})")


def choice(name: str, value: Any, options: Collection[str]) -> None:
    """Checks an option that is one of a few strings."""
    rule = f"{name} must be one of {', '.join(map(repr, options))}"
    require(isinstance(value, str) and value in options, rule, value)


def axes(name: str, value: int | Iterable[int], ndim: int) -> tuple[int, ...]:
    """Sorted, distinct, non-negative axes of an array with `ndim` dimensions."""
    given: Any = value
    listed = tuple(given) if isinstance(value, Iterable) and getattr(value, "ndim", 1) else (given,)
    if listed and not ndim:
        raise ValueError(
            f"{name}={show(value)} needs x to be an array, but it is one number. Check the order "
            "of the arguments."
        )
    if not all(isinstance(axis, numbers.Integral) and -ndim <= int(axis) < ndim for axis in listed):
        raise ValueError(
            f"{name}={show(value)} does not fit an array with {ndim} dimensions. Use integers "
            f"from {-ndim} to {ndim - 1}."
        )
    return tuple(sorted({int(axis) % ndim for axis in listed}))


def broadcastable(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """The array with leading 1s added up to the rank of `shape`, to which it must broadcast."""
    result = array(name, value)
    padded = (1,) * (len(shape) - result.ndim) + result.shape
    if len(padded) > len(shape) or any(n not in (1, m) for n, m in zip(padded, shape, strict=True)):
        raise ValueError(
            f"{name} has shape {result.shape}, which does not broadcast to {shape}. Give it a "
            f"dimension of size 1 wherever it is shared, as in {name}[..., None]."
        )
    return result.reshape(padded)


def is_exactly(value: Any, constant: float) -> bool:
    """Whether a scalar is known, while tracing, to equal the constant."""
    return not is_traced(value) and np.array_equal(value, constant)


def is_off(knob: ArrayLike | None, deterministic: ArrayLike) -> bool:
    """Whether it is known while tracing that nothing will be drawn, so that no key is needed."""
    return flag("deterministic", deterministic) is True or is_exactly(knob, 0)


def indices(name: str, value: Any, size: int, ignore: int | None = None) -> Array:
    """An int32 array whose values, if known, are in [0, size) or equal to `ignore`."""
    result = array(name, value)
    holds, fix = jnp.issubdtype(result.dtype, jnp.integer), f"Convert it with {name}.astype(int)."
    require_type(holds, f"{name} must hold integers", result, fix)
    if not any_traced(value):
        known = _known(value)
        if (bad := known[((known < 0) | (known >= size)) & (known != ignore)]).size:
            fix = "Count from 0, and mask or ignore padding."
            raise ValueError(f"{name} must be in [0, {size - 1}], got {bad[0]}. {fix}")
    if result.dtype.itemsize > 4:
        # A plain cast would wrap a huge index around, perhaps into the valid range.
        result = jnp.clip(result, np.iinfo(result.dtype).min and -(2**31), 2**31 - 1)
    return result.astype(np.int32)


def mask(name: str, value: ArrayLike, shape: tuple[int, ...]) -> tuple[Array, bool | Array]:
    """A boolean array at the rank of `shape`, and whether it is valid, for `poison`.

    An additive mask holds 0 where to look and a large negative number elsewhere, so read as
    booleans it would mean the opposite. It is refused if it is known, and invalid if it is traced.
    """
    result = broadcastable(name, value, shape)
    if result.dtype == bool:
        return result, True
    if any_traced(value):
        return result.astype(bool), ((result >= 0) & (result <= 1)).all()
    number(name, value, 0, 1, scalar=False)
    return result.astype(bool), True
