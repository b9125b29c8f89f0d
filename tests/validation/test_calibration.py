import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize, special
from sklearn.calibration import calibration_curve

from jaxreg import validation

RNG = np.random.default_rng(0)
TRUE = 2 * RNG.normal(size=(4, 500, 5))
LABELS = (TRUE + RNG.gumbel(size=TRUE.shape)).argmax(-1)
LOGITS = np.float32(2.5 * TRUE)
BOTH = validation.calibration_error, validation.fit_temperature


def test_the_error_and_the_plot_follow_scikit_learn_s_bins():
    confidence = special.softmax(np.float64(LOGITS), -1).max(-1).ravel()
    right = (LOGITS.argmax(-1) == LABELS).ravel()
    accuracy, said = calibration_curve(right, confidence, n_bins=15)
    rows = np.histogram(confidence, 15, (0, 1))[0]
    expected = np.average(abs(accuracy - said), weights=rows[rows > 0])
    assert validation.calibration_error(LOGITS, LABELS) == pytest.approx(expected, rel=1e-4)
    ax = validation.plot_reliability(LOGITS, LABELS, label="net", ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[1].get_xydata(), np.c_[said, accuracy], rtol=1e-4)
    assert ax.get_legend().get_texts()[0].get_text() == f"net (error {expected:.3f})"


def test_gaps_of_opposite_signs_do_not_cancel_and_certainty_has_a_bin():
    logits = np.float32([[0, -np.inf], [0, -np.inf], np.log([0.6, 0.4]), np.log([0.6, 0.4])])
    assert validation.calibration_error(logits, [0, 1, 0, 0]) == pytest.approx(0.45)


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_the_temperature_is_scipy_s_minimum(scale):
    def loss(log_t):
        log_p = special.log_softmax(np.float64(LOGITS) / np.exp(log_t), -1)
        return -np.take_along_axis(log_p, LABELS[..., None], -1).mean()

    best = np.exp(optimize.minimize_scalar(loss).x)
    assert best == pytest.approx(2.5, rel=0.1)
    assert validation.fit_temperature(scale * LOGITS, LABELS) == pytest.approx(scale * best, 1e-5)


def test_the_temperature_at_its_ends():
    assert validation.fit_temperature(LOGITS, LOGITS.argmax(-1)) < 0.01
    assert validation.fit_temperature(-LOGITS, LABELS) == pytest.approx(1000, rel=1e-3)


@pytest.mark.parametrize(("function", "empty"), [(BOTH[0], 0), (BOTH[1], 1)])
def test_padding_and_impossible_classes_count_for_nothing(function, empty):
    run = jax.jit(lambda logits, labels: function(logits, labels, ignore_index=-100))
    logits = np.pad(LOGITS, [(0, 1), (0, 0), (0, 1)], constant_values=-np.inf)
    labels = np.pad(LABELS, [(0, 1), (0, 0)], constant_values=-100)
    logits[-1] = np.nan
    assert run(logits, labels) == pytest.approx(float(function(LOGITS, LABELS)), rel=1e-5)
    assert run(logits, 0 * labels - 100) == empty
    assert np.isnan(run(logits, abs(labels) % 5))
    assert np.isnan(run(logits, np.where(labels == 4, 6, labels)))


@pytest.mark.parametrize("function", BOTH)
def test_probabilities_are_not_taken_for_logits(function):
    probabilities = special.softmax(LOGITS, -1)
    with pytest.raises(ValueError, match="Pass their logarithm"):
        function(probabilities, LABELS)
    assert jnp.isnan(jax.jit(function)(probabilities, LABELS))
