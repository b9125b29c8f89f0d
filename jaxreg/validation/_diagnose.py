"""Reading learning curves."""

from typing import Any, Literal, NamedTuple

import numpy as np

from jaxreg._core import checks

Verdict = Literal["diverged", "overfitting", "underfitting", "good fit"]


class Diagnosis(NamedTuple):
    """What `diagnose` found. Printing it gives a short report.

    Attributes:
        verdict: "diverged", "overfitting", "underfitting" or "good fit".
        criterion: The test that decided, with its numbers.
        gap: How much worse validation is than training at the last evaluation.
        best_step: The index of the best finite validation value, or -1 if there is none.
        best_metric: That value.
        gap_at_best: The gap there.
    """

    verdict: Verdict
    criterion: str
    gap: float
    best_step: int
    best_metric: float
    gap_at_best: float

    def __str__(self) -> str:
        return (
            f"{self.verdict}: {self.criterion}\nBest validation {self.best_metric:.4g} at step "
            f"{self.best_step}. Gap {self.gap_at_best:.3g} there, {self.gap:.3g} at the end."
        )


def diagnose(
    train: Any,
    validation: Any,
    *,
    mode: str = "min",
    target: float | None = None,
    tolerance: float = 0.1,
    perfect: float | None = None,
) -> Diagnosis:
    """Says whether a model overfits or underfits, and why. It runs on the host, outside `jit`.

    The curves are smoothed by a running median over a tenth of their length. A difference counts if
    it exceeds a margin: `tolerance` times the best validation value's distance from `perfect`, or
    times a tenth of the training curve's range if that is more. The first that holds decides:

    1. Diverged: a curve ends in NaN or inf, or training ends worse than it began.
    2. Overfitting: validation has worsened since its best, and training has not.
    3. Underfitting: training ends short of `target` (by any amount).
    4. Overfitting: validation ends worse than training.
    5. Underfitting, if there is no `target`: training never improved, or both curves still improved
       over their last quarter.

    Args:
        train: The metric on training data at each evaluation, without dropout or penalty.
        validation: The same metric on held-out data.
        mode: "min" for a loss, "max" for a score.
        target: A value that a good model reaches. Without one, a model that has levelled off at a
            poor value looks the same as one at the noise floor.
        tolerance: The share that sets the margin.
        perfect: The metric of a model that makes no error. By default it is 0, but 1 for scores
            that stay within 1, and 100 for scores that stay within 100 and pass 50.

    Returns:
        A `Diagnosis`, which prints as a short report.

    >>> from jaxreg import validation
    >>> print(validation.diagnose([1.0, 0.5, 0.2, 0.1], [1.1, 0.6, 0.7, 0.9]))
    overfitting: validation worsened by 0.3 after its best and training did not (margin 0.06).
    Best validation 0.6 at step 1. Gap 0.1 there, 0.8 at the end.
    """
    checks.choice("mode", mode, ("min", "max"))
    checks.number("tolerance", tolerance, 0)
    if target is not None:
        checks.number("target", target)
    sign = 1 if mode == "min" else -1
    train, validation = (sign * curve for curve in as_curves(train, validation))
    if np.isnan(train).all() and np.isfinite(validation).any():
        raise ValueError("train is all NaN, but validation is not. Record the training metric too.")
    if perfect is None:
        perfect = 0 if mode == "min" else _ceiling(-np.concatenate([train, validation]))
    origin = sign * float(checks.number("perfect", perfect))
    goal = None if target is None else sign * target - origin
    verdict, criterion = _judge(train - origin, validation - origin, goal, tolerance)
    best = best_step(validation)
    gaps = [float(validation[step]) - float(train[step]) for step in (-1, best)]
    metric = sign * float(validation[best])
    return Diagnosis(verdict, criterion, gaps[0], best, metric, gaps[1])


def _ceiling(scores: np.ndarray) -> float:
    """The best that such a score can be, so that an accuracy is judged as its error rate is."""
    highest = scores[np.isfinite(scores)].max(initial=0) * (1 - 1e-6)
    return 1 if 0 < highest <= 1 else 100 if 50 < highest <= 100 else 0


def as_curves(train: Any, validation: Any) -> tuple[np.ndarray, np.ndarray]:
    """The two curves as float64 vectors of one length."""
    if checks.any_traced(train, validation):
        fix = "Return them from jit, and read them there."
        raise TypeError(f"train and validation are traced. {fix}")
    train, validation = checks.on_host("train", train), checks.on_host("validation", validation)
    if train.ndim != 1 or train.shape != validation.shape or not train.size:
        raise ValueError(
            "train and validation must each hold one value for every evaluation, got shapes "
            f"{train.shape} and {validation.shape}. Record both at the same steps."
        )
    return train, validation


def best_step(losses: np.ndarray) -> int:
    """The index of the lowest finite loss, or -1 if there is none."""
    finite = np.isfinite(losses)
    return int(np.where(finite, losses, np.inf).argmin()) if finite.any() else -1


def _judge(
    train: np.ndarray, validation: np.ndarray, target: float | None, tolerance: float
) -> tuple[Verdict, str]:
    """The verdict and its reason, for curves on which lower is better and 0 is perfect."""
    finite = np.isfinite(train) & np.isfinite(validation)
    if not finite[-1]:
        return "diverged", "a curve ends in NaN or inf. If that is padding, trim it first."
    first = train[finite][0]
    train, validation = _smooth(train[finite]), _smooth(validation[finite])
    best, quarter = validation.argmin(), max(1, len(train) // 4)
    margin = tolerance * max(abs(validation[best]), (max(first, train.max()) - train.min()) / 10)
    stated = f"(margin {margin:.3g})"

    progress, rise = first - train[-1], validation[-1] - validation[best]
    gap = validation[-1] - train[-1]
    if -progress > margin:
        return "diverged", (
            f"training ends {-progress:.3g} worse than it began {stated}. If not, check mode."
        )
    if rise > margin and train[-1] <= train[best]:
        return "overfitting", (
            f"validation worsened by {rise:.3g} after its best and training did not {stated}."
        )
    if target is not None and train[-1] > target:
        return "underfitting", f"training ends {train[-1] - target:.3g} short of the target."
    if gap > margin:
        return "overfitting", f"validation ends {gap:.3g} worse than training {stated}."
    within = f"the gap, {gap:.3g}, is within the margin of {margin:.3g}"
    if target is not None:
        return "good fit", f"training reached the target, and {within}."
    if len(train) > 1:
        if progress <= margin:
            return "underfitting", f"training improved by only {progress:.3g} in all {stated}."
        recent = min(curve[-1 - quarter] - curve[-1] for curve in (train, validation))
        if recent > margin:
            return "underfitting", (
                f"both curves still improved by {recent:.3g} over their last quarter {stated}."
            )
    return "good fit", f"{within}. Give a target to test whether the level itself is good."


def _smooth(curve: np.ndarray) -> np.ndarray:
    """The running median over a tenth of the curve, at up to about 1000 places and at the end."""
    windows = np.lib.stride_tricks.sliding_window_view(curve, max(1, len(curve) // 10))
    windows = windows[:: -max(1, len(curve) // 500)][::-1]
    # A few thousand values fix a median well, and a long curve's windows would not fit in memory.
    return np.median(windows[:, :: len(curve) // 40_000 | 1], axis=1)
