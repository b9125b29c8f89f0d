"""A penalty, defined once and used as a value, a gradient or a proximal map."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select
from jaxreg._core import checks, dtypes, leaves
from jaxreg.penalties import _prox
from jaxreg.penalties._pieces import Piece, total
from jaxreg.penalties._term import Term, scalar_like, times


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
        if (
            isinstance(params, jax.Array | np.ndarray)
            and params.dtype == np.int32
            and not params.ndim
        ):
            return _Injected(self.terms)  # pyright: ignore[reportReturnType]
        return total([(piece, w) for _, w, pieces in by_leaf(self, params) for piece in pieces])

    @jax.named_scope("prox")
    def prox(self, params: Any, step_size: ArrayLike) -> Any:
        """The `x` that minimises `penalty(x) + |x - params|^2 / (2 * step_size)`.

        Raises:
            ValueError: If `group_lasso` terms with different axes share a leaf. Every other sum
                has an exact map.
        """
        checks.number("step_size", step_size, 0)
        results = []
        for leaf, w, pieces in by_leaf(self, params):
            _prox.check_exact(leaf.path, pieces)
            if pieces:
                w = dtypes.cast(
                    _prox.prox(pieces, w, scalar_like(step_size, w)), jnp.result_type(leaf.value)
                )
            results.append(w)
        return jax.tree.unflatten(jax.tree.structure(params), results)

    def at(self, step: ArrayLike) -> "Penalty":
        """The penalty with each scheduled strength replaced by its value at `step`."""
        return Penalty(term.at(step) for term in self.terms)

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
        checks.number("The factor of a Penalty", factor, 0)
        return Penalty(
            dataclasses.replace(term, strength=times(term.strength, factor)) for term in self.terms
        )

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


def by_leaf(penalty: Penalty, params: Any) -> list[tuple[leaves.Leaf, Any, list[Piece]]]:
    """Each leaf, its value (widened if it is penalized) and the pieces that act on it."""
    if any(term.schedule for term in penalty.terms):
        raise ValueError(
            "The penalty's strength is a schedule, which needs a step. Use penalty.at(step), or "
            "give the penalty to jaxreg.optim, which counts steps."
        )
    selectors = dict.fromkeys(term.select for term in penalty.terms)
    picks = {selector: jax.tree.leaves(select.mask(selector, params)) for selector in selectors}
    rows = []
    for index, leaf in enumerate(leaves.flatten(params)):
        terms = [term for term in penalty.terms if picks[term.select][index]]
        w = dtypes.widen(leaf.value) if terms else leaf.value
        rows.append((leaf, w, [term.piece(leaf, w) for term in terms]))
    return rows
