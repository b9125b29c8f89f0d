"""Layer-wise learning-rate decay."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select
from jaxreg._core import checks, dtypes
from jaxreg._core.anatomy import Tree, outline
from jaxreg._core.leaves import Leaf

_BLOCKS = r"(?i:h|[^/]*(?:layer|block)s?)"
_BELOW = re.compile(r"embed|wte|wpe|shared|stem|patch|token|(\b|_)(pos|positions?|pre)(\b|_)", re.I)
_ABOVE = re.compile(
    r"head|classifier|^cls$|pooler|score|logits|final|norm|ln_|unembed|\bout|\bfc\b", re.I
)


class _Place(NamedTuple):
    """The run of blocks that a leaf is in, and the number of its block, or None in a stack."""

    order: int
    blocks: str
    number: int | None


def layerwise_decay(
    decay: ArrayLike,
    layers: str | Sequence[str] | None = None,
    *,
    embeddings: Any = None,
    stack_axis: int | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Gives lower layers smaller steps, so that fine-tuning keeps their general features.

    With `n` blocks, the updates of the head are kept, those of block `i`, from 0, are multiplied by
    `decay ** (n - i)`, and those of the embeddings by `decay ** (n + 1)`. Chain it after the
    optimizer, as Adam would undo it. The scheme is that of Clark et al. (2020),
    https://arxiv.org/abs/2003.10555.

    Args:
        decay: The factor from one block to the one below, from 0 to 1.
        layers: The name that the blocks share, such as "h" for `h/0`, `h_0` or one stack `h`. Give
            more of the path where that is needed, and several names, from the input up, if there
            are several runs of blocks. By default it is the one run with a name such as `h`,
            `layers` or `blocks`.
        embeddings: A selector of the leaves below the blocks, or False for none. All others are
            the head. By default they are told apart by name, and an unknown name is an error.
        stack_axis: The axis of a stack that runs over its layers, if it is not the first.

    Returns:
        A transformation with no state.

    >>> import jax.numpy as jnp
    >>> from jaxreg import optim
    >>> ones = {"embed": jnp.ones(()), "blocks": {"w": jnp.ones((2, 1, 1))}, "head": jnp.ones(())}
    >>> tx = optim.layerwise_decay(0.5, "blocks")
    >>> scaled, _ = tx.update(ones, tx.init(ones))
    >>> print(scaled["embed"], scaled["blocks"]["w"].ravel(), scaled["head"])
    0.125 [0.25 0.5 ] 1.0
    """
    decay = checks.probability("decay", decay)
    names = [layers] if isinstance(layers, str) else layers
    listed = isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)
    checks.require_type(names is None or listed, "layers must be a name or a list of names", layers)
    try:
        below = None if embeddings is None else select.as_selector(embeddings)
    except TypeError as error:
        raise TypeError(f"embeddings takes what select takes, and {error}") from None
    axis = 0 if stack_axis is None else checks.integer("stack_axis", stack_axis, 0)

    def depths(params: Any) -> list[np.ndarray]:
        """How many layers are above each leaf, in a shape that broadcasts to it."""
        tree = outline(params)
        places = _places(tree, names, axis)
        sizes = {
            place: 1 if place.number is not None else leaf.shape[axis]
            for leaf in tree.leaves + tree.hidden
            if (place := places.get(leaf.path)) and (leaf.shape or place.number is not None)
        }
        starts, count = {}, 0
        for place in sorted(sizes):
            starts[place], count = count, count + sizes[place]
        if below is None:
            lowest = [leaf.path not in places and _is_below(leaf) for leaf in tree.leaves]
        else:
            lowest = jax.tree.leaves(select.mask(below, params, strict=embeddings is not False))

        def depth(leaf: Leaf, low: bool) -> np.ndarray:
            if (place := places.get(leaf.path)) is None:
                return np.full((1,) * len(leaf.shape), (count + 1) * low)
            shape = [-1 if each == axis else 1 for each in range(len(leaf.shape))]
            return (count - starts[place] - np.arange(sizes[place])).reshape(
                shape if place.number is None else [1] * len(shape)
            )

        return list(map(depth, tree.leaves, lowest))

    def init(params: Any) -> optax.EmptyState:
        if jax.tree.leaves(params):
            depths(params)  # A tree that cannot be read is refused before training starts.
        return optax.EmptyState()

    def scale(change: Array, depth: np.ndarray) -> Array:
        base = dtypes.real(decay, jnp.result_type(change))
        factor = base ** dtypes.cast(depth, base.dtype)
        return dtypes.cast(dtypes.widen(change) * factor, jnp.result_type(change))

    @jax.named_scope("layerwise_decay")
    def update(updates: Any, state: Any, params: Any = None, **_: Any) -> tuple[Any, Any]:
        changes, structure = jax.tree.flatten(updates)
        return structure.unflatten(map(scale, changes, depths(updates) if changes else ())), state

    return optax.GradientTransformationExtraArgs(init, update)


def _places(tree: Tree, names: Sequence[str] | None, axis: int) -> dict[str, _Place]:
    """The place of each leaf that is in a block, by its path."""
    patterns = [_BLOCKS] if names is None else [re.escape(n.replace(".", "/")) for n in names]
    runs: dict[tuple[int, str], list[tuple[Leaf, int | None]]] = {}
    for leaf in tree.leaves + tree.hidden:
        for order, pattern in enumerate(patterns):
            # The name is followed by a number or, in a stack, by the rest of the path.
            found = re.match(rf"((?:[^/]*/)*?{pattern})(?:[/_]?(\d+))?(/|$)", "/".join(leaf.names))
            if found:
                number = int(found[2]) if found[2] else None
                runs.setdefault((order, found[1]), []).append((leaf, number))
                break
    runs = {run: members for run, members in runs.items() if _are_blocks(members, axis)}
    if sorted(order for order, _ in runs) != list(range(len(patterns))):
        raise ValueError(
            f"layers={names!r} must name one run of numbered or stacked blocks each, but finds "
            f"{[path for _, path in runs]}. Name them from the input up, as in layers="
            f"['encoder/layers', 'decoder/layers']. The leaves are "
            f"{checks.show([leaf.path for leaf in tree.leaves])}."
        )
    return {leaf.path: _Place(*run, number) for run in runs for leaf, number in runs[run]}


def _are_blocks(members: list[tuple[Leaf, int | None]], axis: int) -> bool:
    """Whether the leaves are all numbered, or are one stack."""
    if any(number is not None for _, number in members):
        return all(number is not None for _, number in members)
    shapes = [leaf.shape for leaf, _ in members if leaf.value is not None]
    lengths = {shape[axis : axis + 1] for shape in shapes}
    return len(lengths) == 1 and lengths != {()} and max(map(len, shapes)) > 2


def _is_below(leaf: Leaf) -> bool:
    """Whether a leaf outside the blocks comes before them, going by its name."""
    # The outermost name that is known decides: `embeddings/norm` is below, `head/embed` above.
    for name in leaf.names:
        if _BELOW.search(name) and not re.search("unembed|_out|head", name):
            return True
        if _ABOVE.search(name):
            return False
    raise ValueError(
        f"The name of the leaf {leaf.path!r} does not show whether it is below or above the "
        "blocks. Pass embeddings=select.matching(...) for the leaves below them, or False for none."
    )
