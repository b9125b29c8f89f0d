"""Cross-entropy with label smoothing, in closed form: no one-hot array is built."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg._core.cpu import alias, centered, row_sums
from jaxreg.losses._logits import check_logits, masked, peak


class _Target(NamedTuple):
    """The distribution `on * labels + off`, on the classes in `where` and rows in `counts`."""

    labels: Array
    on: Array
    off: Array
    where: Array | None
    counts: Array | None

    @property
    def is_soft(self) -> bool:
        return jnp.issubdtype(self.labels.dtype, jnp.floating)


def _times(weight: Array, value: Array) -> Array:
    """A product in which 0 beats an infinite logit."""
    return weight * jnp.where((weight == 0) & jnp.isinf(value), 0, value)


def _pick(x: Array, labels: Array) -> Array:
    """`x[..., label]` for each row, however the classes are sharded."""
    sharding = jax.typeof(x).sharding
    take: Callable[..., Array] = functools.partial(jnp.take_along_axis, axis=-1, mode="clip")
    if any(sharding.spec):
        rows = sharding.update(spec=PartitionSpec(*sharding.spec[:-1], None))
        take = jax.sharding.auto_axes(take, out_sharding=rows)  # pyright: ignore[reportAssignmentType]
    return take(x + jnp.zeros_like(labels, x.dtype), labels)


def _odds(logits: Array, largest: Array, where: Array | None, copy: int) -> Array:
    return jnp.exp(masked(where, centered(logits, largest, copy), -jnp.inf))


def _terms(logits: Array, target: _Target, keep_odds: bool = False) -> tuple[Array, ...]:
    """The peak, the log-normalizer, and `-log p` summed with the labels and over all classes."""
    labels, where = target.labels, target.where
    largest = peak(logits, where)
    if keep_odds or where is not None:
        total = _odds(logits, largest, where, 1).sum(-1, keepdims=True)
    else:
        total = row_sums(lambda x, top: _odds(x, top, None, 1), logits, largest)
    normalizer = jnp.log(jnp.where(total == 0, 1, total))
    summed = masked(where, alias(logits, 2).astype(largest.dtype), 0).sum(-1, keepdims=True)
    classes = _classes(logits, where)
    everywhere = classes * normalizer + (classes * largest - summed)
    if target.is_soft:
        labelled = _times(labels, normalizer - centered(logits, largest, 4)).sum(-1, keepdims=True)
    else:
        labelled = normalizer - (_pick(logits, labels).astype(largest.dtype) - largest)
    return largest, normalizer, labelled, everywhere


def _classes(logits: Array, where: Array | None) -> Array:
    dtype = dtypes.wide(logits.dtype)
    if where is None:
        return jnp.asarray(logits.shape[-1], dtype)
    return where.sum(-1, np.int32, keepdims=True).astype(dtype) * (
        logits.shape[-1] // where.shape[-1]
    )


def _combine(target: _Target, labelled: Array, everywhere: Array) -> Array:
    return masked(target.counts, _times(target.on, labelled) + _times(target.off, everywhere), 0)


@jax.custom_jvp
def _loss(logits: Array, target: _Target) -> Array:
    return _combine(target, *_terms(logits, target)[2:])


@functools.partial(_loss.defjvp, symbolic_zeros=True)
def _loss_jvp(
    primals: tuple[Array, _Target], tangents: tuple[Array, _Target]
) -> tuple[Array, Array]:
    (logits, target), (dlogits, dtarget) = primals, tangents
    # The sum's exponentials can wait in the gradient's own buffer, unless that is narrower.
    keep_odds = logits.dtype == target.on.dtype
    largest, normalizer, labelled, everywhere = _terms(logits, target, keep_odds)
    loss, where = _combine(target, labelled, everywhere), target.where

    def moves(tangent: Array) -> bool:
        return not isinstance(tangent, jax.custom_derivatives.SymbolicZero)

    def finite(x: Array) -> Array:
        return jnp.where(jnp.isfinite(x), x, 0)

    tangent = jnp.zeros_like(loss)
    if moves(dlogits):
        if target.is_soft:
            labels, mass = target.labels, target.labels.sum(-1, keepdims=True)
        else:
            classes = lax.broadcasted_iota(
                np.int32, (1,) * (logits.ndim - 1) + logits.shape[-1:], logits.ndim - 1
            )
            labels, mass = (classes == target.labels).astype(loss.dtype), 1
        mass = target.on * mass + target.off * _classes(logits, where)
        odds = _odds(logits, largest, where, 1 if keep_odds else 3)
        gradient = odds * (mass * jnp.exp(-normalizer)) - (target.on * labels + target.off)
        gradient = masked(target.counts, masked(where, gradient, 0), 0)
        tangent += (gradient * dlogits.astype(loss.dtype)).sum(-1, keepdims=True)
    for weight, term in ((dtarget.on, labelled), (dtarget.off, everywhere)):
        if moves(weight):
            tangent += weight * finite(masked(target.counts, term, 0))
    if target.is_soft and moves(dtarget.labels):
        log_p = masked(where, centered(logits, largest, 5) - normalizer, 0)
        tangent -= target.on * (finite(log_p) * dtarget.labels).sum(-1, keepdims=True)
    return loss, tangent


@functools.partial(jax.jit, static_argnames=("spread", "ignore_index"))
def _smoothed(
    logits: Array,
    labels: Array,
    smoothing: Array,
    where: Array | None,
    *,
    spread: str,
    ignore_index: int | None,
) -> Array:
    wide = dtypes.wide(logits.dtype)
    classes, smoothing = _classes(logits, where), smoothing.astype(wide)
    if spread == "all":
        off = smoothing / jnp.maximum(classes, 1)
        on = 1 - smoothing
    else:
        off = jnp.where(classes > 1, smoothing / jnp.maximum(classes - 1, 1), 0)
        on = 1 - off * classes
    counts = None
    if jnp.issubdtype(labels.dtype, jnp.floating):
        labels = labels.astype(wide)
        if where is not None:
            on *= jnp.where((~where & (labels != 0)).any(-1, keepdims=True), jnp.nan, 1)
        labels = masked(where, labels, 0)
        # Scaling the floor by the labels' mass gives a padding row of zeros no loss.
        off *= labels.sum(-1, keepdims=True)
    else:
        labels = labels[..., None]
        valid = (labels >= 0) & (labels < logits.shape[-1])
        if where is not None:
            valid &= _pick((where | jnp.zeros_like(logits, bool)).astype(np.int8), labels) > 0
        # An impossible label shows as NaN, in the gradient too.
        on = on * jnp.where(valid, 1, jnp.nan)
        if ignore_index is not None:
            counts = labels != ignore_index
            on = jnp.where(counts, on, 0)
    return _loss(logits, _Target(labels, on, off, where, counts))[..., 0]


@jax.named_scope("smoothed_cross_entropy")
def smoothed_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    smoothing: ArrayLike,
    *,
    spread: Literal["all", "others"] = "all",
    ignore_index: int | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """Cross-entropy against `(1 - smoothing) * labels + smoothing / classes`.

    Szegedy et al., "Rethinking the Inception Architecture for Computer Vision", 2016.

    Args:
        logits: `[..., classes]`.
        labels: Integers of shape `[...]`, or probabilities of the shape of `logits`. A label out
            of range is an error, or gives NaN if traced. One on a masked class gives NaN.
        smoothing: The probability that is moved off the label.
        spread: "all" shares it among all classes, the label too. "others" gives the label
            `1 - smoothing` and each other class `smoothing / (classes - 1)`.
        ignore_index: An integer label whose rows have loss 0 and gradient 0.
        where: True for the classes that exist; the others get no probability and no smoothing.
            Broadcasts to `logits`.

    Returns:
        `[...]`, unreduced, in at least float32.

    >>> import jax.numpy as jnp, jaxreg
    >>> logits, labels = jnp.array([[1.0, 2, 3], [3, 0, 0]]), jnp.array([2, -100])
    >>> print(jaxreg.smoothed_cross_entropy(logits, labels, 0.1, ignore_index=-100).round(3))
    [0.508 0.   ]
    """
    logits, where = check_logits(logits, where)
    checks.probability("smoothing", smoothing)
    checks.choice("spread", spread, ("all", "others"))
    if ignore_index is not None:
        ignore_index = checks.integer("ignore_index", ignore_index, -(2**31))
    given = checks.array("labels", labels)
    if given.shape == logits.shape[:-1]:
        given = checks.indices("labels", labels, logits.shape[-1], ignore_index)
    elif given.shape != logits.shape or logits.shape[-1] == 1:
        raise ValueError(
            f"labels has shape {given.shape}, but logits of shape {logits.shape} need indices "
            f"of shape {logits.shape[:-1]}, or probabilities over two or more classes."
        )
    elif ignore_index is not None:
        raise ValueError(
            f"ignore_index={ignore_index} needs integer labels. To ignore a row of soft labels, "
            "make it all zeros."
        )
    else:
        given = given.astype(dtypes.wide(given.dtype))
        # Logits in the place of labels would show here. The slack is for rounding.
        checks.number("labels", given, 0, 1.01, scalar=False)
    return _smoothed(logits, given, smoothing, where, spread=spread, ignore_index=ignore_index)
