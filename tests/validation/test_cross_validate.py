import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, model_selection, pipeline, preprocessing

import jaxreg
from jaxreg import validation

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(23, 4)) * [1, 5, 0.2, 1] + 2)
Y = np.float32(X @ [1, 0.2, 0, 0] + RNG.normal(size=23))
ALPHAS = [0.1, 1.0, 3.0, 10.0, 100.0]
FOLDS = validation.k_fold(jax.random.key(0), 23, 4)


def fit_ridge(alpha, data, weights):
    scaler = jaxreg.fit_z_score(data[0], weights=weights)
    x, mean = scaler.transform(data[0]), jnp.average(data[1], weights=weights)
    w = jnp.linalg.solve(x.T * weights @ x + alpha * jnp.eye(4), x.T * weights @ (data[1] - mean))
    return scaler, w, mean


def r_squared(model, data):
    (scaler, w, mean), (x, y) = model, data
    return 1 - ((scaler.transform(x) @ w + mean - y) ** 2).mean() / y.var()


def sweep(x=X, y=Y, folds=FOLDS, **options):
    options |= {"mode": "max", "train_scores": True, "keep_models": True}
    return validation.cross_validate(fit_ridge, r_squared, (x, y), ALPHAS, folds, **options)


@pytest.mark.parametrize(
    ("folds", "chunk_size"),
    [
        (FOLDS, None),
        (FOLDS, 2),
        (list(model_selection.TimeSeriesSplit(3).split(X)), 15),
    ],
)
def test_equals_a_scikit_learn_pipeline(folds, chunk_size):
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())
    train, held_out = model_selection.validation_curve(
        model, np.float64(X), Y, param_name="ridge__alpha", param_range=ALPHAS, cv=folds
    )
    result = sweep(folds=iter(folds), chunk_size=chunk_size)
    np.testing.assert_allclose(result.scores, held_out, atol=1e-4)
    np.testing.assert_allclose(result.train_scores, train, atol=1e-4)
    error = held_out.std(1, ddof=1) / np.sqrt(len(folds))
    np.testing.assert_allclose(result.standard_error, error, atol=1e-4)
    assert result.best == np.float32(ALPHAS[held_out.mean(1).argmax()])


def test_held_out_rows_cannot_reach_a_model():
    x, y = X.copy(), Y.copy()
    x[FOLDS[3].validation] += 100
    y[FOLDS[3].validation] += 100
    clean, changed = (jax.device_get(result.models) for result in (sweep(), sweep(x, y)))
    chex.assert_trees_all_equal(*(jax.tree.map(lambda a: a[:, 3], m) for m in (clean, changed)))
    assert not np.allclose(clean[1][:, 0], changed[1][:, 0])


def test_even_the_padding_is_made_of_training_rows():
    fit, score = lambda _, rows, weights: (rows, weights), lambda model, rows: rows.sum()
    result = validation.cross_validate(fit, score, np.arange(23), [0], FOLDS, keep_models=True)
    for rows, weights, total, fold in zip(
        *np.array(result.models)[:, 0], result.scores[0], FOLDS, strict=True
    ):
        assert set(rows) == set(fold.train)
        assert (rows[weights == 1].tolist(), total) == (fold.train.tolist(), fold.validation.sum())


def given_scores(table, settings, **options):
    """Cross-validation in which each candidate's scores on two folds are dictated."""
    candidates = {"scores": np.float32(table), "settings": settings}
    folds = validation.k_fold(None, 2, 2)
    result = validation.cross_validate(
        identity, look_up, np.arange(2), candidates, folds, chunk_size=8, **options
    )
    return int(result.best_index), int(result.one_se_index)


def identity(candidate, rows, weights):
    return candidate["scores"], jax.tree.leaves(candidate["settings"])[0], jnp.nan


def look_up(model, rows):
    """Like an accuracy, it hides NaN in the model's second leaf. It ignores the third."""
    return model[0][rows] + 1e-3 * jnp.stack([model[1], 0.0]).argmin()


TABLE = np.array([[2.5, 2.5], [1, 3], [2.9, 2.9], [3.1, 3.1]])


