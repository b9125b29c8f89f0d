"""Rotation and other affine maps, by each image's own random amounts."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _affine, _draws, _inputs, _moves, _sample, _sampling, _warp
from jaxreg.augment._draws import Draws
from jaxreg.augment._inputs import Amount, Interval
from jaxreg.augment._sample import Images, Transformed
from jaxreg.augment._sampling import Fill, Interpolation


@_moves.geometric()
def _random_rotate(sides: Any, draws: Draws, degrees: Any) -> _moves.Move:
    return _warp.moving(_moves.rotation(_draws.between(draws.uniform(1)[0], *degrees)))


def random_rotate(
    key: Array,
    images: Images,
    max_degrees: Amount = 15,
    *,
    interpolation: Interpolation = "bilinear",
    fill: Fill = 0,
    axis_name: AxisName = None,
) -> Transformed:
    """Rotates each image by its own uniform angle.

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        max_degrees: The largest angle either way, or a range (low, high), counter-clockwise.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges, as in `rotate`.
        axis_name: As in `random_flip`.

    Returns:
        The rotated images or `Sample`.

    >>> import jax
    >>> random_rotate(jax.random.key(0), jnp.ones((4, 8, 8, 3)), 30, fill="edge").min().item()
    1.0
    """
    key, sample = checks.key(key), _sample.checked(images)
    degrees = _inputs.either_way("max_degrees", max_degrees)
    sampling = _sampling.checked(sample.images, fill, interpolation)
    return _random_rotate(sample, key, degrees, sampling=sampling, axis_name=axis_name)


@_moves.geometric("angles")
def _random_affine(sides: Any, draws: Draws, *ranges: Any, angles: bool) -> _moves.Move:
    degrees, x, y, *slants, factor = (
        _draws.between(uniform, *ends)
        for uniform, ends in zip(draws.uniform(6), ranges, strict=True)
    )
    forward = _moves.chain(
        _moves.shearing(*(jnp.tan(jnp.deg2rad(slant)) if angles else slant for slant in slants)),
        _moves.scaling(factor, factor),
        _moves.rotation(degrees),
        _moves.translation(x * sides[1], y * sides[0]),
    )
    return _warp.moving(forward)


def _shears(max_shear: Any, degrees: Any) -> list[tuple[Any, Any]]:
    """The ranges of the shears along x and y."""
    if degrees is None:
        slopes = _inputs.pair("max_shear", 0 if max_shear is None else max_shear, "(x, y)")
        slopes = [_inputs.numbers("max_shear", slope) for slope in slopes]
        return [_inputs.either_way("max_shear", _affine.slope("max_shear", s)) for s in slopes]
    if max_shear is not None:
        raise ValueError("max_shear and shear_degrees both set the shear. Pass only one of them.")
    both = _inputs.is_sequence(degrees) and len(degrees) == 4
    ranges = (degrees[:2], degrees[2:]) if both else (degrees, 0)
    return [_inputs.either_way("shear_degrees", ends, 89) for ends in ranges]


def random_affine(
    key: Array,
    images: Images,
    max_degrees: Amount | None = None,
    *,
    max_translate: Amount | None = None,
    scale: Interval | None = None,
    max_shear: Amount | None = None,
    shear_degrees: Amount | None = None,
    interpolation: Interpolation = "bilinear",
    fill: Fill = 0,
    axis_name: AxisName = None,
) -> Transformed:
    """Shears, zooms, rotates and moves each image by its own uniform draws, sampling it once.

    Only the changes that you name are made. If you name none, they are `max_degrees=15`,
    `max_translate=0.1` and `scale=(0.9, 1.1)`.

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        max_degrees: The largest rotation either way, or a range (low, high), counter-clockwise.
        max_translate: The largest shift, as a share of the side: one number, or (x, y).
        scale: The (low, high) range of the zoom factor.
        max_shear: The largest slope, as in `shear`: one number, or (x, y).
        shear_degrees: The shear as angles, in torchvision's forms: the largest along x, a range
            along x, or (x low, x high, y low, y high). Their signs are those of `shear`.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges, as in `rotate`.
        axis_name: The mesh axes that split the batch, as in `random_flip`.

    Returns:
        The moved images or `Sample`.

    >>> import jax
    >>> random_affine(jax.random.key(0), jnp.ones((4, 8, 8, 3)), 10, max_translate=0.1).shape
    (4, 8, 8, 3)
    """
    key, sample = checks.key(key), _sample.checked(images)
    if all(
        value is None for value in (max_degrees, max_translate, scale, max_shear, shear_degrees)
    ):
        max_degrees, max_translate, scale = 15, 0.1, (0.9, 1.1)
    shifts = _inputs.pair("max_translate", 0 if max_translate is None else max_translate, "(x, y)")
    return _random_affine(
        sample,
        key,
        _inputs.either_way("max_degrees", 0 if max_degrees is None else max_degrees),
        *(_inputs.either_way("max_translate", shift, 1) for shift in shifts),
        *_shears(max_shear, shear_degrees),
        _inputs.interval("scale", (1, 1) if scale is None else scale),
        angles=shear_degrees is not None,
        sampling=_sampling.checked(sample.images, fill, interpolation),
        axis_name=axis_name,
    )
