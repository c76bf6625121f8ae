"""Tells manifests from pixel tables, and finds the ones that speak for a folder."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from cvlesson.core.errors import InputError, a_few
from cvlesson.core.results import Note
from cvlesson.sources import manifests, pixel_tables
from cvlesson.sources.columns import part_in
from cvlesson.sources.listing import Listing, joined
from cvlesson.sources.reading import Reading
from cvlesson.sources.sheets import Sheet, read_sheet


def read_table(path: Path, reading: Reading) -> Listing:
    sheet = read_sheet(path)
    if read := _reader(sheet, reading):
        return read()
    first = next((f"; its first row is {a_few(cells, 6)[:200]}" for _, cells in sheet.top()), "")
    cause = f"{path.name} has no column of image paths, and none of pixels{first}"
    raise InputError(cause, "call the column path, or name it with --path-column")


def read_folder_tables(paths: Sequence[Path], reading: Reading) -> Listing | None:
    """A folder's one manifest or pixel table, or one for each part. Tables of anything else are passed over."""
    found = {}
    for path in paths:
        try:
            sheet = read_sheet(path)
            read = None if "submission" in path.name.lower() else _reader(sheet, reading, by_content=True)
        except InputError:
            if reading.path_column and len(paths) == 1:
                raise
            continue
        if read:
            found[path] = read
    parts = {path: part for path in found if (part := part_in(path.stem)) is not None}
    if len(found) > 1 and len(set(parts.values())) < len(found):
        cause = f"there are several manifests: {a_few([path.name for path in found], 6)}"
        raise InputError(cause, "give one of them to --data")
    ordered = sorted(found, key=lambda path: parts.get(path, 0))
    if not found:
        return None
    listing = joined([found[path]() for path in ordered], [parts.get(path) for path in ordered])
    note = Note("info", "layout", f"The folder is read through {a_few([path.name for path in ordered])}.")
    return listing._replace(notes=(note, *listing.notes))


def _reader(sheet: Sheet, reading: Reading, by_content: bool = False) -> Callable[[], Listing] | None:
    if not reading.path_column and (pixel_header := pixel_tables.find_header(sheet)):
        return partial(pixel_tables.read_pixel_table, sheet, pixel_header, reading)
    header = manifests.find_header(sheet, reading)
    if header and (not by_content or manifests.names_files(sheet, header)):
        return partial(manifests.read_manifest, sheet, header, reading)
    return None
