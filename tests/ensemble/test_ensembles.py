import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor

from jaxreg import ensemble, validation
from jaxreg.ensemble import _bootstrap

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(40, 3)))
Y = np.float32(X @ [1, -2, 0.5] + np.sin(3 * X[:, 0]) + 3)


def test_bootstrap_draws_rows_uniformly():
    indices, out_of_bag = map(np.asarray, ensemble.bootstrap(KEY, 10, 2000))
    np.testing.assert_allclose(np.bincount(indices.ravel()) / 2000, np.ones(10), atol=0.07)
    np.testing.assert_array_equal(out_of_bag, (indices[:, :, None] != np.arange(10)).all(1))
    assert out_of_bag.mean() == pytest.approx(0.9**10, abs=0.01)


@pytest.mark.parametrize("n", [7, 70_001])
def test_resamples_are_jax_s_own_draws(n):
    found = jax.jit(ensemble.bootstrap, static_argnums=(1, 2))(KEY, n, 3).indices
    np.testing.assert_array_equal(found, jax.random.randint(KEY, (3, n), 0, n))


def test_the_stream_of_draws_runs_on_past_32_bits():
    starts = _bootstrap.starts(2**31 - 1, 4)[2:]
    np.testing.assert_array_equal(starts, [[0, 2**32 - 2], [1, 2**31 - 3]])
    draw = jax.jit(lambda start: _bootstrap.resample(KEY, 50, start).indices)
    np.testing.assert_array_equal(draw(starts[0])[2:], draw(np.uint32([1, 0]))[:-2])


