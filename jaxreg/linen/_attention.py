"""Attention dropout for Linen."""

import functools

from jaxreg._layers.attention import flax_attention

attention_fn = functools.partial(flax_attention, "intermediates")
attention_fn.__doc__ = """`jaxreg.dropout_attention`, to pass to `flax.linen.MultiHeadAttention`.

It obeys the layer's `dropout_rate`, `broadcast_dropout` and `deterministic`. Give `is_causal`,
`scale`, `soft_cap`, `window`, `segment_ids`, `query_offset` and `axis_name` through
`functools.partial`. Unlike a causal mask, `is_causal` also skips the work that it masks. In cached
decoding, the query stands at the last key that the layer's mask allows.

>>> import functools, flax.linen as nn, jax, jax.numpy as jnp, jaxreg.linen
>>> causal = functools.partial(jaxreg.linen.attention_fn, is_causal=True, window=3)
>>> layer = nn.MultiHeadAttention(2, dropout_rate=0.1, deterministic=False, attention_fn=causal)
>>> layer.init_with_output(jax.random.key(0), jnp.ones((1, 6, 8)))[0].shape
(1, 6, 8)
"""
