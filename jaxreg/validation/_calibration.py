"""Whether a classifier's confidence matches its accuracy, and the temperature that mends it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes, sharding
from jaxreg.losses import smoothed_cross_entropy

# The temperature is sought between 1 / _WIDEST and _WIDEST.
_WIDEST = 1000.0


class Bins(NamedTuple):
    """Three sums for each bin of confidence: its rows, their confidence and their right answers."""

    rows: Array
    confidence: Array
    right: Array

    @property
    def error(self) -> Array:
        return jnp.abs(self.right - self.confidence).sum() / jnp.maximum(self.rows.sum(), 1)


def calibration_error(
    logits: ArrayLike, labels: ArrayLike, *, num_bins: int = 15, ignore_index: int | None = None
) -> Array:
    """The expected calibration error: how far confidence is from accuracy, on average.

    The rows are sorted into bins of equal width by the probability of their likeliest class. The
    error is `sum(share * abs(accuracy - confidence))` over the bins.

    Guo et al., [On Calibration of Modern Neural Networks](https://arxiv.org/abs/1706.04599), 2017.

    Args:
        logits: `[..., classes]`. For probabilities, pass their logarithm.
        labels: Integers of shape `[...]`.
        num_bins: The number of bins.
        ignore_index: A label that marks padding.

    Returns:
        A number from 0 to 1, in at least float32. It is 0 if every row is padding.

    >>> import jax.numpy as jnp
    >>> from jaxreg import validation
    >>> logits = jnp.log(jnp.array([[0.9, 0.1], [0.9, 0.1]]))
    >>> print(f"{validation.calibration_error(logits, [0, 1]):.2f}")
    0.40
    """
    return binned(logits, labels, num_bins, ignore_index).error


def binned(logits: ArrayLike, labels: ArrayLike, num_bins: int, ignore_index: int | None) -> Bins:
    arrays = _checked(logits, labels, ignore_index)
    count = functools.partial(_binned, checks.integer("num_bins", num_bins))
    return sharding.inferred(count, sharding.laid_out(arrays[0]))(*arrays)


@functools.partial(jax.jit, static_argnums=0)
@jax.named_scope("calibration_error")
def _binned(num_bins: int, logits: Array, labels: Array, counts: Array) -> Bins:
    predicted = logits.argmax(-1)
    confidence = jnp.exp(-smoothed_cross_entropy(logits, predicted, 0.0, where=counts[..., None]))
    right = (predicted.astype(labels.dtype) == labels).astype(confidence.dtype)
    right = checks.poison(right, (labels >= 0) & (labels < logits.shape[-1]))
    # A bin includes its upper edge. Written so, NaN falls into the first bin and is not lost.
    edges = jnp.arange(1, num_bins, dtype=confidence.dtype) / num_bins
    bins = (confidence.reshape(-1, 1) > edges[None]).sum(1, np.int32, keepdims=True)
    inside = (bins == jnp.arange(num_bins, dtype=np.int32)[None]) & counts.reshape(-1, 1)
    values = jnp.ones_like(right), confidence, right
    return Bins(*(jnp.where(inside, value.reshape(-1, 1), 0).sum(0) for value in values))


def fit_temperature(
    logits: ArrayLike, labels: ArrayLike, *, ignore_index: int | None = None
) -> Array:
    """The temperature `t` for which `logits / t` has the least cross-entropy on held-out rows.

    This is temperature scaling. It changes no prediction's class. A temperature above 1 means that
    the model was too sure.

    Guo et al., [On Calibration of Modern Neural Networks](https://arxiv.org/abs/1706.04599), 2017.

    Args:
        logits: `[..., classes]`, on rows that the model was not trained on. A logit may be `-inf`.
        labels: Integers of shape `[...]`.
        ignore_index: A label that marks padding.

    Returns:
        A number from 0.001 to 1000, in at least float32. It is near the low end if every prediction
        is right, at the high end if they are no better than chance, and 1 if there is none.

    >>> import jax.numpy as jnp
    >>> from jaxreg import validation
    >>> logits = jnp.log(jnp.array([[0.9, 0.1]] * 4))
    >>> print(f"{validation.fit_temperature(logits, [0, 0, 0, 1]):.2f}")
    2.00
    """
    arrays = _checked(logits, labels, ignore_index)
    return sharding.inferred(_fit_temperature, sharding.laid_out(arrays[0]))(*arrays)


@jax.jit
@jax.named_scope("fit_temperature")
def _fit_temperature(logits: Array, labels: Array, counts: Array) -> Array:
    possible = (logits != -jnp.inf) & counts[..., None]
    logits = jnp.where(possible, logits, 0)

    @jax.grad
    def slope(coldness: Array, logits: Array) -> Array:
        """The derivative of the loss in `coldness`, which is `1 / t`."""
        scaled = coldness * dtypes.widen(logits)
        return smoothed_cross_entropy(scaled, labels, 0.0, where=possible).sum()

    def halve(_: Any, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(bounds[0] * bounds[1])
        rises = slope(middle, lax.stop_gradient(logits)) >= 0
        return jnp.where(rises, bounds[0], middle), jnp.where(rises, middle, bounds[1])

    # The loss is convex in 1 / t, so its slope has one root, which bisection brackets.
    one = jnp.ones_like(logits, dtypes.wide(logits.dtype), ())
    low, high = lax.fori_loop(0, 16, halve, (one / _WIDEST, one * _WIDEST))
    # A Newton step doubles the digits, and gives the root its derivative in the logits.
    middle = jnp.sqrt(low * high)
    residual, curvature = jax.value_and_grad(slope)(middle, logits)
    step = residual / jnp.where(curvature > 0, curvature, 1)
    coldness = middle - jnp.where(jnp.abs(step) > high - low, 0, step)
    return jnp.where(counts.any(), 1 / coldness, 1)


@jax.jit
def _are_probabilities(x: Array) -> Array:
    """Whether the first rows sum to 1. It takes 8, since fewer logits might do so by chance."""
    x = dtypes.widen(x.reshape(-1, x.shape[-1])[:64])
    return (len(x) >= 8) & (x >= 0).all() & (jnp.abs(x.sum(-1) - 1) < 0.01).all()


def _checked(logits: Any, labels: Any, ignore_index: int | None) -> tuple[Array, Array, Array]:
    """The logits, the labels, and a mask of the rows that are not padding."""
    logits, given = checks.floats("logits", logits), checks.array("labels", labels)
    if not logits.ndim or logits.shape[-1] < 2 or given.shape != logits.shape[:-1]:
        raise ValueError(
            "logits must be [..., classes] with two or more classes, and labels [...], got shapes "
            f"{logits.shape} and {given.shape}. Stack a binary logit z as [0, z]."
        )
    if ignore_index is not None:
        ignore_index = checks.integer("ignore_index", ignore_index, -(2**31))
    mistaken = sharding.inferred(_are_probabilities, sharding.laid_out(logits))(logits)
    if not checks.is_traced(mistaken) and mistaken:
        raise ValueError("logits holds probabilities: its rows sum to 1. Pass their logarithm.")
    labels = checks.indices("labels", labels, logits.shape[-1], ignore_index)
    counts = jnp.ones_like(labels, bool) if ignore_index is None else labels != ignore_index
    # Traced probabilities cannot be refused, so they get a label out of range, which gives NaN.
    return logits, jnp.where(mistaken, -1, labels), counts
