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
    """The state of `add_penalty`.

    Attributes:
        step: The number of updates so far, or None if no strength is a schedule.
        references: The reference of each `tie`, laid out like the parameters.
    """

    step: Array | None
    references: tuple[Any, ...]


def add_penalty(penalty: Penalty) -> optax.GradientTransformationExtraArgs:
    """Adds the gradient of a penalty to the updates: `updates + grad(penalty)(params)`.

    At the start of a chain, this equals adding the penalty to the loss. Between `scale_by_adam` and
    `scale_by_learning_rate`, it bypasses Adam's moments, as the decoupled decay of AdamW does
    (Loshchilov and Hutter, 2019, https://arxiv.org/abs/1711.05101). It must come before the
    learning rate, which flips the sign of the updates.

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
