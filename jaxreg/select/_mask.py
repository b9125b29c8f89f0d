"""A selector applied to a tree."""

import dataclasses
import math
from typing import Any, NoReturn

import jax
import numpy as np

from jaxreg._core import checks, leaves
from jaxreg._core.anatomy import outline
from jaxreg.select._selectors import Selector, as_selector


def mask(selector: Any, params: Any = None, *, strict: bool = True) -> Any:
    """Turns a selector into what optax takes for `mask=`.

    Args:
        selector: Anything that `select=` takes.
        params: The parameters. Without them, the mask is worked out when optax asks for it.
        strict: Whether to refuse a selector, or a `matching` within it, that matches no leaf.

    Returns:
        A pytree like `params` of Python booleans, with one in the place of each NNX variable.
        Without `params`, a function from the parameters to that pytree.

    >>> import numpy as np, optax
    >>> from jaxreg import select
    >>> tx = optax.add_decayed_weights(0.5, mask=select.mask(select.weights))
    >>> params = {"kernel": np.ones((1, 1)), "bias": np.ones(1)}
    >>> print(*tx.update(params, tx.init(params), params)[0].values())
    [1.] [[1.5]]
    """
    selector, strict = as_selector(selector), checks.boolean("strict", strict)
    if params is None:
        return _Deferred(selector, strict)
    tree = outline(params)
    verdicts = zip(tree.leaves, selector._picks(tree, params), strict=True)
    picks = [pick and leaf.is_float for leaf, pick in verdicts]
    # One part of an `optax.partition` may well hold none of the selected leaves.
    unmatched = selector._misspelt(tree) or [selector] * (not any(picks) and not tree.hidden)
    if strict and unmatched:
        listed = [f"  {leaf.path!r} {leaf.shape}" for leaf in tree.leaves[:40]]
        listed += [f"  and {len(tree.leaves) - 40} more"] * (len(tree.leaves) > 40)
        raise ValueError(
            f"select={unmatched[0]!r} matches no floating-point leaf of params. Use "
            "select.everything, or select.matching with a glob for the whole path. The leaves "
            "are:\n" + "\n".join(listed)
        )
    # `nnx.Optimizer` unboxes the parameters, and a boxed mask would no longer fit them.
    boxed = jax.tree.structure(params).unflatten(picks)
    return jax.tree.map(_unboxed, boxed, is_leaf=leaves.is_variable)


def _unboxed(node: Any) -> Any:
    if leaves.is_variable(node):
        [node] = jax.tree.leaves(node, is_leaf=lambda inner, box=node: inner is not box)
    return node


@dataclasses.dataclass(frozen=True)
class _Deferred:
    """A mask that is worked out when optax calls it with the parameters."""

    selector: Selector
    strict: bool

    def __call__(self, params: Any) -> Any:
        if isinstance(params, jax.Array | np.ndarray):
            raise ValueError(
                f"The mask of {self.selector!r} needs a tree of parameters, got "
                f"{checks.show(params)}. Keep it out of optax.flatten, and give "
                "optax.inject_hyperparams static_args='mask'."
            )
        return mask(self.selector, params, strict=self.strict)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "This takes a pytree of booleans, not a function. Write "
            f"select.mask({self.selector!r}, params)."
        )


def describe(selector: Any, params: Any) -> str:
    """Lists the leaves of `params`, and whether the selector touches each.

    Args:
        selector: Anything that `select=` takes.
        params: The parameters, or their shapes from `jax.eval_shape`.

    Returns:
        A table to print.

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
        rows.append((leaves.label(leaf.path), str(leaf.shape), "yes" if pick else "no"))
    paths, shapes = (max(len(row[column]) for row in rows) for column in (0, 1))
    sizes = np.array([math.prod(leaf.shape) for leaf in found])
    total = f"{sum(picks)} of {len(picks)} leaves, {sizes[picks].sum():,} of {sizes.sum():,} values"
    return "\n".join([*(f"{a:<{paths}}  {b:<{shapes}}  {c}" for a, b, c in rows), total])
