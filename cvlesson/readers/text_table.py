"""A CSV, TSV, JSON Lines or list file as lines and cells, however it was saved, and the pixels that it may hold."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvlesson.readers import limits
from cvlesson.readers.arrays import array_listing
from cvlesson.readers.decoding.formats import IMAGE_EXTENSIONS
from cvlesson.readers.listing import Listing, ReadOptions, error_context, natural_order, text_column
from cvlesson.readers.roles import Roles, roles_in, with_columns
from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError, Note, a_few
from cvlesson.utils.quoting import as_typed

Cells = list[str]

TABLE_EXTENSIONS = (".csv", ".tsv", ".jsonl", ".txt")
INDEX = "images.txt"  # gives each file an id, in CUB and the sets that follow it
_EXTENSION = "|".join(map(re.escape, IMAGE_EXTENSIONS))
_PATH_AND_LABEL = re.compile(rf"[^,;\t|]+?(?:{_EXTENSION}) +[^\s,;|]", re.IGNORECASE)
_ID_AND_PATH = re.compile(rf"([\da-f-]+) +(\S*/.*(?:{_EXTENSION}))", re.IGNORECASE)
_PATH_AND_REST = re.compile(rf"(.+?(?:{_EXTENSION})|.*/\S+|\S+)(?:\s+(.*))?", re.IGNORECASE)
_TOTAL = re.compile(r'"?(grand )?(totals?|sum)[":, ]*?[,;\t|]', re.IGNORECASE)
_JUDGED_LINES = 200
_TOP_ROWS = 50


class TextTable(NamedTuple):
    path: Path
    lines: list[str]
    separator: str = ","
    is_encoding_guessed: bool = False

    def rows(self, start: int = 0) -> Iterator[tuple[int, Cells]]:
        """Each row that is not empty, with the number of the line that it ends on."""
        ended = (f"{line}\n" for line in islice(self.lines, start, None))
        reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=True)
        with error_context(self.path.name, csv.Error):
            for row in reader:
                if any(cells := list(map(as_typed, row))):
                    yield start + reader.line_num, cells

    def top(self) -> Iterator[tuple[int, Cells]]:
        """The rows among which a header is looked for."""
        return islice(self.rows(), _TOP_ROWS)


def read_text_table(path: Path, encoding: str | None, most_lines: int | None = None) -> TextTable:
    text, is_guessed = _text(path, encoding)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n", most_lines or -1)[:most_lines]
    table = TextTable(path, lines, is_encoding_guessed=is_guessed)
    if path.suffix.lower() == ".jsonl":
        return table._replace(lines=as_csv(_records(path, lines)))
    _drop_total(lines)
    filled = list(islice(filter(None, map(str.strip, lines)), _JUDGED_LINES))
    # The separator is in the most lines. In a tie the comma loses, since it may be a decimal one.
    counts = {separator: sum(separator in line for line in filled) for separator in "\t;,|"}
    separator = max(counts, key=counts.__getitem__)
    has_separator = 2 * counts[separator] >= len(filled)
    is_list = 2 * sum(_PATH_AND_LABEL.match(line) is not None for line in filled) > len(filled)
    if is_list or (path.suffix.lower() == ".txt" and not has_separator):
        return table._replace(lines=as_csv(_list_rows(lines, has_ids=path.name == INDEX)))
    return table._replace(separator=separator if counts[separator] > 1 or has_separator else ",")


def _text(path: Path, encoding: str | None) -> tuple[str, bool]:
    """The file's text, and whether its bytes left the encoding open."""
    from charset_normalizer import from_bytes

    with error_context(path.name, OSError):
        limits.check_file_size(path.stat().st_size)
        data = path.read_bytes()
    hint = "name its encoding with --encoding, such as cp1251 or shift_jis, or save it as UTF-8"
    if encoding:
        try:
            return data.decode(encoding), False
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{path.name} cannot be read as {encoding}: {error}", hint) from None
    # Paths and labels are not prose, and judged as prose even UTF-8 is misread. So only validity decides.
    match = from_bytes(data, steps=1, chunk_size=8, threshold=99, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"])
    if (text := match.best()) is None:
        raise InputError(f"{path.name} is neither Unicode nor Windows-1252 text", hint)
    return str(text), text.encoding == "cp1252"


def _list_rows(lines: list[str], has_ids: bool) -> Iterator[Cells]:
    """Spaces divide `path label`, `path 1 2 3` or `id path`. A path and a label may hold spaces too."""
    for line in lines:
        match = (has_ids and _ID_AND_PATH.fullmatch(line.strip())) or _PATH_AND_REST.fullmatch(line.strip())
        first, rest = match.groups("") if match and not line.startswith("#") else ("", "")
        yield [first, *(rest.split() if re.fullmatch(r"[-\d. ]*", rest) else [rest])]


def _records(path: Path, lines: list[str]) -> list[list[object]]:
    """JSON Lines as a header and rows. A list of one value is that value."""
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records.append({**json.loads(line)} if line.strip() else {})
        except ValueError, TypeError, RecursionError:
            cause = f"{path.name}, line {number}: this is not a JSON object"
            raise InputError(cause, 'write one a line, such as {"file_name": "1.png", "label": "cat"}') from None
    names = list(dict.fromkeys(name for record in records for name in record))
    return [names, *([_single(record.get(name)) for name in names] for record in records)]


def _single(value: object) -> object:
    if not isinstance(value, list):
        return value
    return [str(each) for each in value] if len(value) > 1 else next(iter(value), None)


def as_csv(rows: Iterable[Iterable[object]]) -> list[str]:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().split("\n")


def _drop_total(lines: list[str]) -> None:
    """A spreadsheet's last row may add up the others. A word that starts other rows too is a class."""
    last = next((index for index in reversed(range(len(lines))) if re.search(r"\w", lines[index])), 0)
    word = _TOTAL.match(lines[last])
    if word and sum(line.startswith(word[0]) for line in lines) == 1:
        del lines[last:]


def whole(cell: str) -> str:
    """One form for a label or group. Numeric writers save 3 as 3.0 or 3.000e+00, and macOS may save é as two marks."""
    cell = unicodedata.normalize("NFKC" if cell.isdecimal() else "NFC", cell)
    is_float = re.fullmatch(r"-?\d(\.\d+)?[eE]\+\d\d|-?\d{1,15}\.0+", cell)
    return str(int(float(cell))) if is_float and float(cell).is_integer() else cell


def with_cells(
    listing: Listing, table: TextTable, roles: Roles, cells: Mapping[str, Cells], reading: ReadOptions
) -> Listing:
    """The listing with the labels, splits, groups and other columns that these cells hold."""
    columns = {name: text_column(column, order=None) for name, column in cells.items() if name and name != roles.id}
    columns |= {name: text_column(cells[name]).renamed(whole) for name in (roles.label, roles.group) if name}
    labels = columns[roles.label] if roles.label else None
    hint = f"give --label-regex, or --label-column and one of {table.path.name}'s columns: {a_few(list(cells), 8)}"
    hint = hint if cells else f"give --label-regex, or add a column called label to {table.path.name}"
    listing = listing._replace(labels=labels, labels_from="typed", label_hint=hint)
    if labels and table.is_encoding_guessed and (odd := [name for name in labels.names if not name.isascii()]):
        text = f"{table.path.name} is read as Windows-1252: {a_few(odd)}. If these are misspelled, give --encoding."
        listing = listing.noting(Note("warning", "encoding", text))
    return with_columns(listing, roles, columns, reading)


_PIXEL_NAME = re.compile(r"(pixel|pix|px)[\W_]*\d+([\W_]+\d+)*", re.IGNORECASE)
_NUMBERED_NAME = re.compile(r"[a-z]?_?\d+([x_]\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\b0,\d|\d,(\d{1,2}|\d{4,})\b")  # 1,234 alone could be a thousand
_PACKED_PIXELS = re.compile(r"\d{1,3}( \d{1,3}){63,}")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE | re.ASCII)
_LEAST_UNNAMED_PIXELS = 16

