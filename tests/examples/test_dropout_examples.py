import pytest

from examples import actor_critic, language_model, mc_dropout


@pytest.mark.slow
def test_bands_widen_and_sampling_lowers_the_loss(tmp_path):
    near, far, results = mc_dropout.main(
        ["--steps", "300", "--output", str(tmp_path / "picture.png")]
    )
    assert far > 2 * near
    assert results["MC dropout"][0] < results["dropout off"][0]
    assert (tmp_path / "picture.png").stat().st_size


@pytest.mark.slow
def test_both_language_models_learn(tmp_path):
    curves = language_model.main(
        ["--words", "2000", "--epochs", "4", "--output", str(tmp_path / "picture.png")]
    )
    assert all(curve[-1, 0] < curve[0, 0] for curve in curves.values())
    assert curves["plain"][-1, 0] != curves["regularized"][-1, 0]
    assert (tmp_path / "picture.png").stat().st_size


@pytest.mark.slow
def test_the_entropy_bonus_finds_the_large_reward_more_often(tmp_path):
    without, with_bonus = actor_critic.main(["--output", str(tmp_path / "picture.png")]).values()
    assert with_bonus > without + 0.2
    assert (tmp_path / "picture.png").stat().st_size
