"""Mixup, CutMix and the switch between them.

Each example's partner is the one before it in the batch. That works for any batch size, and a
sharded batch passes only one example between neighbouring devices.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxreg._core import checks, cpu, dtypes
from jaxreg._core.sharding import AxisName, inferred
from jaxreg.augment import _batch, _draws, _inputs, _pixels
from jaxreg.augment._inputs import Amount


def _plan(draws: _draws.Draws, knobs: Any, sides: tuple[int, ...] | None) -> tuple[Array, ...]:
    """One example's weight for its partner in a blend, then its box if images have `sides`."""
    mixup_alpha, cutmix_alpha, switch, probability = (
        jnp.asarray(knob).astype(np.float32) for knob in knobs
    )
    uniform = draws.uniform(6)
    cuts = uniform[0] < switch
    alpha = jnp.where(cuts, cutmix_alpha, mixup_alpha)
    mixes = (alpha > 0) & (uniform[1] < probability)
    share = _draws.symmetric_beta(uniform[2], uniform[3], jnp.where(mixes, alpha, 1))
    share = jnp.where(mixes, share, 0)
    if sides is None:
        return (share,)
    root = jnp.sqrt(jax.lax.stop_gradient(jnp.where(cuts, share, 0)))
    lengths = [2 * jnp.floor(root * side / 2) for side in sides]
    return jnp.where(cuts, 0, share), *_draws.clipped_box(uniform[4:], sides, lengths)


def _blend(values: Array, partners: Array, weights: Array) -> Array:
    """Exactly the example where the weight is 0, and exactly its partner where it is 1."""
    values, partners = dtypes.widen(values), dtypes.widen(partners)
    weights = jnp.expand_dims(weights.astype(values.dtype), range(weights.ndim, values.ndim))
    return (1 - weights) * values + weights * partners


def _mix_images(name: str, images: Array, plans: tuple[Array, ...], axis_name: AxisName) -> Array:
    dtype = images.dtype if jnp.issubdtype(images.dtype, jnp.inexact) else np.float32
    if name == "mixup":
        return _blend(images, _batch.previous(images, axis_name), plans[0]).astype(dtype)
    rows = jax.vmap(_pixels.rows)(images)
    partners = _batch.previous(rows, axis_name)
    inside = jax.vmap(lambda plan: _pixels.box_mask(images.shape[1:], *plan[1:]))(plans)
    if name == "cutmix":
        return jnp.where(inside, partners, rows).reshape(images.shape)
    weights = jnp.where(inside, 1, plans[0][:, None, None])
    return _blend(rows, partners, weights).astype(dtype).reshape(images.shape)


def _one_hot(labels: Array, num_classes: int) -> Array:
    labels = labels.astype(np.int32)[:, None]
    hot = (labels == jnp.arange(num_classes, dtype=np.int32)[None]).astype(np.float32)
    # A traced label cannot be refused. NaN shows the mistake where zeros would hide it.
    return jnp.where((labels >= 0) & (labels < num_classes), hot, np.nan)


@functools.partial(jax.jit, static_argnames=("name", "num_classes", "axis_name"))
def _mix(
    images: Array, *arguments: Any, name: str, num_classes: Any, axis_name: AxisName
) -> tuple[Array, Array]:
    sides = None if name == "mixup" else images.shape[1:3]

    def mix(images: Array, labels: Array, key: Array, knobs: Any, per_example: Array) -> Any:
        positions = jnp.where(per_example, _batch.positions(images, axis_name), 0)
        plans = jax.vmap(lambda position: _plan(_draws.Draws(key, position), knobs, sides))
        plans = cpu.stored(plans(positions))
        shares = plans[0]
        if sides is not None:
            shares += plans[3] * plans[4] / (sides[0] * sides[1])
        own, other = (
            _one_hot(y, num_classes) if y.ndim == 1 else y
            for y in (labels, _batch.previous(labels, axis_name))
        )
        mixed = cpu.apart(lambda: _mix_images(name, images, plans, axis_name))
        return mixed, _blend(own, other, shares)

    sharding = jax.typeof(images).sharding
    by_example = sharding.update(spec=PartitionSpec(sharding.spec[0]))
    with jax.named_scope(name):
        return inferred(mix, (sharding, by_example))(images, *arguments)


def _labels(value: ArrayLike, batch: int, num_classes: int | None, dense: bool) -> Array:
    labels = checks.array("labels", value)
    if labels.shape[:1] != (batch,):
        raise ValueError(
            f"labels must have an entry for each of {batch} examples, got shape {labels.shape}."
        )
    if jnp.issubdtype(labels.dtype, jnp.integer):
        if labels.ndim > 1:
            raise ValueError(
                f"labels must have shape ({batch},) if they are integers, got {labels.shape}. Pass "
                "class indices as labels.ravel(), and one-hot rows as labels.astype(jnp.float32)."
            )
        if num_classes is None:
            raise ValueError("num_classes must be given with integer labels, got None.")
        if not checks.is_traced(value) and getattr(value, "is_fully_addressable", True):
            known = value if hasattr(value, "dtype") else labels
            checks.number("labels", known, 0, num_classes - 1, scalar=False)
    elif labels.ndim == 1:
        raise ValueError(
            f"labels must be integers or have a last axis of classes, got {checks.show(labels)}. "
            "Pass classes as labels.astype(int), and regression targets as labels[:, None]."
        )
    elif labels.ndim > 2 and not dense:
        raise ValueError(
            f"labels must be [batch] or [batch, classes] for CutMix, got shape {labels.shape}. To "
            "cut and paste masks, pass them as the images of a second call with the same key."
        )
    elif num_classes not in (None, labels.shape[-1]):
        raise ValueError(
            f"num_classes must match the last axis of labels, {labels.shape}, got {num_classes}."
        )
    return labels


