"""The techniques, by the place at which they act.

`knobs` maps the name of each technique in use to its strength. The strengths are traced, so that
one compiled program serves them all.
"""

from functools import partial

import jax
import jax.numpy as jnp
import optax

import jaxreg
from jaxreg import augment, optim


def shift(key, images, pixels):
    """Moves each image by up to so many whole pixels each way."""
    x, y = jnp.round(jax.random.uniform(key, (2, len(images)), minval=-1) * (pixels + 0.5))
    return augment.translate(images, x, y, interpolation="nearest")


def gamma(key, images, amount):
    """Gives each image a gamma within a factor `exp(amount)` of 1, and a gain half as far off."""
    powers = amount * jax.random.uniform(key, (2, len(images)), minval=-1)
    return augment.adjust_gamma(images, jnp.exp(powers[0]), jnp.exp(powers[1] / 2))


def gain(key, x, amount):
    """Multiplies each example by its own factor, within `amount` of 1."""
    return x * (1 + amount * jax.random.uniform(key, (len(x), 1, 1, 1), minval=-1))


AUGMENTATIONS = {
    "flip": augment.random_flip,
    "shift": shift,
    "time_shift": partial(augment.random_time_shift, fill="wrap"),
    "gamma": gamma,
    "gain": gain,
    "erasing": augment.random_erasing,
    "input_noise": jaxreg.gaussian_noise,
}
PENALTIES = {"l2": jaxreg.l2, "l1": jaxreg.l1}


@jax.jit
def augmented(key, x, labels, knobs):
    """New inputs and soft labels. A signal is treated as an image one pixel wide."""
    images, targets = x.reshape(*x.shape[:2], -1, 1), jax.nn.one_hot(labels, 10)
    for name, transform in AUGMENTATIONS.items():
        if name in knobs:
            key, own = jax.random.split(key)
            images = transform(own, images, knobs[name])
    if "mixup" in knobs:
        images, targets = augment.mixup(key, images, targets, alpha=knobs["mixup"])
    return images.reshape(x.shape), targets


def optimizer(rate, knobs):
    decay = knobs.get("weight_decay", 0.0)
    weights = partial(jax.tree.map, lambda leaf: leaf.ndim > 1)
    return optax.chain(
        *(optim.add_penalty(f(knobs[name])) for name, f in PENALTIES.items() if name in knobs),
        optax.adamw(rate, b2=0.99, weight_decay=decay, mask=weights),
        *([optim.max_norm(knobs["max_norm"])] if "max_norm" in knobs else []),
    )


def loss(logits, targets, knobs):
    if "smoothing" in knobs:
        return jaxreg.smoothed_cross_entropy(logits, targets, knobs["smoothing"]).mean()
    return optax.softmax_cross_entropy(logits, targets).mean()
