"""What all stopping rules share: the state, the snapshot of the best parameters, and the loop."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, leaves
from jaxreg.stopping._criteria import Combination, Criterion, Evaluation, improves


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


class Run(NamedTuple):
    """The last carry and stopping state of `Stopper.run`, and the metrics, NaN after the stop."""

    carry: Any
    state: StoppingState
    metrics: Array
    train_metrics: Array

    def curves(self) -> tuple[Array, Array]:
        """The training and validation metrics up to the stop. Call it outside `jit`."""
        return self.train_metrics[: self.state.step], self.metrics[: self.state.step]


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

    def init(self, params: Any = None) -> StoppingState:
        """The state before any evaluation.

        `params` is any pytree of arrays: include batch statistics, so that they are restored with
        the weights that they belong to. `None` keeps no snapshot.
        """
        for path, value in leaves.flatten(params):
            if not (hasattr(value, "dtype") or jnp.isscalar(value)):
                raise TypeError(
                    f"params must hold only arrays, but the leaf {path!r} is {checks.show(value)}. "
                    "Pass nnx.state(model), or eqx.filter(model, eqx.is_array)."
                )
        dtype = jnp.result_type(float)
        return StoppingState(
            should_stop=jnp.array(False),
            best_params=jax.tree.map(jnp.array, params),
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
        return _update(self, state, metric, params, train_metric)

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

        >>> import jaxreg
        >>> step = lambda w, index: (w + 1, (w + 1 - 3) ** 2)
        >>> run = jaxreg.early_stopping(2).run(step, 0.0, max_steps=100)
        >>> print(run.state.best_params, run.carry, run.curves()[1])
        3.0 5.0 [4. 1. 0. 1. 4.]
        """
        checks.function("step", step, "carry, index")
        max_steps = checks.integer("max_steps", max_steps)

        def advance(run: Run) -> Run:
            index = run.state.step
            result = step(run.carry, index)
            if not isinstance(result, tuple) or len(result) not in (2, 3):
                raise TypeError(
                    "step must return (carry, metric) or (carry, metric, train_metric), got "
                    f"{checks.show(result)}."
                )
            carry, metric = result[:2]
            train_metric = result[2] if len(result) == 3 else None
            state = self.update(run.state, metric, params(carry), train_metric=train_metric)
            curves = (
                curve if value is None else curve.at[index].set(jnp.asarray(value, curve.dtype))
                for curve, value in ((run.metrics, metric), (run.train_metrics, train_metric))
            )
            return Run(carry, state, *curves)

        blank = jnp.full(max_steps, jnp.nan, jnp.result_type(float))
        return jax.lax.while_loop(
            lambda run: ~run.state.should_stop & (run.state.step < max_steps),
            advance,
            Run(carry, self.init(params(carry)), blank, blank),
        )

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
            )

    @property
    def _sign(self) -> int:
        return -1 if self.mode == "max" else 1


# Jitted, so that a call from a Python loop is one dispatch and returns fresh arrays and boxes.
@jax.jit
@jax.named_scope("stopping")
def _update(
    stopper: Stopper, state: StoppingState, metric: Any, params: Any, train_metric: Any
) -> StoppingState:
    sign, dtype = stopper._sign, state.best_metric.dtype
    loss = sign * _scalar("metric", metric, dtype)
    _check_same_layout(params, state.best_params)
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
    running = ~state.should_stop
    improved = running & improves(loss, to_beat, jnp.asarray(stopper.min_delta, dtype))

    best_params, best_metric, best_step, best_train_metric = _choose(
        improved,
        (params, sign * loss, state.step, jnp.nan if train_loss is None else sign * train_loss),
        (state.best_params, state.best_metric, state.best_step, state.best_train_metric),
    )
    step, streaks = _choose(running, (state.step + 1, streaks), (state.step, state.streaks))
    return StoppingState(
        state.should_stop | fired,
        best_params,
        best_metric,
        best_step,
        best_train_metric,
        step,
        streaks,
    )


def _choose(condition: Array, new: Any, old: Any) -> Any:
    structure = jax.tree.structure(old)
    pairs = zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True)
    return structure.unflatten([jnp.where(condition, a, b) for a, b in pairs])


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


def _check_same_layout(params: Any, snapshot: Any) -> None:
    new, old = ({leaf.path: leaf.shape for leaf in leaves.flatten(t)} for t in (params, snapshot))
    if list(new.items()) != list(old.items()):
        path = next((path for path in new | old if new.get(path) != old.get(path)), "")
        raise ValueError(
            f"params differs from what stopper.init was given: the leaf {path!r} has shape "
            f"{new.get(path, 'missing')} now and {old.get(path, 'missing')} then. Pass the same "
            "pytree to both."
        )
