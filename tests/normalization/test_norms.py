import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads

import jaxreg
from jaxreg import BatchStats

RNG = np.random.default_rng(0)
X = (3 * RNG.normal(size=(8, 5, 6)) + 2).astype(np.float32)
SCALE, BIAS = RNG.normal(size=(2, 6)).astype(np.float32)
MASK = np.arange(5)[:, None] < np.array([5, 1, 2, 3, 4, 2, 1, 5])[:, None, None]
STATS = BatchStats.init(6)


def standardized(x, axes, mask, epsilon):
    data = np.ma.array(x.astype(np.float64), mask=~np.broadcast_to(mask, x.shape))
    mean, var = (np.asarray(f(axes, keepdims=True)) for f in (data.mean, data.var))
    return (x - mean) / np.sqrt(var + epsilon), mean, var


def grouped(x, groups, mask=True, axes=(1, 3)):
    split = (*x.shape[:-1], groups, -1)
    y, mean, var = standardized(
        x.reshape(split), axes, np.broadcast_to(mask, x.shape).reshape(split), 1e-6
    )
    return y.reshape(x.shape), mean, var


def batch(x, *affine, **options):
    return jaxreg.batch_norm(x, BatchStats.init(x.shape[-1]), *affine, **options)[0]


def group(x, *affine, **options):
    return jaxreg.group_norm(x, *affine, num_groups=2, **options)


@given(st.floats(0, 1), st.floats(1e-6, 1), st.booleans())
def test_batch_norm_is_numpy_s(momentum, epsilon, masked):
    y, stats = jaxreg.batch_norm(
        X, STATS, SCALE, BIAS, momentum=momentum, epsilon=epsilon, mask=MASK if masked else None
    )
    expected, mean, var = standardized(X, (0, 1), MASK if masked else True, epsilon)
    np.testing.assert_allclose(y, expected * SCALE + BIAS, atol=1e-5)
    np.testing.assert_allclose(
        stats, [(1 - momentum) * mean.ravel(), momentum + (1 - momentum) * var.ravel()], atol=1e-5
    )


def test_running_statistics_are_used_and_left_alone():
    stats = BatchStats(BIAS, SCALE**2)
    y, after = jaxreg.batch_norm(X, stats, SCALE, use_running_average=True)
    np.testing.assert_allclose(y, (X - BIAS) / np.sqrt(SCALE**2 + 1e-5) * SCALE, rtol=1e-5)
    np.testing.assert_array_equal(after, stats)


@pytest.mark.parametrize(("axis", "others"), [(0, (1, 2)), ((2, 1), (0,))])
def test_other_feature_axes(axis, others):
    expected, mean, _ = standardized(X, others, True, 1e-5)
    y, stats = jaxreg.batch_norm(X, BatchStats.init(mean.squeeze().shape), axis=axis, momentum=0)
    np.testing.assert_allclose(y, expected, atol=1e-5)
    np.testing.assert_allclose(stats.mean, mean.squeeze(), atol=1e-5)


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("mask", [None, MASK, np.sin(X) > -0.9], ids=["none", "rows", "elements"])
def test_group_norm_is_numpy_s(groups, mask):
    y = jaxreg.group_norm(X, SCALE, BIAS, num_groups=groups, mask=mask)
    np.testing.assert_allclose(
        y,
        grouped(X, groups, True if mask is None else mask)[0] * SCALE + BIAS,
        rtol=1e-4,
        atol=1e-4,
    )


def test_group_norm_over_the_channels_alone():
    np.testing.assert_allclose(group(X, reduction_axes=(-1,)), grouped(X, 2, axes=3)[0], atol=1e-4)


def test_tracked_groups_average_the_examples_that_have_data():
    mask = np.arange(8)[:, None, None] < 5
    _, stats = jaxreg.tracked_group_norm(X, BatchStats.init(2), num_groups=2, momentum=0, mask=mask)
    mean, var = (moment.mean(0).ravel() for moment in grouped(X[:5], 2)[1:])
    np.testing.assert_allclose(stats, [mean, var], rtol=1e-5)
    y, _ = jaxreg.tracked_group_norm(X, stats, num_groups=2, use_running_average=True)
    np.testing.assert_allclose(y, (X - mean.repeat(3)) / np.sqrt(var.repeat(3) + 1e-6), atol=1e-5)


