"""The tests that decide when each rule fires. Metrics arrive signed so that lower is better."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Evaluation(NamedTuple):
    """What a rule sees: the evaluation's index and its signed metrics."""

    step: Array
    loss: Array
    train_loss: Array | None


class Streak(NamedTuple):
    """How many evaluations in a row met the rule's test, and the value that the test remembers."""

    length: Array
    remembered: Array


Test = Callable[[Evaluation, Array, Array], tuple[Array, Array]]
"""`(evaluation, remembered, threshold) -> (met, remembered)`. At first, `remembered` is inf."""


def improves(loss: Array, best: Array, min_delta: Array) -> Array:
    """Whether the loss is finite, and beats the best by more than `min_delta`."""
    return jnp.isfinite(loss) & (loss < best - min_delta)


def no_improvement(now: Evaluation, best: Array, min_delta: Array) -> tuple[Array, Array]:
    improved = improves(now.loss, best, min_delta)
    return ~improved, jnp.where(improved, now.loss, best)


def always(now: Evaluation, unused: Array, threshold: Array) -> tuple[Array, Array]:
    return jnp.array(True), unused


def small_change(now: Evaluation, last: Array, tolerance: Array) -> tuple[Array, Array]:
    return jnp.abs(now.loss - last) < tolerance, now.loss


def small_relative_change(now: Evaluation, last: Array, tolerance: Array) -> tuple[Array, Array]:
    met, _ = small_change(now, last, tolerance * jnp.abs(last))
    return met | (now.loss - last == 0), now.loss


def wide_gap(now: Evaluation, unused: Array, max_gap: Array) -> tuple[Array, Array]:
    if now.train_loss is None:
        raise ValueError(
            "stop_when_diverging needs the training metric too. Write "
            "stopper.update(state, metric, params, train_metric=...)."
        )
    gap = now.loss - now.train_loss
    return (gap > max_gap) | ~jnp.isfinite(gap), unused


def reached(now: Evaluation, unused: Array, target: Array) -> tuple[Array, Array]:
    return now.loss <= target, unused


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Criterion:
    """Fires while `test` has been met `patience` times in a row since the warm-up."""

    test: Test = dataclasses.field(metadata={"static": True})
    threshold: Any
    patience: Any
    warmup: Any

    def valid(self) -> Array:
        """Whether the numbers passed their checks. Traced ones that failed are NaN or negative."""
        return jnp.isfinite(self.threshold) & (self.patience >= 0) & (self.warmup >= 0)

    def init(self) -> Streak:
        return Streak(jnp.zeros((), jnp.int32), jnp.full((), jnp.inf, jnp.result_type(float)))

    def update(self, streak: Streak, now: Evaluation) -> tuple[Streak, Array]:
        """The streak after this evaluation, and whether the criterion fires."""
        threshold = jnp.asarray(self.threshold, now.loss.dtype)
        met, remembered = self.test(now, streak.remembered, threshold)
        warm = now.step >= jnp.asarray(self.warmup, jnp.int32)
        length = jnp.where(met & warm, streak.length + 1, 0)
        fired = (length > 0) & (length >= jnp.asarray(self.patience, jnp.int32))
        return Streak(length, jnp.where(warm, remembered, streak.remembered)), fired


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Combination:
    """Fires when both of two criteria do at the same evaluation, or when either does."""

    left: "Criterion | Combination"
    right: "Criterion | Combination"
    both: bool = dataclasses.field(metadata={"static": True})

    def valid(self) -> Array:
        return self.left.valid() & self.right.valid()

    def init(self) -> tuple[Any, Any]:
        return self.left.init(), self.right.init()

    def update(self, streaks: Any, now: Evaluation) -> tuple[Any, Array]:
        left, a = self.left.update(streaks[0], now)
        right, b = self.right.update(streaks[1], now)
        return (left, right), a & b if self.both else a | b
