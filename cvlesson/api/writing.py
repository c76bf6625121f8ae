"""The calls that write images, and score nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cvlesson.api.answer import Answer, titled
from cvlesson.api.loading import Data, working
from cvlesson.data.image_set import ImageSet
from cvlesson.data.splitting import Sizes
from cvlesson.export.images import write_images
from cvlesson.export.output import FOLDER, Output
from cvlesson.lesson import presets, story
from cvlesson.ops.apply import Stage
from cvlesson.ops.policy import augmented_images
from cvlesson.ops.recipe import Pipeline
from cvlesson.render.blocks import Report
from cvlesson.reporting import wording
from cvlesson.reporting.checks import examine, part_of
from cvlesson.reporting.compose import compose
from cvlesson.reporting.data import Tally, described
from cvlesson.selection.question import Question
from cvlesson.utils.errors import InputError, Note
from cvlesson.utils.quoting import command_line
from cvlesson.utils.value_range import BYTE
from cvlesson.utils.version import VERSION

_RAW = Pipeline.of(())


def write_lesson(
    output: Output | None, seed: int, count: int | None, split: str | None, options: dict[str, object]
) -> Report:
    """The lesson's images, a chunk at a time, so that millions need little memory."""
    tally = Tally()
    chunks = map(tally.add, presets.chunks(seed, count, Sizes.parse(split) if split else None))
    if output:
        write_images(output, chunks)
    for _ in chunks:  # where nothing is written, they are still counted
        pass
    record = {"version": VERSION, "seed": seed, "metric": "accuracy", "data": "lesson", "split": split, "repeats": 1}
    record |= {"fingerprint": None, "model": None, "command": command_line("generate", options)}
    whole = compose("generate", None, [described([tally.row])])
    whole = whole._replace(title="cvlesson generate: the lesson", run=record, main="data")
    return story.told(whole, None, Question.parse(), options)


def write_data(output: Output | None, data: Data, question: Question | None = None) -> Answer:
    """All images with their split, as they are or after the question's one pipeline."""
    dataset, command = data.dataset, "normalize" if question else "generate"
    pipeline = only_pipeline(question) if question else _RAW
    images = dataset.images
    if pipeline.fitted and not data.is_lesson:  # applying a recipe makes no split
        images = replace(images, splits=dataset.split.given)
    tally, notes = Tally(), list(dataset.notes)
    tally.add(images)
    if question and question.probes:
        notes.append(Note("warning", "unused-option", "--out scores nothing, so --probe has no effect."))
    with working(data.cache, None, None):
        if output:
            needs_one_shape = output.suffix != FOLDER or pipeline.learns
            notes += wording.resize_notes(dataset, [pipeline] if needs_one_shape else [])
            from_bytes = pipeline.fitted.eight_bit if pipeline.fitted else images.value_range == BYTE
            write_images(output, [_processed(data, pipeline, images, needs_one_shape)], from_bytes=from_bytes)
        findings = examine(dataset, lambda check: check.is_of_split) if dataset.grouping else []
    parts = [
        described([tally.row])._replace(notes=notes),
        *(part_of(each, illustrated=False, in_passing=True) for each in findings),
    ]
    return Answer(
        titled(compose(command, dataset, parts), dataset, question.options if question else {}, "data"), data, findings
    )


def write_augmented(output: Output, answer: Answer) -> None:
    """The training images, then the policy's copies of them."""
    assert answer.policy and answer.policy_pipeline
    dataset = answer.data.dataset
    with working(answer.data.cache, None, None):
        train = dataset.evaluator.fitter.train
        if answer.policy_pipeline.leading_resize:
            train = dataset.evaluator.fitter.entering(answer.policy_pipeline, train)
        chunks = augmented_images(train, answer.policy, dataset.seed)
        write_images(output, chunks if output.suffix == FOLDER or train.edits else _at_one_shape(chunks))


def only_pipeline(question: Question) -> Pipeline:
    if len(question.pipelines) != 1:
        cause = f"--out writes one representation, not {len(question.pipelines)}"
        raise InputError(cause, "give one --repr or --recipe")
    return question.pipelines[0]


def _processed(data: Data, pipeline: Pipeline, images: ImageSet, needs_one_shape: bool) -> ImageSet:
    recipe = data.dataset.evaluator.fitter.recipe(pipeline)
    done = (recipe if pipeline.fitted or needs_one_shape else recipe.on_originals(len(pipeline.calls))).lazily(images)
    keeps_boxes = images.boxes is not None and done.image(0).shape[:2] == tuple(images.shapes[0])
    return done if keeps_boxes else replace(done, boxes=None)


def _at_one_shape(chunks: Iterable[ImageSet]) -> Iterator[ImageSet]:
    for images in chunks:
        resize = _RAW.with_one_shape(images.default_size).leading_resize
        yield Stage(resize, images.value_range).lazily(images) if resize else images
