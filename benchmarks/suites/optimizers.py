"""Optimizer steps and stopping updates, with their state donated as in a training loop."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from benchmarks.harness import Entry, Race, close
from jaxreg import optim, select

SIZES = {"200 leaves, 1.6M values": (100, 128), "16 leaves, 8M values": (8, 1024)}


def network(layers, width, seed=0):
    rng = np.random.default_rng(seed)
    shapes = {"kernel": (width, width), "bias": (width,)}
    return {
        f"layer_{index}": {
            name: jnp.asarray(rng.standard_normal(shape, np.float32))
            for name, shape in shapes.items()
        }
        for index in range(layers)
    }


def training_step(tx, size):
    params = network(*size)
    state, structure = jax.tree.flatten(tx.init(params))

    def step(params, state, grads):
        updates, state = tx.update(grads, structure.unflatten(state), params)
        return optax.apply_updates(params, updates), jax.tree.leaves(state)

    return Entry(step, params, state, network(*size, seed=1), donate=(0, 1))


def on_the_same_buffers(ours, theirs):
    """An `agree` after which both steps update one set of arrays.

    Where the allocator puts hundreds of small arrays can change a step's time by half.
    """

    def agree(result, reference):
        close(1e-3)(result[0], reference[0])
        if theirs.compile_seconds is not None:
            theirs.arguments = ours.arguments

    return agree


def steps():
    for work, size in SIZES.items():
        mask, sgd = select.mask(select.weights), optax.sgd(1e-3, 0.9)
        pairs = {
            "add_penalty": (
                optax.chain(optim.add_penalty(jaxreg.l2(0.1)), sgd),
                optax.chain(optax.add_decayed_weights(0.1, mask), sgd),
            ),
            "max_norm": (
                optax.chain(sgd, optim.max_norm(30.0)),
                optax.chain(sgd, optax.masked(optax.stateless_with_tree_map(project), mask)),
            ),
            **{
                f"proximal_adam, {name}": (
                    optim.proximal_adam(1e-4, getattr(jaxreg, name)(1e-6)),
                    optax.adamw(1e-4),
                )
                for name in ("l1", "elastic_net", "group_lasso")
            },
        }
        for name, pair in pairs.items():
            ours, theirs = (training_step(tx, size) for tx in pair)
            agree = on_the_same_buffers(ours, theirs)
            yield Race(f"{name}, {work}", {"jaxreg": ours}, {"optax": theirs}, agree)


def project(change, w):
    moved = w + change
    return moved * jnp.minimum(30.0 / jnp.linalg.norm(moved, axis=0), 1) - w


def stopping():
    stopper = jaxreg.early_stopping(10**9)
    for work, size in SIZES.items():
        params = network(*size)
        for outcome, change in {"improves": -1.0, "does not improve": 1.0}.items():

            def update(state, params, change):
                return (stopper.update(state, state.best_metric + change, params),)

            def state(params=params):
                return stopper.update(stopper.init(params), 0.0, params)

            arguments = params, jnp.float32(change)
            ours = {
                "donated": Entry(update, state(), *arguments, donate=(0,)),
                "not donated": Entry(update, state(), *arguments),
            }
            floor = Entry(lambda params: jax.tree.map(jnp.copy, params), params)
            yield Race(f"{outcome}, {work}", ours, {}, agree=same_snapshot, floor=floor)


def same_snapshot(result, reference):
    close(0)(result[0].best_params, reference[0].best_params)


def in_a_loss():
    by_hand = {
        "l1": lambda w: jnp.abs(w).sum(),
        "l2": lambda w: (w**2).sum() / 2,
        "group_lasso": lambda w: optax.safe_norm(w, 0.0, axis=0).sum(),
    }
    for work, size in SIZES.items():
        params = network(*size)
        for name, f in by_hand.items():

            def theirs(params, f=f):
                return 0.1 * sum(f(layer["kernel"]) for layer in params.values())

            ours, peer = (
                Entry(jax.value_and_grad(g), params) for g in (getattr(jaxreg, name)(0.1), theirs)
            )
            yield Race(f"{name}, {work}", {"jaxreg": ours}, {"by hand": peer}, close(1e-4))


TABLES = {"steps": steps, "loss": in_a_loss, "stopping": stopping}
