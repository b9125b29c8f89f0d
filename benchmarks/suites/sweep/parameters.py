"""Penalties, optimizers, stopping, scalers and model selection."""

from functools import partial

import jax
import jax.numpy as jnp
import optax

import jaxreg
from benchmarks import layers
from benchmarks.suites.optimizers import network
from benchmarks.suites.sweep.row import of_function, size
from jaxreg import augment, ensemble, optim, select, validation


def kernels(f):
    return lambda _, params: 0.1 * sum(f(layer["kernel"]) for layer in params.values())


def on_kernels(f):
    return lambda _, params: {
        name: layer | {"kernel": f(layer["kernel"])} for name, layer in params.items()
    }


def of_trees(count, width):
    params = network(count, width)
    row = partial(of_function, label=f"{count} layers of {width}", make=lambda: params)
    by_hand = {
        "l1": lambda w: jnp.abs(w).sum(),
        "l2": lambda w: (w**2).sum() / 2,
        "elastic_net": lambda w: jnp.abs(w).sum() / 2 + (w**2).sum() / 4,
        "group_lasso": lambda w: optax.safe_norm(w, 0.0, axis=0).sum(),
    }
    for name, f in by_hand.items():
        penalty = getattr(jaxreg, name)(0.1)
        peers = {"jax.numpy": kernels(f)}
        yield row(
            name,
            ours=lambda _, p, f=penalty: f(p),
            peers=peers,
            floor=kernels(jnp.sum),
            agree=layers.same_output(1e-3),
        )
    pair = partial(row, make=lambda: (params, network(count, width, 1)))
    yield pair(
        "tie",
        ours=lambda _, pair: jaxreg.tie(0.1, pair[1])(pair[0]),
        peers={
            "optax": lambda _, pair: 0.05 * optax.tree.norm(optax.tree.sub(*pair), squared=True)
        },
        floor=lambda _, pair: optax.tree.vdot(*pair),
    )
    row = partial(row, gradient=False)
    shrink = on_kernels(lambda w: jnp.sign(w) * jnp.maximum(jnp.abs(w) - 0.1, 0))
    yield row(
        "Penalty.prox",
        ours=lambda _, p: jaxreg.l1(0.1).prox(p, 1.0),
        peers={"jax.numpy": shrink},
        agree=layers.same_output(1e-3),
    )
    zeros = kernels(lambda w: (w == 0).sum())
    yield row("sparsity", ours=lambda _, p: jaxreg.sparsity(p).fraction, floor=zeros)

    def clip(updates, params):
        def unit(w):
            return w * jnp.minimum(1, 3 / jnp.linalg.norm(w, axis=0))

        return optax.tree.sub(on_kernels(unit)(None, optax.tree.add(params, updates)), params)

    decay = optax.add_decayed_weights(0.1, select.mask(select.weights, params))
    optimizers = {
        "add_penalty": (optim.add_penalty(jaxreg.l2(0.1)), decay),
        "proximal_sgd": (
            optim.proximal_sgd(0.1, jaxreg.l1(0.1), 0.9),
            optax.chain(decay, optax.sgd(0.1, 0.9)),
        ),
        "proximal_adam": (optim.proximal_adam(0.1, jaxreg.l1(0.1)), optax.adamw(0.1)),
        "max_norm": (optim.max_norm(3.0), optax.stateless(clip)),
    }
    for name, both in optimizers.items():

        def step(index, _, x, both=both):
            updates, state = both[index].update(x[0], x[2][index], x[1])
            return optax.apply_updates(x[1], updates), state

        def make(both=both):
            return network(count, width, 1), params, [tx.init(params) for tx in both]

        # These read and write more than one tree, so the peer stands for the floor.
        yield row(
            name, make=make, ours=partial(step, 0), peers={"optax": partial(step, 1)}, floor=None
        )

    first = jaxreg.early_stopping(3)
    stoppers = {
        "early_stopping": first,
        "stop_after": jaxreg.stop_after(3),
        "stop_when_converged": jaxreg.stop_when_converged(0.1),
        "stop_when_diverging": jaxreg.stop_when_diverging(0.1),
        "retraining": jaxreg.retraining(first.update(first.init(), 1.0)),
    }
    for name, stopper in stoppers.items():
        yield row(
            name,
            make=lambda stopper=stopper: (stopper.init(params), params),
            ours=lambda _, x, stopper=stopper: stopper.update(x[0], 1.0, x[1], train_metric=1.0),
            floor=lambda _, x: jax.tree.map(jnp.copy, x[1]),
        )


