import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from scipy import special, stats

import jaxreg
from jaxreg import entropy, kl_divergence, smoothed_binary_cross_entropy, smoothed_cross_entropy
from jaxreg._core import cpu

RNG = np.random.default_rng(0)
LOGITS = 3 * RNG.normal(size=(3, 4, 7)).astype(np.float32)
LABELS = RNG.integers(6, size=(3, 4))
SOFT = np.pad(RNG.dirichlet(np.ones(6), (3, 4)), [(0, 0), (0, 0), (0, 1)]).astype(np.float32)
IMPOSSIBLE = jnp.array([-jnp.inf, 0, 0])


WEIGHTS = RNG.uniform(0, 3, 7).astype(np.float32)


@functools.cache
def with_gradient(spread):
    @jax.jit
    def run(logits, *arguments, **options):
        loss, pull = jax.vjp(
            lambda z: smoothed_cross_entropy(z, *arguments, spread=spread, **options), logits
        )
        return loss, pull(jnp.ones_like(loss))[0]

    return run


@given(smoothing=st.floats(0, 1), z_loss=st.floats(0, 0.1))
@pytest.mark.parametrize(
    ("spread", "soft", "classes", "weighted"),
    [
        ("all", False, 7, True),
        ("all", True, 6, False),
        ("others", False, 6, False),
        ("others", True, 6, True),
    ],
)
def test_against_explicit_targets(smoothing, z_loss, spread, soft, classes, weighted):
    y = (SOFT if soft else np.eye(7)[LABELS])[..., :classes].astype(np.float64)
    target = (1 - smoothing) * y + smoothing * (
        1 / classes if spread == "all" else (1 - y) / (classes - 1)
    )
    target *= WEIGHTS[:classes] if weighted else 1
    normalizer = special.logsumexp(np.float64(LOGITS[..., :classes]), -1, keepdims=True)
    log_p = LOGITS[..., :classes] - normalizer
    loss, gradient = map(
        np.asarray,
        with_gradient(spread)(
            LOGITS,
            SOFT if soft else LABELS,
            smoothing,
            z_loss=z_loss,
            where=None if classes == 7 else np.arange(7) < 6,
            class_weights=WEIGHTS if weighted else None,
        ),
    )
    expected = z_loss * normalizer[..., 0] ** 2 - (target * log_p).sum(-1)
    np.testing.assert_allclose(loss, expected, atol=3e-5)
    expected = np.exp(log_p) * (target.sum(-1, keepdims=True) + 2 * z_loss * normalizer) - target
    np.testing.assert_allclose(gradient[..., :classes], expected, atol=1e-5)
    assert not gradient[..., classes:].any()


@pytest.mark.slow
def test_derivatives_in_every_argument_to_second_order():
    def total(logits, soft, smoothing, weights):
        options = {"class_weights": weights, "z_loss": smoothing}
        losses = [smoothed_cross_entropy(logits, y, smoothing, **options) for y in (soft, LABELS)]
        return jnp.sin(sum(losses) + entropy(logits) + kl_divergence(logits, soft)).sum()

    with jax.enable_x64():
        arguments = tuple(jnp.asarray(a, "float64") for a in (LOGITS, SOFT, 0.2, WEIGHTS))
        both = jax.jit(jax.value_and_grad(total, range(4)))
        check_grads(both, arguments, order=1, modes=["fwd"], eps=1e-6)
        _, gradients = both(*arguments)
        for i, gradient in enumerate(gradients):
            step = 1e-6 * np.cos(np.arange(gradient.size)).reshape(gradient.shape)
            up, down = (
                both(*arguments[:i], arguments[i] + s, *arguments[i + 1 :])[0]
                for s in (step, -step)
            )
            assert (up - down) / 2 == pytest.approx(np.vdot(gradient, step), rel=1e-5)


