"""IDX files, as MNIST and similar sets come, gzipped or not."""

import gzip
import re
import struct
from collections.abc import Sequence
from functools import partial
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from cvlesson.readers.arrays import MOST_DEFLATED, READ_ERRORS, Stored, array_listing, in_file, in_memory, with_arrays
from cvlesson.readers.listing import Listing, ReadOptions, error_context, joined
from cvlesson.readers.roles import Roles, files_by_split
from cvlesson.utils.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES_NAME = re.compile(r"(.*)images[-._]idx\d[-._]\w+(\.gz)?", re.IGNORECASE)


def is_idx(head: bytes) -> bool:
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _TYPES and 1 <= head[3] <= 4


def is_idx_images(name: str) -> bool:
    return _IMAGES_NAME.fullmatch(name) is not None


def read_idx_set(root: Path, paths: Sequence[str]) -> Listing:
    """The image files of one set, each a split. A file that is there both packed and unpacked is read once."""
    files = {_prefix(root / path): path for path in sorted(paths, reverse=True)}
    ordered = files_by_split(list(files.values()), "IDX sets")
    return joined([read_idx(root / path).in_split(split) for split, path in ordered])


def read_idx(path: Path) -> Listing:
    images = _stored(path)
    if len(images.shape) < 2 or (len(images.shape) == 2 and "labels" in path.name):
        raise InputError(f"{path.name} holds labels, not images", "give the images file, or the folder of both")
    wanted = f"{_prefix(path)}labels"
    with error_context(str(path.parent), OSError):
        beside = sorted(path.parent.iterdir())
    is_labels = re.compile(re.escape(wanted) + r"([-._]idx\d.*|\.idx)?(\.gz)?", re.IGNORECASE).fullmatch
    labels = next((other for other in beside if is_labels(other.name) and other.is_file()), None)
    listing = array_listing(images, are_pixels=True)._replace(label_hint=f"put {wanted}-idx1-ubyte beside it")
    if labels is None:
        return listing
    stored = _stored(labels)
    if stored.shape[1:] == (8,) and stored.dtype.itemsize == 4:  # QMNIST: the class, then the writer and other facts
        stored = in_memory(stored.name, stored.whole()[:, 0])
    return with_arrays(listing, Roles("labels"), {"labels": stored}, ReadOptions())


def _prefix(path: Path) -> str:
    return re.split("images", path.name, flags=re.IGNORECASE)[0]


def _opened(path: Path, is_packed: bool) -> BufferedIOBase:
    return gzip.open(path) if is_packed else path.open("rb")


def _stored(path: Path) -> Stored:
    with error_context(path.name, *READ_ERRORS):
        with path.open("rb") as raw:
            is_packed = raw.read(2) == GZIP_MAGIC
        opened = partial(_opened, path, is_packed)
        with opened() as file:
            head = file.read(20)
        if not is_idx(head) or len(head) < (start := 4 + 4 * head[3]):
            raise InputError("it does not start as an IDX file does", "if it is an archive, unpack it first")
        shape = struct.unpack_from(f">{head[3]}I", head, 4)
        room = path.stat().st_size * (MOST_DEFLATED if is_packed else 1)
        return in_file(path.name, shape, np.dtype(_TYPES[head[2]]), opened, start, room)
