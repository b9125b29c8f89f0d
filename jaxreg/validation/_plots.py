"""Plots, which need the `plot` extra. Each draws on `ax`, or on a new figure, and returns it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg._core import checks
from jaxreg.validation import _calibration, _candidates
from jaxreg.validation._cross_validate import CrossValidation
from jaxreg.validation._diagnose import as_curves, best_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_learning_curves(
    train: Any,
    validation: Any,
    *,
    mode: str = "min",
    label: str = "",
    ylabel: str = "loss",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots training (dashed) and validation (solid) curves, with a dot at the best evaluation.

    A validation curve that turns back while training still improves shows overfitting.

    Args:
        train: The metric on training data at each evaluation.
        validation: The same metric on held-out data.
        mode: "min" for a loss, "max" for a score.
        label: Names the run in the legend.
        ylabel: Names the metric.
        ax: The axes to draw on. To compare runs, draw each on the same ones.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> from jaxreg import validation
    >>> ax = Figure().subplots()
    >>> validation.plot_learning_curves([0.9, 0.5, 0.2], [1.0, 0.7, 0.8], ax=ax).get_ylabel()
    'loss'
    """
    checks.choice("mode", mode, ("min", "max"))
    train, validation = as_curves(train, validation)
    ax = _axes(ax, "evaluation", ylabel)
    (line,) = ax.plot(validation, label=_label(f"{label} validation"))
    ax.plot(train, "--", color=line.get_color(), label=_label(f"{label} training"))
    if (best := best_step(validation if mode == "min" else -validation)) >= 0:
        ax.plot(best, validation[best], "o", color=line.get_color())
    _legend(ax)
    return ax