@pytest.mark.parametrize("label", [1, np.float32([0, 1, 0])], ids=["hard", "soft"])
@pytest.mark.parametrize(
    ("smoothing", "where"), [(0.0, None), (0.1, np.array([False, True, True]))]
)
def test_an_impossible_class(label, smoothing, where):
    loss, gradient = jax.jit(jax.value_and_grad(smoothed_cross_entropy))(
        IMPOSSIBLE, label, smoothing, where=where
    )
    assert loss == pytest.approx(0.693147, abs=1e-6)
    np.testing.assert_allclose(gradient, np.array([0, -0.5, 0.5]) * (1 - smoothing), atol=1e-6)


@pytest.mark.parametrize("label", [3, -1])
def test_a_label_out_of_range(label):
    logits = jnp.array([1.0, 2, 3])
    for known in (label, jnp.array(label)):
        with pytest.raises(ValueError, match=rf"labels must be in \[0, 2\], got {label}"):
            smoothed_cross_entropy(logits, known, 0.1)
    loss, gradient = jax.jit(jax.value_and_grad(smoothed_cross_entropy))(logits, label, 0.1)
    assert np.isnan([loss, *gradient]).all()


@pytest.mark.parametrize("label", [0, np.float32([1, 0, 0])], ids=["hard", "soft"])
def test_a_label_on_a_masked_class_is_nan(label):
    assert np.isnan(smoothed_cross_entropy(np.zeros(3), label, 0.1, where=[False, True, True]))


MASK = np.array([[True], [False]])
PADDED = {
    "ignore_index": lambda z, s: smoothed_cross_entropy(
        z, np.array([2, -100]), s, z_loss=s, ignore_index=-100
    ),
    "soft zeros": lambda z, s: smoothed_cross_entropy(z, np.eye(3)[[2, 2]] * MASK, s, z_loss=s),
    "rows": lambda z, s: smoothed_cross_entropy(z, np.array([2, -1]), s, where=MASK),
    "no class": lambda z, s: smoothed_cross_entropy(
        z, np.array([2, 2]), s, where=MASK.repeat(3, 1)
    ),
    "soft NaN": lambda z, s: smoothed_cross_entropy(
        z, np.where(MASK, [0, 0, 1], np.nan), s, where=MASK
    ),
    "entropy": lambda z, s: s * entropy(z, where=MASK),
    "kl": lambda z, s: kl_divergence(z, s * z, where=MASK),
    "binary": lambda z, s: smoothed_binary_cross_entropy(
        z, np.where(MASK, 1, -100), s, where=MASK
    ).sum(1),
}


@pytest.mark.parametrize("name", PADDED)
def test_padding_reaches_no_loss_or_gradient(name):
    @jax.jit
    def run(logits):
        loss, pull = jax.vjp(lambda z: PADDED[name](z, 0.1), logits)
        return loss, pull(jnp.ones(2))[0]

    clean = jax.device_get(run(np.float32([[1, 2, 3], [3, 0, 0]])))
    assert clean[0][0] > 0
    np.testing.assert_array_equal([clean[0][1], *clean[1][1]], 0)
    for junk in (np.nan, np.inf, -np.inf):
        np.testing.assert_equal(jax.device_get(run(np.float32([[1, 2, 3], [junk] * 3]))), clean)
    assert PADDED[name](np.float32([[1, 2, 3], [np.nan] * 3]), 0.1)[1] == 0


def test_padding_does_not_reach_the_gradient_of_a_knob():
    slope = jax.jit(jax.grad(lambda s, z: PADDED["ignore_index"](z, s).sum()))
    assert slope(0.1, np.float32([[1, 2, 3], [np.nan] * 3])) == pytest.approx(1 + 3.4076**2, 1e-4)


@pytest.mark.parametrize(
    ("axis", "where"),
    [(-1, LABELS > 1), (1, LOGITS[:, 0] > 0), ((2, 0), None), (None, LOGITS > -1)],
    ids=["a mask of rows", "classes in the middle", "two axes", "all axes"],
)
def test_optax_s_axes_and_masks(axis, where):
    @jax.jit
    def differences(logits):
        soft = jax.nn.softmax(-logits, axis, None if axis is not None else where)
        ours = smoothed_cross_entropy(logits, soft, 0.0, axis=axis, where=where)
        found = [ours - optax.softmax_cross_entropy(logits, soft, axis, where)]
        if axis is not None:
            hard = 1 + jnp.arange(ours.size).reshape(ours.shape) % 3
            theirs = optax.softmax_cross_entropy_with_integer_labels(logits, hard, axis, where)
            found.append(smoothed_cross_entropy(logits, hard, 0.0, axis=axis, where=where) - theirs)
        return jnp.stack(found)

    np.testing.assert_allclose(differences(LOGITS), 0, atol=1e-5)


