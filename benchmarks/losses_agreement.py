"""Checks the weighted and smoothed losses, and their gradients, against PyTorch and Keras."""

import jax
import keras
import numpy as np
import torch
from torch.nn import functional

import jaxreg


def gap(ours, theirs, logits):
    """The largest difference in the losses, and in the gradient of their sum."""
    tensor = torch.tensor(logits, requires_grad=True)
    expected = theirs(tensor)
    expected.sum().backward()
    losses, pull = jax.vjp(ours, logits)
    pairs = (losses, expected.detach()), (pull(np.ones_like(losses))[0], tensor.grad)
    return max(np.abs(np.asarray(a) - b.numpy()).max() for a, b in pairs)


def gaps(smoothing, rng):
    logits, weights = np.float32(3 * rng.normal(size=(32, 9))), np.float32(rng.uniform(0, 3, 9))
    hard = np.where(rng.random(32) < 0.2, -100, rng.integers(9, size=32))
    soft = np.float32(rng.dirichlet(np.ones(9), 32))

    def pair(labels, reduction, divisor=1.0, **options):
        def ours(z):
            losses = jaxreg.smoothed_cross_entropy(
                z, labels, smoothing, class_weights=weights, **options
            )
            return losses.sum() / divisor if reduction == "mean" else losses

        return gap(
            ours,
            lambda z: functional.cross_entropy(
                z,
                torch.tensor(labels),
                torch.tensor(weights),
                reduction=reduction,
                label_smoothing=smoothing,
            ),
            logits,
        )

    yield "integer labels", pair(hard, "none", ignore_index=-100)
    yield "their mean", pair(hard, "mean", weights[hard[hard >= 0]].sum(), ignore_index=-100)
    yield "soft labels", pair(soft, "none")
    target = torch.tensor((1 - smoothing) * soft + smoothing / 2)
    yield (
        "binary, weighted",
        gap(
            lambda z: jaxreg.smoothed_binary_cross_entropy(
                z, soft, smoothing, positive_weight=weights
            ),
            lambda z: functional.binary_cross_entropy_with_logits(
                z, target, reduction="none", pos_weight=torch.tensor(weights)
            ),
            logits,
        ),
    )
    theirs = keras.losses.binary_crossentropy(soft, logits, True, smoothing)
    ours = jaxreg.smoothed_binary_cross_entropy(logits, soft, smoothing).mean(-1)
    yield "binary, Keras", np.abs(np.asarray(theirs) - ours).max()


def main():
    for smoothing in (0.0, 0.1, 1.0):
        for name, difference in gaps(smoothing, np.random.default_rng(0)):
            print(f"smoothing {smoothing}, {name}: {difference:.1e}")
            assert difference < 1e-4


if __name__ == "__main__":
    main()
