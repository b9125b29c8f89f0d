"""Augmentation against torchvision v2, Albumentations, Kornia and dm_pix."""

import os
from functools import partial

import albumentations as A
import cv2
import dm_pix
import jax
import jax.numpy as jnp
import kornia.augmentation as K
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from benchmarks.augment_photos import patches
from benchmarks.harness import Entry, Race
from jaxreg import augment

CORES = os.cpu_count()
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BILINEAR, BICUBIC = v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC
cv2.setNumThreads(1)


class Batch:
    """The same uint8 pictures in the form that each library takes. Conversions are never timed."""

    def __init__(self, *shape):
        self.pixels = patches(*shape)
        self.name = "{} × {}×{}".format(*shape)  # noqa: RUF001
        self.tensor = torch.from_numpy(self.pixels).permute(0, 3, 1, 2)
        self.pil = [Image.fromarray(image) for image in self.pixels]

    def jax(self, transform, given=None):
        given = self.pixels if given is None else given
        return Entry(transform, jax.random.key(0), jax.device_put(given))


def workers(transform, examples):
    """One worker's share of the batch on one thread, as if a loader scaled perfectly."""
    share = list(examples)[: len(examples) // CORES]

    def run():
        torch.set_num_threads(1)
        for example in share:
            transform(example)

    return Entry(run, jit=False)


def whole(transform, *arguments):
    """A peer that takes the whole batch, on every core."""

    def run():
        torch.set_num_threads(CORES)
        transform(*arguments)

    return Entry(run, jit=False)


def race(work, ours, peers):
    # The draws differ between libraries. benchmarks/augment_agreement.py compares the results.
    return Race(work, {"jaxreg": ours}, peers, lambda *_: None, least_rounds=7)


def segmentation(batch, size):
    masks = batch.pixels[..., 0] // 64
    ours = augment.compose(
        partial(augment.random_resized_crop, size=size),
        augment.random_flip,
        augment.random_affine,
        lambda key, sample: augment.color_jitter(key, sample, 0.4, 0.4, 0.4, 0.1),
    )
    vision = v2.Compose(
        [
            v2.RandomResizedCrop(size),
            v2.RandomHorizontalFlip(),
            v2.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation=BILINEAR),
            v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
        ]
    )
    albumentations = A.Compose(
        [
            A.RandomResizedCrop(size),
            A.HorizontalFlip(),
            A.Affine((0.9, 1.1), (-0.1, 0.1), rotate=(-15, 15), p=1),
            A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1),
        ]
    )
    kornia = K.AugmentationSequential(
        K.RandomResizedCrop(size),
        K.RandomHorizontalFlip(),
        K.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), p=1),
        K.ColorJiggle(0.4, 0.4, 0.4, 0.1),
        data_keys=["input", "mask"],
    )
    pairs = [(x, tv_tensors.Mask(mask)) for x, mask in zip(batch.tensor, masks, strict=True)]
    named = [{"image": x, "mask": mask} for x, mask in zip(batch.pixels, masks, strict=True)]
    peers = {
        "torchvision": workers(vision, pairs),
        "Albumentations": workers(lambda example: albumentations(**example), named),
        "Kornia": whole(kornia, batch.tensor / 255, torch.from_numpy(masks)[:, None].float()),
    }
    work = "{} to {}×{}".format(batch.name, *size)  # noqa: RUF001
    return race(work, batch.jax(ours, augment.Sample(batch.pixels, masks)), peers)


