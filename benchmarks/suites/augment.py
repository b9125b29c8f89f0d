"""Augmentation against torchvision, timm, Keras, augmax and dm_pix."""

import os
import time
from functools import partial

import augmax
import dm_pix
import jax
import jax.numpy as jnp
import numpy as np
import timm.data
import torch
from PIL import Image
from torchvision.transforms import v2

from benchmarks.augment_photos import patches
from benchmarks.harness import Entry, Race
from jaxreg import augment

USUAL = ((256, 32, 32), (32, 224, 224))
OTHER = ((100, 45, 61), (6, 375, 500))
CLASSES = 100
DEIT = partial(augment.rand_augment, magnitude_std=0.5, convention="timm")


class Rested(Entry):
    """PyTorch's threads spin for a while after a call, which would slow whoever comes next."""

    def time(self, calls):
        time.sleep(0.01)
        self.call()
        return super().time(calls)


class Batch:
    """The same pictures in the form that each library takes. Conversions are never timed."""

    def __init__(self, shape, dtype):
        pixels = patches(*shape)
        self.shape, self.is_bytes = shape, dtype == "uint8"
        self.name = f"{shape[0]} × {shape[1]}×{shape[2]} {dtype}"  # noqa: RUF001
        self.array = jnp.asarray(pixels if self.is_bytes else (pixels / 255).astype(dtype))
        self.tensor = torch.from_numpy(np.array(self.array)).permute(0, 3, 1, 2).contiguous()
        self.pil = [Image.fromarray(image) for image in pixels]
        self.labels = np.arange(shape[0]) % CLASSES

    def jax(self, transform):
        return Entry(transform, jax.random.key(0), self.array)

    def mapped(self, transform):
        """A function of one image, with a key for each."""
        return self.jax(lambda key, x: jax.vmap(transform)(jax.random.split(key, len(x)), x))

    def looped(self, transform, images):
        """torchvision makes one draw a call, so a draw for each image takes a call for each."""
        return Entry(lambda: Foreign([transform(image) for image in images]), jit=False)

    def torchvision(self, transform):
        entries = {"torchvision": self.looped(transform, list(self.tensor))}
        if self.is_bytes:
            entries["torchvision PIL"] = self.looped(transform, self.pil)
        return entries

    def race(self, name, ours, peers, floor=lambda x: x + 1):
        ours = ours if isinstance(ours, Entry) else self.jax(ours)
        floor = Rested(floor, self.array)
        return Race(f"{name}, {self.name}", {"jaxreg": ours}, peers, alike, floor, 0.15)


class Foreign:
    """Tensors or PIL images, which become a channels-last array only when they are checked."""

    def __init__(self, images):
        self.images = images

    def __array__(self, dtype=None, copy=None):
        return np.stack([x.permute(1, 2, 0) if torch.is_tensor(x) else x for x in self.images])


def alike(result, reference):
    """The draws differ, so this is coarse. benchmarks/augment_agreement.py is the close check."""
    result, reference = (jax.tree.leaves(x)[0].astype(np.float32) for x in (result, reference))
    assert result.shape == reference.shape, (result.shape, reference.shape)
    assert 0.4 < result.mean() / reference.mean() < 2.5, (result.mean(), reference.mean())


def batches(shapes=USUAL):
    return (Batch(shape, dtype) for shape in shapes for dtype in ("uint8", "float32"))


def padded(image):
    return jnp.pad(image, ((4, 4), (4, 4), (0, 0)))


def pix_rotate(key, image):
    angle = jax.random.uniform(key, minval=-np.pi / 6, maxval=np.pi / 6)
    return dm_pix.rotate(image, angle, mode="constant")


def pix_affine(key, image):
    matrix = jnp.eye(3).at[:2, :2].add(jax.random.uniform(key, (2, 2), minval=-0.1, maxval=0.1))
    return dm_pix.affine_transform(image, matrix, mode="constant")


