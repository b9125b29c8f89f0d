import jax
import numpy as np

import jaxreg
from tests.contracts.row import Row, not_numeric

LABELS = np.array([0, 5, -100, 2])
WHERE = np.arange(6) != 3


def hard(key, x, smoothing):
    return jaxreg.smoothed_cross_entropy(x, LABELS, smoothing, ignore_index=-100, where=WHERE)


def soft(key, x, smoothing):
    return jaxreg.smoothed_cross_entropy(x, jax.nn.softmax(x * x), smoothing, spread="others")


def binary(key, x, smoothing):
    return jaxreg.smoothed_binary_cross_entropy(x, np.eye(4, 6, dtype=bool), smoothing, where=WHERE)


def z_loss(key, x, strength):
    options = {"z_loss": strength, "class_weights": np.arange(6)}
    return jaxreg.smoothed_cross_entropy(x, LABELS, 0.1, ignore_index=-100, **options)


def head(x):
    kernel = np.cos(np.arange(36.0)).reshape(6, 6).astype(x.dtype)
    return {"hidden": x, "kernel": kernel, "labels": LABELS, "ignore_index": -100, "chunk_size": 2}


def linear(key, x, smoothing):
    return jaxreg.linear_cross_entropy(**head(x), smoothing=smoothing, entropy_bonus=0.1)


def statistics(key, x, temperature):
    reference = x * x, head(x)["kernel"]
    return sum(jaxreg.token_statistics(**head(x), reference=reference, temperature=temperature))


def loss(name, call, **options):
    return Row(name, call, shape=(4, 6), widens=True, **options)


ROWS = [
    loss("smoothed_cross_entropy", hard, knob=0.2, bad_knobs=(-0.1, 1.1)),
    loss(
        "smoothed_cross_entropy[classes split]", hard, knob=0.2, spec=("a", "b"), collectives=None
    ),
    loss("smoothed_cross_entropy[soft]", soft, knob=0.2),
    loss("entropy", lambda key, x, _: jaxreg.entropy(x, where=WHERE)),
    loss("smoothed_cross_entropy[z-loss]", z_loss, knob=0.2, bad_knobs=(-0.1,)),
    loss("smoothed_binary_cross_entropy", binary, knob=0.2, bad_knobs=(-0.1, 1.1)),
    loss("kl_divergence", lambda key, x, _: jaxreg.kl_divergence(x, -x * x, where=WHERE)),
    loss(
        "linear_cross_entropy",
        linear,
        knob=0.2,
        bad_knobs=(1.1,),
        keeps_sharding=False,
        collectives=2,
        narrow=("dot_general",),
    ),
    loss("token_statistics", statistics, knob=0.7, bad_knobs=(0.0,)),
    not_numeric("TokenStatistics", "a result"),
]
