"""What stopping rules return."""

from typing import Any, NamedTuple

from jax import Array


class StoppingState(NamedTuple):
    """The state of a `Stopper`. Once `should_stop` is true, no update changes it.

    Attributes:
        should_stop: Whether the rule has fired.
        best_params: A copy of the parameters at `best_step`, or of the initial ones until then.
        best_metric: The metric at `best_step`. One that is not finite is never the best.
        best_step: The index of the best evaluation, from 0, or -1 while there is none.
        best_train_metric: The `train_metric` given at `best_step`, or NaN.
        step: The number of evaluations so far.
        streaks: What each rule remembers, such as how long it has waited.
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
        """Whether the last evaluation that counted was the best so far, and so worth saving."""
        return (self.best_step == self.step - 1) & (self.best_step >= 0)


class Run(NamedTuple):
    """What `Stopper.run` returns.

    Attributes:
        carry: The carry after the last step.
        state: The `StoppingState` after the last step, which holds the best parameters.
        metrics: The metric of each of the `max_steps` steps, with NaN after the stop.
        train_metrics: The training metrics likewise, all NaN if the step gave none.
    """

    carry: Any
    state: StoppingState
    metrics: Array
    train_metrics: Array

    def curves(self) -> tuple[Array, Array]:
        """The training and validation metrics up to the stop. Call it outside `jit`."""
        return self.train_metrics[: self.state.step], self.metrics[: self.state.step]
