import jax
import numpy as np

import jaxreg
from tests.contracts.row import Row

LABELS = np.array([0, 5, -100, 2])
WHERE = np.arange(6) != 3


def hard(key, x, smoothing):
    return jaxreg.smoothed_cross_entropy(x, LABELS, smoothing, ignore_index=-100, where=WHERE)


def soft(key, x, smoothing):
    return jaxreg.smoothed_cross_entropy(x, jax.nn.softmax(x * x), smoothing, spread="others")


def loss(name, call, **options):
    return Row(name, call, shape=(4, 6), widens=True, **options)


ROWS = [
    loss("smoothed_cross_entropy", hard, knob=0.2, bad_knobs=(-0.1, 1.1)),
    loss(
        "smoothed_cross_entropy[classes split]", hard, knob=0.2, spec=("a", "b"), collectives=None
    ),
    loss("smoothed_cross_entropy[soft]", soft, knob=0.2),
    loss("entropy", lambda key, x, _: jaxreg.entropy(x, where=WHERE)),
]
