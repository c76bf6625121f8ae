"""Writes images as NPZ, a pixel CSV or a folder, and a split as a table that lists the originals."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.data.decisions import digest_texts
from cvlesson.data.image_set import ImageSet
from cvlesson.export.image_folder import ImageFolder
from cvlesson.export.output import FOLDER, Output
from cvlesson.utils.arrays import SPLIT_NAMES, Array, Images, flat
from cvlesson.utils.errors import InputError, a_few
from cvlesson.utils.parallel import slices
from cvlesson.utils.quoting import SPLIT_COLUMNS, SPLIT_IMAGES, inert
from cvlesson.utils.value_range import BYTE, UNIT

_MANIFEST = "manifest.csv"
_NAME_IN_FOLDER = "split"
_BATCH_VALUES = 1 << 23

Batch = tuple[ImageSet, Images]


def write_images(output: Output, chunks: Iterable[ImageSet], *, from_bytes: bool = False) -> None:
    """Writes the output's draft. Values from 0 to 1 go in 8-bit files only if they were made `from_bytes`."""
    if output.suffix == FOLDER:
        _write_table(output.draft / _MANIFEST, _manifest_rows(ImageFolder(output.draft, from_bytes=from_bytes), chunks))
    elif output.suffix == ".npz":
        _write_npz(output.draft, _batches(chunks))
    else:
        _write_table(output.draft, _pixel_rows(_batches(chunks)))


