"""Inputs, and ways to compare two libraries whose random draws differ."""

import jax
import numpy as np
import torch
from PIL import Image
from scipy import stats

from benchmarks.porting.pages import KEY

DRAWS = 1500


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def same(ours, theirs, tolerance=1e-5):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def p_value(ours, theirs):
    """Kolmogorov and Smirnov's, after rounding has made equal values equal."""
    samples = (np.round(np.asarray(x, np.float64), 4).ravel() for x in (ours, theirs))
    return stats.ks_2samp(*samples, method="asymp").pvalue


def same_distribution(ours, theirs):
    """Compares each column of two samples."""
    for a, b in zip(*(np.reshape(x, (len(x), -1)).T for x in (ours, theirs)), strict=True):
        assert p_value(a, b) > 1e-4, np.percentile([a, b], [0, 25, 50, 75, 100], axis=1).T


def shared_axes(y):
    return [axis for axis in range(y.ndim) if not np.ptp(np.asarray(y), axis).any()]


def same_noise(ours, theirs):
    """Of two outputs for a constant input: the same axes share a draw, of the same distribution."""
    shared = shared_axes(theirs)
    assert shared_axes(ours) == shared, (shared_axes(ours), shared)
    one = tuple(0 if axis in shared else slice(None) for axis in range(theirs.ndim))
    same_distribution(np.ravel(ours[one]), np.ravel(theirs[one]))


def training(layer, x):
    """The output of one of our Linen layers that has no variables."""
    return np.asarray(layer.apply({}, x, deterministic=False, rngs={"dropout": KEY}))


def through_torch(transform, x):
    """Applies a PyTorch transform to an image or a batch whose channels are last."""
    channels = 0 if x.ndim == 3 else 1
    y = transform(torch.tensor(np.asarray(x)).movedim(-1, channels))
    return y.detach().movedim(channels, -1).numpy()


def each(transform, images):
    """As a data loader does, with new draws for each image."""
    return np.stack([through_torch(transform, image) for image in images])


def each_pil(transform, images):
    return np.stack([transform(Image.fromarray(image)) for image in images])


def copies(image, count=DRAWS):
    return np.repeat(image[None], count, 0)


def coordinates(side=33):
    """An image whose first channels are each pixel's row and column, counted from 1."""
    return np.stack([*np.indices((side, side)) + 1, np.ones((side, side))], -1).astype(np.float32)


def linear_maps(warped):
    """From warps of `coordinates()`, the slopes of the source's row and column at the centre."""
    warped = np.asarray(warped)[..., :2]
    down, across = warped[:, 24, 16] - warped[:, 8, 16], warped[:, 16, 24] - warped[:, 16, 8]
    return np.concatenate([down, across], 1) / 16


def own_shares(mix, batches=DRAWS):
    """The weight of the first example's label, from `mix(key, images, labels)` of two examples."""
    images, labels = normal(2, 32, 32, 3), np.arange(2)
    return jax.jit(jax.vmap(lambda key: mix(key, images, labels)[1][0, 0]))(
        jax.random.split(KEY, batches)
    )


def their_shares(mix, batches=DRAWS):
    """The same from PyTorch's `mix(images, labels)`."""
    return [float(mix(torch.ones(2, 3, 32, 32), torch.arange(2))[1][0, 0]) for _ in range(batches)]


def raises(error, call):
    try:
        call()
    except error:
        return True
    return False
