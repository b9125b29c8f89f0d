"""What every stochastic layer does: obey its flags, and draw afresh under Flax's transforms."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxreg
from jaxreg import linen as L
from jaxreg import nnx as N
from tests.layers.common import CELL_INIT, INIT, normal, variables_of

KEY = jax.random.key(0)
X = jnp.asarray(np.random.default_rng(0).uniform(1, 2, (16, 8, 4)), "float32")
IDS = jnp.arange(32).reshape(4, 8)
PLAIN = {
    "Dropout": (jaxreg.dropout, {}),
    "GaussianDropout": (jaxreg.gaussian_dropout, {}),
    "GaussianNoise": (jaxreg.gaussian_noise, {}),
    "AlphaDropout": (jaxreg.alpha_dropout, {}),
    "SpatialDropout": (jaxreg.spatial_dropout, {}),
    "VariationalDropout": (jaxreg.variational_dropout, {"time_axis": 0}),
    "DropBlock": (jaxreg.drop_block, {"block_size": 3}),
    "DropPath": (jaxreg.drop_path, {}),
    "NEFTune": (jaxreg.neftune, {}),
}
HOLDERS = ["Standout", "DropConnect", "VariationalRNN", "EmbeddingDropout"]
NAMES = [*PLAIN, *HOLDERS, "TiedEmbedding"]
# The others get their keys by the same code as one of these.
DRAWERS = ["Dropout", *HOLDERS]


def build(api, name, **rngs):
    dense = (lambda: nnx.Linear(4, 4, **INIT, **rngs)) if rngs else (lambda: nn.Dense(4))
    if name == "Standout":
        return api.Standout(dense(), **rngs)
    if name == "DropConnect":
        return api.DropConnect(dense(), 0.5, **rngs)
    if name == "VariationalRNN":
        cell = nnx.SimpleCell(4, 4, **CELL_INIT, **rngs) if rngs else nn.SimpleCell(4)
        return api.VariationalRNN(cell, recurrent_rate=0.5, **rngs)
    if "Embedding" in name:
        return getattr(api, name)(32, 4, rate=0.5, embedding_init=normal, **rngs)
    return getattr(api, name)(0.5, **rngs)


def input_for(name):
    return IDS if "Embedding" in name else X


def all_differ(outputs):
    return len({np.asarray(y).tobytes() for y in outputs}) == len(outputs)


@pytest.mark.parametrize("name", PLAIN)
def test_layers_are_their_functions(name):
    function, options = PLAIN[name]
    expected = function(KEY, X, 0.4, **options)
    np.testing.assert_array_equal(
        getattr(L, name)(0.4, **options).apply({}, X, False, KEY), expected
    )
    np.testing.assert_array_equal(getattr(N, name)(0.4, **options)(X, rngs=KEY), expected)


@pytest.mark.parametrize("name", NAMES)
def test_nnx_layers_follow_train_eval_and_view(name):
    layer, x = build(N, name, rngs=nnx.Rngs(0)), input_for(name)
    noisy = [layer(x), layer(x)]
    quiet = [layer(x, deterministic=True), nnx.view(layer, deterministic=True)(x)]
    layer.eval()
    quiet.append(layer(x))
    noisy.append(nnx.view(layer, deterministic=False)(x))
    layer.train()
    assert all_differ([*noisy, layer(x), quiet[0]])
    np.testing.assert_array_equal(quiet[1:], [quiet[0]] * 2)


@pytest.mark.parametrize("name", DRAWERS)
def test_nnx_layers_draw_afresh_under_scan_vmap_and_remat(name):
    @nnx.jit
    def outputs(layer, x):
        twin, xs = nnx.clone(layer), jnp.stack([x, x])
        pair = nnx.remat(lambda layer, x: layer(x))(layer, x), twin(x)
        _, scanned = nnx.scan(lambda layer, x: (layer, layer(x)))(layer, xs)
        axes = nnx.StateAxes({nnx.RngState: 0, ...: None})
        mapped = nnx.split_rngs(splits=2)(nnx.vmap(lambda layer, x: layer(x), in_axes=(axes, 0)))(
            layer, xs
        )
        return pair, [*scanned, *mapped]

    pair, others = outputs(build(N, name, rngs=nnx.Rngs(0)), input_for(name))
    np.testing.assert_allclose(*pair, atol=1e-6)
    assert all_differ([pair[0], *others])


@pytest.mark.parametrize("name", DRAWERS)
def test_linen_layers_draw_afresh_under_scan_vmap_and_remat(name):
    class Block(nn.Module):
        @nn.compact
        def __call__(self, carry, x):
            return carry, build(L, name)(x, deterministic=False)

    @jax.jit
    def outputs(x):
        variables, xs = variables_of(Block(), None, x), jnp.stack([x, x])
        split = {"split_rngs": {"params": False, "dropout": True}}

        def run(block, x):
            return block().apply(variables, None, x, rngs={"dropout": KEY})[1]

        scanned = run(nn.scan(Block, variable_broadcast="params", **split), xs)
        mapped = run(nn.vmap(Block, variable_axes={"params": None}, **split), xs)
        return (run(Block, x), run(nn.remat(Block), x)), scanned, mapped

    pair, scanned, mapped = jax.device_get(outputs(input_for(name)))
    np.testing.assert_allclose(*pair, atol=1e-6)
    assert all_differ([pair[0], *scanned])
    assert all_differ([pair[0], *mapped])


def test_a_missing_flag_or_stream_is_an_error():
    with pytest.raises(ValueError, match="deterministic"):
        L.DropPath(0.1).apply({}, X)
    with pytest.raises(ValueError, match="no `rngs` argument was provided to DropPath"):
        N.DropPath(0.1)(X)


def test_each_scanned_layer_has_its_own_rate():
    rates, x = jaxreg.drop_path_rates(0.6, 3), jnp.ones((20_000, 1))

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x, rate):
            return x, L.DropPath(rate, deterministic=False)(x)

    linen = nn.scan(Block, split_rngs={"dropout": True})().apply(
        {}, x, rates, rngs={"dropout": KEY}
    )[1]
    stack = nnx.vmap(lambda rate, key: N.DropPath(rate, rngs=nnx.Rngs(key)))(
        rates, jax.random.split(KEY, 3)
    )
    for y in (linen, nnx.scan(lambda x, layer: (x, layer(x)))(x, stack)[1]):
        np.testing.assert_allclose((y == 0).mean((1, 2)), [0, 0.3, 0.6], atol=0.012)


def test_a_skipped_block_keeps_its_statistics():
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            drop = L.DropPath(0.5, "batch", deterministic=False)
            return drop(x, branch=L.BatchNorm(), branch_kwargs={"use_running_average": False})

    variables = Net().init(KEY, X)
    assert list(variables["params"]) == ["BatchNorm_0"]

    def linen(key):
        y, state = Net().apply(variables, X, rngs={"dropout": key}, mutable="batch_stats")
        return y.any(), state["batch_stats"]["BatchNorm_0"]["mean"].any()

    def module(key):
        block = N.BatchNorm(4, use_running_average=True, rngs=nnx.Rngs(0))
        y = N.DropPath(0.5, "batch")(
            X, rngs=key, branch=block, branch_kwargs={"use_running_average": False}
        )
        return y.any(), block.mean[...].any()

    for step in (linen, module):
        ran, updated = jax.lax.map(step, jax.random.split(KEY, 100))
        np.testing.assert_array_equal(ran, updated)
        assert 35 < ran.sum() < 65


@pytest.mark.parametrize("own", [False, True])
def test_standout_shares_its_weights_or_learns_its_own(own):
    linen = L.Standout(nn.Dense(4), gate=nn.Dense(4) if own else None, alpha=2.0, beta=-1.0)
    params = variables_of(linen, X, True)["params"]
    rngs = nnx.Rngs(0)
    module = N.Standout(
        nnx.Linear(4, 4, **INIT, rngs=rngs),
        gate=nnx.Linear(4, 4, **INIT, rngs=rngs) if own else None,
        alpha=2.0,
        beta=-1.0,
        rngs=rngs,
    )
    nnx.update(module, jax.device_put(params))
    activity, logits = (
        np.asarray(X) @ params[name]["kernel"] + params[name]["bias"]
        for name in ("layer", "gate" if own else "layer")
    )
    expected = np.maximum(activity, 0) / (1 + np.exp(1 - 2 * logits))
    np.testing.assert_allclose(
        [linen.apply({"params": params}, X, True), module(X, deterministic=True)],
        [expected] * 2,
        atol=1e-5,
    )
    gradient = nnx.jit(nnx.grad(lambda module: module(X).sum()))(module)
    assert all(np.any(np.asarray(leaf)) for leaf in jax.tree.leaves(gradient))


def test_a_tied_embedding_has_one_table_for_both_ends():
    linen, module = L.TiedEmbedding(32, 4), N.TiedEmbedding(32, 4, rngs=nnx.Rngs(0))
    params = linen.init(KEY, IDS)["params"] | {"bias": jnp.arange(32.0)}
    nnx.update(module, params)
    assert set(params) == set(nnx.state(module)) == {"embedding", "bias"}
    table = np.asarray(params["embedding"])
    logits = linen.apply(
        {"params": params}, IDS, method=lambda layer, ids: layer.attend(layer(ids))
    )
    np.testing.assert_allclose(
        [logits, module.attend(module(IDS))], [table[IDS] @ table.T + np.arange(32)] * 2, atol=1e-5
    )


@pytest.mark.parametrize("shared", [False, True])
def test_attention_fn_fits_flax_s_layers(shared):
    options = {"dropout_rate": 0.5, "broadcast_dropout": shared}
    x, mask = jnp.stack([X[0]] * 2), nn.make_causal_mask(X[:2, :, 0])

    def linen(deterministic, **fn):
        layer = nn.MultiHeadAttention(2, deterministic=deterministic, **options, **fn)
        y, state = layer.apply(
            variables_of(layer, x),
            x,
            mask=mask,
            sow_weights=True,
            rngs={"dropout": KEY},
            mutable="intermediates",
        )
        return y, state["intermediates"]["attention_weights"][0]

    def module(deterministic, **fn):
        layer = nnx.MultiHeadAttention(
            2, 4, num_kv_heads=1, decode=False, rngs=nnx.Rngs(0), **INIT, **options, **fn
        )
        return layer(
            x, is_causal=True, sow_weights=True, deterministic=deterministic
        ), layer.attention_weights[0]

    for run, api in ((linen, L), (module, N)):
        ours = {"attention_fn": api.attention_fn}
        quiet, flax, (noisy, _) = jax.jit(
            lambda run=run, ours=ours: (run(True, **ours), run(True), run(False, **ours))
        )()
        for actual, expected in zip(quiet, flax, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5)
        assert not np.allclose(noisy, quiet[0])
        assert np.allclose(*noisy) == shared


def test_attention_fn_uses_a_layer_s_own_einsums():
    def doubling():
        return lambda *args: 2 * jnp.einsum(*args)

    options = {"qk_attn_weights_einsum_cls": doubling, "attn_weights_value_einsum_cls": doubling}
    flax = nn.MultiHeadAttention(2, **options)
    layers, variables = (flax.clone(attention_fn=L.attention_fn), flax), variables_of(flax, X)
    ours, flax = jax.jit(lambda x: [layer.apply(variables, x) for layer in layers])(X)
    np.testing.assert_allclose(ours, flax, atol=1e-4)