def dino_view(size, blurs, solarizes):
    """One of DINO's two global views, in jaxreg and in each peer."""
    strengths, scale = (0.4, 0.4, 0.2, 0.1), (0.4, 1.0)
    ours = augment.compose(
        partial(augment.random_resized_crop, size=size, scale=scale, interpolation="bicubic"),
        augment.random_flip,
        augment.random_apply(lambda key, x: augment.color_jitter(key, x, *strengths), 0.8),
        augment.random_apply(augment.grayscale, 0.2),
        partial(augment.random_blur, probability=blurs),
        *[augment.random_apply(partial(augment.solarize, threshold=128), 0.2)] * solarizes,
        lambda x: (x / 255 - jnp.array(MEAN)) / jnp.array(STD),
    )
    vision = [
        v2.RandomResizedCrop(size, scale, interpolation=BICUBIC),
        v2.RandomHorizontalFlip(),
        v2.RandomApply([v2.ColorJitter(*strengths)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(13)], blurs),
        *[v2.RandomSolarize(128, 0.2)] * solarizes,
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
    ]
    albumentations = [
        A.RandomResizedCrop(size, scale, interpolation=cv2.INTER_CUBIC),
        A.HorizontalFlip(),
        A.ColorJitter(*strengths, p=0.8),
        A.ToGray(p=0.2),
        A.GaussianBlur(sigma_limit=(0.1, 2), p=blurs),
        *[A.Solarize(p=0.2)] * solarizes,
        A.Normalize(MEAN, STD),
    ]
    kornia = [
        K.RandomResizedCrop(size, scale, resample="bicubic"),
        K.RandomHorizontalFlip(),
        K.ColorJiggle(*strengths, p=0.8),
        K.RandomGrayscale(p=0.2),
        K.RandomGaussianBlur(13, (0.1, 2), p=blurs),
        *[K.RandomSolarize(0.0, 0.0, p=0.2)] * solarizes,
        K.Normalize(MEAN, STD),
    ]
    return ours, v2.Compose(vision), A.Compose(albumentations), torch.nn.Sequential(*kornia)


def dino(batch, size):
    ours, vision, albumentations, kornia = zip(
        dino_view(size, 1.0, False), dino_view(size, 0.1, True), strict=True
    )
    peers = {
        "torchvision": workers(lambda x: [view(x) for view in vision], batch.tensor),
        "Albumentations": workers(lambda x: [f(image=x) for f in albumentations], batch.pixels),
        "Kornia": whole(lambda x: [view(x) for view in kornia], batch.tensor / 255),
    }

    def views(key, x):
        return [view(part, x) for view, part in zip(ours, jax.random.split(key), strict=True)]

    return race("{} to {}×{}".format(batch.name, *size), batch.jax(views), peers)  # noqa: RUF001


def pix_crop(key, images):
    padded = jnp.pad(images, ((0, 0), (4, 4), (4, 4), (0, 0)))
    crop = partial(dm_pix.random_crop, crop_sizes=images.shape[1:])
    return jax.vmap(crop)(jax.random.split(key, len(images)), padded)


def pipeline(build):
    for shape, size in ((32, 256, 256), (224, 224)), ((128, 75, 101), (61, 83)):
        yield build(Batch(*shape), size)


def transform(ours, vision, albumentations=None, pix=None):
    """The first two peers are made from the side of the images."""
    for batch in Batch(256, 32, 32), Batch(32, 224, 224):
        side = len(batch.pixels[0])
        peers = {"torchvision PIL": workers(vision(side), batch.pil)}
        if albumentations:
            peer = albumentations(side)
            peers["Albumentations"] = workers(lambda x, peer=peer: peer(image=x), batch.pixels)
        if pix:
            peers["dm_pix"] = batch.jax(pix)
        yield race(batch.name, batch.jax(ours), peers)


OPERATIONS = {
    "A segmentation pipeline": lambda: pipeline(segmentation),
    "DINO's pipeline": lambda: pipeline(dino),
    "`rand_augment`": lambda: transform(augment.rand_augment, lambda _: v2.RandAugment()),
    "`random_rotate`": lambda: transform(
        augment.random_rotate,
        lambda _: v2.RandomRotation(15, BILINEAR),
        lambda _: A.Rotate(15, p=1),
    ),
    "`random_resized_crop`": lambda: transform(
        augment.random_resized_crop, v2.RandomResizedCrop, lambda n: A.RandomResizedCrop((n, n))
    ),
    "`color_jitter`": lambda: transform(
        lambda key, x: augment.color_jitter(key, x, 0.4, 0.4, 0.4, 0.1),
        lambda _: v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
        lambda _: A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1),
    ),
    "`random_blur`": lambda: transform(
        augment.random_blur,
        lambda _: v2.GaussianBlur(13),
        lambda _: A.GaussianBlur(sigma_limit=(0.1, 2), p=1),
    ),
    "`random_crop`": lambda: transform(
        partial(augment.random_crop, padding=4), lambda n: v2.RandomCrop(n, 4), pix=pix_crop
    ),
}
