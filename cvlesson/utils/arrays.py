"""The array types and small values that every layer shares."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cvlesson.utils.errors import InputError

Array = NDArray[Any]
Images = NDArray[Any]  # N×H×W×C of any real type, with 1 or 3 channels; N×K after a flattening step
Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Cell = str | int | float | bool | None
Row = dict[str, Cell]

TRAIN, VALIDATION, TEST, UNUSED = range(4)
SPLIT_NAMES = ("train", "validation", "test", "unused")


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return str(self.width) if self.width == self.height else f"{self.width}x{self.height}"

    def within(self, side: int) -> Size:
        """Shrunk in proportion, if need be, until neither side is longer."""
        return Size(*(max(1, round(length * min(1, side / max(self)))) for length in self))


class Examples(NamedTuple):
    """What a probe learns from: the original rows first, then any transformed copies."""

    values: Any  # an array; for a stack, one for each view by name
    labels: Indices
    weights: Floats  # for probes that can weigh rows; 1 each without copies or balancing
    classes: int
    seed: int
    groups: Indices | None = None  # a copy has its original's


def floats(images: Images) -> Floats:
    """The images as contiguous float32, copied only if they are not."""
    return np.ascontiguousarray(images, dtype=np.float32)


def flat(images: Images) -> Array:
    return images.reshape(len(images), images[:1].size)


def as_batch(given: Array) -> Images:
    """An N×H×W×C view of images that a program passes as N×H×W, N×H×W×C or N×C×H×W."""
    batch = given[..., None] if given.ndim == 3 and given.shape[2] != 3 else given
    if batch.ndim == 4 and batch.shape[3] not in (1, 3) and batch.shape[1] in (1, 3):
        batch = batch.transpose(0, 2, 3, 1)
    if batch.ndim != 4 or batch.shape[3] not in (1, 3) or not batch.size or batch.dtype.kind not in "buif":
        hint = "give N×H×W or N×H×W×C numbers with 1 or 3 channels; for one image, pass image[None]"
        raise InputError(f"cannot read {given.dtype} of shape {given.shape} as a batch of images", hint)
    if batch.dtype.kind == "f" and not np.isfinite(batch).all():
        raise InputError("the images hold NaN or infinite values", "replace them with numbers")
    return batch


def table_rows(columns: Mapping[str, Array]) -> list[Row]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, cells, strict=True)) for cells in rows]
