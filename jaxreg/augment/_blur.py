"""Gaussian blur, one axis at a time."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, cpu, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _pixels, _resize, _sample, _sampling
from jaxreg.augment._draws import Draws
from jaxreg.augment._inputs import Amount, Interval
from jaxreg.augment._sample import Images, Transformed

# The radius for a traced deviation, which is that of the usual kernel of 23 pixels.
_TRACED_RADIUS = 11


def _gaussian(sigma: Array, radius: int, trims: bool) -> Array:
    """The weights from `-radius` to `radius`. If it `trims`, they end at three deviations."""
    distance = jnp.abs(jnp.arange(-radius, radius + 1, dtype=sigma.dtype))
    # Below this deviation, the neighbours' weights are exactly 0 in any dtype.
    weights = jnp.exp(-0.5 * (distance / jnp.maximum(sigma, 0.02)) ** 2)
    weights = jnp.where(distance < 3 * sigma + 1, weights, 0) if trims else weights
    return weights / weights.sum()


@cpu.staged
def _padded_rows(image: Array, widths: list[tuple[int, int]]) -> Array:
    return _pixels.rows(jnp.pad(image, widths, "reflect"))


def _by_slices(axis: int, image: Array, weights: Array) -> Array:
    radius, length, step = len(weights) // 2, image.shape[axis], (1, image.shape[2])[axis]
    widths = [(radius, radius) if n == axis else (0, 0) for n in range(3)]
    padded = _padded_rows(image, widths)
    return _resize.weighted(
        weights, lambda tap: lax.dynamic_slice_in_dim(padded, tap * step, length * step, axis)
    ).reshape(image.shape)


def _neighbours(tap: Any, weights: Array, length: int) -> Array:
    index = jnp.arange(length, dtype=np.int32) + (tap - len(weights) // 2)
    return _sampling.fold(index, length, "reflect")


def _by_index(axis: int, image: Array, weights: Array) -> Array:
    def shifted(tap: Any) -> Array:
        return jnp.take(image, _neighbours(tap, weights, image.shape[axis]), axis, mode="clip")

    return _resize.weighted(weights, shifted)


def _by_matrix(axis: int, image: Array, weights: Array) -> Array:
    """XLA's GPU compiler takes minutes over the gradient of the slices."""
    length = image.shape[axis]
    return _resize.by_matrix(image, axis, weights, lambda tap: _neighbours(tap, weights, length))


def _convolve(image: Array, weights: Array, axis: int) -> Array:
    """Along one axis, with the image reflected at its edges."""
    *ways, slopes = (functools.partial(way, axis) for way in (_by_slices, _by_index, _by_matrix))
    return _pixels.narrow(cpu.instead(*ways, image, weights, slopes=slopes), image.dtype)


def _blur_one(image: Array, sigma: Array, *, radius: int, trims: bool) -> Array:
    weights = _gaussian(sigma.astype(dtypes.wide(image.dtype)), radius, trims)
    return _convolve(_convolve(image, weights, 0), weights, 1)


def _random_blur_one(image: Array, draws: Draws, sigma: Any, chance: Array, **kernel: Any) -> Array:
    uniform = draws.uniform(2)
    drawn = jnp.where(uniform[0] < chance, _draws.between(uniform[1], *sigma), 0)
    return _blur_one(image, drawn, **kernel)


_blur, _random_blur = (
    _batch.per_example("radius", "trims")(_batch.on_images(function))
    for function in (_blur_one, _random_blur_one)
)


def _kernel(images: Array, sigma: Any, kernel_size: int | None) -> tuple[Any, dict[str, Any]]:
    """The largest deviation to compute with, and the options that shape the kernel."""
    _sampling.checked(images, 0, "bilinear")
    if kernel_size is not None:
        if (width := checks.integer("kernel_size", kernel_size)) % 2 == 0:
            raise ValueError(f"kernel_size must be odd, so that it has a centre, got {width}.")
        radius = width // 2
    elif checks.is_traced(sigma):
        radius = _TRACED_RADIUS
        sigma = checks.number("sigma", sigma, 0, radius / 3, scalar=False)
    else:
        radius = math.ceil(3 * sigma.max(initial=0))
    if radius > 2**12:
        raise ValueError(
            f"sigma and kernel_size must give a width of at most 8,193, got {2 * radius + 1}"
            ". Shrink the images first."
        )
    return sigma, {"radius": radius, "trims": kernel_size is None}


def gaussian_blur(images: Images, sigma: Amount, *, kernel_size: int | None = None) -> Transformed:
    """Convolves each channel with `exp(-(x² + y²) / (2 sigma²))`, scaled to sum to 1.

    The image is reflected at its edges, as in torchvision. It is rounded to its dtype after each
    of the two axes.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`. They
            are uint8, uint16 or floats on any scale.
        sigma: The deviation in pixels: one number, or one for each image. 0 changes nothing.
        kernel_size: The kernel's odd width. By default it reaches three deviations each way. A
            traced `sigma` needs it to exceed 3.6.

    Returns:
        The blurred images or `Sample`.

    >>> gaussian_blur(np.uint8([[0, 0, 0, 100, 0, 0, 0]])[..., None], 1.0)[..., 0].tolist()
    [[1, 5, 24, 40, 24, 5, 1]]
    """
    sample = _sample.checked(images)
    sigma = _inputs.amount("sigma", sigma, sample.images, 0)
    sigma, kernel = _kernel(sample.images, sigma, kernel_size)
    return _blur(sample, sigma, **kernel)


def random_blur(
    key: Array,
    images: Images,
    sigma: Interval = (0.1, 2.0),
    *,
    probability: ArrayLike = 1.0,
    kernel_size: int | None = None,
    axis_name: AxisName = None,
) -> Transformed:
    """Blurs each image as `gaussian_blur` does, by its own uniform deviation.

    The default range is that of Chen et al., [SimCLR](https://arxiv.org/abs/2002.05709) (2020).

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        sigma: The range (low, high) of the deviation, or one number for a fixed one.
        probability: The chance that an image is blurred.
        kernel_size: The kernel's odd width, as in `gaussian_blur`.
        axis_name: As in `random_flip`.

    Returns:
        The blurred images or `Sample`.

    >>> import jax
    >>> random_blur(jax.random.key(0), np.full((4, 8, 8, 3), 7, np.uint8)).min().item()
    7
    """
    key, sample = checks.key(key), _sample.checked(images)
    low, high = _inputs.interval("sigma", _inputs.pair("sigma", sigma, "(low, high)"), above=False)
    high, kernel = _kernel(sample.images, high, kernel_size)
    probability = checks.probability("probability", probability)
    return _random_blur(sample, key, (low, high), probability, axis_name=axis_name, **kernel)
