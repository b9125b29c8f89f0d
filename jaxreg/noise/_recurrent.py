"""Variational dropout around a recurrent layer, for the Linen and NNX `VariationalRNN`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.noise._common import is_off, scale_kept
from jaxreg.noise._dropout import dropout, variational_dropout

RATES = ("input_rate", "recurrent_rate", "output_rate")


def drop_around_rnn(
    rnn: Any,
    key: Array | None,
    run: Callable[[Array, Array | None], Any],
    inputs: ArrayLike,
    width_attribute: str,
    time_major: bool | None,
    deterministic: ArrayLike,
) -> Any:
    """Draws the three masks outside the loop, where they cannot change from step to step.

    `run(inputs, mask)` returns the outputs or `(carry, outputs)`. Unless the mask is None, it
    multiplies the hidden state where that enters the recurrent weights, and only there: a GRU
    also copies its state forward, and masking that copy would erase or blow up its memory.
    """
    for name in RATES:
        checks.probability(name, getattr(rnn, name))
    keys = [None if key is None else jax.random.fold_in(checks.key(key), i) for i in range(3)]
    inputs = checks.floats("inputs", inputs)
    checks.instance("cell", rnn.cell, Callable, "one of Flax's recurrent cells")
    if inputs.ndim <= rnn.cell.num_feature_axes or not inputs.shape[-1]:
        raise ValueError(f"inputs must be [*batch, time, *features], got shape {inputs.shape}.")
    time_major = rnn.time_major if time_major is None else time_major
    time_axis = 0 if time_major else inputs.ndim - rnn.cell.num_feature_axes - 1
    options = {"time_axis": time_axis, "deterministic": deterministic}

    mask = None
    if not is_off(rnn.recurrent_rate, deterministic):
        if not hasattr(rnn.cell, width_attribute):
            raise unsupported_cell(rnn.cell)
        # Built from the inputs, so that it is sharded as their batch is.
        rows = jnp.ones_like(lax.index_in_dim(inputs, 0, time_axis, False)[..., :1], jnp.float32)
        ones = rows * jnp.ones(
            (1,) * (rows.ndim - 1) + (getattr(rnn.cell, width_attribute),), jnp.float32
        )
        mask = dropout(keys[1], ones, rnn.recurrent_rate, deterministic=deterministic)
    result = run(variational_dropout(keys[0], inputs, rnn.input_rate, **options), mask)
    if isinstance(result, tuple):
        return result[0], variational_dropout(keys[2], result[1], rnn.output_rate, **options)
    return variational_dropout(keys[2], result, rnn.output_rate, **options)


def mask_state(state: Array, mask: Array) -> Array:
    """The hidden state as the recurrent weights see it."""
    return scale_kept(mask != 0, state, mask)


def unsupported_cell(cell: Any) -> ValueError:
    """The error for a cell whose recurrent weights cannot be found."""
    return ValueError(
        f"recurrent_rate cannot reach the recurrent weights of cell={type(cell).__name__}. Use one "
        "of Flax's cells or a subclass, without a transform around it, or set recurrent_rate=0."
    )
