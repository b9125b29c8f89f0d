"""The maths of attention with dropout, for any block of queries against any block of keys."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core import bits, dtypes
from jaxreg.noise._common import gain


class Pairs(NamedTuple):
    """What is known of each pair of a query and a key. All broadcast to the logits, at their rank.

    `places`, `segments` and `broken` have one array for the queries and one for the keys. `broken`
    flags those that were not finite. `positions` are those of `bits.positions`.
    """

    bias: Array | None
    masks: tuple[Array, ...]
    places: tuple[Array, ...]
    segments: tuple[Array, Array] | None
    positions: list[Array | None] | None
    broken: tuple[Array, Array] | None


class Block(NamedTuple):
    """The operands, as `[*batch, heads, length, depth]`, with the query scaled.

    `valid` is False if a traced argument failed its check.
    """

    query: Array
    key_: Array
    value: Array
    pairs: Pairs
    soft_cap: Array | None
    key: Array | None
    rate: Array
    valid: Array


@dataclasses.dataclass(frozen=True)
class Form:
    """The options that shape the program.

    Attributes:
        window: How far a query sees before and after its own place. None is no limit.
        offset: The place of the first query among the keys, or None if it is an array.
        whole: The shape of the logits over all shards, which the dropout mask is drawn for.
        precision: Of the two products.
        einsums: The user's own two products, if any.
        axes: The last two axes of the key and the value: "kd" for length and depth, or "dk".
    """

    window: tuple[int | None, int | None]
    offset: int | None
    whole: tuple[int, ...]
    precision: Any
    einsums: tuple[Callable[..., Array], ...] | None
    axes: str = "kd"


class Sums(NamedTuple):
    """Each query's sums over keys of `exp(logit - peak)`: times the kept values, and alone."""

    values: Array
    total: Array
    peak: Array


def _grouped(a: Array, b: Array, spec: str, precision: Any, dtype: Any = None) -> Array:
    """The product of each head of `a` with the head of `b` that its group shares, with no copy."""
    *batch, heads, length, depth = a.shape
    # An axis of size 1 would keep XLA from choosing the order of the operands.
    lead = [n for n in b.shape[:-2] if n != 1]
    a = a.reshape(*lead, heads // b.shape[-3] * length, depth)
    b = b.reshape(*lead, *b.shape[-2:])
    result = jnp.einsum(spec, a, b, precision=precision, preferred_element_type=dtype)
    return result.reshape(*batch, heads, length, result.shape[-1])


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _product(a: Array, b: Array, spec: str, precision: Any) -> Array:
    """A wide result, whose gradient still multiplies narrow floats, as matrix units need."""
    return _grouped(a, b, spec, precision, dtypes.wide(a.dtype))


@_product.defjvp
def _product_jvp(spec: str, precision: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    narrow = functools.partial(_grouped, spec=spec, precision=precision)
    return _product(*primals, spec, precision), dtypes.widen(jax.jvp(narrow, primals, tangents)[1])


def _logits(block: Block, form: Form) -> Array:
    query, key_ = block.query, block.key_
    if form.einsums:
        key_ = jnp.repeat(key_, query.shape[-3] // key_.shape[-3], -3)
        operands = query.swapaxes(-2, -3), key_.swapaxes(-2, -3)
        logits = dtypes.widen(form.einsums[0]("...qhd,...khd->...hqk", *operands))
    else:
        logits = _product(query, key_, f"...qd,...{form.axes}->...qk", form.precision)
    if block.soft_cap is not None:
        logits = block.soft_cap * jnp.tanh(logits / block.soft_cap)
    return logits if block.pairs.bias is None else logits + block.pairs.bias.astype(logits.dtype)


def _mix(weights: Array, value: Array, form: Form) -> Array:
    weights = weights.astype(value.dtype)
    if not form.einsums:
        return _product(weights, value, f"...qk,...{form.axes}->...qd", form.precision)
    value = jnp.repeat(value, weights.shape[-3] // value.shape[-3], -3).swapaxes(-2, -3)
    return dtypes.widen(form.einsums[1]("...hqk,...khd->...qhd", weights, value)).swapaxes(-2, -3)


def masks(pairs: Pairs, form: Form) -> list[Array]:
    """A query sees the keys for which all of these are True."""
    (query, key_), (before, after), result = pairs.places, form.window, [*pairs.masks]
    if before is not None:
        result.append(key_ >= query - before)
    if after is not None:
        result.append(key_ <= query + after)
    if pairs.segments is not None:
        result.append(jnp.equal(*pairs.segments))
    return result


def bias_mask(pairs: Pairs) -> list[Array]:
    """False where the bias is so low that it leaves a weight of 0, as an additive mask does."""
    return [] if pairs.bias is None else [pairs.bias.real > -1000]


def _masked(logits: Array, pairs: Pairs, form: Form) -> Array:
    if pairs.broken is not None:
        # The largest float, as a row's peak, tells that the row is broken. Unlike NaN, it does not
        # reach the gradients of the other rows.
        broken = functools.reduce(jnp.logical_and, bias_mask(pairs), jnp.logical_or(*pairs.broken))
        logits = jnp.where(broken, jnp.finfo(logits.dtype).max, logits)
    if seen := masks(pairs, form):
        logits = jnp.where(functools.reduce(jnp.logical_and, seen), logits, -jnp.inf)
    return logits


def weigh(block: Block, form: Form, peak: Array | None = None) -> tuple[Sums, Array]:
    """The block's sums, and its weights before they are dropped and divided by their total.

    `peak` is each query's largest logit, by default over this block. It only prevents overflow
    and cancels in the softmax, so it has no derivative.
    """
    pairs = block.pairs
    logits = _masked(_logits(block, form), pairs, form)
    if peak is None:
        real = lax.stop_gradient(logits).real
        peak = real.max(-1, keepdims=True, initial=jnp.finfo(real.dtype).min)
    kept = weights = jnp.exp(logits - peak.astype(logits.dtype))
    if block.key is not None and pairs.positions is not None:
        words = bits.words_of(block.key, form.whole, pairs.positions)
        factor = gain(block.rate, weights.dtype).astype(weights.dtype)
        kept = jnp.where(bits.keep(words, block.rate), weights * factor, 0)
    return Sums(_mix(kept, block.value, form), weights.sum(-1, keepdims=True), peak), weights


def merge(a: Sums, b: Sums) -> Sums:
    """The sums over the keys of both."""
    peak = jnp.maximum(a.peak, b.peak)
    left, right = (jnp.exp(sums.peak - peak).astype(sums.total.dtype) for sums in (a, b))
    return Sums(left * a.values + right * b.values, left * a.total + right * b.total, peak)


def normalized(x: Array, sums: Sums, block: Block, otherwise: float = math.nan) -> Array:
    """`x / total`. A query that attends nowhere gives 0, and a broken one gives `otherwise`."""
    sound = block.valid & (sums.peak != jnp.finfo(sums.peak.dtype).max)
    return jnp.where(sound, x * (1 / jnp.where(sums.total == 0, 1, sums.total)), otherwise)
