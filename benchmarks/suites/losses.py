"""Label smoothing and entropy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from benchmarks import layers
from benchmarks.harness import Entry, Race, close

SHAPES = [(256, 1000), (1024, 16000), (333, 50257)]


def entry(loss, logits, labels, gradient):
    def mean(logits, labels):
        return loss(logits, labels).mean()

    return Entry(jax.value_and_grad(mean) if gradient else mean, logits, labels)


def floor(logits, gradient):
    return Entry((lambda x: x * 2) if gradient else (lambda x: x.max(-1)), logits)


def one_hot_route(logits, labels):
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), 0.1)
    return optax.softmax_cross_entropy(logits.astype("float32"), targets)


def smoothing(shapes=SHAPES):
    for work, logits, gradient in layers.cases(shapes):
        labels = jnp.asarray(np.random.default_rng(0).integers(logits.shape[1], size=len(logits)))
        yield Race(
            work,
            ours={
                "jaxreg": entry(
                    lambda *args: jaxreg.smoothed_cross_entropy(*args, 0.1),
                    logits,
                    labels,
                    gradient,
                )
            },
            peers={"optax": entry(one_hot_route, logits, labels, gradient)},
            floor=floor(logits, gradient),
            agree=close(0.01),
        )


def plain_entropy(logits, _):
    log_p = jax.nn.log_softmax(logits.astype("float32"))
    return -(jnp.exp(log_p) * log_p).sum(-1)


def entropy(shapes=((4096, 18), (1024, 16000))):
    for work, logits, gradient in layers.cases(shapes, ["float32"]):
        yield Race(
            work,
            ours={"jaxreg": entry(lambda x, _: jaxreg.entropy(x), logits, None, gradient)},
            peers={"log_softmax": entry(plain_entropy, logits, None, gradient)},
            floor=floor(logits, gradient),
            agree=close(0.01),
        )


TABLES = {"smoothing": smoothing, "entropy": entropy}
