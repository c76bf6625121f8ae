"""Writes images as files in a folder per class, under names that are valid and distinct on every system."""

import posixpath
import re
import shutil
import unicodedata
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.utils import progress
from cvlesson.utils.arrays import SPLIT_NAMES, Array
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import slices, spread
from cvlesson.utils.value_range import UNIT

_MOST_BYTES = 80  # of one name; Windows allows a path 260 characters in all
_TASK_ROWS = 256
# What Windows forbids or drops, what hides a file, and what starts a formula in a spreadsheet.
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|^[\s.=+@]|^-(?!\d)|[\s.]$')
_RESERVED = re.compile(r"^(con|prn|aux|nul|(com|lpt)[\d¹²³]|conin\$|conout\$)(?= *\.|$)", re.IGNORECASE)
_EXTENSIONS_BY_MAGIC = {b"\xff\xd8\xff": ".jpg", b"\x89PN": ".png"}


class ImageFolder:
    """`exact` keeps every value. Otherwise values are rounded where that loses no depth: see `_storable`."""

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
        if images.edits:
            return ""
        path = images.path(row)
        if path is not None:
            name = stem + (path.suffix if path.suffix[1:].isalnum() else "")
            shutil.copyfile(path, self._path / name)
            return name
        data = images.store.file_bytes(int(images.indices[row]))
        if data is None or data[:3] not in _EXTENSIONS_BY_MAGIC:
            return ""
        name = stem + _EXTENSIONS_BY_MAGIC[data[:3]]
        (self._path / name).write_bytes(data)
        return name

    def _storable(self, images: ImageSet, batch: Array) -> Array:
        """Whole numbers for PNG where the values run from 0 to a known white. Other types go in a TIFF."""
        if batch.ndim != 4:
            raise InputError("the pipeline flattens images, so there are no pictures to write", "write an .npz file")
        (black, white), source = images.value_range, images.store.dtype
        if batch.dtype in (np.uint8, np.uint16):
            return batch
        if images.value_range == UNIT and (self._from_bytes or source == np.uint8):
            batch, white = batch * np.float32(255), 255
        elif source not in (np.uint8, np.uint16) and images.path(0):  # of one type with the files that are copied
            is_whole = source.kind != "f" and white - black > 255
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
