"""Writes images as NPZ, a pixel CSV or a folder, and a split as a table that lists the originals."""

import csv
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from cvlesson.data.decisions import digest_texts
from cvlesson.data.image_set import ImageSet
from cvlesson.export.output import FOLDER, Output
from cvlesson.readers.decoding.formats import is_image_name
from cvlesson.utils import progress
from cvlesson.utils.arrays import SPLIT_NAMES, Array, Images, flat
from cvlesson.utils.errors import InputError, a_few
from cvlesson.utils.parallel import slices, spread
from cvlesson.utils.quoting import SPLIT_COLUMNS, SPLIT_IMAGES, inert
from cvlesson.utils.value_range import BYTE, UNIT

_BATCH_VALUES = 1 << 23
_TASK_ROWS = 256
_MOST_BYTES = 80  # of one name; Windows allows a path 260 characters in all
# What Windows forbids or drops, what hides a file, and what starts a formula in a spreadsheet.
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|^[\s.=+@]|^-(?!\d)|[\s.]$')
_RESERVED = re.compile(r"^(con|prn|aux|nul|(com|lpt)[\d¹²³]|conin\$|conout\$)(?= *\.|$)", re.IGNORECASE)
_EXTENSIONS_BY_MAGIC = {b"\xff\xd8\xff": ".jpg", b"\x89PN": ".png", b"II*": ".tif", b"MM\0": ".tif"}
Batch = tuple[ImageSet, Images]


def write_images(output: Output, chunks: Iterable[ImageSet], *, from_bytes: bool = False) -> None:
    """Writes the output's draft. Values from 0 to 1 go in 8-bit files only if they were made `from_bytes`."""
    if output.suffix == FOLDER:
        folder = ImageFolder(output.draft, from_bytes=from_bytes)
        _write_table(output.draft / "manifest.csv", _manifest_rows(folder, chunks))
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
    # An array's header holds its length, so its pieces wait in a file of their own until the stream has ended.
    empties: dict[str, list[Array]] = {}  # the type and shape of each piece
    count, classes = 0, np.array([], str)
    for rows, pixels in batches:
        count, classes = count + len(rows), np.array(rows.classes, str)
        parts = None if rows.splits is None else np.array(SPLIT_NAMES)[rows.splits]
        known = {"labels": rows.labels, "ids": rows.ids, "parts": parts, "groups": rows.groups, "boxes": rows.boxes}
        for name, array in {"images": pixels, **known}.items():
            if array is not None:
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
        name = ("split" if is_folder else output.target.stem) + SPLIT_IMAGES
        holder = output if is_folder else output.outputs.add(output.target.with_name(name), "--save-split", [FOLDER])
        holder.check_outside_data()
        # In a folder per class alone, since the table is what says the split, also after it is edited.
        place, are_bytes = holder.draft / name if is_folder else holder.draft, _are_bytes(images)
        folder = ImageFolder(place, exact=not are_bytes, from_bytes=are_bytes)
        paths = [f"{name}/{path}" for path in folder.add(replace(images, splits=None))]
    columns = {
        # A spreadsheet runs =1.png, but not ./=1.png, which leads to the same file.
        "path": [path if inert(path) == path.lstrip() else f"./{path}" for path in paths],
        **_table_columns(images),
        "issue": list(map(inert, issues)),
    }
    # The table's other columns stay, so that the checks see in the saved split all that they saw in the data.
    others = {"digest": digest_texts(images), "reviewed": np.where(reviewed, "yes", "").tolist()}
    kept = [name for name in images.columns if name not in (*SPLIT_COLUMNS, *others)]
    others |= {name: list(map(inert, images.columns[name])) for name in kept}
    rows = zip(*(columns.get(name, [""] * len(images)) for name in SPLIT_COLUMNS), *others.values(), strict=True)
    table = output.draft / "split.csv" if is_folder else output.draft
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


