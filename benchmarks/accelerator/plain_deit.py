"""DeiT's augmentation in plain JAX, as the peer of the whole step.

It is written with an accelerator in mind. A `lax.switch` under `vmap` would run all fifteen of
RandAugment's operations, so the five warps share one resampling and the six tables one look-up.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import random


def to_bytes(x):
    return jnp.clip(jnp.round(x), 0, 255).astype(jnp.uint8)


def box(key, side, areas, ratios):
    """The corner and the sides of a box that covers a random share of a square."""
    area, ratio, *corner = random.uniform(key, (4,))
    area = areas[0] + area * (areas[1] - areas[0])
    ratio = ratios[0] * (ratios[1] / ratios[0]) ** ratio
    sides = side * jnp.minimum(jnp.sqrt(area * jnp.stack([1 / ratio, ratio])), 1)
    return jnp.stack(corner) * (side - sides), sides


def inside(side, corner, sides):
    offsets = jnp.arange(side) - corner[:, None]
    rows, columns = (offsets >= 0) & (offsets < sides[:, None])
    return (rows[:, None] & columns)[..., None]


def crop_and_flip(key, image, side):
    box_key, flip_key = random.split(key)
    corner, sides = box(box_key, len(image), (0.08, 1.0), (3 / 4, 4 / 3))
    scale = side / sides
    image = jax.image.scale_and_translate(
        image.astype(jnp.float32), (side, side, 3), (0, 1), scale, -corner * scale, "linear"
    )
    return to_bytes(jnp.where(random.bernoulli(flip_key), image[:, ::-1], image))


def warp(image, choice, t):
    """Operations 0 to 4: a rotation, two shears and two shifts."""
    angle, shear_x, shear_y, shift_x, shift_y = t * (choice == jnp.arange(5))
    cos, sin, middle = jnp.cos(angle * jnp.pi / 6), jnp.sin(angle * jnp.pi / 6), len(image) / 2
    y, x = jnp.indices(image.shape[:2]) - middle
    points = [
        middle + cos * y + (0.3 * shear_y - sin) * x + 0.9 * middle * shift_y,
        middle + cos * x + (0.3 * shear_x + sin) * y + 0.9 * middle * shift_x,
    ]

    def resample(channel):
        return jax.scipy.ndimage.map_coordinates(channel.astype(jnp.float32), points, 1, cval=128)

    return jax.vmap(resample, 2, 2)(image)


def table(channel, choice, t):
    """Operations 5 to 10, which map each level of a channel to another."""
    levels = jnp.arange(256)
    below = jnp.cumsum(jnp.bincount(channel.ravel(), length=256))
    low, high = (below == 0).sum(), (below < channel.size).sum()
    step = 2 ** (4 + jnp.floor(4 * t))
    tables = [
        (levels - low) * 255 / jnp.maximum(high - low, 1),
        below * 255 / channel.size,
        255 - levels,
        levels // step * step,
        jnp.where(levels < 256 * (1 - t), levels, 255 - levels),
        jnp.where(levels < 128, levels + 110 * t, levels),
    ]
    return to_bytes(jnp.stack(tables)[jnp.clip(choice - 5, 0, 5)])[channel]


def blend(image, choice, t):
    """Operations 11 to 14: brightness, contrast, saturation and sharpness."""
    x = image.astype(jnp.float32)
    gray = (x * jnp.array([0.299, 0.587, 0.114])).sum(-1, keepdims=True)
    padded, side = jnp.pad(x, ((1, 1), (1, 1), (0, 0))), len(x)
    smooth = (4 * x + sum(padded[i : i + side, j : j + side] for i, j in np.ndindex(3, 3))) / 13
    base = jnp.where(choice == 12, gray.mean(), jnp.where(choice == 13, gray, 0))
    base = jnp.where(choice == 14, smooth, base)
    return base + (1 + 0.9 * t) * (x - base)


def operation(key, image):
    """One of the fifteen operations, or half the time none."""
    keys = random.split(key, 3)
    choice = random.randint(keys[0], (), 0, 30)
    t = jnp.clip(0.9 + 0.05 * random.normal(keys[1]), 0, 1)
    signed = t * random.rademacher(keys[2], ())
    mapped = jax.vmap(table, (2, None, None), 2)(image, choice, t)
    result = jnp.where(choice < 11, mapped, to_bytes(blend(image, choice, signed)))
    result = jnp.where(choice < 5, to_bytes(warp(image, choice, signed)), result)
    return jnp.where(choice < 15, result, image)


def distort(key, images, side):
    """A resized crop, a flip, and RandAugment's two operations."""

    def one(keys, image):
        return operation(keys[2], operation(keys[1], crop_and_flip(keys[0], image, side)))

    return jax.vmap(one)(random.split(key, (len(images), 3)), images)


def erase(key, images):
    def one(keys, image):
        hole = inside(len(image), *box(keys[0], len(image), (0.02, 1 / 3), (0.3, 3.3)))
        noise = random.normal(keys[1], image.shape)
        return jnp.where(hole & random.bernoulli(keys[2], 0.25), noise, image)

    return jax.vmap(one)(random.split(key, (len(images), 3)), images)


def mix(key, images, targets):
    """Mixup or CutMix, with one draw for the batch."""
    keys, side = random.split(key, 3), images.shape[1]
    cuts = random.bernoulli(keys[0])
    alpha = jnp.where(cuts, 1.0, 0.8)
    share = random.beta(keys[1], alpha, alpha)
    sides = jnp.full(2, side * jnp.sqrt(share))
    patch = inside(side, side * random.uniform(keys[2], (2,)) - sides / 2, sides)
    weights = jnp.where(cuts, patch, share)
    images += weights * (images[::-1] - images)
    return images, targets + weights.mean() * (targets[::-1] - targets)
