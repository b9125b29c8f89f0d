"""A geometric transform yields one `Move`, which is applied here to each field of a `Sample`.

A map is ((a, b, c), (d, e, f)). It takes the point (x, y), measured rightwards and downwards from
the centre of the image, to (a x + b y + c, d x + e y + f).
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.augment import _batch
from jaxreg.augment._sample import Sample
from jaxreg.augment._sampling import Sampling

Map: TypeAlias = Sequence[Sequence[Any]] | Array


class Move(NamedTuple):
    """Where points go, and the way to move pixels likewise that suits this kind of map."""

    forward: Map
    resample: Callable[[Array, Sampling], Array]


def rotation(degrees: Array) -> Map:
    """Counter-clockwise. Quarter turns are taken out first, which makes them exact."""
    turns = jnp.round(degrees / 90)
    rest = jnp.deg2rad(degrees - 90 * turns)
    cos, sin = jnp.cos(rest), jnp.sin(rest)
    odd, sign = turns % 2 == 1, jnp.where(turns % 4 >= 2, -1, 1).astype(rest.dtype)
    cos, sin = sign * jnp.where(odd, -sin, cos), sign * jnp.where(odd, cos, sin)
    return (cos, sin, 0), (-sin, cos, 0)


def translation(x: Any, y: Any) -> Map:
    return (1, 0, x), (0, 1, y)


def scaling(x: Any, y: Any) -> Map:
    return (x, 0, 0), (0, y, 0)


def shearing(x: Any, y: Any) -> Map:
    """Along x and then along y, which keeps areas and so can always be undone."""
    return (1, x, 0), (y, 1 + x * y, 0)


def cropping(box: Sequence[Any], sides: Sequence[int], size: Sequence[int]) -> Map:
    """Stretches the box (top, left, height, width) of an image with these sides to `size`."""
    top, left, height, width = box
    centred = translation((sides[1] - width) / 2 - left, (sides[0] - height) / 2 - top)
    return chain(centred, scaling(size[1] / width, size[0] / height))


def chain(*maps: Map) -> Map:
    """The maps applied in order. It is scalar arithmetic, as accelerators round in matmuls."""
    result, *others = maps
    for other in others:
        (a, b, c), (d, e, f) = result
        result = [(p * a + q * d, p * b + q * e, p * c + q * f + r) for p, q, r in other]
    return result


def determinant(forward: Map) -> Any:
    (a, b, _), (d, e, _) = forward
    return a * e - b * d


def inverse(forward: Map) -> Map:
    (a, b, c), (d, e, f) = forward
    a, b, d, e = (entry / determinant(forward) for entry in (e, -b, -d, a))
    return (a, b, -a * c - b * f), (d, e, -d * c - e * f)


def _masks(move: Move, masks: Array, ignore_index: int) -> Array:
    outside = np.array(ignore_index if masks.dtype != bool else False).astype(masks.dtype)
    moved = move.resample(jnp.atleast_3d(masks), Sampling(outside))
    return moved if masks.ndim == 3 else moved[..., 0]


def _points(forward: Map, x: Array, y: Array, old: Sequence[int], new: Sequence[int]) -> Any:
    """Moves points that are measured from the corner, between images of these sides."""
    x, y = x - old[1] / 2, y - old[0] / 2
    rows = ([jnp.asarray(entry, x.dtype) for entry in row] for row in forward)
    return [a * x + b * y + (c + n / 2) for (a, b, c), n in zip(rows, new[::-1], strict=True)]


def _boxes(forward: Map, sample: Sample, new: Sequence[int]) -> Sample:
    x0, y0, x1, y1 = sample.boxes.T
    corners = jnp.stack([x0, x1, x0, x1]), jnp.stack([y0, y0, y1, y1])
    x, y = _points(forward, *corners, sample.images.shape, new)
    x, y = jnp.clip(x, 0, new[1]), jnp.clip(y, 0, new[0])
    hull = jnp.stack([x.min(0), y.min(0), x.max(0), y.max(0)], -1)
    # NaN stays valid, so that a poisoned box is not hidden.
    valid = sample.boxes_valid & ~(hull[:, 2:] <= hull[:, :2]).any(-1)
    return sample.replace(boxes=jnp.where(valid[:, None], hull, 0), boxes_valid=valid)


def _keypoints(forward: Map, sample: Sample, new: Sequence[int]) -> Sample:
    x, y = _points(
        forward, sample.keypoints[:, 0], sample.keypoints[:, 1], sample.images.shape, new
    )
    points = jnp.stack([x, y], -1)
    valid = sample.keypoints_valid & (x >= 0) & (x <= new[1]) & (y >= 0) & (y <= new[0])
    if sample.flip_pairs:
        order, pairs = np.arange(len(points), dtype=np.int32), np.array(sample.flip_pairs)
        order[pairs] = pairs[:, ::-1]
        mirrors = determinant(forward) < 0
        points, valid = (jnp.where(mirrors, values[order], values) for values in (points, valid))
    return sample.replace(keypoints=points, keypoints_valid=valid)


def apply(move: Move, sample: Sample, sampling: Sampling) -> Sample:
    """Moves every field of one example."""
    images = move.resample(sample.images, sampling)
    if sample.masks is not None:
        sample = sample.replace(masks=_masks(move, sample.masks, sample.ignore_index))
    if sample.boxes is not None:
        sample = _boxes(move.forward, sample, images.shape[:2])
    if sample.keypoints is not None:
        sample = _keypoints(move.forward, sample, images.shape[:2])
    return sample.replace(images=images)


def geometric(*static: str) -> _batch.Decorator:
    """As `per_example`, for `f(sides, *amounts, **options) -> Move`, with the option `sampling`."""

    def decorate(function: Callable[..., Move]) -> Callable[..., Any]:
        @functools.wraps(function)
        def moved(sample: Sample, *amounts: Any, sampling: Any = None, **options: Any) -> Sample:
            return apply(function(sample.images.shape[:2], *amounts, **options), sample, sampling)

        return _batch.per_example(*static)(moved)

    return decorate
