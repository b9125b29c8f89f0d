import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import PartitionSpec as P

import jaxreg
from jaxreg import BatchStats
from jaxreg._core import cpu
from tests.programs import collectives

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


def test_the_unbiased_variance_counts_only_unmasked_elements():
    y, stats = jaxreg.batch_norm(X, STATS, momentum=0, mask=MASK, unbiased=True)
    np.testing.assert_allclose(stats.var, X[MASK[..., 0]].var(0, ddof=1), rtol=1e-5)
    np.testing.assert_allclose(y, standardized(X, (0, 1), MASK, 1e-5)[0], atol=1e-5)


def test_ghost_batches_are_batches_of_their_own():
    mask = MASK & (np.arange(8) < 6)[:, None, None]
    parts = [standardized(X[i : i + 2], (0, 1), mask[i : i + 2], 1e-5) for i in (0, 2, 4)]
    expected, mean, var = map(np.concatenate, zip(*parts, strict=True))
    step = functools.partial(jaxreg.batch_norm, stats=STATS, momentum=0, ghost_size=2)
    # On two devices, the second of which has an empty ghost batch.
    halves = jax.vmap(
        lambda x, m: step(x, mask=m, axis_name="a"), out_axes=(0, None), axis_name="a"
    )
    for y, stats in step(X, mask=mask), halves(X.reshape(2, 4, 5, 6), mask.reshape(2, 4, 5, 1)):
        np.testing.assert_allclose(y.reshape(X.shape)[:6], expected, atol=1e-5)
        np.testing.assert_allclose(stats, [mean.mean((0, 1)), var.mean((0, 1))], rtol=1e-5)
    assert step(X[:3], use_running_average=True)[0].shape == (3, 5, 6)


def test_running_statistics_converge_from_bfloat16_and_on_a_constant_channel():
    x = np.float32([[1, 101325.3], [5, 101325.3]])
    narrow = jax.tree.map(lambda a: a.astype(jnp.bfloat16), BatchStats.init(2))
    stats = jaxreg.batch_norm(x, narrow)[1]
    stats = jax.lax.fori_loop(0, 2000, lambda _, stats: jaxreg.batch_norm(x, stats)[1], stats)
    y, _ = jaxreg.batch_norm(x, stats, use_running_average=True)
    np.testing.assert_allclose(y, [[-1, 0], [1, 0]], atol=1e-4)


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


@pytest.mark.parametrize(
    ("groups", "mask", "repeats"),
    [(1, None, 1), (6, MASK, 1), (2, np.sin(X) > -0.9, 1), (2, MASK, 3), (3, None, 3)],
)
def test_group_norm_is_numpy_s(groups, mask, repeats):
    """Few positions take another path than many do."""
    x, mask = (None if a is None else a.repeat(repeats, 1) for a in (X, mask))
    y = jaxreg.group_norm(x, SCALE, BIAS, num_groups=groups, mask=mask)
    expected = grouped(x, groups, True if mask is None else mask)[0] * SCALE + BIAS
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4)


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
@pytest.mark.parametrize("masked", [False, True])
def test_a_large_mean_does_not_cancel(norm, masked):
    """Under a mask, the data is a short run that an even sample of the positions would miss."""
    kept = slice(1030, 1130) if masked else slice(None)
    mask = np.zeros((4096, 1), bool)
    mask[kept] = True
    noise = np.random.default_rng(1).normal(size=(4, 4096, 6))

    def run(x):
        x = np.float32(np.where(mask, x, 0))
        return np.asarray(norm(x, mask=mask if masked else None), np.float64)[:, kept]

    y = run(1e4 + noise)
    np.testing.assert_allclose([y.mean(), y.std()], [0, 1], atol=1e-3)
    np.testing.assert_array_equal(run(0 * noise + np.repeat([254.7, 101325.3], 3)), 0)


def test_an_outlier_in_the_sample_costs_little_precision():
    x = np.random.default_rng(1).normal(size=(256, 1024, 1)).astype(np.float32)
    for position in (0, 256, 512):
        spiked = x.copy()
        spiked[:, position] = 1e4
        expected = standardized(spiked, (1, 2), True, 1e-6)[0]
        np.testing.assert_allclose(jaxreg.group_norm(spiked, num_groups=1), expected, atol=5e-3)


@pytest.mark.parametrize(("norm", "dtype"), [(batch, "float16"), (group, "uint8")])
def test_narrow_input_does_not_overflow(norm, dtype):
    x = RNG.integers(256, size=(4, 4096, 6))
    np.testing.assert_allclose(norm(x.astype(dtype)), norm(x.astype(np.float32)), atol=2e-3)


