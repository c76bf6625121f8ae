"""The one cell formatter, and the one place where users' text is made inert."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cvlesson.render.blocks import Table
from cvlesson.utils.arrays import Cell, Row

# Control characters, bidirectional overrides, and the stand-ins for bytes of a file name that are not text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_HEADERS = {"id": "image", "repr": "pipeline", "delta": "difference", "low": "95% from", "high": "95% to"}
_HEADERS |= {"probe": "classifier", "against_probe": "against classifier", "probe_score": "classifier's score"}
_HEADERS |= {"auc": "AUC", "std": "standard deviation"}
TONES = {"helps": "good", "better": "good", "hurts": "bad", "worse": "bad", "becomes": "bad", "suspect": "doubtful"}


class Column(NamedTuple):
    header: str
    texts: list[str]
    numeric: bool


class Grid(NamedTuple):
    """A table as a person reads it."""

    columns: list[Column]
    caption: str

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts for column in self.columns), strict=True))


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> list[str]:
    return [printable(line) for line in text.split("\n")]


def column_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def grid(table: Table, most_rows: int | None = None) -> Grid:
    every = table.rows if table.brief is None else table.brief
    rows, caption = every[:most_rows], table.caption
    if len(rows) < len(every):
        caption += f" The first {len(rows):,} of {len(every):,} rows; --table {table.name} lists all."
    columns = [
        Column(
            printable(_header(table, name)),
            [_text(row.get(name), table.formats.get(name, ".4f")) for row in rows],
            any(type(row.get(name)) in (int, float) for row in rows),
        )
        for name in column_names(rows)
    ]
    return Grid(columns, caption.strip())


def _header(table: Table, name: str) -> str:
    words = table.headers.get(name) or _HEADERS.get(name) or name.replace("_", " ")
    is_expression = ":" in words  # such as knn:3, which must read as it is typed
    return words if is_expression else words[:1].upper() + words[1:]


def _text(cell: Cell, specification: str) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, bool):
        return "yes" if cell else ""
    return format(cell, specification) if isinstance(cell, float) else printable(str(cell))
