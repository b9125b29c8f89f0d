"""A penalty, defined once and used as a value, a gradient or a proximal map."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select
from jaxreg._core import checks, dtypes, leaves, units
from jaxreg._core.anatomy import Tree, outline
from jaxreg._core.leaves import Leaf
from jaxreg.penalties._leaf import LeafPenalty
from jaxreg.penalties._term import Term


@jax.tree_util.register_pytree_node_class
class Penalty:
    """A sum of penalties on the leaves of a pytree, as `jaxreg.l1` and its siblings make them.

    Call it for the term to add to a loss, or give it to a transformation of `jaxreg.optim`.
    Penalties can be added to one another and multiplied by a number. A penalty is a pytree of its
    strengths and reference weights, so it can be an argument of a jitted function.

    Args:
        terms: The summands, which are private. `Penalty()` is the penalty that is always 0.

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
        """The value of the penalty, to add to a loss.

        Args:
            params: A pytree of parameters, or one array.

        Returns:
            A scalar in at least float32.
        """
        if isinstance(params, Array | np.ndarray) and params.dtype == np.int32 and not params.ndim:
            return _Injected(self.terms)  # pyright: ignore[reportReturnType]
        return _total([part for part in self.by_leaf(params) if part])

    @jax.named_scope("prox")
    def prox(self, params: Any, step_size: ArrayLike) -> Any:
        """The `x` that minimises `penalty(x) + |x - params|^2 / (2 * step_size)`.

        Args:
            params: A pytree of parameters, or one array.
            step_size: The size of the gradient step that came before, such as the learning rate.

        Returns:
            A pytree like `params`. The leaves that are not selected are unchanged.

        Raises:
            ValueError: If `group_lasso` terms with different axes share a leaf. Every other sum
                has an exact map.
        """
        step = checks.number("step_size", step_size, 0)
        values, structure = jax.tree.flatten(params)
        parts = self.by_leaf(params)
        kinds = (part and jnp.result_type(value) for part, value in zip(parts, values, strict=True))
        return structure.unflatten(
            leaves.read(value) if result is None else result
            for value, result in zip(values, _prox(parts, step, tuple(kinds)), strict=True)
        )

    @property
    def scheduled(self) -> bool:
        """Whether any strength is a schedule."""
        return any(term.schedule for term in self.terms)

    def at(self, step: Any, references: tuple[Any, ...] | None = None) -> "Penalty":
        """Fixes the strengths that are schedules, so that the penalty can go in a loss.

        Args:
            step: The step at which to read the schedules.
            references: For an optimizer: what its state holds from `references(params)`.

        Returns:
            A penalty with no schedule.
        """
        terms = [term.at(step) for term in self.terms]
        if references is not None:
            ties = [index for index, term in enumerate(terms) if term.kind == "tie"]
            for index, tree in zip(ties, references, strict=True):
                by_path = dict(leaves.flatten(tree))
                terms[index] = dataclasses.replace(terms[index], reference=by_path)
        return Penalty(terms)

    def references(self, params: Any, blank: Any = None) -> tuple[Any, ...]:
        """The reference of each `tie`, laid out like `params`, for an optimizer to keep.

        In the optimizer's state, a reference is an argument of the compiled step, and not a
        constant within it. The leaves that are not tied hold `blank`.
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
        """The penalty on each leaf, or None where there is none, for an optimizer to apply.

        Each has the leaf's value `w` in at least float32, and the methods `value()`, `gradient()`,
        `steepness()` and `prox(v, step)`.
        """
        if self.scheduled:
            raise ValueError(
                "The penalty's strength is a schedule, which needs a step. Use penalty.at(step), "
                "or give the penalty to jaxreg.optim, which counts steps."
            )
        tree = outline(params)
        rows = zip(tree.leaves, jax.tree.leaves(params), self._terms_by_leaf(params), strict=True)
        return [_on(tree, leaf, w, terms) if terms else None for leaf, w, terms in rows]

    def _terms_by_leaf(self, params: Any) -> list[list[Term]]:
        selectors = {id(term.select): term.select for term in self.terms}
        picks = {key: jax.tree.leaves(select.mask(each, params)) for key, each in selectors.items()}
        found: list[list[Term]] = [[] for _ in jax.tree.leaves(params)]
        for term in self.terms:
            for terms in itertools.compress(found, picks[id(term.select)]):
                terms.append(term)
        return found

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

    optax takes every callable for a schedule. It hands the result to the optimizer's factory, which
    needs the penalty, and also stores it in its state, which must stay free of the references and
    fit for a checkpoint. So this object is the same penalty to the factory, and an empty named
    tuple to JAX and to `flax.serialization`.
    """

    _fields = ()

    def __new__(cls, terms: Iterable[Term] = ()) -> "_Injected":
        return tuple.__new__(cls)


def _on(tree: Tree, leaf: Leaf, value: Any, terms: list[Term]) -> LeafPenalty:
    """Gathers the terms that act on one leaf, and adds up those that are alike."""
    w = dtypes.widen(leaves.read(value))
    absolute, squares, groups = None, [], {}
    for term in terms:
        strength = term.strength_in(w.dtype)
        if term.kind == "l1":
            absolute = strength if absolute is None else absolute + strength
        elif term.kind == "group_lasso":
            axes = units.within(tree, leaf, term.axis)
            groups[axes] = groups.get(axes, 0) + strength
        else:
            squares.append((strength, term.centre(leaf, w.dtype)))
    return LeafPenalty(leaf.path, w, absolute, squares, groups)


# These two are jitted so that an eager call is one dispatch.
@jax.jit
def _total(parts: list[LeafPenalty]) -> Array:
    with jax.numpy_dtype_promotion("standard"):
        return sum((part.value() for part in parts), jnp.zeros((), jnp.float32))


@functools.partial(jax.jit, static_argnums=2)
def _prox(parts: list[LeafPenalty | None], step: Array, kinds: tuple[Any, ...]) -> list[Any]:
    return [
        part and dtypes.cast(part.prox(part.w, dtypes.real(step, part.w.dtype)), dtype)
        for part, dtype in zip(parts, kinds, strict=True)
    ]
