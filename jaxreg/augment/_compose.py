"""Transforms built from other transforms."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _inputs
from jaxreg.augment._draws import Draws

Transform: TypeAlias = Callable[[Array, Any], Array]


def _check_callable(transform: Any) -> None:
    if not callable(transform):
        raise TypeError(
            f"a transform must be a function of (key, images), got {checks.show(transform)}. Pass "
            "each as its own argument, and set its options with functools.partial."
        )


def _call(transform: Transform, key: Array, images: Any) -> Array:
    result = transform(key, images)
    if not isinstance(result, jax.Array | np.ndarray):
        raise TypeError(
            f"a transform must return the images alone, got a {type(result).__name__} from "
            f"{checks.show(transform)}. Call mixup or CutMix on the pipeline's result."
        )
    return jnp.asarray(result)


def compose(*transforms: Transform) -> Transform:
    """One transform that applies the given ones in order, each with a key of its own.

    A transform is any `f(key, images) -> images`. Its key depends only on its position, so two
    pipelines that begin with the same geometry move an image and its mask alike.

    >>> from functools import partial
    >>> from jaxreg.augment import random_crop, random_flip
    >>> pipeline = compose(partial(random_crop, size=6), random_flip, lambda key, x: x / 255)
    >>> pipeline(jax.random.key(0), np.zeros((4, 8, 8, 3), np.uint8)).shape
    (4, 6, 6, 3)
    """
    for transform in transforms:
        _check_callable(transform)

    def pipeline(key: Array, images: ArrayLike) -> Array:
        key, images = checks.key(key), checks.array("images", images)
        for index, transform in enumerate(transforms):
            images = _call(transform, jax.random.fold_in(key, index), images)
        return images

    return pipeline


@_batch.batched("axis_name")
def _random_apply(
    images: Array, changed: Array, key: Array, probability: Array, *, axis_name: AxisName
) -> Array:
    positions = _batch.positions(images, axis_name)
    uniform = jax.vmap(lambda position: Draws(key, position).uniform(1))(positions)
    chosen = uniform < jnp.asarray(probability).astype(np.float32)
    return jnp.where(chosen[..., None, None], changed.reshape(images.shape), images)


def random_apply(
    transform: Transform, probability: ArrayLike = 0.5, *, axis_name: AxisName = None
) -> Transform:
    """A transform that applies the given one to each image, independently, with a probability.

    `transform` must keep the shape and the dtype. It runs on the whole batch. `axis_name` is as in
    `random_flip`, and is not passed on to the transform.

    >>> from jaxreg.augment import invert
    >>> sometimes = random_apply(lambda key, images: invert(images), 0.25)
    >>> round(sometimes(jax.random.key(0), np.zeros((10_000, 1, 1, 1))).mean().item() * 4)
    1
    """
    _check_callable(transform)
    checks.probability("probability", probability)

    def sometimes(key: Array, images: ArrayLike) -> Array:
        images = _inputs.images(images)
        choice, inner = bits.split(checks.key(key))
        changed = _call(transform, inner, images)
        if (changed.shape, changed.dtype) != (images.shape, images.dtype):
            raise ValueError(
                f"transform must keep the shape and dtype, as only some images get it, but it made "
                f"{checks.show(changed)} from {checks.show(images)}."
            )
        return _random_apply(images, changed, choice, probability, axis_name=axis_name)

    return sometimes
