"""Folding a batch norm into the layer before it."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg.normalization._normalize import per_feature
from jaxreg.normalization._running import BatchStats, check_stats


@jax.named_scope("fold_batch_norm")
def fold_batch_norm(
    kernel: ArrayLike,
    kernel_bias: ArrayLike | None,
    stats: BatchStats,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    epsilon: ArrayLike = 1e-5,
) -> tuple[Array, Array]:
    """Merges a batch norm into the linear layer before it, so that inference need not run it.

    With `gain = scale / sqrt(var + epsilon)`, the new kernel is `kernel * gain` and the new bias is
    `(kernel_bias - mean) * gain + bias`. `linen.fold_batch_norm` and `nnx.fold_batch_norm` do
    this for a whole model.

    Jacob et al., [Quantization and Training of Neural Networks](https://arxiv.org/abs/1712.05877).

    Args:
        kernel: The kernel of a dense layer or a convolution, `[..., features]`.
        kernel_bias: That layer's bias, or None.
        stats: The norm's running statistics, `[features]`. For layers stacked for `scan`, every
            array has the same leading axes.
        scale: The norm's factor for each feature, or None.
        bias: The norm's offset for each feature, or None.
        epsilon: What the norm adds to the variance.

    Returns:
        The new kernel and bias, in the dtype of `kernel`.

    >>> import jax.numpy as jnp, jaxreg
    >>> stats = jaxreg.BatchStats(mean=jnp.array([1.0]), var=jnp.array([4.0]))
    >>> print(*jaxreg.fold_batch_norm([[6.0]], None, stats, epsilon=0))
    [[3.]] [-0.5]
    """
    kernel = checks.floats("kernel", kernel)
    checks.require_shape(kernel.ndim >= 2, "kernel must be [..., inputs, features]", kernel)
    stacked = jnp.ndim(stats.mean) - 1 if isinstance(stats, BatchStats) else 0
    shape = kernel.shape[: min(stacked, kernel.ndim - 2)] + kernel.shape[-1:]
    epsilon = dtypes.real(checks.number("epsilon", epsilon, 0), kernel.dtype)
    mean, var = (dtypes.real(value, kernel.dtype) for value in check_stats(stats, shape, "kernel"))

    def vector(name: str, value: ArrayLike | None, neutral: float) -> Array:
        given = per_feature(name, value, neutral, shape, "kernel", kernel)
        return checks.floats(name, given).astype(var.dtype)

    kernel_bias, bias = vector("kernel_bias", kernel_bias, 0), vector("bias", bias, 0)
    gain = vector("scale", scale, 1) * lax.rsqrt(var + epsilon)
    folded = dtypes.widen(kernel) * jnp.expand_dims(gain, range(len(shape) - 1, kernel.ndim - 1))
    return folded.astype(kernel.dtype), ((kernel_bias - mean) * gain + bias).astype(kernel.dtype)
