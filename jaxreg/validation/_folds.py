"""Splitting rows into folds."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks


class Fold(NamedTuple):
    """One split of the rows.

    Attributes:
        train: The indices of the rows to train on.
        validation: The indices of the rows that are held out.
    """

    train: Any
    validation: Any


def k_fold(key: Array | None, n: int, k: int = 5, *, stratify: Any = None) -> list[Fold]:
    """Splits `n` rows into `k` folds, so that each row is held out once.

    The first `n % k` folds hold out one row more than the others.

    Args:
        key: Shuffles the rows. `None` keeps their order, which gives scikit-learn's `KFold`.
        n: The number of rows.
        k: The number of folds. With `k = n`, each leaves one row out. `n * k` may be up to `2**30`.
        stratify: A label for each row. Each label's count then differs by at most 1 between folds.
            Real-valued targets are spread evenly by rank.

    Returns:
        A list of `k` pairs of training and held-out indices.

    >>> from jaxreg import validation
    >>> for train, held_out in validation.k_fold(None, 5, 2):
    ...     print(train, held_out)
    [3 4] [0 1 2]
    [0 1 2] [3 4]
    """
    key = None if key is None else checks.key(key)
    n, k = checks.integer("n", n, 2), checks.integer("k", k, 2)
    checks.require(k <= n, f"k must be at most the number of rows, {n}", k)
    if n * k > 2**30:
        raise ValueError(f"{k} folds of {n} rows need over 2**30 indices (4 GiB). Use a smaller k.")
    order = np.arange(n, dtype=np.int32) if key is None else jax.random.permutation(key, n)
    if stratify is not None:
        shape = stratify.shape if hasattr(stratify, "shape") else np.array(stratify, object).shape
        rule = f"stratify must have shape ({n},), a label a row"
        checks.require(shape == (n,), rule, shape, "For one-hot labels, pass labels.argmax(-1).")
        if not checks.is_traced(stratify):
            stratify = np.unique(np.asarray(stratify), return_inverse=True)[1]
        xp = _namespace(order, stratify)
        order = xp.asarray(order)
        # Deal the rows out label by label, and then gather each fold's in their shuffled order.
        rank = xp.argsort(xp.argsort(xp.asarray(stratify)[order], stable=True))
        order = order[xp.argsort(rank % k, stable=True)]
    xp = _namespace(order)
    order = xp.asarray(order)
    edges = [fold * (n // k) + min(fold, n % k) for fold in range(k + 1)]
    return [
        Fold(xp.concatenate([order[:start], order[stop:]]), order[start:stop])
        for start, stop in itertools.pairwise(edges)
    ]


def _namespace(*arrays: Any) -> Any:
    """NumPy where it can serve, because JAX would compile an operation for each fold's slice."""
    return jnp if any(map(checks.is_traced, arrays)) else np


@jax.tree_util.register_static
class Lengths(tuple[int, ...]):
    """The distinct lengths among stacked rows of indices."""


class Stacked(NamedTuple):
    """One side of every fold, brought to one length by repeating each fold's first row.

    The repeats come first, so that rows in order stay in order, and the last rows stay the last.
    """

    indices: Any
    counts: Any
    lengths: Lengths

    def is_sound(self, held_out: "Stacked", n: int) -> Array:
        """Whether a traced fold's indices are in range, and its two sides have none in common."""
        both = jnp.concatenate([self.indices, held_out.indices])
        trains = jnp.zeros(n, bool).at[self.indices].set(True)
        return ((both >= 0) & (both < n)).all() & ~trains[held_out.indices].any()


def stack(folds: Iterable[Any], n: int) -> Fold:
    """Checks pairs of index arrays, and stacks each side."""
    pairs = list(folds) if isinstance(folds, Iterable) else []
    paired = pairs and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs)
    rule = "folds must be pairs of (train, validation) indices"
    checks.require_type(paired, rule, folds, "Make them with validation.k_fold(key, n, k).")
    xp = _namespace(*itertools.chain(*pairs))
    pairs = [[xp.asarray(side) for side in pair] for pair in pairs]
    for number, (train, validation) in enumerate(pairs):
        for side in (train, validation):
            is_vector = side.ndim == 1 and side.size and side.dtype.kind in "iu"
            rule = f"Fold {number} must hold two non-empty vectors of row indices"
            checks.require(is_vector, rule, side, "For a mask, pass np.flatnonzero(mask).")
            if xp is np and not 0 <= side.min() <= side.max() < n:
                raise ValueError(
                    f"Fold {number} has indices from {side.min()} to {side.max()}, but data has "
                    f"{n} rows. Make the folds for this data."
                )
        if xp is np and np.isin(validation, train, kind="table").any():
            raise ValueError(f"Fold {number} trains on rows that it holds out. Keep them apart.")

    def pad(sides: tuple[Any, ...]) -> Stacked:
        counts = [len(side) for side in sides]
        longest = max(counts)
        rows = [xp.pad(side.astype(np.int32), (longest - len(side), 0), "edge") for side in sides]
        return Stacked(xp.stack(rows), np.array(counts, np.int32), Lengths(sorted(set(counts))))

    return Fold(*map(pad, zip(*pairs, strict=True)))