@pytest.mark.parametrize("chunk_size", [1, None])
def test_memory_does_not_grow_with_the_members(chunk_size):
    def errors(x):
        fit, predict, data = lambda key, x, y: x.mean(0), lambda w, x: x @ w, (x, x[:, 0])
        bag = ensemble.bagging(KEY, fit, predict, *data, 5000, chunk_size=chunk_size)
        parts = validation.bias_variance(KEY, fit, predict, data, data, 5000, chunk_size=1)
        return bag.oob_predictions, parts

    compiled = jax.jit(errors).lower(jax.ShapeDtypeStruct((10**6, 4), np.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < (2**27 if chunk_size else 1.5 * 2**30)


@pytest.mark.parametrize("make", [ensemble.bagging, ensemble.boosting])
def test_columns_are_matched_by_name(make):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(c=X[:, 2] > 0)
    model = make(KEY, lambda key, x, y: y @ x / 40, lambda w, x: x @ w, frame, pd.Series(Y), 2)
    expected = model.predict(frame.to_numpy(np.float32))
    np.testing.assert_array_equal(model.predict(frame[["c", "a", "b"]]), expected)
    with pytest.raises(ValueError, match="was fitted to"):
        model.predict(frame.rename(columns={"a": "z"}))


def least_squares(key, x, y):
    w = jnp.linalg.solve(x["features"].T @ x["features"], x["features"].T @ y)
    return {"w": w, "rows": x["row"], "noise": jax.random.normal(key)}


def linear(model, x):
    return x["features"] @ model["w"]


@pytest.mark.parametrize("chunk_size", [None, 1, 2])
def test_bagging_matches_a_numpy_loop(chunk_size):
    x = {"features": X, "row": np.arange(40)}
    bag = ensemble.bagging(KEY, least_squares, linear, x, Y, 5, chunk_size=chunk_size)
    drawn = np.asarray(bag.members["rows"])
    each = np.array([X @ np.linalg.lstsq(np.float64(X[rows]), Y[rows])[0] for rows in drawn])
    unseen = np.ma.array(each, mask=[np.isin(np.arange(40), rows) for rows in drawn]).mean(0)
    assert 0 < unseen.mask.sum() < 10
    np.testing.assert_allclose(bag.predict_members(x), each, atol=1e-4)
    np.testing.assert_allclose(bag.predict(x), each.mean(0), atol=1e-4)
    np.testing.assert_allclose(bag.oob_predictions, unseen.filled(np.nan), atol=1e-4)
    assert bag.oob_score(Y) == pytest.approx(((unseen - Y) ** 2).mean(), rel=1e-4)
    assert bag.oob_score(Y, lambda p, y: p > y) == pytest.approx((unseen > Y).mean())
    assert len(set(bag.members["noise"].tolist())) == 5


def fit_stump(key, x, y):
    """The best single split, placed midway between two values as scikit-learn places it."""
    ordered = jnp.sort(x, 0)
    cuts = (ordered[1:] + ordered[:-1]) / 2
    left = x[:, None] <= cuts
    means = [(side * y[:, None, None]).sum(0) / side.sum(0) for side in (left, ~left)]
    errors = ((jnp.where(left, *means) - y[:, None, None]) ** 2).sum(0)
    at = jnp.unravel_index(errors.argmin(), errors.shape)
    return at[1], cuts[at], means[0][at], means[1][at]


def stump(model, x):
    return jnp.where(x[:, model[0]] <= model[1], model[2], model[3])


def test_boosting_equals_scikit_learn():
    model = ensemble.boosting(KEY, fit_stump, stump, X, Y, 12, shrinkage=0.3)
    oracle = GradientBoostingRegressor(n_estimators=12, learning_rate=0.3, max_depth=1).fit(X, Y)
    stages = np.array(list(oracle.staged_predict(X)))
    np.testing.assert_allclose(model.predict_stages(X), stages, atol=1e-4)
    np.testing.assert_allclose(model.predict(X), stages[-1], atol=1e-4)
    np.testing.assert_allclose(model.predict(X, 3), stages[2], atol=1e-4)
    np.testing.assert_allclose(model.train_losses, oracle.train_score_ / 2, rtol=1e-4)


def test_each_stage_sees_its_own_subsample_and_its_residuals():
    fit, predict = lambda key, x, y: (x, y), lambda model, x: jnp.zeros(len(x))
    rows, residuals = ensemble.boosting(
        KEY, fit, predict, np.arange(40), Y, 3, subsample=0.5
    ).members
    assert [len(set(stage)) for stage in rows.tolist()] == [20] * 3
    assert len({frozenset(stage) for stage in rows.tolist()}) == 3
    np.testing.assert_allclose(residuals, (Y - Y.mean())[rows], atol=1e-5)


def test_boosting_with_a_classification_loss():
    labels, loss = X.argmax(1), optax.softmax_cross_entropy_with_integer_labels
    fit, predict = lambda key, x, y: jnp.linalg.solve(x.T @ x, x.T @ y), lambda w, x: x @ w
    model = ensemble.boosting(
        KEY, fit, predict, X, labels, 50, shrinkage=1, loss=loss, initial=np.zeros(3)
    )
    first = X @ np.linalg.lstsq(X, np.eye(3)[labels] - 1 / 3)[0]
    np.testing.assert_allclose(model.predict(X, 1), first, atol=1e-5)
    assert (np.diff(model.train_losses) < 0).all()
    assert (model.predict(X).argmax(1) == labels).mean() > 0.9


def mean(key, x, y):
    return y.mean()


def constant(model, x):
    return jnp.full(len(x), model)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ensemble.bagging(KEY, mean, constant, X, Y[1:], 2), ValueError, "same length"),
        (
            lambda: ensemble.bagging(KEY, X, Y, mean, constant, 2),
            TypeError,
            "fit must be a function",
        ),
        (
            lambda: ensemble.bagging(KEY, mean, lambda m, x: x.argmax(1), X, Y, 2),
            TypeError,
            "labels",
        ),
        (lambda: ensemble.bagging(KEY, mean, lambda m, x: m, X, Y, 2), ValueError, "40 rows"),
        (
            lambda: ensemble.bagging(KEY, mean, constant, X, Y, 2).oob_score(X),
            ValueError,
            "one-hot",
        ),
        (
            lambda: ensemble.boosting(KEY, mean, constant, X, Y[:, None], 2),
            ValueError,
            "residuals' shape",
        ),
        (
            lambda: ensemble.boosting(KEY, mean, constant, X, Y, 2, subsample=0),
            ValueError,
            "subsample",
        ),
        (
            lambda: ensemble.boosting(KEY, mean, constant, X, Y, 2, loss=jnp.vdot),
            ValueError,
            "Leave out the mean",
        ),
        (
            lambda: ensemble.boosting(KEY, mean, constant, X, Y, 2).predict(X, 3),
            ValueError,
            "num_stages",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
