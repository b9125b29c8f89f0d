"""What the names and shapes in a parameter tree say about its leaves.

This module knows how Flax, Equinox, Haiku, Keras and PyTorch name things. Rank alone cannot tell a
weight from a bias, since attention's biases have two axes, and stacking for `scan` gives every leaf
one more.
"""

import collections
import dataclasses
import functools
import itertools
import re
from typing import Any

import jax

from jaxreg._core import leaves
from jaxreg._core.leaves import Leaf

_MATRIX = {"kernel", "weight", "weights", "w", "embedding", "embeddings"}
_VECTOR = {"bias", "biases", "scale", "offset", "gamma", "gain", "shift", "alpha", "slope"}
_STATISTIC = {"mean", "var", "variance"}
_NORM = re.compile(r".*norm(alization)?|ln|lnf|bn|gn|rms")
_LINEAR = {"proj", "linear", "dense", "conv", "fc", "embed", "embedding", "embeddings", "kernel"}


@functools.lru_cache(4096)
def words(name: str) -> list[str]:
    """The words of a name, in lower case and without its numbers."""
    return re.findall("[a-z]+", name.lower()) or [""]


def _is_norm(name: str) -> bool:
    return words(name)[-1] not in _LINEAR and any(map(_NORM.fullmatch, words(name)))


def bias_axes(weight: Leaf, shape: tuple[int, ...]) -> set[tuple[int, ...]]:
    """The ways in which a bias of this shape can lie along the axes of the weight.

    Each way is a tuple of the weight's axes: the leading axes of a stack, if there is one, and then
    one run of neighbouring axes.
    """
    size, ndim = len(shape), len(weight.shape)
    ways = (
        (*range(stacked), *range(start, start + size - stacked))
        for stacked, start in itertools.product(range(size), range(ndim))
        if stacked <= start <= ndim - size + stacked
    )
    return {axes for axes in ways if tuple(weight.shape[axis] for axis in axes) == shape}


@dataclasses.dataclass(frozen=True, eq=False)
class _Blank:
    """Stands in for the value of a leaf, so that a cached `Tree` keeps no array alive."""

    shape: tuple[int, ...]
    dtype: Any


def _form(value: Any) -> tuple[tuple[int, ...], Any]:
    return tuple(getattr(value, "shape", ())), leaves.dtype_of(value)


def outline(params: Any) -> "Tree":
    """`Tree(params)`, cached, so that an eager loop reads the names of a model only once."""
    values, structure = jax.tree.flatten(params)
    return _outline(structure, tuple(map(_form, values)))


@functools.lru_cache(64)
def _outline(structure: Any, forms: tuple[Any, ...]) -> "Tree":
    return Tree(structure.unflatten(itertools.starmap(_Blank, forms)))


class Tree:
    """The layers of a parameter pytree. It holds names, shapes and dtypes, but no arrays.

    Attributes:
        leaves: The leaves, in the order of `jax.tree.leaves`.
        hidden: The places that `optax.masked` and `optax.partition` have emptied.
        layers: For each path, the leaves directly under it by name, with the hidden ones.
    """

    def __init__(self, params: Any) -> None:
        self.hidden: list[Leaf] = []
        self._classes: dict[tuple[str, ...], type] = {}

        def note(keys: jax.tree_util.KeyPath, node: Any) -> bool:
            if not isinstance(node, dict | list | _Blank):
                place = Leaf(leaves.path_of(keys, params), None)
                self._classes.setdefault(place.names if place.path else (), type(node))
                self.hidden += [place] * (type(node).__name__ == "MaskedNode")
            return False

        found = jax.tree.leaves_with_path(params, note, is_leaf_takes_path=True)
        self.leaves = [
            Leaf(leaves.path_of(keys, params), _Blank(*_form(value))) for keys, value in found
        ]
        self.layers: dict[tuple[str, ...], dict[str, Leaf]] = collections.defaultdict(dict)
        for leaf in self.leaves + self.hidden:
            *layer, name = leaf.names
            self.layers[tuple(layer)][name.removesuffix(":0")] = leaf

    def beside(self, leaf: Leaf) -> dict[str, Leaf]:
        """The leaves of the same layer, by name."""
        return self.layers.get(leaf.names[:-1], {})

    def owner(self, leaf: Leaf) -> type:
        """The class of the module that holds the leaf, if the tree is made of modules."""
        return self._classes.get(leaf.names[:-1], dict)

    def is_vector(self, leaf: Leaf) -> bool:
        """Whether the leaf is a bias, a gain, a statistic or a stack of them, and so no weight."""
        return leaf in self._vectors

    def stacked(self, leaf: Leaf) -> bool:
        """Whether the tree shows that the leaf's first axis runs over layers."""
        names = leaf.names
        return any(names[:length] in self._stacks for length in range(len(names)))

    @functools.cached_property
    def _vectors(self) -> set[Leaf]:
        return {
            leaf
            for leaf in self.leaves + self.hidden
            if len(leaf.shape) < 2
            or self._is_named_vector(leaf)
            or (
                len(leaf.shape) == 2
                and words(leaf.names[-1])[-1] != "kernel"
                and self.stacked(leaf)
            )
        }

    @functools.cached_property
    def _stacks(self) -> set[tuple[str, ...]]:
        """The paths below which the layers are stacked.

        All the leaves below such a path have the same first length, and one of them is named as a
        bias or a gain although it has two axes.
        """
        below = collections.defaultdict(list)
        for leaf in filter(lambda leaf: leaf.is_float and leaf.shape, self.leaves):
            names = leaf.names
            for length in range(len(names)):
                below[names[:length]].append(leaf)
        return {
            path
            for path, found in below.items()
            if len({leaf.shape[0] for leaf in found}) == 1
            and min(len(leaf.shape) for leaf in found) == 2 < max(len(leaf.shape) for leaf in found)
            and any(
                len(leaf.shape) == 2 and leaf.shape[1] > 1 and self._is_named_vector(leaf)
                for leaf in found
            )
        }

    def _is_named_vector(self, leaf: Leaf) -> bool:
        """Whether the names of the leaf and of its neighbours mark it as a vector."""
        *_, layer, name = "", *leaf.names
        own, beside = words(name), self.beside(leaf)
        if name.isdigit():  # A list has no names, but a bias follows its weight.
            last = beside.get(str(int(name) - 1), leaf)
            return len(last.shape) == len(leaf.shape) + 1 and bool(bias_axes(last, leaf.shape))
        if re.fullmatch(r"b(\d*|_\w{1,3})", name):  # Beside an `a`, it is a factor of LoRA.
            return "a" not in beside and any(words(other)[0] in _MATRIX for other in beside)
        if own[-1] in _STATISTIC:  # A lone `mean` is a Bayesian layer's weight.
            return own[0] in ("running", "moving") or "var" in beside or "variance" in beside
        if name in ("g", "weight_g") or (own[-1] not in _MATRIX and {own[0], own[-1]} & _VECTOR):
            return True
        if own not in (["weight"], ["w"], ["beta"]):
            return _is_norm(name)
        twin = beside.get("gamma" if own == ["beta"] else "bias")
        if twin is not None and twin.shape:
            return twin.shape == leaf.shape
        return "Norm" in self.owner(leaf).__name__ or _is_norm(layer)
