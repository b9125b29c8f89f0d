import jax.numpy as jnp

import jaxreg
from tests.contracts.row import Row, not_numeric


def evaluate(stopper, x):
    state = stopper.init(x)
    for index, (metric, train_metric) in enumerate([(1.0, 0.8), (0.8, 0.4), (0.1, 0.1)]):
        state = stopper.update(state, metric, x * (index + 1), train_metric=train_metric)
    return state


def row(name, make, knob=None):
    def call(key, x, knob):
        state = evaluate(make(knob), x)
        return state.best_params, state.best_step, state.step

    def state():
        return evaluate(make(knob), jnp.ones(2))

    return Row(name, call, shape=(4, 6), knob=knob, bad_knobs=(-1.0,), state=state)


ROWS = [
    row("early_stopping", lambda knob: jaxreg.early_stopping(1, min_delta=knob), 0.3),
    row("stop_after", lambda _: jaxreg.stop_after(2)),
    row("stop_when_converged", jaxreg.stop_when_converged, 0.3),
    row("stop_when_diverging", jaxreg.stop_when_diverging, 0.3),
    row("retraining", lambda _: jaxreg.retraining(evaluate(jaxreg.stop_after(2), 0.0))),
    not_numeric("Stopper", "held by the row of each rule"),
    not_numeric(
        "StoppingState",
        "held by the row of each rule",
        lambda: (jaxreg.early_stopping(2) | jaxreg.stop_after(3)).init({"w": jnp.ones(2)}),
    ),
]
