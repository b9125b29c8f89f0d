"""Stochastic depth."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.branches import run_branch
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import check_rank
from jaxreg.noise._dropout import dropout


@jax.named_scope("drop_path")
def drop_path(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    mode: Literal["sample", "batch"] = "sample",
    branch: Callable[[Array], Array] | None = None,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Zeroes a residual branch with probability `rate`, and else divides it by `1 - rate`.

    This is stochastic depth: a block computes `x + branch(x) * mask / (1 - rate)`, so that a deep
    network trains as many shallower ones.

    Huang et al., [Deep Networks with Stochastic Depth](https://arxiv.org/abs/1603.09382), 2016.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: The branch's output, `[batch, ...]`. If `branch` is given, it is the branch's input.
        rate: The probability of dropping.
        mode: "sample" makes a draw for each example, and "batch" one draw for the whole batch.
        branch: Computes the output, of the shape of `x`. In "batch" mode a dropped branch is not
            run, forward or backward.
        deterministic: Keep the branch, unscaled.
        axis_name: As in `dropout`.

    Returns:
        What to add to the residual stream, of the shape of `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(jaxreg.drop_path(jax.random.key(0), jnp.ones((4, 3)), 0.5))
    [[2. 2. 2.]
     [0. 0. 0.]
     [2. 2. 2.]
     [2. 2. 2.]]
    """
    x = checks.floats("x", x)
    rate = checks.probability("rate", rate)
    checks.choice("mode", mode, ("sample", "batch"))
    if mode == "sample":
        check_rank(x, "[batch, ...]", 1)
    if branch is not None:
        checks.function("branch", branch, "x")
        x = run_branch(lax.cond, key, rate, mode, deterministic, branch, x)
    shared = range(1 if mode == "sample" else 0, x.ndim)
    return dropout(
        key, x, rate, broadcast_dims=shared, deterministic=deterministic, axis_name=axis_name
    )


def drop_path_rates(max_rate: ArrayLike, depth: int) -> Array | np.ndarray:
    """A rate for each block of `drop_path`: `max_rate * i / (depth - 1)` for block `i`.

    The early blocks, on whose features all the later ones build, are dropped least. This is the
    linear rule of Huang et al., [Deep Networks with Stochastic
    Depth](https://arxiv.org/abs/1603.09382), 2016, but it starts from 0, as timm's does.

    Args:
        max_rate: The rate of the last block.
        depth: The number of blocks.

    Returns:
        The `depth` rates. Unless `max_rate` is traced they are a NumPy array, so that each is a
        constant under `jit`.

    >>> import jaxreg
    >>> print(jaxreg.drop_path_rates(0.3, 4))
    [0.  0.1 0.2 0.3]
    """
    max_rate = checks.probability("max_rate", max_rate)
    shares = np.linspace(0, 1, checks.integer("depth", depth))
    if checks.is_traced(max_rate):
        return shares.astype(np.float32) * jnp.asarray(max_rate, np.float32)
    return shares * np.asarray(max_rate, np.float64)
