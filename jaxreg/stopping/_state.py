"""What stopping rules return."""

from typing import Any, NamedTuple

from jax import Array


class StoppingState(NamedTuple):
    """The state of a `Stopper`. Once `should_stop` is true, no update changes it.

    Attributes:
        should_stop: Whether the rule has fired.
        best_params: A copy of the parameters at `best_step`; the initial ones until then.
        best_metric: The metric at `best_step`. One that is not finite is never the best.
        best_step: The index of the best evaluation, from 0; -1 while there is none.
        best_train_metric: The `train_metric` given at `best_step`, or NaN.
        step: The number of evaluations so far.
        streaks: What the rules remember.
    """

    should_stop: Array
    best_params: Any
    best_metric: Array
    best_step: Array
    best_train_metric: Array
    step: Array
    streaks: Any

    @property
    def improved(self) -> Array:
        """Whether the last evaluation that counted was the best so far: the time to save."""
        return (self.best_step == self.step - 1) & (self.best_step >= 0)


class Run(NamedTuple):
    """The last carry and stopping state of `Stopper.run`, and the metrics, NaN after the stop."""

    carry: Any
    state: StoppingState
    metrics: Array
    train_metrics: Array

    def curves(self) -> tuple[Array, Array]:
        """The training and validation metrics up to the stop. Call it outside `jit`."""
        return self.train_metrics[: self.state.step], self.metrics[: self.state.step]
