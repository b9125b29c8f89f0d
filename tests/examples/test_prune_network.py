import pytest

from examples import prune_network


@pytest.mark.slow
def test_most_units_go_and_the_accuracy_stays(tmp_path):
    results = prune_network.main(["--steps", "150", "--output", str(tmp_path / "picture.png")])
    assert results[0][0] == prune_network.UNITS
    assert any(units <= 32 and accuracy > 0.93 for units, accuracy in results)
    assert (tmp_path / "picture.png").stat().st_size
