"""A penalty's gradient as a step of an optax chain."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxreg._core import dtypes
from jaxreg.optim import _common
from jaxreg.penalties import Penalty


class AddPenaltyState(NamedTuple):
    """The step, if a strength is scheduled, and the reference of each `tie`."""

    step: Array | None
    references: tuple[Any, ...]


def add_penalty(penalty: Penalty) -> optax.GradientTransformationExtraArgs:
    """Adds the penalty's gradient to the updates.

    First in a chain, it equals adding the penalty to the loss (coupled). Between `scale_by_adam`
    and `scale_by_learning_rate` it bypasses the moments (decoupled, as in AdamW; Loshchilov and
    Hutter, 2019). It must come before the learning rate, which flips the updates' sign.

    Args:
        penalty: Any sum of penalties. Its schedules count the calls of `update`.

    Returns:
        A transformation whose `update` needs the parameters.

    >>> import jax.numpy as jnp, optax, jaxreg
    >>> from jaxreg import optim
    >>> tx = optax.chain(optim.add_penalty(jaxreg.l2(0.5)), optax.sgd(0.1))
    >>> w = jnp.array([2.0, -4.0])
    >>> print(tx.update(jnp.zeros(2), tx.init(w), w)[0])
    [-0.1  0.2]
    """
    _common.check_penalty(penalty)

    def init(params: Any) -> Any:
        step = jnp.zeros((), jnp.int32) if penalty.scheduled else None
        return AddPenaltyState(step, _common.references(penalty, params))

    def add(g: Any, part: Any) -> Any:
        if g is None or part is None:
            return g
        return dtypes.cast(dtypes.cast(g, part.w.dtype) + part.gradient(), jnp.result_type(g))

    @jax.named_scope("add_penalty")
    def update(updates: Any, state: Any, params: Any = None, **_: Any) -> tuple[Any, Any]:
        [gradients] = _common.columns(params, updates)
        parts = penalty.at(state.step, state.references).by_leaf(params)
        step = None if state.step is None else optax.safe_increment(state.step)
        summed = jax.tree.structure(params).unflatten(map(add, gradients, parts))
        return summed, AddPenaltyState(step, state.references)

    return optax.GradientTransformationExtraArgs(init, update)
