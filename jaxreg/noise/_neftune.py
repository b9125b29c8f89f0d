"""NEFTune."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes, sharding
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import check_rank, kernel, switch


@kernel("axis_name")
def _add(key: Array, x: Array, alpha: Array, mask: Array, *, axis_name: AxisName) -> Array:
    shape, positions = bits.positions(key, x, (), axis_name)
    tokens = mask.sum(-1, np.int32, keepdims=True)
    if across := sharding.by_dimension(axis_name, x)[-2]:
        tokens = lax.psum(tokens, across)
    size = dtypes.real(jnp.maximum(tokens, 1), x.dtype) * dtypes.real(shape[-1], x.dtype)
    bound = jnp.where(mask, dtypes.real(alpha, x.dtype) * lax.rsqrt(size), 0)
    signed = lax.bitcast_convert_type(bits.words_of(key, shape, positions), np.int32)
    uniform = dtypes.real(signed, x.dtype) * 2.0**-31
    return (dtypes.widen(x) + bound[..., None] * uniform).astype(x.dtype)


@jax.named_scope("neftune")
def neftune(
    key: Array | None,
    x: ArrayLike,
    alpha: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Adds uniform noise to token embeddings: `x + U(-1, 1) * alpha / sqrt(length * features)`.

    It keeps a language model from overfitting the wording of a small set of instructions.

    Jain et al., [NEFTune: Noisy Embeddings Improve Instruction
    Finetuning](https://arxiv.org/abs/2310.05914), 2023.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: The embeddings, `[*batch, length, features]`.
        alpha: The size of the noise. The paper uses 5, 10 and 15.
        mask: True at real tokens. It broadcasts to `[*batch, length]`. Padding then gets no noise,
            and `length` is each sequence's own, so that padding does not weaken the noise.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> y = jaxreg.neftune(jax.random.key(0), jnp.zeros((8, 25, 100)), 5.0)
    >>> print(f"{abs(y).max():.2f}")
    0.10
    """
    x = checks.floats("x", x)
    check_rank(x, "[*batch, length, features]", 2)
    alpha = checks.number("alpha", alpha, 0)
    real, valid = checks.mask("mask", True if mask is None else mask, x.shape[:-1])
    # The tokens are counted along the mask, so it must have the whole length.
    real |= jnp.zeros((1,) * (x.ndim - 2) + x.shape[-2:-1], bool)

    def training(key: Array) -> Array:
        return _add(key, x, checks.poison(alpha, valid), real, axis_name=axis_name)

    return switch(key, alpha, deterministic, x, training)
