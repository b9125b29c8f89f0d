"""What a magnitude means for each operation of RandAugment and TrivialAugment.

An entry gives the operation's amount from the strength `t`, between 0 and 1, a random `sign`, and
the image's `side` along the operation's axis. Amounts are degrees, slopes, pixels, factors, bits,
or grey levels out of 255.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array


@dataclasses.dataclass(frozen=True, eq=False)
class Convention:
    """The operations of a policy, the magnitude at which `t` is 1, and the policy's defaults."""

    amounts: Mapping[str, Callable[[Array, Array, int], Any]]
    max_magnitude: int
    probability: float = 1.0
    interpolation: str = "nearest"
    fill_level: int = 0


def _whole(value: Array) -> Array:
    """Rounds down, but not from a hair below a whole number, where float32 may leave a product."""
    return jnp.floor(value + 1e-4)


def _amounts(
    degrees: float, slope: float, change: float, shift: Any, **others: Any
) -> dict[str, Any]:
    return {
        "rotate": lambda t, sign, side: sign * degrees * t,
        **dict.fromkeys(("shear_x", "shear_y"), lambda t, sign, side: sign * slope * t),
        **dict.fromkeys(
            ("translate_x", "translate_y"), lambda t, sign, side: sign * shift(t, side)
        ),
        **dict.fromkeys(
            ("brightness", "contrast", "saturation", "sharpness"),
            lambda t, sign, side: 1 + sign * change * t,
        ),
        "autocontrast": _no_amount,
        "equalize": _no_amount,
        **others,
    }


def _no_amount(t: Array, sign: Array, side: int) -> float:
    return 0.0


def _falling_threshold(t: Array, sign: Array, side: int) -> Array:
    return 255 - _whole(255 * t)


RAND_AUGMENT = {
    "torchvision": Convention(
        _amounts(
            degrees=30,
            slope=0.3,
            change=0.9,
            shift=lambda t, side: _whole(150 / 331 * side * t),
            posterize=lambda t, sign, side: jnp.round(8 - 4 * t),
            solarize=_falling_threshold,
            identity=_no_amount,
        ),
        max_magnitude=30,
    ),
    "timm": Convention(
        _amounts(
            degrees=30,
            slope=0.3,
            change=0.9,
            shift=lambda t, side: 0.45 * side * t,
            posterize=lambda t, sign, side: 4 - _whole(4 * t),
            solarize=lambda t, sign, side: 256 - _whole(256 * t),
            solarize_add=lambda t, sign, side: _whole(110 * t),
            invert=_no_amount,
        ),
        max_magnitude=10,
        probability=0.5,
        interpolation="bilinear",
        fill_level=128,
    ),
}

TRIVIAL_AUGMENT = Convention(
    _amounts(
        degrees=135,
        slope=0.99,
        change=0.99,
        shift=lambda t, side: _whole(32 * t),
        posterize=lambda t, sign, side: jnp.round(8 - 6 * t),
        solarize=_falling_threshold,
        identity=_no_amount,
    ),
    max_magnitude=30,
)
