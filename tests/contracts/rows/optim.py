import jax.numpy as jnp
import optax

import jaxreg
from jaxreg import optim
from tests.contracts.row import Row


def row(name, make, **options):
    def call(key, x, knob):
        tx = make(knob)
        return tx.update(x * x - 0.5, tx.init(x), x)[0]

    def state():
        return optax.chain(optax.adam(0.1), make(0.3)).init(jnp.ones((4, 6)))

    return Row(f"optim.{name}", call, (4, 6), 0.3, (-1.0,), state=state, **options)


def penalty(strength):
    tie = jaxreg.tie(optax.linear_schedule(0.1, 0.0, 5), jnp.ones((4, 6), jnp.float32))
    return jaxreg.elastic_net(strength) + tie


def layerwise(key, x, decay):
    return optim.layerwise_decay(decay).update({"h": x}, optax.EmptyState())[0]


LAYERWISE = optim.layerwise_decay(0.3)
ROWS = [
    row("add_penalty", lambda knob: optim.add_penalty(penalty(knob))),
    row("proximal_sgd", lambda knob: optim.proximal_sgd(knob, penalty(0.1), 0.9, nesterov=True)),
    row("proximal_adam", lambda knob: optim.proximal_adam(0.1, penalty(knob))),
    row(
        "proximal_adam[groups]",
        lambda knob: optim.proximal_adam(knob, jaxreg.group_lasso(0.2)),
        spec=(None, "a"),
    ),
    row("max_norm", optim.max_norm, spec=(None, "a")),
    Row(
        "optim.layerwise_decay",
        layerwise,
        (4, 6, 6),
        0.3,
        (-1.0, 1.5),
        state=lambda: optax.chain(optax.adam(0.1), LAYERWISE).init({"h": jnp.ones((2, 2, 2))}),
    ),
]
