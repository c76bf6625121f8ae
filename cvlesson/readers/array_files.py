"""Arrays in NPZ and IDX files. Nothing is unpickled, and a header is believed only if its file can hold that much."""

import math
import re
import struct
import sys
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from gzip import GzipFile
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from cvlesson.readers import limits
from cvlesson.readers.arrays import BATCH_BYTES, array_listing, with_arrays
from cvlesson.readers.columns import first_named, texts
from cvlesson.readers.listing import Listing, ReadOptions, error_context, joined
from cvlesson.readers.roles import Roles, files_by_split, named, roles_in, split_in, split_named
from cvlesson.utils.arrays import TRAIN, Array
from cvlesson.utils.errors import InputError, a_few
from cvlesson.utils.parallel import slices

GZIP_MAGIC = b"\x1f\x8b"
IDX_MAGIC = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")  # then the type, and the count of axes
IDX_IMAGES_NAME = re.compile(r"(.*)images[-._]idx\d[-._]\w+(\.gz)?", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES = ("images", "image", "imgs", "img", "x", "data", "pixels", "inputs", "features", "embeddings", "arr_0")
_CLASSES = ("classes", "class names", "label names", "target names")
_MOST_DEFLATED = 1032  # the best ratio that zip and gzip can reach
_READ_ERRORS = (OSError, EOFError, zlib.error, BadZipFile, RuntimeError)
_NPZ_ERRORS = (*_READ_ERRORS, ValueError, TypeError, SyntaxError, TokenError, OverflowError, IndexError)


def _values(file: IO[bytes] | GzipFile, shape: tuple[int, ...], dtype: np.dtype[Any], room: int) -> Array:
    """The array that follows a header, in a file that can hold at most `room` bytes."""
    size = math.prod(shape) * dtype.itemsize
    cause = f"the header promises {'x'.join(map(str, shape))} values, but the file ends early"
    if min(shape) < 0 or file.tell() + size > room:
        raise InputError(cause, "fetch or write it again")
    if not size:
        raise InputError(f"its shape {shape} holds no values", "write it again")
    limits.check_count(shape[0])
    data = limits.empty_array((size,), np.dtype(np.uint8))
    for part in slices(size, BATCH_BYTES):
        if len(block := file.read(part.stop - part.start)) < part.stop - part.start:
            raise InputError(cause, "fetch or write it again")
        data[part] = np.frombuffer(block, np.uint8)
    file.read(1)  # reaching the end makes gzip compare its checksum
    if dtype.kind == "U" and data.view(f"{dtype.str[0]}u4").max() > sys.maxunicode:
        raise InputError("its text is damaged", "fetch or write it again")
    return data.view(dtype).reshape(shape)


def read_npz(path: Path, reading: ReadOptions) -> Listing:
    with error_context(path.name, *_NPZ_ERRORS):
        archive = ZipFile(path)
    with error_context(path.name), archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        classes_key = first_named(_CLASSES, keys)
        classes = texts(_npz_array(archive, classes_key).ravel()) if classes_key else None
        by_split = _keys_by_split([key for key in keys if key != classes_key])
        return joined([_npz_listing(archive, own, reading, classes).in_split(split) for split, own in by_split.items()])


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


def _npz_listing(archive: ZipFile, keys: dict[str, str], reading: ReadOptions, classes: list[str] | None) -> Listing:
    images = named(reading.path_column, _IMAGES, list(keys), "key")
    if images is None:
        cause = f"there is no key for images among {a_few(list(keys), 10) or 'no arrays'}"
        raise InputError(cause, "call it images, or name it with --path-column")
    others = [name for name in keys if name != images]
    roles = roles_in(others, reading, "key")
    if roles.label is None and images == "arr_0" and "arr_1" in keys:
        roles = roles._replace(label="arr_1")
    listing = array_listing(f"key {keys[images]}", _npz_array(archive, keys[images], are_images=True))
    listing = listing._replace(label_hint=f"add a key called labels, or give --label-column one of {a_few(others, 10)}")
    arrays = {name: _npz_array(archive, keys[name]) for name in roles if name}
    for name in [name for name in others if name not in roles]:
        with suppress(InputError):  # An array that has no role need not be readable, nor be a column.
            arrays[name] = _npz_array(archive, keys[name], column_rows=len(listing.ids))
    return with_arrays(listing, roles, arrays, reading, classes, "key ")


def _npz_array(archive: ZipFile, key: str, *, are_images: bool = False, column_rows: int = 0) -> Array:
    """With `column_rows`, only a column of that length is read."""
    member = archive.getinfo(f"{key}.npy")
    with error_context(f"key {key}", *_NPZ_ERRORS), archive.open(member) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):
            shape, by_columns, dtype = read_header(file)
        if dtype.hasobject:
            hint = "save numbers or text instead; images of mixed sizes can go in a folder"
            raise InputError("it holds pickled Python objects, which are never loaded", hint)
        if dtype.kind == "V":
            raise InputError("it holds records", "save each field as an array of its own")
        if column_rows and shape not in ((column_rows,), (column_rows, 1)):
            raise InputError("it is not a column")
        shape = tuple(map(int, shape)) or (1,)
        if not are_images:
            limits.check_file_size(math.prod(shape) * dtype.itemsize)
        room = min(member.file_size, Path(str(archive.filename)).stat().st_size * _MOST_DEFLATED)
        if not by_columns:
            return _values(file, shape, dtype, room)
        limits.check_fits(math.prod(shape) * dtype.itemsize)  # Fortran order spreads each image over the whole file
        return _values(file, shape[::-1], dtype, room).T


