"""`dropout_attention` under the keywords that Flax's layers pass to an `attention_fn`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.noise import dropout_attention


def _with_batch(arrays: list[Array], others: list[Any]) -> list[Array]:
    """Broadcasts the arrays to one batch, since Flax lets a mask or a bias have a larger one."""
    try:
        batch = jnp.broadcast_shapes(*(x.shape[:-3] for x in (*arrays, *others) if x is not None))
    except ValueError:
        return arrays  # `dropout_attention` names the one that does not fit.
    return [jnp.broadcast_to(x, (*batch, *x.shape[-3:])) for x in arrays]


def _last_allowed(mask: Array, keys: int) -> Array:
    """The last key that the mask allows. In cached decoding, that is the query's own position."""
    allowed = lax.broadcast_to_rank(mask != 0, max(mask.ndim, 3)).any((-3, -2))
    return keys - 1 - allowed[..., ::-1].argmax(-1)


# Each API binds `collection`, in which its modules sow. Every other keyword is spelled out, because
# Linen passes only those that the signature names.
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
    *,
    force_fp32_for_softmax: bool = False,
    einsum_dot_general: Callable[..., Array] | None = None,
    promote_dtype: Callable[..., Any] | None = None,
    scale: ArrayLike | None = None,
    soft_cap: ArrayLike | None = None,
    window: int | tuple[int | None, int | None] | None = None,
    segment_ids: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
    query_offset: ArrayLike | None = None,
) -> Array:
    """Attention with dropout for Flax's layers: `dropout(softmax(scale * q @ k.T + bias)) @ v`.

    This is `jaxreg.dropout_attention` under Flax's keywords. The layer passes most of them, so its
    own `dropout_rate`, `broadcast_dropout` and `deterministic` hold. Give `is_causal`, `axis_name`
    and the last five through `functools.partial`.

    Vaswani et al., [Attention Is All You Need](https://arxiv.org/abs/1706.03762), 2017.

    Args:
        query: `[*batch, q_length, heads, depth]`.
        key: `[*batch, k_length, key_heads, depth]`, where `key_heads` divides `heads`.
        value: `[*batch, k_length, key_heads, value_depth]`.
        bias: Added to the logits. It broadcasts to `[*batch, heads, q_length, k_length]`.
        mask: True where a query may attend to a key. It broadcasts as `bias` does.
        broadcast_dropout: Share one dropout mask across the batch and the heads.
        dropout_rng: A PRNG key. It may be None if nothing is dropped.
        dropout_rate: The probability of dropping an attention weight.
        deterministic: Drop nothing, as at test time.
        dtype: The dtype that the inputs are converted to, and that of the output.
        precision: The precision of the two matrix products.
        module: A layer in which to sow the attention weights, or None.
        is_causal: Hide later keys. Unlike a causal mask, this also skips the work that it hides.
        axis_name: As in `jaxreg.dropout_attention`.
        qk_attn_weights_einsum: Replaces `jnp.einsum` in the product of queries and keys.
        attn_weights_value_einsum: Replaces `jnp.einsum` in the product of weights and values.
        force_fp32_for_softmax: Sow the weights in float32. The softmax is never narrower anyway.
        einsum_dot_general: Replaces `lax.dot_general` in both products.
        promote_dtype: Converts the three inputs, as NNX's layers do.
        scale: Multiplies the logits. By default it is `1 / sqrt(depth)`.
        soft_cap: Limits the logits to `soft_cap * tanh(logits / soft_cap)`.
        window: How far a query may look, as in `jaxreg.dropout_attention`.
        segment_ids: The document of each token. A query attends only within its own.
        query_offset: The position of the first query among the keys. In cached decoding it is by
            default that of the last key that the layer's mask allows, and otherwise 0.

    Returns:
        The weighted values, `[*batch, q_length, heads, value_depth]`.
    """
    arrays = [*map(checks.array, ("query", "key", "value"), (query, key, value))]
    if promote_dtype is not None:
        checks.function("promote_dtype", promote_dtype, "arrays, dtype")
        arrays, dtype = promote_dtype(tuple(arrays), dtype=dtype), None
    dtype = checks.dtype("dtype", jnp.result_type(*arrays, float) if dtype is None else dtype)
    wide_weights = checks.boolean("force_fp32_for_softmax", force_fp32_for_softmax)
    checks.probability("dropout_rate", dropout_rate)
    if not checks.is_off(dropout_rate, deterministic):
        checks.key(dropout_rng, "dropout_rng")
    if bias is not None:
        bias = checks.array("bias", bias)
        bias = bias.astype(float) if jnp.issubdtype(bias.dtype, jnp.integer) else bias
    if mask is not None:
        # `make_attention_mask` multiplies its inputs, so with token ids it gives numbers above 1.
        with jax.ensure_compile_time_eval():
            mask = checks.array("mask", mask)
            mask = mask if mask.dtype == bool else jnp.minimum(mask, 1)
    query, key, value = _with_batch([x.astype(dtype) for x in arrays], [bias, mask])
    if query_offset is None and mask is not None and query.shape[-3:-2] == (1,):
        query_offset = _last_allowed(mask, key.shape[-3])

    einsums = qk_attn_weights_einsum, attn_weights_value_einsum
    plain = functools.partial(jnp.einsum, precision=precision)
    if einsum_dot_general is not None:
        checks.function("einsum_dot_general", einsum_dot_general, "lhs, rhs, dimension_numbers")
        plain = functools.partial(plain, _dot_general=einsum_dot_general)
    own = any(einsums) or einsum_dot_general
    result = dropout_attention(
        dropout_rng,
        query,
        key,
        value,
        dropout_rate,
        bias=bias,
        mask=mask,
        is_causal=is_causal,
        scale=scale,
        soft_cap=soft_cap,
        window=window,
        segment_ids=segment_ids,
        query_offset=0 if query_offset is None else query_offset,
        broadcast_dropout=broadcast_dropout,
        precision=precision,
        einsums=(einsums[0] or plain, einsums[1] or plain) if own else None,
        return_weights=module is not None,
        deterministic=deterministic,
        axis_name=axis_name,
    )
    if module is None:
        return result
    module.sow(
        collection, "attention_weights", result[1].astype(jnp.float32 if wide_weights else dtype)
    )
    return result[0]
