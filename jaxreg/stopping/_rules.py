"""The stopping rules.

Every rule counts evaluations, that is, calls of `update`, and keeps the best parameters. Its `mode`
is "min" for a loss and "max" for a score. A rule without a mode takes that of the rule it is
combined with, or else "min". The first `warmup` evaluations do not count toward stopping, and the
best of them is replaced by the first finite one that follows.
"""

from typing import Any

import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.stopping import _criteria
from jaxreg.stopping._criteria import Criterion
from jaxreg.stopping._state import StoppingState
from jaxreg.stopping._stopper import Stopper


def early_stopping(
    patience: ArrayLike, *, min_delta: ArrayLike = 0.0, mode: str = "min", warmup: ArrayLike = 0
) -> Stopper:
    """Stops training once the validation metric has not improved for a while.

    An evaluation improves if its metric is finite and `metric < best - min_delta`, or
    `metric > best + min_delta` for a score. The rule fires at the `patience`-th evaluation in a row
    that does not. See Prechelt (1998), https://doi.org/10.1007/3-540-49430-8_3.

    Args:
        patience: The number of evaluations to wait.
        min_delta: The least change that counts as an improvement.
        mode: "min" for a loss, "max" for a score.
        warmup: The number of evaluations at the start that do not count.

    Returns:
        A `Stopper`, with the methods `init`, `update` and `run`.

    >>> import jaxreg
    >>> stopper = jaxreg.early_stopping(patience=2)
    >>> state = stopper.init(0.0)
    >>> for params, loss in [(10.0, 1.0), (11.0, 0.5), (12.0, 0.6), (13.0, 0.7)]:
    ...     state = stopper.update(state, loss, params)
    >>> print(state.should_stop, state.best_step, state.best_params)
    True 1 11.0
    """
    min_delta = checks.number("min_delta", min_delta, 0)
    checks.choice("mode", mode, ("min", "max"))
    return _rule(_criteria.no_improvement, min_delta, patience, warmup, mode, min_delta)


def stop_after(
    evaluations: ArrayLike, *, mode: str | None = None, warmup: ArrayLike = 0
) -> Stopper:
    """Stops after a fixed number of evaluations, and keeps the best parameters among them.

    Args:
        evaluations: The number of evaluations to make after the warm-up.
        mode: "min" for a loss, "max" for a score.
        warmup: The number of evaluations at the start that do not count.

    Returns:
        A `Stopper`, with the methods `init`, `update` and `run`.

    >>> import jaxreg
    >>> stopper = jaxreg.early_stopping(5) | jaxreg.stop_after(3)
    >>> print(stopper.run(lambda w, i: (w / 2, w), 1.0, max_steps=100).state.step)
    3
    """
    return _rule(_criteria.always, 0.0, _count("evaluations", evaluations, 1), warmup, mode)


def stop_when_converged(
    tolerance: ArrayLike,
    *,
    patience: ArrayLike = 1,
    relative: bool = False,
    mode: str | None = None,
    warmup: ArrayLike = 0,
) -> Stopper:
    """Stops once the metric has settled.

    The rule fires when `|metric - previous| < tolerance` has held `patience` times in a row.

    Args:
        tolerance: The least change that counts as progress.
        patience: The number of small changes in a row to wait for.
        relative: Whether to take the tolerance as a share of `|previous|`.
        mode: "min" for a loss, "max" for a score.
        warmup: The number of evaluations at the start that do not count.

    Returns:
        A `Stopper`, with the methods `init`, `update` and `run`.

    >>> import jaxreg
    >>> stopper = jaxreg.stop_when_converged(0.1)
    >>> print(stopper.run(lambda w, i: (w / 2, w), 1.0, max_steps=100).curves()[1])
    [1.     0.5    0.25   0.125  0.0625]
    """
    tolerance = checks.number("tolerance", tolerance, 0, above=True)
    relative = checks.boolean("relative", relative)
    test = _criteria.small_relative_change if relative else _criteria.small_change
    return _rule(test, tolerance, patience, warmup, mode)


