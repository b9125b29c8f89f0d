"""Freezing, recomputing and folding, on models built from Flax's layers and from ours."""

import functools
import pickle

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxreg import linen as L
from jaxreg import nnx as N

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(2, 3, (12, 5, 4)).astype(np.float32)
# Their sizes and their means differ, so an average over the batches would be wrong.
BATCHES = [X[:4], X[4:8] + 5, X[8:10]]
close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


def trained(tree):
    """Positive values that are neither 0 nor 1, in each leaf."""
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda a: rng.uniform(0.5, 1.5, a.shape).astype(a.dtype), tree)


def moments(batches, ddof=0):
    rows = np.concatenate([np.reshape(batch, (-1, 4)) for batch in batches]).astype(np.float64)
    return rows.mean(0), rows.var(0, ddof=ddof)


class Block(nn.Module):
    train: bool

    @nn.compact
    def __call__(self, x, _):
        return jnp.tanh(
            nn.BatchNorm(not self.train, name="norm")(nn.Dense(4, name="dense")(x)) / 4
        ), None


class LinenNet(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.jit(nn.BatchNorm)(not train, name="first")(x)
        boxed = nn.with_partitioning(nn.initializers.ones, (None, None, None))
        x = nn.Conv(4, (3,), use_bias=False, kernel_init=boxed, name="conv")(x)
        x = L.BatchNorm(epsilon=0.5, name="after_conv")(
            nn.Dropout(0, deterministic=True)(x), not train
        )
        x = nn.Dense(4, name="forked")(x)
        x = x + nn.BatchNorm(not train, name="in_branch")(x)
        axes = {"params": 0, "batch_stats": 0}
        stack = nn.scan(nn.remat(Block), variable_axes=axes, split_rngs={"params": True}, length=2)
        return stack(train, name="stack")(x / 50, None)[0]


class NNXNet(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.BatchNorm(4, rngs=rngs)
        self.conv = nnx.Conv(4, 4, (3,), use_bias=False, rngs=rngs)
        self.after_conv = N.BatchNorm(4, epsilon=0.5, rngs=rngs)
        self.forked, self.in_branch = nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        block = nnx.Sequential(nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs))
        self.stack = jax.tree.map(lambda a: jnp.stack([a, a]), block)

    def __call__(self, x, frozen=None):
        x = self.forked(self.after_conv(self.conv(self.first(x, frozen)), frozen))
        step = nnx.scan(lambda x, block: jnp.tanh(block(x) / 4), out_axes=nnx.Carry)
        return step((x + self.in_branch(x)) / 50, self.stack)


LINEN = LinenNet()
VARIABLES = trained(jax.eval_shape(lambda: LINEN.init(KEY, X, False)))


def nnx_net():
    return jax.tree.map(jnp.asarray, trained(nnx.eval_shape(lambda: NNXNet(nnx.Rngs(0)))))


def nnx_stats(model):
    return nnx.to_pure_dict(nnx.state(model, nnx.BatchStat))


def changed(new, old):
    same = jax.tree.map(np.array_equal, dict(new), dict(old))
    return {name for name, leaves in same.items() if not all(jax.tree.leaves(leaves))}


@jax.jit
def linen_evaluated(variables):
    return LINEN.apply(variables, X, False)


@functools.cache
def nnx_evaluated():
    model = nnx_net()
    model.eval()
    return nnx.jit(NNXNet.__call__)(model, X)


def test_linen_freeze():
    def train(apply):
        return jax.jit(lambda v: apply(v, X, True, mutable="batch_stats"))(VARIABLES)

    y, after = train(L.freeze_batch_norm(LINEN))
    close(y, linen_evaluated(VARIABLES))
    assert not changed(after["batch_stats"], VARIABLES["batch_stats"])
    _, after = train(L.freeze_batch_norm(LINEN, ["stack/*", "after_conv"]))
    assert changed(after["batch_stats"], VARIABLES["batch_stats"]) == {"first", "in_branch"}


def test_nnx_freeze_outlasts_train_and_flags():
    model, before = nnx_net(), nnx_stats(nnx_net())
    N.freeze_batch_norm(model)
    model.train()
    step = nnx.jit(lambda model: nnx.view(model, use_running_average=False)(X, False))
    close(step(model), nnx_evaluated())
    assert not changed(nnx_stats(model), before)
    step(N.freeze_batch_norm(model, "[fi]*", frozen=False))
    assert changed(nnx_stats(model), before) == {"first", "in_branch"}


def test_layers_pass_their_options_on():
    options = {"momentum": 0, "ghost_size": 4, "unbiased": True}
    expected = X.reshape(3, 20, 4).var(1, ddof=1).mean(0)
    layer, module = L.BatchNorm(False, **options), N.BatchNorm(4, **options, rngs=nnx.Rngs(0))
    variables = layer.init(KEY, X[:1])
    module(X)
    close(module.var[...], expected)
    close(layer.apply(variables, X, mutable=True)[1]["batch_stats"]["var"], expected)
    close(L.BatchNorm(False, frozen=True).apply(variables, X), X)


def test_linen_recompute():
    new = L.recompute_batch_stats(LINEN, VARIABLES, iter(BATCHES[:2]), False, layers="[afs]*")
    chex.assert_trees_all_equal_shapes_and_dtypes(new, VARIABLES)
    assert changed(new["batch_stats"], VARIABLES["batch_stats"]) == {"first", "after_conv", "stack"}
    close([new["batch_stats"]["first"][name] for name in ("mean", "var")], moments(BATCHES[:2]))
    # With the statistics of one batch, evaluation on that batch is training.
    new = L.recompute_batch_stats(LINEN, VARIABLES, [X], train=False)
    close(linen_evaluated(new), jax.jit(lambda: LINEN.apply(VARIABLES, X, True, mutable=True)[0])())


def test_nnx_recompute():
    model, training = (
        N.freeze_batch_norm(nnx_net(), "in_branch"),
        N.freeze_batch_norm(nnx_net(), "in_branch"),
    )
    N.recompute_batch_stats(model, [X], frozen=True)
    assert changed(nnx_stats(model), nnx_stats(training)) == {"first", "after_conv", "stack"}
    assert model.first.use_running_average is False
    model.eval()
    close(*nnx.jit(lambda a, b: (a(X), b(X)))(model, training))


@pytest.mark.parametrize("api", ["linen", "nnx"])
def test_recompute_pools_every_unmasked_value_of_every_call(api):
    mask = (np.arange(5) < 3)[:, None]
    batches = [np.where(mask, batch + 1e3, np.nan) for batch in BATCHES]
    options = {"unbiased": True, "axis_name": "unbound"}

    def twice(layer, x):
        return layer(x, True, mask=mask), layer(x + 1, True, mask=mask)

    if api == "linen":
        variables = {"batch_stats": dict.fromkeys(["mean", "var"], np.full(4, np.nan, "float16"))}
        layer = L.BatchNorm(use_bias=False, use_scale=False, **options)
        stats = L.recompute_batch_stats(layer, variables, batches, method=twice)["batch_stats"]
    else:
        layer = nnx.with_vars(N.BatchNorm(4, **options, rngs=nnx.Rngs(0)), ref=True)
        N.recompute_batch_stats(layer, batches, method=twice)
        stats = {"mean": layer.mean[...], "var": layer.var[...]}
    seen = [batch[:, :3] + shift for batch in batches for shift in (0, 1)]
    close([stats["mean"], stats["var"]], moments(seen, ddof=1))


def test_recompute_turns_nnx_dropout_off():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(N.Dropout(0.5, rngs=rngs), nnx.BatchNorm(4, rngs=rngs))
    N.recompute_batch_stats(model, [X])
    close(model.layers[1].var[...], moments([X])[1])


def test_linen_fold():
    apply, folded = L.fold_batch_norm(LINEN, VARIABLES, X[:1], train=False)
    assert set(folded["batch_stats"]) == {"first", "in_branch"}
    assert set(folded["params"]["stack"]) == {"dense"}
    assert isinstance(folded["params"]["conv"]["kernel"], nn.Partitioned)
    close(jax.jit(lambda v: apply(v, X, False))(folded), linen_evaluated(VARIABLES))


def test_nnx_fold():
    model = nnx_net()
    folded = N.fold_batch_norm(model, X[:1])
    assert set(nnx_stats(folded)) == {"first", "in_branch"}
    close(nnx.jit(NNXNet.__call__)(folded, X), nnx_evaluated())
    chex.assert_trees_all_equal(nnx.state(model), nnx.state(nnx_net()))
    assert pickle.loads(pickle.dumps(folded.after_conv))(X) is X


class Shared(nn.Module):
    """One norm after two layers, one layer before two norms, and a norm on another axis."""

    @nn.compact
    def __call__(self, x):
        norm, dense = nn.BatchNorm(True), nn.Dense(4)
        x = norm(nn.Dense(4)(norm(nn.Dense(4)(x))))
        x = nn.BatchNorm(True)(dense(nn.BatchNorm(True)(dense(x))))
        return nn.BatchNorm(True, axis=1)(nn.Dense(5)(x))


class Tied(nn.Module):
    @nn.compact
    def __call__(self, x):
        dense = nn.Dense(4)
        return nn.BatchNorm(True)(dense(x)) @ dense.variables["params"]["kernel"].T


@pytest.mark.parametrize(
    ("model", "message"), [(Shared(), "no batch norm to fold"), (Tied(), "changes")]
)
def test_what_cannot_be_folded_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        L.fold_batch_norm(model, trained(jax.eval_shape(model.init, KEY, X)), X)


class WithRelu(nnx.BatchNorm):
    def __call__(self, x):
        return nnx.relu(super().__call__(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: N.freeze_batch_norm(nnx_net(), "typo"), "layers='typo' matches no batch norm"),
        (lambda: N.freeze_batch_norm(nnx.Dropout(0.1)), "model has no batch norm"),
        (lambda: N.freeze_batch_norm(WithRelu(4, rngs=nnx.Rngs(0))), "its own __call__"),
        (lambda: N.recompute_batch_stats(nnx_net(), X), r"For one batch, pass \[batch\]"),
        (lambda: L.recompute_batch_stats(LINEN, VARIABLES, iter([]), False), "batches is empty"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
