import numpy as np
from torchvision.transforms import v2

from benchmarks.augment_photos import patches
from benchmarks.porting import compare
from benchmarks.porting.compare import copies, each, linear_maps, same, same_distribution
from benchmarks.porting.pages import KEY, section

check = section("Other recipes")
PICTURE = np.float32(patches(1, 16, 16)[0] / 510 + 0.1)


def distinct(images):
    return {image.tobytes() for image in np.asarray(images)}


@check("RandomCrop")
def crop(row):
    """Both draw from the same 81 crops."""
    x = copies(compare.coordinates(32))
    assert distinct(row.ours(x=x)) == distinct(each(row.theirs(v2), x))


@check("RandomRotation", "RandomAffine")
def warp(row):
    x = copies(compare.coordinates())
    ours, theirs = np.asarray(row.ours(x=x, d=40, s=40)), each(row.theirs(v2, d=40, s=40), x)
    same_distribution(linear_maps(ours), linear_maps(theirs))
    same_distribution(*((y == 0).mean((1, 2, 3)) for y in (ours, theirs)))


@check("ColorJitter")
def jitter(row):
    x = copies(PICTURE)
    for sizes in 0.3 * np.eye(4):
        names = dict(zip("bcsh", sizes.tolist(), strict=True))
        ours, theirs = row.ours(x=x, **names), each(row.theirs(v2, **names), x)
        same_distribution(ours[:, 0, 0], theirs[:, 0, 0])
    orders = {tuple(v2.ColorJitter().make_params([])["fn_idx"].tolist()) for _ in range(500)}
    assert len(orders) == 24


@check("RandomGrayscale")
def grayscale(row):
    x = copies(PICTURE)
    ours, theirs = np.asarray(row.ours(p=0.3)(KEY, x)), each(row.theirs(v2, p=0.3), x)
    grays = [y[np.ptp(y, axis=-1).max((1, 2)) == 0] for y in (ours, theirs)]
    same(grays[0][0], grays[1][0], 1e-3)
    same([len(gray) / len(x) for gray in grays], [0.3, 0.3], 0.03)


@check("TrivialAugmentWide")
def trivial(row):
    x = copies(np.uint8(255 * PICTURE), 4000)
    changes = (
        np.percentile(np.abs(np.float32(y) - x).mean((1, 2, 3)), [20, 40, 60, 80, 95])
        for y in (row.ours(x=x), compare.each_pil(row.theirs(v2), x))
    )
    np.testing.assert_allclose(*changes, rtol=0.15, atol=1)


@check("RandomChoice")
def mixing(row):
    ours = compare.own_shares(lambda key, x, y: row.ours(key=key, x=x, y=y, n=2))
    same_distribution(ours, compare.their_shares(row.theirs(v2, n=2)))
