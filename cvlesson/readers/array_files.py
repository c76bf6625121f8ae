"""Arrays in NPZ and IDX files. Nothing is unpickled, and a header is believed only if its file can hold that much."""

import math
import re
import struct
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from gzip import GzipFile
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from cvlesson.readers import limits
from cvlesson.readers.arrays import FileArray, array_listing, with_arrays
from cvlesson.readers.listing import Listing, ReadOptions, error_context, first_named, joined, texts
from cvlesson.readers.roles import Roles, named, read_by_split, roles_in, split_in, split_named
from cvlesson.utils.arrays import TRAIN, Array
from cvlesson.utils.errors import InputError, a_few
from cvlesson.utils.parallel import slices

Opener = Callable[[], IO[bytes] | GzipFile]

GZIP_MAGIC = b"\x1f\x8b"
IDX_MAGIC = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")  # then the type, and the count of axes
IDX_IMAGES_NAME = re.compile(r"(.*)images[-._]idx\d[-._]\w+(\.gz)?", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES = ("images", "image", "imgs", "img", "x", "data", "pixels", "inputs", "features", "embeddings", "arr_0")
_CLASSES = ("classes", "class names", "label names", "target names")
_MOST_DEFLATED = 1032  # the best ratio that zip and gzip can reach
_READ_ERRORS = (OSError, EOFError, zlib.error, BadZipFile, RuntimeError)
_NPZ_ERRORS = (*_READ_ERRORS, ValueError, TypeError, SyntaxError, TokenError, OverflowError, IndexError)


def _in_file(opened: Opener, start: int, shape: tuple[int, ...], dtype: np.dtype[Any], room: int) -> FileArray:
    """Values in row order from byte `start` of a file, which can hold at most `room` bytes."""
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    cause = f"the header promises {'x'.join(map(str, shape))} values, but the file ends early"
    if min(shape) < 0 or start + shape[0] * row_bytes > room:
        raise InputError(cause, "fetch or write it again")
    if not shape[0] * row_bytes:
        raise InputError(f"its shape {shape} holds no values", "write it again")

    def blocks(most: int) -> Iterator[Array]:
        with error_context("its data", *_READ_ERRORS), opened() as file:
            file.read(start)
            for rows in slices(shape[0], most):
                size = (rows.stop - rows.start) * row_bytes
                if len(data := file.read(size)) < size:
                    raise InputError(cause, "fetch or write it again")
                yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])
            file.read(1)  # reaching the end makes gzip compare its checksum

    return FileArray(shape, dtype, blocks)


def _whole(name: str, array: Array | FileArray) -> Array:
    if not isinstance(array, FileArray):
        return array
    with error_context(name):
        limits.check_file_size(math.prod(array.shape) * array.dtype.itemsize)
        limits.check_count(max(array.shape))
        [values] = array.blocks(array.shape[0])
        if values.dtype.kind == "U" and values.view(f"{values.dtype.str[0]}u4").max() > sys.maxunicode:
            raise InputError("its text is damaged", "fetch or write it again")
    return values


def read_npz(path: Path, reading: ReadOptions) -> Listing:
    with error_context(path.name, *_NPZ_ERRORS), ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    with error_context(path.name):
        classes_key = first_named(_CLASSES, keys)
        classes = texts(_whole(f"key {classes_key}", _npz_array(path, classes_key)).ravel()) if classes_key else []
        by_split = _keys_by_split([key for key in keys if key != classes_key])
        return joined([_npz_listing(path, own, reading, classes).in_split(split) for split, own in by_split.items()])


def _keys_by_split(keys: list[str]) -> dict[int | None, dict[str, str]]:
    """For keys such as x_train or val_labels: each split's keys, under their names without the split."""
    found: dict[int, dict[str, str]] = {}
    for key in keys:
        # trainX and Xtrain have no separator.
        words = key.replace("X", "_x_").replace("Y", "_y_").replace("-", "_").split("_")
        split = split_in("_".join(words))
        if split is not None:
            found.setdefault(split, {})["".join(word for word in words if split_named(word) is None)] = key
    splits: dict[int | None, dict[str, str]]
    splits = {split: found[split] for split in sorted(found) if first_named(_IMAGES, list(found[split]))}
    others = {key: key for key in keys if not any(key in own.values() for own in found.values())}
    if splits and TRAIN not in splits and first_named(_IMAGES, list(others)):  # images beside test_images
        return {TRAIN: others, **splits}
    return splits or {None: {key: key for key in keys}}


