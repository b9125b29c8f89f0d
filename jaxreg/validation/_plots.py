"""Plots, which need the `plot` extra. Each draws on `ax`, or on a new figure, and returns it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg._core import checks
from jaxreg.validation import _candidates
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
    """Training (dashed) and validation (solid) curves, with a dot at the best evaluation.

    To compare runs, draw each on the same `ax` with its own `label`.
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
    """Mean scores with their standard errors, and lines at the best and one-standard-error choices.

    `values` places the candidates along the axis; by default, each is its own one number.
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
    """A line for each column of `coefficients`, `[strengths, features]`, and one at `chosen`."""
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


def _positions(name: str, values: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    values = checks.on_host(name, values)
    if values.shape != (count,) or not count:
        raise ValueError(f"{name} must have shape ({count},), not empty, got {values.shape}.")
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
