"""Images with their annotations, and the checks that every transform makes on them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg.augment import _inputs


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sample:
    """Images with their masks, boxes and keypoints. Every transform takes one in place of images.

    Geometry moves all of the fields by one map. Colour, blur and erasing touch only the images,
    which come out as they would alone. It is a pytree. One image has no batch axis in any field,
    and video clips have a time axis after it.

    Attributes:
        images: [batch, height, width, channels].
        masks: [batch, height, width], or with channels, of any dtype. They are never blended.
        boxes: [batch, n, 4]: x0, y0, x1, y1 in pixels, where pixel i spans i to i + 1. A moved box
            is the hull of its corners, clipped to the image.
        keypoints: [batch, n, 2]: x, y in the same units, so a pixel's centre is at i + 0.5.
        boxes_valid: [batch, n]: False for padding. Geometry also clears it for a box that has no
            area left in the image, and makes such boxes all zeros.
        keypoints_valid: [batch, n]: False for padding, and once a point has left the image.
        ignore_index: What masks hold outside the image. Boolean masks hold False there.
        flip_pairs: Pairs of keypoints, such as the two eyes, that swap places in a mirror image.

    >>> from jaxreg.augment import flip
    >>> sample = Sample(np.zeros((4, 10, 3)), boxes=np.float32([[1, 0, 3, 2]]))
    >>> flip(sample).boxes.tolist()
    [[7.0, 0.0, 9.0, 2.0]]
    """

    images: Any
    masks: Any = None
    boxes: Any = None
    keypoints: Any = None
    _: dataclasses.KW_ONLY
    boxes_valid: Any = None
    keypoints_valid: Any = None
    ignore_index: int = dataclasses.field(default=255, metadata={"static": True})
    flip_pairs: Sequence[Sequence[int]] = dataclasses.field(default=(), metadata={"static": True})

    def __post_init__(self) -> None:
        # The flags exist from the start, so that `cond` and `scan` see one structure throughout.
        for name in _COORDINATES:
            points = getattr(self, name)
            has_rows = isinstance(points, Array | np.ndarray) and points.ndim > 1
            if has_rows and getattr(self, f"{name}_valid") is None:
                object.__setattr__(self, f"{name}_valid", (points == points).all(-1))
        try:
            pairs = tuple((int(left), int(right)) for left, right in self.flip_pairs)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"flip_pairs must list pairs of indices, such as [(1, 2), (3, 4)], got "
                f"{checks.show(self.flip_pairs)}."
            ) from error
        object.__setattr__(self, "flip_pairs", pairs)

    def replace(self, **fields: Any) -> "Sample":
        """A copy with some fields changed, as in `sample.replace(images=sample.images / 255)`."""
        return dataclasses.replace(self, **fields)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Bare(Sample):
    """Images that came alone, and so go back alone."""


Images: TypeAlias = ArrayLike | Sample
Transformed: TypeAlias = Any
"""An array if an array was given, and a `Sample` if a `Sample` was."""

_COORDINATES = {"boxes": 4, "keypoints": 2}


def bare(images: Array) -> Sample:
    """An array that needs no checks as images, for `as_given` to take out again."""
    return _Bare(images)


def as_given(sample: Sample) -> Transformed:
    """Undoes the wrapping of an array by `checked`."""
    return sample.images if isinstance(sample, _Bare) else sample


def _masks(sample: Sample, shape: tuple[int, ...]) -> Array:
    masks = checks.array("masks", sample.masks)
    if shape[:-1] not in (masks.shape, masks.shape[:-1]):
        raise ValueError(
            f"masks must have shape {shape[:-1]}, or that and a last axis of channels, for images "
            f"of shape {shape}, got {masks.shape}."
        )
    ignored = checks.integer("ignore_index", sample.ignore_index, -(2**31))
    if masks.dtype != bool and np.asarray(ignored).astype(masks.dtype).item() != ignored:
        raise ValueError(
            f"ignore_index must be a label that {masks.dtype} masks can hold, got {ignored}. Pass "
            "another, or convert the masks to int32."
        )
    return masks


def _points(sample: Sample, name: str, leading: tuple[int, ...]) -> dict[str, Array]:
    """Boxes or keypoints as wide floats, and their flags."""
    points = checks.floats(name, dtypes.widen(checks.array(name, getattr(sample, name))))
    expected = ", ".join(map(str, (*leading, "n", _COORDINATES[name])))
    if points.ndim < 2 or (*points.shape[:-2], points.shape[-1]) != (*leading, _COORDINATES[name]):
        raise ValueError(
            f"{name} must have shape ({expected}), got {points.shape}. Pad them to one length, "
            f"and pass {name}_valid to mark the real ones."
        )
    flags = getattr(sample, f"{name}_valid")
    flags = checks.array(f"{name}_valid", (points == points).all(-1) if flags is None else flags)
    if flags.shape != points.shape[:-1]:
        raise ValueError(f"{name}_valid must have shape {points.shape[:-1]}, got {flags.shape}.")
    return {name: points, f"{name}_valid": flags if flags.dtype == bool else flags > 0}


def checked(value: Images) -> Sample:
    """A `Sample` of JAX arrays that fit one another, from a `Sample` or from images alone."""
    if not isinstance(value, Sample):
        return bare(_inputs.images(value))
    fields = {"images": _inputs.images(value.images)}
    shape = fields["images"].shape
    if value.masks is not None:
        fields["masks"] = _masks(value, shape)
    if value.boxes is not None:
        fields |= _points(value, "boxes", shape[:-3])
        boxes = fields["boxes"]
        backward = (boxes[..., 2:] < boxes[..., :2]).any(-1) & fields["boxes_valid"]
        fields["boxes"] = _inputs.require(
            boxes,
            ~backward[..., None],
            "boxes must be (x0, y0, x1, y1), got one that ends before it starts. If they are "
            "(x, y, width, height), add the corner to the sides.",
        )
    if value.keypoints is not None:
        fields |= _points(value, "keypoints", shape[:-3])
        paired, count = np.ravel(value.flip_pairs).tolist(), fields["keypoints"].shape[-2]
        if len(set(paired)) < len(paired) or not all(0 <= index < count for index in paired):
            raise ValueError(
                f"flip_pairs must name each keypoint at most once, by an index below {count}, got "
                f"{checks.show(value.flip_pairs)}."
            )
    return value.replace(**fields)


def refuse(sample: Sample, name: str, fields: Sequence[str], instead: str) -> None:
    """Refuses fields for which the transform `name` has no meaning."""
    for field in fields:
        if getattr(sample, field) is not None:
            raise ValueError(f"{name} has no meaning for a Sample's {field}. {instead}")


def poison(tree: Any, valid: Array) -> Any:
    """NaN wherever `valid`, which has the leading axes of each array, is False.

    Integers have no NaN, so they become 0: a black image, and no box or keypoint.
    """

    def spoil(values: Array) -> Array:
        # Arithmetic, since a select would keep the loop that makes the values from vectorizing.
        keep = jnp.expand_dims(valid, range(valid.ndim, values.ndim))
        if not jnp.issubdtype(values.dtype, jnp.inexact):
            return values * keep.astype(values.dtype)
        wide = dtypes.widen(values)
        return (wide + jnp.where(keep, 0, np.nan).astype(wide.dtype)).astype(values.dtype)

    return jax.tree.map(spoil, tree)