@pytest.mark.parametrize(
    ("norm", "x", "mask"), [(batch, X, MASK), (group, X, None), (group, X.reshape(4, 10, 6), None)]
)
def test_derivatives_are_those_of_the_plain_formula(norm, x, mask):
    def plain(x, scale, bias, epsilon, mask):
        split, axes = (x, (0, 1)) if norm is batch else (x.reshape(*x.shape[:2], 2, 3), (1, 3))
        deviation = split - split.mean(axes, keepdims=True, where=mask)
        var = (deviation**2).mean(axes, keepdims=True, where=mask)
        return (deviation / jnp.sqrt(var + epsilon)).reshape(x.shape) * scale + bias

    def derivatives(f):
        def loss(args):
            return jnp.sin(f(*args[:3], epsilon=args[3], mask=mask)).sum()

        args = x, SCALE, BIAS, np.float32(0.1)
        return jax.tree.leaves(
            jax.jit(lambda: jax.jvp(jax.grad(loss), (args,), (jax.tree.map(np.cos, args),)))()
        )

    for actual, expected in zip(derivatives(norm), derivatives(plain), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("shape", [(3, 14, 6, 4), (2, 37, 1, 4)], ids=["even", "padded"])
def test_the_cpu_wrappers_change_no_value(shape):
    """Sums of small integers are exact in any order."""
    a, b = np.random.default_rng(2).integers(-9, 9, (2, *shape)).astype(np.float32)

    def sums(a, b, axes):
        return a.sum(axes, keepdims=True), b.sum(axes, keepdims=True)

    def line(x, gain, shift):
        return x * gain + shift

    def results(sums, line):
        y, pull = jax.vjp(line, a, a[:, :1, :1], b[:, :1, :1])
        return *sums(a, b, (1, 3)), y, *pull(b)

    wrappers = cpu.summed_together(sums), cpu.gradients_summed_together(line)
    with jax.default_device("cpu"):
        compiled = jax.jit(lambda: results(*wrappers)).lower()
    assert "complex" in compiled.as_text()
    for actual, expected in zip(
        compiled.compile()(), jax.jit(lambda: results(sums, line))(), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "norm",
    [
        functools.partial(jaxreg.batch_norm, stats=STATS),
        functools.partial(jaxreg.tracked_group_norm, stats=BatchStats.init(2), num_groups=2),
    ],
    ids=["batch", "group"],
)
def test_nan_padding_reaches_no_output_statistic_or_gradient(norm):
    @jax.jit
    @functools.partial(jax.value_and_grad, argnums=(0, 1, 2), has_aux=True)
    def run(x, scale, bias, frozen):
        y, stats = norm(x, scale=scale, bias=bias, mask=MASK, use_running_average=frozen)
        return jnp.where(MASK, y**3, 0).sum(), stats

    for frozen in (False, True):
        expected = jax.tree.leaves(run(X, SCALE, BIAS, frozen))
        for junk in (np.nan, -np.inf):
            actual = jax.tree.leaves(run(np.where(MASK, X, junk), SCALE, BIAS, frozen))
            for a, b in zip(actual, expected, strict=True):
                np.testing.assert_allclose(a, b, rtol=1e-5, equal_nan=False)
    # When it is frozen, no example reaches another, masked or not.
    gradient = run(np.where(np.arange(8)[:, None, None] == 0, np.nan, X), SCALE, BIAS, True)[1][0]
    assert np.isfinite(gradient[1:]).all()
    np.testing.assert_array_equal(
        np.asarray(norm(np.where(MASK, X, np.nan), mask=MASK)[0])[1, 1:], 0
    )


@pytest.mark.parametrize("mask", [np.where(MASK, 0, -np.inf), np.where(MASK, 0, -1e4)])
def test_a_traced_additive_mask_gives_nan(mask):
    y, stats = jax.jit(jaxreg.batch_norm)(X, STATS, mask=mask)
    assert np.isnan(y).all()
    assert np.isnan(stats).all()


def test_complex_input():
    x = X + 1j * X[::-1] ** 2
    y, stats = jaxreg.batch_norm(x, STATS, momentum=0)
    np.testing.assert_allclose(y, (x - x.mean((0, 1))) / x.std((0, 1)), atol=1e-5)
    np.testing.assert_allclose(stats.var, x.var((0, 1)), rtol=1e-5)


def test_symbolic_shapes():
    def both(x, mask):
        return batch(x, mask=mask), group(x), batch(x, use_running_average=True)

    shapes = jax.export.symbolic_args_specs((X, MASK), "b, t, _")
    exported = jax.export.export(jax.jit(both))(*shapes)
    expected = standardized(X, (0, 1), MASK, 1e-5)[0], grouped(X, 2)[0], X
    np.testing.assert_allclose(exported.call(X, MASK), expected, atol=1e-4)


def test_evaluation_needs_no_bound_axis():
    np.testing.assert_allclose(batch(X, use_running_average=True, axis_name="a"), X, rtol=1e-5)


@pytest.mark.parametrize("devices", [4, 40])
def test_devices_keep_a_large_mean_stable(devices):
    """Many devices take another path than few do."""
    x = (1e4 + np.random.default_rng(1).normal(size=(devices, 3, 6))).astype(np.float32)
    y = jax.vmap(functools.partial(batch, axis_name="a"), axis_name="a")(x)
    np.testing.assert_allclose(y, standardized(x, (0, 1), True, 1e-5)[0], atol=2e-3)


def test_a_sharded_sequence_on_explicit_axes():
    x, mask = X.reshape(2, 20, 6), MASK.reshape(2, 20, 1)
    mesh = jax.make_mesh((4, 2), ("a", "b"))
    sharded = jax.device_put(x, jax.NamedSharding(mesh, P(None, "a", "b")))
    expected = standardized(x, (0, 1), mask, 1e-5)[0], grouped(x, 3, mask)[0]
    both = jax.jit(lambda x: (batch(x, mask=mask), jaxreg.group_norm(x, num_groups=3, mask=mask)))
    for y, wanted in zip(both(sharded), expected, strict=True):
        np.testing.assert_allclose(y, wanted, atol=1e-5)
        assert y.sharding == sharded.sharding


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
        arguments = jax.device_put((X, SCALE, np.float32(MASK)), specs)
        actual = with_gradient(sharded)(*arguments)
        assert collectives(jax.jit(sharded).lower(*arguments).compile()) == ["all-reduce"]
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
        (lambda: batch(X, ghost_size=3), "ghost_size=3 must divide the batch"),
        (lambda: batch(X, axis=3), "axis=3 does not fit"),
        (lambda: jaxreg.group_norm(X), "num_groups=32 does not divide the 6 channels"),
        (lambda: group(X, reduction_axes=1), "must include the last axis"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