def test_a_soft_label_s_mass_scales_its_whole_loss():
    loss = jax.jit(smoothed_cross_entropy)
    np.testing.assert_allclose(loss(LOGITS, SOFT / 4, 0.3), loss(LOGITS, SOFT, 0.3) / 4, rtol=1e-5)


def test_labels_broadcast_as_in_optax():
    ours = jax.jit(smoothed_cross_entropy)
    for soft in (SOFT[0, 0], SOFT[:1]):
        expected = -(soft * special.log_softmax(LOGITS, -1)).sum(-1)
        np.testing.assert_allclose(ours(LOGITS, soft, 0.0), expected, atol=1e-5)
    expected = -special.log_softmax(LOGITS, -1)[..., 2]
    np.testing.assert_allclose(ours(LOGITS, np.full((3, 1), 2), 0.0), expected, atol=1e-5)


@pytest.mark.slow
def test_export_with_symbolic_rows_and_classes():
    @jax.jit
    @jax.grad
    def gradient(z, y):
        losses = smoothed_cross_entropy(z, y, 0.1, ignore_index=0, where=z > -9)
        return (losses + smoothed_cross_entropy(z, z**2 / 200, 0.1) + kl_divergence(z, -z)).sum()

    shape = jax.export.symbolic_shape("b, t, k")
    shapes = jax.ShapeDtypeStruct(shape, "float32"), jax.ShapeDtypeStruct(shape[:2], "int32")
    exported = jax.export.export(gradient)(*shapes)
    np.testing.assert_allclose(exported.call(LOGITS, LABELS), gradient(LOGITS, LABELS), atol=1e-5)


def test_the_cpu_hint_changes_no_value():
    x = RNG.random((2, 3 * 20_011), np.float32)
    hinted = jax.jit(lambda x: cpu.row_sum([jax.lax.sub, jax.lax.add], x, x[:, :1]))(x)
    np.testing.assert_allclose(hinted[:, 0], (np.float64(x) ** 2 - x[:, :1] ** 2).sum(1), rtol=1e-4)


def test_a_confident_bfloat16_row_keeps_its_gradient():
    """The softmax and the label nearly cancel, so neither may be rounded first."""
    gradient = jax.jit(jax.grad(smoothed_cross_entropy))(jnp.array([8, 0], "bfloat16"), 0, 0.0)
    np.testing.assert_allclose(np.float32(gradient), np.array([-1, 1]) * special.expit(-8), 0.01)


def test_large_offsets_and_narrow_floats():
    logits = RNG.normal(size=(2, 50_257))
    for z in (jnp.asarray(logits + 1000, "float32"), jnp.asarray(logits + 8, "float16")):
        log_p = special.log_softmax(np.asarray(z, np.float64), -1)
        np.testing.assert_allclose(
            smoothed_cross_entropy(z, np.uint8([0, 0]), 0.1),
            -0.9 * log_p[:, 0] - 0.1 * log_p.mean(-1),
            atol=1e-4,
        )


