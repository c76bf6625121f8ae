"""What every call returns, and what is written from it: pages, splits, classifiers and images."""

import html
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cvlesson.api.loading import Data, Location, working
from cvlesson.checks.finding import Finding
from cvlesson.data.image_set import ImageSet
from cvlesson.data.splitting import Sizes
from cvlesson.evaluation.dataset import DEFAULT_SEED, Dataset
from cvlesson.evaluation.outcome import Outcome, Predicted
from cvlesson.export.code import training_script
from cvlesson.export.images import write_images, write_split
from cvlesson.export.onnx_file import as_onnx
from cvlesson.export.output import FOLDER, Output, Outputs
from cvlesson.lesson import presets, story
from cvlesson.ops.apply import Stage
from cvlesson.ops.policy import Policy, augmented_images
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.render import terminal, text
from cvlesson.render.blocks import Report
from cvlesson.reporting import baseline, wording
from cvlesson.reporting.checks import examine, part_of
from cvlesson.reporting.compose import compose
from cvlesson.reporting.data import Tally, described
from cvlesson.selection.question import Question
from cvlesson.selection.sweep import Choice
from cvlesson.utils.arrays import Row
from cvlesson.utils.errors import InputError, Note
from cvlesson.utils.quoting import command_line
from cvlesson.utils.value_range import BYTE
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
    choice: Choice | None = None
    policy: Policy | None = None
    write_images: Callable[[Output], None] | None = None
    predicted: Predicted | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # beside the data's, for the command that its page shows

    def __repr__(self) -> str:
        return "\n".join(self.summary) or f"Answer with the tables {', '.join(self.tables)}"

    def _repr_html_(self) -> str:
        """A notebook shows the page, in a frame that keeps its styles and scripts to itself."""
        with working(self.data.cache):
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
        return all(note.code != "gate" for note in self.report.notes)

    @property
    def recipe(self) -> Recipe | None:
        with working(self.data.cache):
            return self.choice.calibrated[0] if self.choice else None

    def print(self, *, details: bool = False) -> None:
        """As the command prints it."""
        terminal.show(self.report if details else terminal.fitted(self.report), terminal.new_console(), details=details)

    def save(self, path: Location, *, force: bool = False, details: bool = False) -> None:
        """Writes what the name asks for.

        Args:
            path: .html or .md for the report, .png for its pictures, .csv for the split, .npz or .onnx for the
                classifier, .json for the policy, or a folder for all that is needed to predict and to train.
            force: Replaces an existing output.
            details: A report's Markdown holds its tables too, not only the summary.
        """
        source = self.data.dataset.options.get("data")
        outputs = Outputs(force, [source] if isinstance(source, Path) else [])
        held = {".npz": self.choice, ".onnx": self.choice, ".json": self.policy, FOLDER: self.choice and self.policy}
        suffixes = [".html", ".md", ".png", ".csv", *(suffix for suffix, found in held.items() if found)]
        output = outputs.add(Path(path), "--save", suffixes)
        outputs.guard(map(self.data.dataset.images.path, range(len(self.data.dataset.images))))
        with outputs.writing():
            (replace(self, report=self.report._replace(summary_only=False)) if details else self).write(output)

    def write(self, output: Output) -> None:
        """Writes the draft of an output that `save` or a command accepts."""
        with working(self.data.cache):
            if self.write_images and output.holds_images:
                self.write_images(output)
            elif output.suffix in (".csv", FOLDER):
                self._write_split(output)
            elif saved := (self.recipe if output.suffix == ".npz" else output.suffix == ".json" and self.policy):
                saved.save(output.draft)
            else:
                output.draft.write_bytes(self._rendered(output.suffix))

    def _rendered(self, suffix: str) -> bytes:
        """Pictures and pages need libraries that are slow to import."""
        if suffix == ".onnx" and self.recipe:
            return as_onnx(self.recipe)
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
        """In a folder, with all that is needed to predict and to train."""
        dataset, issues = self.data.dataset, defaultdict(list)
        for finding in self.findings:
            for row, issue in finding.rows.items():
                assert finding.images
                issues[finding.images.indices[row]].append(issue)
        flagged = ["; ".join(issues.get(index, ())) for index in dataset.images.indices]
        write_split(output, dataset.split.repaired().images, flagged, dataset.reviewed)
        if output.suffix == FOLDER:
            assert self.recipe and self.policy and self.choice
            self.recipe.save(output.draft / "recipe.npz")
            self.policy.save(output.draft / "policy.json")
            with suppress(InputError):  # a step or model of the user's that ONNX cannot hold; sweep --save names it
                (output.draft / "classifier.onnx").write_bytes(as_onnx(self.recipe))
            (output.draft / "train.py").write_text(training_script(dataset.model, self.choice.headline[0]), "utf-8")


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


