"""Cross-validation as one compiled program."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, chunks
from jaxreg._core.rows import as_rows, length, take
from jaxreg.validation import _candidates, _folds, _scores

Fit = Callable[[Any, Any, Array], Any]


class CrossValidation(NamedTuple):
    """The result of `cross_validate`.

    Attributes:
        scores: The held-out scores, `[candidates, folds]`. NaN marks a run that diverged.
        mean: Each candidate's mean over the folds. It is NaN if any of its runs diverged.
        standard_error: The standard error of that mean.
        best_index: The index of the best mean. Under `jit`, it is -1 if every candidate diverged.
        best: That candidate. Its floats are NaN if there is none.
        one_se_index: The index of the most regularized candidate whose mean is within one standard
            error of the best.
        one_se: That candidate.
        candidates: All of them, stacked.
        train_scores: The scores on the training rows, `[candidates, folds]`, if asked for.
        models: The fitted models, with leading axes `[candidates, folds]`, if asked for.
    """

    scores: Array
    mean: Array
    standard_error: Array
    best_index: Array
    best: Any
    one_se_index: Array
    one_se: Any
    candidates: Any
    train_scores: Array | None
    models: Any


class _Options(NamedTuple):
    mode: str
    chunk_size: int | None
    traced_folds: bool
    train_scores: bool
    keep_models: bool


def cross_validate(
    fit: Fit,
    score: _scores.Score,
    data: Any,
    candidates: Any,
    folds: Iterable[Any],
    *,
    mode: str = "min",
    regularization: ArrayLike | None = None,
    chunk_size: int | None = None,
    train_scores: bool = False,
    keep_models: bool = False,
) -> CrossValidation:
    """Fits and scores every candidate on every fold, in one compiled program.

    Use it to choose how much to regularize. Besides the candidate with the best mean score, it
    finds the most regularized one whose mean is within a standard error of that, where the standard
    error is `std(scores) / sqrt(folds)`.

    `fit` is never shown a held-out row, so nothing that it computes can leak, scalers included. A
    run has diverged if its score is not finite, or depends on a value in the model that is not. A
    candidate with such a run never wins.

    Stone, [Cross-Validatory Choice and Assessment of Statistical
    Predictions](https://doi.org/10.1111/j.2517-6161.1974.tb00994.x), 1974.

    Args:
        fit: `(candidate, data, weights) -> model`, where `data` holds the training rows and the
            model is any pytree of arrays. So that all folds have one shape, the shorter ones start
            with repeats of their first row, of weight 0. All other weights are 1.
        score: `(model, data) -> number`, where `data` holds exactly the held-out rows. An array of
            scores is averaged.
        data: An array, a data frame, or a pytree of them such as `(x, y)`, with equally many rows.
        candidates: A list of pytrees of numbers, or a pytree of arrays with a row for each.
        folds: Pairs of training and held-out indices, from `k_fold` or a scikit-learn splitter.
        mode: "min" if lower scores are better, else "max".
        regularization: For the one-standard-error rule, a number for each candidate that is higher
            for simpler models. By default, higher values in the candidate itself are simpler.
        chunk_size: The most runs to make at once. By default, as many as fit in about 1 GiB.
        train_scores: Whether to score the training rows too.
        keep_models: Whether to return the models.

    Returns:
        A `CrossValidation`, with the scores and the chosen candidates.

    >>> import jax.numpy as jnp
    >>> from jaxreg import validation
    >>> fit = lambda shrink, y, weights: (1 - shrink) * jnp.average(y, weights=weights)
    >>> score = lambda model, y: (y - model) ** 2
    >>> y, folds = jnp.array([4.0, 4.0, 1.0, 1.0]), validation.k_fold(None, 4, 2)
    >>> result = validation.cross_validate(fit, score, y, [0.0, 0.5, 1.0], folds)
    >>> print(result.mean, result.best, result.one_se)
    [9.    6.625 8.5  ] 0.5 1.0
    """
    checks.function("fit", fit, "candidate, data, weights")
    checks.function("score", score, "model, data")
    checks.choice("mode", mode, ("min", "max"))
    data, n = as_rows("data", data)
    candidates, count = _candidates.stack(candidates)
    if regularization is not None:
        regularization = checks.array("regularization", regularization)
        rule = f"regularization must have shape ({count},), a number a candidate"
        checks.require(regularization.shape == (count,), rule, regularization.shape)
    extras = map(checks.boolean, ("train_scores", "keep_models"), (train_scores, keep_models))
    stacked = _folds.stack(folds, n)
    traced_folds = checks.is_traced(stacked.train.indices)
    options = _Options(mode, chunks.check_size(chunk_size), traced_folds, *extras)
    result = _run(fit, score, options, data, candidates, stacked, regularization)
    if not checks.is_traced(result.best_index) and int(result.best_index) < 0:
        raise FloatingPointError(
            "Every candidate diverged on some fold: its score, or the model that fit returned, "
            "holds NaN or inf. Lower the learning rate, and check data for NaN."
        )
    return result


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
@jax.named_scope("cross_validate")
def _run(
    fit: Fit,
    score: _scores.Score,
    options: _Options,
    data: Any,
    candidates: Any,
    folds: _folds.Fold,
    regularization: Array | None,
) -> CrossValidation:
    @jax.jit
    def run(data: Any, fold: _folds.Fold, candidate: Any) -> Any:
        train, held_out = (take(data, side.indices) for side in fold)
        padding = length(train) - fold.train.counts
        weights = (jnp.arange(length(train), dtype=jnp.int32) >= padding).astype(float)
        model = fit(candidate, train, weights)
        scores = [_scores.exact(score, model, held_out, fold.validation), None]
        if options.train_scores:
            scores[1] = _scores.exact(score, model, train, fold.train)
        valid = ~_scores.rests_on_non_finite(score, model, held_out)
        if options.traced_folds:
            valid &= fold.train.is_sound(fold.validation, length(data))
        scores = jax.tree.map(lambda s: checks.poison(s, valid & jnp.isfinite(s)), scores)
        return *scores, model if options.keep_models else None

    # Candidates are the inner axis, so that work on a fold's rows alone is shared among them.
    def run_fold(fold: _folds.Fold) -> Any:
        return chunks.chunked_map(functools.partial(run, data, fold), candidates, most)

    most = options.chunk_size or chunks.size_for(run, data, *chunks.first((folds, candidates)))
    scored = folds if options.train_scores else [folds.validation]
    in_turn = any(map(_scores.needs_turns, scored))
    at_once = 1 if in_turn else max(1, most // length(candidates))
    by_fold = chunks.chunked_map(run_fold, folds, at_once)
    scores, train_scores, models = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), by_fold)

    k = scores.shape[1]
    mean, error = scores.mean(1), scores.std(1, ddof=min(1, k - 1)) / k**0.5
    loss = jnp.where(jnp.isfinite(mean), mean if options.mode == "min" else -mean, jnp.inf)
    best = jnp.where(jnp.isfinite(loss).any(), loss.argmin(), -1)
    close = jnp.isfinite(loss) & (loss <= loss[best] + error[best])
    settings = _candidates.settings(candidates) if regularization is None else [regularization]
    simplest = jnp.where(best < 0, -1, _most_regularized(settings, close, best, loss))
    chosen = [(index, _candidates.chosen(candidates, index)) for index in (best, simplest)]
    return CrossValidation(
        scores, mean, error, *chosen[0], *chosen[1], candidates, train_scores, models
    )


def _most_regularized(settings: list[Array], close: Array, best: Array, loss: Array) -> Array:
    """The index of the close candidate whose settings have the highest sum of ranks.

    None of its settings may be below the best candidate's. The lower loss breaks a tie.
    """
    rank = jnp.zeros(len(close), jnp.int32)
    for values in settings:
        close &= values >= values[best]
        rank += jnp.searchsorted(jnp.sort(values), values).astype(jnp.int32)
    return jnp.where(close & (rank == jnp.where(close, rank, -1).max()), loss, jnp.inf).argmin()
