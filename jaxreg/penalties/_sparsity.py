"""What a sparse penalty has removed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core import leaves, units
from jaxreg._core.anatomy import Tree
from jaxreg.select import mask, weights


class Layer(NamedTuple):
    """Counts for one leaf. A unit is dead when all of its weights are exactly 0."""

    zeros: Array
    size: int
    dead_units: Array
    units: int


class Sparsity(NamedTuple):
    """The counts of each selected leaf by its path, and the share of all weights that is 0.

    Printing it gives a table.
    """

    layers: dict[str, Layer]
    fraction: Array

    def __str__(self) -> str:
        if jnp.ndim(self.fraction):
            return repr(self)
        rows = [
            (path if path.isprintable() else repr(path), *map(int, layer))
            for path, layer in self.layers.items()
        ]
        rows.append(("total", *(sum(column) for column in list(zip(*rows, strict=True))[1:])))
        cells = [("leaf", "zeros", "share", "dead units")] + [
            (
                path or "(array)",
                f"{zeros:,} of {size:,}",
                f"{zeros / max(size, 1):.1%}",
                f"{dead:,} of {count:,}",
            )
            for path, zeros, size, dead, count in rows
        ]
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join(
            "  ".join([path.ljust(first), *map(str.rjust, rest, widths)]) for path, *rest in cells
        )


def sparsity(
    params: Any, axis: int | Sequence[int] | None = None, *, select: Any = weights
) -> Sparsity:
    """Counts exact zeros and dead units in each layer.

    Args:
        params: A pytree, or one array.
        axis: There is one unit for each index of these axes. By default a unit is the weights that
            share one entry of the bias.
        select: The leaves to count; see `jaxreg.select`.

    Returns:
        The counts, which print as a table.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.sparsity({"kernel": jnp.array([[0.0, 1.0], [0.0, 0.0]])}))
    leaf     zeros  share  dead units
    kernel  3 of 4  75.0%      1 of 2
    total   3 of 4  75.0%      1 of 2
    """
    layers, tree = {}, Tree(params)
    picks = jax.tree.leaves(mask(select, params))
    for leaf, pick in zip(tree.leaves, picks, strict=True):
        if pick:
            zero = jnp.asarray(leaves.read(leaf.value)) == 0
            dead = zero.all(units.within(tree, leaf, axis))
            layers[leaf.path] = Layer(zero.sum(), math.prod(leaf.shape), dead.sum(), dead.size)
    zeros = jnp.stack([layer.zeros for layer in layers.values()]).astype(float).sum()
    return Sparsity(layers, zeros / float(sum(layer.size for layer in layers.values())))