def _npz_listing(path: Path, keys: dict[str, str], reading: ReadOptions, classes: list[str]) -> Listing:
    images = named(reading.path_column, _IMAGES, list(keys), "key")
    if images is None:
        cause = f"there is no key for images among {a_few(list(keys), 10) or 'no arrays'}"
        raise InputError(cause, "call it images, or name it with --path-column")
    others = [name for name in keys if name != images]
    roles = roles_in(others, reading, "key")
    if roles.label is None and images == "arr_0" and "arr_1" in keys:
        roles = roles._replace(label="arr_1")
    listing = array_listing(f"key {keys[images]}", _npz_array(path, keys[images]))
    listing = listing._replace(label_hint=f"add a key called labels, or give --label-column one of {a_few(others, 10)}")
    arrays = {name: _whole(f"key {keys[name]}", _npz_array(path, keys[name])) for name in roles if name}
    for name in [name for name in others if name not in roles]:
        with suppress(InputError):  # An array that has no role need not be readable.
            if (array := _npz_array(path, keys[name])).shape in ((len(listing.ids),), (len(listing.ids), 1)):
                arrays[name] = _whole(name, array)
    return with_arrays(listing, roles, arrays, reading, classes, "key ")


def _npz_array(path: Path, key: str) -> Array | FileArray:
    def opened() -> IO[bytes]:
        return ZipFile(path).open(f"{key}.npy")  # the file stays open until its member is closed

    with error_context(f"key {key}", *_NPZ_ERRORS), opened() as file, warnings.catch_warnings(action="ignore"):
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, by_columns, dtype = read_header(file)
        if dtype.hasobject:
            hint = "save numbers or text instead; images of mixed sizes can go in a folder"
            raise InputError("it holds pickled Python objects, which are never loaded", hint)
        if dtype.kind == "V":
            raise InputError("it holds records", "save each field as an array of its own")
        room = path.stat().st_size * _MOST_DEFLATED
        array = _in_file(opened, file.tell(), tuple(map(int, shape)) or (1,), dtype, room)
    # Fortran order spreads each image over the whole file, so it is read at once.
    return _whole(f"key {key}", array).reshape(array.shape[::-1]).T if by_columns else array


def read_idx_set(root: Path, paths: Sequence[str]) -> Listing:
    """The image files of one set, each a split. A file that is there both packed and unpacked is read once."""
    files = {_prefix(root / path): path for path in sorted(paths, reverse=True)}
    return read_by_split(list(files.values()), "IDX sets", lambda path: read_idx(root / path))


def read_idx(path: Path) -> Listing:
    """Images as MNIST and similar sets come, gzipped or not, with the labels that lie beside them."""
    images = _idx_array(path)
    if len(images.shape) < 2 or (len(images.shape) == 2 and "labels" in path.name):
        raise InputError(f"{path.name} holds labels, not images", "give the images file, or the folder of both")
    wanted = f"{_prefix(path)}labels"
    with error_context(str(path.parent), OSError):
        beside = sorted(path.parent.iterdir())
    is_labels = re.compile(re.escape(wanted) + r"([-._]idx\d.*|\.idx)?(\.gz)?", re.IGNORECASE).fullmatch
    found = next((other for other in beside if is_labels(other.name) and other.is_file()), None)
    listing = array_listing(path.name, images, are_pixels=True)
    if found is None:
        return listing._replace(label_hint=f"put {wanted}-idx1-ubyte beside it")
    labels = _whole(found.name, _idx_array(found))
    if labels.shape[1:] == (8,) and labels.itemsize == 4:  # QMNIST: the class, then the writer and other facts
        labels = labels[:, 0]
    return with_arrays(listing, Roles(found.name), {found.name: labels}, ReadOptions())


def _prefix(path: Path) -> str:
    return re.split("images", path.name, flags=re.IGNORECASE)[0]


def _idx_array(path: Path) -> FileArray:
    with error_context(path.name, *_READ_ERRORS, struct.error):
        with path.open("rb") as raw:
            is_packed = raw.read(2) == GZIP_MAGIC
        opened: Opener = partial(GzipFile, path) if is_packed else lambda: path.open("rb")
        with opened() as file:
            head = file.read(20)
        if not IDX_MAGIC.match(head):
            raise InputError("it does not start as an IDX file does", "if it is an archive, unpack it first")
        shape = struct.unpack_from(f">{head[3]}I", head, 4)
        room = path.stat().st_size * (_MOST_DEFLATED if is_packed else 1)
        return _in_file(opened, 4 + 4 * len(shape), shape, np.dtype(_IDX_TYPES[head[2]]), room)
