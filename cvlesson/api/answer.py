"""What every call returns."""

import html
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cvlesson.api.loading import Data, Location, working
from cvlesson.checks.finding import Finding
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Outcome, Predicted
from cvlesson.export.code import training_script
from cvlesson.export.images import write_split
from cvlesson.export.onnx_file import as_onnx
from cvlesson.export.output import FOLDER, Output, Outputs
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.render import terminal, text
from cvlesson.render.blocks import Report
from cvlesson.reporting import baseline
from cvlesson.reporting.baseline import GateResult
from cvlesson.selection.sweep import Choice
from cvlesson.utils.arrays import Row
from cvlesson.utils.errors import InputError, Note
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
    choice: Choice | None = None
    policy: Policy | None = None
    policy_pipeline: Pipeline | None = None  # what the policy was chosen with
    predicted: Predicted | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # beside the data's, for the command that its page shows

    def __repr__(self) -> str:
        return "\n".join(self.summary) or f"Answer with the tables {', '.join(self.tables)}"

    def _repr_html_(self) -> str:
        """A notebook shows the page, in a frame that keeps its styles and scripts to itself."""
        with working(self.data.cache, None, None):
            page = html.escape(self._rendered(".html").decode())
        return f'<iframe srcdoc="{page}" title="cvlesson" style="width: 100%; height: 36rem; border: 0"></iframe>'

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

    @property
    def recipe(self) -> Recipe | None:
        with working(self.data.cache, None, None):
            return self.choice.calibrated[0] if self.choice else None

    def print(self, *, details: bool = False) -> None:
        """As the command prints it."""
        terminal.show(self.report if details else terminal.fitted(self.report), terminal.new_console(), details=details)

    def save(self, path: Location, *, force: bool = False) -> None:
        """Writes what the name asks for.

        Args:
            path: .html or .md for the report, .png for its pictures, .csv for the split, .npz or .onnx for the
                classifier, .json for the policy, or a folder for all that is needed to predict and to train.
            force: Replaces an existing output.
        """
        source = self.data.dataset.options.get("data")
        outputs = Outputs(force, [source] if isinstance(source, Path) else [])
        held = {".npz": self.choice, ".onnx": self.choice, ".json": self.policy, FOLDER: self.choice and self.policy}
        suffixes = [".html", ".md", ".png", ".csv", *(suffix for suffix, found in held.items() if found)]
        output = outputs.add(Path(path), "--save", suffixes)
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
            elif output.suffix == ".onnx":
                assert self.recipe
                output.draft.write_bytes(as_onnx(self.recipe))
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
        from cvlesson.reporting.review import cleaning, labelling

        dataset, found = self.data.dataset, self.predicted
        if self.data.is_lesson:
            return as_html(self.report).encode()
        review = labelling(dataset, found, self.options) if found else cleaning(dataset, self.findings, self.options)
        return as_html(self.report, review).encode()

    def _write_split(self, output: Output) -> None:
        dataset, issues = self.data.dataset, defaultdict(list)
        for finding in self.findings:
            for row, issue in finding.rows.items():
                assert finding.images
                issues[finding.images.indices[row]].append(issue)
        flagged = ["; ".join(issues.get(index, ())) for index in dataset.images.indices]
        write_split(output, dataset.split.repaired().images, flagged, dataset.reviewed)

    def _write_training_files(self, folder: Path) -> None:

        assert self.recipe and self.policy and self.choice
        self.recipe.save(folder / "recipe.npz")
        self.policy.save(folder / "policy.json")
        with suppress(InputError):  # a step or model of the user's that ONNX cannot hold; sweep --save names it
            (folder / "classifier.onnx").write_bytes(as_onnx(self.recipe))
        script = training_script(self.data.dataset.model, self.choice.headline[0])
        (folder / "train.py").write_text(script, encoding="utf-8")


def titled(
    report: Report, dataset: Dataset, options: Mapping[str, Any], main: str, headline: Sequence[Outcome] = ()
) -> Report:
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
    run |= {"score": baseline.score_record(dataset, headline)} if headline else {}
    return report._replace(title=f"cvlesson {report.command}: {name}", run=run, main=main)
