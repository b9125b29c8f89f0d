"""What all stopping rules share: how an evaluation changes the state."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, leaves
from jaxreg.stopping import _loop, _snapshot
from jaxreg.stopping._criteria import Combination, Criterion, Evaluation, improves
from jaxreg.stopping._state import Run, StoppingState


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Stopper:
    """A stopping rule, as `jaxreg.early_stopping` and its siblings make them.

    Call `init` once and `update` after each evaluation, or let `run` drive a compiled loop.
    `a | b` stops when either rule fires, and `a & b` when both do at once. They share one snapshot,
    which follows the larger `min_delta` and the longer warm-up.

    Attributes:
        criterion: The test that decides when the rule fires.
        min_delta: The least change of the metric that makes a new best.
        warmup: The number of evaluations at the start that do not count.
        mode: "min" for a loss, "max" for a score, or None to follow a rule it is combined with.
        keeps_latest: Whether the snapshot is the latest and not the best, as in `retraining`.
        host: Whether the snapshot is kept in host memory; see `on_host`.
        overwrites: Whether each snapshot is written over the last; see `in_place`.

    >>> import jaxreg
    >>> stopper = jaxreg.early_stopping(5) | jaxreg.stop_after(2)
    >>> state = stopper.update(stopper.init(0.0), 0.5, 1.0)
    >>> state = stopper.update(state, 0.7, 2.0)
    >>> print(state.should_stop, state.best_params)
    True 1.0
    """

    criterion: Criterion | Combination
    min_delta: Any
    warmup: Any
    mode: str | None = dataclasses.field(metadata={"static": True})
    keeps_latest: bool = dataclasses.field(default=False, metadata={"static": True})
    host: bool = dataclasses.field(default=False, metadata={"static": True})
    overwrites: bool = dataclasses.field(default=False, metadata={"static": True})

    def on_host(self) -> "Stopper":
        """The same rule with its snapshot in NumPy arrays, off the device, for Python loops."""
        return dataclasses.replace(self, host=True)

    def in_place(self) -> "Stopper":
        """The same rule, writing each new snapshot over the last, so that there are never two.

        `update` then uses up the `best_params` of the state that it is given.
        """
        return dataclasses.replace(self, overwrites=True)

    def init(self, params: Any = None) -> StoppingState:
        """The state before any evaluation.

        Args:
            params: Any pytree of arrays, or None to keep no snapshot. Include batch statistics, so
                that they are restored with the weights that they belong to.

        Returns:
            A `StoppingState` that holds a copy of `params`.
        """
        copy = _snapshot.to_host if self.host else jnp.array
        return self._start(jax.tree.map(copy, _snapshot.arrays(params)))

    def _start(self, snapshot: Any) -> StoppingState:
        dtype = jnp.result_type(float)
        return StoppingState(
            should_stop=jnp.array(False),
            best_params=snapshot,
            best_metric=jnp.full((), self._sign * jnp.inf, dtype),
            best_step=jnp.full((), -1, jnp.int32),
            best_train_metric=jnp.full((), jnp.nan, dtype),
            step=jnp.zeros((), jnp.int32),
            streaks=self.criterion.init(),
        )

    def update(
        self,
        state: StoppingState,
        metric: ArrayLike,
        params: Any = None,
        *,
        train_metric: ArrayLike | None = None,
    ) -> StoppingState:
        """Records one evaluation.

        Args:
            state: The state from `init` or from the last `update`.
            metric: The validation loss or score, as one number.
            params: The parameters that were evaluated, laid out as they were for `init`.
            train_metric: The same metric on the training data, for the rules that need it.

        Returns:
            The next `StoppingState`. If this evaluation is the best, it holds a copy of `params`.
        """
        checks.instance("state", state, StoppingState, "from stopper.init(params)")
        best, rest = state.best_params, state._replace(best_params=None)
        metrics = leaves.read(metric), leaves.read(train_metric)
        if self.host:
            new = _update(self, rest, *metrics, None, None)
            best = _snapshot.on_host(new.best_step != rest.best_step, params, best, self.overwrites)
            return new._replace(best_params=best)
        # Rebuilding a tree of plain arrays would add a tenth to the time of an eager call.
        if not all(isinstance(leaf, Array) for leaf in jax.tree.leaves(params)):
            params = jax.tree.map(leaves.read, params)
        update = _update_in_place if self.overwrites else _update
        return update(self, rest, *metrics, params, best)

    def run(
        self,
        step: Callable[[Any, Array], tuple[Any, ...]],
        carry: Any,
        max_steps: int,
        *,
        params: Callable[[Any], Any] = lambda carry: carry,
    ) -> Run:
        """Trains in one compiled loop, which computes nothing more once the rule fires.

        Under `vmap` each run stops on its own, and the loop ends when the last one has.

        Args:
            step: `(carry, index) -> (carry, metric)` or `(carry, metric, train_metric)`. It trains
                up to the next evaluation, for example for an epoch.
            carry: The first carry: parameters, optimizer state and the like.
            max_steps: The most evaluations to make.
            params: Picks from the carry what the snapshot keeps. By default, all of it.

        Returns:
            The last `carry` and `state`, and the `metrics` and `train_metrics` of each step.

        >>> import jaxreg
        >>> step = lambda w, index: (w + 1, (w + 1 - 3) ** 2)
        >>> run = jaxreg.early_stopping(2).run(step, 0.0, max_steps=100)
        >>> print(run.state.best_params, run.carry, run.curves()[1])
        3.0 5.0 [4. 1. 0. 1. 4.]
        """
        checks.function("step", step, "carry, index")
        max_steps = checks.integer("max_steps", max_steps)

        def evaluate(carry: Any, state: StoppingState, index: Array) -> Any:
            result = step(carry, index)
            rule = "step must return (carry, metric) or (carry, metric, train_metric)"
            checks.require_type(isinstance(result, tuple) and len(result) in (2, 3), rule, result)
            carry, metric = result[:2]
            train_metric = result[2] if len(result) == 3 else None
            state = self.update(state, metric, params(carry), train_metric=train_metric)
            both = [metric, jnp.nan if train_metric is None else train_metric]
            return carry, state, [jnp.full_like(state.best_metric, each) for each in both]

        # The loop's results are new arrays, so the first snapshot need not be a copy.
        carry = jax.tree.map(leaves.read, carry)
        return _loop.run(evaluate, carry, self._start(_snapshot.arrays(params(carry))), max_steps)

    def __or__(self, other: "Stopper") -> "Stopper":
        return self._combine(other, both=False)

    def __and__(self, other: "Stopper") -> "Stopper":
        return self._combine(other, both=True)

    def _combine(self, other: "Stopper", both: bool) -> "Stopper":
        if not isinstance(other, Stopper):
            return NotImplemented
        if self.mode and other.mode and self.mode != other.mode:
            raise ValueError(
                f"Combined rules watch one metric, but have mode={self.mode!r} and "
                f"mode={other.mode!r}. Give them the same mode."
            )
        with jax.numpy_dtype_promotion("standard"):
            return Stopper(
                Combination(self.criterion, other.criterion, both),
                jnp.maximum(self.min_delta, other.min_delta),
                jnp.maximum(self.warmup, other.warmup),
                self.mode or other.mode,
                self.keeps_latest or other.keeps_latest,
                self.host or other.host,
                self.overwrites or other.overwrites,
            )

    @property
    def _sign(self) -> int:
        return -1 if self.mode == "max" else 1


@jax.named_scope("stopping")
def _advance(
    stopper: Stopper, state: StoppingState, metric: Any, train_metric: Any, params: Any, best: Any
) -> StoppingState:
    """The next state. The last snapshot comes apart from the state, so that it can be donated."""
    sign, dtype = stopper._sign, state.best_metric.dtype
    loss = sign * _scalar("metric", metric, dtype)
    train = None if train_metric is None else sign * _scalar("train_metric", train_metric, dtype)
    streaks, fired = stopper.criterion.update(state.streaks, Evaluation(state.step, loss, train))

    # A best from the warm-up stands only until there is one from after it.
    warmup = jnp.asarray(stopper.warmup, jnp.int32)
    superseded = stopper.keeps_latest | ((state.best_step < warmup) & (state.step >= warmup))
    to_beat = jnp.where(superseded, jnp.inf, sign * state.best_metric)
    running, valid = ~state.should_stop, stopper.criterion.valid()
    improved = running & valid & improves(loss, to_beat, jnp.asarray(stopper.min_delta, dtype))

    best_metric, best_step, best_train_metric = _choose(
        improved,
        (sign * loss, state.step, jnp.nan if train is None else sign * train),
        (state.best_metric, state.best_step, state.best_train_metric),
    )
    step, streaks = _choose(running, (state.step + 1, streaks), (state.step, state.streaks))
    stop, best_metric = state.should_stop | fired | ~valid, checks.poison(best_metric, valid)
    best = _snapshot.choose(improved, valid, params, best)
    return StoppingState(stop, best, best_metric, best_step, best_train_metric, step, streaks)


# Under `jit`, a call from a Python loop is one dispatch, and returns new arrays in new boxes.
_update = jax.jit(_advance)
_update_in_place = jax.jit(_advance, donate_argnames="best")


def _choose(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


def _scalar(name: str, value: Any, dtype: Any) -> Array:
    """Checks that a metric is one real number."""
    if not isinstance(value, jax.Array):
        raise TypeError(
            f"{name} must be a number, got a {type(value).__name__}. The order is update(state, "
            "metric, params)."
        )
    real = any(jnp.issubdtype(value.dtype, kind) for kind in (jnp.floating, jnp.integer))
    checks.require_type(real, f"{name} must be a real number", value)
    fix = f"Reduce it, as in {name}.mean()."
    checks.require(not value.shape, f"{name} must be one number", value, fix)
    return jnp.asarray(value, dtype)
