"""What the names and shapes in a parameter tree say about its leaves.

It knows how Flax, Equinox, Haiku, Keras and PyTorch name things. Rank alone cannot tell a weight
from a bias, since attention's biases have two axes, and stacking for `scan` gives every leaf one
more.
"""

import collections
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

    Each is some leading axes, those of a stack, and then one run of neighbouring axes.
    """
    size, ndim = len(shape), len(weight.shape)
    ways = (
        (*range(stacked), *range(start, start + size - stacked))
        for stacked, start in itertools.product(range(size), range(ndim))
        if stacked <= start <= ndim - size + stacked
    )
    return {axes for axes in ways if tuple(weight.shape[axis] for axis in axes) == shape}


class Tree:
    """A parameter pytree, read for its layers.

    Attributes:
        leaves: The leaves, in the order of `jax.tree.leaves`.
        hidden: The places that `optax.masked` and `optax.partition` have emptied.
        nodes: The modules and boxes, by the names on their paths.
        layers: For each path, the leaves directly under it by name, with the hidden ones.
    """

    def __init__(self, params: Any) -> None:
        self.hidden: list[Leaf] = []
        self.nodes: dict[tuple[str, ...], Any] = {}

        def note(keys: jax.tree_util.KeyPath, node: Any) -> bool:
            if not isinstance(node, dict | list | jax.Array):
                place = Leaf(leaves.path_of(keys, params), None)
                self.nodes.setdefault(place.names if place.path else (), node)
                self.hidden += [place] * (type(node).__name__ == "MaskedNode")
            return False

        found, self.structure = jax.tree.flatten_with_path(params, note, is_leaf_takes_path=True)
        self.leaves = [Leaf(leaves.path_of(keys, params), value) for keys, value in found]
        self.layers: dict[tuple[str, ...], dict[str, Leaf]] = collections.defaultdict(dict)
        for leaf in self.leaves + self.hidden:
            *layer, name = leaf.names
            self.layers[tuple(layer)][name.removesuffix(":0")] = leaf

    def beside(self, leaf: Leaf) -> dict[str, Leaf]:
        """The leaves of the same layer, by name."""
        return self.layers.get(leaf.names[:-1], {})

    def owner(self, leaf: Leaf) -> type:
        """The class of the module that holds the leaf, if the tree is made of modules."""
        return type(self.nodes.get(leaf.names[:-1]))

    def is_vector(self, leaf: Leaf) -> bool:
        """Whether the leaf is a bias, a gain or a statistic, or a stack of them: not a weight."""
        if len(leaf.shape) < 2 or self._is_named_vector(leaf):
            return True
        return len(leaf.shape) == 2 and words(leaf.names[-1])[-1] != "kernel" and self.stacked(leaf)

    def stacked(self, leaf: Leaf) -> bool:
        """Whether the tree shows that the leaf's first axis runs over layers."""
        names = leaf.names
        return any(names[:length] in self._stacks for length in range(len(names)))

    @functools.cached_property
    def _stacks(self) -> set[tuple[str, ...]]:
        """The paths whose leaves all have one length, and include a bias or gain of two axes."""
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
