"""Penalties that pull weights toward 0."""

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

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        The penalty.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.l1(0.5)(jnp.array([3.0, -4.0])))
    3.5
    """
    return Penalty([Term.of("l1", strength, select)])


def l2(strength: Strength, *, select: Any = weights) -> Penalty:
    """Ridge, or weight decay: `strength / 2 * sum w^2` (Hoerl and Kennard, 1970).

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        The penalty.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.l2(0.5)({"kernel": jnp.array([[3.0, -4.0]]), "bias": jnp.ones(2)}))
    6.25
    """
    return Penalty([Term.of("l2", strength, select)])


def elastic_net(strength: Strength, l1_ratio: ArrayLike = 0.5, *, select: Any = weights) -> Penalty:
    """`strength * (l1_ratio * sum|w| + (1 - l1_ratio) / 2 * sum w^2)` (Zou and Hastie, 2005).

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        l1_ratio: The lasso's share, from 0 to 1.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        The penalty.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.elastic_net(1.0, l1_ratio=0.5)(jnp.array([3.0, -4.0])))
    9.75
    """
    share = checks.probability("l1_ratio", l1_ratio)
    return l1(strength, select=select) * share + l2(strength, select=select) * (1 - share)


def group_lasso(
    strength: Strength, axis: int | Sequence[int] | None = None, *, select: Any = weights
) -> Penalty:
    """`strength * sum_g |w_g|`, which removes whole groups of weights (Yuan and Lin, 2006).

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        axis: There is one group for each index of these axes. By default a group is a unit: the
            weights that share one entry of the bias. In a Flax kernel, `axis=-2` groups the
            weights out of each input, and `(0, -2)` does so for stacked layers.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        The penalty.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.group_lasso(1.0)(jnp.array([[3.0, 0.0], [4.0, 1.0]])))
    6.0
    """
    if axis is not None:
        listed = axis if isinstance(axis, Sequence) else [axis]
        axis = tuple(checks.integer("axis", each, -64) for each in listed)
    return Penalty([Term.of("group_lasso", strength, select, axis=axis)])
