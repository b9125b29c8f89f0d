"""A penalty on one array: its value, its gradient and its proximal map."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.units import Axes, norm, squared


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LeafPenalty:
    """All the terms of a penalty that act on one leaf.

    Their sum is `absolute * sum|w|`, plus `s / 2 * |w - centre|^2` for each square, plus `s` times
    the sum of the groups' norms for each way of grouping.

    Attributes:
        path: The leaf's path.
        w: Its value, in at least float32. The strengths have the matching real dtype.
        absolute: The strength of the absolute value, or None.
        squares: Pairs of a strength and a centre, which is None for 0.
        groups: A strength for each set of axes that a group spans.
    """

    path: str = dataclasses.field(metadata={"static": True})
    w: Array
    absolute: Array | None
    squares: list[tuple[Array, Array | None]]
    groups: dict[Axes, Array]

    def value(self) -> Array:
        """The penalty at `w`."""
        values = [s / 2 * squared(offset).sum() for s, offset in self._offsets()]
        values += [s * norm(self.w, axes).sum() for axes, s in self.groups.items()]
        if self.absolute is not None:
            sizes = norm(self.w, ()) if jnp.iscomplexobj(self.w) else _absolute(self.w)
            values.append(self.absolute * sizes.sum())
        return sum(values[1:], values[0])

    def gradient(self) -> Array:
        """The gradient at `w`, which is taken to be 0 at a kink."""
        kinks = [] if self.absolute is None else [jnp.sign(self.w) * self.absolute]
        first, *rest = kinks + self._smooth_gradients()
        return sum(rest, first)

    def steepness(self) -> Any:
        """A bound on the size of the gradient, for each weight."""
        start = 0 if self.absolute is None else self.absolute
        return sum(map(jnp.abs, self._smooth_gradients()), start)

    def prox(self, v: Array, step: Array) -> Array:
        """The `x` that minimises `sum (x - v)^2 / (2 * step) + penalty(x)`.

        The squares merge with the first term, the absolute value then shrinks each element, and
        the group norm then shrinks each group. In that order the result is exact. If each element
        has its own step, the last part has no closed form, and `v` must be near `w`.
        """
        if len(self.groups) > 1:
            raise ValueError(
                "The penalty has no exact proximal map: group_lasso terms with different axes "
                f"overlap on the leaf {self.path!r}. Give them different leaves with select=, or "
                "move one of them to the loss or to optim.add_penalty."
            )
        if self.squares:
            v = sum((step * s * centre for s, centre in self.squares if centre is not None), v)
            keep = 1 / (1 + step * sum(s for s, _ in self.squares))
            v, step = v * keep, step * keep
        if self.absolute is not None:
            t = step * self.absolute
            v = _shrink(v, t, ()) if jnp.iscomplexobj(v) else v - jnp.clip(v, -t, t)
        for axes, s in self.groups.items():
            if step.ndim:
                v = _shrink_unevenly(v, step * s, axes, norm(self.w, axes))
            else:
                v = _shrink(v, step * s, axes)
        return v

    def _offsets(self) -> list[tuple[Array, Array]]:
        return [(s, self.w if centre is None else self.w - centre) for s, centre in self.squares]

    def _smooth_gradients(self) -> list[Array]:
        sizes = [(s, norm(self.w, axes)) for axes, s in self.groups.items()]
        groups = [self.w * (s / jnp.where(size == 0, jnp.inf, size)) for s, size in sizes]
        return groups + [offset * s for s, offset in self._offsets()]


@jax.custom_jvp
def _absolute(w: Array) -> Array:
    return jnp.abs(w)


# JAX differentiates abs to 1 at 0, which would push a weight of 0 away from it.
_absolute.defjvps(lambda tangent, _, w: tangent * jnp.sign(w))


def _shrink(v: Array, threshold: Array, axes: Axes) -> Array:
    size = norm(v, axes)
    return v * (jnp.maximum(size - threshold, 0) / jnp.where(size == 0, 1, size))


def _shrink_unevenly(v: Array, threshold: Array, axes: Axes, r: Array) -> Array:
    """Solves `x = v * r / (r + threshold)`, where `r` is the norm of the group of `x`.

    `r` is the root of the concave, increasing and nearly linear `1 / |v / (r + threshold)| - 1`, or
    0 if that has no positive root. One Newton step from the group's last norm finds it to second
    order in the optimizer's step. So it is exact at the optimizer's fixed points, and by concavity
    adds no others and gives exactly 0 to every group that should have it.
    """
    size = jnp.abs(v)
    # The floor keeps the sums below from overflowing when a group starts at 0.
    inverse = 1 / jnp.maximum(r + threshold, 1e-6 * size + 1e-18)
    ratios = squared(size * inverse)
    # As the parts of one complex sum, both take one pass, in which Adam's moments change in place.
    sums = jax.lax.complex(ratios, ratios * inverse).sum(axes, keepdims=True)
    length, slope = sums.real, sums.imag
    empty = slope == 0
    change = length / jnp.where(empty, 1, slope) * (jnp.sqrt(jnp.where(empty, 1, length)) - 1)
    r = jnp.maximum(r + change, 0)
    return v * jnp.where(threshold == 0, 1, r / jnp.maximum(r + threshold, 1e-18))
