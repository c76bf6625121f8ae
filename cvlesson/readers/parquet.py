"""Parquet files as Hugging Face writes them: a column of encoded images, and class names in the schema."""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from cvlesson.readers import limits
from cvlesson.readers.arrays import with_arrays
from cvlesson.readers.listing import Item, LazyItem, Listing, ReadOptions, error_context, fetched, first_named, joined
from cvlesson.readers.roles import LABELS, kept_apart, named, roles_in, several, split_in
from cvlesson.utils.errors import InputError, a_few
from cvlesson.utils.parallel import jobs

HELD_BYTES = 256 << 20  # the images of a larger set stay in their files
_BLOCK_BYTES = 8 << 20
_ERRORS = (pa.ArrowException, OSError, UnicodeError)


def read_parquet(root: Path, paths: Sequence[str], reading: ReadOptions) -> Listing:
    """Shards below a folder. Their names or folders give the splits: train-00000-of-00002.parquet, test/0.parquet."""
    places = {path: _subset_and_split(path) for path in paths}
    splits = {name: split_in(name) for _, name in places.values()}
    if len({subset for subset, _ in places.values()}) > 1 or (len(splits) > 1 and set(splits.values()) == {None}):
        raise several("Parquet sets", paths)
    numbers, notes = kept_apart(splits)
    reader, shards = _CellReader(), []
    for path in sorted(paths, key=lambda path: numbers[places[path][1]]):
        shard = _shard(root.absolute() / path, reading, reader)
        shards.append(shard.in_split(numbers[places[path][1]]).noting(*notes) if len(splits) > 1 else shard)
    listing = joined(shards)
    if sum((root / path).stat().st_size for path in paths) > HELD_BYTES:
        return listing
    return listing._replace(items=list(map(fetched, listing.items)))


def _subset_and_split(path: str) -> tuple[str, str]:
    """Hugging Face names a split by all that comes before a shard's number, or else by its folder."""
    *folders, name = path.split("/")
    prefix = re.sub(r"[-_]?\d+(-of-\d+.*)?$|(?<=-)\d+-of-\d+.*", "", name.removesuffix(".parquet"))
    if folders and split_in(prefix) is None and (not prefix or split_in(folders[-1]) is not None):
        prefix = folders.pop()
    return "/".join(folder for folder in folders if split_in(folder) is None), prefix


def _shard(path: Path, reading: ReadOptions, reader: _CellReader) -> Listing:
    with error_context(path.name, *_ERRORS), pq.ParquetFile(path) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        limits.check_count(count)
        class_names, images = _class_names(schema), _image_column(schema, reading)
        roles = roles_in([name for name in schema.names if name != images], reading)
        # The schema says which columns hold classes, so only a column that is plainly called label goes before them.
        declared = [name for name in class_names if name not in (roles.split, roles.group)]
        if declared and reading.label_column is None and not first_named(LABELS[:2], schema.names):
            roles = roles._replace(label=declared[0] if len(declared) == 1 else first_named(LABELS, declared))
        plain = [field.name for field in schema if not (types.is_nested(field.type) or _holds_images(field.type))]
        table = file.read(list(dict.fromkeys([*filter(None, roles), *plain])))
        arrays = {name: _values(name, table[name]) for name in table.column_names}
        items: list[LazyItem] = []
        for group in range(file.num_row_groups):
            place = (path, images, group)
            items += [partial(reader.cell, place, row) for row in range(file.metadata.row_group(group).num_rows)]
        hint = f"name their column with --label-column; the columns are {a_few(schema.names, 8)}"
        listing = Listing(np.arange(count), items, label_hint=hint)
        return with_arrays(listing, roles, arrays, reading, class_names.get(roles.label or "", []), "column ")


def _values(name: str, column: Any) -> Any:
    if types.is_nested(column.type):
        raise InputError(f"column {name} holds several values an image, as {column.type}", "give one value an image")
    return column.to_numpy() if types.is_primitive(column.type) else np.array(column.to_pylist(), object)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Each ClassLabel column's names."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {
            name: [str(label) for label in feature["names"]]
            for name, feature in features.items()
            if isinstance(feature, dict) and "names" in feature and name in schema.names
        }
    except KeyError, TypeError, ValueError, AttributeError:
        return {}


def _holds_images(kind: Any) -> bool:
    if types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0 and _holds_images(kind.field("bytes").type)
    return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))


def _image_column(schema: Any, reading: ReadOptions) -> str:
    candidates = [field.name for field in schema if _holds_images(field.type)]
    if not candidates:
        cause = f"none of its columns holds encoded images: {a_few(schema.names, 8)}"
        raise InputError(cause, "give a column of bytes, or of Hugging Face's Image type")
    return named(reading.path_column, ("image", "img"), candidates, "image column") or candidates[0]


Place = tuple[Path, str, int]  # file, column, row group


class _Cursor(NamedTuple):
    """A block of one row group. Parquet can be read only forwards from the start of a group."""

    place: Place
    following: Iterator[list[Any]]
    start: int = 0
    cells: Sequence[Any] = ()


def _blocks(path: Path, column: str, group: int) -> Iterator[list[Any]]:
    with error_context(path.name, *_ERRORS), pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        metadata = file.metadata.row_group(group)
        rows = 1 + _BLOCK_BYTES * metadata.num_rows // max(1, metadata.total_byte_size)
        for batch in file.iter_batches(rows, row_groups=[group], columns=[column], use_threads=False):
            yield batch.column(0).to_pylist()
    raise InputError(f"{path.name} ends early", "fetch or write it again")


class _CellReader:
    """Any image of a set of shards, with a few blocks in memory. Each thread that reads in order keeps a cursor."""

    def __init__(self) -> None:
        self._cursors: list[_Cursor] = []  # the latest used is last
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _CellReader, ()

    def cell(self, place: Place, row: int) -> Item:
        """An Image cell holds the file's bytes, or else its path."""
        with self._lock:
            behind = [cursor for cursor in self._cursors if cursor.place == place and cursor.start <= row]
            cursor = max(behind, key=lambda cursor: cursor.start) if behind else _Cursor(place, _blocks(*place))
            self._cursors = [other for other in self._cursors if other is not cursor][-jobs() :]
            while row >= (end := cursor.start + len(cursor.cells)):
                cursor = cursor._replace(start=end, cells=next(cursor.following))
            self._cursors.append(cursor)
        cell = cursor.cells[row - cursor.start]
        if not isinstance(cell, dict):
            return cell or b""
        return cell["bytes"] or (str(place[0].parent / str(cell["path"])) if cell.get("path") else b"")
