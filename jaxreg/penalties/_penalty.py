"""A penalty, defined once and used as a value, a gradient or a proximal map."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select
from jaxreg._core import checks, dtypes, leaves, units
from jaxreg._core.anatomy import Tree
from jaxreg._core.leaves import Leaf
from jaxreg.penalties._leaf import LeafPenalty
from jaxreg.penalties._term import Term


@jax.tree_util.register_pytree_node_class
class Penalty:
    """A sum of penalties on the leaves of a pytree. `jaxreg.l1` and its siblings make them.

    Penalties add, and scale by a number. A penalty is a pytree of its strengths and reference
    weights, so it can be an argument of a jitted function.

    >>> import jax.numpy as jnp, jaxreg
    >>> penalty = jaxreg.l1(1.0) + 2 * jaxreg.l2(0.5)
    >>> w = jnp.array([3.0, -0.5])
    >>> print(penalty(w), penalty.prox(w, 1.0))
    8.125 [1. 0.]
    """

    # Makes NumPy scalars defer to `__rmul__`.
    __array_ufunc__ = None

    def __init__(self, terms: Iterable[Term] = ()) -> None:
        self.terms = tuple(terms)

    @jax.named_scope("penalty")
    def __call__(self, params: Any) -> Array:
        """The scalar to add to a loss, in at least float32."""
        if isinstance(params, Array | np.ndarray) and params.dtype == np.int32 and not params.ndim:
            return _Injected(self.terms)  # pyright: ignore[reportReturnType]
        return _total([part for part in self.by_leaf(params) if part])

    @jax.named_scope("prox")
    def prox(self, params: Any, step_size: ArrayLike) -> Any:
        """The `x` that minimises `penalty(x) + |x - params|^2 / (2 * step_size)`.

        Raises:
            ValueError: If `group_lasso` terms with different axes share a leaf. Every other sum
                has an exact map.
        """
        step = checks.number("step_size", step_size, 0)
        values, structure = jax.tree.flatten(params)
        return structure.unflatten(
            dtypes.cast(part.prox(part.w, dtypes.real(step, part.w.dtype)), jnp.result_type(value))
            if part
            else leaves.read(value)
            for value, part in zip(values, self.by_leaf(params), strict=True)
        )

    @property
    def scheduled(self) -> bool:
        """Whether any strength is a schedule."""
        return any(term.schedule for term in self.terms)

    def at(self, step: Any, references: tuple[Any, ...] | None = None) -> "Penalty":
        """The penalty with its schedules read at `step`, and with the `references` of a state."""
        terms = [term.at(step) for term in self.terms]
        if references is not None:
            ties = [index for index, term in enumerate(terms) if term.kind == "tie"]
            for index, tree in zip(ties, references, strict=True):
                terms[index] = dataclasses.replace(
                    terms[index], reference=dict(leaves.flatten(tree))
                )
        return Penalty(terms)

    def references(self, params: Any, blank: Any = None) -> tuple[Any, ...]:
        """For an optimizer's state: the reference of each `tie`, laid out like `params`.

        There it is an argument of the compiled step, and not a constant within it. Leaves that are
        not tied hold `blank`.
        """
        found = list(zip(leaves.flatten(params), self._terms_by_leaf(params), strict=True))
        return tuple(
            jax.tree.structure(params).unflatten(
                term.hand_over(leaf) if term in terms else blank for leaf, terms in found
            )
            for term in self.terms
            if term.kind == "tie"
        )

    def by_leaf(self, params: Any) -> list[LeafPenalty | None]:
        """For an optimizer's step: the penalty on each leaf, or None where there is none.

        Each has the leaf's value `w` in at least float32, and the methods `value()`, `gradient()`,
        `steepness()` and `prox(v, step)`.
        """
        if self.scheduled:
            raise ValueError(
                "The penalty's strength is a schedule, which needs a step. Use penalty.at(step), "
                "or give the penalty to jaxreg.optim, which counts steps."
            )
        tree = Tree(params)
        strength = functools.cache(lambda term, dtype: dtypes.real(term.strength, dtype))
        rows = zip(tree.leaves, self._terms_by_leaf(params), strict=True)
        return [_on(tree, leaf, terms, strength) if terms else None for leaf, terms in rows]

    def _terms_by_leaf(self, params: Any) -> list[list[Term]]:
        masks = [jax.tree.leaves(select.mask(term.select, params)) for term in self.terms]
        return [
            [term for term, mask in zip(self.terms, masks, strict=True) if mask[index]]
            for index in range(len(jax.tree.leaves(params)))
        ]

    def __add__(self, other: Any) -> "Penalty":
        if isinstance(other, int) and other == 0:  # The start of the builtin `sum`.
            return self
        if not isinstance(other, Penalty):
            raise TypeError(
                f"A Penalty adds only to another Penalty, got {checks.show(other)}. To add it to a "
                "loss, call it: loss + penalty(params)."
            )
        return Penalty(self.terms + other.terms)

    def __mul__(self, factor: Any) -> "Penalty":
        return Penalty(term.times("The factor of a Penalty", factor) for term in self.terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms)) or "Penalty()"

    def tree_flatten(self) -> tuple[tuple[Term, ...], None]:
        return self.terms, None

    @classmethod
    def tree_unflatten(cls, _: None, terms: Iterable[Term]) -> "Penalty":
        return cls(terms)


class _Injected(Penalty, tuple):  # pyright: ignore[reportIncompatibleMethodOverride]
    """What a penalty returns when `optax.inject_hyperparams` calls it with a step count.

    optax takes every callable for a schedule, hands the result to the optimizer's factory, and also
    stores it in its state, where nothing reads it. So this is the same penalty to the factory, and
    an empty named tuple to JAX and to checkpoints.
    """

    _fields = ()

    def __new__(cls, terms: Iterable[Term] = ()) -> "_Injected":
        return tuple.__new__(cls)


def _on(tree: Tree, leaf: Leaf, terms: list[Term], strength_for: Callable) -> LeafPenalty:
    w = dtypes.widen(leaves.read(leaf.value))
    absolute, squares, groups = None, [], {}
    for term in terms:
        strength = strength_for(term, w.dtype)
        if term.kind == "l1":
            absolute = strength if absolute is None else absolute + strength
        elif term.kind == "group_lasso":
            axes = units.within(tree, leaf, term.axis)
            groups[axes] = groups.get(axes, 0) + strength
        else:
            squares.append((strength, term.centre(leaf, w.dtype)))
    return LeafPenalty(leaf.path, w, absolute, squares, groups)


@jax.jit  # So that an eager call is one dispatch.
def _total(parts: list[LeafPenalty]) -> Array:
    with jax.numpy_dtype_promotion("standard"):
        return sum((part.value() for part in parts), jnp.zeros((), jnp.float32))