def ridge(_, x, y, strength=1.0):
    return jnp.linalg.solve(x.T @ x + strength * jnp.eye(x.shape[1]), x.T @ y)


def linear(w, x):
    return x @ w


def of_tables(count, width):
    row = partial(
        of_function, label=size((count, width)), make=lambda: layers.normal((count, width))
    )

    def project(_, x):
        centred = x - x.mean(0)
        return centred @ jnp.linalg.eigh(centred.T @ centred)[1][:, -4:]

    scalers = {
        "fit_z_score": (jaxreg.fit_z_score, lambda _, x: (x - x.mean(0)) / x.std(0)),
        "fit_min_max": (jaxreg.fit_min_max, lambda _, x: (x - x.min(0)) / jnp.ptp(x, 0)),
        "fit_pca": (partial(jaxreg.fit_pca, n=4), project),
    }
    for name, (fit, peer) in scalers.items():
        yield row(name, ours=lambda _, x, fit=fit: fit(x).transform(x), peers={"jax.numpy": peer})
    yield row("uncertainty", ours=lambda _, x: ensemble.uncertainty(x, "logits").mutual_information)

    def cross_validate(key, x):
        return validation.cross_validate(
            lambda strength, x, weights: ridge(None, x * weights[:, None], x[:, 0], strength),
            lambda w, x: (x @ w - x[:, 0]) ** 2,
            x,
            jnp.geomspace(0.01, 100, 10),
            validation.k_fold(key, count),
        ).mean

    def fitted(ensemble):
        return lambda key, x: ensemble(key, ridge, linear, x, x[:, 0], 20).predict(x)

    def bias_variance(key, x):
        return validation.bias_variance(key, ridge, linear, (x, x[:, 0]), (x, x[:, 0]), 20)

    sgd, w = optax.sgd(0.01), jnp.ones((width, width)) / width
    gan = augment.ConditionalGAN(
        lambda w, z, _: z @ w, lambda w, x, _: jnp.tanh(x @ w).sum(1), sgd, sgd, latent_size=width
    )
    learner = augment.MetaLearner(
        lambda _, w, x: x @ w, lambda _, w, x, y: ((x @ w - x) ** 2).mean(), sgd, sgd
    )
    states, labels = (gan.init(w, w), learner.init(w, w)), jnp.zeros(count, int)
    # These have no peer in JAX, and most of their time is that of the user's functions.
    for name, ours in {
        "k_fold": lambda key, _: validation.k_fold(key, count),
        "cross_validate": cross_validate,
        "bootstrap": lambda key, _: ensemble.bootstrap(key, count, 20),
        "bagging": fitted(ensemble.bagging),
        "boosting": fitted(ensemble.boosting),
        "bias_variance": bias_variance,
        "ConditionalGAN": lambda key, x: gan.update(key, states[0], x, labels),
        "MetaLearner": lambda key, x: learner.update(key, states[1], (x, labels), (x, labels)),
    }.items():
        yield row(name, ours=ours, floor=None, gradient=False)


def rows():
    for pairs in (
        zip(of_trees(7, 311), of_trees(10, 1024), strict=True),
        zip(of_tables(311, 13), of_tables(50_000, 32), strict=True),
    ):
        for both in pairs:
            yield from both