_Header = tuple[int, Cells, list[int]]  # the line after which the rows start, the columns' names, those of pixels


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


def _find_header(table: TextTable) -> _Header | None:
    previous = 0
    for line, cells in table.top():
        if pixels := _matching(_PIXEL_NAME, cells):
            return line, cells, pixels
        counts_up = any(cells[1:] == list(map(str, range(first, first + len(cells) - 1))) for first in (0, 1))  # pandas
        if len(cells) > _LEAST_UNNAMED_PIXELS and all(map(_NUMBER.fullmatch, cells[1:])) and not counts_up:
            # No header, as MNIST's CSV files come: the label, then the pixels.
            return previous, ["label", *map(str, range(len(cells) - 1))], list(range(1, len(cells)))
        if len(pixels := _matching(_NUMBERED_NAME, cells)) >= _LEAST_UNNAMED_PIXELS:
            return line, cells, pixels
        previous = line
    return None


def read_pixel_table(table: TextTable, reading: ReadOptions) -> Listing | None:
    """A table with a row per image and a column per pixel; None for a table of anything else."""
    table = _spread_out(table)
    if reading.path_column or not (header := _find_header(table)):
        return None
    if table.separator != "," and any("," in line and _DECIMAL_COMMA.search(line) for line in table.lines):
        table = table._replace(lines=[re.sub(r"(?<=\d),(?=\d)", ".", line) for line in table.lines])
    with error_context(table.path.name):
        values, cells = _parsed(table, header)
        roles = roles_in(list(cells), reading)
    listing = array_listing(table.path.name, values, are_pixels=bool(_matching(_PIXEL_NAME, header[1])))
    if roles.id:
        ids = list(map(whole, cells[roles.id]))
        are_numbers = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", cell) for cell in ids)
        listing = listing._replace(ids=np.array(ids, str).astype(np.intp if are_numbers else str))
    with error_context(table.path.name):
        return with_cells(listing, table, roles, cells, reading)


def _parsed(table: TextTable, header: _Header) -> tuple[Array, dict[str, Cells]]:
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
            ended = (f"{line}\n" for line in lines)
            values = np.loadtxt(ended, dtype, None, table.separator, keepers, ndmin=2, quotechar='"')
        except ValueError, OverflowError:
            continue
        if values.shape[1] == len(names) and np.isfinite([float(values.min()), float(values.max())]).all():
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


def _first_fault(table: TextTable, header: _Header) -> InputError:
    start, names, pixels = header
    for line, cells in table.rows(start):
        if len(cells) != len(names):
            cause = f"line {line} has {len(cells):,} cells under {len(names):,} columns"
            return InputError(cause, "complete the row, or delete it")
        for index in pixels:
            if not (_NUMBER.fullmatch(cells[index]) and np.isfinite(float(cells[index]))):
                cause = f"line {line}, column {names[index]}: {cells[index]!r} is not a number"
                return InputError(cause, "write every pixel as a plain number, with a point for decimals")
    return InputError("its pixels are not all plain numbers", "save it as CSV in UTF-8")


def _matching(pattern: re.Pattern[str], cells: Cells) -> list[int]:
    return [index for index, cell in enumerate(cells) if pattern.fullmatch(cell)]
