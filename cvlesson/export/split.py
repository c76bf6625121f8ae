"""Writes the split as a CSV file that lists the original images, and that --data reads back."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from cvlesson.core.data import Array
from cvlesson.core.errors import InputError, a_few
from cvlesson.core.image_set import ImageSet
from cvlesson.core.spreadsheet import SPLIT_COLUMNS, SPLIT_IMAGES, inert
from cvlesson.core.value_range import BYTE, UNIT
from cvlesson.export.image_folder import ImageFolder
from cvlesson.export.images import csv_writer, table_columns
from cvlesson.export.output import FOLDER, Output

_NAME_IN_FOLDER = "split"


def write_split(output: Output, images: ImageSet, splits: Array, issues: Mapping[int, str]) -> None:
    """Writes the draft of a CSV file, or of a folder with split.csv in it. Images without files go beside it."""
    images, is_folder = replace(images, splits=splits), output.suffix == FOLDER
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
