import chex
import jax
import numpy as np
import optax


def train(tx, loss, params, steps):
    """The parameters after full-batch training, as NumPy arrays unless they are traced."""

    def step(carry, _):
        params, state = carry
        updates, state = tx.update(jax.grad(loss)(params), state, params)
        return (optax.apply_updates(params, updates), state), None

    run = jax.jit(lambda p: jax.lax.scan(step, (p, tx.init(p)), length=steps)[0][0])
    return jax.tree.map(
        lambda w: w if isinstance(w, jax.core.Tracer) else np.asarray(w), run(params)
    )


def assert_train_alike(ours, theirs, loss, params, steps, their_loss=None):
    """Trains a copy of the parameters with each transformation, in one compiled loop."""
    tx = optax.GradientTransformation(
        lambda p: (ours.init(p[0]), theirs.init(p[1])),
        lambda g, s, p: tuple(
            zip(ours.update(g[0], s[0], p[0]), theirs.update(g[1], s[1], p[1]), strict=True)
        ),
    )
    both = train(tx, lambda p: loss(p[0]) + (their_loss or loss)(p[1]), (params, params), steps)
    chex.assert_trees_all_close(*both, atol=1e-5)
