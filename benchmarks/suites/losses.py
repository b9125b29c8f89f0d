"""The mean over the rows of each loss, beside what a skilled user of optax would write."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from benchmarks import layers
from benchmarks.accelerator.rows import losses as plain
from benchmarks.harness import Entry, Race, close

SHAPES = [(256, 1000), (1024, 16000), (333, 50257)]


def labels_for(rows, classes):
    return jnp.asarray(np.random.default_rng(0).integers(classes, size=rows))


def on_logits(ours, peer, shapes, second):
    def entry(loss, gradient, *arguments):
        def mean(*arguments):
            return loss(*arguments).mean()

        return Entry(jax.value_and_grad(mean) if gradient else mean, *arguments)

    for work, logits, gradient in layers.cases(shapes):
        arguments = gradient, logits, second(logits)
        yield Race(
            work,
            ours={"jaxreg": entry(ours, *arguments)},
            peers={"optax": entry(peer, *arguments)},
            floor=Entry((lambda x: x * 2) if gradient else (lambda x: x.max(-1)), logits),
            agree=close(0.01),
            seconds_each=0.15,
        )


def smoothed(logits, labels):
    """On CPU this is faster than optax's route through one-hot labels."""
    z = logits.astype("float32")
    uniform = jax.nn.logsumexp(z, -1) - z.mean(-1)
    return 0.9 * optax.softmax_cross_entropy_with_integer_labels(z, labels) + 0.1 * uniform


def from_hidden_states(loss):
    """With the gradient. The peer has no smoothing and no entropy."""

    def unsmoothed(hidden, kernel, labels):
        return optax.softmax_cross_entropy_with_integer_labels(hidden @ kernel, labels).mean()

    for tokens, features, classes in [(2048, 768, 50257), (4096, 256, 16000)]:
        hidden, kernel = layers.normal((tokens, features)), layers.normal((features, classes))
        arguments = hidden, kernel / features**0.5, labels_for(tokens, classes)
        ours, peer = (Entry(jax.value_and_grad(f, (0, 1)), *arguments) for f in (loss, unsmoothed))
        work = f"{tokens:,} tokens, {features} features, {classes:,} classes"
        yield Race(work, {"jaxreg": ours}, {"optax": peer}, close(0.01), least_rounds=5)


def with_entropy(*arguments):
    found = jaxreg.token_statistics(*arguments)
    return -(found.log_prob + 1e-4 * found.entropy).mean()


OPERATIONS = {
    "`smoothed_cross_entropy`": lambda: on_logits(
        lambda z, y: jaxreg.smoothed_cross_entropy(z, y, 0.1),
        smoothed,
        SHAPES,
        lambda z: labels_for(*z.shape),
    ),
    "`entropy`": lambda: on_logits(
        lambda z, _: jaxreg.entropy(z),
        lambda z, _: plain.entropy(z),
        [(4096, 18), (1024, 16000)],
        lambda z: None,
    ),
    "`kl_divergence`": lambda: on_logits(
        jaxreg.kl_divergence, plain.kl, SHAPES[:2], lambda z: z[::-1]
    ),
    "`linear_cross_entropy`": lambda: from_hidden_states(
        functools.partial(jaxreg.linear_cross_entropy, smoothing=1e-3)
    ),
    "`token_statistics`": lambda: from_hidden_states(with_entropy),
}
