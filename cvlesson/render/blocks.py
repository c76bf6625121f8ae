"""What a study answers with: tables, pictures and notes, in no particular format."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from cvlesson.utils.arrays import Array, Row
from cvlesson.utils.errors import Note, unknown

SCHEMA = 1  # of a report as JSON


class Problem(NamedTuple):
    """Something wrong with the data, and what to do about it."""

    severity: float  # from 0 to 1; the summary lists the worst first
    code: str
    text: str
    action: str


class Table(NamedTuple):
    name: str
    title: str
    rows: Sequence[Row]
    caption: str = ""
    formats: Mapping[str, str] = {}  # format specifications of float columns, where not four decimals
    brief: Sequence[Row] | None = None  # what a person is shown, where `rows` is too wide to read
    columns: Sequence[str] = ()  # the header of a table that may have no rows
    headers: Mapping[str, str] = {}  # a column's name in words, for people
    detail: bool = False  # the terminal prints it only with --details, and a page folds it away
    problem: str = ""  # the code of the problem that this table is the evidence for


class Picture(NamedTuple):
    label: str
    pixels: Array  # H×W×C bytes
    caption: str = ""  # a short line underneath
    chars: Sequence[str] = ()  # what stands for the picture in text without colour, where shades would not do


class Gallery(NamedTuple):
    title: str
    strips: Sequence[tuple[str, Sequence[Picture]]]
    caption: str = ""
    exact: bool = False  # drawn in the terminal and in Markdown too, a character a pixel where that fits
    problem: str = ""  # the code of the problem that these pictures are the evidence for
    sketch: bool = False  # drawn in the terminal too, shrunk to one row of pictures a strip


class Chart(NamedTuple):
    """What `values` holds depends on the kind.

    intervals: (value, low, high) for each label. matrix: rows of counts, on a page.
    log-curve: values by rank. band: (value, low, high) at each position, as in a learning curve.
    histogram: counts between positions; `marked` is the first bin above a threshold. The terminal draws only this kind.
    """

    kind: Literal["log-curve", "intervals", "matrix", "band", "histogram"]
    title: str
    axis: str  # what the values measure
    labels: Sequence[str]
    values: Sequence[Any]
    marked: Sequence[int] = ()
    caption: str = ""
    positions: Sequence[float] = ()
    across: str = ""  # what the positions measure
    cells: Mapping[tuple[int, int], Sequence[Picture]] = {}  # of a matrix: some of the images that each counts


class Text(NamedTuple):
    """A paragraph."""

    text: str


class Code(NamedTuple):
    """Lines to copy, shown as they are."""

    title: str
    text: str
    detail: bool = False


Block = Table | Gallery | Chart | Text | Code


class Queue(NamedTuple):
    kind: str  # suspects, pairs, unsure or sure
    total: int  # of which the page holds the first
    items: Sequence[Mapping[str, Any]]  # each has the `row` of its image, and in a pair that of its `twin`


class Review(NamedTuple):
    """What a page asks its reader to decide, and what it needs to write the file that they download."""

    queues: Sequence[Queue]
    images: Mapping[int, Row]  # the digest, path, label and split of each row
    typical: Mapping[str, Sequence[int]]  # for every class
    earlier: Sequence[Mapping[str, str]]  # the rows that the file starts with
    file: str
    command: str  # that reads the file
    key: str  # under which the browser keeps the progress
    draw: Callable[[int, int], Array]  # a row's pixels, at a longest side


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    text: str = ""


class Topic(NamedTuple):
    """One heading of a summary."""

    title: str  # empty for the lines that open the summary
    points: Sequence[str | Problem]

    @property
    def sentences(self) -> list[str]:
        return [point if isinstance(point, str) else f"{point.text} {point.action}".strip() for point in self.points]


class Report(NamedTuple):
    command: str
    title: str
    run: Mapping[str, Any]  # what reproduces it
    summary: Sequence[str]
    sections: Sequence[Section]
    notes: Sequence[Note]
    main: str  # the table that stands for the report where only one fits
    next_commands: Sequence[str] = ()
    topics: Sequence[Topic] = ()  # the summary under headings; without them it is a plain list
    narrative: bool = False  # the sections tell it all, the conclusion and the next command included
    summary_only: bool = False  # without --details, the terminal and Markdown hold no section

    @property
    def problems(self) -> list[Problem]:
        return [point for topic in self.topics for point in topic.points if isinstance(point, Problem)]

    @property
    def other_notes(self) -> list[Note]:
        """Those that the summary does not state already."""
        codes = {problem.code for problem in self.problems}
        stated = [note for note in self.notes if note.level == "warning" and note.code in codes]
        return [note for note in self.notes if note not in stated and note.text not in self.summary]

    @property
    def tables(self) -> dict[str, list[Row]]:
        """Rows by table name; tables of one name are joined."""
        found: dict[str, list[Row]] = {}
        for table in tables_in(self.sections):
            found.setdefault(table.name, []).extend(table.rows)
        return found

    def shortened(self, fits: Callable[[Report], bool]) -> Report:
        """With as many points under its headings as fit. Each heading counts those that it leaves out."""

        def with_first(counts: Sequence[int]) -> Report:
            topics = []
            for (title, points), count in zip(self.topics, counts, strict=True):
                more = f" ({len(points) - count:,} more with --details)" if count < len(points) else ""
                topics.append(Topic(title + more, points[:count]))
            return self._replace(topics=topics)

        # The headings take turns to add a point. Problems matter most, so they get three turns to any other's one.
        turns = sorted(
            (place / (3 if isinstance(point, Problem) else 1), index, place)
            for index, topic in enumerate(self.topics)
            for place, point in enumerate(topic.points)
        )
        counts = [0 if topic.title else len(topic.points) for topic in self.topics]
        for _, index, place in turns:
            if counts[index] == place and fits(with_first([*counts[:index], place + 1, *counts[index + 1 :]])):
                counts[index] += 1
        return with_first(counts)

    def only(self, name: str) -> Report:
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        blocks = [table._replace(detail=False) for table in tables_in(self.sections) if table.name == name]
        return Report(self.command, self.title, self.run, (), [Section("", blocks)], self.notes, name)


def tables_in(sections: Sequence[Section]) -> list[Table]:
    return [block for section in sections for block in section.blocks if isinstance(block, Table)]
