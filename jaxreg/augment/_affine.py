"""Rotation, translation, zoom, shear and any affine map, by given or by random amounts."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _warp
from jaxreg.augment._inputs import Amount, Fill, FillLike, Interpolation, Interval, Size


def _sampling(images: Array, interpolation: str, fill: FillLike) -> dict[str, Any]:
    interpolation = _inputs.interpolation(interpolation, images)
    return {"interpolation": interpolation, "fill": _inputs.fill(fill, images)}


@_batch.per_image("build", "size", "interpolation")
def _affine(image: Array, *amounts: Any, build: Any, size: Any, **sampling: Any) -> Array:
    return _warp.warp(image, _warp.inverse(build(*amounts)), size=size, **sampling)


def rotate(
    images: ArrayLike,
    degrees: Amount,
    *,
    interpolation: Interpolation = "bilinear",
    fill: FillLike = 0,
) -> Array:
    """Rotates counter-clockwise about the centre. Quarter turns of a square image are exact.

    Args:
        images: [batch, height, width, channels], or one image.
        degrees: One angle, or one for each image.
        interpolation: "bilinear", or "nearest", which keeps the values of a mask.
        fill: What lies beyond the edges: a value in the images' units, one for each channel,
            "edge" or "reflect". The last two mean what they do in `numpy.pad`.

    >>> rotate(np.uint8([[1, 2], [3, 4]])[..., None], 90)[..., 0].tolist()
    [[2, 4], [1, 3]]
    """
    images = _inputs.images(images)
    degrees = _inputs.amount("degrees", degrees, images)
    sampling = _sampling(images, interpolation, fill)
    return _affine(images, degrees, build=_warp.rotation, size=None, **sampling)


def translate(
    images: ArrayLike,
    x: Amount = 0,
    y: Amount = 0,
    *,
    interpolation: Interpolation = "bilinear",
    fill: FillLike = 0,
) -> Array:
    """Moves the picture `x` pixels right and `y` pixels down. The options are those of `rotate`.

    >>> translate(np.uint8([[10, 20, 30]])[..., None], x=0.5)[..., 0].tolist()
    [[5, 15, 25]]
    """
    images = _inputs.images(images)
    x, y = _inputs.amount("x", x, images), _inputs.amount("y", y, images)
    sampling = _sampling(images, interpolation, fill)
    return _affine(images, x, y, build=_warp.translation, size=None, **sampling)


def zoom(
    images: ArrayLike,
    factor: Amount,
    *,
    interpolation: Interpolation = "bilinear",
    fill: FillLike = 0,
) -> Array:
    """Magnifies about the centre, or shrinks if `factor < 1`. The options are those of `rotate`.

    It does not antialias. To shrink by much, use `resized_crop`.

    >>> zoom(np.uint8([[0, 40, 80]])[..., None], 2)[..., 0].tolist()
    [[20, 40, 60]]
    """
    images = _inputs.images(images)
    factor = _inputs.amount("factor", factor, images, 0, above=True)
    sampling = _sampling(images, interpolation, fill)
    return _affine(images, factor, build=_warp.scaling, size=None, **sampling)


def shear(
    images: ArrayLike,
    x: Amount = 0,
    y: Amount = 0,
    *,
    interpolation: Interpolation = "bilinear",
    fill: FillLike = 0,
) -> Array:
    """Slants the picture about its centre. The options are those of `rotate`.

    Each row moves right by `x` times its distance below the centre. Then each column moves down by
    `y` times its distance right of the centre. Both are slopes: `tan(angle)`, not degrees.

    >>> shear(np.uint8([[0, 1, 0]] * 3)[..., None], x=1)[..., 0].tolist()
    [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    """
    images = _inputs.images(images)
    x, y = _inputs.amount("x", x, images), _inputs.amount("y", y, images)
    sampling = _sampling(images, interpolation, fill)
    return _affine(images, x, y, build=_warp.shearing, size=None, **sampling)


def affine(
    images: ArrayLike,
    matrix: Any,
    *,
    size: Size | None = None,
    interpolation: Interpolation = "bilinear",
    fill: FillLike = 0,
) -> Array:
    """Moves the point (x, y) to `matrix @ (x, y, 1)`. The other options are those of `rotate`.

    Args:
        matrix: Of shape [2, 3], or [batch, 2, 3]. Points are in pixels from the centre, with x to
            the right and y down.
        size: The output's (height, width), if it is not the input's.

    >>> affine(np.uint8([[1, 2, 3]])[..., None], [[-1, 0, 1], [0, 1, 0]])[..., 0].tolist()
    [[0, 3, 2]]
    """
    images = _inputs.images(images)
    matrix = _inputs.amount("matrix", matrix, images, shape=(2, 3))
    if not checks.is_traced(matrix):
        matrix = np.asarray(matrix).astype(np.float64)
        if (matrix[..., 0, 0] * matrix[..., 1, 1] == matrix[..., 0, 1] * matrix[..., 1, 0]).any():
            raise ValueError(
                f"matrix must be invertible, got {checks.show(matrix.tolist())}, which flattens "
                "the picture. The identity is [[1, 0, 0], [0, 1, 0]]."
            )
    entries = ([matrix[..., row, column] for column in range(3)] for row in range(2))
    size = None if size is None else _inputs.size("size", size)
    return _affine(
        images, *entries, build=_as_map, size=size, **_sampling(images, interpolation, fill)
    )


def _as_map(*rows: Any) -> _warp.Map:
    return rows


@_batch.per_image("interpolation")
def _random_rotate(image: Array, draws: _draws.Draws, limit: Array, **sampling: Any) -> Array:
    degrees = _draws.between(draws.uniform(1)[0], -limit, limit)
    return _warp.warp(image, _warp.rotation(-degrees), **sampling)


def random_rotate(
    key: Array,
    images: ArrayLike,
    max_degrees: ArrayLike = 15,
    *,
    interpolation: Interpolation = "bilinear",
    fill: FillLike = 0,
    axis_name: AxisName = None,
) -> Array:
    """Rotates each image by its own angle, uniform within `±max_degrees`. See `rotate`.

    >>> import jax
    >>> random_rotate(jax.random.key(0), np.ones((4, 8, 8, 3)), 30, fill="edge").min().item()
    1.0
    """
    key, images = checks.key(key), _inputs.images(images)
    checks.number("max_degrees", max_degrees, 0)
    sampling = _sampling(images, interpolation, fill)
    return _random_rotate(images, key, max_degrees, axis_name=axis_name, **sampling)


@_batch.per_image("interpolation")
def _random_affine(
    image: Array,
    draws: _draws.Draws,
    limits: tuple[Array, ...],
    scale: tuple[Array, Array],
    *,
    fill: Fill,
    interpolation: str,
) -> Array:
    uniform = draws.uniform(6)
    degrees, x, y, slant_x, slant_y = (
        _draws.between(uniform[i], -limit, limit) for i, limit in enumerate(limits)
    )
    forward = _warp.chain(
        _warp.shearing(slant_x, slant_y),
        _warp.scaling(_draws.between(uniform[5], *scale)),
        _warp.rotation(degrees),
        _warp.translation(x * image.shape[1], y * image.shape[0]),
    )
    return _warp.warp(image, _warp.inverse(forward), fill, interpolation)


def random_affine(
    key: Array,
    images: ArrayLike,
    max_degrees: ArrayLike | None = None,
    *,
    max_translate: Amount | None = None,
    scale: Interval | None = None,
    max_shear: Amount | None = None,
    interpolation: Interpolation = "bilinear",
    fill: FillLike = 0,
    axis_name: AxisName = None,
) -> Array:
    """Shears, zooms, rotates and moves each image by its own uniform draws, sampling it once.

    Only the changes that you name are made. If you name none, they are `max_degrees=15`,
    `max_translate=0.1` and `scale=(0.9, 1.1)`. The other options are those of `rotate`.

    Args:
        max_degrees: The largest rotation, either way.
        max_translate: The largest shift, as a share of the side: one number, or (x, y).
        scale: The (low, high) range of the zoom factor.
        max_shear: The largest slope, as in `shear`: one number, or (x, y).

    >>> import jax
    >>> random_affine(jax.random.key(0), np.ones((4, 8, 8, 3)), 10, max_translate=0.1).shape
    (4, 8, 8, 3)
    """
    key, images = checks.key(key), _inputs.images(images)
    if all(value is None for value in (max_degrees, max_translate, scale, max_shear)):
        max_degrees, max_translate, scale = 15, 0.1, (0.9, 1.1)
    degrees = 0 if max_degrees is None else max_degrees
    shifts = _inputs.pair("max_translate", 0 if max_translate is None else max_translate, "(x, y)")
    slopes = _inputs.pair("max_shear", 0 if max_shear is None else max_shear, "(x, y)")
    checks.number("max_degrees", degrees, 0)
    for shift, slope in zip(shifts, slopes, strict=True):
        checks.number("max_translate", shift, 0, 1)
        checks.number("max_shear", slope, 0)
    scale = _inputs.interval("scale", (1, 1) if scale is None else scale)
    sampling = _sampling(images, interpolation, fill)
    limits = degrees, *shifts, *slopes
    return _random_affine(images, key, limits, scale, axis_name=axis_name, **sampling)
