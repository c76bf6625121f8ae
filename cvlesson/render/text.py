"""A report as JSON, CSV or Markdown."""

import csv
import io
import json
import re

from cvlesson.render.blocks import SCHEMA, Block, Code, Gallery, Problem, Report, Table, Text, Topic, tables_in
from cvlesson.render.drawing import exact
from cvlesson.render.formatting import column_names, grid, printable
from cvlesson.utils.quoting import inert

MOST_ROWS = 250  # of a table in Markdown; GitHub refuses a job summary over 1 MB
MOST_LINES = 79  # of a summary for a pull request
DRAWING_WIDTH = 80


def as_json(report: Report) -> str:
    document = {
        "schema": SCHEMA,
        "command": report.command,
        "run": report.run,
        "summary": report.summary,
        "problems": [problem._asdict() for problem in report.problems],
        "tables": report.tables,
        "notes": [note._asdict() for note in report.notes],
        "next": report.next_commands,
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def as_csv(report: Report) -> str:
    rows, text = report.tables[report.main], io.StringIO()
    declared = next(table.columns for table in tables_in(report.sections) if table.name == report.main)
    if names := column_names(rows) or declared:
        writer = csv.DictWriter(text, names, lineterminator="\n")
        writer.writeheader()
        writer.writerows(
            {name: inert(printable(cell)) if isinstance(cell, str) else cell for name, cell in row.items()}
            for row in rows
        )
    return text.getvalue()


def as_markdown(report: Report) -> str:
    """Failed gates come first, and are never left out of a summary that is cut to fit."""
    failures = [f"Failed: {note.text}" for note in report.notes if note.code == "gate"]
    warnings = [note.text for note in report.other_notes if note.level == "warning" and note.code != "gate"]
    summary = [] if report.narrative else report.topics or [Topic("", report.summary)]
    report = report._replace(topics=[Topic("", failures), *summary, *([Topic("Warnings", warnings)] * bool(warnings))])
    if report.summary_only:
        report = report._replace(sections=(), notes=())
        report = report.shortened(lambda short: _markdown(short).count("\n") <= MOST_LINES)
    return _markdown(report)


def _markdown(report: Report) -> str:
    parts = [f"# {_escaped(report.title)}", *(part for topic in report.topics for part in _topic(topic))]
    if report.next_commands and not report.narrative:
        parts += ["## Next", _fenced(*report.next_commands)]
    # A table that was asked for by name comes alone, and whole.
    most_rows = MOST_ROWS if len(report.tables) > 1 else None
    for section in report.sections:
        body = [_escaped(section.text), *(part for block in section.blocks for part in _block(block, most_rows))]
        if any(body):
            parts += [_heading("##", section.title), *body]
    if remarks := [note.text for note in report.other_notes if note.level == "info"]:
        parts += _topic(Topic("Notes", remarks))
    if command := report.run.get("command"):
        known = [name for name in ("seed", "split", "fingerprint") if report.run[name] is not None]
        facts = _escaped(", ".join(f"{name} {report.run[name]}" for name in known))
        parts += ["## To reproduce", _fenced(command), facts]
    return "\n\n".join(part for part in parts if part) + "\n"


def _topic(topic: Topic) -> list[str]:
    if not topic.title:
        return [_escaped(sentence) for sentence in topic.sentences]
    items = [
        f"{number}. {_escaped(sentence)}" if isinstance(point, Problem) else f"- {_escaped(sentence)}"
        for number, (point, sentence) in enumerate(zip(topic.points, topic.sentences, strict=True), 1)
    ]
    return [_heading("##", topic.title), "\n".join(items)]


def _block(block: Block, most_rows: int | None) -> list[str]:
    match block:
        case Text():
            return [_escaped(block.text)]
        case Code():
            return [_heading("###", block.title), _fenced(*block.text.rstrip("\n").split("\n"))]
        case Table():
            columns, caption = grid(block, most_rows)
            cells = [[_escaped(c.header), "--:" if c.numeric else "---", *map(_escaped, c.texts)] for c in columns]
            lines = "\n".join(f"| {' | '.join(line)} |" for line in zip(*cells, strict=True))
            return [_heading("###", block.title), lines, _escaped(caption)] if lines else []
        case Gallery(exact=True):
            parts = [_heading("###", block.title)]
            for name, pictures in block.strips:
                parts += [_escaped(name), _fenced(*(line.plain for line in exact(pictures, DRAWING_WIDTH)))]
            return [*parts, _escaped(block.caption)]
    return []


def _heading(marks: str, title: str) -> str:
    return f"{marks} {_escaped(title)}" if title else ""


def _escaped(text: str) -> str:
    """Markup loses its meaning; an underscore inside a word has none."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z_]+:)", r"\\\g<0>", text)


def _fenced(*lines: str) -> str:
    text = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
