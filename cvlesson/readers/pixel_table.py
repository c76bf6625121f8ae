"""Tables with a row per image and a column per pixel."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from cvlesson.readers.arrays import array_listing
from cvlesson.readers.columns import natural_order
from cvlesson.readers.listing import Listing, ReadOptions, error_context
from cvlesson.readers.roles import roles_in
from cvlesson.readers.text_table import Cells, TextTable, whole, with_cells
from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError
from cvlesson.utils.quoting import as_typed

_PIXEL_NAME = re.compile(r"(pixel|pix|px)[\W_]*\d+([\W_]+\d+)*", re.IGNORECASE)
_NUMBERED_NAME = re.compile(r"[a-z]?_?\d+([x_]\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\b0,\d|\d,(\d{1,2}|\d{4,})\b")  # 1,234 alone could be a thousand
_PACKED_PIXELS = re.compile(r"\d{1,3}( \d{1,3}){63,}")
_LEAST_UNNAMED_PIXELS = 16

Header = tuple[int, Cells, list[int]]  # the line after which the rows start, the columns' names, those of pixels


def _spread_out(table: TextTable) -> TextTable:
    """With a column per pixel, where one cell holds them all with spaces between."""
    top = [cells for _, cells in islice(table.rows(), 2)]
    packed = _matching(_PACKED_PIXELS, top[1]) if len(top) == 2 and len(top[0]) == len(top[1]) else []
    if len(packed) != 1 or top[0][packed[0]].lower() not in ("pixels", "image"):
        return table
    at, lines = packed[0], [""] * len(table.lines)
    names = " ".join(f"pixel{index}" for index in range(len(top[1][at].split())))
    for line, cells in table.rows():
        others = ['"{}"'.format(cell.replace('"', '""')) for cell in (*cells[:at], *cells[at + 1 :])]
        pixels = names if cells == top[0] else "".join(cells[at : at + 1])
        lines[line - 1] = ",".join([*others, *pixels.split()])
    return table._replace(lines=lines, separator=",")


def _find_header(table: TextTable) -> Header | None:
    previous = 0
    for line, cells in table.top():
        if pixels := _matching(_PIXEL_NAME, cells):
            return line, cells, pixels
        if len(cells) > _LEAST_UNNAMED_PIXELS and all(map(_is_number, cells[1:])) and not _counts_up(cells[1:]):
            # No header, as MNIST's CSV files come: the label, then the pixels.
            return previous, ["label", *map(str, range(len(cells) - 1))], list(range(1, len(cells)))
        if len(pixels := _matching(_NUMBERED_NAME, cells)) >= _LEAST_UNNAMED_PIXELS:
            return line, cells, pixels
        previous = line
    return None


def read_pixel_table(table: TextTable, reading: ReadOptions) -> Listing | None:
    """None for a table of anything else."""
    table = _spread_out(table)
    if reading.path_column or not (header := _find_header(table)):
        return None
    if table.separator != "," and any("," in line and _DECIMAL_COMMA.search(line) for line in table.lines):
        table = table._replace(lines=[re.sub(r"(?<=\d),(?=\d)", ".", line) for line in table.lines])
    _, names, _ = header
    with error_context(table.path.name):
        values, cells = _parsed(table, header)
        roles = roles_in(list(cells), reading)
    listing = array_listing(table.path.name, values, are_pixels=bool(_matching(_PIXEL_NAME, names)))
    if roles.id:
        ids = list(map(whole, cells[roles.id]))
        are_numbers = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", cell) for cell in ids)
        listing = listing._replace(ids=np.array(ids, str).astype(np.intp if are_numbers else str))
    with error_context(table.path.name):
        return with_cells(listing, table, roles, cells, reading)


def _parsed(table: TextTable, header: Header) -> tuple[Array, dict[str, Cells]]:
    """The pixels in the narrowest type that holds them, and the cells of the other columns."""
    start, names, pixels = header
    filler = f'{table.separator}" \t'
    header_again = table.lines[start - 1] if start else ""
    lines = [line for line in table.lines[start:] if line.strip(filler) and line != header_again]
    if not lines:
        raise InputError("there are no rows under the header", "check that it was written in full")
    # Bytes parse faster than floats, but NumPy's integer parser can crash on a character beyond ASCII.
    for dtype in (np.uint8, np.float32) if all(map(str.isascii, lines)) else (np.float32,):
        cells: dict[int, Cells] = {index: [] for index in sorted(set(range(len(names))) - set(pixels))}
        keepers: Any = {index: _keeper(kept) for index, kept in cells.items()}
        try:
            values = np.loadtxt(
                (f"{line}\n" for line in lines), dtype, None, table.separator, keepers, ndmin=2, quotechar='"'
            )
        except ValueError, OverflowError:
            continue
        if values.shape[1] == len(names):
            others = {names[index]: kept for index, kept in cells.items()}
            return _narrowed(values.take(_by_number(names, pixels), axis=1)), others
    raise _first_fault(table, header)


def _by_number(names: Cells, pixels: list[int]) -> list[int]:
    """Sorting columns by name puts pixel10 before pixel2; the numbers give the order back."""
    are_alike = len({re.sub(r"\d+", "", names[index]) for index in pixels}) == 1
    return sorted(pixels, key=lambda index: natural_order(names[index])) if are_alike else pixels


def _keeper(kept: Cells) -> Callable[[str], int]:
    def keep(cell: str) -> int:
        kept.append(as_typed(cell.strip().strip('"') if cell.startswith(" ") else cell))
        return 0

    return keep


def _narrowed(values: Array) -> Array:
    if values.dtype.kind == "f" and 0 <= values.min() <= (high := values.max()) <= 65535:
        whole_values = values.astype(np.uint8 if high <= 255 else np.uint16)
        return whole_values if np.array_equal(whole_values, values) else values
    return values


def _first_fault(table: TextTable, header: Header) -> InputError:
    start, names, pixels = header
    for line, cells in table.rows(start):
        if len(cells) != len(names):
            cause = f"line {line} has {len(cells):,} cells under {len(names):,} columns"
            return InputError(cause, "complete the row, or delete it")
        for index in pixels:
            if not _is_number(cells[index]):
                cause = f"line {line}, column {names[index]}: {cells[index]!r} is not a number"
                return InputError(cause, "write every pixel as a plain number, with a point for decimals")
    return InputError("its pixels are not all plain numbers", "save it as CSV in UTF-8")


def _matching(pattern: re.Pattern[str], cells: Cells) -> list[int]:
    return [index for index, cell in enumerate(cells) if pattern.fullmatch(cell)]


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _counts_up(cells: Cells) -> bool:
    """Numbered columns, as pandas names them."""
    return any(cells == [str(first + index) for index in range(len(cells))] for first in (0, 1))
