"""In NNX, `attention_fn` goes to `flax.nnx.MultiHeadAttention`.

>>> from flax import nnx
>>> import functools, jax.numpy as jnp, jaxreg
>>> local = functools.partial(jaxreg.nnx.attention_fn, window=3)
>>> layer = nnx.MultiHeadAttention(2, 8, dropout_rate=0.1, attention_fn=local, rngs=nnx.Rngs(0))
>>> layer(jnp.ones((1, 6, 8)), is_causal=True, decode=False, deterministic=False).shape
(1, 6, 8)
"""

import functools
import inspect

from flax import nnx

from jaxreg._layers.attention import flax_attention

attention_fn = functools.partial(flax_attention, nnx.Intermediate)
attention_fn.__doc__ = f"{inspect.getdoc(flax_attention)}\n\n{__doc__}"
