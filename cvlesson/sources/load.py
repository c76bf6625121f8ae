"""The way from a path or an array to an image set: list, settle the labels, check every image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvlesson.core.data import Array, Size
from cvlesson.core.errors import InputError
from cvlesson.core.image_set import ImageSet
from cvlesson.core.imaging import SMALL_SIDE
from cvlesson.core.results import Note
from cvlesson.core.value_range import BYTE, WORD, ValueRange
from cvlesson.sources.columns import Column
from cvlesson.sources.dispatch import listing_of
from cvlesson.sources.labels import checked_labels, settled
from cvlesson.sources.listing import Listing
from cvlesson.sources.omissions import check_faults, faults_by_cause, omissions
from cvlesson.sources.read_options import ReadOptions
from cvlesson.sources.readers.arrays import as_array, in_memory, memory_listing, with_arrays
from cvlesson.sources.roles import Roles
from cvlesson.sources.scan import scan

_DEFAULT_READING = ReadOptions()
_DEFAULT_LONG_SIDE = 32  # of large images, where a result needs one shape and the pipeline gives none


class Loaded(NamedTuple):
    images: ImageSet
    notes: list[Note]
    depth: str  # such as 8-bit, 16-bit or float32
    skipped: dict[str, list[str]]  # reason -> relative paths


def load_path(path: Path, reading: ReadOptions = _DEFAULT_READING) -> Loaded:
    return _loaded(str(path), listing_of(path, reading), reading)


def load_arrays(images: Any, labels: Any = None, *, splits: Any = None, groups: Any = None) -> Loaded:
    """An array of images in any usual layout, or a list of images, read as an NPZ file's would be."""
    given = {"labels": labels, "splits": splits, "groups": groups, "ids": None}
    arrays = {name: in_memory(name, as_array(name, values)) for name, values in given.items() if values is not None}
    roles = Roles(*(name if name in arrays else None for name in given))
    listing = with_arrays(memory_listing(images), roles, arrays, _DEFAULT_READING)
    return _loaded("the data", listing, ReadOptions(need_labels=labels is not None))


def load_files(paths: Sequence[Path]) -> ImageSet:
    names = [str(path) for path in paths]
    return _loaded("the list of files", Listing(np.array(names), names), ReadOptions(need_labels=False)).images


def _loaded(name: str, listing: Listing, reading: ReadOptions) -> Loaded:
    listing = settled(name, listing, reading)
    try:
        store, failed, depth = scan(listing)
    except MemoryError:
        raise InputError("the data does not fit in memory", "read fewer or smaller images") from None
    faults = faults_by_cause(failed, listing.ids)
    check_faults(faults, len(listing.ids), reading)
    assert store is not None
    if failed:
        listing = listing.take(np.setdiff1d(np.arange(len(listing.ids)), list(failed)))
    if reading.need_labels:
        listing = listing._replace(labels=checked_labels(name, listing))
    if reading.group_by == "size":
        sizes, codes = np.unique(store.shapes, axis=0, return_inverse=True)
        listing = listing._replace(groups=Column(codes.ravel(), tuple(map(str, sizes.tolist()))))
    rows, splits = np.arange(len(listing.ids)), listing.splits
    labels, classes = listing.label_column()
    known_range = {"8-bit": BYTE, "8-bit and 16-bit": WORD}.get(depth)
    images = ImageSet(
        store,
        rows,
        labels,
        classes,
        listing.ids,
        known_range or ValueRange.of(store.extremes(rows)),
        splits=splits if splits is not None and (splits != splits[0]).any() else None,
        groups=listing.groups.without_unused_names().codes if listing.groups else None,
        columns={key: np.array(column.cells(), object) for key, column in listing.columns.items()},
        default_size=_default_size(store.shapes),
        planar_rows=any(array.flat and array.flat.channels_first for array in listing.arrays),
    )
    notes, skipped = omissions(listing, faults, depth)
    return Loaded(images, notes, depth, skipped)


def _default_size(shapes: Array) -> Size | None:
    """None for small images of one size. Else the median image's size if that is small, or its aspect ratio."""
    if (shapes == shapes[0]).all() and (shapes.max() <= SMALL_SIDE or shapes[0, 0] == 1):  # 1×K holds features
        return None
    height, width = np.sort(shapes, axis=0)[len(shapes) // 2].tolist()
    if max(height, width) <= SMALL_SIDE:
        return Size(width, height)
    aspect = float(np.sort(shapes[:, 1] / shapes[:, 0])[len(shapes) // 2])
    return Size(*(max(1, round(_DEFAULT_LONG_SIDE * min(1, ratio))) for ratio in (aspect, 1 / aspect)))
