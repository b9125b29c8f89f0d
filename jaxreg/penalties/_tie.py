"""Soft parameter sharing."""

from typing import Any

import jax.numpy as jnp

from jaxreg._core import checks, leaves
from jaxreg.penalties._penalty import Penalty
from jaxreg.penalties._term import Strength, Term
from jaxreg.select import everything


def tie(strength: Strength, reference: Any, *, select: Any = everything) -> Penalty:
    """Pulls parameters toward another set: `strength / 2 * sum (w - reference)^2`.

    Leaves are paired by path. Built inside a loss from a second set of trained parameters, it
    shares them softly, and both sets get gradients (Lasserre et al., 2006). With pretrained weights
    as the reference it is L2-SP (Li et al., 2018).

    The reference is copied, so the original may be trained or donated. `jaxreg.optim` keeps it in
    the optimizer's state. In a loss, pass the penalty to the jitted function as an argument: a
    closure would compile the reference into the program as a constant.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> loss = lambda p: jaxreg.tie(0.5, p["b"])(p["a"])
    >>> grads = jax.grad(loss)({"a": jnp.array([3.0]), "b": jnp.array([1.0])})
    >>> print(grads["a"], grads["b"])
    [1.] [-1.]
    """
    arrays = {
        leaf.path: jnp.array(leaf.value) for leaf in leaves.flatten(reference) if leaf.is_float
    }
    if not arrays:
        raise ValueError(
            f"reference must be a pytree with floating-point leaves, got {checks.show(reference)}. "
            "Write tie(strength, reference)."
        )
    return Penalty([Term.of("tie", strength, select, reference=arrays)])
