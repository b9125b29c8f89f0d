import pytest

from examples import actor_critic, language_model, mc_dropout


@pytest.mark.slow
def test_bands_widen_and_every_method_classifies(tmp_path):
    near, far, results = mc_dropout.main(
        ["--steps", "300", "--seeds", "1", "--output", str(tmp_path / "picture.png")]
    )
    assert far > 2 * near
    losses = {float(loss) for [(loss, _)] in results.values()}
    assert len(losses) == 3
    assert max(losses) < 0.5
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
def test_the_entropy_bonus_matters_only_at_a_high_learning_rate(tmp_path):
    options = ["--runs", "128", "--output", str(tmp_path / "picture.png")]
    without, with_bonus = actor_critic.main(options).values()
    assert with_bonus[-1] > without[-1] + 0.2
    assert min(without[0], with_bonus[0]) > 0.9
    assert (tmp_path / "picture.png").stat().st_size
