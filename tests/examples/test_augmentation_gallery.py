import numpy as np
import pytest

from examples import augmentation_gallery


@pytest.mark.slow
def test_every_tile_is_a_different_picture(tmp_path):
    picture = tmp_path / "picture.png"
    tiles = augmentation_gallery.main(["--only", "mix", "--output", str(picture)])
    assert len({np.asarray(image).tobytes() for _, image in tiles}) == 13
    assert picture.stat().st_size
