"""One summand of a penalty, and the pieces that it puts on each leaf."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select as selecting
from jaxreg._core import checks, dtypes
from jaxreg._core.leaves import Leaf
from jaxreg.penalties._pieces import Absolute, Groups, Piece, Square

Strength = ArrayLike | Callable[[Any], ArrayLike]
Kind = Literal["l1", "l2", "group_lasso", "tie"]


def scalar_like(value: Any, w: Array) -> Any:
    """The number in the real dtype of `w`, so that it promotes nothing."""
    dtype = np.finfo(w.dtype).dtype
    return dtypes.cast(value, dtype) if isinstance(value, jax.Array) else dtype.type(value)


def times(a: Any, b: Any) -> Any:
    """The product of two scalars, whatever their dtypes."""
    with jax.numpy_dtype_promotion("standard"):
        return a * b


def within_groups(leaf: Leaf, axis: int | Sequence[int]) -> tuple[int, ...]:
    """The axes that a group spans, when there is one group for each index of `axis`."""
    ndim = len(leaf.shape)
    kept = checks.axes(f"For the leaf {leaf.path!r}, axis", axis, ndim)
    return tuple(each for each in range(ndim) if each not in kept)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """A function of the selected leaves, times `strength`, times the schedule if there is one."""

    strength: Any
    reference: dict[str, Array] | None
    kind: Kind = dataclasses.field(metadata={"static": True})
    select: selecting.Selector = dataclasses.field(metadata={"static": True})
    axis: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    schedule: Callable[[Any], ArrayLike] | None = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        kind: Kind,
        strength: Strength,
        select: Any,
        *,
        axis: tuple[int, ...] = (),
        reference: dict[str, Array] | None = None,
    ) -> "Term":
        """A term from a user's arguments, which are checked."""
        selector = selecting.as_selector(select)
        if callable(strength) and not hasattr(strength, "terms"):  # A Penalty is no schedule.
            return cls(1.0, reference, kind, selector, axis, strength)
        checks.number("strength", strength, 0)
        return cls(strength, reference, kind, selector, axis, None)

    def at(self, step: ArrayLike) -> "Term":
        if self.schedule is None:
            return self
        value = self.schedule(step)
        checks.number("The schedule's strength", value, 0)
        return dataclasses.replace(self, strength=times(self.strength, value), schedule=None)

    def piece(self, leaf: Leaf, w: Array) -> Piece:
        """What this term is on one selected leaf, whose widened value is `w`."""
        strength = scalar_like(self.strength, w)
        if self.kind == "l1":
            return Absolute(strength)
        if self.kind == "group_lasso":
            return Groups(strength, within_groups(leaf, self.axis))
        return Square(
            strength, dtypes.cast(self.partner(leaf), w.dtype) if self.kind == "tie" else None
        )

    def partner(self, leaf: Leaf) -> Array:
        """The array of the reference to which a leaf is tied."""
        reference = self.reference or {}
        partner = reference.get(leaf.path)
        if partner is None or partner.shape != leaf.shape:
            found = (
                f"no such leaf (its paths are {checks.show(list(reference))})"
                if partner is None
                else f"shape {partner.shape} there"
            )
            raise ValueError(
                f"The leaf {leaf.path!r} has shape {leaf.shape}, but the reference of tie has "
                f"{found}. Give both trees the same paths and shapes, or leave the leaf out with "
                f"select=select.everything - select.matching({leaf.path!r})."
            )
        return partner

    def __repr__(self) -> str:
        strength = checks.show(self.strength) + " * schedule" * (self.schedule is not None)
        axis = f", axis={self.axis}" * (self.kind == "group_lasso")
        return f"{self.kind}({strength}{axis}, select={self.select!r})"
