"""Soft parameter sharing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core import checks, leaves
from jaxreg.penalties._penalty import Penalty
from jaxreg.penalties._term import Strength, Term
from jaxreg.select import as_selector, everything, mask


def tie(strength: Strength, reference: Any = None, *, select: Any = everything) -> Penalty:
    """Pulls parameters toward another set of parameters, such as the pretrained ones.

    The penalty is `strength / 2 * sum (w - reference)^2`. With pretrained weights as the reference,
    this is L2-SP (Li et al., 2018, https://arxiv.org/abs/1802.01483). If you build it inside a loss
    from a second set of trained parameters, it shares the two softly, and both get gradients
    (Lasserre et al., 2006).

    The selected leaves are copied, so the original may be trained or donated. An optimizer of
    `jaxreg.optim` takes that copy into its state, and leaves the penalty one in host memory. In a
    loss, pass the penalty to the jitted function as an argument: a closure would compile the
    reference into the program as a constant.

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        reference: The other set, whose leaves are paired with the parameters by path. In
            `jaxreg.optim` it may be None, for the parameters that `init` is given, or shapes alone,
            for a state that a checkpoint will fill.
        select: The leaves to pull; see `jaxreg.select`.

    Returns:
        A `Penalty`, to call in a loss or to give to `jaxreg.optim`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> loss = lambda p: jaxreg.tie(0.5, p["b"])(p["a"])
    >>> grads = jax.grad(loss)({"a": jnp.array([3.0]), "b": jnp.array([1.0])})
    >>> print(grads["a"], grads["b"])
    [1.] [-1.]
    """
    selector = as_selector(select)
    if reference is None:
        return Penalty([Term.of("tie", strength, selector)])
    found = leaves.flatten(reference)
    floats = [leaf.is_float for leaf in found]
    rule = "reference must be a pytree with floating-point leaves"
    checks.require(any(floats), rule, reference, "Write tie(strength, reference).")
    try:
        picks = jax.tree.leaves(mask(selector, reference, strict=False))
    except ValueError:  # The selector was written for the parameters, and cannot judge this tree.
        picks = floats
    copies = {path: _copy(value) for (path, value), pick in zip(found, picks, strict=True) if pick}
    return Penalty([Term.of("tie", strength, selector, reference=copies)])


def _copy(value: Any) -> Any:
    """Copies a leaf where it is, since a model on the host may not fit on one device."""
    if isinstance(value, jax.Array | jax.Ref):
        return jnp.array(leaves.read(value))
    if isinstance(value, jax.ShapeDtypeStruct):
        return value
    return np.array(value, jnp.result_type(value))
