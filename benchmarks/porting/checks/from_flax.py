"""Each difference from Flax is shown on both sides."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.training import early_stopping

import jaxreg
from benchmarks.porting.compare import normal, raises, same, same_noise, training
from benchmarks.porting.pages import KEY, section
from jaxreg import linen as reg

check = section("Flax")
X, ONES = normal(8, 6, 4), np.ones((100, 100), np.float32)


def batch_norm(module, x, mask=None, **options):
    """The output, and the running statistics."""
    layer = module.BatchNorm(use_running_average=False, momentum=0.0, **options)
    y, updated = layer.apply(layer.init(KEY, x), x, mask=mask, mutable="batch_stats")
    return y, updated["batch_stats"]


@check("Dropout's mask")
def mask(row):
    ours, theirs = (training(module.Dropout(0.3), ONES) for module in (reg, nn))
    same_noise(ours, theirs)
    assert (ours != theirs).any()


@check("A rate outside")
def bad_rate(row):
    same(training(nn.Dropout(-1.0), ONES), ONES / 2)
    assert raises(ValueError, lambda: training(reg.Dropout(-1.0), ONES))
    assert np.isnan(jax.jit(lambda p: reg.Dropout(p).apply({}, X, False, KEY))(-1.0)).all()


@check("A traced rate")
def traced(row):
    def call(module, rate, flag):
        return module.Dropout(rate).apply({}, X, flag, KEY)

    assert raises(TypeError, lambda: jax.jit(lambda rate: call(nn, rate, False))(0.3))
    assert raises(TypeError, lambda: jax.jit(lambda flag: call(nn, 0.3, flag))(False))
    same(jax.jit(call, static_argnums=0)(reg, 0.3, False), call(reg, 0.3, False))


@check("A mean far above")
def large_mean(row):
    x = X + 1e4
    variance = x.astype(np.float64).var((0, 1))
    assert np.abs(batch_norm(nn, x)[1]["var"] - variance).max() > 0.5
    same(batch_norm(reg, x)[1]["var"], variance, 1e-3)
    same(batch_norm(reg, x, use_fast_variance=False), batch_norm(reg, x), 0)


@check("force_float32_reductions")
def narrow_sums(row):
    x, narrow = jnp.bfloat16(X + 30), {"dtype": jnp.bfloat16, "param_dtype": jnp.bfloat16}
    ours, theirs = (batch_norm(m, x, force_float32_reductions=False, **narrow) for m in (reg, nn))
    variance = np.float64(x).var((0, 1))
    assert (ours[1]["var"].dtype, theirs[1]["var"].dtype) == (jnp.float32, jnp.bfloat16)
    same(ours[1]["var"], variance, 1e-2)
    assert np.abs(np.float64(theirs[1]["var"]) - variance).max() > 0.5


@check("A mask that is not")
def odd_mask(row):
    mask = np.arange(8.0).reshape(8, 1, 1)
    same(batch_norm(nn, X, mask), batch_norm(nn, X, mask != 0))
    assert raises(ValueError, lambda: batch_norm(reg, X, mask))
    assert np.isnan(jax.jit(lambda mask: batch_norm(reg, X, mask)[0])(mask)).any()


@check("NaN in masked")
def padding(row):
    mask = np.broadcast_to(np.arange(6)[:, None] < 4, X.shape)

    def both(module):
        y, pull = jax.vjp(lambda x: batch_norm(module, x, mask)[0], np.where(mask, X, np.nan))
        return y, pull(X * mask)[0]

    assert all(np.isnan(x).any() for x in both(nn))
    y, gradient = both(reg)
    same(y[~mask], 0)
    assert np.isfinite(gradient).all()


@check("An empty or fully masked")
def no_rows(row):
    for x, mask in ((X[:0], None), (X, np.zeros(X.shape, bool))):
        assert np.isnan(batch_norm(nn, x, mask)[1]["mean"]).all()
        same(batch_norm(reg, x, mask)[1], {"mean": np.zeros(4), "var": np.ones(4)})


@check("mask with axis_name")
def uneven_devices(row):
    x, mask = X.reshape(2, 24, 4), np.arange(48).reshape(2, 24, 1) < 30

    def mean(module):
        each = jax.vmap(lambda x, m: batch_norm(module, x, m, axis_name="i"), axis_name="i")
        return each(x, mask)[1]["mean"][0]

    same(mean(nn), x.mean(1, where=mask).mean(0))
    same(mean(reg), x.mean((0, 1), where=mask))


@check("GroupNorm with a mask")
def narrow_mask(row):
    mask = normal(8, 6, 1) > -1

    def call(module, mask):
        return module.GroupNorm(2).init_with_output(KEY, X, mask=mask)[0] * mask

    assert raises((TypeError, ValueError), lambda: call(nn, mask))
    same(call(reg, mask), call(nn, np.broadcast_to(mask, X.shape)))


@check("NNX BatchNorm")
def running_precision(row):
    def evaluate(module):
        layer = module.BatchNorm(4, dtype=jnp.bfloat16, rngs=nnx.Rngs(0))
        layer.mean[...] = jnp.full(4, 255.75)
        return layer(jnp.full((8, 4), 256, jnp.bfloat16), use_running_average=True)

    same(evaluate(nnx), 0)
    same(evaluate(jaxreg.nnx), 0.25)


@check("NNX GroupNorm")
def last_axis_only(row):
    def call(module):
        return module.GroupNorm(4, 2, reduction_axes=(-1,), rngs=nnx.Rngs(0))(X)

    expected = jax.nn.standardize(X.reshape(8, 6, 2, 2), epsilon=1e-6, algorithm="stable")
    same(call(jaxreg.nnx), expected.reshape(X.shape), 1e-3)
    assert np.abs(call(nnx) - expected.reshape(X.shape)).max() > 0.5


@check("Float64 input")
def wide_input(row):
    with jax.enable_x64():
        dtypes = [batch_norm(module, np.float64(X))[1]["mean"].dtype for module in (nn, reg)]
    assert dtypes == [np.float64, np.float32]


@check("An attention layer")
def attention(row):
    theirs = nn.MultiHeadAttention(2, dropout_rate=0.3)
    ours = theirs.clone(**row.options())
    variables = theirs.init(KEY, X, deterministic=True)
    same(*(layer.apply(variables, X, deterministic=True) for layer in (ours, theirs)))

    def spread(layer):
        def call(key):
            return layer.apply(variables, X, deterministic=False, rngs={"dropout": key})

        return jax.jit(jax.vmap(call))(jax.random.split(KEY, 1000)).std(0).mean()

    same(spread(ours) / spread(theirs), 1, 0.03)


@check("Embed, RNN")
def same_parameters(row):
    ids = np.arange(5)
    for theirs, ours, x in (
        (nn.Embed(5, 4), row.ours(0)(5, 4, rate=0.3), ids),
        (nn.Embed(5, 4), row.ours(1)(5, 4, use_bias=False), ids),
        (nn.RNN(nn.GRUCell(3)), row.ours(3)(nn.GRUCell(3), recurrent_rate=0.3), X),
    ):
        expected, variables = theirs.init_with_output(KEY, x)
        same(ours.init_with_output(KEY, x, deterministic=True), (expected, variables))


@check("EarlyStopping")
def stopping(row):
    losses = np.float32([5, 4, 4, 3, 3.5, 3.2, 3.1, 3.3, 3.4, 3.6])
    for n in range(4):
        theirs, steps = row.theirs(early_stopping, n=n), 0
        while not theirs.should_stop:
            theirs, steps = theirs.update(losses[steps]), steps + 1
        run = row.ours(n=n).run(lambda w, i: (w, jnp.asarray(losses)[i]), 0.0, len(losses))
        assert run.state.step == steps
