"""Turns a command's report into a chapter of the lesson. The tables' rows are left as they are."""

from collections.abc import Mapping, Sequence
from typing import Any

from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.lesson import experiments
from cvlesson.lesson.chapters import choosing, close_up, copies, representations, task
from cvlesson.lesson.facts import Chapter, Facts, Suggestion
from cvlesson.render.blocks import Block, Code, Report, Section, Table, Text, tables_in
from cvlesson.selection.question import Question
from cvlesson.utils.errors import unknown

TITLE = "From pixels to numbers"
WIDTH = 80  # the lesson is laid out for a terminal this wide
_LAST_SUGGESTIONS = (
    task.RULE_AT_WORK,
    representations.LUCK,
    copies.LEAK,
    copies.SIZE,
    copies.PAGE,
)


def told(
    report: Report,
    dataset: Dataset | None,
    question: Question,
    options: Mapping[str, Any],
    augmented: Trial | None = None,
) -> Report:
    """`dataset` is None for `generate`, which keeps no images. `options` are the command's own."""
    if dataset is None:
        chapter = task.generated(next(table for table in tables_in(report.sections) if table.name == "data"))
        return _bound(report, [chapter], chapter.suggestions, options)
    chapters = _chapters(Facts(report, dataset, question, augmented), options)
    if options.get("experiment"):
        report = report._replace(main=next(block.name for block in chapters[0].evidence if isinstance(block, Table)))
    suggestions = chapters[0].suggestions if len(chapters) == 1 else _LAST_SUGGESTIONS
    return _bound(report, chapters, suggestions, dataset.options)


def _chapters(facts: Facts, options: Mapping[str, Any]) -> list[Chapter]:
    if experiment := options.get("experiment"):
        if experiment not in experiments.CHAPTERS:
            raise unknown("experiment", experiment, experiments.CHAPTERS)
        return [experiments.CHAPTERS[experiment](facts)]
    if facts.report.command == "show":
        if options.get("index") is None:
            return [task.overview(facts)]
        return [close_up.chapter(facts, options["index"], bool(options.get("values")))]
    first = [task.chapter(facts, 0)] if facts.report.command == "report" else []
    by_table = {"accuracy": representations.chapter, "candidates": choosing.chapter, "slices": copies.chapter}
    return first + [chapter(facts) for name, chapter in by_table.items() if name in facts.rows]


def _bound(
    report: Report, chapters: Sequence[Chapter], suggestions: Sequence[Suggestion], data_options: Mapping[str, Any]
) -> Report:
    """The chapters, then the tables that they did not show, then the commands to run next."""
    sections = [
        Section(chapter.title, [*chapter.evidence, Text(f"Conclusion: {chapter.conclusion}")], chapter.question)
        for chapter in chapters
    ]
    shown = [block.rows for chapter in chapters for block in chapter.evidence if isinstance(block, Table)]
    others: list[Block] = [
        table._replace(detail=True)
        for table in tables_in(report.sections)
        if not any(table.rows is rows for rows in shown)
    ]
    commands = [suggestion.line(data_options) for suggestion in suggestions]
    ending = Code("Next", _commented(commands, [suggestion.purpose for suggestion in suggestions]))
    return report._replace(
        title=TITLE if len(chapters) > 1 else report.title,
        summary=[chapter.conclusion for chapter in chapters],
        sections=[*sections, Section("", others), Section("", [ending])],
        next_commands=commands,
        narrative=True,
    )


def _commented(commands: Sequence[str], purposes: Sequence[str]) -> str:
    """Each command with its purpose as a shell comment, where the line has room for it."""
    column = max(map(len, commands))
    lines = []
    for command, purpose in zip(commands, purposes, strict=True):
        choices = (f"{command:{column}}  # {purpose}", f"{command}  # {purpose}")
        lines.append(next((line for line in choices if len(line) <= WIDTH - 2), command))
    return "\n".join(lines)
