"""Dot-product attention with dropout on its weights."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import bits, checks, dtypes
from jaxreg._core.sharding import AxisName, axis_size
from jaxreg.noise._common import gain, is_off


def _check(query: Array, key: Array, value: Array) -> None:
    if (
        query.ndim < 3
        or key.shape[:-1] != value.shape[:-1]
        or (key.ndim, key.shape[:-3], key.shape[-1])
        != (query.ndim, query.shape[:-3], query.shape[-1])
        or query.shape[-2] % key.shape[-2]
    ):
        raise ValueError(
            f"query, key_ and value have shapes {query.shape}, {key.shape} and {value.shape}. Each "
            "must be [*batch, length, heads, depth], with one batch, one depth for query and key_, "
            "one length for key_ and value, and a number of key heads that divides the query's."
        )


def _repeat_heads(x: Array, heads: int) -> Array:
    if x.shape[-2] == heads:
        return x
    copies = jnp.stack([x] * (heads // x.shape[-2]), -2)
    return copies.reshape(*x.shape[:-2], heads, x.shape[-1])


def _attend(
    key: Array | None,
    query: Array,
    key_: Array,
    value: Array,
    rate: Array,
    bias: Array | None,
    mask: Array | None,
    *,
    is_causal: bool,
    broadcast_dropout: bool,
    axis_name: AxisName,
    precision: Any,
    with_weights: bool,
    einsums: tuple[Callable[..., Array], ...] = (),
) -> tuple[Array, Array | None]:
    dtype, wide = query.dtype, dtypes.wide(query.dtype)
    score, mix = (
        einsums
        or [functools.partial(jnp.einsum, precision=precision, preferred_element_type=wide)] * 2
    )
    key_, value = (_repeat_heads(x.astype(dtype), query.shape[-2]) for x in (key_, value))
    logits = score("...qhd,...khd->...hqk", query * query.shape[-1] ** -0.5, key_).astype(wide)
    if bias is not None:
        logits += bias.astype(wide)
    if is_causal:
        causal = jnp.expand_dims(jnp.tri(*logits.shape[-2:], dtype=bool), range(logits.ndim - 2))
        mask = causal if mask is None else mask & causal
    if mask is not None:
        logits = jnp.where(mask, logits, -jnp.inf)

    # The softmax's division and dropout's gain wait for the output, which is far smaller.
    peak = lax.stop_gradient(logits).max(-1, keepdims=True, initial=jnp.finfo(wide).min)
    unnormalized = jnp.exp(logits - peak)
    total = unnormalized.sum(-1, keepdims=True)
    factor = 1 / jnp.where(total == 0, 1, total)
    weights = (unnormalized * factor).astype(dtype) if with_weights else None
    if key is not None:
        shared = range(logits.ndim - 2) if broadcast_dropout else ()
        keep = bits.keep_like(key, logits, rate, shared, axis_name)
        unnormalized, factor = jnp.where(keep, unnormalized, 0), factor * gain(rate, wide)
    output = mix("...hqk,...khd->...qhd", unnormalized.astype(dtype), value).astype(wide)
    return (output * jnp.swapaxes(factor, -2, -3)).astype(dtype), weights


_compiled = jax.jit(
    _attend,
    static_argnames=("is_causal", "broadcast_dropout", "axis_name", "precision", "with_weights"),
)


@jax.named_scope("dropout_attention")
def _attention(
    key: Array | None,
    arrays: dict[str, ArrayLike],
    rate: ArrayLike,
    bias: ArrayLike | None,
    mask: ArrayLike | None,
    deterministic: ArrayLike,
    **options: Any,
) -> tuple[Array, Array | None]:
    query, key_, value = (checks.floats(name, x) for name, x in arrays.items())
    _check(query, key_, value)
    checks.probability("rate", rate)
    axis_size(options["axis_name"])
    options |= {
        name: checks.boolean(name, options[name]) for name in ("is_causal", "broadcast_dropout")
    }
    shape = (*query.shape[:-3], query.shape[-2], query.shape[-3], key_.shape[-3])
    if bias is not None:
        bias = checks.broadcastable("bias", checks.floats("bias", bias), shape)
    if mask is not None:
        mask = checks.mask("mask", mask, shape)[0]
    key = None if is_off(rate, deterministic) else checks.key(key)
    if checks.is_traced(deterministic):
        rate = jnp.where(deterministic, 0, rate)
    # A user's einsums may be Flax modules, which cannot be called under a plain `jit`.
    attend = _attend if "einsums" in options else _compiled
    return attend(key, query, key_, value, jnp.asarray(rate), bias, mask, **options)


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
    broadcast_dropout: bool = False,
    precision: lax.PrecisionLike = None,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """`dropout(softmax(query @ key_.T / sqrt(depth) + bias)) @ value`, for each head.

    Vaswani et al., "Attention Is All You Need", 2017. The softmax is taken in at least float32.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        query: `[*batch, q_length, heads, depth]`. The output has its dtype.
        key_: `[*batch, k_length, key_heads, depth]`, where `key_heads` divides `heads`.
        value: `[*batch, k_length, key_heads, value_depth]`.
        rate: The probability of dropping a weight.
        bias: Added to the logits. Broadcasts to `[*batch, heads, q_length, k_length]`.
        mask: True where a query may attend; broadcasts like `bias`. The other weights are exactly
            0, and a query that may attend nowhere gives 0.
        is_causal: Also mask the keys at later positions than the query's.
        broadcast_dropout: Share one dropout mask across the batch and the heads.
        precision: Of the two matrix products.
        deterministic: Attend without dropout.
        axis_name: As in `dropout`; a `PartitionSpec` is that of `[*batch, heads]`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> x = jnp.ones((2, 5, 4, 8))
    >>> jaxreg.dropout_attention(jax.random.key(0), x, x, x, 0.1, is_causal=True).shape
    (2, 5, 4, 8)
    """
    return _attention(
        key,
        {"query": query, "key_": key_, "value": value},
        rate,
        bias,
        mask,
        deterministic,
        is_causal=is_causal,
        broadcast_dropout=broadcast_dropout,
        axis_name=axis_name,
        precision=precision,
        with_weights=False,
    )[0]


def flax_attention(
    collection: Any,
    query: Array,
    key: Array,
    value: Array,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    broadcast_dropout: bool = True,
    dropout_rng: Array | None = None,
    dropout_rate: ArrayLike = 0.0,
    deterministic: ArrayLike = False,
    dtype: DTypeLike | None = None,
    precision: lax.PrecisionLike = None,
    module: Any = None,
    is_causal: bool = False,
    axis_name: AxisName = None,
    qk_attn_weights_einsum: Callable[..., Array] | None = None,
    attn_weights_value_einsum: Callable[..., Array] | None = None,
) -> Array:
    """`dropout_attention` under the keywords that Flax's layers pass to an `attention_fn`.

    Linen passes only those that the signature names. `module` sows the weights in `collection`.
    """
    query, key, value = map(checks.floats, ("query", "key", "value"), (query, key, value))
    dtype = checks.dtype("dtype", dtype or jnp.result_type(query, key, value))
    checks.probability("dropout_rate", dropout_rate)
    if not is_off(dropout_rate, deterministic):
        checks.key(dropout_rng, "dropout_rng")
    einsums = qk_attn_weights_einsum, attn_weights_value_einsum
    output, weights = _attention(
        dropout_rng,
        {"query": query.astype(dtype), "key": key, "value": value},
        dropout_rate,
        bias,
        mask,
        deterministic,
        is_causal=is_causal,
        broadcast_dropout=broadcast_dropout,
        axis_name=axis_name,
        precision=precision,
        with_weights=module is not None,
        **({"einsums": tuple(f or jnp.einsum for f in einsums)} if any(einsums) else {}),
    )
    if module is not None:
        module.sow(collection, "attention_weights", weights)
    return output
