"""The dropout family, against its peers or the plain `jax.random` version."""

import functools
import os

os.environ["KERAS_BACKEND"] = "jax"

import flax.linen as nn
import jax
import jax.numpy as jnp
import keras
import numpy as np
import timm.layers
import torchvision
from flax import nnx

import jaxreg
from benchmarks import layers
from benchmarks.harness import Race
from benchmarks.layers import FAST_KEY, KEY
from jaxreg import linen as L
from jaxreg import nnx as N

RATE = 0.1
MAPS = [(32, 14, 14, 32), (32, 56, 56, 64)]
SEQUENCES = [(32, 35, 200), (32, 256, 768)]


def cases(shapes):
    """Float32 forward and with the gradient, and bfloat16 with the gradient."""
    return (case for case in layers.cases(shapes) if "bfloat16 forward" not in case[0])


def from_keras(layer, x, gradient):
    def forward(_, seeds, x):
        return layer.stateless_call([], seeds, x, training=True)

    return layers.passes(forward, (), [v.value for v in layer.non_trainable_variables], x, gradient)


def plain(f, x, gradient):
    """The snippet that a user would write, with the default key and with the fastest."""
    return {
        "jax.random": layers.function(f, x, gradient),
        "jax.random, Philox": layers.function(f, x, gradient, FAST_KEY),
    }


def masked(shape):
    def f(key, x):
        return jnp.where(jax.random.bernoulli(key, 1 - RATE, shape(x.shape)), x / (1 - RATE), 0)

    return f


def classic(key, x):
    return jnp.where(jax.random.bernoulli(key, 1 - RATE, x.shape), x, 0)


def alpha(key, x):
    limit = -1.7580993408473766
    dropped = jnp.where(jax.random.bernoulli(key, 1 - RATE, x.shape), x, limit)
    return (dropped - RATE * limit) * ((1 - RATE) * (1 + RATE * limit**2)) ** -0.5


def added(key, x):
    return x + (RATE * jax.random.normal(key, x.shape)).astype(x.dtype)


def multiplied(key, x):
    return x * (1 + (RATE / (1 - RATE)) ** 0.5 * jax.random.normal(key, x.shape)).astype(x.dtype)


def blocks(key, x):
    """The paper's estimate of the seed rate, and its scale over the batch."""
    batch, height, width, channels = x.shape
    places = batch, height - 6, width - 6, channels
    seeds = jax.random.bernoulli(key, RATE * height * width / (49 * places[1] * places[2]), places)
    keep = 1 - nn.max_pool(seeds.astype("float32"), (7, 7), padding=((6, 6), (6, 6)))
    return (x * keep / keep.mean()).astype(x.dtype)


def flax_peers(x, gradient):
    layer = nn.Dropout(RATE, deterministic=False)
    return {
        "Flax": layers.linen(layer, x, gradient),
        "Flax, Philox": layers.linen(layer, x, gradient, FAST_KEY),
    }


def uniform(key, x):
    return x + (RATE / x[0].size ** 0.5 * jax.random.uniform(key, x.shape, minval=-1)).astype(
        x.dtype
    )


def block_peers(x, gradient):
    def vision(x):
        return torchvision.ops.drop_block2d(x, RATE, 7)

    return {"torchvision": layers.eager_torch(vision, x, gradient)}


def path_peers(x, gradient):
    return {
        "timm": layers.eager_torch(timm.layers.DropPath(RATE), x, gradient, channels_first=False)
    }


def keras_peers(name):
    def peers(x, gradient):
        return {
            "Keras": from_keras(getattr(keras.layers, name)(RATE, dtype=str(x.dtype)), x, gradient)
        }

    return peers


def no_peers(x, gradient):
    return {}


FAMILY = {
    # function: layer, its options, shapes, plain version, peers
    "dropout": ("Dropout", {}, SEQUENCES, None, flax_peers),
    "neftune": ("NEFTune", {}, SEQUENCES, uniform, no_peers),
    "classic_dropout": ("Dropout", {"classic": True}, SEQUENCES, classic, no_peers),
    "gaussian_dropout": (
        "GaussianDropout",
        {},
        SEQUENCES,
        multiplied,
        keras_peers("GaussianDropout"),
    ),
    "gaussian_noise": ("GaussianNoise", {}, SEQUENCES, added, keras_peers("GaussianNoise")),
    "alpha_dropout": ("AlphaDropout", {}, SEQUENCES, alpha, keras_peers("AlphaDropout")),
    "spatial_dropout": (
        "SpatialDropout",
        {},
        MAPS,
        masked(lambda s: (s[0], 1, 1, s[3])),
        keras_peers("SpatialDropout2D"),
    ),
    "variational_dropout": (
        "VariationalDropout",
        {},
        SEQUENCES,
        masked(lambda s: (s[0], 1, s[2])),
        keras_peers("SpatialDropout1D"),
    ),
    "drop_path": ("DropPath", {}, SEQUENCES, masked(lambda s: (s[0], 1, 1)), path_peers),
    "drop_block": ("DropBlock", {}, MAPS, blocks, block_peers),
}


