"""The compiled loop of `Stopper.run`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core import sharding
from jaxreg.stopping._state import Run, StoppingState

# (carry, state, index) -> (carry, state, the metric and the training metric)
Evaluate = Callable[[Any, StoppingState, Array], tuple[Any, StoppingState, list[Array]]]


def run(evaluate: Evaluate, carry: Any, state: StoppingState, max_steps: int) -> Run:
    """Repeats `evaluate` until the rule fires.

    Under `vmap`, a loop whose condition differs between runs chooses between the old and the new
    value of all that it carries, at every step. So the curves, which grow with `max_steps`, are in
    an outer loop whose condition all runs share. The inner loop makes one step or none.
    """
    blank = jnp.full(max_steps, jnp.nan, state.best_metric.dtype)

    def advance(loop: Any) -> Any:
        index, carry, state, curves = loop
        carry, state, metrics = lax.while_loop(
            lambda inner: ~inner[1].should_stop & (inner[1].step == index),
            lambda inner: evaluate(inner[0], inner[1], index),
            (carry, state, [jnp.full_like(state.best_metric, jnp.nan)] * 2),
        )
        pairs = zip(curves, metrics, strict=True)
        return (
            index + 1,
            carry,
            state,
            [lax.dynamic_update_index_in_dim(*p, index, 0) for p in pairs],
        )

    _, carry, state, curves = lax.while_loop(
        lambda loop: _in_any_run(~loop[2].should_stop) & (loop[0] < max_steps),
        advance,
        _on_the_mesh((state.step, carry, state, [blank, blank]), evaluate),
    )
    return Run(carry, state, *curves)


def _on_the_mesh(start: Any, evaluate: Evaluate) -> Any:
    """The first values of the loop, with the types that they need on the current mesh."""
    mesh, (index, carry, state, _) = jax.sharding.get_abstract_mesh(), start
    if mesh.explicit_axes:
        # `vmap` over an Explicit axis cannot batch a constant, whose type names no mesh.
        start = jax.tree.map(lambda x: jax.sharding.reshard(x, jax.typeof(x).sharding.spec), start)
    if mesh.manual_axes:
        # If each shard of a `shard_map` stops on its own, then all that it carries is its own.
        stop = jax.eval_shape(evaluate, carry, state, index)[1].should_stop
        axes = jax.typeof(stop).manual_axis_type.varying
        start = jax.tree.map(
            lambda x: lax.pcast(x, tuple(axes.difference(sharding.varying(x))), to="varying"), start
        )
    return start


@jax.custom_batching.custom_vmap
def _in_any_run(flag: Array) -> Array:
    """The flag itself, and under `vmap` whether it holds anywhere along the mapped axes."""
    return flag


_in_any_run.def_vmap(lambda _, batched, flags: (_in_any_run(flags.any()), False))
