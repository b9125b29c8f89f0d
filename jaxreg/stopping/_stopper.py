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
    """A stopping rule. `jaxreg.early_stopping` and its siblings make them.

    `a | b` stops when either rule fires, and `a & b` when both do at once. They share one snapshot,
    which follows the larger `min_delta` and the longer warm-up.
    """

    criterion: Criterion | Combination
    min_delta: Any
    warmup: Any
    mode: str | None = dataclasses.field(metadata={"static": True})
    keeps_latest: bool = dataclasses.field(default=False, metadata={"static": True})
    host: bool = dataclasses.field(default=False, metadata={"static": True})
    overwrites: bool = dataclasses.field(default=False, metadata={"static": True})
    valid: Array | None = None

    def on_host(self) -> "Stopper":
        """The same rule, keeping its snapshot in NumPy arrays. It is for Python loops."""
        return dataclasses.replace(self, host=True)

    def in_place(self) -> "Stopper":
        """The same rule, writing each new snapshot over the last, so that there are never two.

        `update` then uses up the `best_params` of the state that it is given.
        """
        return dataclasses.replace(self, overwrites=True)

    def init(self, params: Any = None) -> StoppingState:
        """The state before any evaluation.

        `params` is any pytree of arrays: include batch statistics, so that they are restored with
        the weights that they belong to. `None` keeps no snapshot.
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
        """The state after one more evaluation, in which `params` scored `metric`."""
        checks.instance("state", state, StoppingState, "from stopper.init(params)")
        metrics = jax.tree.map(leaves.read, (metric, train_metric))
        new, improved = _judge(self, state._replace(best_params=None), *metrics)
        if self.host:
            best = _snapshot.on_host(improved, params, state.best_params, self.overwrites)
        else:
            choose = _snapshot.in_place if self.overwrites else _snapshot.on_device
            best = choose(
                improved, self.valid, jax.tree.map(leaves.read, params), state.best_params
            )
        return new._replace(best_params=best)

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
            if not isinstance(result, tuple) or len(result) not in (2, 3):
                raise TypeError(
                    "step must return (carry, metric) or (carry, metric, train_metric), got "
                    f"{checks.show(result)}."
                )
            carry, metric = result[:2]
            train_metric = result[2] if len(result) == 3 else None
            state = self.update(state, metric, params(carry), train_metric=train_metric)
            both = [metric, jnp.nan if train_metric is None else train_metric]
            return (
                carry,
                state,
                jnp.stack([jnp.asarray(each, state.best_metric.dtype) for each in both]),
            )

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
        checked = [each.valid for each in (self, other) if each.valid is not None]
        with jax.numpy_dtype_promotion("standard"):
            return Stopper(
                Combination(self.criterion, other.criterion, both),
                jnp.maximum(self.min_delta, other.min_delta),
                jnp.maximum(self.warmup, other.warmup),
                self.mode or other.mode,
                self.keeps_latest or other.keeps_latest,
                self.host or other.host,
                self.overwrites or other.overwrites,
                jnp.stack(checked).all() if checked else None,
            )

    @property
    def _sign(self) -> int:
        return -1 if self.mode == "max" else 1


@jax.jit
@jax.named_scope("stopping")
def _judge(
    stopper: Stopper, state: StoppingState, metric: Any, train_metric: Any
) -> tuple[StoppingState, Array]:
    """The next state, but for its snapshot, and whether this evaluation is the new best."""
    sign, dtype = stopper._sign, state.best_metric.dtype
    loss = sign * _scalar("metric", metric, dtype)
    train_loss = (
        None if train_metric is None else sign * _scalar("train_metric", train_metric, dtype)
    )
    streaks, fired = stopper.criterion.update(
        state.streaks, Evaluation(state.step, loss, train_loss)
    )

    # A best from the warm-up stands only until there is one from after it.
    warmup = jnp.asarray(stopper.warmup, jnp.int32)
    superseded = stopper.keeps_latest | ((state.best_step < warmup) & (state.step >= warmup))
    to_beat = jnp.where(superseded, jnp.inf, sign * state.best_metric)
    running, valid = ~state.should_stop, True if stopper.valid is None else stopper.valid
    improved = running & valid & improves(loss, to_beat, jnp.asarray(stopper.min_delta, dtype))

    best_metric, best_step, best_train_metric = _choose(
        improved,
        (sign * loss, state.step, jnp.nan if train_loss is None else sign * train_loss),
        (state.best_metric, state.best_step, state.best_train_metric),
    )
    step, streaks = _choose(running, (state.step + 1, streaks), (state.step, state.streaks))
    stop = state.should_stop | fired | jnp.logical_not(valid)
    best_metric = checks.poison(best_metric, valid)
    return StoppingState(
        stop, None, best_metric, best_step, best_train_metric, step, streaks
    ), improved


def _choose(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


def _scalar(name: str, value: Any, dtype: Any) -> Array:
    if not isinstance(value, jax.Array):
        raise TypeError(
            f"{name} must be a number, got a {type(value).__name__}. The order is update(state, "
            "metric, params)."
        )
    if not any(jnp.issubdtype(value.dtype, kind) for kind in (jnp.floating, jnp.integer)):
        raise TypeError(f"{name} must be a real number, got {checks.show(value)}.")
    if value.shape:
        raise ValueError(
            f"{name} must be one number, got {checks.show(value)}. Reduce it, as in {name}.mean()."
        )
    return jnp.asarray(value, dtype)