def read_idx_set(root: Path, paths: Sequence[str]) -> Listing:
    """The image files of one set, each a split. A file that is there both packed and unpacked is read once."""
    files = {_prefix(root / path): path for path in sorted(paths, reverse=True)}
    ordered = files_by_split(list(files.values()), "IDX sets")
    return joined([read_idx(root / path).in_split(split) for split, path in ordered])


def read_idx(path: Path) -> Listing:
    """Images as MNIST and similar sets come, gzipped or not, with the labels that lie beside them."""
    images = _idx_array(path, are_images=True)
    if images.ndim < 2 or (images.ndim == 2 and "labels" in path.name):
        raise InputError(f"{path.name} holds labels, not images", "give the images file, or the folder of both")
    wanted = f"{_prefix(path)}labels"
    with error_context(str(path.parent), OSError):
        beside = sorted(path.parent.iterdir())
    is_labels = re.compile(re.escape(wanted) + r"([-._]idx\d.*|\.idx)?(\.gz)?", re.IGNORECASE).fullmatch
    found = next((other for other in beside if is_labels(other.name) and other.is_file()), None)
    listing = array_listing(path.name, images, are_pixels=True)
    if found is None:
        return listing._replace(label_hint=f"put {wanted}-idx1-ubyte beside it")
    labels = _idx_array(found)
    if labels.shape[1:] == (8,) and labels.itemsize == 4:  # QMNIST: the class, then the writer and other facts
        labels = labels[:, 0]
    return with_arrays(listing, Roles(found.name), {found.name: labels}, ReadOptions())


def _prefix(path: Path) -> str:
    return re.split("images", path.name, flags=re.IGNORECASE)[0]


def _idx_array(path: Path, *, are_images: bool = False) -> Array:
    with error_context(path.name, *_READ_ERRORS, struct.error), path.open("rb") as raw:
        is_packed = raw.peek(2).startswith(GZIP_MAGIC)
        file = GzipFile(fileobj=raw) if is_packed else raw
        if not IDX_MAGIC.match(head := file.read(4)):
            raise InputError("it does not start as an IDX file does", "if it is an archive, unpack it first")
        shape = struct.unpack(f">{head[3]}I", file.read(4 * head[3]))
        dtype = np.dtype(_IDX_TYPES[head[2]])
        if not are_images:
            limits.check_file_size(math.prod(shape) * dtype.itemsize)
        return _values(file, shape, dtype, room=path.stat().st_size * (_MOST_DEFLATED if is_packed else 1))
