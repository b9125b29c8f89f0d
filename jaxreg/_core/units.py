"""The units of a layer: a unit is the weights that share one entry of the bias."""

import functools
import math
import re
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks
from jaxreg._core.anatomy import Tree, bias_axes, words
from jaxreg._core.leaves import Leaf

Axes = tuple[int, ...]


def squared(w: Array) -> Array:
    """`|w|^2`, which is real for complex `w` too."""
    return (w * w.conj()).real if jnp.iscomplexobj(w) else w * w


def norm(w: Array, axes: Axes) -> Array:
    """The Euclidean norm over `axes`, which are kept. Its derivatives at 0 are 0, not NaN."""
    total = squared(w).sum(axes, keepdims=True)
    zero = total == 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, total)))


def within(tree: Tree, leaf: Leaf, axis: int | Sequence[int] | None) -> Axes:
    """The axes that one unit spans. There is a unit for each index of `axis`, if it is given."""
    if axis is None:
        units = _unit_axes(tree, leaf)
    else:
        units = checks.axes(f"For the leaf {leaf.path!r}, axis", axis, len(leaf.shape))
    return tuple(each for each in range(len(leaf.shape)) if each not in units)


@functools.lru_cache(2**14)
def _unit_axes(tree: Tree, leaf: Leaf) -> Axes:
    """The axes that number the units, as far as the tree shows them."""
    if tree.is_vector(leaf):
        return tuple(range(len(leaf.shape)))
    units = _by_name(tree, leaf) or _by_bias(tree, leaf) or _by_shape(tree, leaf)
    if units is None:
        raise ValueError(
            f"The tree does not show where the units of the leaf {leaf.path!r} lie in its shape "
            f"{leaf.shape}. Pass axis: -1 for a Flax kernel, (0, -1) for a stack of them, (-2, -1) "
            "for attention's query, key and value, or 0 for a PyTorch weight. Use select= to give "
            "different leaves different axes."
        )
    return units


def _by_name(tree: Tree, leaf: Leaf) -> Axes | None:
    """The units of Keras's and Haiku's depthwise and transposed kernels, which are irregular."""
    name, last = "/".join(leaf.names[-2:]), len(leaf.shape) - 1
    if last < 2 or _is_weight(leaf):
        return None
    stack = (0,) * tree.stacked(leaf)
    if "depthwise" in name:
        return (*stack, last - 1, last)
    return (*stack, last - 1) if re.search(r"\d_?d_transpose", name) else None


def _by_bias(tree: Tree, leaf: Leaf) -> Axes | None:
    """The axes along which the leaf's bias lies, if there is only one way for it to do so."""
    ways, last = _ways(tree, leaf), len(leaf.shape) - 1
    if len(ways) > 1:
        # Equal lengths leave a choice, which the library's convention settles.
        first = _outputs_first(tree, leaf)
        ways = {
            axes
            for axes in ways
            if first is not None and axes[-1] == (len(axes) - 1 if first else last)
        }
    return ways.pop() if len(ways) == 1 else None


def _by_shape(tree: Tree, leaf: Leaf) -> Axes | None:
    """The units of a leaf with no bias, which are clear only in a matrix or a convolution."""
    stack, first = (0,) * tree.stacked(leaf), _outputs_first(tree, leaf)
    if first is None or (len(leaf.shape) > 2 and _ways(tree, leaf)):
        return None
    *_, layer, _ = "", *leaf.names
    window = leaf.shape[len(stack) :][2:] if first else leaf.shape[len(stack) : -2]
    if math.prod(window) == 1:
        clear = True
    elif len(window) == 1:
        clear = "conv" in (layer + tree.owner(leaf).__name__).lower()
    elif len(window) == 2:
        square = len({*window} - {1}) == 1 and layer not in ("query", "key", "value", "out")
        clear = square or not leaf.path
    else:
        # Three stacked 3 x 3 convolutions look the same, but have no true vector near them.
        near = (other for other in tree.leaves if other.names[:-2] == leaf.names[:-2])
        clear = len({*window}) == 1 and (stack or any(len(other.shape) == 1 for other in near))
    return (*stack, len(stack) if first else len(leaf.shape) - 1) if clear else None


def _ways(tree: Tree, leaf: Leaf) -> set[Axes]:
    """The ways in which the leaf's bias, if it has one, can lie along its axes."""
    name, beside = leaf.names[-1], tree.beside(leaf)
    if name.isdigit():
        names = [str(int(name) + 1)] * (len(leaf.shape) > 2)
    elif re.search("kernel|weight|^[wW]", name) and "lora" not in name:
        names = [re.sub("kernel|weights?", "bias", name), "b" + name[1:], "bias", "b"]
    else:
        return set()
    biases = (beside[each] for each in names if each in beside and tree.is_vector(beside[each]))
    shape = next(biases, Leaf("", None)).shape
    # A convolution's bias may have axes of length 1, to broadcast over the image.
    while (
        shape[-1:] == (1,) and len(shape) > 1 and (_is_weight(leaf) or not bias_axes(leaf, shape))
    ):
        shape = shape[:-1]
    return bias_axes(leaf, shape)


def _is_weight(leaf: Leaf) -> bool:
    """Whether it is named as PyTorch and Equinox name a weight."""
    return "weight" in words(leaf.names[-1])


def _outputs_first(tree: Tree, leaf: Leaf) -> bool | None:
    """Whether the weight is `[outputs, inputs]`, or None if nothing tells."""
    layer = "".join(leaf.names[-2:-1]) + tree.owner(leaf).__name__
    matrix = len(leaf.shape) - tree.stacked(leaf) == 2
    if matrix and re.search("embed|^wte|^wpe|^shared|^relative_attention", layer.lower()):
        return False
    # Hugging Face's GPT-2 goes against the convention, in PyTorch and in Flax alike.
    doubtful = matrix and (_is_weight(leaf) or layer.startswith("c_proj")) and _ways(tree, leaf)
    if doubtful and (vote := _nearest_layout(tree, leaf)) is not None:
        return vote
    if not _is_weight(leaf):
        return False
    return "." in leaf.path or tree.owner(leaf).__module__.startswith("equinox") or None


def _nearest_layout(tree: Tree, leaf: Leaf) -> bool | None:
    """Whether outputs come first, going by the biases of the nearest layers that agree."""
    names = leaf.names
    for length in reversed(range(len(names) - 1)):
        near = (tree.layers[path] for path in tree.layers if path[:length] == names[:length])
        peers = (peer for layer in near for peer in layer.values() if not tree.is_vector(peer))
        found = (_ways(tree, peer) for peer in peers if len(peer.shape) == len(leaf.shape))
        settled = [ways.pop() for ways in found if len(ways) == 1]
        if len(votes := {axes[-1] == len(axes) - 1 for axes in settled}) == 1:
            return votes.pop()
    return None
