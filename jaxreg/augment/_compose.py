"""Transforms built from other transforms."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _sample
from jaxreg.augment._draws import Draws
from jaxreg.augment._sample import Images, Sample, Transformed

Transform: TypeAlias = Callable[[Array, Any], Transformed]


def _takes_no_key(transform: Callable[..., Any]) -> bool:
    """Whether its first parameter is `images`, or is its only positional one."""
    parameters = inspect.signature(transform).parameters.values()
    positional = [p for p in parameters if p.kind < p.KEYWORD_ONLY]
    names = [p.name for p in positional if p.kind != p.VAR_POSITIONAL]
    return names[:1] == ["images"] or len(positional) == len(names) == 1


def _step(transform: Any) -> Transform:
    """A function of (key, images) that checks what the transform returns."""
    if not callable(transform):
        raise TypeError(
            f"a transform must be a function of (key, images), got {checks.show(transform)}. Pass "
            "each as its own argument, and set its options with functools.partial."
        )
    takes_no_key = _takes_no_key(transform)

    def step(key: Array, images: Any) -> Transformed:
        result = transform(images) if takes_no_key else transform(key, images)
        if isinstance(images, Sample) and not isinstance(result, Sample):
            raise TypeError(
                f"a transform must return a Sample for a Sample, got a {type(result).__name__} "
                f"from {checks.show(transform)}. Return sample.replace(images=...)."
            )
        if not isinstance(result, jax.Array | np.ndarray | Sample):
            raise TypeError(
                f"a transform must return the images alone, got a {type(result).__name__} from "
                f"{checks.show(transform)}. Call mixup or CutMix on the pipeline's result."
            )
        return jax.tree.map(jnp.asarray, result)

    return step


def compose(*transforms: Callable[..., Any]) -> Transform:
    """One transform that applies the given ones in order, each with a key of its own.

    Args:
        *transforms: Each is `f(key, images)` or `f(images)`, and returns images. Given a `Sample`,
            it returns a `Sample`. Its key depends only on its position.

    Returns:
        A function of `(key, images)`.

    >>> from functools import partial
    >>> from jaxreg.augment import random_crop, random_flip
    >>> pipeline = compose(partial(random_crop, size=6), random_flip, lambda x: x / 255)
    >>> pipeline(jax.random.key(0), np.zeros((4, 8, 8, 3), np.uint8)).shape
    (4, 6, 6, 3)
    """
    steps = [_step(transform) for transform in transforms]

    def pipeline(key: Array, images: Images) -> Transformed:
        key = checks.key(key)
        result = images if isinstance(images, Sample) else _inputs.array(images)
        for index, step in enumerate(steps):
            result = step(jax.random.fold_in(key, index), result)
        return result

    return pipeline


@_batch.batched()
def _random_apply(batch: Sample, draws: Draws, probability: Array, *, changed: Any) -> Sample:
    chosen = jax.vmap(lambda draws: draws.uniform(1)[0], [_draws.EACH])(draws) < probability

    def choose(old: Array, new: Array) -> Array:
        return jnp.where(jnp.expand_dims(chosen, range(1, old.ndim)), new.reshape(old.shape), old)

    return jax.tree.map(choose, batch, changed)


def random_apply(
    transform: Callable[..., Any], probability: ArrayLike = 0.5, *, axis_name: AxisName = None
) -> Transform:
    """A transform that applies the given one to each image or clip independently, or does not.

    Args:
        transform: As in `compose`. It runs on the whole batch, and must keep shapes and dtypes.
        probability: The chance that an image gets it.
        axis_name: As in `random_flip`. It is not passed on to the transform.

    Returns:
        A function of `(key, images)`.

    >>> from jaxreg.augment import invert
    >>> sometimes = random_apply(invert, 0.25)
    >>> round(sometimes(jax.random.key(0), np.zeros((10_000, 1, 1, 1))).mean().item() * 4)
    1
    """
    step, probability = _step(transform), checks.probability("probability", probability)

    def sometimes(key: Array, images: Images) -> Transformed:
        sample, (choice, inner) = _sample.checked(images), bits.split(checks.key(key))
        changed = step(inner, _sample.as_given(sample))
        changed = changed if isinstance(changed, Sample) else _sample.bare(changed)
        before, after = (
            [(x.shape, x.dtype) for x in jax.tree.leaves(s)] for s in (sample, changed)
        )
        if before != after:
            raise ValueError(
                f"transform must keep the shape and dtype, as only some images get it, but it made "
                f"{checks.show(changed.images)} from {checks.show(sample.images)}."
            )
        return _random_apply(sample, choice, probability, changed=changed, axis_name=axis_name)

    return sometimes
