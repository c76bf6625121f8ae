"""NumPy archives. Nothing is unpickled, and images are read a few at a time."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from cvlesson.readers import limits
from cvlesson.readers.arrays import MOST_DEFLATED, READ_ERRORS, Stored, array_listing, in_file, in_memory, with_arrays
from cvlesson.readers.columns import first_named, texts
from cvlesson.readers.listing import Listing, ReadOptions, error_context, joined
from cvlesson.readers.roles import named, roles_in, split_in, split_named
from cvlesson.utils.arrays import TRAIN, Array
from cvlesson.utils.errors import InputError, a_few

_IMAGES = ("images", "image", "imgs", "img", "x", "data", "pixels", "inputs", "features", "embeddings", "arr_0")
_CLASSES = ("classes", "class names", "label names", "target names")
_ZIP_ERRORS = (*READ_ERRORS, zipfile.BadZipFile, RuntimeError)
_HEADER_ERRORS = (*_ZIP_ERRORS, ValueError, TypeError, SyntaxError, TokenError, OverflowError, IndexError)


def read_npz(path: Path, reading: ReadOptions) -> Listing:
    with error_context(path.name, *_HEADER_ERRORS), zipfile.ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
    by_split = _keys_by_split(list(members))
    classes_key = first_named(_CLASSES, list(members))
    classes = texts(_stored(path, members[classes_key]).whole().ravel()) if classes_key else None
    listings = [
        _listing(path, {role: members[key] for role, key in keys.items()}, reading, classes).in_split(split)
        for split, keys in by_split.items()
    ]
    return joined(listings)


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


def _listing(
    path: Path, members: dict[str, zipfile.ZipInfo], reading: ReadOptions, classes: list[str] | None
) -> Listing:
    keys = list(members)
    with error_context(path.name):
        images = named(reading.path_column, _IMAGES, keys, "key")
        roles = roles_in([key for key in keys if key != images], reading, "key")
    if images is None:
        cause = f"{path.name} has no key for images among {a_few(keys, 10) or 'no arrays'}"
        raise InputError(cause, "call it images, or name it with --path-column")
    if roles.label is None and images == "arr_0" and "arr_1" in members:
        roles = roles._replace(label="arr_1")
    listing = array_listing(_stored(path, members[images]))
    listing = listing._replace(label_hint=f"add a key called labels, or give --label-column one of {a_few(keys, 10)}")
    arrays = {key: _stored(path, members[key]) for key in roles if key}
    for key in [key for key in keys if key not in (images, first_named(_CLASSES, keys), *roles)]:
        with suppress(InputError):  # An array that has no role need not be readable.
            arrays[key] = _stored(path, members[key])
    return with_arrays(listing, roles, arrays, reading, classes)


@contextmanager
def _opened(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            yield file
    except zipfile.BadZipFile as error:
        raise OSError(str(error)) from None


def _stored(path: Path, member: zipfile.ZipInfo) -> Stored:
    name = f"{path.name}, key {member.filename[:-4]}"
    opened = partial(_opened, path, member)
    with error_context(name, *_HEADER_ERRORS), opened() as file, warnings.catch_warnings(action="ignore"):
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, by_columns, dtype = read_header(file)
        if dtype.hasobject:
            hint = "save numbers or text instead; images of mixed sizes can go in a folder"
            raise InputError("it holds pickled Python objects, which are never loaded", hint)
        if dtype.kind == "V":
            raise InputError("it holds records", "save each field as an array of its own")
        shape = tuple(map(int, shape)) or (1,)
        room = min(member.file_size, path.stat().st_size * MOST_DEFLATED)
        stored = in_file(name, shape, dtype, opened, file.tell(), room)
        if by_columns:
            limits.check_fits(math.prod(shape) * dtype.itemsize)
    return stored._replace(blocks=partial(_blocks_by_columns, stored)) if by_columns else stored


def _blocks_by_columns(stored: Stored, most: int) -> Iterator[Array]:
    """An array in Fortran order spreads each image over the whole file, so it is read at once."""
    for values in stored.blocks(max(1, stored.shape[0])):
        yield from in_memory(stored.name, values.reshape(stored.shape[::-1]).T).blocks(most)
