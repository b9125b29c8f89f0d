"""Optimizer steps and stopping updates, with their state donated as in a training loop."""

import functools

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


def steps(ours, theirs):
    for work, size in SIZES.items():
        a, b = training_step(ours, size), training_step(theirs, size)
        yield Race(work, {"jaxreg": a}, {"optax": b}, on_the_same_buffers(a, b))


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


def in_a_loss(penalty, formula):
    def by_hand(params):
        return 0.1 * sum(formula(layer["kernel"]) for layer in params.values())

    for work, size in SIZES.items():
        params = network(*size)
        ours, peer = (Entry(jax.value_and_grad(f), params) for f in (penalty(0.1), by_hand))
        yield Race(work, {"jaxreg": ours}, {"by hand": peer}, close(1e-4))


def operations():
    formulas = {
        jaxreg.l1: lambda w: jnp.abs(w).sum(),
        jaxreg.l2: lambda w: (w**2).sum() / 2,
        jaxreg.group_lasso: lambda w: optax.safe_norm(w, 0.0, axis=0).sum(),
    }
    for penalty, formula in formulas.items():
        yield f"`{penalty.__name__}` in a loss", functools.partial(in_a_loss, penalty, formula)
    mask, sgd = select.mask(select.weights), optax.sgd(1e-3, 0.9)
    pairs = {
        "`add_penalty`": (
            optax.chain(optim.add_penalty(jaxreg.l2(0.1)), sgd),
            optax.chain(optax.add_decayed_weights(0.1, mask), sgd),
        ),
        "`max_norm`": (
            optax.chain(sgd, optim.max_norm(30.0)),
            optax.chain(sgd, optax.masked(optax.stateless_with_tree_map(project), mask)),
        ),
    }
    for penalty in jaxreg.l1, jaxreg.elastic_net, jaxreg.group_lasso:
        ours = optim.proximal_adam(1e-4, penalty(1e-6))
        pairs[f"`proximal_adam` with `{penalty.__name__}`"] = ours, optax.adamw(1e-4)
    for name, pair in pairs.items():
        yield name, functools.partial(steps, *pair)
    yield "`Stopper.update`", stopping


OPERATIONS = dict(operations())
