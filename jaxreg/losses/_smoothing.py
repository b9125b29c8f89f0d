"""Cross-entropy with label smoothing, over classes and for binary labels."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg.losses import _logits
from jaxreg.losses._objective import Knobs, objective
from jaxreg.losses._softmax import Classes, masked, times


@jax.named_scope("smoothed_cross_entropy")
def smoothed_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    smoothing: ArrayLike = 0.0,
    *,
    spread: Literal["all", "others"] = "all",
    z_loss: ArrayLike = 0.0,
    class_weights: ArrayLike | None = None,
    ignore_index: int | None = None,
    where: ArrayLike | None = None,
    axis: _logits.Axis = -1,
) -> Array:
    """Cross-entropy against the target `(1 - smoothing) * labels + smoothing / classes`.

    The loss of a row is `-sum(class_weights * target * log_softmax(logits))`, plus
    `z_loss * logsumexp(logits)**2`. Smoothing is from Szegedy et al., 2016,
    https://arxiv.org/abs/1512.00567, and z-loss from Chowdhery et al., 2022,
    https://arxiv.org/abs/2204.02311.

    Args:
        logits: `[..., classes]`.
        labels: Integers of shape `[...]`, or probabilities of the shape of `logits`. A label out
            of range is an error, or gives NaN if traced. One on a masked class gives NaN.
        smoothing: The probability that is moved off the label.
        spread: "all" shares it among all classes, the label too. "others" gives the label
            `1 - smoothing` and each other class `smoothing / (classes - 1)`.
        z_loss: The strength of the penalty that keeps the softmax's normalizer near 1.
        class_weights: `[classes]`, as PyTorch's `weight`.
        ignore_index: An integer label that marks padding.
        where: True for the classes that exist; the others get no probability and no smoothing.
            It broadcasts to `logits`, so a mask of shape `[..., 1]` marks rows.
        axis: The axis or axes that hold the classes.

    Returns:
        `[...]`, unreduced, in at least float32. A row is padding if its label is `ignore_index`,
        its soft label is all zeros, or `where` leaves it no class. It has loss 0 and gradient 0,
        whatever its logits.

    >>> import jax.numpy as jnp, jaxreg
    >>> logits, labels = jnp.array([[1.0, 2, 3], [3, 0, 0]]), jnp.array([2, -100])
    >>> print(jaxreg.smoothed_cross_entropy(logits, labels, 0.1, ignore_index=-100).round(3))
    [0.508 0.   ]
    """
    logits = checks.floats("logits", logits)
    axes, knobs = _logits.class_axes(axis, logits), Knobs.checked(smoothing, z_loss)
    checks.choice("spread", spread, ("all", "others"))
    shape, given = logits.shape, checks.array("labels", labels)
    where, counts, valid = _logits.class_mask(where, shape, axes)
    logits = _logits.classes_last(logits, axes, shape)
    rows, size = logits.shape[:-1], logits.shape[-1]

    is_float = jnp.issubdtype(given.dtype, jnp.floating)
    has_classes = size != 1 and all(given.ndim >= -i and given.shape[i] == shape[i] for i in axes)
    if given.shape == rows or (not is_float and _logits.broadcasts(given.shape, rows)):
        labels, counts = _logits.hard_labels(labels, rows, size, ignore_index, counts)
    elif not (has_classes and _logits.broadcasts(given.shape, shape)):
        raise ValueError(
            f"labels has shape {given.shape}, but logits of shape {shape} need indices of shape "
            f"{rows}, or probabilities over two or more classes."
        )
    elif ignore_index is not None:
        raise ValueError(
            f"ignore_index={ignore_index} needs integer labels. To ignore a row of soft labels, "
            "make it all zeros."
        )
    else:
        labels = _logits.classes_last(checks.broadcastable("labels", given, shape), axes, shape)
        labels = _probabilities(labels, counts)
        counts = labels.sum(-1, keepdims=True) != 0

    if class_weights is not None:
        class_weights = _logits.per_class("class_weights", class_weights, size)
        class_weights = checks.number("class_weights", class_weights, 0, scalar=False)
        class_weights = jnp.expand_dims(jnp.asarray(class_weights), range(len(rows)))
    arguments = logits, labels, Classes(size, where, counts), knobs, class_weights
    losses = _logits.by_rows(functools.partial(_smoothed, spread), logits, *arguments)
    return losses * checks.poison(1.0, valid)


def _probabilities(labels: Array, where: Array | None) -> Array:
    """Logits in the place of labels would show here. The slack is for rounding."""
    labels = masked(where, checks.floats("labels", dtypes.widen(labels)))
    if checks.is_traced(labels):
        return checks.poison(labels, abs(labels - 0.5) <= 0.51)
    return jnp.asarray(checks.number("labels", labels, 0, 1.01, scalar=False))


@functools.partial(jax.jit, static_argnums=0)
def _smoothed(
    spread: str, logits: Array, labels: Array, classes: Classes, knobs: Knobs, weights: Array | None
) -> Array:
    return objective(logits, labels, classes, knobs, spread, weights)[..., 0]


@jax.named_scope("smoothed_binary_cross_entropy")
def smoothed_binary_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    smoothing: ArrayLike = 0.0,
    *,
    positive_weight: ArrayLike = 1.0,
    where: ArrayLike | None = None,
) -> Array:
    """Sigmoid cross-entropy against the target `t = (1 - smoothing) * labels + smoothing / 2`.

    With `p = sigmoid(logits)`, the loss is `-positive_weight * t * log(p) - (1 - t) * log(1 - p)`.
    It is the smoothing of Szegedy et al., 2016, https://arxiv.org/abs/1512.00567, for two classes.

    Args:
        logits: Of any shape, with one logit for each decision.
        labels: Booleans, 0 and 1, or probabilities. They broadcast to `logits`.
        smoothing: How far the labels move towards 1/2.
        positive_weight: As PyTorch's `pos_weight`. It broadcasts to `logits`.
        where: False for padding, which has loss 0 and gradient 0. It broadcasts to `logits`.

    Returns:
        The shape of `logits`, unreduced, in at least float32.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(f"{jaxreg.smoothed_binary_cross_entropy(jnp.array(2.0), True, 0.1):.3f}")
    0.227
    """
    logits = checks.floats("logits", logits)
    smoothing = checks.probability("smoothing", smoothing)
    weight = checks.broadcastable("positive_weight", positive_weight, logits.shape)
    weight = checks.number("positive_weight", weight, 0, scalar=False)
    where, valid = (None, True) if where is None else checks.mask("where", where, logits.shape)
    labels = _probabilities(checks.broadcastable("labels", labels, logits.shape), where)
    return _binary(logits, labels, smoothing, weight, where) * checks.poison(1.0, valid)


@jax.jit
def _binary(
    logits: Array, labels: Array, smoothing: Array, weight: Array, where: Array | None
) -> Array:
    logits = masked(where, dtypes.widen(logits))
    labels, smoothing, weight = (x.astype(logits.dtype) for x in (labels, smoothing, weight))
    target = (1 - smoothing) * labels + smoothing / 2
    losses = times(weight * target, jax.nn.softplus(-logits))
    return masked(where, losses + times(1 - target, jax.nn.softplus(logits)))
