import numpy as np
import pytest

from examples import segmentation


@pytest.mark.slow
def test_every_labelled_pixel_lies_in_a_box(tmp_path):
    picture = tmp_path / "picture.png"
    after, _ = segmentation.main(["--steps", "0", "--output", str(picture)])
    example, *pixel = np.isin(after.masks, (1, 2)).nonzero()
    centres, boxes = np.stack(pixel[::-1], -1)[:, None] + 0.5, after.boxes[example]
    assert example.size
    assert ((centres > boxes[..., :2] - 1) & (centres < boxes[..., 2:] + 1)).all(2).any(1).all()
    assert picture.stat().st_size


@pytest.mark.slow
def test_the_loss_takes_the_moved_masks():
    assert 0 <= segmentation.train(segmentation.scenes(0, 2), 2, segmentation.pipeline) <= 1
