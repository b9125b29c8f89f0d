"""Rotation, translation, zoom, shear and any affine map, by given amounts."""

from typing import Any

from jax import Array

from jaxreg._core import checks
from jaxreg.augment import _inputs, _moves, _sample, _sampling, _warp
from jaxreg.augment._inputs import Amount, Size
from jaxreg.augment._sample import Images, Transformed
from jaxreg.augment._sampling import Fill, Interpolation


@_moves.geometric("build", "size")
def _affine(sides: Any, *amounts: Array, build: Any, size: Any = None) -> _moves.Move:
    return _warp.moving(build(*amounts), size)


def slope(name: str, value: Any) -> Any:
    """Refuses a shear so steep that it was surely meant as an angle."""
    return _inputs.require(
        value,
        abs(value) <= 1.5,
        f"{name} must be a slope of at most 1.5, not an angle, got {checks.show(value)}. Pass "
        "np.tan(np.radians(degrees)), or use random_affine(shear_degrees=) or affine.",
    )


def rotate(
    images: Images, degrees: Amount, *, interpolation: Interpolation = "bilinear", fill: Fill = 0
) -> Transformed:
    """Rotates counter-clockwise about the centre. Quarter turns of a square image are exact.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        degrees: One angle, or one for each image.
        interpolation: "nearest", "bilinear" or "bicubic". A `Sample`'s masks always take the first.
        fill: What lies beyond the edges: a value in the images' units, one for each channel, or
            "edge", "reflect" or "symmetric", which mean what they do in `numpy.pad`.

    Returns:
        The rotated images or `Sample`, in the same shape and dtype.

    >>> import numpy as np
    >>> rotate(np.uint8([[1, 2], [3, 4]])[..., None], 90)[..., 0].tolist()
    [[2, 4], [1, 3]]
    """
    sample = _sample.checked(images)
    degrees = _inputs.amount("degrees", degrees, sample.images)
    sampling = _sampling.checked(sample.images, fill, interpolation)
    return _affine(sample, degrees, build=_moves.rotation, sampling=sampling)


def translate(
    images: Images,
    x: Amount = 0,
    y: Amount = 0,
    *,
    interpolation: Interpolation = "bilinear",
    fill: Fill = 0,
) -> Transformed:
    """Moves the picture right and down.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        x: Pixels to the right: one number, or one for each image.
        y: Pixels down.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges, as in `rotate`.

    Returns:
        The moved images or `Sample`.

    >>> import numpy as np
    >>> translate(np.uint8([[10, 20, 30]])[..., None], x=0.5)[..., 0].tolist()
    [[5, 15, 25]]
    """
    sample = _sample.checked(images)
    x, y = _inputs.amount("x", x, sample.images), _inputs.amount("y", y, sample.images)
    sampling = _sampling.checked(sample.images, fill, interpolation)
    return _affine(sample, x, y, build=_moves.translation, sampling=sampling)


def zoom(
    images: Images, factor: Amount, *, interpolation: Interpolation = "bilinear", fill: Fill = 0
) -> Transformed:
    """Magnifies about the centre.

    It does not antialias. To shrink by much, use `resized_crop`.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        factor: One number, or one for each image. Below 1, the picture shrinks.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges, as in `rotate`.

    Returns:
        The zoomed images or `Sample`.

    >>> import numpy as np
    >>> zoom(np.uint8([[0, 40, 80]])[..., None], 2)[..., 0].tolist()
    [[20, 40, 60]]
    """
    sample = _sample.checked(images)
    factor = _inputs.amount("factor", factor, sample.images, 0, above=True)
    sampling = _sampling.checked(sample.images, fill, interpolation)
    return _affine(sample, factor, factor, build=_moves.scaling, sampling=sampling)


def shear(
    images: Images,
    x: Amount = 0,
    y: Amount = 0,
    *,
    interpolation: Interpolation = "bilinear",
    fill: Fill = 0,
) -> Transformed:
    """Slants the picture about its centre.

    Both amounts are slopes, `tan(angle)`, within ±1.5. They are not degrees.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        x: Each row moves right by this times its distance below the centre.
        y: Then each column moves down by this times its distance right of the centre.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges, as in `rotate`.

    Returns:
        The slanted images or `Sample`.

    >>> import numpy as np
    >>> shear(np.uint8([[0, 1, 0]] * 3)[..., None], x=1)[..., 0].tolist()
    [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    """
    sample = _sample.checked(images)
    x, y = (slope(n, _inputs.amount(n, v, sample.images)) for n, v in (("x", x), ("y", y)))
    sampling = _sampling.checked(sample.images, fill, interpolation)
    return _affine(sample, x, y, build=_moves.shearing, sampling=sampling)


def _as_map(*rows: Any) -> _moves.Map:
    return rows


def affine(
    images: Images,
    matrix: Any,
    *,
    size: Size | None = None,
    interpolation: Interpolation = "bilinear",
    fill: Fill = 0,
) -> Transformed:
    """Moves the point (x, y) to `matrix @ (x, y, 1)`.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        matrix: Of shape [2, 3], or [batch, 2, 3]. Points are in pixels from the centre, with x to
            the right and y down.
        size: The output's (height, width), if it is not the input's.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges, as in `rotate`.

    Returns:
        The moved images or `Sample`.

    >>> import numpy as np
    >>> affine(np.uint8([[1, 2, 3]])[..., None], [[-1, 0, 1], [0, 1, 0]])[..., 0].tolist()
    [[0, 3, 2]]
    """
    sample = _sample.checked(images)
    given = _inputs.amount("matrix", matrix, sample.images, shape=(2, 3))
    rows = [[given[..., row, column] for column in range(3)] for row in range(2)]
    rows[0][0] = _inputs.require(
        rows[0][0],
        _moves.determinant(rows) != 0,
        f"matrix must be invertible, got {checks.show(matrix)}, which flattens the picture. The "
        "identity is [[1, 0, 0], [0, 1, 0]].",
    )
    sampling = _sampling.checked(sample.images, fill, interpolation)
    size = _inputs.size(size, sample.images)
    return _affine(sample, *rows, build=_as_map, size=size, sampling=sampling)
