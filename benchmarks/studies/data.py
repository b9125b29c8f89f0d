"""The two data sets, each as {"train" | "validation" | "test": (inputs, labels)}."""

from functools import cache

import numpy as np
from mnist1d.data import get_dataset_args, make_dataset

from examples import quickstart


@cache
def mnist1d(samples=5000):
    """MNIST-1D (Greydanus and Kobak, 2024). At 5,000 samples, train and test are the paper's.

    The paper has no validation split. One from another seed leaves its training set whole.
    """

    def generate(seed):
        settings = get_dataset_args()
        settings.seed, settings.num_samples = seed, samples
        return make_dataset(settings)

    paper, other = generate(42), generate(43)
    splits = {
        "train": (paper["x"], paper["y"]),
        "validation": (other["x"], other["y"]),
        "test": (paper["x_test"], paper["y_test"]),
    }
    return {split: (np.float32(x[..., None]), np.int32(y)) for split, (x, y) in splits.items()}


@cache
def fashion(directory):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), with 2,000 images to train on."""
    (images, labels), test = (quickstart.read(directory, name) for name in ("train", "t10k"))
    return {
        "train": (images[2000:4000], labels[2000:4000]),
        "validation": (images[-6000:], labels[-6000:]),
        "test": test,
    }
