"""What a study answers with: tables, notes and pictures, in no particular format."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

Cell = str | int | float | bool | None
Row = dict[str, Cell]


class Note(NamedTuple):
    level: Literal["info", "warning"]
    code: str
    text: str


class Table(NamedTuple):
    name: str
    title: str
    rows: Sequence[Row]
    caption: str = ""
    brief: Sequence[Row] | None = None  # what a person is shown, where `rows` is too long or wide to read
    extra: Any = None