@pytest.mark.parametrize("norm", [batch, group])
def test_a_large_mean_does_not_cancel(norm):
    x = (1e4 + RNG.normal(size=(4, 4096, 6))).astype(np.float32)
    y = np.asarray(norm(x), np.float64)
    np.testing.assert_allclose([y.mean(), y.std()], [0, 1], atol=5e-3)
    np.testing.assert_array_equal(norm(np.full((4, 8, 6), 1e4, np.float32)), 0)


@pytest.mark.parametrize("norm", [batch, group])
@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_narrow_input_does_not_overflow(norm, dtype):
    x = RNG.integers(256, size=(4, 4096, 6))
    np.testing.assert_allclose(norm(x.astype(dtype)), norm(x.astype(np.float32)), atol=2e-3)


@pytest.mark.parametrize("norm", [batch, group])
@pytest.mark.parametrize("mask", [None, MASK], ids=["whole", "masked"])
def test_derivatives_match_finite_differences(norm, mask):
    with jax.enable_x64():
        f = jax.jit(
            lambda x, scale, bias, epsilon: norm(x, scale, bias, mask=mask, epsilon=epsilon)
        )
        check_grads(
            f, [jnp.asarray(a, "float64") for a in (X, SCALE, BIAS, 0.1)], order=2, eps=1e-6
        )


@pytest.mark.parametrize("norm", [batch, group])
def test_nan_padding_reaches_neither_output_nor_gradient(norm):
    f = jax.jit(
        jax.value_and_grad(
            lambda *args: jnp.sin(jnp.where(MASK, norm(*args, mask=MASK), 0)).sum(), (0, 1, 2)
        )
    )
    for actual, expected in zip(
        *(jax.tree.leaves(f(x, SCALE, BIAS)) for x in (np.where(MASK, X, np.nan), X)), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(("x", "mask"), [(X[:0], None), (X, False)], ids=["empty", "masked"])
def test_no_data_leaves_the_statistics_alone(x, mask):
    y, stats = jaxreg.batch_norm(x, STATS, mask=mask)
    np.testing.assert_array_equal(stats, STATS)
    assert np.isfinite(y).all()
    np.testing.assert_array_equal(
        jaxreg.tracked_group_norm(x, STATS, num_groups=6, mask=mask)[1], STATS
    )


def test_devices_are_weighted_by_their_counts():
    def step(x, scale, mask, axis_name=None):
        return jaxreg.batch_norm(x, BatchStats.init(6), scale, mask=mask, axis_name=axis_name)

    def with_gradient(f):
        return jax.jit(
            lambda *args: (
                f(*args),
                jax.grad(lambda *args: jnp.sin(f(*args)[0]).sum(), (0, 1))(*args),
            )
        )

    expected = with_gradient(step)(X, SCALE, MASK)
    specs = P("a"), P(), P("a")
    sharded = jax.shard_map(lambda *args: step(*args, "a"), in_specs=specs, out_specs=(P("a"), P()))
    with jax.set_mesh(jax.make_mesh((4,), ("a",), devices=jax.devices("cpu"))):
        arguments = jax.device_put((X, SCALE, MASK), specs)
        actual = with_gradient(sharded)(*arguments)
        assert jax.jit(sharded).lower(*arguments).compile().as_text().count(" all-reduce(") <= 2
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5)


def test_axis_index_groups():
    mesh = jax.make_mesh((4,), ("a",), devices=jax.devices("cpu"))
    f = jax.shard_map(
        lambda x: batch(x, axis_name="a", axis_index_groups=[[0, 1], [2, 3]]),
        mesh=mesh,
        in_specs=P("a"),
        out_specs=P("a"),
        check_vma=False,
    )
    expected = [standardized(half, (0, 1), True, 1e-5)[0] for half in (X[:4], X[4:])]
    np.testing.assert_allclose(
        jax.jit(f)(jax.device_put(X, jax.NamedSharding(mesh, P("a")))),
        np.concatenate(expected),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxreg.batch_norm(X, BatchStats.init(5)), "stats has shapes"),
        (lambda: jaxreg.batch_norm(X, SCALE), "stats must be a BatchStats"),
        (lambda: batch(X, SCALE[:3]), "scale has shape"),
        (lambda: batch(X, mask=MASK[..., 0]), r"mask has shape \(8, 5\)"),
        (lambda: batch(X, axis=3), "axis=3 does not fit"),
        (lambda: jaxreg.group_norm(X), "num_groups=32 does not divide the 6 channels"),
        (lambda: group(X, reduction_axes=1), "must include the last axis"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