@pytest.mark.slow
def test_the_one_standard_error_rule():
    assert given_scores(TABLE, [0.0, 1.0, 2.0, 3.0]) == (1, 2)
    assert given_scores(-TABLE, [0.0, 1.0, 2.0, 3.0], mode="max") == (1, 2)
    assert given_scores(TABLE, [3.0, 2.0, 1.0, 4.0]) == (1, 0)
    assert given_scores(TABLE, [0.0, 1.0, 2.0, 3.0], regularization=[3, 2, 1, 0]) == (1, 0)
    assert given_scores(TABLE, {"a": [2, 1, 9, 9], "b": [1, 1, 0, 9]}) == (1, 0)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_run_that_diverged_never_wins(bad):
    assert given_scores([[2, 4], [0, bad], [9, 9], [bad, bad]], [0.0, 1.0, 2.0, 3.0]) == (0, 0)
    assert given_scores(TABLE, [0.0, bad, 2.0, 3.0]) == (0, 0)
    with pytest.raises(FloatingPointError, match="Every candidate diverged"):
        given_scores(TABLE * bad, [0.0, 1.0, 2.0, 3.0])


def test_only_the_nan_that_a_score_rests_on_is_divergence():
    """NaN weights call every row negative, which most are. The curve is only padded with NaN."""
    labels = np.arange(23) % 4 == 0

    def fit(rate, data, weights):
        curve = jnp.where(jnp.arange(5) < 6 * rate, 1.0, jnp.nan)
        return {"w": jnp.where(rate > 1, jnp.nan, jnp.ones(4) * (rate - 0.4)), "curve": curve}

    def accuracy(model, data):
        return (data[0] @ model["w"] > 0) == data[1]

    for score in (accuracy, jax.jit(accuracy)):
        result = validation.cross_validate(
            fit, score, (X - 2, labels), [0.2, 0.9, 2.0], FOLDS, mode="max", chunk_size=12
        )
        np.testing.assert_array_equal(np.isnan(result.mean), [False, False, True])


def test_under_jit_what_would_be_refused_is_nan():
    @jax.jit
    def run(train, held_out):
        fit, score = lambda c, y, weights: c * y.mean(), lambda model, y: (y - model) ** 2
        result = validation.cross_validate(fit, score, Y, [0.5, 1.0], [(train, held_out)])
        return jnp.stack([result.best, result.one_se])

    assert np.isfinite(run(np.array([0, 1]), np.array([2]))).all()
    for train, held_out in [([0, 1], [1]), ([0, 23], [2]), ([0, 1], [-1])]:
        assert np.isnan(run(np.array(train), np.array(held_out))).all()


def test_time_series_folds_keep_their_order_and_their_end():
    folds = [(np.arange(5, n), np.arange(n, n + n // 10)) for n in (30, 50, 70)]
    fit, score = lambda _, y, weights: y, lambda model, y: y[0] - model[-3:].mean()
    result = validation.cross_validate(fit, score, np.arange(80.0), [0], folds, keep_models=True)
    np.testing.assert_array_equal(result.scores, [[2, 2, 2]])
    assert (np.diff(result.models) >= 0).all()


def test_a_data_frame_of_mixed_kinds():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2] > 2, "d": np.arange(23)})
    held = sweep(frame, pd.Series(Y, index=np.arange(23)[::-1]))
    np.testing.assert_array_equal(held.scores, sweep(frame.to_numpy(np.float32)).scores)


def test_sharded_features_and_unequal_folds():
    fit, score = lambda c, x, w: c * (x * w[:, None]).sum(0), lambda m, x: (x - m) ** 2
    folds, mesh = validation.k_fold(None, 20, 3), jax.make_mesh((2, 2), ("d", "m"))
    expected = [
        [((X[held_out] - c * X[train].sum(0)) ** 2).mean() for train, held_out in folds]
        for c in (0.1, 0.2)
    ]
    x = jax.device_put(X[:20], jax.NamedSharding(mesh, jax.P("d", "m")))
    for context in (None, mesh):
        with jax.set_mesh(context):
            result = validation.cross_validate(fit, score, x, [0.1, 0.2], folds)
        np.testing.assert_allclose(result.scores, expected, rtol=1e-5)


