"""Keeps NaN and infinity in the padding of attention's operands away from the other rows.

A weight of 0 does not stop a NaN in a matrix product, so such values are replaced by 0 beforehand.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core import dtypes
from jaxreg.noise._attention_weights import Block, Form, bias_mask, masks


@jax.custom_jvp
def _zeroed(x: Array, where: Array) -> Array:
    """No output moves with the zeroed values, so the gradient needs no pass that zeroes them."""
    return jnp.where(where, 0, x)


_zeroed.defjvp(lambda primals, tangents: (_zeroed(*primals), tangents[0]))


def _scanned(x: Array, heads: int) -> tuple[Array, Array]:
    """`x` with 0 in each row that is not finite, and flags for those, `[..., heads, length, 1]`."""
    broken = ~jnp.isfinite(dtypes.widen(x).sum(-1, keepdims=True))
    return _zeroed(x, broken), jnp.repeat(broken.swapaxes(-2, -3), heads // x.shape[-2], -3)


def cleaned(block: Block, form: Form) -> Block:
    """The block, whose operands are `[*batch, length, heads, depth]`, made safe to multiply."""
    heads, pairs, operands = block.query.shape[-2], block.pairs, (block.key_, block.value)
    query, broken_query = _scanned(block.query, heads)
    seen = masks(pairs, form) + bias_mask(pairs)
    if all(m.shape[-2] == 1 and m.shape[-3] in (1, x.shape[-2]) for m in seen for x in operands):
        # All queries see the same keys, as in decoding. A NaN that one sees may reach them all, so
        # the keys and values, which may be a long cache, need no scan.
        broken_key = jnp.zeros((1,) * query.ndim, bool)
        if seen:
            hidden = ~jnp.moveaxis(functools.reduce(jnp.logical_and, seen), -1, -3)
            operands = [jnp.where(hidden & ~jnp.isfinite(x), 0, x) for x in operands]
    else:
        operands, flags = zip(*(_scanned(x, heads) for x in operands), strict=True)
        broken_key = jnp.logical_or(*flags).mT
    pairs = pairs._replace(broken=(broken_query, broken_key))
    return block._replace(query=query, key_=operands[0], value=operands[1], pairs=pairs)
