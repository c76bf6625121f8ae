"""What a chapter is written from, and what it consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.render.blocks import Block, Report, Table, tables_in
from cvlesson.selection.question import Question
from cvlesson.utils.quoting import command_line

Cells = dict[str, Any]
Options = Mapping[str, Any]
Evidence = dict[str, list[Block]]  # in the terminal's order, and named, so that the page can ask before it shows a part


class Suggestion(NamedTuple):
    purpose: str
    command: str
    options: Mapping[str, Any] = {}

    def line(self, data_options: Options) -> str:
        """On the same images as the command that suggests it, unless it names a seed."""
        same = {name: data_options.get(name) for name in ("seed", "count", "split", "metric")}
        return command_line(self.command, {**self.options, **same, **self.options})


class Chapter(NamedTuple):
    title: str
    question: str
    evidence: Evidence
    conclusion: str
    suggestions: Sequence[Suggestion]

    @property
    def blocks(self) -> list[Block]:
        return [block for part in self.evidence.values() for block in part]


@dataclass(frozen=True)
class Facts:
    """One command's results, the data that they came from, and what the student asked for."""

    report: Report
    dataset: Dataset
    question: Question
    augmented: Trial | None = None  # the procedure that chapter 4 used

    def rows(self, table: str) -> list[Cells]:
        return self.report.tables.get(table, [])

    def row(self, table: str, **cells: Any) -> Cells:
        """The first that has these cells."""
        return next(row for row in self.rows(table) if cells.items() <= row.items())

    def table(self, name: str, **changes: Any) -> Table:
        """One of the command's tables, to be shown as evidence. Its rows, and so the JSON, stay as they are."""
        table = next(table for table in tables_in(self.report.sections) if table.name == name)
        return table._replace(detail=False, **changes)

    @property
    def repeated(self) -> bool:
        return self.dataset.repeats > 1

    @property
    def metric(self) -> str:
        return "balanced accuracy" if self.dataset.balanced else "accuracy"

    @property
    def baseline(self) -> float:
        """The best score of a constant prediction."""
        majority = self.row("data")["majority"]
        return 0.5 if self.dataset.balanced and majority < 1 else majority

    @property
    def averaged(self) -> str:
        """A caption for tables whose cells are means."""
        return f"Each figure is the mean over {self.dataset.repeats:,} fresh data sets." if self.repeated else ""

    @property
    def can_be_typed(self) -> bool:
        """Whether a command can name all that was asked for: not a student's own step, nor a recipe with no file."""
        pipelines = self.question.pipelines
        calls = [*(call for pipeline in pipelines for call in pipeline.calls), *self.question.calls]
        saved = all(pipeline.fitted.file for pipeline in pipelines if pipeline.fitted)
        return saved and all(call.operation.is_built_in for call in calls)
