import jax.numpy as jnp

import jaxreg
from tests.contracts.row import Row, not_numeric

MAKERS = {
    "l1": jaxreg.l1,
    "l2": jaxreg.l2,
    "elastic_net": jaxreg.elastic_net,
    "group_lasso": jaxreg.group_lasso,
    "tie": lambda strength: jaxreg.tie(strength, jnp.full((4, 6), 0.25, jnp.float32)),
}
COMMON = {"shape": (4, 6), "knob": 0.3, "bad_knobs": (-1.0, float("inf"))}

ROWS = [
    *(
        Row(
            name,
            lambda key, x, knob, make=make: make(knob)(x),
            **COMMON,
            keeps_sharding=False,
            collectives=2,
            widens=True,
        )
        for name, make in MAKERS.items()
    ),
    Row(
        "Penalty[prox]",
        lambda key, x, knob: sum(make(0.1) for make in MAKERS.values()).prox(x, knob),
        **COMMON,
        spec=(None, "a"),
    ),
    Row(
        "sparsity",
        lambda key, x, _: jaxreg.sparsity(x * (x > 0.5).astype(x.dtype)).fraction,
        keeps_sharding=False,
        collectives=None,
        exempt={3: "counts, whatever the dtype"},
    ),
    not_numeric("Sparsity", "the result of sparsity"),
    not_numeric("Penalty", "its value is held by the row of each penalty"),
]
