"""Runs a step or a transform over a batch, in chunks that stay in the processor's cache."""

import math
from dataclasses import dataclass

import numpy as np

from cvlesson.data.image_set import Edit, ImageSet
from cvlesson.ops.registry import Call
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Images, floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import CHUNK_VALUES, allocate, fill, gather, rows_per_chunk, slices
from cvlesson.utils.pca import PRODUCT_VALUES, Projection
from cvlesson.utils.random import Draws
from cvlesson.utils.value_range import ValueRange

_LEAST_DECODED_SIDE = 256  # with twice a resize's target, what a JPEG is reduced to at most; recipes rely on it


def applied(
    call: Call, images: Images, value_range: ValueRange, draws: Draws | None = None, dtype: type | None = None
) -> Images:
    def work(rows: slice, out: Floats | None = None) -> Images:
        return call.run(images=images[rows], value_range=value_range, draws=draws and draws.take(rows), out=out)

    # Large images are worked one by one, so a longer chunk saves calls.
    values = CHUNK_VALUES if images.ndim != 4 or imaging.is_small(images) else 2 * CHUNK_VALUES
    size = rows_per_chunk(images, values)
    if call.operation.resizes:
        size = min(size, max(1, values // (math.prod(call.options["size"]) * images.shape[3])))
    if "out" not in call.operation.needs:
        done = gather(work, len(images), size, dtype)
        return done if call.operation.is_built_in else _checked(call, done, len(images))
    whole = allocate(images.shape, np.float32)
    fill(lambda rows: work(rows, whole[rows]), slices(len(images), size))
    return whole


def _checked(call: Call, done: Array, count: int) -> Floats:
    """What a user's own operation returned."""
    images = done[..., None] if done.ndim == 3 else done
    is_batch = images.ndim == 2 or (images.ndim == 4 and images.shape[3] in (1, 3))
    if not is_batch or len(images) != count or not np.isfinite(images).all():
        cause = f"{call.name} was given {count} images, and returned shape {done.shape} or values that are not finite"
        raise InputError(cause, "return one image or one row of numbers for each image")
    return floats(images)


@dataclass(frozen=True, eq=False)
class Stage:
    """A step that is ready to apply."""

    call: Call
    value_range: ValueRange  # of its input
    projection: Projection | None = None  # what a fitted step learned

    @property
    def output_range(self) -> ValueRange:
        declared = self.call.operation.output_range
        return declared(self.value_range) if callable(declared) else declared or self.value_range

    def __call__(self, images: Images, digests: Array | None = None) -> Images:
        if images.ndim == 2 and not self.call.operation.takes_flat:
            raise needs_images(self.call)
        if project := self.projection:
            size = rows_per_chunk(images, CHUNK_VALUES if project.axes is None else PRODUCT_VALUES)
            return gather(lambda rows: project(images[rows]), len(images), size, np.float32)
        if self.call.operation.resizes and images.shape[2:0:-1] == self.call.options["size"]:
            return floats(images)
        return applied(self.call, images, self.value_range, dtype=np.float32)

    def lazily(self, images: ImageSet) -> ImageSet:
        """The images with this step applied as they are read."""
        key = None if self.projection else self.call.key
        return images.edited(Edit(key, self, least_side(self.call), False), self.output_range)


def least_side(first: Call) -> int | None:
    """How small the originals may be decoded. Only a step that shrinks them anyway gives the same result."""
    return max(_LEAST_DECODED_SIDE, 2 * max(first.options["size"])) if first.operation.resizes else None


def needs_images(call: Call) -> InputError:
    cause = f"{call.name} needs images, but an earlier step flattened them"
    return InputError(cause, "put hog, pca and whiten after it, or drop them")
