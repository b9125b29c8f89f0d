import gzip

import numpy as np
import pytest

from examples import vision_transformer


@pytest.mark.slow
def test_the_whole_recipe_learns(tmp_path):
    picture = tmp_path / "picture.png"
    accuracy = vision_transformer.main(["--steps", "150", "--depth", "1", "--output", str(picture)])
    assert accuracy > 0.3
    assert picture.stat().st_size


def test_reads_files_in_the_mnist_format(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 28, 28, 1), np.uint8)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(bytes(16) + pixels.tobytes())
    )
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + bytes([7, 3])))
    images, labels = vision_transformer.load(tmp_path)
    np.testing.assert_array_equal(images, pixels)
    assert labels.tolist() == [7, 3]
