import numpy as np
import pytest

from examples.learned import digits, feature_space, gan, meta


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(example, learn_steps):
        picture = tmp_path / "picture.png"
        flags = ["--seeds", "1", "--steps", "40", "--learn-steps", str(learn_steps)]
        accuracies, pictures = example.main([*flags, "--output", str(picture)])
        assert picture.stat().st_size
        assert all(accuracy.min() > 70 for accuracy in accuracies.values())
        return {name: np.asarray(images) for name, images in pictures.items()}

    monkeypatch.setattr(digits, "RATES", (1e-2,))
    return run


def test_the_three_parts_share_no_digit():
    parts = [{image.tobytes() for image in images} for images, _ in digits.split(0)]
    assert len(set.union(*parts)) == 100 + 500 + 1000


@pytest.mark.slow
def test_the_autoencoder_reconstructs_and_each_method_changes_the_digits(run):
    pictures = run(feature_space, 200)
    real, decoded = pictures.pop("real"), pictures.pop("decoded")
    assert ((decoded - real) ** 2).mean() < real.var(0).mean() / 3
    assert all(np.abs(images - decoded).mean() > 0.01 for images in pictures.values())


@pytest.mark.slow
def test_the_gan_draws_the_class_asked_for(run, monkeypatch):
    monkeypatch.setattr(digits, "BASELINES", {})
    samples = run(gan, 400)["sample 1"].reshape(10, 1, 64)
    means = digits.split(0).train[0].reshape(10, 10, 64).mean(1)
    assert (((samples - means) ** 2).sum(2).argmin(1) == np.arange(10)).sum() >= 8


@pytest.mark.slow
def test_realism_keeps_the_network_nearer_to_the_real_digits(run, monkeypatch):
    monkeypatch.setattr(digits, "BASELINES", {})
    monkeypatch.delitem(meta.LEARNERS, "magnitudes, 40 ahead")  # It is slow to compile.
    pictures = run(meta, 300)
    change = {name: np.abs(images - pictures["real"]).mean() for name, images in pictures.items()}
    assert 0 < change["network with realism"] < change["network"]
    assert change["magnitudes"] > 0
