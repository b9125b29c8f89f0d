"""The losses, on a language model's logits, and from its last hidden state."""

import jax
import jax.numpy as jnp
import optax

import jaxreg
from benchmarks.accelerator.row import Budget, Row, integers, normal

TOKENS, CLASSES = 8192, 32_000


def logits():
    return normal((TOKENS, CLASSES)), integers((TOKENS,), CLASSES)


def pair():
    return normal((TOKENS, CLASSES)), normal((TOKENS, CLASSES), seed=2)


def soft():
    return normal((1024, 1000)), jax.nn.softmax(normal((1024, 1000), jnp.float32, seed=2))


def binary():
    return normal((4096, 20_000)), integers((4096, 20_000), 2, bool)


def head(batch, classes, heads=1):
    """Labels, and then the hidden state and the embedding of each model."""

    def arguments():
        arrays = normal((batch, 1024, 768)), normal((classes, 768))
        return integers((batch, 1024), classes), *arrays * heads

    return arguments


def smoothed(z, y):
    """On an H100 the one-hot array fuses away, and this moves less than optax's integer route."""
    y = y if y.shape == z.shape else jax.nn.one_hot(y, z.shape[-1])
    return optax.softmax_cross_entropy(z.astype("float32"), optax.smooth_labels(y, 0.1))


def entropy(z):
    log_p = jax.nn.log_softmax(z.astype("float32"))
    return -(jnp.exp(log_p) * log_p).sum(-1)


def kl(z, reference):
    log_p, log_q = (jax.nn.log_softmax(x.astype("float32")) for x in (z, reference))
    return optax.losses.kl_divergence_with_log_targets(log_q, log_p)


def statistics(labels, hidden, embedding, *reference):
    z, other = (
        jnp.dot(h, e.T, preferred_element_type="float32")
        for h, e in [(hidden, embedding), reference]
    )
    log_prob = -optax.softmax_cross_entropy_with_integer_labels(z, labels)
    return log_prob, entropy(z), jax.nn.logsumexp(z, -1), kl(z, other)


def linear(name, batch, classes, budget, gradient_budget, **options):
    return Row(
        f"linear_cross_entropy[{name}]",
        lambda y, hidden, embedding: jaxreg.linear_cross_entropy(hidden, embedding.T, y, 0.1),
        lambda y, hidden, embedding: smoothed(hidden @ embedding.T, y).mean(),
        head(batch, classes),
        (1, 2),
        budget,
        gradient_budget,
        "optax",
        **options,
    )


def eighth(batch, classes):
    """Of float32 logits, in MiB."""
    return batch * 1024 * classes * 4 / 8 / 2**20


CHUNKS = "each chunk reads the kernel, and adds to its float32 gradient"

ROWS = [
    Row(
        "smoothed_cross_entropy",
        lambda z, y: jaxreg.smoothed_cross_entropy(z, y, 0.1),
        smoothed,
        logits,
        (0,),
        against="optax",
    ),
    Row(
        "smoothed_cross_entropy[padding, z-loss]",
        lambda z, y: jaxreg.smoothed_cross_entropy(z, y, 0.1, z_loss=1e-4, ignore_index=0),
        lambda z, y: (
            (smoothed(z, y) + 1e-4 * jax.nn.logsumexp(z.astype("float32"), -1) ** 2) * (y != 0)
        ),
        logits,
        (0,),
        against="optax",
    ),
    Row(
        "smoothed_cross_entropy[1,000 classes]",
        lambda z, y: jaxreg.smoothed_cross_entropy(z, y, 0.1),
        smoothed,
        lambda: (normal((1024, 1000)), integers((1024,), 1000)),
        (0,),
        against="optax",
    ),
    Row(
        "entropy[18 actions]",
        jaxreg.entropy,
        entropy,
        lambda: (normal((65_536, 18), "float32"),),
        (0,),
    ),
    Row(
        "kl_divergence[1,000 classes]",
        jaxreg.kl_divergence,
        kl,
        lambda: (soft()[0], soft()[0]),
        (0, 1),
        against="optax",
    ),
    Row(
        "smoothed_cross_entropy[soft]",
        lambda z, y: jaxreg.smoothed_cross_entropy(z, y, 0.1),
        smoothed,
        soft,
        (0,),
        gradient_budget=Budget(1.15, why="each row's peak takes a kernel of its own"),
        against="optax",
    ),
    Row(
        "smoothed_binary_cross_entropy",
        lambda z, y: jaxreg.smoothed_binary_cross_entropy(z, y, 0.1).mean(),
        lambda z, y: optax.sigmoid_binary_cross_entropy(z.astype("float32"), 0.9 * y + 0.05).mean(),
        binary,
        (0,),
        against="optax",
    ),
    Row("entropy", jaxreg.entropy, entropy, lambda: logits()[:1], (0,), Budget(mib=10)),
    Row("kl_divergence", jaxreg.kl_divergence, kl, pair, (0, 1), Budget(mib=20), against="optax"),
    linear("8,192 tokens", 8, 50_257, Budget(), Budget(1.5, 0.6, why=CHUNKS)),
    linear("16,384 tokens", 16, 50_257, Budget(), Budget(2, mib=eighth(16, 50_257), why=CHUNKS)),
    linear(
        "tokens split",
        64,
        32_000,
        Budget(),
        Budget(2, mib=eighth(16, 32_000), collectives=3, why=CHUNKS),
        mesh={"data": 4},
        specs=(jax.P("data"), jax.P("data"), jax.P()),
    ),
    Row(
        "token_statistics",
        lambda y, hidden, embedding, *other: jaxreg.token_statistics(
            hidden, embedding.T, y, reference=(other[0], other[1].T)
        ),
        statistics,
        head(16, 50_257, heads=2),
        (1, 2),
        Budget(mib=2 * eighth(16, 50_257)),
        Budget(1.4, mib=2 * eighth(16, 50_257), why=f"{CHUNKS}, and is made twice"),
    ),
]
