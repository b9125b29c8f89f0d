"""Variational dropout around a recurrent layer, for the Linen and NNX `VariationalRNN`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes, sharding
from jaxreg.noise import dropout, variational_dropout

RATES = ("input_rate", "recurrent_rate", "output_rate")


def drop_around_rnn(
    rnn: Any,
    key: Array | None,
    run: Callable[..., Any],
    new_carry: Callable[[tuple[int, ...]], Any],
    inputs: ArrayLike,
    width_attribute: str,
    deterministic: ArrayLike,
    kwargs: dict[str, Any],
) -> Any:
    """Draws the three masks outside the loop, where they cannot change from step to step.

    `run(inputs, mask, **kwargs)` is Flax's RNN. Unless the mask is None, it multiplies the hidden
    state where that enters the recurrent weights, and only there: a GRU also copies its state
    forward, and masking that copy would erase or blow up its memory.
    """
    for name in RATES:
        checks.probability(name, getattr(rnn, name))
    keys = [None if key is None else jax.random.fold_in(checks.key(key), i) for i in range(3)]
    inputs = checks.array("inputs", inputs)
    checks.instance("cell", rnn.cell, Callable, "one of Flax's recurrent cells")
    fits = inputs.ndim > rnn.cell.num_feature_axes and inputs.shape[-1] != 0
    checks.require_shape(fits, "inputs must be [*batch, time, *features]", inputs)

    def option(name: str) -> bool:
        return getattr(rnn, name) if kwargs.get(name) is None else kwargs[name]

    time_axis = 0 if option("time_major") else inputs.ndim - rnn.cell.num_feature_axes - 1
    batch = sharding.names(rnn.axis_name) or None
    spec = batch and jax.P(*[None] * (time_axis == 0), batch)
    step = lax.index_in_dim(inputs, 0, time_axis, keepdims=False)

    def along_time(key: Array | None, rate: ArrayLike, x: Array) -> Array:
        if checks.is_off(rate, deterministic):
            return x
        options = {"time_axis": time_axis, "deterministic": deterministic, "axis_name": spec}
        return variational_dropout(key, x, rate, **options)

    mask = None
    if not checks.is_off(rnn.recurrent_rate, deterministic):
        if not hasattr(rnn.cell, width_attribute):
            raise unsupported_cell(rnn.cell)
        # The mask is built from the inputs, so that it is sharded as their batch is.
        units = jnp.ones((1,) * (step.ndim - 1) + (getattr(rnn.cell, width_attribute),), "float32")
        ones = jnp.ones_like(step[..., :1], jnp.float32) * units
        options = {"deterministic": deterministic, "axis_name": batch}
        mask = dropout(keys[1], ones, rnn.recurrent_rate, **options)
    if kwargs.get("initial_carry") is None and (axes := sharding.varying(inputs)):
        # Under `shard_map`, a loop's carry must vary from the start as it will later.
        carry = lax.pcast(new_carry(step.shape), axes, to="varying")
        kwargs = kwargs | {"initial_carry": carry}
    result = run(along_time(keys[0], rnn.input_rate, inputs), mask, **kwargs)
    carry, outputs = result if option("return_carry") else (None, result)
    outputs = jax.tree.map(functools.partial(along_time, keys[2], rnn.output_rate), outputs)
    return (carry, outputs) if option("return_carry") else outputs


def mask_state(state: Array, mask: Array) -> Array:
    """The hidden state as the recurrent weights see it."""
    wide = dtypes.widen(state)
    return (jnp.where(mask != 0, wide, 0) * mask.astype(wide.dtype)).astype(state.dtype)


def unsupported_cell(cell: Any) -> ValueError:
    """The error for a cell whose recurrent weights cannot be found."""
    return ValueError(
        f"recurrent_rate cannot reach the recurrent weights of cell={type(cell).__name__}. Use one "
        "of Flax's cells or a subclass, without a transform around it, or set recurrent_rate=0."
    )
