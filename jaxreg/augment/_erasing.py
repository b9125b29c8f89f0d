"""Cutout and random erasing: a box of each image is painted over."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, cpu
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _pixels, _sample, _sampling
from jaxreg.augment._draws import TRIES, Draws
from jaxreg.augment._inputs import Amount, Interval
from jaxreg.augment._sample import Images, Transformed
from jaxreg.augment._sampling import Fill, Sampling


def _noise(image: Array, draws: Draws, box: tuple[Array, ...]) -> Array:
    """Rows that are independent noise within the box, whose values are numbered row by row."""
    (rows, columns, channels), (top, left, _, width) = image.shape, map(_pixels.whole, box)
    starts = (columns + (jnp.arange(rows, dtype=np.int32) - top) * width - left) * channels
    index = starts[:, None] + jnp.arange(columns * channels, dtype=np.int32)[None]
    words = draws.noise(index, (rows + 2) * columns * channels)
    if jnp.issubdtype(image.dtype, jnp.floating):
        return bits.normal(words).astype(image.dtype)
    return (words >> (32 - 8 * image.dtype.itemsize)).astype(image.dtype)


def _erase(image: Array, draws: Draws, box: Any, sampling: Sampling) -> Array:
    """Paints over the box (top, left, height, width)."""
    if sampling.border == "noise":
        paint = _noise(image, draws, box)
    else:
        paint = _pixels.along_row(sampling.fill, image.shape[1])
    inside = _pixels.box_mask(image.shape, *box)
    return jnp.where(inside, paint, _pixels.rows(image)).reshape(image.shape)


def _paint(images: Array, fill: Fill) -> Sampling:
    return _sampling.checked(images, fill, borders=["noise"] if _pixels.has_levels(images) else [])


@_batch.per_example()
@_batch.on_images
def _cutout(image: Array, draws: Draws, size: Any, *, sampling: Sampling) -> Array:
    box = _draws.clipped_box(draws.uniform(2), image.shape[:2], [jnp.round(side) for side in size])
    return _erase(image, draws, box, sampling)


def cutout(
    key: Array, images: Images, size: Amount, *, fill: Fill = 0, axis_name: AxisName = None
) -> Transformed:
    """Paints over a box of each image. Its centre is a uniform pixel, so an edge may clip it.

    From DeVries and Taylor, [Improved Regularization of Convolutional Neural Networks with
    Cutout](https://arxiv.org/abs/1708.04552) (2017).

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        size: The box's side in pixels, or its (height, width). It may be traced.
        fill: A value in the images' units, one for each channel, or "noise", which is standard
            normal for floats and uniform for uint8 and uint16.
        axis_name: As in `random_flip`.

    Returns:
        The images or `Sample`. Masks, boxes and keypoints still label what is hidden.

    >>> import jax
    >>> (cutout(jax.random.key(0), np.ones((4, 8, 8, 1)), size=1) == 0).sum().item()
    4
    """
    key, sample = checks.key(key), _sample.checked(images)
    sides = [
        checks.number("size", n, 0, 2**20) for n in _inputs.pair("size", size, "(height, width)")
    ]
    message = f"size must be in pixels, got {checks.show(size)}. Multiply a share by the side."
    sides = [_inputs.require(side, (side == 0) | (side >= 1), message) for side in sides]
    return _cutout(sample, key, sides, sampling=_paint(sample.images, fill), axis_name=axis_name)


@cpu.staged
def _random_box(uniform: Array, sides: Any, probability: Array, scale: Any, ratio: Any) -> Any:
    rows, columns = sides
    heights, widths = _draws.box_sides(uniform[3:].reshape(2, -1), rows * columns, scale, ratio)
    fits = (heights < rows) & (widths < columns) & (uniform[2] < probability)
    height, width = _draws.first(fits, heights, 0), _draws.first(fits, widths, 0)
    top = _draws.below(uniform[0], rows - height + 1)
    return top, _draws.below(uniform[1], columns - width + 1), height, width


@_batch.per_example()
@_batch.on_images
def _random_erasing(image: Array, draws: Draws, *knobs: Any, sampling: Sampling) -> Array:
    box = _random_box(draws.uniform(2 * TRIES + 3), image.shape[:2], *knobs)
    return _erase(image, draws, box, sampling)


def random_erasing(
    key: Array,
    images: Images,
    probability: ArrayLike = 0.5,
    *,
    scale: Interval = (0.02, 1 / 3),
    ratio: Interval = (0.3, 3.3),
    fill: Fill = 0,
    axis_name: AxisName = None,
) -> Transformed:
    """With the given probability, paints over a box of random size that lies within the image.

    A box that does not fit is drawn again. After ten tries, the image is left alone. From Zhong et
    al., [Random Erasing Data Augmentation](https://arxiv.org/abs/1708.04896) (2020).

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        probability: The chance that an image is erased.
        scale: The range of the box's share of the area, which is uniform.
        ratio: The range of its height over its width, which is log-uniform.
        fill: As in `cutout`. "noise" suits images that are already normalized.
        axis_name: The mesh axes that split the batch, as in `random_flip`.

    Returns:
        The images or `Sample`.

    >>> import jax
    >>> quarter = {"scale": (0.25, 0.25), "ratio": (1, 1)}
    >>> random_erasing(jax.random.key(0), np.ones((4, 8, 8, 1)), 1.0, **quarter).mean().item()
    0.75
    """
    key, sample = checks.key(key), _sample.checked(images)
    scale = _inputs.interval("scale", scale, 0, 1)
    return _random_erasing(
        sample,
        key,
        checks.probability("probability", probability),
        scale,
        _inputs.interval("ratio", ratio),
        sampling=_paint(sample.images, fill),
        axis_name=axis_name,
    )
