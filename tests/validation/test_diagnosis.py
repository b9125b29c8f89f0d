import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxreg import validation

T = np.linspace(0, 1, 100)
FALL = 0.3 + 2 * np.exp(-12 * T)
NOISE = 0.02 * np.random.default_rng(0).normal(size=100)


@pytest.mark.parametrize(
    ("train", "held_out", "target", "verdict", "reason"),
    [
        (FALL, FALL + 0.01 + NOISE, None, "good fit", "Give a target"),
        (FALL, FALL + 0.01, 0.35, "good fit", "reached the target"),
        (FALL - 0.299, FALL - 0.298, None, "good fit", "within the margin"),
        (FALL, FALL + T**2 + NOISE, None, "overfitting", "worsened"),
        (FALL, FALL + 0.2, None, "overfitting", "worse than training"),
        (FALL, FALL + 0.01, 0.1, "underfitting", "short of the target"),
        (2.3 + NOISE, 2.3 - NOISE, None, "underfitting", "improved by only"),
        (2 - 1.5 * T, 2.01 - 1.5 * T, None, "underfitting", "still improved"),
        (FALL, np.where(T > 0.5, np.nan, FALL), None, "diverged", "NaN"),
        (np.exp(5 * T), np.exp(5 * T), None, "diverged", "worse than it began"),
        (FALL, np.where(T == 0, np.nan, FALL), None, "good fit", "within the margin"),
    ],
)
def test_verdicts(train, held_out, target, verdict, reason):
    for mode, sign in (("min", 1), ("max", -1)):
        found = validation.diagnose(
            sign * train, sign * held_out, mode=mode, target=target and sign * target
        )
        assert (found.verdict, found.best_step) == (verdict, np.nanargmin(held_out))
        assert found.best_metric == sign * np.nanmin(held_out)
        np.testing.assert_equal(found.gap, held_out[-1] - train[-1])
        assert reason in str(found)


@pytest.mark.parametrize(("fall", "verdict"), [(0.08, "overfitting"), (0.001, "good fit")])
def test_a_score_is_judged_as_its_error_is(fall, verdict):
    rise, late = np.minimum(0.5 + T / 0.3 * 0.43, 0.93), np.maximum(T - 0.3, 0) / 0.7
    curves = np.array([rise + 0.005 * late, rise - fall * late])
    found = [
        validation.diagnose(*1 - curves),
        validation.diagnose(*curves, mode="max"),
        validation.diagnose(*curves, mode="max", target=0.9),
        validation.diagnose(*100 * curves, mode="max"),
        validation.diagnose(*5 * curves, mode="max", perfect=5),
    ]
    assert {each.verdict for each in found} == {verdict}


def test_unequal_or_missing_curves_are_refused():
    with pytest.raises(ValueError, match="Record the training metric"):
        validation.diagnose(FALL * np.nan, FALL)
    with pytest.raises(ValueError, match="same steps"):
        validation.diagnose(FALL, FALL[::2])


def test_bias_and_variance_of_a_shrunken_mean():
    y = np.float32(np.random.default_rng(0).normal(3, 2, 50))
    fit, predict = lambda key, x, y: y.mean() / 2, lambda model, x: jnp.full(len(x), model)
    parts = validation.bias_variance(
        jax.random.key(0), fit, predict, (y, y), ([0, 0], [2, 4]), 4000
    )
    assert parts.variance == pytest.approx(y.var() / 50 / 4, rel=0.1)
    assert parts.squared_bias == pytest.approx(1 + (3 - y.mean() / 2) ** 2, rel=0.01)
    assert parts.error == parts.variance + parts.squared_bias


def legend(ax):
    ax.figure.savefig(io.BytesIO())
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def test_learning_curves_mark_the_best_and_keep_text_as_text():
    ax = Figure().subplots()
    validation.plot_learning_curves([3, 2, 1], [3, 2, 4], label="_a $^$", ylabel="$^$", ax=ax)
    validation.plot_learning_curves([3, 2, 1], [3, 2, 4], mode="max", ax=ax)
    assert legend(ax) == ["_a $^$ validation", "_a $^$ training", "validation", "training"]
    assert [ax.lines[i].get_xydata().tolist() for i in (2, 5)] == [[[1, 2]], [[2, 4]]]


def test_validation_curve_is_sorted_and_marks_the_choices():
    fit, score = lambda c, y, weights: c, lambda c, y: (jnp.log10(c) - 1) ** 2 + y
    folds = validation.k_fold(None, 2, 2)
    result = validation.cross_validate(fit, score, np.float32([-2, 2]), [100.0, 1.0, 10.0], folds)
    ax = validation.plot_validation_curve(result, ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[1, 1], [10, 0], [100, 1]], atol=1e-6)
    assert [line.get_xdata()[0] for line in ax.lines[1:]] == [10, 100]
    assert ax.get_xscale() == "log"


def test_coefficient_path_has_a_named_line_for_each_feature():
    ax = Figure().subplots()
    validation.plot_coefficient_path([1, 0], [[0, 1], [2, 3]], names=["_x", "$^$"], ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[2, 0], [3, 1]]
    assert (legend(ax), ax.get_xscale()) == (["_x", "$^$"], "linear")
