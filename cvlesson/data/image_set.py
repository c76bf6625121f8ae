"""A store of original images, and a set: some of its rows, what is known of each, and edits to apply on reading."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Images, Indices, Size, flat
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import gather, in_chunks, slices
from cvlesson.utils.value_range import ValueRange
from cvlesson.utils.version import VERSION

ANY_SIDE = 0  # as an edit's `least_side`: it does the same at any resolution
_CHUNK_VALUES = 1 << 21  # of the originals, read at once


class Edit(NamedTuple):
    """Something done to images as they are read."""

    key: str | None  # names all that it does, for the cache; None where no name can, as after fitting
    apply: Callable[[Images, Array], Images]  # a batch of one shape, and the digests of its originals
    least_side: int | None = None  # the resolution that it needs of the originals; None for every pixel
    needs_digests: bool = True  # hashing an array costs more than many an edit does


@dataclass(frozen=True, eq=False)
class ImageSet:
    store: ImageStore
    indices: Indices  # into the store
    labels: Indices  # into `classes`; -1 where an image has no label
    classes: tuple[str, ...]
    ids: Array  # a path relative to the data, or a row number
    value_range: ValueRange  # after the edits
    splits: Array | None = None  # TRAIN, VALIDATION, TEST or UNUSED
    groups: Indices | None = None  # images of one source share a number; -1 where a reader was given none
    boxes: Array | None = None  # N×4: top, left, height and width of what each image shows, where that is known
    columns: Mapping[str, Array] = field(default_factory=dict)  # the other columns of the table that listed them
    default_size: Size | None = None  # for large or mixed images, where a result needs one shape
    planar_rows: bool = False  # whether they came as flat rows that hold one channel after another
    edits: tuple[Edit, ...] = ()
    history: str | None = ""  # for a working copy, how its pixels were made; None where no key can say

    @staticmethod
    def of(pixels: Images, labels: Array | None = None, classes: Sequence[str] = (), **known: Any) -> ImageSet:
        """N×H×W×C pixels in memory. Without `classes`, the labels' numbers name them."""
        rows = np.arange(len(pixels))
        labels = np.full(len(pixels), -1) if labels is None else labels
        names = tuple(classes) or tuple(map(str, range(labels.max(initial=-1) + 1)))
        value_range = known.pop("value_range", None) or ValueRange.of(pixels)
        return ImageSet(ArrayStore(pixels), rows, labels, names, known.pop("ids", rows), value_range, **known)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def digests(self) -> Array:
        """Of the originals."""
        return self.store.digests[self.indices]

    @property
    def cache_keys(self) -> Array:
        return self.store.cache_keys[self.indices]

    @property
    def shapes(self) -> Array:
        """Each height and width, before the edits."""
        return self.store.shapes[self.indices]

    @property
    def channels(self) -> int:
        return self.store.channels

    @property
    def median_size(self) -> Size:
        return Size(*np.sort(self.shapes, axis=0)[len(self) // 2, ::-1].tolist())

    @property
    def working_size(self) -> Size:
        """The one size that steps give them, unless they are told another."""
        return self.default_size or Size(*self.store.shapes[self.indices[0], ::-1].tolist())

    @property
    def key(self) -> str | None:
        """With an image's cache key, this determines its pixels. None where an edit has no key."""
        return self._provenance and f"{VERSION}|{self.value_range}|{self._provenance}"

    @property
    def _provenance(self) -> str | None:
        origin = f"{self.store.dtype}x{self.channels}" if self.history == "" else self.history
        keys = [origin, *(edit.key for edit in self.edits)]
        return None if None in keys else "|".join(map(str, keys))

    def group_numbers(self) -> Indices:
        """From 0. Without groups, each image is its own."""
        return np.arange(len(self)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    def is_in(self, other: ImageSet) -> Array:
        """Whether each image is one of another set of the same store."""
        return np.isin(self.indices, other.indices)

    def path(self, row: int) -> Path | None:
        return self.store.path(int(self.indices[row]))

    def metadata(self) -> dict[str, Array]:
        return self.store.metadata(self.indices)

    def take(self, rows: Array | slice) -> ImageSet:
        known = {name: getattr(self, name) for name in ("indices", "labels", "ids", "splits", "groups", "boxes")}
        taken: dict[str, Any] = {name: values[rows] for name, values in known.items() if values is not None}
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()}, **taken)

    def edited(self, edit: Edit, value_range: ValueRange | None = None) -> ImageSet:
        if edit.key and value_range not in (None, self.value_range):
            edit = edit._replace(key=f"{edit.key} from {self.value_range}")  # `key` names only the last range
        return replace(self, edits=(*self.edits, edit), value_range=value_range or self.value_range)

    def resized(self, size: Size, *, crops: bool = False) -> ImageSet:
        """Stretched to one size, or with `crops` their middle. Bytes stay bytes."""
        key = f"{'crop' if crops else 'stretch'}:{size}"
        return self.edited(Edit(key, partial(_resized, size, crops), max(size), False))

    def loaded(self, pixels: Images | None = None) -> ImageSet:
        """With the edited pixels held in memory, as a working copy. Digests and cached features stay valid."""
        store = ArrayStore(self.pixels() if pixels is None else pixels, self.digests, self.cache_keys)
        # A file is decoded only as large as its edits need, so later edits may give other pixels than its copy's.
        history = self._provenance and self._provenance + ("" if self.store.is_in_memory else "|decoded")
        return replace(self, store=store, indices=np.arange(len(self)), default_size=None, edits=(), history=history)

    def portable(self) -> ImageSet:
        """With a store of these images alone, which needs no file."""
        return replace(self, store=self.store.subset(self.indices), indices=np.arange(len(self)))

    def read(self, rows: slice = slice(None), least_side: int | None = None) -> list[Images]:
        """Edited images in order, as batches of one shape each. `least_side` is the resolution that will do."""
        needs = [edit.least_side for edit in self.edits if edit.least_side != ANY_SIDE]
        needs_digests = any(edit.needs_digests for edit in self.edits)
        indices, start, done = self.indices[rows], 0, []
        for batch in self.store.read(indices, needs[0] if needs else least_side):
            digests = self.store.digests[indices[start : start + len(batch)]] if needs_digests else indices
            start += len(batch)
            for edit in self.edits:
                batch = edit.apply(batch, digests)
            done.append(batch)
        return done

    def image(self, row: int, least_side: int | None = None) -> Array:
        return self.read(slice(row, row + 1), least_side)[0][0]

    def batches(self, least_side: int | None = None) -> Iterator[tuple[slice, Images]]:
        for rows in slices(len(self), self.chunk_rows):
            start = rows.start
            for batch in self.read(rows, least_side):
                yield slice(start, start + len(batch)), batch
                start += len(batch)

    def pixels(self) -> Images:
        """All of them as one array, read on all cores."""
        if self.store.is_in_memory and not self.edits:
            return self.read()[0]
        return gather(lambda rows: stacked(self.read(rows)), len(self), self.chunk_rows)

    @property
    def chunk_rows(self) -> int:
        """How many are small enough to read at once."""
        return max(1, _CHUNK_VALUES // (int(self.shapes.prod(axis=1).max(initial=1)) * self.channels))


def stacked(batches: Sequence[Images]) -> Images:
    if len({batch.shape[1:] for batch in batches}) > 1:
        raise InputError("the images have mixed sizes", "add letterbox or resize to the pipeline")
    return batches[0] if len(batches) == 1 else np.concatenate(batches)


def _resized(size: Size, crops: bool, images: Images, digests: Array) -> Images:
    if crops:  # to the largest part in the middle that has the proportions of the size
        height, width = images.shape[1:3]
        scale = min(height / size.height, width / size.width)
        rows, columns = max(1, round(size.height * scale)), max(1, round(size.width * scale))
        top, left = (height - rows) // 2, (width - columns) // 2
        images = images[:, top : top + rows, left : left + columns]
    return imaging.resize_keeping_type(images, size)


class ImageStore(Protocol):
    """The originals, untouched, all with one count of channels and one type."""

    channels: int
    dtype: np.dtype[Any]
    shapes: Array  # N×2: each upright height and width
    digests: Array  # one uint64 an image, equal where the content is
    cache_keys: Array  # the same, but equal only where it is also decoded alike, as a JPEG and its PNG copy are not
    is_in_memory: bool  # whether reading costs next to nothing

    def read(self, rows: Indices, least_side: int | None) -> list[Images]:
        """These images in order, as batches of one shape each. A JPEG may be decoded smaller, down to `least_side`."""

    def extremes(self, rows: Indices) -> Array:
        """N×2: each image's least and greatest value."""

    def moments(self, rows: Indices) -> Array:
        """N×C×2: each channel's mean and mean square."""

    def subset(self, rows: Indices) -> ImageStore:
        """These images alone, needing no file, so that they can be sent to another machine."""

    def path(self, row: int) -> Path | None:
        return None

    def file_bytes(self, row: int) -> bytes | None:
        """The image's file as it is, also where it lies inside a Parquet file."""
        return None

    def metadata(self, rows: Indices) -> dict[str, Array]:
        """What the files' headers say, by name."""
        return {}


class ArrayStore(ImageStore):
    def __init__(self, images: Images, digests: Array | None = None, cache_keys: Array | None = None) -> None:
        self._images, self.channels, self.dtype, self.is_in_memory = images, images.shape[3], images.dtype, True
        self.shapes = np.broadcast_to(images.shape[1:3], (len(images), 2))
        if digests is not None and cache_keys is not None:
            self.digests, self.cache_keys = digests, cache_keys

    @cached_property
    def digests(self) -> Array:  # type: ignore[override]  # a cached property is writeable
        return in_chunks(digests_of, self._images)

    @cached_property
    def cache_keys(self) -> Array:  # type: ignore[override]
        return self.digests

    def read(self, rows: Indices, least_side: int | None = None) -> list[Images]:
        return [rows_of(self._images, rows)]

    def extremes(self, rows: Indices) -> Array:
        return in_chunks(extremes_of, self._images)[rows]

    def moments(self, rows: Indices) -> Array:
        return in_chunks(moments_of, self._images)[rows]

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
