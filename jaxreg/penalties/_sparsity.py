"""What a sparse penalty has removed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core import leaves, units
from jaxreg._core.anatomy import outline
from jaxreg.select import mask, weights


class Layer(NamedTuple):
    """The counts for one leaf. They are floats if the leaf has 2**31 weights or more.

    Attributes:
        zeros: The number of weights that are exactly 0.
        size: The number of weights.
        dead_units: The number of units whose weights are all exactly 0.
        units: The number of units.
    """

    zeros: Array
    size: int | float
    dead_units: Array
    units: int


class Sparsity(NamedTuple):
    """What `sparsity` counted. Printing it gives a table.

    Attributes:
        layers: For the path of each selected leaf, its `zeros`, `size`, `dead_units` and `units`.
            A unit is dead when all of its weights are exactly 0.
        fraction: The share of all the selected weights that are exactly 0.
    """

    layers: dict[str, Layer]
    fraction: Array

    def __str__(self) -> str:
        if jnp.ndim(self.fraction):
            return repr(self)
        rows = [(leaves.label(path), *map(int, layer)) for path, layer in self.layers.items()]
        rows.append(("total", *(sum(column) for column in list(zip(*rows, strict=True))[1:])))
        cells = [("leaf", "zeros", "share", "dead units")] + [
            (path, f"{zeros:,} of {size:,}", f"{zeros / max(size, 1):.1%}", f"{dead:,} of {n:,}")
            for path, zeros, size, dead, n in rows
        ]
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join(
            "  ".join([path.ljust(first), *map(str.rjust, rest, widths)]) for path, *rest in cells
        )


def sparsity(
    params: Any, axis: int | Sequence[int] | None = None, *, select: Any = weights
) -> Sparsity:
    """Counts exact zeros and dead units in each layer, to show what a sparse penalty removed.

    Args:
        params: A pytree, or one array.
        axis: There is one unit for each index of these axes. By default a unit is the weights that
            share one entry of the bias.
        select: The leaves to count; see `jaxreg.select`.

    Returns:
        A `Sparsity`, which prints as a table.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.sparsity({"kernel": jnp.array([[0.0, 1.0], [0.0, 0.0]])}))
    leaf     zeros  share  dead units
    kernel  3 of 4  75.0%      1 of 2
    total   3 of 4  75.0%      1 of 2
    """
    layers, tree = {}, outline(params)
    picks = jax.tree.leaves(mask(select, params))
    for leaf, value, pick in zip(tree.leaves, jax.tree.leaves(params), picks, strict=True):
        if pick:
            zero = jnp.asarray(leaves.read(value)) == 0
            dead = zero.all(units.within(tree, leaf, axis))
            # One stack of layers can hold more weights than int32 can count.
            kind = int if zero.size < 2**31 else float
            layers[leaf.path] = Layer(zero.sum(dtype=kind), kind(zero.size), dead.sum(), dead.size)
    zeros = jnp.stack([layer.zeros.astype(float) for layer in layers.values()]).sum()
    return Sparsity(layers, zeros / float(sum(layer.size for layer in layers.values())))
