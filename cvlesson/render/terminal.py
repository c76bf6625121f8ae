"""A report in a terminal: its blocks in order, then its summary, cut to fit one screen."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text as RichText

from cvlesson.render import drawing
from cvlesson.render.blocks import Block, Chart, Code, Gallery, Problem, Report, Table, Text, Topic
from cvlesson.render.formatting import TONES, Column, grid, printable, printable_lines
from cvlesson.utils.errors import Note, counted

MOST_ROWS = 20  # of a table, without --details
WIDEST_TEXT = 88  # longer lines are hard to read
LINES, COLUMNS = 60, 80  # of the screen that a summary and its warnings must fit
MOST_WARNING_LINES = 9
_NARROWEST = 24  # a longer cell may wrap, sooner than its table is cut in two
_GAP = 2
_STYLES = {"good": "green", "bad": "red", "doubtful": "yellow"}

Paragraph = Sequence[RenderableType]


def new_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def show(report: Report, console: Console, *, ascii_only: bool = False, details: bool = False) -> None:
    for number, paragraph in enumerate(filter(None, _paragraphs(report, console, ascii_only, details))):
        if number:
            console.print()
        for part in paragraph:
            console.print(part, soft_wrap=isinstance(part, RichText))


def _paragraphs(report: Report, console: Console, ascii_only: bool, details: bool) -> Iterator[Paragraph]:
    width = console.width
    colour = console.color_system in ("256", "truecolor")
    colour = colour and not (ascii_only or console.no_color or console.options.ascii_only)
    most_rows = None if details else MOST_ROWS
    for section in report.sections if details or not report.summary_only else ():
        blocks = [block for block in section.blocks if details or not getattr(block, "detail", False)]
        opening = _prose(section.title, width, "bold") if report.narrative else []
        if blocks or not section.blocks:
            opening += _prose(section.text, width)
            # A title with no text of its own stands right above the first block.
            drawn = [paragraph for block in blocks if (paragraph := _block(block, width, colour, most_rows))]
            yield from [opening, *drawn] if section.text or not drawn else [[*opening, *drawn[0]], *drawn[1:]]
    if details or not report.summary_only:
        yield [line for note in report.notes if note.level == "info" for line in _prose(note.text, width, "dim")]
    if not report.narrative:
        yield _summary(report, width)


def _block(block: Block, width: int, colour: bool, most_rows: int | None) -> Paragraph:
    body: list[RenderableType] = []
    match block:
        case Text():
            return _prose(block.text, width)
        case Code():
            lines = printable_lines(block.text.rstrip("\n"))
            return [*_prose(block.title, width, "bold"), *(RichText(f"  {line}".rstrip()) for line in lines)]
        case Table():
            columns, caption = grid(block, most_rows)
            body += [_table(panel, width) for panel in _panels(columns, width)]
            block = block._replace(caption=caption)
        case Gallery() if block.exact or block.sketch:
            draw = drawing.exact if block.exact else drawing.sketches
            for name, pictures in block.strips:
                body += [*_prose(name, width, "bold"), *draw(pictures, width, colour=colour)]
        case Chart(kind="histogram"):
            body += drawing.histogram(block, width)
    return [*_prose(block.title, width, "bold"), *body, *_prose(block.caption, width, "dim")] if body else []


def _prose(text: str, width: int, style: str = "", bullet: str = "") -> list[RichText]:
    """Wrapped at spaces alone, so that paths and options stay whole and can be copied."""
    lines: list[str] = []
    for word in printable(text).split():
        if lines and cell_len(f"{lines[-1]} {word}") <= min(width, WIDEST_TEXT):
            lines[-1] += f" {word}"
        else:
            lines.append((" " * len(bullet) if lines else bullet) + word)
    return [RichText(line, style) for line in lines]


def _table(columns: Sequence[Column], width: int) -> RichTable:
    """Only headers and long cells wrap. Spare room goes to the columns on the left first."""
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
    room = max(0, width - _least_width(columns))
    for column in columns:
        least = _least_width([column])
        extra = min(room, max(map(cell_len, [column.header, *column.texts])) - least)
        room -= extra
        header, most = RichText(column.header), least + extra
        table.add_column(header, justify="right" if column.numeric else "left", max_width=most, overflow="fold")
    for texts in zip(*(column.texts for column in columns), strict=True):
        table.add_row(*(RichText(text, _STYLES.get(TONES.get(text, ""), "")) for text in texts))
    return table


def _panels(columns: Sequence[Column], width: int) -> list[list[Column]]:
    """The columns in as many tables as fit the width, each led by the first."""
    panels = [list(columns[:2])] if columns else []
    for column in columns[2:]:
        if _least_width([*panels[-1], column]) > width:
            panels.append([columns[0]])
        panels[-1].append(column)
    return panels


def _least_width(columns: Sequence[Column]) -> int:
    total = _GAP * (len(columns) - 1)
    for column in columns:
        cells = min(_NARROWEST, max(map(cell_len, column.texts)))
        total += max(cells, *map(cell_len, column.header.split()), 1)
    return total


def _summary(report: Report, width: int) -> list[RichText]:
    """The summary and the next commands, with an empty line before each heading."""
    lines: list[RichText] = []
    for title, points in report.topics or [Topic("", report.summary)]:
        if title:
            lines += [RichText(), RichText(printable(title), "bold")]
        for number, point in enumerate(points, 1):
            if isinstance(point, Problem):
                lines += _prose(point.text, width, "yellow", f"{number:2}. ")
                lines += _prose(point.action, width, bullet="    ")
            else:
                lines += _prose(point, width, bullet="  - " if title else "")
    if report.next_commands:
        lines += [RichText(), RichText("Next", "bold")]
        lines += [RichText(f"  {printable(command)}") for command in report.next_commands]
    return list(dropwhile(lambda line: not line, lines))


def fitted(report: Report) -> Report:
    """The report with no more of its summary and warnings than fit one screen. What is left out is counted."""
    if not report.topics:
        return report
    report = report._replace(notes=_first_warnings(report.other_notes))
    room = LINES - _warning_rows(report.notes)
    return report.shortened(lambda short: _rows(line.plain for line in _summary(short, COLUMNS)) <= room)


def _first_warnings(notes: Sequence[Note]) -> list[Note]:
    """Failed gates are never left out."""
    gates = [note for note in notes if note.code == "gate"]
    warnings = [note for note in notes if note.level == "warning" and note not in gates]
    kept: list[Note] = []
    for note in warnings:
        if _warning_rows([*kept, note]) <= MOST_WARNING_LINES:
            kept.append(note)
    if more := len(warnings) - len(kept):
        kept.append(Note("warning", "more", f"--details shows {counted(more, 'more warning')}."))
    return [*(note for note in notes if note.level == "info"), *kept, *gates]


def _warning_rows(notes: Sequence[Note]) -> int:
    return _rows(f"warning: {printable(note.text)}" for note in notes if note.level == "warning")


def _rows(lines: Iterable[str]) -> int:
    """Of the screen, where the terminal folds the long lines."""
    return sum(max(1, math.ceil(cell_len(line) / COLUMNS)) for line in lines)
