import numpy as np
import pytest

from examples import dropout_sweep


@pytest.mark.slow
def test_each_rate_reaches_its_own_network(tmp_path):
    result = dropout_sweep.main(["--steps", "20", "--output", str(tmp_path / "picture.png")])
    assert len(np.unique(result.scores)) == 16 * 3
    assert result.mean[-1] > 1.5 * result.mean[result.best_index]
    assert (tmp_path / "picture.png").stat().st_size
