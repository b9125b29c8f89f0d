"""Crops of a box that is then resized: a given box, a random one, or a random scale."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks, cpu
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _draws, _inputs, _moves, _resize, _sample, _sampling
from jaxreg.augment._draws import TRIES, Draws
from jaxreg.augment._inputs import Amount, Interval, Size
from jaxreg.augment._sample import Images, Transformed
from jaxreg.augment._sampling import Interpolation


@_moves.geometric("size")
def _resized_crop(sides: Any, *box: Array, size: tuple[int, int]) -> _moves.Move:
    return _resize.stretching(box, sides, size)


def resized_crop(
    images: Images, size: Size, *, box: Any = None, interpolation: Interpolation = "bilinear"
) -> Transformed:
    """Resizes a box of each image. Bilinear and bicubic sampling are antialiased, as in Pillow.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        size: The output's side, or its (height, width).
        box: (top, left, height, width) in pixels, or one such box for each image. It may be
            fractional. By default it is the whole image.
        interpolation: "nearest", "bilinear", or "bicubic", which most of timm's models expect.

    Returns:
        The resized images or `Sample`.

    >>> resized_crop(jnp.uint8([[0, 10, 20, 90]])[..., None], 1, box=(0, 1, 1, 2)).item()
    15
    """
    sample = _sample.checked(images)
    rows, columns = sample.images.shape[-3:-1]
    box = (0, 0, rows, columns) if box is None else box
    given = _inputs.amount("box", box, sample.images, 0, shape=(4,))
    top, left, height, width = (given[..., index] for index in range(4))
    top = _inputs.require(
        top,
        (height * width > 0) & (top + height <= rows + 1e-3) & (left + width <= columns + 1e-3),
        f"box must be (top, left, height, width), not empty and inside images of "
        f"{(rows, columns)}, got {checks.show(box)}.",
    )
    size, sampling = (
        _inputs.size(size, sample.images),
        _sampling.checked(sample.images, 0, interpolation),
    )
    return _resized_crop(sample, top, left, height, width, size=size, sampling=sampling)


def _offset(uniform: Array, slack: Array) -> Array:
    """A uniform whole number from 0 to `slack`, which is negative if the box is the larger."""
    return jnp.sign(slack) * _draws.below(uniform, jnp.abs(slack) + 1)


@cpu.staged
def _random_box(uniform: Array, sides: Any, scale: Any, ratio: Any, reach: float) -> Any:
    rows, columns = sides
    widths, heights = _draws.box_sides(uniform[2:].reshape(2, -1), rows * columns, scale, ratio)
    fits = (heights > 0) & (heights <= reach * rows) & (widths > 0) & (widths <= reach * columns)
    # If no try fits: the largest central box whose aspect is in range.
    height = _draws.first(fits, heights, jnp.clip(jnp.round(columns / ratio[0]), 1, rows))
    width = _draws.first(fits, widths, jnp.clip(jnp.round(rows * ratio[1]), 1, columns))
    top, left = (
        jnp.where(fits.any(), _offset(uniform[axis], slack), jnp.floor(slack / 2))
        for axis, slack in enumerate((rows - height, columns - width))
    )
    return top, left, height, width


@_moves.geometric("size", "reach")
def _random_resized_crop(
    sides: Any, draws: Draws, scale: Any, ratio: Any, *, size: tuple[int, int], reach: float
) -> _moves.Move:
    box = _random_box(draws.uniform(2 * TRIES + 2), sides, scale, ratio, reach)
    return _resize.stretching(box, sides, size, reach)


def random_resized_crop(
    key: Array,
    images: Images,
    size: Size | None = None,
    *,
    scale: Interval = (0.08, 1.0),
    ratio: Interval = (3 / 4, 4 / 3),
    interpolation: Interpolation = "bilinear",
    fill: Amount = 0,
    axis_name: AxisName = None,
) -> Transformed:
    """Cuts a random box from each image and resizes it, as `resized_crop` does.

    A box that does not fit is drawn again. After ten tries, the crop is central. From Szegedy et
    al., [Going Deeper with Convolutions](https://arxiv.org/abs/1409.4842) (2015).

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        size: The output's side, or its (height, width). By default it is the image's.
        scale: The range of the box's share of the area, which is uniform. Above 1, the box may
            pass the image's edges, and the upper end cannot be traced.
        ratio: The range of its width over its height, which is log-uniform.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges: a value in the images' units, or one for each channel.
        axis_name: As in `random_flip`.

    Returns:
        The crops, as images or as a `Sample`.

    >>> import jax
    >>> random_resized_crop(jax.random.key(0), jnp.ones((4, 8, 8, 3)), size=6).shape
    (4, 6, 6, 3)
    """
    key, sample = checks.key(key), _sample.checked(images)
    low, high = _inputs.interval("scale", scale, 0, 16)
    reach = 1.0 if checks.is_traced(high) else max(1.0, float(high))
    return _random_resized_crop(
        sample,
        key,
        (low, checks.number("scale", high, 0, reach)),
        _inputs.interval("ratio", ratio),
        size=_inputs.size(size, sample.images),
        reach=reach,
        sampling=_sampling.checked(sample.images, fill, interpolation, ()),
        axis_name=axis_name,
    )


@_moves.geometric("size", "least")
def _scale_jitter(
    sides: Any, draws: Draws, scale: Any, *, size: tuple[int, int], least: float
) -> _moves.Move:
    uniform, fit = draws.uniform(3), min(size[0] / sides[0], size[1] / sides[1])
    factor = fit * _draws.between(uniform[2], *scale)
    # The box is the output's frame, in the pixels of the input.
    corner = [_offset(uniform[i], jnp.round(sides[i] * factor) - size[i]) / factor for i in (0, 1)]
    reach = max(size[0] / sides[0], size[1] / sides[1]) / (fit * least)
    return _resize.stretching((*corner, size[0] / factor, size[1] / factor), sides, size, reach)


def scale_jitter(
    key: Array,
    images: Images,
    size: Size | None = None,
    *,
    scale: Interval = (0.5, 2.0),
    interpolation: Interpolation = "bilinear",
    fill: Amount = 0,
    axis_name: AxisName = None,
) -> Transformed:
    """Resizes each image by a random factor, then crops or pads it to `size` at a random place.

    The aspect is kept. `scale=(0.1, 2.0)` is the large-scale jitter of Ghiasi et al., [Simple
    Copy-Paste](https://arxiv.org/abs/2012.07177) (2021).

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        size: The output's side, or its (height, width). By default it is the image's.
        scale: The range of the uniform factor on the sides. At 1, the whole image just fits in
            the output. If the lower end is traced, it must be at least 0.1.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What pads the picture: a value in the images' units, or one for each channel.
        axis_name: The mesh axes that split the batch, as in `random_flip`.

    Returns:
        The rescaled images or `Sample`.

    >>> import jax
    >>> scale_jitter(jax.random.key(0), jnp.ones((8, 8, 1)), scale=(0.5, 0.5)).sum().item()
    16.0
    """
    key, sample = checks.key(key), _sample.checked(images)
    low, high = _inputs.interval("scale", scale, 0.01, above=False)
    least = 0.1 if checks.is_traced(low) else float(low)
    return _scale_jitter(
        sample,
        key,
        (checks.number("scale", low, least), high),
        size=_inputs.size(size, sample.images),
        least=least,
        sampling=_sampling.checked(sample.images, fill, interpolation, ()),
        axis_name=axis_name,
    )
