"""Penalties that pull weights toward 0.

A strength is a number, a traced scalar or, in `jaxreg.optim`, a schedule. `select` is a selector
or a pytree of booleans; the default leaves out biases and normalization scales.
"""

from collections.abc import Sequence
from typing import Any

from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.penalties._penalty import Penalty
from jaxreg.penalties._term import Strength, Term
from jaxreg.select import weights


def l1(strength: Strength, *, select: Any = weights) -> Penalty:
    """The lasso, `strength * sum|w|` (Tibshirani, 1996). Its gradient at 0 is 0.

    Only a proximal step gives exact zeros: see `jaxreg.optim.proximal_adam`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.l1(0.5)(jnp.array([3.0, -4.0])))
    3.5
    """
    return Penalty([Term.of("l1", strength, select)])


def l2(strength: Strength, *, select: Any = weights) -> Penalty:
    """Ridge, or weight decay: `strength / 2 * sum w^2` (Hoerl and Kennard, 1970).

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.l2(0.5)({"kernel": jnp.array([[3.0, -4.0]]), "bias": jnp.ones(2)}))
    6.25
    """
    return Penalty([Term.of("l2", strength, select)])


def elastic_net(strength: Strength, l1_ratio: ArrayLike = 0.5, *, select: Any = weights) -> Penalty:
    """`strength * (l1_ratio * sum|w| + (1 - l1_ratio) / 2 * sum w^2)` (Zou and Hastie, 2005).

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.elastic_net(1.0, l1_ratio=0.5)(jnp.array([3.0, -4.0])))
    9.75
    """
    checks.probability("l1_ratio", l1_ratio)
    return l1(strength, select=select) * l1_ratio + l2(strength, select=select) * (1 - l1_ratio)


def group_lasso(
    strength: Strength, axis: int | Sequence[int] = -1, *, select: Any = weights
) -> Penalty:
    """`strength * sum_g |w_g|`, with a group `g` for each index of `axis` (Yuan and Lin, 2006).

    In a Flax kernel, `axis=-1` groups the weights into each unit or filter, and `axis=-2` those out
    of each input. Several axes give a group for each combination: `(0, -1)` suits scanned layers.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.group_lasso(1.0)(jnp.array([[3.0, 0.0], [4.0, 1.0]])))
    6.0
    """
    listed = axis if isinstance(axis, Sequence) else [axis]
    axes = tuple(checks.integer("axis", each, -64) for each in listed)
    return Penalty([Term.of("group_lasso", strength, select, axis=axes)])
