"""The entropy of a categorical distribution, and its divergence from another."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.losses._logits import Axis, by_rows, class_axes, class_mask, classes_last
from jaxreg.losses._softmax import Classes, statistics


@jax.named_scope("entropy")
def entropy(logits: ArrayLike, *, where: ArrayLike | None = None, axis: Axis = -1) -> Array:
    """The entropy `-sum(p * log(p))` in nats, where `p = softmax(logits)`.

    Subtract a multiple from a loss for a policy's entropy bonus (Mnih et al., 2016,
    https://arxiv.org/abs/1602.01783) or a classifier's confidence penalty (Pereyra et al., 2017,
    https://arxiv.org/abs/1701.06548).

    Args:
        logits: `[..., classes]`. A logit may be `-inf`.
        where: True for the classes that exist. It broadcasts to `logits`, so a mask of shape
            `[..., 1]` marks the rows that are not padding.
        axis: The axis or axes that hold the classes.

    Returns:
        `[...]`, in at least float32. A row with no possible class gives 0.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(f"{jaxreg.entropy(jnp.array([-jnp.inf, 0, 0])):.4f}")
    0.6931
    """
    return _information(checks.floats("logits", logits), None, where, axis)


@jax.named_scope("kl_divergence")
def kl_divergence(
    logits: ArrayLike, reference: ArrayLike, *, where: ArrayLike | None = None, axis: Axis = -1
) -> Array:
    """The divergence `sum(p * log(p / q))`, with `p = softmax(logits)`, `q = softmax(reference)`.

    For distillation (Hinton et al., 2015, https://arxiv.org/abs/1503.02531), the teacher comes
    first. For a policy's penalty, the policy does. R-Drop (Liang et al., 2021,
    https://arxiv.org/abs/2106.14448) averages both orders. The gradient reaches both arguments.

    Args:
        logits: `[..., classes]`. A logit may be `-inf`.
        reference: Logits over the same classes. The other axes broadcast with those of `logits`.
        where: True for the classes that exist, as in `entropy`.
        axis: The axis or axes that hold the classes.

    Returns:
        `[...]` in nats, in at least float32. A row with no possible class gives 0, and one with a
        class that only `reference` rules out gives infinity.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(f"{jaxreg.kl_divergence(jnp.array([-jnp.inf, 0]), jnp.zeros(2)):.4f}")
    0.6931
    """
    logits, reference = checks.floats("logits", logits), checks.floats("reference", reference)
    axes = class_axes(axis, logits)
    sizes = zip(reversed(logits.shape), reversed(reference.shape), strict=False)
    fits = all(n == m or 1 in (n, m) for n, m in sizes)
    if not fits or any(reference.ndim < -i or reference.shape[i] != logits.shape[i] for i in axes):
        raise ValueError(
            f"reference has shape {reference.shape} and logits has shape {logits.shape}. Give both "
            "the same classes, and other axes that broadcast."
        )
    shape = jnp.broadcast_shapes(logits.shape, reference.shape)
    logits, reference = (jnp.broadcast_to(x, shape) for x in (logits, reference))
    return _information(logits, classes_last(reference, axes, shape), where, axes)


def _information(
    logits: Array, reference: Array | None, where: ArrayLike | None, axis: Axis
) -> Array:
    axes = class_axes(axis, logits)
    where, counts, valid = class_mask(where, logits.shape, axes)
    logits = classes_last(logits, axes, logits.shape)
    classes = Classes(logits.shape[-1], where, counts)
    return by_rows(_entropy_or_kl, logits, logits, reference, classes) * checks.poison(1.0, valid)


@jax.jit
def _entropy_or_kl(logits: Array, reference: Array | None, classes: Classes) -> Array:
    found = statistics(logits, classes, (), reference)
    return (found.entropy if found.kl is None else found.kl)[..., 0]