def plot_validation_curve(
    result: CrossValidation,
    values: Any = None,
    *,
    xlabel: str = "strength",
    ylabel: str = "score",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots each candidate's mean score, within a band of one standard error.

    Two vertical lines mark the best candidate and the choice of the one-standard-error rule.

    Args:
        result: What `cross_validate` returned.
        values: Each candidate's place along the axis. By default it is the candidate itself, which
            must then be one number.
        xlabel: Names the setting.
        ylabel: Names the score.
        ax: The axes to draw on.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> from jaxreg import validation
    >>> ax = Figure().subplots()
    >>> fit, score = lambda guess, y, weights: guess, lambda guess, y: (y - guess) ** 2
    >>> folds = validation.k_fold(None, 2, 2)
    >>> result = validation.cross_validate(fit, score, [1.0, 2.0], [0.01, 0.1, 1.0], folds)
    >>> validation.plot_validation_curve(result, ax=ax).get_xscale()
    'log'
    """
    checks.instance("result", result, CrossValidation, "what cross_validate returns")
    if values is None:
        settings = _candidates.settings(result.candidates)
        if len(settings) != 1:
            raise ValueError(
                f"Each candidate has {len(settings)} numbers. Pass values=, one for each candidate."
            )
        values = settings[0]
    mean, error = np.asarray(result.mean), np.asarray(result.standard_error)
    values, order = _positions("values", values, len(mean))
    ax = _axes(ax, xlabel, ylabel, values)
    (line,) = ax.plot(values[order], mean[order], label="validation")
    band = (mean - error)[order], (mean + error)[order]
    ax.fill_between(values[order], *band, color=line.get_color(), alpha=0.2, linewidth=0)
    if result.train_scores is not None:
        train = np.asarray(result.train_scores).mean(1)
        ax.plot(values[order], train[order], "--", color=line.get_color(), label="training")
    ax.axvline(values[result.best_index], color="0.3", linewidth=1, label="best")
    ax.axvline(values[result.one_se_index], color="0.3", linestyle=":", label="one standard error")
    _legend(ax)
    return ax


def plot_coefficient_path(
    strengths: Any,
    coefficients: Any,
    *,
    names: Sequence[str] | None = None,
    chosen: float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots a line for each coefficient against the penalty's strength.

    With an L1 penalty, it shows the order in which the features drop out of the model.

    Args:
        strengths: The strength of each fit, `[strengths]`.
        coefficients: The coefficients of each fit, `[strengths, features]`.
        names: A name for each feature, for the legend.
        chosen: A strength to mark.
        ax: The axes to draw on.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> from jaxreg import validation
    >>> ax = Figure().subplots()
    >>> path = [[2.0, 1.0], [1.5, 0.0], [0.0, 0.0]]
    >>> len(validation.plot_coefficient_path([0.1, 1, 10], path, names=["a", "b"], ax=ax).lines)
    2
    """
    coefficients = checks.on_host("coefficients", coefficients)
    if coefficients.ndim != 2 or (names is not None and np.shape(names) != coefficients.shape[1:]):
        raise ValueError(
            "coefficients must have shape [strengths, features], with one of names for each "
            f"feature, got {coefficients.shape} and names={checks.show(names)}."
        )
    strengths, order = _positions("strengths", strengths, len(coefficients))
    ax = _axes(ax, "strength", "coefficient", strengths)
    lines = ax.plot(strengths[order], coefficients[order])
    if chosen is not None:
        checks.number("chosen", chosen)
        ax.axvline(float(chosen), color="0.3", linewidth=1)
    if names is not None:
        for line, name in zip(lines, names, strict=True):
            line.set_label(_label(str(name)))
        _legend(ax, ncols=1 + len(lines) // 6)
    return ax


def plot_reliability(
    logits: Any,
    labels: Any,
    *,
    num_bins: int = 15,
    ignore_index: int | None = None,
    label: str = "",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plots accuracy against confidence, for each bin of confidence that has rows.

    A model that is too sure of itself lies below the diagonal.

    Guo et al., [On Calibration of Modern Neural Networks](https://arxiv.org/abs/1706.04599), 2017.

    Args:
        logits: `[..., classes]`. For probabilities, pass their logarithm.
        labels: Integers of shape `[...]`.
        num_bins: The number of bins, as in `calibration_error`.
        ignore_index: A label that marks padding.
        label: Names the line in the legend, which also gives its calibration error.
        ax: The axes to draw on. To compare models, draw each on the same ones.

    Returns:
        The axes. A dot's area shows its bin's share of the rows.

    >>> from matplotlib.figure import Figure
    >>> from jaxreg import validation
    >>> ax = Figure().subplots()
    >>> ax = validation.plot_reliability([[2.0, 0.0], [2.0, 0.0]], [0, 1], label="net", ax=ax)
    >>> ax.lines[-1].get_label()
    'net (error 0.381)'
    """
    bins = _calibration.binned(logits, labels, num_bins, ignore_index)
    rows, confidence, right = (checks.on_host("logits", sums) for sums in bins)
    rows, confidence, right = (sums[rows > 0] for sums in (rows, confidence, right))
    ax = _axes(ax, "confidence", "accuracy")
    ax.axline((0, 0), (1, 1), color="0.6", linestyle=":", linewidth=1)
    points = confidence / rows, right / rows
    (line,) = ax.plot(*points, label=_label(f"{label} (error {float(bins.error):.3f})"))
    ax.scatter(*points, s=4 + 200 * rows / rows.sum(), color=line.get_color())
    _legend(ax)
    return ax


def _positions(name: str, values: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    values = checks.on_host(name, values)
    fits = count and values.shape == (count,)
    checks.require(fits, f"{name} must have shape ({count},), not empty", values.shape)
    return values, values.argsort()


def _axes(ax: "Axes | None", xlabel: str, ylabel: str, values: np.ndarray | None = None) -> "Axes":
    try:
        from matplotlib import axes, pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib.") from error
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    checks.instance("ax", ax, axes.Axes, "a matplotlib Axes")
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    if values is not None and 0 < 50 * values.min() < values.max():
        ax.set_xscale("log")
    return ax


def _label(text: str) -> str:
    # A legend leaves out labels that start with an underscore, and a space before it hardly shows.
    return f" {text}" if text.startswith("_") else text.strip()


def _legend(ax: "Axes", ncols: int = 1) -> None:
    for text in ax.legend(ncols=ncols, fontsize="small").get_texts():
        text.set_parse_math(False)
