"""Cross-validation, scalers and bagging, from NumPy data to the result."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LassoCV, Ridge
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import jaxreg
from benchmarks.harness import Entry, Race, close
from examples import lasso_path
from jaxreg import ensemble, validation


def correlated(rows, features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, features))
    x += 0.5 * x[:, ::-1] + 0.5 * rng.normal(size=(rows, 1))
    w = rng.normal(size=features) * (rng.random(features) < 0.3)
    return x, x @ w + 5 * rng.normal(size=rows)


def lasso(first_call):
    def ours(x, y, fit):
        folds, alphas = validation.k_fold(None, len(y)), lasso_path.strengths(x, y)
        return validation.cross_validate(
            fit, lasso_path.squared_error, (x, y), alphas, folds
        ).scores

    def cold(x, y):
        jax.clear_caches()
        return ours(x, y, lasso_path.fit)

    def theirs(x, y, **options):
        return LassoCV(cv=5, **options).fit(x, y).mse_path_

    problems = {"diabetes, 442 x 10": load_diabetes(return_X_y=True)}
    if not first_call:
        problems |= {"44,200 x 10": correlated(44_200, 10), "4,420 x 100": correlated(4_420, 100)}
    run = cold if first_call else functools.partial(ours, fit=lasso_path.fit)
    for work, data in problems.items():
        exact = theirs(*data, tol=1e-12, max_iter=100_000)
        assert np.abs(run(*data) - exact).max() <= np.abs(theirs(*data) - exact).max()
        entries = [Entry(f, *data, jit=False) for f in (run, theirs)]
        yield Race(
            work, {"jaxreg": entries[0]}, {"LassoCV": entries[1]}, close(1e-2), least_rounds=5
        )


def scaler(fit, peer):
    for rows, features in [(500, 10), (50_000, 100)]:
        x = np.float32(correlated(rows, features)[0] * 0.9 ** np.arange(features))
        ours = Entry(lambda x: fit(x).transform(x), x, jit=False)
        peers = {"scikit-learn": Entry(peer.fit_transform, x, jit=False)}
        yield Race(f"{rows:,} x {features}", {"jaxreg": ours}, peers, close(1e-3))


def bagging():
    def fit(key, x, y):
        return jnp.linalg.solve(x.T @ x + jnp.eye(x.shape[1]), x.T @ y)

    def predict(w, x):
        return x @ w

    def ours(x, y):
        return ensemble.bagging(jax.random.key(0), fit, predict, x, y, 100).oob_predictions

    def theirs(x, y):
        model = BaggingRegressor(Ridge(fit_intercept=False), 100, oob_score=True, random_state=0)
        return model.fit(x, y).oob_prediction_

    def agree(result, reference):
        # The resamples differ.
        assert np.corrcoef(result, reference)[0, 1] > 0.95

    for rows, features in [(500, 10), (20_000, 50)]:
        data = [np.float32(array) for array in correlated(rows, features)]
        entries = [Entry(f, *data, jit=False) for f in (ours, theirs)]
        work = f"{rows:,} x {features}"
        yield Race(work, {"jaxreg": entries[0]}, {"scikit-learn": entries[1]}, agree)


OPERATIONS = {
    "Cross-validated lasso": lambda: lasso(first_call=False),
    "Cross-validated lasso, first call": lambda: lasso(first_call=True),
    "`fit_z_score`": lambda: scaler(jaxreg.fit_z_score, StandardScaler()),
    "`fit_min_max`": lambda: scaler(jaxreg.fit_min_max, MinMaxScaler()),
    "`fit_pca`": lambda: scaler(functools.partial(jaxreg.fit_pca, n=4), PCA(4)),
    "`bagging`": bagging,
}
