"""In Linen, `attention_fn` goes to `flax.linen.MultiHeadAttention`.

>>> import functools, flax.linen as nn, jax, jax.numpy as jnp, jaxreg
>>> causal = functools.partial(jaxreg.linen.attention_fn, is_causal=True, window=3)
>>> layer = nn.MultiHeadAttention(2, dropout_rate=0.1, deterministic=False, attention_fn=causal)
>>> y, variables = jax.jit(layer.init_with_output)(jax.random.key(0), jnp.ones((1, 6, 8)))
>>> y.shape
(1, 6, 8)
"""

import functools
import inspect

from jaxreg._layers.attention import flax_attention

attention_fn = functools.partial(flax_attention, "intermediates")
attention_fn.__doc__ = f"{inspect.getdoc(flax_attention)}\n\n{__doc__}"
