"""The two data sets, each as {"train" | "validation" | "test": (inputs, labels)}."""

from functools import cache

import numpy as np
from mnist1d.data import get_dataset_args, make_dataset

from examples import quickstart


@cache
def mnist1d(samples):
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


def fashion(directory, train_size):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), split as in the quickstart."""
    return quickstart.load(directory, train_size)
