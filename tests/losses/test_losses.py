import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from scipy import special, stats

from jaxreg import entropy, smoothed_cross_entropy

RNG = np.random.default_rng(0)
LOGITS = 3 * RNG.normal(size=(3, 4, 7)).astype(np.float32)
LABELS = RNG.integers(6, size=(3, 4))
SOFT = np.pad(RNG.dirichlet(np.ones(6), (3, 4)), [(0, 0), (0, 0), (0, 1)]).astype(np.float32)
IMPOSSIBLE = jnp.array([-jnp.inf, 0, 0])


@given(smoothing=st.floats(0, 1))
@pytest.mark.parametrize("spread", ["all", "others"])
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("classes", [7, 6])
def test_value_and_gradient_against_explicit_targets(smoothing, spread, soft, classes):
    y = (SOFT if soft else np.eye(7)[LABELS])[..., :classes].astype(np.float64)
    target = (1 - smoothing) * y + smoothing * (
        1 / classes if spread == "all" else (1 - y) / (classes - 1)
    )
    log_p = special.log_softmax(LOGITS[..., :classes].astype(np.float64), -1)
    options = {"spread": spread, "where": None if classes == 7 else np.arange(7) < 6}
    loss, pull = jax.vjp(
        lambda z: smoothed_cross_entropy(z, SOFT if soft else LABELS, smoothing, **options), LOGITS
    )
    gradient = pull(jnp.ones_like(loss))[0]
    np.testing.assert_allclose(loss, -(target * log_p).sum(-1), atol=1e-5)
    np.testing.assert_allclose(gradient[..., :classes], np.exp(log_p) - target, atol=1e-5)
    assert not gradient[..., classes:].any()


def test_derivatives_in_logits_labels_and_smoothing():
    with jax.enable_x64():
        logits, soft, smoothing = (jnp.asarray(a, "float64") for a in (LOGITS, SOFT, 0.2))
        check_grads(jax.jit(smoothed_cross_entropy), (logits, soft, smoothing), order=2, eps=1e-6)
        check_grads(
            jax.jit(lambda z, s: smoothed_cross_entropy(z, LABELS, s)),
            (logits, smoothing),
            order=2,
            eps=1e-6,
        )
        check_grads(entropy, (logits,), order=2, eps=1e-6)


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


@pytest.mark.parametrize("padding", [[3, 0, 0], [np.nan] * 3, [-np.inf] * 3])
def test_ignored_rows(padding):
    logits = jnp.array([[1.0, 2, 3], padding])
    loss, pull = jax.vjp(
        lambda z: smoothed_cross_entropy(z, np.array([2, -100]), 0.1, ignore_index=-100), logits
    )
    np.testing.assert_allclose(loss, [0.5076, 0], atol=1e-4)
    np.testing.assert_array_equal(pull(jnp.ones(2))[0][1], 0)


def test_a_soft_row_of_zeros_is_ignored():
    loss, gradient = jax.value_and_grad(smoothed_cross_entropy)(LOGITS[0, 0], np.zeros(7), 0.1)
    np.testing.assert_array_equal([loss, *gradient], 0)


def test_large_offsets_and_narrow_floats():
    logits = RNG.normal(size=(2, 30_000))
    for z in (jnp.asarray(logits + 1000, "float32"), jnp.asarray(logits + 8, "float16")):
        log_p = special.log_softmax(np.asarray(z, np.float64), -1)
        np.testing.assert_allclose(
            smoothed_cross_entropy(z, np.uint8([0, 0]), 0.1),
            -0.9 * log_p[:, 0] - 0.1 * log_p.mean(-1),
            atol=1e-4,
        )


def test_no_array_the_size_of_the_logits_is_held():
    step = jax.jit(jax.value_and_grad(lambda z, y: smoothed_cross_entropy(z, y, 0.1).mean()))
    compiled = step.lower(
        jax.ShapeDtypeStruct((256, 16000), "float32"), np.zeros(256, int)
    ).compile()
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
