"""The selectors, and the other things that stand for one."""

import abc
import dataclasses
import fnmatch
import re
from typing import Any, NoReturn

import jax

from jaxreg._core import checks, leaves
from jaxreg._core.anatomy import Tree
from jaxreg._core.leaves import Leaf
from jaxreg.select._filters import is_filter, is_flag, is_function, needs_variables, passes


class Selector(abc.ABC):
    """A hashable rule that picks leaves of a pytree, such as `weights` or `matching("head/*")`.

    `a | b` picks the leaves that either picks, `a & b` those that both pick, `a - b` those that
    only `a` picks, and `~a` those that `a` leaves out. To give a selector to optax, write
    `select.mask(selector)`. A selector is not callable, because `optax.inject_hyperparams` would
    take it for a schedule.

    >>> from jaxreg import select
    >>> select.weights - select.matching("head/*")
    (weights - matching('head/*'))
    """

    @abc.abstractmethod
    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        """Whether the rule picks each leaf of `params`, whose outline is `tree`."""

    def _misspelt(self, tree: Tree) -> list["Selector"]:
        """The `matching` rules within this one that match no path, and so may be misspelt."""
        return []

    def __or__(self, other: Any) -> "Selector":
        return _Combined(self, "|", as_selector(other))

    def __and__(self, other: Any) -> "Selector":
        return _Combined(self, "&", as_selector(other))

    def __sub__(self, other: Any) -> "Selector":
        return _Combined(self, "-", as_selector(other))

    def __invert__(self) -> "Selector":
        return everything - self

    def __bool__(self) -> NoReturn:
        # optax would otherwise read it as one True for the whole tree.
        raise TypeError(
            f"{self!r} is a selector, not a mask. Give optax mask=select.mask({self!r}), and "
            "combine selectors with |, &, - and ~."
        )


@dataclasses.dataclass(frozen=True)
class _Weights(Selector):
    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        return [not leaf.path or not tree.is_vector(leaf) for leaf in tree.leaves]

    def __repr__(self) -> str:
        return "weights"


@dataclasses.dataclass(frozen=True)
class _Everything(Selector):
    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        return [True] * len(tree.leaves)

    def __repr__(self) -> str:
        return "everything"


@dataclasses.dataclass(frozen=True)
class _Matching(Selector):
    globs: tuple[str, ...]

    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        return [self._matches(leaf) for leaf in tree.leaves]

    def _matches(self, leaf: Leaf) -> bool:
        paths = {leaf.path, "/".join(leaf.names)}
        return any(fnmatch.fnmatchcase(path, glob) for path in paths for glob in self.globs)

    def _misspelt(self, tree: Tree) -> list[Selector]:
        starts = [re.split(r"[*?[]", glob)[0] for glob in self.globs]
        # A hidden place may stand for a whole module, unless it has a parameter's name.
        names = "kernel", "weight", "bias", "scale"
        unseen = [f"{place.path}/" for place in tree.hidden if place.names[-1] not in names]
        found = any(map(self._matches, tree.leaves + tree.hidden)) or any(
            start.startswith(path) or path.startswith(start) for start in starts for path in unseen
        )
        return [] if found else [self]

    def __repr__(self) -> str:
        return f"matching({', '.join(map(repr, self.globs))})"


@dataclasses.dataclass(frozen=True)
class _Flags(Selector):
    """A boolean pytree, held by path so that it fits boxed and partitioned parameters too."""

    on: frozenset[str]
    off: frozenset[str]

    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        return [leaf.is_float and self._flag(leaf) for leaf in tree.leaves]

    def _flag(self, leaf: Leaf) -> bool:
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
class _MaskFunction(Selector):
    """A function from the parameters to a boolean pytree, as optax takes for a mask."""

    function: Any

    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        flags = self.function(params)
        if is_flag(flags) and any(leaf.path for leaf in tree.leaves):
            raise TypeError(
                "select must be a selector, a predicate of (path, leaf), or a function from params "
                f"to a pytree of booleans, but {self.function!r} gave {flags} for the whole tree."
            )
        return _flags(flags)._picks(tree, params)


