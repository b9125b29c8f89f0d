"""The dropout family, on the activations of a transformer and of a ResNet."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxreg
from benchmarks.accelerator.row import Budget, Row, integers, key, normal

RATE = 0.1
TOKENS, MAPS = (32, 1024, 768), (128, 56, 56, 64)
BLOCK = 7


def flax_dropout(*shared):
    layer = nn.Dropout(RATE, broadcast_dims=shared, deterministic=False)
    return lambda key, x: layer.apply({}, x, rng=key)


def classic_dropout(key, x):
    return jnp.where(jax.random.bernoulli(key, 1 - RATE, x.shape), x, 0)


def gaussian_dropout(key, x):
    return x * (1 + (RATE / (1 - RATE)) ** 0.5 * jax.random.normal(key, x.shape, x.dtype))


def gaussian_noise(key, x):
    return x + RATE * jax.random.normal(key, x.shape, x.dtype)


def alpha_dropout(key, x):
    saturation = -1.7580993408473766
    dropped = jnp.where(jax.random.bernoulli(key, 1 - RATE, x.shape), x, saturation)
    return (dropped - RATE * saturation) * ((1 - RATE) * (1 + RATE * saturation**2)) ** -0.5


def drop_block(key, x, rate=RATE):
    batch, height, width, channels = x.shape
    places = (batch, height - BLOCK + 1, width - BLOCK + 1, channels)
    seeds = jax.random.bernoulli(
        key, rate * height * width / (BLOCK**2 * places[1] * places[2]), places
    )
    dropped = nn.max_pool(seeds.astype(x.dtype), (BLOCK, BLOCK), padding=[(BLOCK - 1,) * 2] * 2)
    return jnp.where(dropped > 0, 0, x / (1 - rate)).astype(x.dtype)


def standout(key, x, logits):
    return jnp.where(jax.random.bernoulli(key, jax.nn.sigmoid(logits.astype(jnp.float32))), x, 0)


def embedding_dropout(key, table, ids):
    keep = jax.random.bernoulli(key, 1 - RATE, (len(table), 1))
    return jnp.where(keep[ids], table[ids] / (1 - RATE), 0)


def drop_connect(key, params):
    keys = jax.random.split(key, len(params))
    return [
        layer | {"kernel": flax_dropout()(key, layer["kernel"])}
        for key, layer in zip(keys, params, strict=True)
    ]


def neftune(key, x):
    return x + jax.random.uniform(key, x.shape, x.dtype, -1, 1) * (RATE / x[0].size ** 0.5)


def mixout(key, params, reference):
    changes = drop_connect(key, jax.tree.map(jnp.subtract, params, reference))
    return [
        layer | {"kernel": start["kernel"] + change["kernel"]}
        for layer, start, change in zip(params, reference, changes, strict=True)
    ]


def sampled(key, x):
    samples = jax.vmap(flax_dropout(), (0, None))(jax.random.split(key, 8), x).astype(jnp.float32)
    return samples.mean(0), samples.var(0)


def summary(logits):
    p = jax.nn.softmax(logits.astype(jnp.float32))
    total, each = (jax.scipy.special.entr(q).sum(-1) for q in (p.mean(0), p))
    return p.mean(0), p.var(0), total, total - each.mean(0)


def dense_layers():
    return [{"kernel": normal((2048, 2048)), "bias": normal((2048,))} for _ in range(4)]


def noise(name, peer, shape=TOKENS, **options):
    """A row for a function of a key, an array and a rate."""
    function = getattr(jaxreg, name.partition("[")[0])
    return Row(
        name,
        lambda key, x: function(key, x, RATE),
        peer,
        lambda: (key(), normal(shape)),
        wrt=(1,),
        **options,
    )


ROWS = [
    noise("dropout", flax_dropout(), against="Flax"),
    noise(
        "dropout[8 devices]",
        flax_dropout(),
        against="Flax",
        mesh={"data": 8},
        specs=(jax.P(), jax.P("data")),
        budget=Budget(collectives=0),
    ),
    noise("spatial_dropout", flax_dropout(1, 2), MAPS, against="Flax"),
    noise("variational_dropout", flax_dropout(1), against="Flax"),
    noise("drop_path", flax_dropout(1, 2), against="Flax"),
    noise("classic_dropout", classic_dropout),
    noise("gaussian_dropout", gaussian_dropout),
    noise("gaussian_noise", gaussian_noise),
    noise("alpha_dropout", alpha_dropout),
    noise("neftune", neftune),
    noise("drop_block", drop_block, MAPS, budget=Budget(kernels=12)),
    Row(
        "drop_block[traced rate]",
        jaxreg.drop_block,
        drop_block,
        lambda: (key(), normal(MAPS), jnp.float32(RATE)),
        budget=Budget(kernels=12),
    ),
    Row(
        "mixout",
        functools.partial(jaxreg.mixout, rate=RATE),
        mixout,
        lambda: (key(), dense_layers(), dense_layers()),
        wrt=(1,),
    ),
    Row(
        "ensemble.monte_carlo",
        lambda key, x: jaxreg.ensemble.monte_carlo(
            key, lambda key: jaxreg.dropout(key, x, RATE), 8, summarize="values"
        )[:2],
        sampled,
        lambda: (key(), normal((4096, 1000))),
    ),
    Row(
        "ensemble.uncertainty",
        lambda logits: tuple(jaxreg.ensemble.uncertainty(logits, "logits")),
        summary,
        lambda: (normal((16, 4096, 1000)),),
    ),
    Row(
        "standout",
        jaxreg.standout,
        standout,
        lambda: (key(), normal(TOKENS), normal(TOKENS, seed=2)),
        wrt=(1,),
    ),
    Row(
        "embedding_dropout",
        functools.partial(jaxreg.embedding_dropout, rate=RATE),
        embedding_dropout,
        lambda: (key(), normal((50_257, 768)), integers((32, 1024), 50_257)),
        wrt=(1,),
    ),
    Row(
        "drop_connect",
        functools.partial(jaxreg.drop_connect, rate=RATE),
        drop_connect,
        lambda: (key(), dense_layers()),
        wrt=(1,),
        against="Flax",
    ),
]
WITHOUT_ROWS = {"drop_path_rates": "makes one number for each layer"}
