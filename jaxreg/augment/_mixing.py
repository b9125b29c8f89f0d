"""Mixup, CutMix and the switch between them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _inputs, _pairs, _sample
from jaxreg.augment._inputs import Amount
from jaxreg.augment._sample import Images, Sample, Transformed


def _examples(name: str, value: Images) -> Sample:
    is_any_array = name == "mixup" and not isinstance(value, Sample)
    sample = _sample.bare(_inputs.array(value)) if is_any_array else _sample.checked(value)
    shape = sample.images.shape
    if len(shape) < (1 if is_any_array else 4) or 0 in shape[1:]:
        raise ValueError(
            f"images must be a batch, as {name} pairs its examples, got shape {shape}."
        )
    if name != "mixup" and min(shape[-3:-1]) < 3:
        raise ValueError(
            f"images must be at least 3 x 3 for CutMix's box, got shape {shape}. Use mixup."
        )
    _sample.refuse(sample, name, ("boxes", "keypoints"), "Leave them out, or do not mix.")
    if name != "cutmix":
        _sample.refuse(sample, name, ["masks"], "Labels cannot be blended, but cutmix pastes them.")
    return sample


def _labels(
    value: ArrayLike, batch: int, num_classes: Any, ignore_index: Any, dense: bool
) -> Array:
    labels = _inputs.labels(value, batch)
    if jnp.issubdtype(labels.dtype, jnp.integer):
        if labels.ndim > 1:
            raise ValueError(
                f"labels must have shape ({batch},) if they are integers, got {labels.shape}. Pass "
                "class indices as labels.ravel(), and one-hot rows as labels.astype(jnp.float32)."
            )
        if num_classes is None:
            raise ValueError("num_classes must be given with integer labels, got None.")
        return checks.indices("labels", value, num_classes, ignore_index)
    if labels.ndim == 1 or 0 in labels.shape[1:]:
        raise ValueError(
            f"labels must be integers or have a last axis of classes, got {checks.show(labels)}. "
            "Pass classes as labels.astype(int), and regression targets as labels[:, None]."
        )
    if labels.ndim > 2 and not dense:
        raise ValueError(
            f"labels must be [batch] or [batch, classes] for CutMix, got shape {labels.shape}. To "
            "cut and paste masks, pass them in a Sample with the images."
        )
    if num_classes not in (None, labels.shape[-1]):
        raise ValueError(
            f"num_classes must match the last axis of labels, {labels.shape}, got {num_classes}."
        )
    return labels if jnp.issubdtype(labels.dtype, jnp.inexact) else labels.astype(np.float32)


def _mix(
    name: str,
    key: Array,
    images: Images,
    labels: Any,
    knobs: tuple[Any, Any, Any, Any],
    num_classes: int | None,
    ignore_index: int | None,
    mask: ArrayLike | None,
    per_example: bool,
    axis_name: AxisName,
) -> Any:
    key, sample = checks.key(key), _examples(name, images)
    batch, has_labels = sample.images.shape[0], labels is not None
    if not has_labels:
        if sample.masks is None:
            raise ValueError(
                "labels must be given, unless images is a Sample with masks, got None."
            )
        labels, num_classes, ignore_index = jnp.zeros(batch, np.int32), 1, None
    checked = [checks.number("alpha", alpha, 0) for alpha in knobs[:2]]
    checked += map(checks.probability, ("switch_probability", "probability"), knobs[2:])
    if num_classes is not None:
        num_classes = checks.integer("num_classes", num_classes)
    if ignore_index is not None:
        ignore_index = checks.integer("ignore_index", ignore_index, -(2**31))
    real, valid = checks.mask("mask", True if mask is None else mask, (batch,))
    for knob in filter(checks.is_traced, checked):
        valid &= knob == knob
    mixed, targets = _pairs.mix(
        sample,
        _labels(labels, batch, num_classes, ignore_index, dense=name == "mixup"),
        real,
        key,
        checked,
        checks.flag("per_example", per_example),
        None if valid is True else valid,
        name=name,
        num_classes=num_classes,
        ignore_index=ignore_index,
        axis_name=axis_name,
    )
    return (_sample.as_given(mixed), targets) if has_labels else mixed


def mixup(
    key: Array,
    images: Images,
    labels: ArrayLike,
    *,
    alpha: ArrayLike = 0.2,
    num_classes: int | None = None,
    probability: ArrayLike = 1.0,
    per_example: bool = True,
    ignore_index: int | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> tuple[Transformed, Array]:
    """Blends each example and its label with the one before it: `λ x[i] + (1 - λ) x[i - 1]`.

    λ is drawn from Beta(alpha, alpha). Shuffle the data, or partners will be alike. From Zhang et
    al., [mixup: Beyond Empirical Risk Minimization](https://arxiv.org/abs/1710.09412) (2018).

    Padding is not mixed, and neither is the example after it. It is an example that is masked or
    ignored, whose targets come back as zeros, or one that begins with NaN.

    Args:
        key: A PRNG key.
        images: Any array with the batch first: pictures, sequences or hidden features. Integers
            come back as float32, on the same scale.
        labels: Class indices of shape [batch], or floats of shape [batch, ..., classes].
        alpha: The strength. 0 mixes nothing, and 1 makes λ uniform.
        num_classes: Needed with class indices.
        probability: The chance that an example is mixed at all.
        per_example: False makes one set of draws for the whole batch.
        ignore_index: A label that marks padding.
        mask: [batch]: False for padding.
        axis_name: As in `random_flip`. Each shard's last example then goes to the next shard.

    Returns:
        The mixed examples, and their soft labels in at least float32.

    >>> import jax
    >>> x, y = mixup(jax.random.key(0), jnp.eye(3), jnp.arange(3), alpha=1.0, num_classes=3)
    >>> jnp.allclose(x, y).item()
    True
    """
    knobs = alpha, 0.0, 0.0, probability
    options = num_classes, ignore_index, mask, per_example, axis_name
    return _mix("mixup", key, images, labels, knobs, *options)


def cutmix(
    key: Array,
    images: Images,
    labels: ArrayLike | None = None,
    *,
    alpha: ArrayLike = 1.0,
    num_classes: int | None = None,
    probability: ArrayLike = 1.0,
    per_example: bool = True,
    ignore_index: int | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> Any:
    """Pastes into each image a box from the one before it, and weights the labels by area.

    The box has a uniform centre and sides `sqrt(1 - λ)` times the image's, with λ drawn from
    Beta(alpha, alpha). The edges may clip it, and the labels follow the pixels that remain. The
    images keep their dtype. From Yun et al., [CutMix](https://arxiv.org/abs/1905.04899) (2019).

    Args:
        key: A PRNG key.
        images: A batch of images or clips, or a `Sample`, whose masks get the same boxes.
        labels: As in `mixup`. A `Sample` with masks needs none.
        alpha: The strength. 0 mixes nothing, and 1 makes λ uniform.
        num_classes: The number of classes, which class indices need.
        probability: The chance that an example is mixed at all.
        per_example: False makes one set of draws for the whole batch.
        ignore_index: A label that marks padding, which is treated as in `mixup`.
        mask: [batch]: False for padding.
        axis_name: The mesh axes that split the batch, as in `random_flip`.

    Returns:
        The mixed images or `Sample`, and the soft labels. With no labels, the `Sample` alone.

    >>> import jax
    >>> images = jnp.stack([jnp.zeros((8, 8, 1)), jnp.ones((8, 8, 1))])
    >>> x, y = cutmix(jax.random.key(0), images, jnp.arange(2), num_classes=2)
    >>> (x.mean((1, 2, 3)) == y[:, 1]).tolist()
    [True, True]
    """
    knobs = 0.0, alpha, 1.0, probability
    options = num_classes, ignore_index, mask, per_example, axis_name
    return _mix("cutmix", key, images, labels, knobs, *options)


def mixup_or_cutmix(
    key: Array,
    images: Images,
    labels: ArrayLike,
    *,
    alpha: Amount = (0.8, 1.0),
    num_classes: int | None = None,
    switch_probability: ArrayLike = 0.5,
    probability: ArrayLike = 1.0,
    per_example: bool = True,
    ignore_index: int | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> tuple[Transformed, Array]:
    """Gives each example `cutmix` with `switch_probability`, and otherwise `mixup`.

    The defaults are those of Touvron et al., [DeiT](https://arxiv.org/abs/2012.12877) (2021).

    Args:
        key: A PRNG key.
        images: A batch of images or clips.
        labels: Class indices of shape [batch], or floats of shape [batch, ..., classes].
        alpha: One number for both, or (mixup's, CutMix's). If one is 0, the other always applies.
        num_classes: The number of classes, which class indices need.
        switch_probability: The chance of CutMix.
        probability: The chance that an example is mixed at all.
        per_example: False makes one set of draws for the whole batch.
        ignore_index: A label that marks padding, which is treated as in `mixup`.
        mask: [batch]: False for padding.
        axis_name: The mesh axes that split the batch, as in `random_flip`.

    Returns:
        The mixed images, in float32 on the same scale if they were integers, and the soft labels.

    >>> import jax
    >>> images = jnp.zeros((4, 8, 8, 3), jnp.uint8)
    >>> x, y = mixup_or_cutmix(jax.random.key(0), images, jnp.arange(4), num_classes=10)
    >>> x.dtype.name, y.shape
    ('float32', (4, 10))
    """
    knobs = *_inputs.pair("alpha", alpha, "(mixup's, CutMix's)"), switch_probability, probability
    options = num_classes, ignore_index, mask, per_example, axis_name
    return _mix("mixup_or_cutmix", key, images, labels, knobs, *options)
