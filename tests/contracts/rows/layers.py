"""Each layer is built, run and thrown away within the call, in both of Flax's APIs."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from jaxreg import linen as L
from jaxreg import nnx as N
from tests.contracts.row import Row
from tests.contracts.rows.noise import IDS, noise
from tests.contracts.rows.normalization import norm


def wave(key, shape, dtype=jnp.float32):
    """An initializer that costs nothing to compile."""
    return jnp.asarray(np.sin(np.arange(np.prod(shape))).reshape(shape), dtype)


def signs(key, shape, dtype=jnp.float32):
    """A kernel that rounds nothing, so that Standout's logits are the same in every dtype."""
    return jnp.asarray(np.diag([1, -1, 2, -0.5])[::-1], dtype)


def inits(x, kernel_init=wave):
    return {"kernel_init": kernel_init, "param_dtype": x.dtype}


def linen(build, *inputs):
    def call(key, x, knob, **flag):
        flag = flag or {"deterministic": False}
        layer, arguments = build(x, knob), inputs or (x,)
        return layer.init_with_output({"params": key, "dropout": key}, *arguments, **flag)[0]

    return call


def linen_applied(build):
    """For a layer that acts differently while it is initialized."""

    def call(key, x, knob, **flag):
        layer, options = build(x, knob), {"deterministic": False}
        if isinstance(layer, nn.BatchNorm | nn.GroupNorm):
            options = {"use_running_average": False}
        variables = layer.init(jax.random.key(0), x, **options)
        return layer.apply(
            variables, x, rngs={"dropout": key}, mutable="batch_stats", **options | flag
        )

    return call


def nnx_(build, *inputs):
    def call(key, x, knob, **flag):
        layer = build(x, knob, nnx.Rngs(key))
        return layer(*(inputs or (x,)), **flag), nnx.state(layer, nnx.BatchStat)

    return call


def plain(name, goldens, arguments=(), **options):
    return [
        noise(
            f"linen.{name}",
            linen(lambda x, r: getattr(L, name)(r, *arguments)),
            goldens[0],
            **options,
        ),
        noise(
            f"nnx.{name}",
            nnx_(lambda x, r, rngs: getattr(N, name)(r, *arguments, rngs=rngs)),
            goldens[1],
            **options,
        ),
    ]


def embedding(name, goldens):
    options = {"knob": 0.6, "shape": (6, 4), "spec": (None, "b"), "keeps_sharding": False}
    return [
        noise(
            f"linen.{name}",
            linen(
                lambda x, r: getattr(L, name)(
                    6, 4, rate=r, embedding_init=lambda *_: jnp.asarray(x)
                ),
                IDS,
            ),
            goldens[0],
            **options,
        ),
        noise(
            f"nnx.{name}",
            nnx_(
                lambda x, r, rngs: getattr(N, name)(
                    6, 4, rate=r, embedding_init=lambda *_: jnp.asarray(x), rngs=rngs
                ),
                IDS,
            ),
            goldens[1],
            **options,
        ),
    ]


def attention(function):
    return lambda key, x, rate, **flag: function(
        x, x, x, dropout_rng=key, dropout_rate=rate, **flag
    )


def linen_rnn(key, x, rate, **flag):
    layer = L.VariationalRNN(
        nn.SimpleCell(4, recurrent_kernel_init=wave, **inits(x)),
        input_rate=rate,
        recurrent_rate=rate,
    )
    variables = layer.init(jax.random.key(0), x, initial_carry=x[:, 0], deterministic=True)
    return layer.apply(
        variables, x, initial_carry=x[:, 0], rng=key, **flag or {"deterministic": False}
    )


def nnx_rnn(key, x, rate, **flag):
    cell = nnx.SimpleCell(
        4, 4, recurrent_kernel_init=wave, dtype=x.dtype, rngs=nnx.Rngs(0), **inits(x)
    )
    return N.VariationalRNN(cell, input_rate=rate, recurrent_rate=rate)(
        x, initial_carry=x[:, 0], rngs=key, **flag
    )


def linen_mc(key, x, rate):
    return L.mc_dropout(key, L.Dropout(rate, deterministic=True), {}, x, num_samples=2).swapaxes(
        0, 1
    )


def nnx_mc(key, x, rate):
    model = N.Dropout(rate, deterministic=True, rngs=nnx.Rngs(0))
    return N.mc_dropout(key, model, x, num_samples=2).swapaxes(0, 1)


def linen_state():
    x = Row("").input()
    model = nn.Sequential(
        [L.BatchNorm(False), L.GroupNorm(2, track_stats=True, use_running_average=False)]
    )
    return model.apply(model.init(jax.random.key(0), x), x, mutable=True)[1]


def nnx_state():
    rngs = nnx.Rngs(0)
    model = nnx.Dict(
        batch=N.BatchNorm(4, rngs=rngs), group=N.GroupNorm(4, 2, track_stats=True, rngs=rngs)
    )
    model.group(model.batch(Row("").input()))
    return nnx.to_pure_dict(nnx.state(model))


