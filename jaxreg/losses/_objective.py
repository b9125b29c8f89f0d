"""Cross-entropy with its regularizers, for one block of logits."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks, dtypes
from jaxreg.losses._softmax import Classes, masked, statistics, times


class Knobs(NamedTuple):
    """The strength of each regularizer, or None if it is known to be 0."""

    smoothing: Any
    z_loss: Any
    entropy_bonus: Any

    @classmethod
    def checked(
        cls, smoothing: ArrayLike, z_loss: ArrayLike, entropy_bonus: ArrayLike = 0.0
    ) -> "Knobs":
        knobs = (
            checks.probability("smoothing", smoothing),
            checks.number("z_loss", z_loss, 0),
            checks.number("entropy_bonus", entropy_bonus, 0),
        )
        return cls(*(None if checks.is_exactly(knob, 0) else knob for knob in knobs))


def label_factor(classes: Classes, labels: Array, dtype: DTypeLike) -> Array:
    """1, or NaN in a row whose label is on no class. As a factor, NaN reaches the gradient too."""
    exists = jnp.ones((1,) * labels.ndim, bool) if classes.where is None else classes.where
    if jnp.issubdtype(labels.dtype, jnp.integer):
        valid = classes.pick(exists, labels) > 0
    else:
        valid = (exists | (labels == 0)).all(-1, keepdims=True)
    return checks.poison(jnp.ones((), dtype), masked(classes.counts, valid, True))


def objective(
    logits: Array,
    labels: Array,
    classes: Classes,
    knobs: Knobs,
    spread: str = "all",
    class_weights: Array | None = None,
) -> Array:
    """The loss of each row, `[..., 1]`: 0 for padding, and NaN for an impossible label.

    The target is `on * labels + off`. Its two parts are summed apart, so that integer labels need
    no one-hot array.
    """
    dtype = dtypes.wide(logits.dtype)
    ones = jnp.ones((1,) * logits.ndim, dtype)
    weights = ones if class_weights is None else class_weights.astype(dtype)
    if jnp.issubdtype(labels.dtype, jnp.integer):
        target, label_weight, mass = labels, classes.pick(weights, labels), 1
    else:
        labels = labels.astype(dtype)
        target, label_weight, mass = (
            masked(classes.where, labels) * weights,
            1,
            classes.mass(labels),
        )

    found = statistics(logits, classes, (target, None if class_weights is None else weights), None)
    labelled, everywhere = found.cross_entropies
    loss = label_weight * labelled
    if knobs.smoothing is not None:
        smoothing, count = dtypes.real(knobs.smoothing, dtype), classes.mass(ones)
        if spread == "all":
            on, off = 1 - smoothing, smoothing / jnp.maximum(count, 1)
        else:
            off = smoothing * (count > 1).astype(dtype) / jnp.maximum(count - 1, 1)
            on = 1 - off * count
        loss = times(on, loss) + times(off * mass, everywhere)
    if knobs.z_loss is not None:
        loss += dtypes.real(knobs.z_loss, dtype) * found.log_normalizer**2
    if knobs.entropy_bonus is not None:
        loss -= dtypes.real(knobs.entropy_bonus, dtype) * found.entropy
    return masked(classes.counts, loss * label_factor(classes, labels, dtype))
