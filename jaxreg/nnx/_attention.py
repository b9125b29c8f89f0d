"""Attention dropout for NNX."""

import functools

from flax import nnx

from jaxreg._layers.attention import flax_attention

attention_fn = functools.partial(flax_attention, nnx.Intermediate)
attention_fn.__doc__ = """`jaxreg.dropout_attention`, to pass to `flax.nnx.MultiHeadAttention`.

It obeys the layer's `dropout_rate`, `broadcast_dropout` and `deterministic`. Give `is_causal`,
`scale`, `soft_cap`, `window`, `segment_ids`, `query_offset` and `axis_name` through
`functools.partial`. Unlike a causal mask, `is_causal` also skips the work that it masks. In cached
decoding, the query stands at the last key that the layer's mask allows.

>>> import functools, jax.numpy as jnp, jaxreg.nnx
>>> from flax import nnx
>>> local = functools.partial(jaxreg.nnx.attention_fn, window=3)
>>> layer = nnx.MultiHeadAttention(2, 8, dropout_rate=0.1, attention_fn=local, rngs=nnx.Rngs(0))
>>> layer(jnp.ones((1, 6, 8)), is_causal=True, decode=False, deterministic=False).shape
(1, 6, 8)
"""
