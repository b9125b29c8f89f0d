import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from jaxreg._core import bits
from tests.contracts.row import Row

IDS = np.array([[1, 3, 1], [0, 2, 5]])


def noise(name, call, golden, **options):
    defaults = {
        "knob": 0.3,
        "bad_knobs": (-0.5, 1.5),
        "flag": "deterministic",
        "spec": ("a", None, None, "b"),
    }
    return Row(name, call, golden=golden, **defaults | options)


def drop_block(key, x, rate, **flag):
    return jaxreg.drop_block(key, x, rate, block_size=(3, 2), **flag)


def skip_branch(key, x, rate, **flag):
    def one(key):
        return jaxreg.drop_path(key, x, rate, mode="batch", branch=jnp.sin, **flag)

    return jnp.concatenate(list(jax.lax.map(one, bits.split(key, 6))), 1)


def standout(key, x, alpha, **flag):
    return jaxreg.standout(key, x, x - 0.5, alpha=alpha, **flag)


def embedding(key, x, rate, **flag):
    return jaxreg.embedding_dropout(key, x, IDS, rate, **flag).reshape(6, -1)


def attention(key, x, rate, **flag):
    return jaxreg.dropout_attention(key, x, x, x, rate, is_causal=True, **flag)


ROWS = [
    noise("dropout", jaxreg.dropout, 1.6307),
    noise("classic_dropout", jaxreg.classic_dropout, 1.1415),
    noise("gaussian_dropout", jaxreg.gaussian_dropout, -6.7430),
    noise("gaussian_noise", jaxreg.gaussian_noise, -6.4027, bad_knobs=(-0.5,)),
    noise("alpha_dropout", jaxreg.alpha_dropout, 11.3690),
    noise("spatial_dropout", jaxreg.spatial_dropout, -8.7514),
    noise("variational_dropout", jaxreg.variational_dropout, -9.9064),
    noise("drop_connect", jaxreg.drop_connect, 7.9456),
    noise("drop_block", drop_block, 5.3319),
    noise("drop_path", jaxreg.drop_path, -0.4150, shape=(32, 2, 2, 4)),
    noise("drop_path[batch]", skip_branch, -20.8818, knob=0.6),
    noise("standout", standout, -0.0844, knob=4.0, bad_knobs=(np.inf,)),
    noise("embedding_dropout", embedding, -0.0602, knob=0.6, shape=(6, 4), spec=(None, "b")),
    noise("dropout_attention", attention, -1.4916, spec=("a", None, "b")),
    Row(
        "drop_path_rates",
        lambda key, x, rate: jnp.asarray(jaxreg.drop_path_rates(rate, 4)),
        knob=0.3,
        bad_knobs=(1.5,),
        exempt=dict.fromkeys((1, 3, 6, 7), "takes no array"),
    ),
]