def linen_params():
    """The variables that our layers add to Flax's."""
    gated = L.Standout(nn.Dense(2), gate=nn.Dense(2), deterministic=True)
    dropped = L.DropConnect(nn.Dense(2), 0.5, deterministic=True)
    model = nn.Sequential([L.TiedEmbedding(6, 2), gated, dropped])
    return model.init(jax.random.key(0), IDS)


def nnx_params():
    """The same in NNX, with the layers' RNG streams as raw keys."""
    rngs = nnx.Rngs(0)
    dense = functools.partial(nnx.Linear, 2, 2, rngs=rngs)
    model = nnx.Dict(
        tied=N.TiedEmbedding(6, 2, rate=0.5, rngs=rngs),
        gated=N.Standout(dense(), gate=dense(), rngs=rngs),
        dropped=N.DropConnect(dense(), 0.5, rngs=rngs),
        recurrent=N.VariationalRNN(nnx.SimpleCell(2, 2, rngs=rngs), rngs=rngs),
        block=N.DropBlock(0.5, rngs=rngs),
    )
    keys, others = nnx.state(model, nnx.RngKey, ...)
    return nnx.to_pure_dict(nnx.merge_state(jax.tree.map(jax.random.key_data, keys), others))


def linear(x, rngs, *init):
    return nnx.Linear(4, 4, use_bias=False, rngs=rngs, **inits(x, *init))


def dense(x, *init):
    return nn.Dense(4, use_bias=False, **inits(x, *init))


BY_ROWS = {"spec": ("a",)}
STANDOUT = {"knob": 4.0, "bad_knobs": (np.inf,), **BY_ROWS}
STANDOUT |= {"narrow": ("tanh",)}  # The activation is the user's.
RNN = {"shape": (4, 3, 4), "exempt": {3: "Flax's cells need rank promotion"}, **BY_ROWS}
ROWS = [
    *plain("Dropout", (-1.2237, -7.3410)),
    *plain("GaussianDropout", (-10.5476, -8.8430)),
    *plain("GaussianNoise", (-6.7860, -7.7881), bad_knobs=(-0.5,)),
    *plain("AlphaDropout", (0.3470, -12.9582)),
    *plain("SpatialDropout", (1.0949, -3.7013)),
    *plain("VariationalDropout", (-4.8119, -5.0246)),
    *plain("NEFTune", (-4.5982, 22.5877), knob=5.0, bad_knobs=(-0.5,)),
    *plain("DropBlock", (-1.9908, -7.8151), (3,)),
    *plain("DropPath", (-1.5412, -10.4214), shape=(32, 2, 2, 4)),
    *embedding("EmbeddingDropout", (-0.7353, -2.4258)),
    *embedding("TiedEmbedding", (-0.7353, -2.4258)),
    noise(
        "linen.Standout",
        linen(lambda x, a: L.Standout(dense(x, signs), jnp.tanh, alpha=a)),
        -2.8990,
        state=linen_params,
        **STANDOUT,
    ),
    noise(
        "nnx.Standout",
        nnx_(lambda x, a, rngs: N.Standout(linear(x, rngs, signs), jnp.tanh, alpha=a, rngs=rngs)),
        -5.3490,
        state=nnx_params,
        **STANDOUT,
    ),
    noise(
        "linen.DropConnect",
        linen_applied(lambda x, r: L.DropConnect(dense(x), r)),
        10.5397,
        **BY_ROWS,
    ),
    noise(
        "nnx.DropConnect",
        nnx_(lambda x, r, rngs: N.DropConnect(linear(x, rngs), r, rngs=rngs)),
        11.8129,
        **BY_ROWS,
    ),
    noise("linen.VariationalRNN", linen_rnn, 2.2649, **RNN),
    noise("nnx.VariationalRNN", nnx_rnn, 2.2649, **RNN),
    noise("linen.attention_fn", attention(L.attention_fn), -0.6683, spec=("a", None, "b")),
    noise("nnx.attention_fn", attention(N.attention_fn), -0.6683, spec=("a", None, "b")),
    noise("linen.mc_dropout", linen_mc, -24.0544, flag=None, **BY_ROWS),
    noise("nnx.mc_dropout", nnx_mc, -11.4870, flag=None, **BY_ROWS),
    norm(
        "linen.BatchNorm",
        linen_applied(lambda x, m: L.BatchNorm(momentum=m, dtype=x.dtype)),
        collectives=2,
        state=linen_state,
    ),
    norm(
        "linen.GroupNorm",
        linen_applied(lambda x, m: L.GroupNorm(2, momentum=m, track_stats=True, dtype=x.dtype)),
    ),
    norm(
        "nnx.BatchNorm",
        nnx_(lambda x, m, rngs: N.BatchNorm(4, momentum=m, dtype=x.dtype, rngs=rngs)),
        collectives=2,
        state=nnx_state,
        **BY_ROWS,
    ),
    norm(
        "nnx.GroupNorm",
        nnx_(
            lambda x, m, rngs: N.GroupNorm(
                4, 2, momentum=m, track_stats=True, dtype=x.dtype, rngs=rngs
            )
        ),
        **BY_ROWS,
    ),
]
