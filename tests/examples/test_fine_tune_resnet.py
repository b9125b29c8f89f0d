import numpy as np
import pytest

from examples import fine_tune_resnet


@pytest.mark.slow
def test_it_learns_and_the_export_gives_the_same_logits(tmp_path):
    sizes = ["--steps", "20", "--train-size", "96", "--test-size", "100"]
    logits, labels = fine_tune_resnet.main([*sizes, "--output", str(tmp_path / "model")])
    assert (logits["regularized"].argmax(1) == labels).mean() > 0.6
    np.testing.assert_allclose(logits["exported"], logits["regularized"], atol=1e-3)
