"""Random changes of brightness, contrast, saturation and hue."""

from typing import Any

from jax import Array

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _draws, _inputs, _photos, _sample, _tones
from jaxreg.augment._inputs import Amount
from jaxreg.augment._photos import ValueRange
from jaxreg.augment._sample import Images, Transformed

_STEPS = _tones.brightness, _tones.contrast, _tones.saturation, _tones.hue


def _jitter_one(image: Array, draws: _draws.Draws, ranges: list[Any]) -> Array:
    drawn = zip(_STEPS, draws.uniform(4), ranges, strict=True)
    steps = [(step, _draws.between(uniform, *ends)) for step, uniform, ends in drawn if ends]
    return _tones.adjust(image, *steps, pillow=False)


def _factors(name: str, value: Any) -> tuple[Any, Any]:
    if _inputs.is_sequence(value):
        return _inputs.interval(name, value, above=False)
    _, strength = _inputs.either_way(name, value)
    return (1 - strength).clip(min=0), 1 + strength


def color_jitter(
    key: Array,
    images: Images,
    brightness: Amount | None = None,
    contrast: Amount | None = None,
    saturation: Amount | None = None,
    hue: Amount | None = None,
    *,
    value_range: ValueRange = None,
    axis_name: AxisName = None,
) -> Transformed:
    """Adjusts brightness, contrast, saturation and hue, in that order, by each image's own draws.

    Only the changes that you name are made. If you name none, brightness, contrast and saturation
    are 0.4, as in the usual ImageNet recipe. The first two take any number of bands.

    That recipe is described by He et al., [Bag of Tricks](https://arxiv.org/abs/1812.01187) (2019).

    Args:
        key: A PRNG key.
        images: As in `adjust_brightness`.
        brightness: The range (low, high) of a uniform factor, or a strength `s`, which stands for
            `(max(0, 1 - s), 1 + s)`.
        contrast: Likewise.
        saturation: Likewise.
        hue: The largest shift either way, up to 0.5, or a range (low, high).
        value_range: As in `adjust_brightness`.
        axis_name: As in `random_flip`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import jax
    >>> grey = jax.numpy.uint8([[[90, 90, 90]]])
    >>> color_jitter(jax.random.key(0), grey, brightness=(2, 2), hue=0.1).tolist()
    [[[180, 180, 180]]]
    """
    key, sample = checks.key(key), _sample.checked(images)
    if all(strength is None for strength in (brightness, contrast, saturation, hue)):
        brightness = contrast = saturation = 0.4
    named = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    ranges = [None if value is None else _factors(name, value) for name, value in named.items()]
    ranges.append(None if hue is None else _inputs.either_way("hue", hue, 0.5))
    rgb = "saturation and hue" if ranges[2] or ranges[3] else ""
    return _photos.recolor(
        _jitter_one, sample, value_range, key, ranges, rgb=rgb, axis_name=axis_name
    )
