"""The proximal map of a sum of pieces on one array.

It minimises `sum (x - v)^2 / (2 * step) + pieces(x)` over `x`. Squares merge with the first term,
the absolute value then shrinks each element, and the group norm then shrinks each group. In that
order the result is exact, for one step size or for one for each element. Only the last part then
lacks a closed form.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.penalties._pieces import Absolute, Groups, Piece, Square, norm, squared


def check_exact(path: str, pieces: Sequence[Piece]) -> None:
    """Refuses the one kind of sum whose proximal map has no closed form."""
    if len({piece.axes for piece in pieces if isinstance(piece, Groups)}) > 1:
        raise ValueError(
            f"The penalty has no exact proximal map: group_lasso terms with different axes overlap "
            f"on the leaf {path!r}. Give them different leaves with select=, or move one of them "
            "to the loss or to optim.add_penalty."
        )


def prox(pieces: Sequence[Piece], v: Array, step: Any, start: Array | None = None) -> Array:
    """The minimiser. A step for each element needs `start`, the point that `v` stepped from."""
    if squares := [piece for piece in pieces if isinstance(piece, Square)]:
        for piece in squares:
            if piece.centre is not None:
                v = v + step * piece.strength * piece.centre
        keep = 1 / (1 + step * _strength(squares))
        v, step = v * keep, step * keep
    if absolutes := [piece for piece in pieces if isinstance(piece, Absolute)]:
        v = _soft_threshold(v, step * _strength(absolutes))
    if groups := [piece for piece in pieces if isinstance(piece, Groups)]:
        threshold, axes = step * _strength(groups), groups[0].axes
        if start is None or not jnp.ndim(threshold):
            return _shrink_groups(v, threshold, axes)
        return _shrink_groups_unevenly(v, threshold, axes, start)
    return v


def _strength(pieces: Sequence[Piece]) -> Any:
    return sum((piece.strength for piece in pieces[1:]), pieces[0].strength)


def _soft_threshold(v: Array, threshold: Any) -> Array:
    if jnp.iscomplexobj(v):
        return _shrink_groups(v, threshold, ())
    return v - jnp.clip(v, -threshold, threshold)


def _shrink_groups(v: Array, threshold: Any, axes: tuple[int, ...]) -> Array:
    size = norm(v, axes)
    return v * (jnp.maximum(size - threshold, 0) / jnp.where(size == 0, 1, size))


def _shrink_groups_unevenly(
    v: Array, threshold: Array, axes: tuple[int, ...], start: Array
) -> Array:
    """Solves `x = v * r / (r + threshold)`, where `r` is the norm of the group of `x`.

    `r` is the root of the concave, increasing and nearly linear `1 / |v / (r + threshold)| - 1`, or
    0 if that has no positive root. One Newton step from the norm of `start` finds it to second
    order in the optimizer's step. So it is exact at the optimizer's fixed points, and by concavity
    adds no others and gives exactly 0 to every group that should have it.
    """
    r, size = norm(start, axes), jnp.abs(v)
    # The floor keeps the sums below from overflowing when a group starts at 0.
    inverse = 1 / jnp.maximum(r + threshold, 1e-6 * size + 1e-18)
    ratios = squared(size * inverse)
    length, slope = (terms.sum(axes, keepdims=True) for terms in (ratios, ratios * inverse))
    empty = slope == 0
    change = length / jnp.where(empty, 1, slope) * (jnp.sqrt(jnp.where(empty, 1, length)) - 1)
    r = jnp.maximum(r + change, 0)
    return v * jnp.where(threshold == 0, 1, r / jnp.maximum(r + threshold, 1e-18))
