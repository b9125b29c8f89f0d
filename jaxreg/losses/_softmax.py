"""The softmax maths of every loss: sums over the classes, and their derivatives in closed form.

Differentiating the sums as they are written would keep float32 arrays of the logits' size for the
backward pass. The closed forms need only the logits and a few numbers for each row.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from jax.custom_derivatives import SymbolicZero

from jaxreg._core import cpu, dtypes

# The name under which `jax.checkpoint` can keep the few numbers that each row comes down to.
SUMS = "softmax_sums"
# A GPU takes all sums of a row this short in one kernel, unless a gather comes between them.
_ONE_KERNEL = 16_384


def masked(where: Array | None, x: Array, fill: float = 0) -> Array:
    """`x`, with `fill` outside the mask."""
    return x if where is None else jnp.where(where, x, fill)


def times(weight: Array, value: Array) -> Array:
    """A product in which a weight of 0 beats an infinite value."""
    return weight * jnp.where((weight == 0) & jnp.isinf(value), 0, value)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Classes:
    """The last axis of the logits. Each method keeps that axis, with a length of 1.

    Attributes:
        size: Its length on this shard.
        where: True for the classes that exist, at the rank of the logits.
        counts: False for the rows that are padding, whose logits may be anything. `[..., 1]`.
        shards: The axes of an enclosing `shard_map` that split the classes.
    """

    size: int = dataclasses.field(metadata={"static": True})
    where: Array | None = None
    counts: Array | None = None
    shards: tuple[Hashable, ...] = dataclasses.field(default=(), metadata={"static": True})

    def sum(self, factors: Sequence[Callable[..., Array]], logits: Array, *operands: Any) -> Array:
        """The sum of the product of each elementwise `factor(logits, where, *operands)`."""
        sums = cpu.row_sum(factors, logits, self.where, *operands)
        return checkpoint_name(lax.psum(sums, self.shards), SUMS)

    def mass(self, weights: Array) -> Array:
        """The sum, over the classes that exist, of weights that broadcast to the logits."""
        weights = masked(self.where, weights)
        repeats = jnp.asarray(self.size // weights.shape[-1], weights.dtype)
        return lax.psum(weights.sum(-1, keepdims=True) * repeats, self.shards)

    def pick(self, x: Array, labels: Array) -> Array:
        """`x[..., label]` in at least float32, and 0 for a label out of range."""
        labels = self._local(labels)
        picked = dtypes.widen(jnp.take_along_axis(x, labels, -1, mode="clip"))
        return lax.psum(masked((labels >= 0) & (labels < self.size), picked), self.shards)

    def is_label(self, labels: Array) -> Array:
        """The labels as a one-hot mask, at the shape of the logits."""
        shape = (*labels.shape[:-1], self.size)
        return lax.broadcasted_iota(np.int32, shape, labels.ndim - 1) == self._local(labels)

    def _local(self, labels: Array) -> Array:
        return labels - lax.axis_index(self.shards) * self.size if self.shards else labels


class Statistics(NamedTuple):
    """Values of shape `[..., 1]`, with `p = softmax(logits)` and `q = softmax(reference)`.

    All are 0 for padding.

    Attributes:
        log_normalizer: `logsumexp(logits)`.
        entropy: `-sum(p * log(p))`.
        cross_entropies: `-sum(target * log(p))` for each target.
        kl: `sum(p * log(p / q))`, if there is a reference.
    """

    log_normalizer: Array
    entropy: Array
    cross_entropies: tuple[Array, ...]
    kl: Array | None


class _Softmax(NamedTuple):
    """The distribution `log(p) = logits - peak - log_sum`, with each row's largest logit `peak`."""

    logits: Array
    where: Array | None
    peak: Array
    log_sum: Array

    def log_p(self) -> Array:
        return _shifted(self.logits, self.where, self.peak) - self.log_sum


def _shifted(logits: Array, where: Array | None, peak: Array) -> Array:
    return masked(where, dtypes.widen(logits) - peak, -jnp.inf)


def _weighted(p: Array, log_ratio: Array) -> Array:
    """`p * log_ratio`, where a class with no probability adds nothing."""
    return p * jnp.where(p == 0, 0, log_ratio)


# The terms of the sums. None needs a `log_sum`, so an accelerator takes them all in one pass.


def _odds(logits: Array, where: Array | None, peak: Array) -> Array:
    return jnp.exp(_shifted(logits, where, peak))


def _log_odds(logits: Array, where: Array | None, peak: Array) -> Array:
    """These are kept finite, so that odds of 0 cancel them."""
    return jnp.maximum(_shifted(logits, where, peak), jnp.finfo(peak.dtype).min)


def _kl_term(logits: Array, where: Array | None, peak: Array, other: Array, top: Array) -> Array:
    shifted = _shifted(logits, where, peak)
    return _weighted(jnp.exp(shifted), shifted - _shifted(other, where, top))


def _target_term(logits: Array, where: Array | None, peak: Array, target: Array) -> Array:
    return masked(where, times(target, dtypes.widen(logits) - peak))


