"""Augmentation of an ImageNet batch: uint8 as it is loaded, and bfloat16 for the gradients."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates

from benchmarks.accelerator.row import Budget, Row, images, integers, key, normal
from jaxreg import augment

BATCH, SIDE, CLASSES = 128, 224, 1000
SHAPE, LARGER, SERIES = (BATCH, SIDE, SIDE, 3), (BATCH, 256, 256, 3), (64, 3000, 80)
LUMA = (0.299, 0.587, 0.114)


def each(function):
    """A peer from a function of a key and one image in float32 from 0 to 1."""

    def peer(key, x):
        white = 255 if x.dtype == jnp.uint8 else 1
        y = jax.vmap(function)(jax.random.split(key, len(x)), x.astype(jnp.float32) / white) * white
        return (y.round() if white > 1 else y).astype(x.dtype)

    return peer


@each
def warp(key, image):
    matrix = jnp.eye(2) + jax.random.uniform(key, (2, 2), minval=-0.2, maxval=0.2)
    y, x = jnp.indices(image.shape[:2], jnp.float32) - SIDE / 2
    at = [a * y + b * x + SIDE / 2 for a, b in matrix]
    return jax.vmap(lambda plane: map_coordinates(plane, at, 1), 2, 2)(image)


def resize(method):
    @each
    def peer(key, image):
        scale, shift = jax.random.uniform(key, (2, 2), minval=1, maxval=3)
        return jax.image.scale_and_translate(image, SHAPE[1:], (0, 1), scale, -shift, method)

    return peer


@each
def crop(key, image):
    padded = jnp.pad(image, ((4, 4), (4, 4), (0, 0)))
    return jax.lax.dynamic_slice(padded, (*jax.random.randint(key, (2,), 0, 9), 0), image.shape)


@each
def flip(key, image):
    return jnp.where(jax.random.bernoulli(key), image[:, ::-1], image)


def box(key):
    y, x = jnp.indices((SIDE, SIDE, 1))[:2] - jax.random.randint(key, (2, 1, 1, 1), 0, SIDE)
    return (abs(y) < 40) & (abs(x) < 40)


def luma(image):
    return (image * jnp.array(LUMA)).sum(-1, keepdims=True)


def blend(base):
    def peer(key, image):
        factor = jax.random.uniform(key, minval=0.6, maxval=1.4)
        return (base(image) + factor * (image - base(image))).clip(0, 1)

    return peer


brightness, contrast, saturation = map(blend, (jnp.zeros_like, lambda x: luma(x).mean(), luma))


@each
def jitter(key, image):
    for step, part in zip(
        (brightness, contrast, saturation), jax.random.split(key, 3), strict=True
    ):
        image = step(part, image)
    return image


@each
def blur(key, image):
    weights = jax.nn.softmax(-((jnp.arange(-6, 7) / jax.random.uniform(key, minval=0.1)) ** 2) / 2)
    padded = jnp.pad(image, ((6, 6), (6, 6), (0, 0)), "reflect")
    rows = sum(weight * padded[tap : tap + SIDE] for tap, weight in enumerate(weights))
    return sum(weight * rows[:, tap : tap + SIDE] for tap, weight in enumerate(weights))


@each
def autocontrast(key, image):
    low = image.min((0, 1))
    return (image - low) / (image.max((0, 1)) - low)


@each
def equalize(key, image):
    """Pillow's rule, which RandAugment calls for."""

    def plane(levels):
        counts = jnp.bincount(levels.ravel(), length=256)
        darker = counts.cumsum() - counts
        step = jnp.where(counts > 0, darker, 0).max() // 255
        table = jnp.minimum((darker + step // 2) // jnp.maximum(step, 1), 255)
        return jnp.where(step > 0, table[levels], levels) / 255

    return jax.vmap(plane, 2, 2)((image * 255).round().astype(jnp.int32))


def mixup(key, x, labels):
    share, hot = jax.random.uniform(key, (BATCH, 1)), jax.nn.one_hot(labels, CLASSES)
    weight = share[..., None, None]
    mixed = (1 - weight) * x + weight * jnp.roll(x, 1, 0)
    return (
        mixed if x.dtype == jnp.uint8 else mixed.astype(x.dtype),
        (1 - share) * hot + share * jnp.roll(hot, 1, 0),
    )


def cutmix(key, x, labels):
    inside = jax.vmap(box)(jax.random.split(key, BATCH))
    return jnp.where(inside, jnp.roll(x, 1, 0), x), mixup(key, x, labels)[1]


def rows(name, ours, peer, floors, shape=SHAPE, gradient=None, **options):
    """A row for bytes and, if it has a budget for its gradient, one for bfloat16."""
    budget = floors if isinstance(floors, Budget) else Budget(floors=floors)
    yield Row(f"augment.{name}", ours, peer, lambda: (key(), images(shape)), (), budget, **options)
    if gradient:
        base, _, variant = name.rstrip("]").partition("[")
        yield Row(
            f"augment.{base}[{', '.join(filter(None, (variant, 'bfloat16')))}]",
            ours,
            peer,
            lambda: (key(), images(shape, jnp.bfloat16)),
            (1,),
            budget,
            gradient if isinstance(gradient, Budget) else Budget(floors=gradient),
        )


def fixed(name, *amounts, peer=None, floors=1.1, **options):
    function = getattr(augment, name)
    return rows(name, lambda key, x: function(x, *amounts), peer, floors, **options)


def mixing(name, peer):
    for dtype, wrt in ((jnp.uint8, ()), (jnp.bfloat16, (1,))):
        yield Row(
            f"augment.{name}[{dtype.__name__}]",
            partial(getattr(augment, name), num_classes=CLASSES),
            peer,
            lambda dtype=dtype: (key(), images(SHAPE, dtype), integers((BATCH,), CLASSES)),
            wrt,
        )


def series(name, **options):
    function = partial(getattr(augment, name), **options)
    arguments = lambda: (key(), normal(SERIES))  # noqa: E731
    return Row(f"augment.{name}", function, None, arguments, budget=Budget(floors=1.1))


def annotated():
    corners = integers((BATCH, 50, 2), SIDE // 2, jnp.float32)
    masks, boxes = integers(SHAPE[:3], 21, jnp.uint8), jnp.concatenate([corners, corners + 9], -1)
    return key(), augment.Sample(images(), masks, boxes, corners)


def covering(*names):
    return {"covers": tuple(f"augment.{name}" for name in names)}


bicubic = {"interpolation": "bicubic"}
resized = partial(augment.random_resized_crop, size=SIDE)
ROWS = [
    *rows("random_rotate", augment.random_rotate, warp, 1.5, gradient=Budget()),
    *rows("random_rotate[bicubic]", partial(augment.random_rotate, **bicubic), None, 1.5),
    *rows(
        "random_rotate[nearest]", partial(augment.random_rotate, interpolation="nearest"), None, 1.5
    ),
    *rows("random_affine[reflect]", partial(augment.random_affine, fill="reflect"), warp, 1.5),
    *fixed("rotate", 20, peer=warp, floors=1.5, **covering("translate", "zoom", "shear", "affine")),
    Row("augment.Sample", augment.random_affine, None, annotated, budget=Budget(floors=1.5)),
    *rows("random_resized_crop", resized, resize("linear"), 1.5, LARGER, gradient=Budget()),
    *rows(
        "random_resized_crop[bicubic]", partial(resized, **bicubic), resize("cubic"), 1.5, LARGER
    ),
    *rows("random_resized_crop[to 96]", partial(resized, size=96, **bicubic), None, 2, LARGER),
    *fixed("resized_crop", SIDE, peer=resize("linear"), floors=1.5, shape=LARGER),
    *rows("scale_jitter", augment.scale_jitter, resize("linear"), 1.5),
    *rows(
        "scale_jitter[wide]", partial(augment.scale_jitter, scale=(0.1, 2)), resize("linear"), 2.6
    ),
    *rows("random_crop", partial(augment.random_crop, padding=4), crop, 1.1, gradient=Budget()),
    *rows("random_flip", augment.random_flip, flip, 1.1, gradient=1.1, **covering("flip")),
    *rows("random_rot90", augment.random_rot90, None, 1.5),
    *fixed("rot90"),
    *rows("random_blur", augment.random_blur, blur, 2.01, **covering("gaussian_blur")),
    # The peer's gradient is left out: the compiler takes minutes over its slices.
    *rows("random_blur[alone]", augment.random_blur, None, 2.01, gradient=5),
    *rows("color_jitter", augment.color_jitter, jitter, 2, gradient=Budget()),
    *rows(
        "color_jitter[hue]",
        lambda key, x: augment.color_jitter(key, x, 0.4, 0.4, 0.4, 0.1),
        None,
        2,
    ),
    *fixed("adjust_brightness", 1.2, peer=each(brightness), gradient=1.1),
    *fixed("adjust_contrast", 1.2, peer=each(contrast), floors=1.6, gradient=Budget()),
    *fixed("adjust_saturation", 1.2, peer=each(saturation), **covering("grayscale")),
    *fixed("adjust_hue", 0.1),
    *fixed("adjust_gamma", 2.2, gradient=1.1),
    *fixed("adjust_sharpness", 1.2, gradient=2.6),
    *fixed("solarize", 128, **covering("invert", "posterize")),
    *fixed("autocontrast", peer=autocontrast, floors=1.6),
    *fixed("equalize", peer=equalize, floors=Budget()),
    *rows("rand_augment", augment.rand_augment, None, 6, gradient=18),
    *rows("rand_augment[timm]", partial(augment.rand_augment, convention="timm"), None, 6),
    *rows("trivial_augment", augment.trivial_augment, None, 3),
    *rows("cutout", partial(augment.cutout, size=80), each(lambda k, x: x * ~box(k)), 1.1),
    *rows("random_erasing", partial(augment.random_erasing, fill="noise"), None, 1.1, gradient=1.1),
    *rows("random_apply", augment.random_apply(augment.grayscale), None, 1.1),
    *rows("compose", augment.compose(resized, augment.random_flip, augment.random_affine), None, 3),
    *mixing("mixup", mixup),
    *mixing("cutmix", cutmix),
    *mixing("mixup_or_cutmix", mixup),
    series("spec_augment"),
    series("random_time_shift", max_shift=100),
    series("random_time_crop", size=2000),
]
