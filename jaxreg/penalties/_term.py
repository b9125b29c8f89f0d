"""One summand of a penalty."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes, leaves
from jaxreg._core.leaves import Leaf
from jaxreg.select import Selector, as_selector

Strength = ArrayLike | Callable[[Any], ArrayLike]
Kind = Literal["l1", "l2", "group_lasso", "tie"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """A function of the selected leaves, times `strength`, times the schedule if there is one."""

    strength: Any
    reference: dict[str, Any] | None
    kind: Kind = dataclasses.field(metadata={"static": True})
    select: Selector = dataclasses.field(metadata={"static": True})
    axis: tuple[int, ...] | None = dataclasses.field(metadata={"static": True})
    schedule: Callable[[Any], ArrayLike] | None = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls, kind: Kind, strength: Strength, select: Any, *, axis: Any = None, reference: Any = None
    ) -> "Term":
        """Checks a user's arguments, and makes a term of them."""
        selector = as_selector(select)
        if callable(strength) and not hasattr(strength, "terms"):  # A Penalty is no schedule.
            return cls(1.0, reference, kind, selector, axis, strength)
        return cls(checks.number("strength", strength, 0), reference, kind, selector, axis, None)

    def times(self, name: str, factor: Any) -> "Term":
        """The term scaled by a factor, which errors call `name`."""
        factor = checks.number(name, factor, 0)
        with jax.numpy_dtype_promotion("standard"):
            return dataclasses.replace(self, strength=self.strength * factor)

    def at(self, step: ArrayLike) -> "Term":
        """The term with its schedule read at `step`."""
        if self.schedule is None:
            return self
        fixed = self.times("The schedule's strength", self.schedule(step))
        return dataclasses.replace(fixed, schedule=None)

    def strength_in(self, dtype: Any) -> Any:
        """The strength for weights of this wide dtype. A number needs no trip to the device."""
        cast = dtypes.cast if isinstance(self.strength, Array) else np.asarray
        return cast(self.strength, np.finfo(dtype).dtype)

    def centre(self, leaf: Leaf, dtype: Any) -> Array | None:
        """The point that this term pulls the leaf toward, or None if that is 0."""
        if self.kind != "tie":
            return None
        if self.reference is None or isinstance(self._partner(leaf), jax.ShapeDtypeStruct):
            raise ValueError(
                "The reference of tie holds no values, so it works only in jaxreg.optim, whose "
                "state does. In a loss, write tie(strength, reference) with arrays."
            )
        return dtypes.cast(self._partner(leaf), dtype)

    def hand_over(self, leaf: Leaf) -> Array:
        """The leaf's reference as a new array, sharded like the leaf, for an optimizer's state."""
        w = leaves.read(leaf.value)
        partner = w if self.reference is None else self._partner(leaf)
        if isinstance(partner, jax.ShapeDtypeStruct):  # A checkpoint will supply the values.
            return jnp.full_like(w, jnp.nan, partner.dtype)
        if self.reference is None:
            return jnp.array(w)
        if not checks.is_traced(partner) and getattr(partner, "is_fully_addressable", False):
            # The state will be donated, so it cannot share the penalty's copy. That copy moves
            # to the host, so that the device holds only one.
            partner = self.reference[leaf.path] = np.array(partner)
        if checks.is_traced(w):  # Under `jit`, a result takes its sharding from an operand.
            w = w.astype(partner.dtype)
            return jnp.where(True, partner + jnp.zeros_like(w), w)
        layout = w.sharding if getattr(w, "committed", False) else None
        return jax.device_put(leaves.read(partner), layout, may_alias=False)

    def _partner(self, leaf: Leaf) -> Any:
        reference = self.reference or {}
        partner = reference.get(leaf.path)
        if partner is None or partner.shape != leaf.shape:
            found = (
                f"no such leaf (its selected paths are {checks.show(list(reference))})"
                if partner is None
                else f"shape {partner.shape} there"
            )
            raise ValueError(
                f"The leaf {leaf.path!r} has shape {leaf.shape}, but the reference of tie has "
                f"{found}. Give both trees the same paths and shapes, or leave the leaf out with "
                f"select=~select.matching({leaf.path!r})."
            )
        return partner

    def __repr__(self) -> str:
        strength = checks.show(self.strength) + " * schedule" * (self.schedule is not None)
        axis = f", axis={self.axis}" * (self.axis is not None)
        return f"{self.kind}({strength}{axis}, select={self.select!r})"