def three(function, linen_layer, nnx_layer, x, gradient, **kwargs):
    return {
        "function": layers.function(function, x, gradient),
        "Linen": layers.linen(linen_layer, x, gradient, **kwargs),
        "NNX": layers.nnx_(nnx_layer, x, gradient, **kwargs),
    }


def elementwise(name, shapes=None):
    layer, options, usual, snippet, peers = FAMILY[name]
    for work, x, gradient in cases(shapes or usual):
        yield Race(
            work,
            ours=three(
                lambda key, x: getattr(jaxreg, name)(key, x, RATE),
                getattr(L, layer)(RATE, deterministic=False, **options),
                getattr(N, layer)(RATE, rngs=nnx.Rngs(0), **options),
                x,
                gradient,
            ),
            peers=peers(x, gradient) | (plain(snippet, x, gradient) if snippet else {}),
            floor=layers.copying(x, gradient),
            # Stochastic depth makes only 32 draws.
            agree=layers.same_noise(0.3 if name == "drop_path" else 0.05),
            seconds_each=0.1,
        )


def standout(shapes=SEQUENCES):
    def snippet(key, x):
        return jnp.where(
            jax.random.bernoulli(key, jax.nn.sigmoid(x.astype("float32"))), nn.relu(x), 0
        )

    def identity(x):
        return x

    for work, x, gradient in cases(shapes):
        yield Race(
            work,
            ours=three(
                lambda key, x: jaxreg.standout(key, nn.relu(x), x),
                L.Standout(identity, deterministic=False),
                N.Standout(identity, rngs=nnx.Rngs(0)),
                x,
                gradient,
            ),
            peers=plain(snippet, x, gradient),
            floor=layers.copying(x, gradient),
            agree=layers.same_noise(),
            seconds_each=0.1,
        )


def drop_connect(widths=(256, 2048)):
    for width in widths:
        x, kernel = layers.normal((32, width)), layers.normal((width, width), seed=2) / width**0.5

        def timed(drop, gradient, key=KEY, x=x, kernel=kernel):
            return layers.passes(lambda w, key, x: (x @ drop(key, w), ()), kernel, key, x, gradient)

        for gradient in (False, True):
            dense, linear = (
                nn.Dense(width, use_bias=False),
                nnx.Linear(width, width, use_bias=False, rngs=nnx.Rngs(0)),
            )
            yield Race(
                f"dense layer of {width}, batch 32, {'gradient' if gradient else 'forward'}",
                ours={
                    "function": timed(lambda key, w: jaxreg.drop_connect(key, w, RATE), gradient),
                    "Linen": layers.linen(
                        L.DropConnect(dense, RATE, deterministic=False), x, gradient
                    ),
                    "NNX": layers.nnx_(N.DropConnect(linear, RATE, rngs=nnx.Rngs(0)), x, gradient),
                },
                peers={
                    "jax.random": timed(masked(tuple), gradient),
                    "jax.random, Philox": timed(masked(tuple), gradient, FAST_KEY),
                },
                floor=timed(lambda _, w: w, gradient),
                agree=layers.same_noise(),
            )


def mixout(widths=(256, 2048)):
    def snippet(key, x):
        return x[1] + masked(tuple)(key, x[0] - x[1])

    def ours(key, x):
        return jaxreg.mixout(key, {"kernel": x[0]}, {"kernel": x[1]}, RATE)["kernel"]

    for width in widths:
        x = [layers.normal((width, width), seed=seed) for seed in (2, 3)]
        for gradient in (False, True):
            yield Race(
                f"a kernel of {width}, {'gradient' if gradient else 'forward'}",
                ours={"function": layers.function(ours, x, gradient)},
                peers=plain(snippet, x, gradient),
                floor=layers.function(lambda _, x: x[0] - x[1], x, gradient),
                agree=layers.same_noise(),
                seconds_each=0.1,
            )


