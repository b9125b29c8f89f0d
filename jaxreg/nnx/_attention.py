"""Attention dropout for NNX."""

import functools

from flax import nnx

from jaxreg.noise._attention import flax_attention

attention_fn = functools.partial(flax_attention, nnx.Intermediate)
attention_fn.__doc__ = """`jaxreg.dropout_attention`, to pass to `flax.nnx.MultiHeadAttention`.

It obeys the layer's `dropout_rate`, `broadcast_dropout` and `deterministic`.
"""
