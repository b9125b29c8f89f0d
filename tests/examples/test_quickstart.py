import gzip

import numpy as np
import pytest

from examples import quickstart


@pytest.mark.slow
def test_regularizing_lowers_the_test_loss_and_the_gap(tmp_path, capsys):
    scores = quickstart.main(["--steps", "600", "--output", str(tmp_path / "picture.png")])
    assert scores["regularized"]["test"][0] < scores["plain"]["test"][0]
    assert scores["regularized"]["test"][1] > 0.96
    assert "gap" in capsys.readouterr().out
    assert (tmp_path / "picture.png").stat().st_size


@pytest.mark.slow
def test_the_same_seed_gives_the_same_numbers_from_idx_files(tmp_path):
    rng = np.random.default_rng(0)
    for name, count in (("train", 2064), ("t10k", 10)):
        for kind, header, size in (("images-idx3", 16, 784), ("labels-idx1", 8, 1)):
            content = bytes(header) + rng.integers(10, size=count * size, dtype=np.uint8).tobytes()
            (tmp_path / f"{name}-{kind}-ubyte.gz").write_bytes(gzip.compress(content, 1))
    data = quickstart.load(tmp_path, 5000)
    assert [len(labels) for _, labels in data.values()] == [64, 2000, 10]
    data = {split: (images[:64, :4, :4], labels[:64]) for split, (images, labels) in data.items()}
    first, second = (
        quickstart.train(quickstart.jax.random.key(3), data, True, 0.05, 30) for _ in range(2)
    )
    np.testing.assert_equal(first, second)


def test_a_folder_without_the_data(tmp_path, capsys):
    with pytest.raises(SystemExit):
        quickstart.main(["--data", str(tmp_path)])
    assert "train-images-idx3-ubyte.gz" in capsys.readouterr().err
