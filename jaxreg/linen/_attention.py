"""Attention dropout for Linen."""

import functools

from jaxreg.noise._attention import flax_attention

attention_fn = functools.partial(flax_attention, "intermediates")
attention_fn.__doc__ = """`jaxreg.dropout_attention`, to pass to `flax.linen.MultiHeadAttention`.

It obeys the layer's `dropout_rate`, `broadcast_dropout` and `deterministic`.
"""
