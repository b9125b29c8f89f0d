import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV

from examples import lasso_path


@pytest.mark.slow
def test_picks_the_alpha_and_coefficients_of_scikit_learn(tmp_path):
    alpha, coefficients = lasso_path.main(["--output", str(tmp_path / "picture.png")])
    oracle = LassoCV(cv=5, tol=1e-10, max_iter=100_000).fit(*load_diabetes(return_X_y=True))
    assert alpha == pytest.approx(oracle.alpha_)
    np.testing.assert_allclose(coefficients, oracle.coef_, atol=1e-3 * np.abs(oracle.coef_).max())
    np.testing.assert_array_equal(coefficients == 0, oracle.coef_ == 0)
    assert (tmp_path / "picture.png").stat().st_size
