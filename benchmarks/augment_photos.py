"""Batches of real pictures. Histograms and branches behave differently on noise."""

import functools

import numpy as np
from sklearn.datasets import load_sample_images


@functools.lru_cache(maxsize=2)
def patches(count, height, width):
    """Windows at random places of scikit-learn's two photographs, as uint8."""
    photos, rng = load_sample_images().images, np.random.default_rng(0)
    rows, columns, _ = photos[0].shape
    corners = rng.integers(0, (rows - height + 1, columns - width + 1), (count, 2))
    return np.stack(
        [photos[i % 2][y : y + height, x : x + width] for i, (y, x) in enumerate(corners)]
    )
