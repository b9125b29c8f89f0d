"""Our transformations and selectors inside optax's wrappers and `nnx.Optimizer`."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import jaxreg
from jaxreg import optim, select
from tests.optim.train import train

PARAMS = {"h": [{"kernel": np.float32([[1, -2], [0.05, 3]]), "bias": np.float32([1, -1])}]}
LABELS = {"h": [{"kernel": "weights", "bias": "biases"}]}
PENALTY = jaxreg.l1(optax.linear_schedule(1.0, 3.0, 4))


def wavy(params):
    return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(params))


def chain(rate=0.1, penalty=PENALTY, limit=2.5):
    decay = optim.add_penalty(jaxreg.l2(0.1))
    return optax.chain(decay, optim.proximal_sgd(rate, penalty, 0.9), optim.max_norm(limit))


@pytest.fixture(scope="module")
def expected():
    return train(chain(), wavy, PARAMS, 5)


@pytest.mark.parametrize(
    ("tx", "steps"),
    [
        (optax.MultiSteps(chain(), 2), 10),
        (optax.inject_hyperparams(chain)(), 5),
        (optax.partition({"weights": chain(), "biases": chain()}, LABELS), 5),
        (optax.apply_if_finite(chain(), 1), 5),
    ],
    ids=["MultiSteps", "inject_hyperparams", "partition", "apply_if_finite"],
)
def test_a_wrapper_keeps_the_result_and_its_zeros(tx, steps, expected):
    assert expected["h"][0]["kernel"][1, 0] == 0
    chex.assert_trees_all_close(train(tx, wavy, PARAMS, steps), expected, rtol=1e-5, atol=0)


FACTORIES = [
    (optim.add_penalty, {"penalty": PENALTY}),
    (optim.proximal_sgd, {"learning_rate": 0.1, "penalty": PENALTY, "momentum": 0.5}),
    (optim.proximal_adam, {"learning_rate": lambda step: 0.1, "penalty": PENALTY}),
    (optim.max_norm, {"limit": 1.0, "axis": -2, "select": select.matching("*kernel")}),
    (optim.layerwise_decay, {"decay": 0.5, "layers": "h"}),
]


@pytest.mark.parametrize(
    ("make", "options"), FACTORIES, ids=[make.__name__ for make, _ in FACTORIES]
)
def test_options_may_be_injected_and_extra_arguments_given(make, options):
    txs = make(**options), optax.inject_hyperparams(make)(**options)

    def updates(params):
        return [tx.update(params, tx.init(params), params, value=1.0)[0] for tx in txs]

    chex.assert_trees_all_close(*jax.jit(updates)(PARAMS), atol=1e-5)


def test_traced_options_that_would_be_refused_give_nan():
    @jax.jit
    def updates(one):
        txs = [
            optim.proximal_adam(0.1, PENALTY, b2=one),
            optim.proximal_sgd(lambda step: -one, PENALTY),
            optim.max_norm(1.0, axis=(2 * one).astype(int)),
        ]
        return [tx.update(PARAMS, tx.init(PARAMS), PARAMS)[0]["h"][0]["kernel"] for tx in txs]

    assert np.isnan(updates(1.0)).all()


def decayed(mask):
    return optax.adamw(1.0, weight_decay=0.5, mask=mask)


@pytest.mark.parametrize(
    ("make", "halved"),
    [
        (lambda _: decayed(select.mask(select.weights)), "kernel lora"),
        (lambda model: decayed(select.mask(select.weights, nnx.state(model))), "kernel lora"),
        (lambda _: decayed(select.mask(nnx.Not(nnx.LoRAParam))), "kernel bias"),
        (lambda _: optim.proximal_sgd(1.0, jaxreg.l2(1.0, select=nnx.LoRAParam)), "lora"),
        (lambda _: optim.proximal_sgd(1.0, jaxreg.l2(1.0) + jaxreg.tie(0.0)), "kernel lora"),
        (lambda _: optim.max_norm(0.5, select=select.weights - nnx.LoRAParam), "kernel"),
    ],
)
def test_selectors_under_nnx_optimizer(make, halved):
    ones = np.ones((1, 1), np.float32)
    kinds = {"kernel": nnx.Param, "bias": nnx.Param, "lora": nnx.LoRAParam}
    model = nnx.Dict({name: kind(jnp.asarray(ones)) for name, kind in kinds.items()})
    optimizer = nnx.Optimizer(model, make(model), wrt=nnx.Param)
    nnx.jit(lambda m, o: o.update(m, nnx.grad(lambda m: 0.0)(m)))(model, optimizer)
    assert [model[name][0, 0] for name in kinds] == [1 - (name in halved) / 2 for name in kinds]


def test_nnx_references_under_nnx_optimizer():
    model = nnx.Dict({name: nnx.Param(jnp.ones((1, 1)), ref=True) for name in ("kernel", "bias")})
    zeros = {name: np.zeros((1, 1), np.float32) for name in ("kernel", "bias")}
    tx = optim.proximal_sgd(1.0, jaxreg.tie(1.0, zeros, select=select.weights))
    gradient = nnx.Dict({name: nnx.Param(zero) for name, zero in zeros.items()})
    nnx.Optimizer(model, tx, wrt=nnx.Param).update(model, gradient)
    assert (model.kernel[0, 0], model.bias[0, 0]) == (0.5, 1)


MASK = select.mask(select.weights)
BOTH = optax.LookaheadParams.init_synced(PARAMS)


@pytest.mark.parametrize(
    ("tx", "params", "message"),
    [
        (decayed(select.weights), PARAMS, r"mask=select\.mask\(weights\)"),
        (optax.freeze(select.matching("typo")), PARAMS, "not a mask"),
        (optax.selective_transform(optax.sgd(1), freeze_mask=MASK), PARAMS, "not a function"),
        (optax.flatten(decayed(MASK)), PARAMS, "optax.flatten"),
        (optax.inject_hyperparams(decayed)(MASK), PARAMS, "static_args='mask'"),
        (optax.flatten(optim.add_penalty(jaxreg.tie(1.0, PARAMS))), PARAMS, "no such leaf"),
        (optim.add_penalty(PENALTY), BOTH, "Put the penalty inside"),
    ],
)
def test_what_would_select_the_wrong_leaves_is_refused(tx, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(tx.init, params)