@dataclasses.dataclass(frozen=True)
class _Filter(Selector):
    """A predicate of `(path, leaf)`, or any other NNX filter."""

    filter: Any
    # `nnx.Optimizer` shows its variables to `init` only, and gives `update` the bare arrays. So the
    # verdicts on variables are remembered by path.
    verdicts: dict[str, bool] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        nodes = leaves.flatten(params, leaves.is_variable)
        boxes = {path: node for path, node in nodes if leaves.is_variable(node)}
        if not boxes and not self.verdicts and tree.leaves and needs_variables(self.filter):
            raise ValueError(
                f"select={self!r} reads NNX variables, but params holds bare arrays. Pass "
                "select=select.mask(filter, nnx.state(model, nnx.Param))."
            )

        def judge(leaf: Leaf, value: Any) -> bool:
            path = tuple(int(name) if name.isdigit() else name for name in leaf.names)
            return leaf.is_float and passes(self.filter, path, boxes.get(leaf.path, value))

        known = {} if boxes else self.verdicts
        pairs = zip(tree.leaves, jax.tree.leaves(params), strict=True)
        picks = [known[a.path] if a.path in known else judge(a, value) for a, value in pairs]
        if boxes:
            self.verdicts.update(zip((leaf.path for leaf in tree.leaves), picks, strict=True))
        return picks

    def __repr__(self) -> str:
        return getattr(self.filter, "__name__", repr(self.filter))


@dataclasses.dataclass(frozen=True)
class _Combined(Selector):
    left: Selector
    operator: str
    right: Selector

    def _picks(self, tree: Tree, params: Any) -> list[bool]:
        pairs = zip(self.left._picks(tree, params), self.right._picks(tree, params), strict=True)
        return [{"|": a or b, "&": a and b, "-": a and not b}[self.operator] for a, b in pairs]

    def _misspelt(self, tree: Tree) -> list[Selector]:
        return self.left._misspelt(tree) + self.right._misspelt(tree)

    def __repr__(self) -> str:
        return f"({self.left!r} {self.operator} {self.right!r})"


weights: Selector = _Weights()
"""Selects kernels, embeddings and other matrices, but no bias, gain or statistic.

If the parameters are one bare array, it is selected whatever its shape.
"""

everything: Selector = _Everything()
"""Selects every floating-point leaf."""


def matching(*globs: str) -> Selector:
    """Selects the leaves whose whole `/`-joined path matches any of the globs.

    Args:
        *globs: Shell patterns, in which `*` also matches `/`.

    Returns:
        The selector.

    >>> from jaxreg import select
    >>> select.mask(select.matching("head/*"), {"body.scale": 1.0, "head.scale": 1.0})
    {'body.scale': False, 'head.scale': True}
    """
    strings = globs and all(isinstance(glob, str) for glob in globs)
    fix = "Write, for example, matching('*/kernel', 'embed/*')."
    checks.require_type(strings, "globs must be one or more strings", globs, fix)
    return _Matching(globs)


def as_selector(selector: Any) -> Selector:
    """Makes a selector of anything that `select=` takes, so that it can be combined.

    Args:
        selector: A selector; a predicate of `(path, leaf)`, where the path is a tuple of names; an
            NNX filter; a pytree of booleans; or a function from the parameters to such a pytree.

    Returns:
        The selector.

    >>> from jaxreg import select
    >>> gains = select.as_selector(lambda path, leaf: path[-1] == "scale")
    >>> select.mask(~gains, {"bias": 0.0, "scale": 1.0})
    {'bias': True, 'scale': False}
    """
    if isinstance(selector, Selector):
        return selector
    if selector is ...:
        return everything
    if isinstance(selector, list | tuple) and selector and all(map(is_function, selector)):
        return _Filter(tuple(selector))
    if not is_function(selector):
        return _flags(selector)
    return _Filter(selector) if is_filter(selector) else _MaskFunction(selector)


def _flags(tree: Any) -> Selector:
    """The selector for a pytree of booleans. Whatever else comes here is refused."""
    flags = leaves.flatten(tree)
    if not flags or not all(is_flag(flag) for _, flag in flags):
        raise TypeError(
            "select must be a selector, a predicate of (path, leaf), an NNX filter or a pytree of "
            f"untraced booleans, got {checks.show(tree)}. To choose by name, use "
            "select.matching('*/kernel'), and by NNX tag, nnx.filterlib.WithTag(tag)."
        )
    return _Flags(
        on=frozenset(path for path, flag in flags if flag),
        off=frozenset(path for path, flag in flags if not flag),
    )