def _checked_mix(
    name: str,
    key: Array,
    images: ArrayLike,
    labels: ArrayLike,
    knobs: tuple[Any, Any, Any, Any],
    num_classes: int | None,
    per_example: bool,
    axis_name: AxisName,
) -> tuple[Array, Array]:
    key = checks.key(key)
    images = checks.array("images", images) if name == "mixup" else _inputs.images(images)
    if images.ndim < (1 if name == "mixup" else 4):
        raise ValueError(
            f"images must be a batch, as {name} pairs its examples, got shape {images.shape}."
        )
    if name != "mixup" and min(images.shape[1:3]) < 3:
        raise ValueError(
            f"images must be at least 3 x 3 for CutMix's box, got shape {images.shape}. Use mixup."
        )
    checks.number("alpha", knobs[0], 0)
    checks.number("alpha", knobs[1], 0)
    checks.probability("switch_probability", knobs[2])
    checks.probability("probability", knobs[3])
    num_classes = None if num_classes is None else checks.integer("num_classes", num_classes)
    labels = _labels(labels, len(images), num_classes, dense=name == "mixup")
    each = checks.flag("per_example", per_example)
    return _mix(
        images, labels, key, knobs, each, name=name, num_classes=num_classes, axis_name=axis_name
    )


def mixup(
    key: Array,
    images: ArrayLike,
    labels: ArrayLike,
    *,
    alpha: ArrayLike = 0.2,
    num_classes: int | None = None,
    probability: ArrayLike = 1.0,
    per_example: bool = True,
    axis_name: AxisName = None,
) -> tuple[Array, Array]:
    """Blends each example and its label with the one before it: `λ x[i] + (1 - λ) x[i - 1]`.

    λ is drawn from Beta(alpha, alpha). Shuffle the data, or partners will be alike. From Zhang et
    al., "mixup: Beyond Empirical Risk Minimization" (2018).

    Args:
        images: Any array with the batch first: pictures, sequences or hidden features. Integers
            come back as float32, on the same scale.
        labels: Class indices of shape [batch], or floats of shape [batch, ..., classes].
        alpha: The strength. 0 mixes nothing, and 1 makes λ uniform.
        num_classes: Needed with class indices.
        probability: The chance that an example is mixed at all.
        per_example: False makes one set of draws for the whole batch.
        axis_name: As in `random_flip`. Each shard's last example then goes to the next shard.

    Returns:
        The mixed examples, and their soft labels in at least float32.

    >>> x, y = mixup(jax.random.key(0), jnp.eye(3), jnp.arange(3), alpha=1.0, num_classes=3)
    >>> jnp.allclose(x, y).item()
    True
    """
    knobs = alpha, 0.0, 0.0, probability
    return _checked_mix("mixup", key, images, labels, knobs, num_classes, per_example, axis_name)


def cutmix(
    key: Array,
    images: ArrayLike,
    labels: ArrayLike,
    *,
    alpha: ArrayLike = 1.0,
    num_classes: int | None = None,
    probability: ArrayLike = 1.0,
    per_example: bool = True,
    axis_name: AxisName = None,
) -> tuple[Array, Array]:
    """Pastes into each image a box from the one before it, and weights the labels by area.

    The box has a uniform centre and sides `sqrt(1 - λ)` times the image's, with λ drawn from
    Beta(alpha, alpha). The edges may clip it, and the labels follow the pixels that remain. The
    images keep their dtype. The arguments are those of `mixup`. From Yun et al., "CutMix:
    Regularization Strategy to Train Strong Classifiers with Localizable Features" (2019).

    >>> images = jnp.stack([jnp.zeros((8, 8, 1)), jnp.ones((8, 8, 1))])
    >>> x, y = cutmix(jax.random.key(0), images, jnp.arange(2), num_classes=2)
    >>> (x.mean((1, 2, 3)) == y[:, 1]).tolist()
    [True, True]
    """
    knobs = 0.0, alpha, 1.0, probability
    return _checked_mix("cutmix", key, images, labels, knobs, num_classes, per_example, axis_name)


def mixup_or_cutmix(
    key: Array,
    images: ArrayLike,
    labels: ArrayLike,
    *,
    alpha: Amount = (0.8, 1.0),
    num_classes: int | None = None,
    switch_probability: ArrayLike = 0.5,
    probability: ArrayLike = 1.0,
    per_example: bool = True,
    axis_name: AxisName = None,
) -> tuple[Array, Array]:
    """Gives each example `cutmix` with `switch_probability`, and otherwise `mixup`.

    `alpha` is one number for both, or (mixup's, CutMix's). The defaults are DeiT's. Integer images
    come back as float32, on the same scale.

    >>> images = jnp.zeros((4, 8, 8, 3), jnp.uint8)
    >>> x, y = mixup_or_cutmix(jax.random.key(0), images, jnp.arange(4), num_classes=10)
    >>> x.dtype.name, y.shape
    ('float32', (4, 10))
    """
    knobs = *_inputs.pair("alpha", alpha, "(mixup's, CutMix's)"), switch_probability, probability
    return _checked_mix(
        "mixup_or_cutmix", key, images, labels, knobs, num_classes, per_example, axis_name
    )
