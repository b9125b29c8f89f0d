"""A penalty's gradient as a step of an optax chain."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxreg._core import dtypes
from jaxreg.optim import _carry
from jaxreg.penalties import Penalty
from jaxreg.penalties._penalty import by_leaf


class AddPenaltyState(NamedTuple):
    """The step, if a strength is scheduled, and the reference of each `tie`."""

    step: Array | None
    references: tuple[Any, ...]


def add_penalty(penalty: Penalty) -> optax.GradientTransformation:
    """Adds the penalty's gradient to the updates.

    First in a chain, it equals adding the penalty to the loss (coupled). Between `scale_by_adam`
    and `scale_by_learning_rate` it bypasses the moments (decoupled, as in AdamW; Loshchilov and
    Hutter, 2019). It must come before the learning rate, which flips the updates' sign.

    >>> import jax.numpy as jnp, optax, jaxreg
    >>> from jaxreg import optim
    >>> tx = optax.chain(optim.add_penalty(jaxreg.l2(0.5)), optax.sgd(0.1))
    >>> w = jnp.array([2.0, -4.0])
    >>> print(tx.update(jnp.zeros(2), tx.init(w), w)[0])
    [-0.1  0.2]
    """
    _carry.check_penalty(penalty)

    def init(params: Any) -> Any:
        scheduled = any(term.schedule for term in penalty.terms)
        step = jnp.zeros((), jnp.int32) if scheduled else None
        return AddPenaltyState(step, _carry.references(penalty, params))

    @jax.named_scope("add_penalty")
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        _carry.check_params(params)
        rows = by_leaf(_carry.current(penalty, state.step, state.references), params)
        structure, results = jax.tree.structure(params), []
        for given, (_, w, pieces) in zip(structure.flatten_up_to(updates), rows, strict=True):
            if pieces and given is not None:
                dtype = jnp.result_type(given)
                total = sum((piece.gradient(w) for piece in pieces), dtypes.cast(given, w.dtype))
                given = dtypes.cast(total, dtype)
            results.append(given)
        step = None if state.step is None else optax.safe_increment(state.step)
        return structure.unflatten(results), AddPenaltyState(step, state.references)

    return optax.GradientTransformation(init, update)
