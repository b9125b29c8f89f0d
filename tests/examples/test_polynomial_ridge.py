import numpy as np
import pytest

from examples import polynomial_ridge


@pytest.mark.slow
def test_ridge_has_the_lowest_median_error_on_every_seed():
    for seed in range(5):
        line, free, ridge = np.median(polynomial_ridge.compare(seed)[1], 0)
        assert ridge < 0.7 * min(line, free)


@pytest.mark.slow
def test_the_script_draws_its_picture(tmp_path, capsys):
    polynomial_ridge.main(["--output", str(tmp_path / "picture.png")])
    assert "variance" in capsys.readouterr().out
    assert (tmp_path / "picture.png").stat().st_size