def stop_when_diverging(
    max_gap: ArrayLike, *, patience: ArrayLike = 1, mode: str | None = None, warmup: ArrayLike = 0
) -> Stopper:
    """Stops once the validation metric is much worse than the training metric.

    The rule fires when `metric - train_metric > max_gap` has held `patience` times in a row. For a
    score the two change places. A metric that is not finite counts as diverged.

    Args:
        max_gap: The widest gap that is allowed.
        patience: The number of wider gaps in a row to wait for.
        mode: "min" for a loss, "max" for a score.
        warmup: The number of evaluations at the start that do not count.

    Returns:
        A `Stopper`, with the methods `init`, `update` and `run`.

    >>> import jaxreg
    >>> stopper = jaxreg.stop_when_diverging(0.2)
    >>> print(stopper.update(stopper.init(), 0.8, train_metric=0.5).should_stop)
    True
    """
    max_gap = checks.number("max_gap", max_gap, 0)
    return _rule(_criteria.wide_gap, max_gap, patience, warmup, mode)


def retraining(state: StoppingState, *, until: str = "step", mode: str = "min") -> Stopper:
    """Makes the rule for a second run, on the training and validation data together.

    With nothing held out, the metric cannot rank the evaluations, so `best_params` is the latest
    whose metric was finite. The two ways to stop are algorithms 7.2 and 7.3 of Goodfellow et al.
    (2016), https://www.deeplearningbook.org/contents/regularization.html.

    Args:
        state: The state at the end of the first run.
        until: "step" stops after as many evaluations as the first run took to reach its best: start
            again from fresh parameters. "loss" stops once the metric on the former validation data
            reaches the `train_metric` recorded at the best: go on from `state.best_params`. That
            may never happen, so set a budget too.
        mode: The mode of the first run.

    Returns:
        A `Stopper`, with the methods `init`, `update` and `run`.

    >>> import jaxreg
    >>> first = jaxreg.early_stopping(2).run(lambda w, i: (w + 1, (w - 2) ** 2), 0.0, 100).state
    >>> print(jaxreg.retraining(first).run(lambda w, i: (w + 1, 0.0), 0.0, 100).carry)
    3.0
    """
    checks.instance("state", state, StoppingState, "the first run's StoppingState")
    checks.choice("until", until, ("step", "loss"))
    checks.choice("mode", mode, ("min", "max"))
    if not checks.is_traced(state.best_step):
        if state.best_step < 0:
            raise ValueError("state has no best evaluation: the first run saw no finite metric.")
        if until == "loss" and not jnp.isfinite(state.best_train_metric):
            raise ValueError(
                "until='loss' needs the training metric at the best evaluation, which is "
                f"{state.best_train_metric}. In the first run, pass train_metric= to update."
            )
    if until == "step":
        criterion = Criterion(_criteria.always, 0.0, _count("state", state.best_step + 1, 1), 0)
    else:
        target = state.best_train_metric * (-1 if mode == "max" else 1)
        criterion = Criterion(_criteria.reached, target, 1, 0)
    return Stopper(criterion, 0.0, 0, mode, keeps_latest=True)


def _rule(
    test: _criteria.Test,
    threshold: Any,
    patience: Any,
    warmup: Any,
    mode: str | None,
    min_delta: Any = 0.0,
) -> Stopper:
    patience, warmup = _count("patience", patience, 0), _count("warmup", warmup, 0)
    if mode is not None:
        checks.choice("mode", mode, ("min", "max"))
    return Stopper(Criterion(test, threshold, patience, warmup), min_delta, warmup, mode)


def _count(name: str, value: Any, low: int) -> Any:
    """Checks a count. One that is traced and would be refused becomes -1."""
    if not checks.is_traced(value):
        checks.integer(name, value, low)
    number = checks.number(name, value, low, 2**31 - 1)
    if not checks.is_traced(value):
        return value
    return jnp.where(number == jnp.round(number), jnp.asarray(value, jnp.int32), -1)