def pix_jitter(key, image):
    keys = jax.random.split(key, 4)
    image = dm_pix.random_brightness(keys[0], image, 0.2)
    image = dm_pix.random_contrast(keys[1], image, 0.6, 1.4)
    image = dm_pix.random_saturation(keys[2], image, 0.6, 1.4)
    return dm_pix.random_hue(keys[3], image, 0.1).clip(0, 1)


def through_floats(transform):
    """For peers that take floats only."""

    def wrapped(key, image):
        if image.dtype != np.uint8:
            return transform(key, image)
        return (transform(key, image / np.float32(255)) * 255).round().astype(np.uint8)

    return wrapped


def rotate(batch):
    peers = {"augmax": batch.mapped(augmax.Rotate(30)), "dm_pix": batch.mapped(pix_rotate)}
    peers |= batch.torchvision(v2.RandomRotation(30, v2.InterpolationMode.BILINEAR))
    return batch.race("rotate", partial(augment.random_rotate, max_degrees=30), peers)


def affine(batch):
    _, height, width = batch.shape
    chain = augmax.Chain(augmax.Rotate(15), augmax.RandomSizedCrop(width, height, (0.9, 1.1)))
    peers = {"augmax": batch.mapped(chain), "dm_pix": batch.mapped(pix_affine)}
    peers |= batch.torchvision(
        v2.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR)
    )
    return batch.race("affine", augment.random_affine, peers)


def crop(batch):
    _, height, width = batch.shape
    cut = augmax.RandomCrop(width, height)
    peers = {
        "augmax": batch.mapped(lambda key, x: cut(key, padded(x))),
        "dm_pix": batch.mapped(lambda key, x: dm_pix.random_crop(key, padded(x), x.shape)),
    }
    peers |= batch.torchvision(v2.RandomCrop((height, width), 4))
    return batch.race("padded crop", partial(augment.random_crop, padding=4), peers)


def resized_crop(batch, size=None):
    height, width = size or batch.shape[1:]
    peers = {"augmax": batch.mapped(augmax.RandomSizedCrop(width, height, (1.0, 3.5)))}
    peers |= batch.torchvision(v2.RandomResizedCrop((height, width)))
    name = f"resized crop to {height}" if size else "resized crop"
    return batch.race(name, partial(augment.random_resized_crop, size=(height, width)), peers)


def jitter(batch):
    peers = {
        "augmax": batch.mapped(through_floats(augmax.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1))),
        "dm_pix": batch.mapped(through_floats(pix_jitter)),
    }
    peers |= batch.torchvision(v2.ColorJitter(0.4, 0.4, 0.4, 0.1))
    return batch.race("jitter", lambda k, x: augment.color_jitter(k, x, 0.4, 0.4, 0.4, 0.1), peers)


def flip(batch):
    peers = {
        "augmax": batch.mapped(augmax.HorizontalFlip()),
        "dm_pix": batch.mapped(dm_pix.random_flip_left_right),
    }
    return batch.race(
        "flip", augment.random_flip, peers | batch.torchvision(v2.RandomHorizontalFlip())
    )


