"""Inputs and comparisons that the augmentation tests share. Few shapes mean few compilations."""

import functools

import jax
import numpy as np
from PIL import Image
from scipy import stats
from sklearn.datasets import load_sample_images

KEY = jax.random.key(0)
HEIGHT, WIDTH = 20, 27


@functools.cache
def photos():
    """Four uint8 pictures: two photographs, a dim one, and noise."""
    small = [Image.fromarray(x).resize((WIDTH, HEIGHT)) for x in load_sample_images().images]
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    return np.stack([*small, np.asarray(small[0]) // 3 + 40, noise])


def floats(images):
    return (images / 255).astype(np.float32)


def with_pillow(operation, images):
    results = [operation(Image.fromarray(np.squeeze(image))) for image in images]
    return np.stack(results).reshape(len(images), *np.shape(results[0])[:2], -1)


def assert_within(actual, expected, tolerance):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def ramps(count, height, width):
    """Images in which each pixel holds its own (x, y), from the centre."""
    y, x = np.meshgrid(*(np.arange(n) - (n - 1) / 2 for n in (height, width)), indexing="ij")
    return np.tile(np.stack([x, y], -1).astype(np.float32), (count, 1, 1, 1))


def assert_uniform(samples, low, high):
    assert stats.kstest(np.asarray(samples), stats.uniform(low, high - low).cdf).pvalue > 1e-3


def assert_equally_likely(samples, values):
    seen, counts = np.unique(np.asarray(samples), return_counts=True)
    assert seen.tolist() == list(values)
    assert stats.chisquare(counts).pvalue > 1e-3


def assert_share(events, probability):
    events = np.asarray(events)
    assert stats.binomtest(int(events.sum()), events.size, probability).pvalue > 1e-3


def assert_same_law(samples, reference):
    assert stats.ks_2samp(np.asarray(samples), np.asarray(reference)).pvalue > 1e-3


def assert_uncorrelated(*samples):
    correlations = np.corrcoef(samples) - np.eye(len(samples))
    assert np.abs(correlations).max() < 4 / np.sqrt(len(samples[0]))


def boxes(masks):
    """The top, left, height and width of the one solid box in each [height, width] mask."""
    rows, columns = masks.any(2), masks.any(1)
    assert (masks.sum((1, 2)) == rows.sum(1) * columns.sum(1)).all()
    return rows.argmax(1), columns.argmax(1), rows.sum(1), columns.sum(1)
