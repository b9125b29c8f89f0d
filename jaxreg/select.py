"""Which leaves of a pytree a regularizer touches.

Wherever jaxreg takes `select=`, pass a selector from this module or a pytree of booleans. Selectors
combine with `|`, `&` and `-`. Only floating-point leaves are ever selected.

>>> import numpy as np
>>> from jaxreg import select
>>> dense = {"kernel": np.ones((4, 2)), "bias": np.ones(2)}
>>> params = {"body": dense, "head": dense}
>>> select.mask(select.weights - select.matching("head/*"), params)
{'body': {'bias': False, 'kernel': True}, 'head': {'bias': False, 'kernel': False}}
"""

import abc
import dataclasses
import fnmatch
import math
from typing import Any

import jax
import numpy as np

from jaxreg._core import checks, leaves
from jaxreg._core.leaves import Leaf

__all__ = ["Selector", "as_selector", "describe", "everything", "mask", "matching", "weights"]


class Selector(abc.ABC):
    """A hashable rule that picks leaves.

    It is not callable, because `optax.inject_hyperparams` would take it for a schedule.
    """

    @abc.abstractmethod
    def _picks(self, leaf: Leaf) -> bool: ...

    def _unmatched(self, paths: list[str]) -> list["Selector"]:
        """The parts of this rule that name none of the paths, and so are likely misspelt."""
        return []

    def __or__(self, other: Any) -> "Selector":
        return _Combined(self, "|", as_selector(other))

    def __and__(self, other: Any) -> "Selector":
        return _Combined(self, "&", as_selector(other))

    def __sub__(self, other: Any) -> "Selector":
        return _Combined(self, "-", as_selector(other))


@dataclasses.dataclass(frozen=True)
class _Weights(Selector):
    def _picks(self, leaf: Leaf) -> bool:
        # Rank alone is not enough: attention and scanned layers have biases of rank 2.
        name = leaf.path.rpartition("/")[2]
        return not leaf.path or (len(leaf.shape) >= 2 and name not in ("bias", "scale"))

    def __repr__(self) -> str:
        return "weights"


@dataclasses.dataclass(frozen=True)
class _Everything(Selector):
    def _picks(self, leaf: Leaf) -> bool:
        return True

    def __repr__(self) -> str:
        return "everything"


@dataclasses.dataclass(frozen=True)
class _Matching(Selector):
    globs: tuple[str, ...]

    def _picks(self, leaf: Leaf) -> bool:
        return any(fnmatch.fnmatchcase(leaf.path, glob) for glob in self.globs)

    def _unmatched(self, paths: list[str]) -> list[Selector]:
        return [] if any(self._picks(Leaf(path, None)) for path in paths) else [self]

    def __repr__(self) -> str:
        return f"matching({', '.join(map(repr, self.globs))})"


@dataclasses.dataclass(frozen=True)
class _Flags(Selector):
    """A boolean pytree, held by path so that it fits boxed and partitioned parameters too."""

    on: frozenset[str]
    off: frozenset[str]

    def _picks(self, leaf: Leaf) -> bool:
        path = leaf.path
        while path not in self.on and path not in self.off:
            if not path:
                raise ValueError(
                    f"select is a boolean pytree with no entry for the leaf {leaf.path!r}. Give "
                    "it the structure of the parameters, or of their upper levels."
                )
            path = path.rpartition("/")[0]
        return path in self.on

    def __repr__(self) -> str:
        return f"<boolean pytree, {len(self.on)} True and {len(self.off)} False>"


@dataclasses.dataclass(frozen=True)
class _Combined(Selector):
    left: Selector
    operator: str
    right: Selector

    def _picks(self, leaf: Leaf) -> bool:
        left, right = self.left._picks(leaf), self.right._picks(leaf)
        return {"|": left or right, "&": left and right, "-": left and not right}[self.operator]

    def _unmatched(self, paths: list[str]) -> list[Selector]:
        return self.left._unmatched(paths) + self.right._unmatched(paths)

    def __repr__(self) -> str:
        return f"({self.left!r} {self.operator} {self.right!r})"


weights: Selector = _Weights()
"""Leaves of rank 2 or more not named `bias` or `scale`, embeddings included; a bare array whole."""

everything: Selector = _Everything()
"""Every floating-point leaf."""


def matching(*globs: str) -> Selector:
    """Leaves whose whole `/`-joined path matches any of the globs. `*` also matches `/`."""
    if not globs or not all(isinstance(glob, str) for glob in globs):
        raise TypeError(
            f"globs must be one or more strings, got {checks.show(globs)}. Write, for example, "
            "matching('*/kernel', 'embed/*')."
        )
    return _Matching(globs)


def as_selector(selector: Any) -> Selector:
    """The selector itself, or the selector that a pytree of booleans stands for."""
    if isinstance(selector, Selector):
        return selector
    flags = leaves.flatten(selector)
    if not flags or not all(
        not checks.is_traced(flag) and np.shape(flag) == () and np.asarray(flag).dtype == bool
        for _, flag in flags
    ):
        raise TypeError(
            f"select must be a selector or a pytree of untraced booleans, got "
            f"{checks.show(selector)}. To choose by name, use select.matching('*/kernel')."
        )
    return _Flags(
        on=frozenset(path for path, flag in flags if flag),
        off=frozenset(path for path, flag in flags if not flag),
    )


def mask(selector: Any, params: Any) -> Any:
    """A pytree like `params` of Python booleans, as optax's `mask=` arguments take.

    Raises:
        ValueError: If the selector, or a `matching` within it, matches no leaf.
    """
    selector = as_selector(selector)
    found = leaves.flatten(params)
    picks = [leaf.is_float and selector._picks(leaf) for leaf in found]
    unmatched = selector._unmatched(leaves.all_paths(params)) or ([] if any(picks) else [selector])
    if unmatched:
        listed = [f"  {leaf.path!r} {leaf.shape}" for leaf in found[:40]]
        listed += [f"  and {len(found) - 40} more"] * (len(found) > 40)
        raise ValueError(
            f"select={unmatched[0]!r} matches no floating-point leaf of params. Use "
            "select.everything, or select.matching with a glob for the whole path. The leaves "
            "are:\n" + "\n".join(listed)
        )
    return jax.tree.unflatten(jax.tree.structure(params), picks)


def describe(selector: Any, params: Any) -> str:
    """A table of the leaves of `params`, and whether the selector touches each.

    >>> import numpy as np
    >>> from jaxreg import select
    >>> print(select.describe(select.weights, {"kernel": np.ones((4, 2)), "bias": np.ones(2)}))
    leaf    shape   selected
    bias    (2,)    no
    kernel  (4, 2)  yes
    1 of 2 leaves, 8 of 10 values
    """
    found = leaves.flatten(params)
    picks = jax.tree.leaves(mask(selector, params))
    rows = [("leaf", "shape", "selected")]
    for leaf, pick in zip(found, picks, strict=True):
        path = leaf.path if leaf.path.isprintable() else repr(leaf.path)
        rows.append((path or "(array)", str(leaf.shape), "yes" if pick else "no"))
    paths, shapes = (max(len(row[column]) for row in rows) for column in (0, 1))
    sizes = np.array([math.prod(leaf.shape) for leaf in found])
    total = f"{sum(picks)} of {len(picks)} leaves, {sizes[picks].sum():,} of {sizes.sum():,} values"
    return "\n".join([*(f"{a:<{paths}}  {b:<{shapes}}  {c}" for a, b, c in rows), total])
