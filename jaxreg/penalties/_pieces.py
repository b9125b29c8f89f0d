"""The three functions of one array from which every penalty is built.

Arrays arrive here in at least float32, and strengths in the matching real dtype.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


def squared(w: Array) -> Array:
    """`|w|^2`, which is real for complex `w` too."""
    return (w * w.conj()).real if jnp.iscomplexobj(w) else w * w


def norm(w: Array, axes: tuple[int, ...]) -> Array:
    """The Euclidean norm over `axes`, which are kept. Its derivatives at 0 are 0, not NaN."""
    total = squared(w).sum(axes, keepdims=True)
    zero = total == 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, total)))


@jax.custom_jvp
def _absolute(w: Array) -> Array:
    return jnp.abs(w)


# JAX differentiates abs to 1 at 0, which would push a weight of 0 away from it.
_absolute.defjvps(lambda tangent, _, w: tangent * jnp.sign(w))


class Absolute(NamedTuple):
    """`strength * sum|w|`."""

    strength: Any

    def value(self, w: Array) -> Array:
        return self.strength * (norm(w, ()) if jnp.iscomplexobj(w) else _absolute(w)).sum()

    def gradient(self, w: Array) -> Array:
        return jnp.sign(w) * self.strength


class Square(NamedTuple):
    """`strength / 2 * sum (w - centre)^2`, with no centre standing for 0."""

    strength: Any
    centre: Array | None

    def _offset(self, w: Array) -> Array:
        return w if self.centre is None else w - self.centre

    def value(self, w: Array) -> Array:
        return self.strength * squared(self._offset(w)).sum() / 2

    def gradient(self, w: Array) -> Array:
        return self._offset(w) * self.strength


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Groups:
    """`strength` times the sum of the norms over `axes`."""

    strength: Any
    axes: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    def value(self, w: Array) -> Array:
        return self.strength * norm(w, self.axes).sum()

    def gradient(self, w: Array) -> Array:
        size = norm(w, self.axes)
        return w * (self.strength / jnp.where(size == 0, jnp.inf, size))


Piece = Absolute | Square | Groups


@jax.jit
def total(pairs: list[tuple[Piece, Array]]) -> Array:
    """The sum of each piece's value on its array. Compiled, so an eager call is one dispatch."""
    values = [piece.value(w) for piece, w in pairs]
    with jax.numpy_dtype_promotion("standard"):
        return sum(values[1:], values[0])
