"""Penalties that pull weights toward 0."""

from collections.abc import Sequence
from typing import Any

from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.penalties._penalty import Penalty
from jaxreg.penalties._term import Strength, Term
from jaxreg.select import weights


def l1(strength: Strength, *, select: Any = weights) -> Penalty:
    """The lasso, which pulls every weight toward 0 with the same force, and so removes small ones.

    The penalty is `strength * sum|w|`, and its gradient at 0 is 0. Only a proximal step gives exact
    zeros: see `jaxreg.optim.proximal_adam`. The method is from Tibshirani (1996),
    https://doi.org/10.1111/j.2517-6161.1996.tb02080.x.

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        A `Penalty`, to call in a loss or to give to `jaxreg.optim`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.l1(0.5)(jnp.array([3.0, -4.0])))
    3.5
    """
    return Penalty([Term.of("l1", strength, select)])


def l2(strength: Strength, *, select: Any = weights) -> Penalty:
    """Ridge, or weight decay, which pulls each weight toward 0 in proportion to its size.

    The penalty is `strength / 2 * sum w^2`, so its gradient is `strength * w`. The method is from
    Hoerl and Kennard (1970), https://doi.org/10.1080/00401706.1970.10488634.

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        A `Penalty`, to call in a loss or to give to `jaxreg.optim`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.l2(0.5)({"kernel": jnp.array([[3.0, -4.0]]), "bias": jnp.ones(2)}))
    6.25
    """
    return Penalty([Term.of("l2", strength, select)])


def elastic_net(strength: Strength, l1_ratio: ArrayLike = 0.5, *, select: Any = weights) -> Penalty:
    """A blend of lasso and ridge, which removes weights but keeps correlated ones together.

    The penalty is `strength * (l1_ratio * sum|w| + (1 - l1_ratio) / 2 * sum w^2)`. The method is
    from Zou and Hastie (2005), https://doi.org/10.1111/j.1467-9868.2005.00503.x.

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        l1_ratio: The lasso's share, from 0 to 1.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        A `Penalty`, to call in a loss or to give to `jaxreg.optim`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.elastic_net(1.0, l1_ratio=0.5)(jnp.array([3.0, -4.0])))
    9.75
    """
    share = checks.probability("l1_ratio", l1_ratio)
    return l1(strength, select=select) * share + l2(strength, select=select) * (1 - share)


def group_lasso(
    strength: Strength, axis: int | Sequence[int] | None = None, *, select: Any = weights
) -> Penalty:
    """The group lasso, which removes whole groups of weights, such as units or filters.

    The penalty is `strength * sum_g |w_g|`, where `|w_g|` is the Euclidean norm of the group `g`.
    Only a proximal step gives exact zeros. The method is from Yuan and Lin (2006),
    https://doi.org/10.1111/j.1467-9868.2005.00532.x.

    Args:
        strength: A number, a traced scalar or, in `jaxreg.optim`, a schedule.
        axis: There is one group for each index of these axes. By default a group is a unit: the
            weights that share one entry of the bias. In a Flax kernel, `axis=-2` groups the
            weights out of each input, and `(0, -2)` does so for stacked layers.
        select: The leaves to penalize; see `jaxreg.select`.

    Returns:
        A `Penalty`, to call in a loss or to give to `jaxreg.optim`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.group_lasso(1.0)(jnp.array([[3.0, 0.0], [4.0, 1.0]])))
    6.0
    """
    if axis is not None:
        listed = axis if isinstance(axis, Sequence) else [axis]
        axis = tuple(checks.integer("axis", each, -64) for each in listed)
    return Penalty([Term.of("group_lasso", strength, select, axis=axis)])