def test_each_shard_may_validate_its_own_rows():
    def run(y):
        fit, score = lambda c, y, weights: c * y.mean(), lambda model, y: (y - model) ** 2
        return validation.cross_validate(fit, score, y, [0.5, 1.0], [([0, 1], [2])]).mean

    with jax.set_mesh(jax.make_mesh((2,), ("d",))):
        y = jax.device_put(np.arange(6.0), jax.P("d"))
        means = jax.jit(jax.shard_map(run, out_specs=jax.P("d")))(y)
    np.testing.assert_allclose(means, np.array([1.75, 1.5, 3.25, 1.5]) ** 2)


def test_candidates_in_every_form():
    def means(fit, candidates):
        result = validation.cross_validate(fit, the_model, X, candidates, FOLDS, chunk_size=8)
        return result.mean.tolist()

    def the_model(model, rows):
        return model

    def l1(strength, rows, weights):
        return jaxreg.l1(strength)(ones)

    ones = np.ones(2, np.float32)
    for candidates in [(3, 1), np.array([3.0, 1.0]), range(3, 0, -2)]:
        assert means(l1, candidates) == [6, 2]
    assert means(lambda penalty, *_: penalty(ones), [jaxreg.l1(3.0), jaxreg.l1(1.0)]) == [6, 2]
    pairs = validation.grid(strength=[2.0, 4.0], l1_ratio=[0.0, 1.0])
    assert means(lambda c, *_: jaxreg.elastic_net(**c)(ones), pairs) == [2, 4, 4, 8]


def test_fit_is_traced_once_and_new_values_do_not_recompile():
    traces = []

    def fit(*arguments):
        traces.append(None)
        return fit_ridge(*arguments)

    for seed in (0, 1):
        folds = validation.k_fold(jax.random.key(seed), 23, 4)
        validation.cross_validate(
            fit, r_squared, (X, Y + seed), [1.0, 2.0 + seed], folds, chunk_size=2
        )
    assert len(traces) == 1


def test_large_sweeps_are_chunked_by_default():
    def fit(scale, x, weights):
        hidden = jnp.sin(scale * x @ x.T)
        return (hidden @ hidden).mean()

    def run(x):
        folds = validation.k_fold(None, len(x), 5)
        return validation.cross_validate(fit, lambda m, x: m, x, np.arange(100.0), folds).best

    # All 500 runs at once would hold 64 GB.
    compiled = jax.jit(run).lower(jax.ShapeDtypeStruct((5000, 2), jnp.float32)).compile()
    assert 2**28 < compiled.memory_analysis().temp_size_in_bytes < 2**30 * 1.2


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"folds": 5}, TypeError, "validation.k_fold"),
        ({"folds": validation.k_fold(None, 30)}, ValueError, "data has 23 rows"),
        ({"folds": [([0, 1], [1, 2])]}, ValueError, "trains on rows that it holds out"),
        ({"folds": [(Y > 0, Y <= 0)]}, ValueError, "flatnonzero"),
        ({"data": pd.DataFrame({"city": ["a"] * 23})}, TypeError, r"data\['city'\].*get_dummies"),
        ({"data": (X, Y[1:])}, ValueError, "same length"),
        ({"candidates": []}, ValueError, "one or more"),
        ({"candidates": 0.1}, ValueError, "candidates must hold arrays"),
        ({"candidates": [jaxreg.l1(1.0), jaxreg.l2(1.0)]}, ValueError, "separate calls"),
        ({"candidates": ["relu", "tanh"]}, TypeError, "array of numbers"),
        ({"score": lambda m, d: (1.0, 2.0)}, TypeError, "got a tuple"),
        ({"data": np.arange(23) * 2**33}, ValueError, "do not fit in int32"),
        ({"regularization": [1]}, ValueError, "a number a candidate"),
        ({"score": lambda m, d: d[0] @ m[1] - d[1][:, None]}, ValueError, "broadcast"),
    ],
)
def test_bad_input(change, error, message):
    good = {
        "fit": fit_ridge,
        "score": r_squared,
        "data": (X, Y),
        "candidates": ALPHAS,
        "folds": FOLDS,
    }
    with pytest.raises(error, match=message):
        validation.cross_validate(**good | change)