@pytest.mark.parametrize("loss", [lambda z: smoothed_cross_entropy(z, 0, 0.1), entropy])
def test_no_array_the_size_of_the_logits_is_held(loss):
    step = jax.jit(jax.value_and_grad(lambda z: loss(z).mean()))
    compiled = step.lower(jax.ShapeDtypeStruct((256, 16000), "bfloat16")).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 256 * 16000


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (LABELS[..., None], {}, "labels has shape"),
        (LABELS.astype(float), {}, "labels must hold integers"),
        (SOFT, {"ignore_index": 0}, "needs integer labels"),
        (LOGITS, {}, r"labels must be in \[0, 1"),
        (LABELS, {"spread": "rest"}, "spread must be one of"),
    ],
)
def test_bad_arguments(labels, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        smoothed_cross_entropy(LOGITS, labels, 0.1, **options)


def test_entropy_is_scipy_s():
    for classes in (7, 4):
        expected = stats.entropy(
            special.softmax(LOGITS[..., :classes].astype(np.float64), -1), axis=-1
        )
        np.testing.assert_allclose(
            entropy(LOGITS, where=np.arange(7) < classes), expected, atol=1e-6
        )


@pytest.mark.parametrize("first", [-np.inf, -200])
def test_entropy_with_an_impossible_class(first):
    logits = jnp.array([first, 0.0, 0.0])
    assert entropy(logits) == pytest.approx(0.693147, abs=1e-6)
    np.testing.assert_allclose(
        [jax.grad(entropy)(logits), jax.jacfwd(entropy)(logits)], 0, atol=1e-7
    )


def test_entropy_of_no_classes_is_zero():
    value, gradient = jax.value_and_grad(entropy)(IMPOSSIBLE, where=False)
    np.testing.assert_array_equal([value, *gradient], 0)


def test_kl_divergence_is_scipy_s():
    reference = RNG.normal(size=(4, 7)).astype(np.float32)
    for classes in (7, 4):
        p, q = (special.softmax(np.float64(z[..., :classes]), -1) for z in (LOGITS, reference))
        found = jax.jit(kl_divergence)(LOGITS + 100, reference, where=np.arange(7) < classes)
        np.testing.assert_allclose(found, special.rel_entr(p, q).sum(-1), atol=2e-5)


def test_kl_divergence_at_its_edges():
    both = jax.jit(jax.value_and_grad(kl_divergence, (0, 1)))
    value, gradients = both(IMPOSSIBLE, IMPOSSIBLE)
    np.testing.assert_array_equal([value, *gradients[0], *gradients[1]], 0)
    value, gradients = both(IMPOSSIBLE, np.zeros(3, np.float32))
    np.testing.assert_allclose([value, *gradients[1]], [np.log(1.5), 1 / 3, -1 / 6, -1 / 6], 1e-5)
    assert both(np.zeros(3, np.float32), IMPOSSIBLE)[0] == np.inf
    assert np.min(jax.jit(kl_divergence)(LOGITS, LOGITS + 0.3)) == 0


def test_the_binary_loss_against_explicit_targets():
    target = 0.8 * SOFT.astype(np.float64) + 0.1
    z = np.float64(10 * LOGITS)
    expected = -WEIGHTS * target * special.log_expit(z) - (1 - target) * special.log_expit(-z)
    loss = jax.jit(smoothed_binary_cross_entropy)
    np.testing.assert_allclose(
        loss(10 * LOGITS, SOFT, 0.2, positive_weight=WEIGHTS), expected, 1e-5
    )
    np.testing.assert_array_equal(
        loss(np.float32([np.inf, -np.inf]), np.array([True, False]), 0.0), 0
    )


@pytest.mark.slow
def test_rows_may_be_split_under_shard_map():
    logits = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)

    def losses(z):
        def total(z):
            labels, kernel = z.argmin(-1), jnp.eye(5)
            rows = jaxreg.smoothed_cross_entropy(z, labels, 0.1) + jaxreg.entropy(z)
            rows += (
                jaxreg.kl_divergence(z, z * z) + jaxreg.token_statistics(z, kernel, labels).entropy
            )
            return rows.sum() + len(z) * jaxreg.linear_cross_entropy(z, kernel, labels)

        return jax.grad(total)(z)

    expected = np.asarray(jax.jit(losses)(logits))
    with jax.set_mesh(jax.make_mesh((2,), ("d",))):
        split = jax.jit(jax.shard_map(losses, out_specs=jax.P("d")))
        np.testing.assert_allclose(split(jax.device_put(logits, jax.P("d"))), expected, atol=1e-5)
