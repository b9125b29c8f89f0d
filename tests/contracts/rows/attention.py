import jax.numpy as jnp

import jaxreg
from tests.contracts.row import Row


def tiled(key, x, rate, **flag):
    """The keys are many enough for a loop over tiles."""
    keys = jnp.concatenate([x, 1 - x], 1)
    return jaxreg.dropout_attention(key, x[:, :70], keys, keys, rate, **flag)


ROWS = [
    Row(
        "dropout_attention[tiled]",
        tiled,
        shape=(2, 600, 2, 2),
        knob=0.3,
        bad_knobs=(1.5,),
        flag="deterministic",
        golden=0.2840,
        spec=("a", None, "b"),
    )
]
