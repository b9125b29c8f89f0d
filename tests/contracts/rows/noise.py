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


def mixout(key, x, rate, **flag):
    return jaxreg.mixout(key, x, x * x, rate, **flag)


def standout(key, x, alpha, **flag):
    return jaxreg.standout(key, x, x - 0.5, alpha=alpha, **flag)


def embedding(key, x, rate, **flag):
    return jaxreg.embedding_dropout(key, x, IDS, rate, **flag).reshape(6, -1)


def attention(key, x, rate, **flag):
    return jaxreg.dropout_attention(key, x, x, x, rate, is_causal=True, **flag)


ROWS = [
    noise("dropout", jaxreg.dropout, -6.8591),
    noise("classic_dropout", jaxreg.classic_dropout, -4.8014),
    noise("gaussian_dropout", jaxreg.gaussian_dropout, -2.8287),
    noise("gaussian_noise", jaxreg.gaussian_noise, -8.6765, bad_knobs=(-0.5,)),
    noise("alpha_dropout", jaxreg.alpha_dropout, -1.9189),
    noise("spatial_dropout", jaxreg.spatial_dropout, -1.2627),
    noise("variational_dropout", jaxreg.variational_dropout, -2.7565),
    noise("drop_connect", jaxreg.drop_connect, -4.5077),
    noise("neftune", jaxreg.neftune, -22.5319, knob=5.0, bad_knobs=(-0.5,)),
    noise("mixout", mixout, -4.2329),
    noise("drop_block", drop_block, -10.3566),
    noise("drop_path", jaxreg.drop_path, 4.8607, shape=(32, 2, 2, 4)),
    noise("drop_path[batch]", skip_branch, -10.7459, knob=0.6),
    noise("standout", standout, -3.2311, knob=4.0, bad_knobs=(np.inf,)),
    noise("embedding_dropout", embedding, 0.3227, knob=0.6, shape=(6, 4), spec=(None, "b")),
    noise("dropout_attention", attention, -1.8977, spec=("a", None, "b")),
    Row(
        "drop_path_rates",
        lambda key, x, rate: jnp.asarray(jaxreg.drop_path_rates(rate, 4)),
        knob=0.3,
        bad_knobs=(1.5,),
        exempt=dict.fromkeys((1, 3, 6, 7), "takes no array"),
    ),
]
