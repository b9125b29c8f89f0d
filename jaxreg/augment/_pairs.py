"""The mixing of each example with the one before it, which mixup and CutMix share.

That pairing works for any batch size, and a sharded batch passes only one example between
neighbouring devices.
"""

import functools
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import dtypes, sharding
from jaxreg.augment import _batch, _draws, _pixels, _sample
from jaxreg.augment._sample import Sample


def _previous(batch: Array, axes: tuple[Hashable, ...]) -> Array:
    """For each example, the one before it in the whole batch, which wraps round."""
    if (shards := sharding.axis_size(axes)) == 1:
        return jnp.roll(batch, 1, 0)
    handed_on = lax.ppermute(batch[-1:], axes, [(i, (i + 1) % shards) for i in range(shards)])
    return jnp.concatenate([handed_on, batch[:-1]])


def _like(flags: Array, values: Array) -> Array:
    return jnp.expand_dims(flags, range(flags.ndim, values.ndim))


def _plan(draws: _draws.Draws, pairs: Array, knobs: Any, sides: Any) -> tuple[Array, ...]:
    """One example's weight for its partner in a blend, then its box if images have `sides`."""
    mixup_alpha, cutmix_alpha, switch, probability = knobs
    uniform = draws.uniform(6)
    # A method that is turned off leaves every example to the other.
    cuts = (cutmix_alpha > 0) & ((mixup_alpha == 0) | (uniform[0] < switch))
    alpha = jnp.where(cuts, cutmix_alpha, mixup_alpha)
    mixes = pairs & (alpha > 0) & (uniform[1] < probability)
    share = _draws.symmetric_beta(uniform[2], uniform[3], jnp.where(mixes, alpha, 1))
    share = jnp.where(mixes, share, 0)
    if sides is None:
        return (share,)
    root = jnp.sqrt(lax.stop_gradient(jnp.where(cuts, share, 0)))
    lengths = [2 * jnp.floor(root * side / 2) for side in sides]
    return jnp.where(cuts, 0, share), *_draws.clipped_box(uniform[4:], sides, lengths)


def _blend(values: Array, partners: Array, weights: Array) -> Array:
    """Exactly the example where the weight is 0, and exactly its partner where it is 1.

    It is also the example wherever either is not finite, as in the padded end of a sequence.
    """
    values, partners = dtypes.widen(values), dtypes.widen(partners)
    weights, both = _like(weights.astype(values.dtype), values), jnp.isfinite(values - partners)
    blended = (1 - weights) * jnp.where(both, values, 0) + weights * jnp.where(both, partners, 0)
    return jnp.where(both, blended, values)


def _inside(values: Array, boxes: tuple[Array, ...]) -> Array:
    """Each example's box, as a mask for the `rows` of a batch of images or clips."""
    inside = jax.vmap(functools.partial(_pixels.box_mask, values.shape[-3:]))(*boxes)
    return inside if values.ndim == 4 else inside[:, None]


def _paste(values: Array, boxes: tuple[Array, ...], axes: Any) -> Array:
    partners = _previous(rows := _pixels.rows(values), axes)
    pasted = jnp.where(_inside(values, boxes) & jnp.isfinite(partners), partners, rows)
    return pasted.reshape(values.shape)


def _mix_sample(name: str, sample: Sample, plans: tuple[Array, ...], axes: Any) -> Sample:
    images, masks, (weights, *boxes) = sample.images, sample.masks, plans
    dtype = images.dtype if jnp.issubdtype(images.dtype, jnp.inexact) else np.float32
    if name == "mixup":
        return sample.replace(images=_blend(images, _previous(images, axes), weights).astype(dtype))
    if name == "mixup_or_cutmix":
        rows = _pixels.rows(images)
        weights = jnp.where(_inside(images, tuple(boxes)), 1, _like(weights, rows))
        mixed = _blend(rows, _previous(rows, axes), weights)
        return sample.replace(images=mixed.astype(dtype).reshape(images.shape))
    if masks is not None:
        with_channels = masks if masks.ndim == images.ndim else masks[..., None]
        masks = _paste(with_channels, tuple(boxes), axes).reshape(masks.shape)
    return sample.replace(images=_paste(images, tuple(boxes), axes), masks=masks)


def _first(values: Array) -> Array:
    return values[(slice(None), *[0] * (values.ndim - 1))]


def _targets(labels: Array, num_classes: Any) -> Array:
    if labels.ndim > 1:
        return labels
    return (labels[:, None] == jnp.arange(num_classes, dtype=np.int32)[None]).astype(np.float32)


@functools.partial(jax.jit, static_argnames=("name", "num_classes", "ignore_index", "axis_name"))
def mix(
    sample: Sample, *arguments: Any, name: str, num_classes: Any, ignore_index: Any, axis_name: Any
) -> tuple[Sample, Array]:
    """The mixed `Sample` and targets. The other arguments are those of `call`, within."""
    sides = None if name == "mixup" else sample.images.shape[-3:-1]

    def call(
        sample: Sample, labels: Array, mask: Array, key: Array, knobs: Any, each: Array, valid: Any
    ) -> tuple[Sample, Array]:
        # Labels are split only with the batch, while hidden features may be split in other ways.
        axes = _batch.batch_axes(key, labels if sharding.varying(labels) else sample, axis_name)
        if labels.ndim == 1:
            counts = mask if ignore_index is None else mask & (labels != ignore_index)
            known, absent = (labels >= 0) & (labels < num_classes), -1
        else:
            counts, known, absent = mask, jnp.isfinite(_first(labels)), np.nan
        # Padding neither takes nor gives. Its label tells its neighbour so, even on another device.
        real = counts & known & jnp.isfinite(_first(sample.images))
        others = _previous(jnp.where(_like(real, labels), labels, absent), axes)
        pairs = real & (others >= 0 if labels.ndim == 1 else jnp.isfinite(_first(others)))

        draws = _draws.Draws(key, jnp.where(each, _batch.positions(labels.shape[0], axes), 0))
        knobs = [jnp.asarray(knob).astype(np.float32) for knob in knobs]
        plan = jax.vmap(lambda draws, pairs: _plan(draws, pairs, knobs, sides), (_draws.EACH, 0))
        plans = plan(draws, pairs)
        shares = (
            plans[0] if sides is None else plans[0] + plans[3] * plans[4] / (sides[0] * sides[1])
        )
        targets = _blend(_targets(labels, num_classes), _targets(others, num_classes), shares)
        # A traced label cannot be refused. NaN shows the mistake where zeros would hide it.
        targets = jnp.where(_like(counts, targets), _sample.poison(targets, known), 0)
        result = _mix_sample(name, sample, plans, axes), targets
        return result if valid is None else _sample.poison(result, valid)

    images = sample.images
    same = jax.tree.map(lambda _: jax.typeof(images).sharding, sample)
    layout = same if name == "mixup" else _batch.laid_out(sample)
    with jax.named_scope(name):
        by_example = sharding.laid_out(images, sharding.spec(images)[0])
        return sharding.inferred(call, (layout, by_example))(sample, *arguments)