class ImageFolder:
    """A folder per class, under names that are valid and distinct on every system. `exact` keeps every value."""

    def __init__(self, path: Path, *, exact: bool = False, from_bytes: bool = False) -> None:
        self._path, self._exact, self._from_bytes = path, exact, from_bytes
        self._taken: dict[str, int] = {}
        self._class_folders: dict[str, str] = {}
        path.mkdir()

    def add(self, images: ImageSet) -> list[str]:
        """Writes `SPLIT/CLASS/NAME` for each image, and gives those paths."""
        # A class whose name is valid keeps it, whatever the others turn into.
        for name in sorted(images.classes, key=lambda name: _safe(name) != name):
            if name not in self._class_folders:
                self._class_folders[name] = self._unique(_safe(name))
        stems = []
        for row, (source, label) in enumerate(zip(images.ids.tolist(), images.labels.tolist(), strict=True)):
            split = "" if images.splits is None else SPLIT_NAMES[images.splits[row]]
            folder = self._class_folders[images.classes[label]] if label >= 0 else ""
            # An augmented copy's id is the original's, then # and the transform.
            stem = re.sub(r"\.[A-Za-z]\w{1,4}(?=#|$)", "", posixpath.basename(str(source)), count=1).replace("#", "_")
            stems.append(self._unique(posixpath.join(split, folder, _safe(stem))))
        for folder in set(map(posixpath.dirname, stems)):
            (self._path / folder).mkdir(parents=True, exist_ok=True)
        with progress.task("Writing images", len(images)) as advance:
            chunks = slices(len(images), min(_TASK_ROWS, images.chunk_rows))
            written = spread(partial(self._write, images, stems, advance), chunks)
        return [name for names in written for name in names]

    def _unique(self, name: str) -> str:
        """Some disks ignore case and Unicode form."""
        key = unicodedata.normalize("NFC", name).casefold()
        self._taken[key] = self._taken.get(key, 0) + 1
        return name if self._taken[key] == 1 else self._unique(f"{name}~{self._taken[key]}")

    def _write(self, images: ImageSet, stems: Sequence[str], advance: progress.Advance, rows: slice) -> list[str]:
        chunk = images.take(rows)
        names = [self._copy(chunk, row, stem) for row, stem in enumerate(stems[rows])]
        left = [row for row, name in enumerate(names) if not name]
        batches = chunk.take(np.array(left)).read() if left else []
        encoded = (image for batch in batches for image in self._storable(chunk, batch))
        for row, image in zip(left, encoded, strict=True):
            names[row] = self._encode(image, stems[rows.start + row])
        advance(len(names))
        return names

    def _copy(self, images: ImageSet, row: int, stem: str) -> str:
        """An unchanged file is copied as it is. Gives its name, or nothing where the pixels must be encoded."""
        if images.edits or not (data := images.store.file_bytes(int(images.indices[row]))):
            return ""
        name = images.path(row) or Path(str(images.ids[row]))  # a file in an archive has no path
        suffix = name.suffix if is_image_name(name.name) else _EXTENSIONS_BY_MAGIC.get(data[:3], "")
        if not suffix and not images.path(row):
            return ""
        (self._path / (stem + suffix)).write_bytes(data)
        return stem + suffix

    def _storable(self, images: ImageSet, batch: Array) -> Array:
        """Whole numbers for PNG where the values run from 0 to a known white. Other types go in a TIFF."""
        if batch.ndim != 4:
            raise InputError("the pipeline flattens images, so there are no pictures to write", "write an .npz file")
        (black, white), source = images.value_range, images.store.dtype
        if batch.dtype in (np.uint8, np.uint16):
            return batch
        if images.value_range == UNIT and (self._from_bytes or source == np.uint8):
            batch, white = batch * np.float32(255), 255
        elif source not in (np.uint8, np.uint16) and images.store.file_bytes(int(images.indices[0])):
            is_whole = source.kind != "f" and white - black > 255  # of one type with the files that are copied
            return np.rint(batch).astype(source) if is_whole else batch.astype(np.float32)
        if black or not 255 <= white <= 65535 or (self._exact and source.kind == "f"):
            return batch.astype(np.float32) if batch.dtype.itemsize == 8 else batch
        return np.rint(batch).clip(0, white).astype(np.uint8 if white == 255 else np.uint16)

    def _encode(self, image: Array, stem: str) -> str:
        import cv2
        import tifffile

        if image.dtype in (np.uint8, np.uint16):
            (self._path / f"{stem}.png").write_bytes(cv2.imencode(".png", image[..., ::-1])[1].tobytes())
            return f"{stem}.png"
        pixels, photometric = (image, "rgb") if image.shape[2] == 3 else (image[..., 0], "minisblack")
        tifffile.imwrite(self._path / f"{stem}.tif", pixels, photometric=photometric, metadata=None)
        return f"{stem}.tif"


def _safe(name: str) -> str:
    short = name.encode(errors="replace")[:_MOST_BYTES].decode(errors="ignore")
    return _RESERVED.sub(r"\1_", _UNSAFE.sub("_", short)) or "_"
