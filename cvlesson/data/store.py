"""Where a data set's original images are kept: the protocol, and the store for an array."""

from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cvlesson.utils.arrays import Array, Images, Indices, flat
from cvlesson.utils.parallel import in_chunks


class ImageStore(Protocol):
    """The originals, untouched, all with one count of channels and one type."""

    @property
    def channels(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def shapes(self) -> Array:
        """N×2: each upright height and width."""

    @property
    def digests(self) -> Array:
        """One uint64 an image, equal where the content is."""

    @property
    def cache_keys(self) -> Array:
        """One uint64 an image, equal only where it is also decoded alike, as a JPEG and its PNG copy are not."""

    @property
    def is_in_memory(self) -> bool:
        """Whether reading costs next to nothing."""

    def read(self, rows: Indices, least_side: int | None) -> list[Images]:
        """These images in order, as batches of one shape each. A JPEG may be decoded smaller, down to `least_side`."""

    def extremes(self, rows: Indices) -> Array:
        """N×2: each image's least and greatest value."""

    def moments(self, rows: Indices) -> Array:
        """N×C×2: each channel's mean and mean square."""

    def path(self, row: int) -> Path | None: ...

    def file_bytes(self, row: int) -> bytes | None:
        """The image's file as it is, also where it lies inside a Parquet file."""

    def metadata(self, rows: Indices) -> dict[str, Array]:
        """What the files' headers say, by name."""

    def subset(self, rows: Indices) -> ImageStore:
        """These images alone, needing no file, so that they can be sent to another machine."""


class ArrayStore:
    is_in_memory = True

    def __init__(self, images: Images, digests: Array | None = None, cache_keys: Array | None = None) -> None:
        self._images = images
        self.channels, self.dtype = images.shape[3], images.dtype
        if digests is not None and cache_keys is not None:
            self.digests, self.cache_keys = digests, cache_keys

    @cached_property
    def shapes(self) -> Array:
        return np.broadcast_to(self._images.shape[1:3], (len(self._images), 2))

    @cached_property
    def digests(self) -> Array:
        return in_chunks(digests_of, self._images)

    @cached_property
    def cache_keys(self) -> Array:
        return self.digests

    def read(self, rows: Indices, least_side: int | None = None) -> list[Images]:
        return [rows_of(self._images, rows)]

    def extremes(self, rows: Indices) -> Array:
        return in_chunks(extremes_of, self._images)[rows]

    def moments(self, rows: Indices) -> Array:
        return in_chunks(moments_of, self._images)[rows]

    def path(self, row: int) -> Path | None:
        return None

    def file_bytes(self, row: int) -> bytes | None:
        return None

    def metadata(self, rows: Indices) -> dict[str, Array]:
        return {}

    def subset(self, rows: Indices) -> ArrayStore:
        return ArrayStore(np.array(self._images[rows]), self.digests[rows], self.cache_keys[rows])


def rows_of(array: Array, rows: Indices) -> Array:
    """`array[rows]`, as a view where the rows are consecutive."""
    is_run = len(rows) > 0 and bool((rows[1:] - rows[:-1] == 1).all())
    return array[rows[0] : rows[-1] + 1] if is_run else array[rows]


def digests_of(images: Images) -> Array:
    """Of each image's shape and values, whatever type holds them."""
    shape = str(images.shape[1:]).encode()
    digests = b"".join(sha256(shape + _narrowest(image).tobytes()).digest()[:8] for image in images)
    return np.frombuffer(digests, "<u8")


def _narrowest(image: Array) -> Array:
    if image.dtype == np.uint8:
        return image
    as_bytes = image.clip(0, 127 if image.dtype == np.int8 else 255).astype(np.uint8)
    return as_bytes if (as_bytes == image).all() else image + np.float64(0)  # adding 0 turns -0.0 into 0.0


def extremes_of(images: Images) -> Array:
    return np.stack([flat(images).min(axis=1), flat(images).max(axis=1)], axis=1)


def moments_of(images: Images) -> Array:
    planes = images.reshape(len(images), -1, images.shape[3]).transpose(0, 2, 1).astype(np.float64, order="C")
    return np.stack([planes.sum(axis=2), np.vecdot(planes, planes)], axis=2) / planes.shape[2]