def write_lesson(output: Output | None, options: Mapping[str, Any]) -> Report:
    """The lesson's images, a chunk at a time, so that millions need little memory."""
    tally, seed, split = Tally(), options.get("seed", DEFAULT_SEED), options.get("split")
    chunks = map(tally.add, presets.chunks(seed, options.get("count"), Sizes.parse(split) if split else None))
    if output:
        write_images(output, chunks)
    for _ in chunks:  # where nothing is written, they are still counted
        pass
    record = {"version": VERSION, "seed": seed, "metric": "accuracy", "data": "lesson", "split": split, "repeats": 1}
    record |= {"fingerprint": None, "model": None, "command": command_line("generate", options)}
    whole = compose("generate", None, [described([tally.row])])
    whole = whole._replace(title="cvlesson generate: the lesson", run=record, main="data")
    return story.told(whole, None, Question.parse(), options)


def all_images(data: Data, output: Output | None, question: Question | None = None) -> Answer:
    """It writes all images with their split, as they are or after the question's one pipeline."""
    dataset, images = data.dataset, data.dataset.images
    pipeline = question.pipelines[0] if question else Pipeline.of(())
    if pipeline.fitted and not data.is_lesson:  # applying a recipe makes no split
        images = replace(images, splits=dataset.split.given)
    tally, notes = Tally(), list(dataset.notes)
    tally.add(images)
    if question and question.probes:
        notes.append(Note("warning", "unused-option", "--out scores nothing, so --probe has no effect."))
    needs_one_shape = output is not None and (output.suffix != FOLDER or pipeline.learns)
    notes += wording.resize_notes(dataset, [pipeline]) if needs_one_shape else []
    with working(data.cache):
        findings = examine(dataset, lambda check: check.is_of_split) if dataset.grouping else []
    parts = [part_of(each, illustrated=False, in_passing=True) for each in findings]
    command, options = ("normalize", question.options) if question else ("generate", {})
    whole = compose(command, dataset, [described([tally.row])._replace(notes=notes), *parts])

    def write(output: Output) -> None:
        recipe = dataset.evaluator.fitter.recipe(pipeline)
        recipe = recipe if pipeline.fitted or needs_one_shape else recipe.on_originals(len(pipeline.calls))
        done = recipe.lazily(images)
        keeps_boxes = images.boxes is not None and done.image(0).shape[:2] == tuple(images.shapes[0])
        from_bytes = pipeline.fitted.eight_bit if pipeline.fitted else images.value_range == BYTE
        write_images(output, [done if keeps_boxes else replace(done, boxes=None)], from_bytes=from_bytes)

    return Answer(titled(whole, dataset, options, "data"), data, findings, write_images=write)


def write_augmented(dataset: Dataset, policy: Policy, pipeline: Pipeline, output: Output) -> None:
    """The training images, then the policy's copies of them. `pipeline` is what it was chosen with."""
    fitter = dataset.evaluator.fitter
    train = fitter.entering(pipeline, fitter.train) if pipeline.leading_resize else fitter.train
    chunks = augmented_images(train, policy, dataset.seed)
    write_images(output, chunks if output.suffix == FOLDER or train.edits else map(_at_one_shape, chunks))


def _at_one_shape(images: ImageSet) -> ImageSet:
    resize = Pipeline.of(()).with_one_shape(images.default_size).leading_resize
    return Stage(resize, images.value_range).lazily(images) if resize else images