def _batches(chunks: Iterable[ImageSet]) -> Iterator[Batch]:
    shapes = set()
    for images in filter(len, chunks):
        for rows in slices(len(images), 1 + _BATCH_VALUES // images.image(0).size):
            batch = images.take(rows)
            pixels = batch.pixels()
            shapes.add(pixels.shape[1:])
            if len(shapes) > 1:
                raise InputError("the images have mixed sizes", "add letterbox or resize, or write a folder")
            yield batch, pixels


def _write_npz(path: Path, batches: Iterator[Batch]) -> None:
    from zipfile import ZipFile

    # An array's header holds its length, so its pieces wait in a file of their own until the stream has ended.
    empties: dict[str, list[Array]] = {}  # the type and shape of each piece
    count, classes = 0, np.array([], str)
    for rows, pixels in batches:
        count, classes = count + len(rows), np.array(rows.classes, str)
        for name, array in _arrays(rows, pixels).items():
            empties.setdefault(name, []).append(array[:0].copy())
            with path.with_name(name).open("ab") as spool:
                np.save(spool, array)
    with ZipFile(path, "w") as archive:
        for name, pieces in empties.items():
            joined = np.concatenate(pieces)  # text may grow wider from piece to piece
            header = {"descr": joined.dtype.str, "fortran_order": False, "shape": (count, *joined.shape[1:])}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member, path.with_name(name).open("rb") as spool:
                np.lib.format.write_array_header_1_0(member, header)
                member.writelines(np.ascontiguousarray(np.load(spool), joined.dtype).data for _ in pieces)
            path.with_name(name).unlink()
        with archive.open("classes.npy", "w") as member:
            np.save(member, classes)


def _arrays(rows: ImageSet, pixels: Images) -> dict[str, Array]:
    parts = None if rows.splits is None else np.array(SPLIT_NAMES)[rows.splits]
    known = {"labels": rows.labels, "ids": rows.ids, "parts": parts, "groups": rows.groups, "boxes": rows.boxes}
    return {"images": pixels} | {name: array for name, array in known.items() if array is not None}


def _table_columns(rows: ImageSet) -> dict[str, list[Any]]:
    """What a table says of each row, beside its pixels or its path."""
    columns: dict[str, list[Any]] = {"id": [inert(str(name)) for name in rows.ids.tolist()]}
    if rows.classes:
        names = [*map(inert, rows.classes), ""]
        columns["label"] = [names[label] for label in rows.labels.tolist()]
    if rows.splits is not None:
        columns["split"] = [SPLIT_NAMES[split] for split in rows.splits.tolist()]
    if rows.groups is not None:
        columns["group"] = rows.groups.tolist()
    return columns


def _write_table(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def _pixel_rows(batches: Iterator[Batch]) -> Iterator[list[Any]]:
    for number, (rows, images) in enumerate(batches):
        columns, values = _table_columns(rows), flat(images)
        if images.ndim == 4 and images.shape[1] != images.shape[2]:
            raise InputError("a pixel CSV cannot record the shape of oblong images", "write .npz or a folder")
        if number == 0:
            yield [*columns, *(f"pixel{index}" for index in range(values.shape[1]))]
        yield from ([*cells, *pixels.tolist()] for *cells, pixels in zip(*columns.values(), values, strict=True))


def _manifest_rows(folder: ImageFolder, chunks: Iterable[ImageSet]) -> Iterator[Iterable[Any]]:
    """Writes the images into the folder as it lists them."""
    for number, images in enumerate(filter(len, chunks)):
        columns = _table_columns(images)
        if number == 0:
            yield ["path", *columns]
        yield from zip(folder.add(images), *columns.values(), strict=True)


def write_split(output: Output, images: ImageSet, issues: Sequence[str], reviewed: Array) -> None:
    """Writes the draft of a CSV file, or of a folder with split.csv in it. Images without files go beside it."""
    is_folder = output.suffix == FOLDER
    if is_folder:
        output.draft.mkdir(exist_ok=True)
    files = [path for path in map(images.path, range(len(images))) if path]
    if len(files) == len(images):
        paths = relative_paths(files, output.target if is_folder else output.target.parent)
        if garbled := [ascii(path) for path in paths if re.search("[\ud800-\udfff]", path)]:
            raise InputError(f"a table cannot name {a_few(garbled)}: the name is not UTF-8", "rename such files")
    else:
        name = (_NAME_IN_FOLDER if is_folder else output.target.stem) + SPLIT_IMAGES
        holder = output if is_folder else output.outputs.add(output.target.with_name(name), "--save-split", [FOLDER])
        holder.check_outside_data()
        # In a folder per class alone, since the table is what says the split, also after it is edited.
        are_bytes = _are_bytes(images)
        folder = ImageFolder(
            holder.draft / name if is_folder else holder.draft, exact=not are_bytes, from_bytes=are_bytes
        )
        paths = [f"{name}/{path}" for path in folder.add(replace(images, splits=None))]
    columns = {
        # A spreadsheet runs =1.png, but not ./=1.png, which leads to the same file.
        "path": [path if inert(path) == path.lstrip() else f"./{path}" for path in paths],
        **_table_columns(images),
        "issue": list(map(inert, issues)),
    }
    # The table's other columns stay, so that the checks see in the saved split all that they saw in the data.
    others = {"digest": digest_texts(images), "reviewed": np.where(reviewed, "yes", "").tolist()}
    others |= {
        name: list(map(inert, cells)) for name, cells in images.columns.items() if name not in (*SPLIT_COLUMNS, *others)
    }
    rows = zip(*(columns.get(name, [""] * len(images)) for name in SPLIT_COLUMNS), *others.values(), strict=True)
    table = output.draft / f"{_NAME_IN_FOLDER}.csv" if is_folder else output.draft
    _write_table(table, [[*SPLIT_COLUMNS, *map(inert, others)], *rows])


def _are_bytes(images: ImageSet) -> bool:
    """Floats often hold bytes, as they are or divided by 255. Those go in PNG files, which any library opens."""
    if images.store.dtype.kind != "f" or images.value_range not in (BYTE, UNIT):
        return False
    scaled = (batch * np.float64(255 / images.value_range.white) for _, batch in images.batches())
    return all(np.abs(values - np.rint(values)).max() < 1e-3 for values in scaled)


def relative_paths(files: list[Path], start: Path) -> list[str]:
    @cache
    def way_to(folder: Path) -> Path:
        try:
            return Path(os.path.relpath(folder.resolve(), start))
        except ValueError:  # on another drive
            return folder.resolve()

    return [(way_to(file.parent) / file.name).as_posix() for file in files]
