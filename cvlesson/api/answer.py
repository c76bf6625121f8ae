"""What every call returns, and how findings become one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cvlesson.api.loading import Data, Location, working
from cvlesson.core.results import GateResult, Note, Report, Row, Section, Topic
from cvlesson.core.version import VERSION
from cvlesson.evaluation.outcome import Outcome
from cvlesson.export.output import FOLDER, Output, Outputs
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import Recipe
from cvlesson.render import screen, terminal, text
from cvlesson.studies import baseline
from cvlesson.studies.dataset import Dataset, Findings
from cvlesson.studies.gates import gates_table, option_of
from cvlesson.studies.groups import saved_splits

GATE_FAILED = "Gate failed: "


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """What the command would print: `tables` holds the rows of its JSON."""

    report: Report
    data: Data
    findings: Sequence[Findings]
    gates: Sequence[GateResult] = ()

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
        """Whether no gate failed."""
        return all(result.passed is not False for result in self.gates)

    @property
    def recipe(self) -> Recipe | None:
        """From `search` and `report`."""
        return next((found.recipe for found in self.findings if found.recipe), None)

    @property
    def policy(self) -> Policy | None:
        """From `augment` and `report`."""
        return next((found.policy for found in self.findings if found.policy), None)

    def print(self, *, details: bool = False) -> None:
        """As the command prints it."""
        terminal.show(self.report if details else screen.fitted(self.report), terminal.new_console(), details=details)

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
        from cvlesson.export.split import write_split

        issues: dict[int, str] = {}
        for found in self.findings:
            for row, word in found.issues.items():
                issues[row] = f"{issues[row]}; {word}" if row in issues else word
        write_split(output, self.data.dataset.images, saved_splits(self.data.dataset), issues)

    def _write_training_files(self, folder: Path) -> None:
        from cvlesson.export.code import training_script

        assert self.recipe and self.policy
        self.recipe.save(folder / "recipe.npz")
        self.policy.save(folder / "policy.json")
        script = training_script(self.data.dataset.model)
        (folder / "train.py").write_text(script, encoding="utf-8")


def run_record(dataset: Dataset, command: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """What reproduces a result, and what `--against` needs to know of its task."""
    return {
        "version": VERSION,
        "seed": dataset.seed,
        "metric": dataset.metric,
        "data": str(dataset.options.get("data", "lesson")),
        "split": str(dataset.sizes),
        "repeats": dataset.repeats,
        "fingerprint": baseline.fingerprint(dataset.images),
        "classes": dataset.images.classes,
        "model": dataset.model and {"name": dataset.model.name, "digest": dataset.model.digest},
        "command": dataset.command(command, **options),
    }


def headline_of(findings: Sequence[Findings]) -> Sequence[Outcome]:
    """The score that gates judge: the sweep's where there is one."""
    scored = [found for found in findings if found.headline]
    return max(scored, key=lambda found: found.recipe is not None).headline if scored else ()


def with_gates(report: Report, results: Sequence[GateResult]) -> Report:
    if not results:
        return report
    failures = [
        Note("warning", "gate", f"{GATE_FAILED}{option_of(result)}: {result.detail}")
        for result in results
        if result.passed is False
    ]
    outcomes = {"Failed": False, "Passed": True, "Not judged": None}
    names = {word: [option_of(each) for each in results if each.passed is passed] for word, passed in outcomes.items()}
    sentence = " ".join(f"{word}: {', '.join(listed)}." for word, listed in names.items() if listed)
    report = report.with_topic(Topic("Gates", [sentence]))
    sections = [*report.sections, Section("Gates", [gates_table(results)])]
    return report._replace(sections=sections, notes=[*report.notes, *failures])