def embedding(sizes=((4096, 10_000), (4096, 1_000_000))):
    for tokens, words in sizes:
        ids = jnp.asarray(np.random.default_rng(0).integers(words, size=tokens))
        table = layers.normal((words, 64))
        options = {"rate": RATE, "embedding_init": lambda *_, table=table: table}

        def timed(look_up, key=KEY, table=table, ids=ids):
            return layers.passes(
                lambda table, key, ids: (look_up(key, table, ids), ()), table, key, ids, False
            )

        def snippet(key, table, ids):
            return masked(lambda s: (s[0], 1))(key, table)[ids]

        yield Race(
            f"{tokens} tokens of {words:,} words, forward",
            ours={
                "function": timed(lambda *args: jaxreg.embedding_dropout(*args, RATE)),
                "Linen": layers.linen(
                    L.EmbeddingDropout(words, 64, deterministic=False, **options), ids, False
                ),
                "NNX": layers.nnx_(
                    N.EmbeddingDropout(words, 64, rngs=nnx.Rngs(0), **options), ids, False
                ),
            },
            peers={"jax.random": timed(snippet), "jax.random, Philox": timed(snippet, FAST_KEY)},
            floor=timed(lambda _, table, ids: table[ids]),
            agree=layers.same_noise(),
        )


def recurrent(shapes=((16, 35, 64), (32, 70, 256))):
    rates = {"input_rate": RATE, "recurrent_rate": RATE, "output_rate": RATE}
    for shape in shapes:
        x, width = layers.normal(shape), shape[-1]
        cell = functools.partial(nnx.OptimizedLSTMCell, width, width, rngs=nnx.Rngs(0))
        for gradient in (False, True):
            yield Race(
                f"LSTM on {'×'.join(map(str, shape))}, {'gradient' if gradient else 'forward'}",  # noqa: RUF001
                ours={
                    "Linen": layers.linen(
                        L.VariationalRNN(nn.OptimizedLSTMCell(width), deterministic=False, **rates),
                        x,
                        gradient,
                    ),
                    "NNX": layers.nnx_(
                        N.VariationalRNN(cell(), rngs=nnx.Rngs(0), **rates), x, gradient
                    ),
                },
                peers={},
                others={"NNX, no dropout": layers.nnx_(nnx.RNN(cell()), x, gradient)},
                floor=layers.linen(nn.RNN(nn.OptimizedLSTMCell(width)), x, gradient),
                agree=layers.same_noise(0.25),
            )


def monte_carlo(sizes=((32, 16), (1024, 128))):
    def model(dropout, **flag):
        return nn.Sequential([nn.Dense(256), nn.relu, dropout(0.5, **flag), nn.Dense(10)])

    for rows, samples in sizes:
        x = layers.normal((rows, 64))
        variables = model(nn.Dropout, deterministic=True).init(KEY, x)
        twin = nnx.Sequential(
            nnx.Linear(64, 256, rngs=nnx.Rngs(0)),
            nnx.relu,
            N.Dropout(0.5, rngs=nnx.Rngs(0)),
            nnx.Linear(256, 10, rngs=nnx.Rngs(1)),
        )
        ours, flax = model(L.Dropout, deterministic=False), model(nn.Dropout, deterministic=False)

        def apply(model, key, x, variables=variables):
            return model.apply(variables, x, rngs={"dropout": key})

        def snippet(key, x, samples=samples, flax=flax):
            return jax.vmap(lambda key: apply(flax, key, x))(jax.random.split(key, samples))

        sampling = {"num_samples": samples}
        yield Race(
            f"{samples} samples of {rows} rows",
            ours={
                "function": layers.function(
                    lambda key, x, ours=ours, n=samples: jaxreg.ensemble.monte_carlo(
                        key, functools.partial(apply, ours, x=x), n
                    ),
                    x,
                    False,
                ),
                "Linen": layers.function(
                    lambda key, x, args=(ours, variables), kw=sampling: L.mc_dropout(
                        key, *args, x, **kw
                    ),
                    x,
                    False,
                ),
                "NNX": layers.function(
                    lambda key, x, twin=twin, kw=sampling: N.mc_dropout(key, twin, x, **kw),
                    x,
                    False,
                ),
            },
            peers=plain(snippet, x, False),
            agree=layers.same_noise(0.25),
        )


OPERATIONS = {f"`{name}`": functools.partial(elementwise, name) for name in FAMILY} | {
    "`standout`": standout,
    "`drop_connect`": drop_connect,
    "`mixout`": mixout,
    "`embedding_dropout`": embedding,
    "`VariationalRNN`": recurrent,
    "`mc_dropout`": monte_carlo,
}
