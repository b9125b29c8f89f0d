"""The selectors, and the other things that stand for one."""

import abc
import dataclasses
import fnmatch
import re
from typing import Any, NoReturn

from jaxreg._core import checks, leaves
from jaxreg._core.anatomy import Tree
from jaxreg._core.leaves import Leaf
from jaxreg.select._filters import is_filter, is_flag, is_function, needs_variables, passes


class Selector(abc.ABC):
    """A hashable rule that picks leaves. To give one to optax, write `select.mask(selector)`.

    It is not callable, because `optax.inject_hyperparams` would take it for a schedule.
    """

    @abc.abstractmethod
    def _picks(self, tree: Tree) -> list[bool]:
        """The verdict on each leaf."""

    def _misspelt(self, tree: Tree) -> list["Selector"]:
        """The parts of this rule that name none of the paths."""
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
    def _picks(self, tree: Tree) -> list[bool]:
        return [not leaf.path or not tree.is_vector(leaf) for leaf in tree.leaves]

    def __repr__(self) -> str:
        return "weights"


@dataclasses.dataclass(frozen=True)
class _Everything(Selector):
    def _picks(self, tree: Tree) -> list[bool]:
        return [True] * len(tree.leaves)

    def __repr__(self) -> str:
        return "everything"


@dataclasses.dataclass(frozen=True)
class _Matching(Selector):
    globs: tuple[str, ...]

    def _picks(self, tree: Tree) -> list[bool]:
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

    def _picks(self, tree: Tree) -> list[bool]:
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

    def _picks(self, tree: Tree) -> list[bool]:
        flags = self.function(tree.structure.unflatten(leaf.value for leaf in tree.leaves))
        if is_flag(flags) and any(leaf.path for leaf in tree.leaves):
            raise TypeError(
                "select must be a selector, a predicate of (path, leaf), or a function from params "
                f"to a pytree of booleans, but {self.function!r} gave {flags} for the whole tree."
            )
        return _flags(flags)._picks(tree)


@dataclasses.dataclass(frozen=True)
class _Filter(Selector):
    """A predicate of `(path, leaf)`, or any other NNX filter."""

    filter: Any
    # `nnx.Optimizer` shows its variables to `init` only, and gives `update` the bare arrays.
    verdicts: dict[str, bool] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def _picks(self, tree: Tree) -> list[bool]:
        boxes = {names: node for names, node in tree.nodes.items() if leaves.is_variable(node)}
        if not boxes and not self.verdicts and tree.leaves and needs_variables(self.filter):
            raise ValueError(
                f"select={self!r} reads NNX variables, but params holds bare arrays. Pass "
                "select=select.mask(filter, nnx.state(model, nnx.Param))."
            )
        picks = []
        for leaf in tree.leaves:
            if boxes or leaf.path not in self.verdicts:
                path = tuple(int(name) if name.isdigit() else name for name in leaf.names)
                value = boxes.get(leaf.names, leaf.value)
                picks.append(leaf.is_float and passes(self.filter, path, value))
            else:
                picks.append(self.verdicts[leaf.path])
            if boxes:
                self.verdicts[leaf.path] = picks[-1]
        return picks

    def __repr__(self) -> str:
        return getattr(self.filter, "__name__", repr(self.filter))


@dataclasses.dataclass(frozen=True)
class _Combined(Selector):
    left: Selector
    operator: str
    right: Selector

    def _picks(self, tree: Tree) -> list[bool]:
        pairs = zip(self.left._picks(tree), self.right._picks(tree), strict=True)
        return [{"|": a or b, "&": a and b, "-": a and not b}[self.operator] for a, b in pairs]

    def _misspelt(self, tree: Tree) -> list[Selector]:
        return self.left._misspelt(tree) + self.right._misspelt(tree)

    def __repr__(self) -> str:
        return f"({self.left!r} {self.operator} {self.right!r})"


weights: Selector = _Weights()
"""Kernels, embeddings and other matrices, but no bias, gain or statistic; a bare array whole."""

everything: Selector = _Everything()
"""Every floating-point leaf."""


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
    if not globs or not all(isinstance(glob, str) for glob in globs):
        raise TypeError(
            f"globs must be one or more strings, got {checks.show(globs)}. Write, for example, "
            "matching('*/kernel', 'embed/*')."
        )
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
