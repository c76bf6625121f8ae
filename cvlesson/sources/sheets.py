"""A CSV or TSV file as lines and cells, however it was saved."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np

from cvlesson.core.errors import InputError, a_few, counted
from cvlesson.core.results import Note
from cvlesson.sources import limits
from cvlesson.sources.columns import Column, parts_of, text_column
from cvlesson.sources.listing import Listing, blaming
from cvlesson.sources.roles import Roles

Cells = list[str]

# Paths and digits are not prose, and judged as prose even UTF-8 is misread. So the choice is narrow and by validity.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SNIFFED_LINES = 20
_SNIFFED_CHARACTERS = 100_000
_TOP_ROWS = 50
_TOTAL = re.compile(r'"?(grand )?(totals?|sum)[":, ]*?[,;\t|]', re.IGNORECASE)
_ESCAPED_STARTS = ("'=", "'+", "'-", "'@")


class Sheet(NamedTuple):
    path: Path
    lines: list[str]
    separator: str

    def rows(self, start: int = 0) -> Iterator[tuple[int, Cells]]:
        """Each row that is not empty, with the number of the line that it ends on."""
        ended = (f"{line}\n" for line in islice(self.lines, start, None))
        reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=True)
        with blaming(self.path.name, csv.Error):
            for row in reader:
                if any(cells := [tidy(cell) for cell in row]):
                    yield start + reader.line_num, cells

    def top(self) -> Iterator[tuple[int, Cells]]:
        """The rows among which a header is looked for."""
        return islice(self.rows(), _TOP_ROWS)


def read_sheet(path: Path) -> Sheet:
    with blaming(path.name, OSError):
        limits.check_bytes(path.stat().st_size, limits.MAX_FILE_BYTES)
        text = charset_normalizer.from_path(path, steps=1, chunk_size=8, threshold=1, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise InputError(f"{path.name} is not text", "save it as CSV in UTF-8")
    lines = str(text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    _drop_total(lines)
    # Titles are at the top and totals at the bottom, so the middle shows the separator best.
    filled = [line for line in lines if line and not line.isspace()]
    middle = filled[len(filled) // 2 : -1 if len(filled) > 4 else None]
    sample = middle[: min(_SNIFFED_LINES, 1 + _SNIFFED_CHARACTERS // len(middle[0]))] if middle else []
    try:
        separator = csv.Sniffer().sniff("\n".join(sample), ",;\t|").delimiter
    except csv.Error:  # A single column has no separator.
        separator = ","
    return Sheet(path, lines, separator)


def _drop_total(lines: list[str]) -> None:
    """A spreadsheet's last row may add up the others. A word that starts other rows too is a class."""
    last = next((index for index in reversed(range(len(lines))) if re.search(r"\w", lines[index])), 0)
    word = _TOTAL.match(lines[last])
    if word and sum(line.startswith(word[0]) for line in lines) == 1:
        del lines[last:]


def tidy(cell: str) -> str:
    """Without spaces around it, or the apostrophe that keeps a spreadsheet from running it as a formula."""
    cell = cell.strip().rstrip("\0")
    return cell[1:] if cell.startswith(_ESCAPED_STARTS) else cell


def with_cells(listing: Listing, roles: Roles, cells: dict[str, Cells], header: Sequence[str]) -> Listing:
    """The listing with the labels, parts and groups that these columns hold."""
    labels, notes = _in_one_spelling(text_column(cells[roles.label])) if roles.label else (None, [])
    with blaming(f"column {roles.part}"):
        parts = parts_of(text_column(cells[roles.part])) if roles.part else None
    if roles.part and 0 < (empty := cells[roles.part].count("")) < len(listing.ids):
        notes.append(Note("warning", "no-part", f"No part is given for {counted(empty, 'row')}, left unused."))
    return listing._replace(
        labels=labels,
        parts=parts,
        groups=text_column(cells[roles.group]) if roles.group else None,
        notes=(*listing.notes, *notes),
        label_hint=f"name their column with --label-column; the columns are {a_few(header, 8)}",
    )


def _in_one_spelling(labels: Column) -> tuple[Column, list[Note]]:
    """Labels that differ only in case or Unicode form are one class, spelled the commonest way, but a and A are two."""
    counts = np.bincount(labels.codes + 1)[1:]
    keys = [unicodedata.normalize("NFKC", name).casefold() if len(name) > 1 else name for name in labels.names]
    spellings: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable"):
        spellings.setdefault(keys[code], labels.names[code])
    merged = [spellings[key] for key in keys]
    changes = [f"{old} as {new}" for old, new in zip(labels.names, merged, strict=True) if old != new]
    note = Note("warning", "label-spelling", f"Labels written in several ways are read as one: {a_few(changes)}.")
    return text_column([*merged, ""]).take(labels.codes), [note] if changes else []
