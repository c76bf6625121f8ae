"""Writes images as NPZ, a pixel CSV or a folder, and a split as a table that lists the originals."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.export.image_folder import ImageFolder
from cvlesson.export.output import FOLDER, Output
from cvlesson.utils.arrays import SPLIT_NAMES, Array, Images, flat
from cvlesson.utils.errors import InputError, a_few
from cvlesson.utils.parallel import slices
from cvlesson.utils.quoting import SPLIT_COLUMNS, SPLIT_IMAGES, inert
from cvlesson.utils.value_range import BYTE, UNIT

_MANIFEST = "manifest.csv"
_BATCH_VALUES = 1 << 23

Batch = tuple[ImageSet, Images]


def write_images(output: Output, chunks: Iterable[ImageSet], *, from_bytes: bool = False) -> None:
    """Writes the output's draft. Values from 0 to 1 go in 8-bit files only if they were made `from_bytes`."""
    if output.suffix == FOLDER:
        _write_folder(output.draft, chunks, from_bytes)
    else:
        (_write_npz if output.suffix == ".npz" else _write_csv)(output.draft, _batches(chunks))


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


def _write_npz(path: Path, chunks: Iterator[Batch]) -> None:
    from shutil import copyfileobj
    from zipfile import ZipFile

    # An array's header holds its length, so each waits in a file of its own until the stream has ended.
    spools: dict[str, list[tuple[Any, tuple[int, ...]]]] = {}
    classes: tuple[str, ...] = ()
    for rows, pixels in chunks:
        classes = rows.classes
        for name, array in _arrays(rows, pixels).items():
            spools.setdefault(name, []).append((array.dtype, array.shape))
            with path.with_name(name).open("ab") as spool:
                spool.write(np.ascontiguousarray(array).data)
    with ZipFile(path, "w") as archive:
        for name, pieces in spools.items():
            dtype = np.result_type(*{kind for kind, _ in pieces})  # text may grow wider from chunk to chunk
            shape = (sum(shape[0] for _, shape in pieces), *pieces[0][1][1:])
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member, path.with_name(name).open("rb") as spool:
                np.lib.format.write_array_header_1_0(
                    member, {"descr": dtype.str, "fortran_order": False, "shape": shape}
                )
                if all(kind == dtype for kind, _ in pieces):
                    copyfileobj(spool, member, 1 << 22)
                else:
                    for kind, size in pieces:
                        member.write(np.fromfile(spool, kind, int(np.prod(size))).astype(dtype).data)
            path.with_name(name).unlink()
        with archive.open("classes.npy", "w") as member:
            np.save(member, np.array(classes, str))


def _arrays(rows: ImageSet, pixels: Images) -> dict[str, Array]:
    arrays = {"images": pixels, "labels": rows.labels, "ids": rows.ids}
    if rows.splits is not None:
        arrays["parts"] = np.array(SPLIT_NAMES)[rows.splits]
    if rows.groups is not None:
        arrays["groups"] = rows.groups
    if rows.boxes is not None:
        arrays["boxes"] = rows.boxes
    return arrays


def table_columns(rows: ImageSet) -> dict[str, list[Any]]:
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


@contextmanager
def csv_writer(path: Path) -> Iterator[Callable[[Iterable[Iterable[Any]]], None]]:
    """Yields the function that writes rows."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield csv.writer(file, lineterminator="\n").writerows


def _write_csv(path: Path, chunks: Iterator[Batch]) -> None:
    with csv_writer(path) as write_rows:
        for number, (rows, images) in enumerate(chunks):
            columns, values = table_columns(rows), flat(images)
            if images.ndim == 4 and images.shape[1] != images.shape[2]:
                raise InputError("a pixel CSV cannot record the shape of oblong images", "write .npz or a folder")
            if number == 0:
                write_rows([[*columns, *(f"pixel{index}" for index in range(values.shape[1]))]])
            write_rows([*cells, *pixels.tolist()] for *cells, pixels in zip(*columns.values(), values, strict=True))


def _write_folder(path: Path, chunks: Iterable[ImageSet], from_bytes: bool) -> None:
    folder = ImageFolder(path, from_bytes=from_bytes)
    with csv_writer(path / _MANIFEST) as write_rows:
        for number, images in enumerate(filter(len, chunks)):
            columns = table_columns(images)
            if number == 0:
                write_rows([["path", *columns]])
            write_rows(zip(folder.add(images), *columns.values(), strict=True))


_NAME_IN_FOLDER = "split"


def write_split(output: Output, images: ImageSet, issues: Mapping[int, str]) -> None:
    """Writes the draft of a CSV file, or of a folder with split.csv in it. Images without files go beside it."""
    is_folder = output.suffix == FOLDER
    if is_folder:
        output.draft.mkdir(exist_ok=True)
    files = [path for path in map(images.path, range(len(images))) if path]
    if len(files) == len(images):
        paths = _relative(files, output.target if is_folder else output.target.parent)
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
        **table_columns(images),
        "issue": [inert(issues.get(row, "")) for row in range(len(images))],
    }
    # The table's other columns stay, so that the checks see in the saved split all that they saw in the data.
    others = {name: list(map(inert, cells)) for name, cells in images.columns.items() if name not in SPLIT_COLUMNS}
    with csv_writer(output.draft / f"{_NAME_IN_FOLDER}.csv" if is_folder else output.draft) as write_rows:
        write_rows([[*SPLIT_COLUMNS, *map(inert, others)]])
        write_rows(
            zip(*(columns.get(name, [""] * len(images)) for name in SPLIT_COLUMNS), *others.values(), strict=True)
        )


def _are_bytes(images: ImageSet) -> bool:
    """Floats often hold bytes, as they are or divided by 255. Those go in PNG files, which any library opens."""
    if images.store.dtype.kind != "f" or images.value_range not in (BYTE, UNIT):
        return False
    scaled = (batch * np.float64(255 / images.value_range.white) for _, batch in images.batches())
    return all(np.abs(values - np.rint(values)).max() < 1e-3 for values in scaled)


def _relative(files: list[Path], start: Path) -> list[str]:
    @cache
    def way_to(folder: Path) -> Path:
        try:
            return Path(os.path.relpath(folder.resolve(), start))
        except ValueError:  # on another drive
            return folder.resolve()

    return [(way_to(file.parent) / file.name).as_posix() for file in files]
