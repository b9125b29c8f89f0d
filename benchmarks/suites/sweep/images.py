"""Every augmentation, on float32 images."""

import os
from functools import partial

os.environ["KERAS_BACKEND"] = "jax"

import augmax
import dm_pix
import jax
import jax.numpy as jnp
import keras

from benchmarks import layers
from benchmarks.augment_photos import patches
from benchmarks.suites.augment import padded, pix_jitter
from benchmarks.suites.sweep.row import of_function, size
from jaxreg import augment

UNIT = {"value_range": (0, 1)}


def mapped(f):
    return lambda key, x: jax.vmap(f)(jax.random.split(key, len(x)), x)


def keyless(f, *amounts):
    return lambda _, x: f(x, *amounts)


def in_keras(name, *arguments, **options):
    layer = getattr(keras.layers, name)(*arguments, **options)
    layer.build((None, None, None, 3))

    def call(key, x):
        seeds = [jax.random.key_data(key) for _ in layer.non_trainable_variables]
        return layer.stateless_call([], seeds, x, training=True)[0]

    return {"Keras": call}


def mix(name):
    def call(key, x):
        return getattr(augment, name)(key, x, jnp.arange(len(x)) % 10, num_classes=10)[0]

    return call


def transforms(height, width):
    """Each name's `f(key, images)`, and its peers."""
    # augmax has one warp, whatever the map.
    warp = {"augmax": mapped(augmax.Rotate(30))}
    half = height // 2, width // 2
    magnitudes = augment.Magnitudes(rotate=30, brightness=0.4)

    def pix(name, *amounts, **options):
        return {"dm_pix": keyless(partial(getattr(dm_pix, name), **options), *amounts)}

    def resize(_, x):
        return jax.image.resize(x, (len(x), *half, 3), "bilinear")

    def crop(key, x):
        return dm_pix.random_crop(key, padded(x), x.shape)

    fixed = {
        "flip": ((), pix("flip_left_right")),
        "rotate": ((20.0,), warp),
        "translate": ((2.5,), warp),
        "zoom": ((1.2,), warp),
        "shear": ((0.2,), warp),
        "affine": (([[1, 0.2, 1], [0.1, 1, 0]],), warp),
        "resized_crop": ((half,), {"jax.image": resize}),
        "adjust_brightness": ((1.3,), pix("adjust_brightness", 0.1)),
        "adjust_contrast": ((1.3,), pix("adjust_contrast", 1.3)),
        "adjust_saturation": ((1.3,), pix("adjust_saturation", 1.3)),
        "adjust_hue": ((0.1,), pix("adjust_hue", 0.1)),
        "adjust_sharpness": ((1.3,), in_keras("RandomSharpness", 0.7, **UNIT)),
        "grayscale": ((), pix("rgb_to_grayscale", keep_dims=True)),
        "invert": ((), in_keras("RandomInvert", (1, 1), **UNIT)),
        "solarize": ((0.5,), pix("solarize", 0.5)),
        "posterize": ((4,), in_keras("RandomPosterization", 4, **UNIT)),
        "autocontrast": ((), in_keras("AutoContrast", **UNIT)),
        "equalize": ((), {}),
    }
    random = {
        "random_flip": ({}, {"dm_pix": mapped(dm_pix.random_flip_left_right)}),
        "random_crop": ({"padding": 4}, {"dm_pix": mapped(crop)}),
        "random_resized_crop": ({}, {"augmax": mapped(augmax.RandomSizedCrop(width, height))}),
        "random_rotate": ({}, warp),
        "random_affine": ({}, warp),
        "color_jitter": (
            {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1},
            {"dm_pix": mapped(pix_jitter)},
        ),
        "cutout": ({"size": 8}, in_keras("RandomErasing", fill_value=0, **UNIT)),
        "random_erasing": ({}, in_keras("RandomErasing", fill_value=0, **UNIT)),
        "rand_augment": ({}, {}),
        "trivial_augment": ({}, {}),
    }
    for name, (amounts, peers) in fixed.items():
        yield name, keyless(getattr(augment, name), *amounts), peers
    for name, (options, peers) in random.items():
        yield name, partial(getattr(augment, name), **options), peers
    yield "mixup", mix("mixup"), in_keras("MixUp")
    yield "cutmix", mix("cutmix"), in_keras("CutMix")
    yield "mixup_or_cutmix", mix("mixup_or_cutmix"), in_keras("CutMix")
    yield "compose", augment.compose(augment.random_flip, partial(augment.cutout, size=8)), {}
    yield "random_apply", augment.random_apply(keyless(augment.invert)), {}
    yield "Magnitudes", lambda key, x: magnitudes(key, magnitudes.init(), x), {}
    yield "mix_generated", lambda key, x: augment.mix_generated(key, x, 1 - x), {}


def latent(count, width):
    labels = jnp.arange(count) % 10
    near = layers.normal((count, 5, width), seed=2)

    def noise(key, x):
        return x + 0.5 * x.std(0) * jax.random.normal(key, x.shape)

    def move(key, x):
        return x + 0.5 * (near[jnp.arange(count), jax.random.randint(key, count, 0, 5)] - x)

    def nearest(_, x):
        closeness = 2 * x @ x.T - (x**2).sum(1)
        others = (labels[:, None] == labels) & ~jnp.eye(count, dtype=bool)
        return jax.lax.top_k(jnp.where(others, closeness, -jnp.inf), 10)[1]

    def judged(_, x):
        return jax.nn.softplus(-x) + jax.nn.softplus(1 - x)

    row = partial(
        of_function, label=size((count, width)), make=lambda: layers.normal((count, width))
    )
    yield row("feature_noise", ours=augment.feature_noise, peers={"jax.numpy, Philox": noise})
    for name in ("feature_interpolate", "feature_extrapolate"):
        ours = partial(getattr(augment, name), neighbors=near)
        yield row(name, ours=ours, peers={"jax.numpy, Philox": move})
    ours = keyless(augment.class_neighbors, labels)
    yield row("class_neighbors", ours=ours, peers={"jax.numpy": nearest}, gradient=False)
    peers = {"jax.numpy": judged}
    yield row(
        "discriminator_loss", ours=lambda _, x: augment.discriminator_loss(x, 1 - x), peers=peers
    )
    peers = {"jax.numpy": lambda _, x: jax.nn.softplus(-x)}
    yield row("generator_loss", ours=keyless(augment.generator_loss), peers=peers)


def rows():
    shapes = (13, 67, 91), (2560, 32, 32)
    for both in zip(*(transforms(*shape[1:]) for shape in shapes), strict=True):
        for shape, (name, ours, peers) in zip(shapes, both, strict=True):

            def make(shape=shape):
                return jnp.asarray(patches(*shape) / 255, "float32")

            yield of_function(name, size((*shape, 3)), make, ours, peers)
    for both in zip(latent(311, 45), latent(2560, 64), strict=True):
        yield from both
