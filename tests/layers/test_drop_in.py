"""Dropout, BatchNorm and GroupNorm, against the Flax layers that they replace."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxreg
from jaxreg import linen as L
from jaxreg import nnx as N

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
X = jnp.asarray(2 * RNG.normal(size=(4, 8, 8)) + 1, "float32")
MASK = RNG.random(X.shape) < 0.8
RANDOM = {"scale_init": nn.initializers.normal(1), "bias_init": nn.initializers.normal(1)}
NORMS = [
    ("BatchNorm", {"use_running_average": False, **RANDOM}),
    ("BatchNorm", {"use_running_average": True, "use_bias": False, "epsilon": 0.1}),
    ("BatchNorm", {"use_running_average": False, "axis": 1, "momentum": 0.5, "use_scale": False}),
    (
        "BatchNorm",
        {"use_running_average": False, "dtype": jnp.bfloat16, "param_dtype": jnp.bfloat16},
    ),
    ("GroupNorm", {"num_groups": 2, **RANDOM}),
    ("GroupNorm", {"num_groups": None, "group_size": 4, "epsilon": 0.1, "dtype": jnp.bfloat16}),
]


def assert_same(actual, expected, options):
    chex.assert_trees_all_equal_dtypes(actual, expected)
    wide = jax.tree.map(lambda x: np.asarray(x, np.float32), (actual, expected))
    chex.assert_trees_all_close(*wide, atol=0.15 if "dtype" in options else 2e-5, rtol=1e-5)


@pytest.mark.parametrize(("name", "options"), NORMS)
def test_linen_norms_have_flax_s_variables_outputs_and_gradients(name, options):
    def run(api):
        class Net(nn.Module):
            @nn.compact
            def __call__(self, x):
                return getattr(api, name)(**options)(x, mask=MASK)

        def loss(params, variables, x):
            y, state = Net().apply(variables | {"params": params}, x, mutable=["batch_stats"])
            return jnp.sin(y).mean(), (y, state)

        variables = Net().init(KEY, X)
        return variables, jax.grad(loss, (0, 2), has_aux=True)(variables["params"], variables, X)

    assert_same(*jax.jit(lambda: (run(L), run(nn)))(), options)


@pytest.mark.parametrize(("name", "options"), NORMS)
def test_nnx_norms_have_flax_s_state_outputs_and_gradients(name, options):
    def loss(layer):
        y = layer(X, mask=MASK)
        return jnp.sin(y).mean(), y

    def run(api):
        rngs = nnx.Rngs(0)
        layer = getattr(api, name)(8, **options, rngs=rngs)
        assert isinstance(layer, getattr(nnx, name))
        gradient, y = nnx.grad(loss, has_aux=True)(layer)
        return (
            y,
            *map(nnx.to_pure_dict, (gradient, nnx.state(layer))),
            jax.random.key_data(rngs.params()),
        )

    assert_same(*jax.jit(lambda: (run(N), run(nnx)))(), options)


def test_variance_is_stable_whatever_use_fast_variance_says():
    x = X / X.std() + 1e4
    layer = L.BatchNorm(False, use_fast_variance=True)
    outputs = (
        layer.init_with_output(KEY, x)[0],
        N.GroupNorm(8, 2, use_fast_variance=True, rngs=nnx.Rngs(0))(x),
    )
    np.testing.assert_allclose([y.std() for y in outputs], 1, atol=1e-3)


def test_bfloat16_does_not_round_the_running_statistics():
    layer = N.BatchNorm(1, dtype=jnp.bfloat16, use_running_average=True, rngs=nnx.Rngs(0))
    layer.mean[...] = jnp.array([256.5])
    assert layer(jnp.array([[256.0]])).item() == -0.5


def test_nnx_group_norm_over_the_channels_alone():
    x = np.asarray(X[:2, :3], np.float64).reshape(2, 3, 2, 4)
    expected = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    y = N.GroupNorm(8, 2, reduction_axes=(-1,), rngs=nnx.Rngs(0))(X[:2, :3])
    np.testing.assert_allclose(y, expected.reshape(2, 3, 8), atol=1e-5)


def test_group_norm_tracks_statistics_in_both_apis():
    options = {"num_groups": 2, "track_stats": True, "momentum": 0.5}
    groups = np.asarray(X).reshape(4, 8, 2, 4)
    mean, var = groups.mean((0, 1, 3)) / 2, (1 + groups.var((1, 3)).mean(0)) / 2
    expected = (X - mean.repeat(4)) / np.sqrt(var.repeat(4))

    layer = L.GroupNorm(**options)
    variables = layer.init(KEY, X, False)
    np.testing.assert_array_equal(variables["batch_stats"]["mean"], 0)
    variables |= layer.apply(variables, X, False, mutable="batch_stats")[1]
    np.testing.assert_allclose(layer.apply(variables, X, True), expected, atol=1e-5)

    module = N.GroupNorm(8, **options, rngs=nnx.Rngs(0))
    module(X)
    np.testing.assert_allclose(nnx.view(module, use_running_average=True)(X), expected, atol=1e-5)
    module.eval()
    np.testing.assert_allclose(module(X), expected, atol=1e-5)
    chex.assert_trees_all_close(
        nnx.to_pure_dict(nnx.state(module, nnx.BatchStat)), variables["batch_stats"]
    )


def test_linen_batch_norm_pools_over_a_named_axis_by_count():
    layer = L.BatchNorm(False, momentum=0, axis_name="a")
    x, mask = (
        jnp.array([[[1.0], [9], [9]], [[3], [4], [4]]]),
        jnp.array([[1, 0, 0], [1, 1, 1]])[..., None],
    )
    variables = layer.init(KEY, x[0])
    _, state = jax.vmap(
        lambda x, mask: layer.apply(variables, x, mask=mask, mutable="batch_stats"), axis_name="a"
    )(x, mask)
    np.testing.assert_allclose(state["batch_stats"]["mean"], 3.0)


@pytest.mark.parametrize("classic", [False, True])
def test_dropout_layers_are_the_function(classic):
    f = jaxreg.classic_dropout if classic else jaxreg.dropout
    options = {"broadcast_dims": (1,), "classic": classic}
    for flag in (False, True):
        expected = f(KEY, X, 0.3, broadcast_dims=(1,), deterministic=flag)
        np.testing.assert_array_equal(L.Dropout(0.3, **options).apply({}, X, flag, KEY), expected)
        np.testing.assert_array_equal(
            N.Dropout(0.3, **options)(X, deterministic=flag, rngs=KEY), expected
        )


@pytest.mark.parametrize("rate", [0.0, 1.0])
def test_like_flax_dropout_needs_no_key_at_the_ends(rate):
    np.testing.assert_array_equal(L.Dropout(rate).apply({}, X, False), (1 - rate) * X)
    np.testing.assert_array_equal(N.Dropout(rate)(X), (1 - rate) * X)


def test_a_bad_rate_is_refused_even_when_deterministic():
    with pytest.raises(ValueError, match=r"rate must be in \[0, 1\], got 1.5"):
        L.Dropout(1.5).apply({}, X, True)
