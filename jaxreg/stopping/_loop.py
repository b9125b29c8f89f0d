"""The compiled loop of `Stopper.run`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg.stopping._state import Run, StoppingState


def run(
    evaluate: Callable[[Any, StoppingState, Array], tuple[Any, StoppingState, Array]],
    carry: Any,
    state: StoppingState,
    max_steps: int,
) -> Run:
    """Repeats `evaluate(carry, state, index) -> (carry, state, both metrics)` until the stop.

    Under `vmap`, a loop whose condition differs between runs chooses between the old and the new
    value of all that it carries, at every step. So the curves, which grow with `max_steps`, are in
    an outer loop whose condition all runs share. The inner loop makes one step or none.
    """
    blank = jnp.full((2, max_steps), jnp.nan, state.best_metric.dtype)

    def advance(loop: Any) -> Any:
        index, carry, state, curves = loop
        carry, state, metrics = lax.while_loop(
            lambda inner: ~inner[1].should_stop & (inner[1].step == index),
            lambda inner: evaluate(inner[0], inner[1], index),
            (carry, state, blank[:, 0]),
        )
        return index + 1, carry, state, lax.dynamic_update_index_in_dim(curves, metrics, index, 1)

    _, carry, state, curves = lax.while_loop(
        lambda loop: _in_any_run(~loop[2].should_stop) & (loop[0] < max_steps),
        advance,
        (state.step, carry, state, blank),
    )
    return Run(carry, state, curves[0], curves[1])


@jax.custom_batching.custom_vmap
def _in_any_run(flag: Array) -> Array:
    """The flag itself, and under `vmap` whether it holds anywhere along the mapped axes."""
    return flag


_in_any_run.def_vmap(lambda _, batched, flags: (_in_any_run(flags.any()), False))
