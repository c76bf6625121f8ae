"""A report in a terminal: its blocks in order, then its summary, cut to fit one screen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text as RichText

from cvlesson.render import drawing
from cvlesson.render.blocks import Block, Chart, Code, Gallery, Problem, Report, Table, Text, Topic
from cvlesson.render.formatting import TONES, Column, grid, printable, printable_lines
from cvlesson.utils.errors import Note, counted

MOST_ROWS = 20  # of a table, without --details
WIDEST_TEXT = 88  # longer lines are hard to read
_NARROWEST = 24  # a longer cell may wrap, sooner than its table is cut in two
_GAP = 2
_STYLES = {"good": "green", "bad": "red", "doubtful": "yellow"}

Paragraph = list[RenderableType]


def new_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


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
            yield from [opening, *drawn] if section.text or not drawn else [opening + drawn[0], *drawn[1:]]
    if details or not report.summary_only:
        yield [line for note in report.notes if note.level == "info" for line in _prose(note.text, width, "dim")]
    if not report.narrative:
        yield [RichText(*line) for line in summary_lines(report, min(width, WIDEST_TEXT))]


def _block(block: Block, width: int, colour: bool, most_rows: int | None) -> Paragraph:
    body: Paragraph = []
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


def _prose(text: str, width: int, style: str = "") -> Paragraph:
    return [RichText(line, style) for line in wrapped(text, min(width, WIDEST_TEXT))]


def _table(columns: Sequence[Column], width: int) -> RichTable:
    """Only headers and long cells wrap. Spare room goes to the columns on the left first."""
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
    room = max(0, width - _least_width(columns))
    for column in columns:
        least = _least_width([column])
        extra = min(room, max(map(cell_len, [column.header, *column.texts])) - least)
        room -= extra
        table.add_column(
            RichText(column.header),
            justify="right" if column.numeric else "left",
            max_width=least + extra,
            overflow="fold",
        )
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


LINES, COLUMNS = 60, 80
MOST_WARNING_LINES = 9
LONGEST_POINT = 4 * COLUMNS - 20  # columns; only very long class or file names make a sentence longer
_LABEL = len("warning: ")


class Line(NamedTuple):
    text: str
    style: str = ""


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    """Paths and options stay whole, so that they can be copied."""
    lines: list[str] = []
    for word in printable(text).split():
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append((rest if lines else first) + word)
    return lines


def summary_lines(report: Report, width: int) -> list[Line]:
    """The summary and the next commands, with an empty line before each heading."""
    lines: list[Line] = []
    for topic in report.topics:
        if topic.title:
            lines += [Line("")] if lines else []
            lines.append(Line(printable(topic.title), "bold"))
        lines += _topic_lines(topic, width)
    if not report.topics:
        lines += [Line(text) for sentence in report.summary for text in wrapped(sentence, width)]
    if report.next_commands:
        lines += [Line("")] if lines else []
        lines += [Line("Next", "bold"), *(Line(f"  {printable(command)}") for command in report.next_commands)]
    return lines


def fitted(report: Report) -> Report:
    """The report with no more of its summary and warnings than fit one screen. What is left out is counted."""
    if not report.topics:
        return report
    notes = _first_warnings(report.other_notes)
    room = LINES - sum(_height(note.text, _LABEL) for note in notes if note.level == "warning")
    shortened = [topic._replace(points=[_shortened(point) for point in topic.points]) for topic in report.topics]
    heights = [[_height_of(_topic_lines(t._replace(points=[p]), COLUMNS)) for p in t.points] for t in shortened]
    frame = report._replace(topics=[Topic(topic.title, []) for topic in shortened])
    room -= _height_of(summary_lines(frame, COLUMNS)) + 1  # an empty line follows the opening ones

    def claim(index: int) -> tuple[bool, float]:
        """A topic's first point goes last. Problems matter most, so they get three times the room of any other."""
        weight = 3 if isinstance(shortened[index].points[0], Problem) else 1
        return len(heights[index]) > 1, sum(heights[index]) / weight

    while sum(map(sum, heights)) > room:
        reducible = [index for index, topic in enumerate(shortened) if topic.title and heights[index]]
        if not reducible:
            break
        heights[max(reducible, key=claim)].pop()
    return report._replace(topics=list(map(_first_points, shortened, map(len, heights))), notes=notes)


def _topic_lines(topic: Topic, width: int) -> list[Line]:
    lines = []
    for number, point in enumerate(topic.points, 1):
        if isinstance(point, Problem):
            lines += [Line(text, "yellow") for text in wrapped(point.text, width, f"{number:2}. ", "    ")]
            lines += [Line(text) for text in wrapped(point.action, width, "    ", "    ")]
        else:
            lines += [Line(text) for text in wrapped(point, width, *(("  - ", "    ") if topic.title else ()))]
    return lines


def _first_points(topic: Topic, count: int) -> Topic:
    more = len(topic.points) - count
    title = f"{topic.title} ({more:,} more with --details)" if more else topic.title
    return Topic(title, topic.points[:count])


def _first_warnings(notes: Sequence[Note]) -> list[Note]:
    """Failed gates are never left out."""
    gates = [note for note in notes if note.code == "gate"]
    warnings = [
        note._replace(text=_short(note.text)) for note in notes if note.level == "warning" and note not in gates
    ]
    kept: list[Note] = []
    for note in warnings:
        if sum(_height(each.text, _LABEL) for each in (*kept, note)) > MOST_WARNING_LINES:
            more = counted(len(warnings) - len(kept), "more warning")
            kept.append(Note("warning", "more", f"--details shows {more}."))
            break
        kept.append(note)
    return [*(note for note in notes if note.level == "info"), *kept, *gates]


def _shortened(point: str | Problem) -> str | Problem:
    return (
        _short(point)
        if isinstance(point, str)
        else point._replace(text=_short(point.text), action=_short(point.action))
    )


def _short(text: str) -> str:
    text = printable(text)
    return text if cell_len(text) <= LONGEST_POINT else set_cell_size(text, LONGEST_POINT - 3) + "..."


def _height_of(lines: Sequence[Line]) -> int:
    return sum(_height(line.text) for line in lines)


def _height(text: str, indent: int = 0) -> int:
    """Rows of the screen that a line fills where the terminal folds it."""
    return max(1, -(-(indent + cell_len(text)) // COLUMNS))
