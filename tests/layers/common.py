"""Random parameters from NumPy. Flax's initializers take longer to compile than most tests here."""

import jax
import jax.numpy as jnp
import numpy as np


def normal(key, shape, dtype=np.float32):
    """An initializer, whose values depend on the shape alone."""
    return jnp.asarray(np.random.default_rng(shape).normal(0, 0.3, shape).astype(dtype))


INIT = {"kernel_init": normal}
CELL_INIT = {"kernel_init": normal, "recurrent_kernel_init": normal}


def variables_of(model, *args, **kwargs):
    """What a Linen model's `init` returns, but with other values."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda key: model.init(key, *args, **kwargs), jax.random.key(0))
    return jax.tree.map(lambda a: rng.normal(0, 0.3, a.shape).astype(a.dtype), shapes)