def _logit(logits: Array, where: Array | None) -> Array:
    return masked(where, dtypes.widen(logits))


def _softmax(logits: Array, classes: Classes) -> _Softmax:
    # A row with no possible class gets a finite peak too.
    lowest = np.array(jnp.finfo(logits.dtype).min, logits.dtype)
    possible = masked(classes.where, lax.stop_gradient(logits), -jnp.inf)
    peak = lax.reduce(possible, lowest, lax.max, (logits.ndim - 1,))[..., None]
    peak = dtypes.widen(peak)
    peak = checkpoint_name(lax.pmax(peak, classes.shards) if classes.shards else peak, SUMS)
    total = classes.sum([_odds], logits, peak)
    return _Softmax(logits, classes.where, peak, jnp.log(jnp.where(total == 0, 1, total)))


def _weights(classes: Classes, p: _Softmax, target: Array | None) -> tuple[Array, Array]:
    """A target's weight on each class, and their sum."""
    ones = jnp.ones_like(p.peak)
    if target is not None and jnp.issubdtype(target.dtype, jnp.integer):
        return classes.is_label(target).astype(ones.dtype), ones
    weights = ones if target is None else target
    return weights, classes.mass(weights)


def _cross_entropy(classes: Classes, p: _Softmax, target: Array | None) -> Array:
    weights, mass = _weights(classes, p, target)

    def summed() -> Array:
        return classes.sum([_target_term], p.logits, p.peak, weights)

    def uniform() -> Array:
        return classes.sum([_logit], p.logits) - mass * p.peak

    def picked() -> Array:
        return classes.pick(p.logits, target) - p.peak  # pyright: ignore[reportArgumentType]

    if weights is target:
        total = summed()
    elif target is not None and isinstance(classes.size, int) and classes.size > _ONE_KERNEL:
        total = picked()
    else:
        total = cpu.unless_on_cpu(summed, uniform if target is None else picked)
    return mass * p.log_sum - total


def _evaluate(
    logits: Array, classes: Classes, targets: tuple[Array | None, ...], reference: Array | None
) -> tuple[Statistics, _Softmax, _Softmax | None]:
    p, q, kl = _softmax(logits, classes), None, None

    def mean(factors: Sequence[Callable[..., Array]], *others: Array) -> Array:
        return classes.sum(factors, logits, p.peak, *others) * jnp.exp(-p.log_sum)

    if reference is not None:
        q = _softmax(reference, classes)
        # Between equal distributions, rounding could leave the difference just below 0.
        kl = jnp.maximum(mean([_kl_term], reference, q.peak) + (q.log_sum - p.log_sum), 0)
    cross_entropies = tuple(_cross_entropy(classes, p, target) for target in targets)
    entropy = p.log_sum - mean([_odds, _log_odds])
    values = Statistics(p.peak + p.log_sum, entropy, cross_entropies, kl)
    return jax.tree.map(functools.partial(masked, classes.counts), values), p, q


@jax.custom_jvp
def statistics(
    logits: Array, classes: Classes, targets: tuple[Array | None, ...], reference: Array | None
) -> Statistics:
    """Every sum that a loss needs. Under `jit`, those that are not used cost nothing.

    A target is integer labels of shape `[..., 1]`, weights that broadcast to the logits, or None
    for a weight of 1 on every class.
    """
    return _evaluate(logits, classes, targets, reference)[0]


@functools.partial(statistics.defjvp, symbolic_zeros=True)
def _statistics_jvp(primals: tuple, tangents: tuple) -> tuple[Statistics, Statistics]:
    (_, classes, targets, _), (dlogits, _, dtargets, dreference) = primals, tangents
    values, p, q = _evaluate(*primals)

    def along(tangent: Any) -> Callable[[Array], Array]:
        """The change in a value with a given gradient. All gradients add up in float32."""
        if isinstance(tangent, SymbolicZero):
            return lambda gradient: jnp.zeros_like(values.entropy)
        tangent = masked(classes.counts, masked(classes.where, dtypes.widen(tangent)))
        return lambda gradient: lax.psum(
            (gradient * tangent).sum(-1, keepdims=True), classes.shards
        )

    by_logits, log_p = along(dlogits), p.log_p()
    probabilities = jnp.exp(log_p)
    dnormalizer = by_logits(probabilities)
    dentropy = -by_logits(_weighted(probabilities, log_p + values.entropy))

    def dcross_entropy(target: Array | None, dtarget: Any) -> Array:
        weights, mass = _weights(classes, p, target)
        change = mass * dnormalizer - by_logits(weights)
        if weights is target:
            change -= along(dtarget)(jnp.where(log_p == -jnp.inf, 0, log_p))
        return change

    dkl = None
    if q is not None and values.kl is not None:
        dkl = by_logits(_weighted(probabilities, log_p - q.log_p() - values.kl))
        dkl += along(dreference)(jnp.exp(q.log_p()) - probabilities)
    dcross_entropies = tuple(map(dcross_entropy, targets, dtargets))
    changes = Statistics(dnormalizer, dentropy, dcross_entropies, dkl)
    return values, jax.tree.map(functools.partial(masked, classes.counts), changes)