def cutout(batch):
    erase = v2.RandomErasing(1.0, (0.25, 0.25), (1, 1))
    ours = partial(augment.cutout, size=batch.shape[1] // 2)
    return batch.race("cutout", ours, {"torchvision": batch.looped(erase, list(batch.tensor))})


def erasing(batch):
    erase = v2.RandomErasing(0.25, value=0 if batch.is_bytes else "random")
    ours = partial(augment.random_erasing, probability=0.25, fill=0 if batch.is_bytes else "noise")
    return batch.race("erasing", ours, {"torchvision": batch.looped(erase, list(batch.tensor))})


def mix(name, batch):
    def ours(key, x, y):
        return getattr(augment, name)(key, x, y, num_classes=CLASSES)

    peers, labels = {}, torch.from_numpy(batch.labels)
    stays_bytes = name == "cutmix"
    if stays_bytes or not batch.is_bytes:
        blend, paste = v2.MixUp(alpha=0.8, num_classes=CLASSES), v2.CutMix(num_classes=CLASSES)
        theirs = {"mixup": blend, "cutmix": paste}.get(name) or v2.RandomChoice([blend, paste])
        peers["torchvision"] = Entry(lambda: Foreign(theirs(batch.tensor, labels)[0]), jit=False)
        each = timm.data.Mixup(
            0.8 * (name != "cutmix"), 1.0 * (name != "mixup"), mode="elem", num_classes=CLASSES
        )
        # timm writes into its input.
        peers["timm"] = Entry(
            lambda x: Foreign(each(x, labels)[0]), batch.tensor.clone(), jit=False
        )
    entry = Entry(ours, jax.random.key(0), batch.array, jnp.asarray(batch.labels))

    def floor(x):
        return x + (1 if stays_bytes else 1.0), jnp.full(
            (len(x), CLASSES), x[0, 0, 0, 0], jnp.float32
        )

    return batch.race(name, entry, peers, floor)


def rand_augment(batch):
    return batch.race("RandAugment", augment.rand_augment, batch.torchvision(v2.RandAugment()))


def timm_rand_augment(batch):
    options = {"interpolation": Image.Resampling.BILINEAR}
    theirs = timm.data.rand_augment_transform("rand-m9-mstd0.5-inc1", options)
    return batch.race(
        "timm's RandAugment",
        DEIT,
        {"timm": batch.looped(theirs, batch.pil)} if batch.is_bytes else {},
    )


def trivial_augment(batch):
    peers = batch.torchvision(v2.TrivialAugmentWide())
    return batch.race("TrivialAugment", augment.trivial_augment, peers)


def table(*races, shapes=USUAL):
    return lambda: (race(batch) for race in races for batch in batches(shapes))


def operations():
    """Each deterministic operation, against torchvision on the whole batch with one magnitude."""
    f = v2.functional
    bilinear = {"interpolation": v2.InterpolationMode.BILINEAR}
    moved = partial(f.affine, angle=0, translate=(0, 0), scale=1, shear=0, **bilinear)
    cases = {
        "rotate": (20.0, partial(f.rotate, **bilinear)),
        "translate": (2.5, lambda x, a: moved(x, translate=(a, 0))),
        "zoom": (1.2, lambda x, a: moved(x, scale=a)),
        "shear": (0.2, lambda x, a: moved(x, shear=-np.degrees(np.arctan(a)).item())),
        "adjust_brightness": (1.3, f.adjust_brightness),
        "adjust_contrast": (1.3, f.adjust_contrast),
        "adjust_saturation": (1.3, f.adjust_saturation),
        "adjust_hue": (0.1, f.adjust_hue),
        "adjust_sharpness": (1.3, f.adjust_sharpness),
        "posterize": (4, f.posterize),
        "solarize": (1, f.solarize),
        "autocontrast": (None, f.autocontrast),
        "equalize": (None, f.equalize),
        "invert": (None, f.invert),
        "grayscale": (None, partial(f.rgb_to_grayscale, num_output_channels=3)),
    }
    inputs = list(batches())
    for name, (amount, theirs) in cases.items():
        for batch in inputs:
            amounts = () if amount is None else (amount,)
            peer = Entry(lambda *a, g=theirs: Foreign(g(*a)), batch.tensor, *amounts, jit=False)
            ours = Entry(getattr(augment, name), batch.array, *map(jnp.float32, amounts))
            yield batch.race(name, ours, {"torchvision": peer})


def keras_rand_augment():
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    for batch in (Batch(shape, "uint8") for shape in USUAL):
        layer = keras.layers.RandAugment(num_ops=2, factor=0.3, seed=0)
        layer.build(batch.array.shape)

        def theirs(state, x, layer=layer):
            return layer.stateless_call([], state, x, training=True)

        state = [variable.value for variable in layer.non_trainable_variables]
        yield batch.race(
            "RandAugment", augment.rand_augment, {"Keras": Entry(theirs, state, batch.array)}
        )


def deit(key, images, labels):
    recipe = augment.compose(
        augment.random_resized_crop,
        augment.random_flip,
        DEIT,
        lambda key, x: x / 127.5 - 1,
        partial(augment.random_erasing, probability=0.25, fill="noise"),
    )
    return augment.mixup_or_cutmix(key, recipe(key, images), labels, num_classes=CLASSES)


def recipes():
    """Whole pipelines, compiled and eager, as fusion between the steps can change the answer."""
    cifar = augment.compose(
        partial(augment.random_crop, padding=4),
        augment.random_flip,
        partial(augment.cutout, size=8),
    )
    for batch in (Batch(shape, "uint8") for shape in USUAL):
        side, labels = batch.shape[1], torch.from_numpy(batch.labels)
        steps = v2.RandomCrop(side, 4), v2.RandomHorizontalFlip(), v2.RandomErasing(1.0)
        each = timm.data.create_transform(
            side,
            is_training=True,
            auto_augment="rand-m9-mstd0.5-inc1",
            re_prob=0.25,
            re_mode="pixel",
            mean=(0.5,) * 3,
            std=(0.5,) * 3,
        )
        mixer = timm.data.Mixup(0.8, 1.0, num_classes=CLASSES)

        def theirs(batch=batch, each=each, mixer=mixer, labels=labels):
            return Foreign(mixer(torch.stack([each(image) for image in batch.pil]), labels)[0])

        for name, ours, more, peer in (
            ("crop, flip, cutout", cifar, (), batch.looped(v2.Compose(steps), list(batch.tensor))),
            ("DeiT", deit, (jnp.asarray(batch.labels),), Entry(theirs, jit=False)),
        ):
            arguments = jax.random.key(0), batch.array, *more
            eager = {"jaxreg eager": Entry(ours, *arguments, jit=False)}
            ours, peers = {"jaxreg": Entry(ours, *arguments)}, {"torchvision or timm": peer}
            yield Race(f"{name}, {batch.name}", ours, peers, same_shape, others=eager)


def same_shape(result, reference):
    assert jax.tree.leaves(result)[0].shape == jax.tree.leaves(reference)[0].shape


def gradients():
    """The value and the gradient with respect to the images."""
    for race in (rotate, resized_crop, jitter, rand_augment):
        for shape in USUAL:
            row = race(Batch(shape, "float32"))
            row.peers = {name: entry for name, entry in row.peers.items() if name == "augmax"}
            for entry in (*row.ours.values(), *row.peers.values()):
                entry.function = jax.grad(
                    lambda key, x, f=entry.function: (f(key, x) ** 2).sum(), 1
                )
            row.agree = same_shape
            yield row


def scaling():
    """Each batch and one ten times as large. The floor shows what leaving the cache costs."""
    for race in (rand_augment, rotate, resized_crop, jitter, crop, partial(mix, "mixup_or_cutmix")):
        for count, height, width in USUAL:
            for times in (1, 10):
                row = race(Batch((times * count, height, width), "uint8"))
                row.peers = {}
                yield row


def other_sizes():
    races = rand_augment, rotate, crop, resized_crop, jitter, flip, cutout
    yield from table(*races, partial(mix, "mixup_or_cutmix"), shapes=OTHER)()
    for shape, size in (
        ((32, 256, 256), (224, 224)),
        ((6, 375, 500), (224, 224)),
        ((6, 375, 500), (64, 64)),
    ):
        yield resized_crop(Batch(shape, "uint8"), size)


MIXES = [partial(mix, name) for name in ("mixup", "cutmix", "mixup_or_cutmix")]
TABLES = {
    "policies": table(rand_augment, timm_rand_augment, trivial_augment),
    "keras": keras_rand_augment,
    "geometry": table(rotate, affine, crop, resized_crop, jitter),
    "copies": table(flip, cutout, erasing, *MIXES),
    "recipes": recipes,
    "other-sizes": other_sizes,
    "scaling": scaling,
    "gradients": gradients,
    "operations": operations,
}
