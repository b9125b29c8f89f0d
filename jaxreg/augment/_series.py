"""Shifts, crops and SpecAugment for series of shape [batch, time, features]."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _pixels, _sample, _sampling
from jaxreg.augment._draws import Draws
from jaxreg.augment._sample import Sample
from jaxreg.augment._sampling import Fill, Sampling


def _series(x: ArrayLike, lengths: Any) -> tuple[Sample, Any]:
    """The series as images of [time, features, channels], and how many steps of each are real."""
    series = checks.array("x", x)
    if series.ndim not in (3, 4) or 0 in series.shape[1:] or jnp.iscomplexobj(series):
        raise ValueError(
            "x must be real, and [batch, time, features] or that with a last axis of channels, got "
            f"{checks.show(series)}. Pass waveforms as x[..., None], and one series as x[None]."
        )
    images, steps = series if series.ndim == 4 else series[..., None], series.shape[1]
    checks.number("x's number of steps", steps, 1, 2**23)
    lengths = _inputs.amount("lengths", steps if lengths is None else lengths, images, 0, steps)
    return _sample.bare(images), _inputs.whole("lengths", lengths)


def _fill(fill: Fill, sample: Sample, borders: tuple[str, ...]) -> Sampling:
    if isinstance(fill, str) or jnp.issubdtype(sample.images.dtype, jnp.integer):
        return _sampling.checked(sample.images, fill, borders=borders)
    # Unlike images, series have no usual scale to hold a fill against.
    return Sampling(_inputs.per_channel("fill", fill, sample.images).astype(sample.images.dtype))


@_batch.per_example()
@_batch.on_images
def _time_shift(x: Array, draws: Draws, shifts: Any, length: Array, *, sampling: Sampling) -> Array:
    shift = _pixels.whole(shifts[0] + _draws.below(draws.uniform(1)[0], shifts[1] - shifts[0] + 1))
    steps, length = jnp.arange(x.shape[0], dtype=np.int32), _pixels.whole(length)
    source = _sampling.fold(steps - shift, jnp.maximum(length, 1), sampling.border)
    shifted = jnp.take(x, jnp.where(steps < length, source, steps), 0, mode="clip")
    if sampling.border != "constant":
        return shifted
    vacated = (steps < length) & (source != steps - shift)
    return jnp.where(vacated[:, None, None], jnp.reshape(sampling.fill, (1, 1, -1)), shifted)


def random_time_shift(
    key: Array,
    x: ArrayLike,
    max_shift: _inputs.Amount,
    *,
    lengths: ArrayLike | None = None,
    fill: Fill = 0,
    axis_name: AxisName = None,
) -> Array:
    """Delays or advances each series by its own uniform number of steps.

    Args:
        key: A PRNG key. The same key moves per-step labels alike, whatever their dtype.
        x: [batch, time, features], or with a last axis of channels.
        max_shift: The most steps either way, or a range (low, high) of delays.
        lengths: The number of real steps in each series. The padding after them stays as it is.
        fill: What the vacated steps hold: a number, or "edge", "reflect", "symmetric" or "wrap",
            which mean what they do in `numpy.pad`.
        axis_name: As in `random_flip`.

    Returns:
        The shifted series, in the same shape and dtype.

    >>> import jax
    >>> x = np.arange(1, 4).reshape(1, 3, 1)
    >>> random_time_shift(jax.random.key(0), x, (1, 1), fill="wrap").ravel().tolist()
    [3, 1, 2]
    """
    key, (sample, lengths) = checks.key(key), _series(x, lengths)
    shifts = [
        _inputs.whole("max_shift", n) for n in _inputs.either_way("max_shift", max_shift, 2**21)
    ]
    sampling = _fill(fill, sample, (*_sampling.BORDERS, "wrap"))
    result = _time_shift(sample, key, shifts, lengths, sampling=sampling, axis_name=axis_name)
    return result if np.ndim(x) == 4 else result[..., 0]


@_batch.per_example("size")
@_batch.on_images
def _time_crop(x: Array, draws: Draws, length: Array, *, size: tuple[int, int]) -> Array:
    start = _draws.below(draws.uniform(1)[0], jnp.maximum(length - size[0], 0) + 1)
    return lax.dynamic_slice_in_dim(x, start.astype(np.int32), size[0])


def random_time_crop(
    key: Array,
    x: ArrayLike,
    size: int,
    *,
    lengths: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> Array:
    """Cuts consecutive steps from each series, at a uniform place.

    Args:
        key: A PRNG key.
        x: [batch, time, features], or with a last axis of channels.
        size: The number of steps to keep.
        lengths: The number of real steps in each series. The window lies within them. If they are
            too few, it starts at 0, and so holds `minimum(lengths, size)` real steps.
        axis_name: The mesh axes that split the batch, as in `random_flip`.

    Returns:
        [batch, size, features].

    >>> import jax
    >>> random_time_crop(jax.random.key(0), np.ones((4, 100, 8)), 30).shape
    (4, 30, 8)
    """
    key, (sample, lengths) = checks.key(key), _series(x, lengths)
    _, steps, features, _ = sample.images.shape
    if checks.integer("size", size) >= steps:
        raise ValueError(f"size must be below the {steps} steps of x, got {size}. Pad x first.")
    result = _time_crop(sample, key, lengths, size=(int(size), features), axis_name=axis_name)
    return result if np.ndim(x) == 4 else result[..., 0]


def _bands(uniform: Array, count: int, length: Any, widest: Array) -> Array:
    """Which of `count` places lie in a band. Each row of draws puts one within the `length`."""
    masked = jnp.zeros(count, bool)
    for size, place in uniform:
        width = _draws.below(size, jnp.minimum(widest, length) + 1)
        masked |= _pixels.covers(count, _draws.below(place, length - width + 1), width)
    return masked


@_batch.per_example("counts")
@_batch.on_images
def _spec_augment(
    x: Array, draws: Draws, length: Array, *limits: Array, counts: tuple[int, int], sampling: Any
) -> Array:
    (steps, bins, _), (max_time, max_share, max_frequency) = x.shape, limits
    uniform = draws.uniform(2 * sum(counts)).reshape(sum(counts), 2)
    widest = jnp.minimum(max_time, jnp.floor(max_share * length + 1e-4))
    times = _bands(uniform[: counts[0]], steps, length, widest)
    frequencies = _bands(uniform[counts[0] :], bins, bins, max_frequency)
    real, fill = _pixels.covers(steps, 0, length)[:, None, None], sampling.fill
    if sampling.border == "mean":
        total = jnp.where(real, dtypes.widen(x), 0).sum((0, 1))
        fill = (total / (jnp.maximum(length, 1) * bins).astype(total.dtype)).astype(x.dtype)
    masked = (times[:, None] | frequencies[None])[..., None] & real
    return jnp.where(masked, jnp.reshape(fill, (1, 1, -1)), x)


def spec_augment(
    key: Array,
    x: ArrayLike,
    *,
    time_masks: int = 2,
    max_time: ArrayLike = 100,
    max_time_share: ArrayLike = 0.2,
    frequency_masks: int = 2,
    max_frequency: ArrayLike = 27,
    lengths: ArrayLike | None = None,
    fill: ArrayLike | str = 0,
    axis_name: AxisName = None,
) -> Array:
    """Masks bands of time steps and of frequencies in each spectrogram.

    A band's width is uniform from 0 to its limit, and its place is uniform. From Park et al.,
    [SpecAugment](https://arxiv.org/abs/1904.08779) (2019), without the time warp. That paper's
    LibriSpeech Double policy is the default with `max_time_share=1`.

    Args:
        key: A PRNG key.
        x: [batch, time, frequencies], or with a last axis of channels.
        time_masks: The number of bands of time.
        max_time: The most steps in one of them.
        max_time_share: A further limit on each, as a share of the series' length.
        frequency_masks: The number of bands of frequency.
        max_frequency: The most bins in one of them.
        lengths: The number of real steps in each series. The padding after them stays as it is.
        fill: A number, or "mean" for the mean of the series' real steps. 0 suits normalized input.
        axis_name: As in `random_flip`.

    Returns:
        The masked spectrograms, in the same shape and dtype.

    >>> import jax
    >>> spec_augment(jax.random.key(0), np.ones((4, 300, 80))).min().item()
    0.0
    """
    key, (sample, lengths) = checks.key(key), _series(x, lengths)
    named = {"time_masks": time_masks, "frequency_masks": frequency_masks}
    result = _spec_augment(
        sample,
        key,
        lengths,
        _inputs.whole("max_time", checks.number("max_time", max_time, 0)),
        checks.probability("max_time_share", max_time_share),
        _inputs.whole("max_frequency", checks.number("max_frequency", max_frequency, 0)),
        counts=tuple(checks.integer(name, count, 0) for name, count in named.items()),
        sampling=_fill(fill, sample, ("mean",)),
        axis_name=axis_name,
    )
    return result if np.ndim(x) == 4 else result[..., 0]
