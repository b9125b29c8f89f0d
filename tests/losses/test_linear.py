"""The losses that make their logits in chunks, against the formulas on whole logits."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P
from scipy import special

from jaxreg import linear_cross_entropy, token_statistics
from jaxreg._core import cpu
from tests.programs import collectives

RNG = np.random.default_rng(0)
ROWS, CLASSES = (4, 6), 12
ARRAYS = {
    "hidden": RNG.normal(size=(*ROWS, 5)),
    "kernel": RNG.normal(size=(5, CLASSES)),
    "bias": RNG.normal(size=CLASSES),
    "weights": RNG.uniform(0.5, 2, ROWS),
}
ARRAYS = jax.tree.map(np.float32, ARRAYS)
HIDDEN, KERNEL = ARRAYS["hidden"], ARRAYS["kernel"]
REFERENCE = np.float32(RNG.normal(size=(*ROWS, 3))), np.float32(RNG.normal(size=(3, CLASSES)))
LABELS = np.where(RNG.random(ROWS) < 0.3, -100, RNG.integers(CLASSES, size=ROWS))
KNOBS = {"smoothing": 0.1, "z_loss": 0.03, "entropy_bonus": 0.2, "soft_cap": 4.0}
close = functools.partial(chex.assert_trees_all_close, rtol=2e-4, atol=2e-5)


def plain_statistics(hidden, kernel, bias=0.0, soft_cap=None, temperature=1.0, labels=LABELS):
    z = hidden @ kernel + bias
    z = (z if soft_cap is None else soft_cap * jnp.tanh(z / soft_cap)) / temperature
    log_p = jax.nn.log_softmax(z)
    log_prob = (jax.nn.one_hot(labels, z.shape[-1]) * log_p).sum(-1)
    return log_p, (log_prob, -(jnp.exp(log_p) * log_p).sum(-1), jax.nn.logsumexp(z, -1))


def plain_loss(weights=1.0, smoothing=0.0, z_loss=0.0, entropy_bonus=0.0, labels=LABELS, **head):
    log_p, (log_prob, entropy, normalizer) = plain_statistics(**head, labels=labels)
    losses = -(1 - smoothing) * log_prob - smoothing * log_p.mean(-1)
    losses += z_loss * normalizer**2 - entropy_bonus * entropy
    return jnp.average(losses, weights=weights * (labels >= 0))


def loss(labels=LABELS, chunk_size=5, **arguments):
    return linear_cross_entropy(
        **arguments, labels=labels, ignore_index=-100, chunk_size=chunk_size
    )


def with_gradient(f):
    """The value of `f(**arrays)`, and its gradient in all of them."""
    return jax.jit(jax.value_and_grad(lambda arrays: f(**arrays)))


def plain_values(reference, weights, soft_cap=4.0, temperature=0.7, **head):
    log_p, values = plain_statistics(**head, soft_cap=soft_cap, temperature=temperature)
    log_q, _ = plain_statistics(*reference, soft_cap=soft_cap, temperature=temperature)
    kl = (jnp.exp(log_p) * (log_p - log_q)).sum(-1)
    return jnp.stack([*values, kl]) * weights * (LABELS >= 0)


def values(labels=LABELS, soft_cap=4.0, temperature=0.7, **arguments):
    options = {"soft_cap": soft_cap, "temperature": temperature, "ignore_index": -100}
    return jnp.stack(token_statistics(**arguments, labels=labels, chunk_size=5, **options))


def scalar(f):
    return lambda **arguments: jnp.sin(f(**arguments)).sum()


@functools.cache
def expected():
    return jax.device_get(
        (
            with_gradient(functools.partial(plain_loss, **KNOBS))(ARRAYS),
            with_gradient(scalar(plain_values))(ARRAYS | {"reference": REFERENCE}),
        )
    )


def test_the_loss_and_its_gradient_in_every_array_and_knob():
    close(*(with_gradient(f)(ARRAYS | KNOBS) for f in (loss, plain_loss)))


def test_the_statistics_and_their_gradient_in_every_array_and_knob():
    arrays = ARRAYS | {"reference": REFERENCE, "soft_cap": 4.0, "temperature": 0.7}
    close(*(jax.jit(f)(**arrays) for f in (values, plain_values)))
    close(*(with_gradient(scalar(f))(arrays) for f in (values, plain_values)))


@pytest.mark.slow
def test_tied_embeddings_in_forward_mode_and_to_second_order():
    def derivatives(f):
        def of(table):
            return f(hidden=jnp.tanh(table[abs(LABELS) % CLASSES]), kernel=table.T, **KNOBS)

        def slope(table):
            return jax.jvp(of, (table,), (jnp.cos(table),))[1]

        return jax.jit(jax.value_and_grad(slope))(KERNEL.T)

    close(derivatives(loss), derivatives(plain_loss))


def test_padding_may_hold_anything():
    @jax.jit
    def run(hidden, labels, weights):
        def total(hidden, kernel):
            found = token_statistics(hidden, kernel, labels, weights=weights)
            mean = linear_cross_entropy(hidden, kernel, labels, weights=weights, **KNOBS)
            return mean + sum(found[:3]).sum()

        return jax.value_and_grad(total, (0, 1))(hidden, KERNEL)

    real = LABELS >= 0
    spoiled = np.where(real[..., None], HIDDEN, np.nan)
    result = run(spoiled, LABELS, real)
    chex.assert_tree_all_finite(result)
    close(result, run(HIDDEN, LABELS * real, real))
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(run(spoiled, LABELS, real & False)))
    assert np.isnan(run(HIDDEN, LABELS, real | True)[0])


def test_sums_of_microbatches_make_the_mean():
    total = jax.jit(functools.partial(loss, kernel=KERNEL, reduction="sum"))
    sums = [total(hidden=HIDDEN[i], labels=LABELS[i]) for i in range(4)]
    close(sum(sums) / (LABELS >= 0).sum(), jax.jit(plain_loss)(hidden=HIDDEN, kernel=KERNEL))


@pytest.mark.slow
def test_a_padded_vocabulary_and_the_accelerator_s_aligned_one(monkeypatch):
    monkeypatch.setattr(cpu, "unless_on_cpu", lambda plain, _, *inputs: plain(*inputs))
    wide = ARRAYS | {
        "kernel": np.pad(KERNEL, [(0, 0), (0, 1019)], constant_values=9),
        "bias": np.pad(ARRAYS["bias"], (0, 1019)),
    }
    exists = np.arange(1031) < CLASSES
    value, gradient = with_gradient(functools.partial(loss, where=exists, **KNOBS))(wide)
    assert not gradient["kernel"][:, CLASSES:].any()
    gradient |= {name: gradient[name][..., :CLASSES] for name in ("kernel", "bias")}
    close((value, gradient), expected()[0])
    close(*(jax.jit(f)(**wide, smoothing=0.5) for f in (loss, plain_loss)))


@pytest.mark.parametrize("function", [linear_cross_entropy, token_statistics])
def test_bfloat16_gradients_add_up_in_float32(function):
    """Every token adds the same to the gradient. A sum in bfloat16 would stall at 256 of them."""
    hidden, kernel = jnp.ones((1024, 1), "bfloat16"), jnp.zeros((1, 2), "bfloat16")

    def mean(kernel):
        result = function(hidden, kernel, np.zeros(1024, int), chunk_size=1)
        return -result.log_prob.mean() if isinstance(result, tuple) else result

    assert jax.jit(jax.grad(mean))(kernel).tolist() == [[-0.5, 0.5]]


def test_wide_logits_are_not_rounded():
    hidden, kernel = jnp.asarray(10 * HIDDEN, "bfloat16"), jnp.asarray(KERNEL, "bfloat16")
    log_p = special.log_softmax(np.float64(hidden) @ np.float64(kernel), -1)[..., 0]
    labels = np.zeros(ROWS, int)
    close(jax.jit(token_statistics)(hidden, kernel, labels).log_prob, np.float32(log_p))
    mean = jax.jit(functools.partial(linear_cross_entropy, wide_logits=True))
    assert mean(hidden, kernel, labels) == pytest.approx(-log_p.mean(), rel=1e-6)


@pytest.mark.parametrize("function", [linear_cross_entropy, token_statistics])
def test_an_eighth_of_the_logits_memory(function):
    def total(*arguments):
        return sum(leaf.sum() for leaf in jax.tree.leaves(function(*arguments)))

    shapes = [((16, 1000, 512), "float32"), ((512, 32_000), "float32"), ((16, 1000), "int32")]
    step = jax.jit(jax.grad(total, (0, 1))).lower(*(jax.ShapeDtypeStruct(*s) for s in shapes))
    assert step.compile().memory_analysis().temp_size_in_bytes < 16_000 * 32_000 * 4 / 8


def specs(rows, classes):
    return {
        "hidden": P(*rows),
        "weights": P(*rows),
        "kernel": P(None, classes),
        "bias": P(classes),
        "reference": (P(*rows), P(None, classes)),
    }


def run_sharded(layout, loss, values):
    arrays = jax.device_put(ARRAYS | {"reference": REFERENCE}, layout)
    labels = jax.device_put(LABELS, layout["weights"])

    @jax.jit
    def both(arrays, labels):
        head = {name: arrays[name] for name in ARRAYS}
        total = jax.value_and_grad(lambda arrays: jnp.sin(values(arrays, labels)).sum())
        return jax.value_and_grad(loss)(head, labels), total(arrays)

    compiled = both.lower(arrays, labels).compile()
    close(jax.device_get(compiled(arrays, labels)), expected())
    assert set(collectives(compiled)) == {"all-reduce"}


@pytest.mark.parametrize(
    ("axis_type", "rows", "classes"),
    [(AxisType.Auto, ("a", "b"), "c"), (AxisType.Explicit, (None, "a"), ("b", "c"))],
    ids=["Auto", "Explicit"],
)
@pytest.mark.slow
def test_nothing_is_gathered_under_jit(axis_type, rows, classes):
    with jax.set_mesh(jax.make_mesh((2, 2, 2), ("a", "b", "c"), (axis_type,) * 3)):
        run_sharded(
            specs(rows, classes),
            lambda arrays, labels: loss(labels, **arrays, **KNOBS),
            lambda arrays, labels: values(labels, **arrays),
        )


@pytest.mark.parametrize("check_vma", [True, False])
@pytest.mark.slow
def test_nothing_is_gathered_under_shard_map(check_vma):
    layout = specs(["a"], ("b", "c"))

    def mapped(f, out_specs, **options):
        def local(arrays, labels):
            return f(labels, **arrays, class_axis_name=("b", "c"), **options)

        return lambda arrays, labels: jax.shard_map(
            local,
            in_specs=({name: layout[name] for name in arrays}, P("a")),
            out_specs=out_specs,
            check_vma=check_vma,
        )(arrays, labels)

    with jax.set_mesh(jax.make_mesh((2, 2, 2), ("a", "b", "c"))):
        run_sharded(layout, mapped(loss, P(), axis_name="a", **KNOBS), mapped(values, P(None, "a")))


def test_a_split_vocabulary_must_be_named():
    with jax.set_mesh(jax.make_mesh((2,), ("m",))):
        local = jax.shard_map(lambda kernel: loss(hidden=HIDDEN, kernel=kernel), out_specs=P())
        with pytest.raises(ValueError, match="name them in class_axis_name"):
            jax.eval_shape(local, jax.device_put(KERNEL, P(None, "m")))


@pytest.mark.slow
def test_export_with_symbolic_tokens():
    @jax.jit
    def both(hidden, labels):
        found = token_statistics(hidden, KERNEL, labels, ignore_index=-100)
        return jax.grad(lambda k: loss(labels, hidden=hidden, kernel=k))(KERNEL), found.log_prob

    shape = jax.export.symbolic_shape("b, t")
    shapes = jax.ShapeDtypeStruct((*shape, 5), "float32"), jax.ShapeDtypeStruct(shape, "int32")
    gradient, log_prob = jax.export.export(both)(*shapes).call(HIDDEN, LABELS)
    close(gradient, jax.jit(jax.grad(lambda k: plain_loss(hidden=HIDDEN, kernel=k)))(KERNEL))
    close(log_prob, jax.jit(plain_statistics)(HIDDEN, KERNEL)[1][0])


def test_every_traced_knob_out_of_range_gives_nan():
    good = ARRAYS | KNOBS | {"where": np.ones(CLASSES, np.float32)}
    traced = with_gradient(loss)
    assert np.isfinite(traced(good)[0])
    for name in (*KNOBS, "weights", "where"):
        value, gradient = traced(good | {name: -good[name]})
        assert np.isnan([value, gradient["kernel"].sum()]).all(), name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": KERNEL.T}, "embedding.T"),
        ({"labels": LABELS[:, 1:]}, "labels has shape"),
        ({"labels": LABELS + CLASSES}, r"labels must be in \[0, 11\]"),
        ({"bias": np.ones(1)}, "a value for each class"),
        ({"weights": -ARRAYS["weights"]}, "weights must be in"),
        ({"reference": HIDDEN @ KERNEL}, "kl_divergence"),
        ({"reference": (HIDDEN, KERNEL[:, 1:])}, "the 12 classes of kernel"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        token_statistics(**{"hidden": HIDDEN, "kernel": KERNEL, "labels": LABELS} | change)
