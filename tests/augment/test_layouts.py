"""The formulas that an accelerator runs give what those for a CPU give."""

from functools import partial

import jax
import numpy as np
import pytest

from jaxreg import augment
from jaxreg._core import cpu
from tests.augment.common import KEY, floats, photos

TRANSFORMS = {
    "warp": partial(augment.random_affine, interpolation="bicubic", fill=(0.1, 0.2, 0.3)),
    "nearest": partial(augment.random_affine, interpolation="nearest", fill="reflect"),
    "resize": partial(augment.random_resized_crop, size=(17, 19)),
    "crop": partial(augment.random_crop, padding=3, fill=(0.1, 0.2, 0.3)),
    "blur": partial(augment.random_blur, sigma=(0.5, 1)),
    "jitter": partial(augment.color_jitter, brightness=0.5, contrast=0.5, saturation=0.5, hue=0.2),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_both_ways_agree(name, monkeypatch):
    def run(way, images):
        def instead(general, fused, *arguments, slopes=None):
            calls.append(way)
            return (general, fused, slopes or general)[way](*arguments)

        monkeypatch.setattr(cpu, "instead", instead)
        return jax.jit(TRANSFORMS[name])(KEY, images)

    # Each batch size is new, and so is traced afresh.
    calls, images = [], floats(np.concatenate([photos()] * 4))
    ways = (0, 1, 2) if name in ("resize", "blur") else (0, 1)
    general, *others = (jax.device_get(run(way, images[: 13 + way])) for way in ways)
    assert set(calls) == set(ways)
    for other in others:
        np.testing.assert_allclose(other[:13], general, atol=1e-6)
