"""What every call returns, and how findings become one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cvlesson.api.loading import Data, Location, working
from cvlesson.checks.finding import Finding
from cvlesson.evaluation.dataset import Dataset
from cvlesson.export.code import training_script
from cvlesson.export.images import write_split
from cvlesson.export.output import FOLDER, Output, Outputs
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.render import terminal, text
from cvlesson.render.blocks import Report
from cvlesson.reporting import baseline
from cvlesson.reporting.baseline import GateResult
from cvlesson.utils.arrays import Row
from cvlesson.utils.errors import Note
from cvlesson.utils.version import VERSION


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """What the command would print, and what it chose.

    Attributes:
        tables: The rows of each table of its JSON, by name.
        summary: Its sentences.
        passed: Whether no gate failed.
        recipe: From `search` and `report`.
        policy: From `augment` and `report`.

    Example:
        >>> answer = report(load("photos/"))
        >>> answer.save("report.html")
    """

    report: Report
    data: Data
    findings: Sequence[Finding] = ()
    gates: Sequence[GateResult] = ()
    recipe: Recipe | None = None
    policy: Policy | None = None
    policy_pipeline: Pipeline | None = None  # what the policy was chosen with

    def __repr__(self) -> str:
        return "\n".join(self.summary) or f"Answer with the tables {', '.join(self.tables)}"

    @property
    def tables(self) -> dict[str, list[Row]]:
        return self.report.tables

    @property
    def summary(self) -> list[str]:
        return list(self.report.summary)

    @property
    def notes(self) -> list[Note]:
        return list(self.report.notes)

    @property
    def passed(self) -> bool:

        return all(result.passed is not False for result in self.gates)

    def print(self, *, details: bool = False) -> None:
        """As the command prints it."""
        terminal.show(self.report if details else terminal.fitted(self.report), terminal.new_console(), details=details)

    def save(self, path: Location, *, force: bool = False) -> None:
        """By the name: .html or .md for the report, .png for its pictures, .csv for the split, .npz for the recipe,
        .json for the policy, or a folder to train from."""
        source = self.data.dataset.options.get("data")
        outputs = Outputs(force, [source] if isinstance(source, Path) else [])
        held = {".npz": self.recipe, ".json": self.policy, FOLDER: self.recipe and self.policy}
        suffixes = [".html", ".md", ".png", ".csv", *(suffix for suffix, found in held.items() if found)]
        output = outputs.add(Path(path), "save", suffixes)
        outputs.guard(filter(None, map(self.data.dataset.images.path, range(len(self.data.dataset.images)))))
        with outputs.writing():
            self.write(output)

    def write(self, output: Output) -> None:
        """Writes the draft of an output that `save` accepts."""
        with working(self.data.cache, None, None):
            if output.suffix in (".csv", FOLDER):
                self._write_split(output)
                if output.suffix == FOLDER:
                    self._write_training_files(output.draft)
            elif output.suffix in (".npz", ".json"):
                saved = self.recipe if output.suffix == ".npz" else self.policy
                assert saved
                saved.save(output.draft)
            else:
                output.draft.write_bytes(self._rendered(output.suffix))

    def _rendered(self, suffix: str) -> bytes:
        """Pictures and pages need libraries that are slow to import."""
        if suffix == ".md":
            return text.as_markdown(self.report).encode()
        if suffix == ".png":
            from cvlesson.render.pixels import sheet

            return sheet([block for section in self.report.sections for block in section.blocks])
        if self.data.is_lesson and self.report.command == "report":
            from cvlesson.lesson.page import lesson_page

            return lesson_page(self.report, self.data.dataset).encode()
        from cvlesson.render.html import as_html

        return as_html(self.report).encode()

    def _write_split(self, output: Output) -> None:
        issues = defaultdict(list)
        for finding in self.findings:
            for row, issue in finding.rows.items():
                assert finding.images
                issues[int(finding.images.indices[row])].append(issue)
        write_split(
            output, self.data.dataset.split.repaired().images, {row: "; ".join(own) for row, own in issues.items()}
        )

    def _write_training_files(self, folder: Path) -> None:

        assert self.recipe and self.policy
        self.recipe.save(folder / "recipe.npz")
        self.policy.save(folder / "policy.json")
        script = training_script(self.data.dataset.model)
        (folder / "train.py").write_text(script, encoding="utf-8")


def titled(report: Report, dataset: Dataset, options: Mapping[str, Any], main: str) -> Report:
    """With its title, its main table, what reproduces it, and what `--against` needs to know of its task."""
    name = Path(dataset.options["data"]).resolve().name if "data" in dataset.options else "the lesson"
    run = {
        "version": VERSION,
        "seed": dataset.seed,
        "metric": dataset.metric,
        "data": str(dataset.options.get("data", "lesson")),
        "split": str(dataset.sizes),
        "repeats": dataset.repeats,
        "fingerprint": baseline.fingerprint(dataset.images),
        "classes": dataset.images.classes,
        "model": dataset.model and {"name": dataset.model.name, "digest": dataset.model.digest},
        "command": dataset.command(report.command, **options),
    }
    return report._replace(title=f"cvlesson {report.command}: {name}", run=run, main=main)
