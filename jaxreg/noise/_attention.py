"""Dot-product attention with dropout on its weights."""

import dataclasses
import functools
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes, sharding
from jaxreg._core.sharding import AxisName
from jaxreg.noise._attention_padding import cleaned
from jaxreg.noise._attention_tiles import attend
from jaxreg.noise._attention_weights import Block, Form, Pairs


def _logits_shape(query: Array, key_: Array, value: Array) -> tuple[int, ...]:
    if (
        not 3 <= query.ndim == key_.ndim == value.ndim
        or (key_.shape[:-3], key_.shape[-1]) != (query.shape[:-3], query.shape[-1])
        or key_.shape[:-2] != value.shape[:-2]
        or any(x.shape[-2] == 0 or query.shape[-2] % x.shape[-2] != 0 for x in (key_, value))
        or query.shape[-1] == 0
    ):
        raise ValueError(
            f"query, key_ and value have shapes {query.shape}, {key_.shape} and {value.shape}. "
            "Each must be [*batch, length, heads, depth], with one batch, one depth for query and "
            "key_, one length for key_ and value, and numbers of heads that divide the query's."
        )
    return (*query.shape[:-3], query.shape[-2], query.shape[-3], key_.shape[-3])


def _window(window: Any, is_causal: bool) -> tuple[int | None, int | None]:
    sides = window if isinstance(window, tuple | list) and len(window) == 2 else (window, window)
    before, after = (n if n is None else min(checks.integer("window", n, 0), 2**30) for n in sides)
    return before, 0 if is_causal else after


def _integers(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    result = checks.broadcastable(name, value, shape)
    if not any(jnp.issubdtype(result.dtype, kind) for kind in (jnp.integer, jnp.bool)):
        raise TypeError(
            f"{name} must hold integers, got {checks.show(value)}. Convert it with "
            f"{name}.astype(int)."
        )
    return result


def _segments(ids: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    pair = ids if isinstance(ids, tuple) and len(ids) == 2 and np.ndim(ids[0]) else (ids, ids)
    query, key_ = (
        _integers("segment_ids", x, (*shape[:-3], length))
        for x, length in zip(pair, shape[-2:], strict=True)
    )
    return query[..., None, :, None], key_[..., None, None, :].astype(query.dtype)


def _attention(
    block: Block,
    scale: Array,
    offset: Array,
    *,
    form: Form,
    shared: bool,
    axis_name: AxisName,
    with_weights: bool,
) -> tuple[Array, Array | None]:
    """`block` comes with the lengths before the heads, and without the places and positions."""
    query, dtype, pairs = block.query, block.query.dtype, block.pairs
    key_, value = block.key_.astype(dtype), block.value.astype(dtype)

    # Only their type is read. Shards of a batch that share the mask must not be told apart by it.
    *batch, length, heads, _ = query.shape
    logits = jnp.zeros((*batch, heads, length, key_.shape[-3]), bool)
    if not shared and (axes := sharding.varying((query, key_, value, pairs))):
        logits = lax.pcast(logits, axes, to="varying")
    rows, columns = (sharding.positions(logits, a % logits.ndim).astype(np.int32) for a in (-2, -1))
    pairs = pairs._replace(places=(rows + offset[..., None, None, None], columns))
    if block.key is not None:
        spec = axis_name if isinstance(axis_name, jax.P) else jax.P(axis_name)
        axes = range(logits.ndim - 2) if shared else ()
        whole, positions = bits.positions(block.key, logits, axes, spec)
        form = dataclasses.replace(form, whole=tuple(whole))
        pairs = pairs._replace(positions=positions)

    block = cleaned(block._replace(key_=key_, value=value, pairs=pairs), form)
    query, key_, value = (x.swapaxes(-2, -3) for x in block[:3])
    query = (dtypes.widen(query) * scale.astype(dtypes.wide(dtype))).astype(dtype)
    return attend(block._replace(query=query, key_=key_, value=value), form, with_weights)


@functools.partial(jax.jit, static_argnames=("form", "shared", "axis_name", "with_weights"))
def _compiled(block: Block, *arrays: Array, **options: Any) -> tuple[Array, Array | None]:
    *batch, length, heads, _ = sharding.spec(block.query)
    layouts = (
        sharding.laid_out(block.query, *batch, length, heads),
        sharding.laid_out(block.query, *batch, heads, length) if options["with_weights"] else None,
    )
    return sharding.inferred(functools.partial(_attention, **options), layouts)(block, *arrays)


@jax.named_scope("dropout_attention")
def dropout_attention(
    key: Array | None,
    query: ArrayLike,
    key_: ArrayLike,
    value: ArrayLike,
    rate: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    is_causal: bool = False,
    scale: ArrayLike | None = None,
    soft_cap: ArrayLike | None = None,
    window: int | tuple[int | None, int | None] | None = None,
    segment_ids: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
    query_offset: ArrayLike = 0,
    broadcast_dropout: bool = False,
    precision: lax.PrecisionLike = None,
    einsums: tuple[Callable[..., Array], Callable[..., Array]] | None = None,
    return_weights: bool = False,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Any:
    """Attention with dropout on its weights, in memory linear in the length.

    Each head computes `dropout(softmax(scale * query @ key_.T + bias)) @ value`, as in Vaswani et
    al., "Attention Is All You Need", 2017, https://arxiv.org/abs/1706.03762. The logits and all
    sums are at least float32. Long inputs go a tile at a time, forward and backward, and tiles
    that `is_causal` or `window` masks are skipped. The dropout mask does not depend on the tiling.

    A NaN or infinity in a key or a value reaches only the queries that give it a weight, and one in
    a query reaches only its own row. So masked padding may hold anything.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        query: `[*batch, q_length, heads, depth]`.
        key_: `[*batch, k_length, key_heads, depth]`, where `key_heads` divides `heads`.
        value: `[*batch, k_length, key_heads, value_depth]`.
        rate: The probability of dropping a weight.
        bias: Added to the logits. Broadcasts to `[*batch, heads, q_length, k_length]`.
        mask: True where a query may attend; broadcasts like `bias`. The other weights are exactly
            0, and a query that may attend nowhere gives 0.
        is_causal: Also mask the keys at later positions than the query's.
        scale: The factor of the logits, by default `depth ** -0.5`.
        soft_cap: Bound the logits by `soft_cap * tanh(logits / soft_cap)`, before the bias.
        window: `(before, after)`, or one number for both: query `i` sees the keys from
            `i - before` to `i + after`, both included, as in `jax.nn.dot_product_attention`.
        segment_ids: Integers `[*batch, length]`, or a tuple of those of the queries and those of
            the keys. A query sees only the keys with its own id, which separates packed texts.
        query_offset: The position of the first query among the keys, for `is_causal` and `window`
            with a cache. An array broadcasts to `[*batch]`; only an int lets tiles be skipped.
        broadcast_dropout: Share one dropout mask across the batch and the heads.
        precision: Of the two matrix products.
        einsums: Two functions like `jnp.einsum` for the two products, such as quantized ones. Each
            is called once, so all the weights are held in memory.
        return_weights: Also return the softmax, before dropout, which holds it in memory.
        deterministic: Attend without dropout.
        axis_name: As in `dropout`; a `PartitionSpec` is that of `[*batch, heads]`.

    Returns:
        `[*batch, q_length, heads, value_depth]`, in the dtype of `query`. With `return_weights`,
        that and the weights `[*batch, heads, q_length, k_length]`, in at least float32.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> x = jnp.ones((2, 5, 4, 8))
    >>> jaxreg.dropout_attention(jax.random.key(0), x, x, x, 0.1, is_causal=True).shape
    (2, 5, 4, 8)
    """
    query = checks.floats("query", query, complex_ok=True)
    floats = functools.partial(checks.floats, complex_ok=jnp.iscomplexobj(query))
    key_, value = floats("key_", key_), floats("value", value)
    shape, valid = _logits_shape(query, key_, value), True
    rate = checks.probability("rate", rate)
    key = None if checks.is_off(rate, deterministic) else checks.key(key)
    rate = dtypes.real(rate, query.dtype) * jnp.where(deterministic, 0.0, 1.0)
    sharding.axis_size(axis_name)
    if bias is not None:
        bias = checks.broadcastable("bias", floats("bias", bias), shape)
    if mask is not None:
        given, padding = checks.array("mask", mask).shape, (*shape[:-3], shape[-1])
        if given == padding and len(given) == 2 and given[0] not in (1, shape[-2]):
            raise ValueError(
                f"mask has shape {given}, which does not broadcast to {shape}. If it marks the "
                "real keys of each example, pass mask[:, None, None, :]."
            )
        mask, valid = checks.mask("mask", mask, shape)
    if soft_cap is not None:
        soft_cap = checks.number("soft_cap", soft_cap, 0, above=True)
        soft_cap = dtypes.cast(soft_cap, dtypes.wide(query.dtype))
    if einsums is not None and not (
        isinstance(einsums, tuple) and [*map(callable, einsums)] == [True] * 2
    ):
        raise TypeError(
            f"einsums must be two functions like jnp.einsum, got {checks.show(einsums)}."
        )
    scale = query.shape[-1] ** -0.5 if scale is None else checks.number("scale", scale)
    segments = None if segment_ids is None else _segments(segment_ids, shape)
    offset = _integers("query_offset", query_offset, shape[:-3]).astype(np.int32)
    # One query has little to skip, and a known offset would compile each step of decoding anew.
    known = isinstance(query_offset, numbers.Integral) and shape[-2] != 1
    form = Form(
        _window(window, checks.boolean("is_causal", is_causal)),
        np.asarray(query_offset).item() if known else None,
        (),
        precision,
        einsums,
    )
    pairs = Pairs(bias, () if mask is None else (mask,), (), segments, None, None)
    # A user's einsums may be Flax modules, which cannot be called under a plain `jit`.
    output, weights = (_attention if einsums else _compiled)(
        Block(query, key_, value, pairs, soft_cap, key, rate, valid & ~jnp.isnan(rate)),
        jnp.asarray(scale),
        offset,
        form=form,
        shared=checks.boolean("broadcast_dropout", broadcast_dropout),
        axis_name=axis_name,
        with_weights=checks.boolean("return_weights", return_weights),
    )
    return (output, weights) if return_weights else output
