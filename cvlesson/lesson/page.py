"""The lesson as one interactive HTML page that needs no network."""

from dataclasses import replace

from cvlesson.evaluation.dataset import Dataset, Study, run
from cvlesson.lesson import exercises, frames, glossary, inspection, predictions, story
from cvlesson.lesson.facts import Facts, Suggestion
from cvlesson.render.blocks import Report, tables_in
from cvlesson.render.html import environment
from cvlesson.report.compose import compose, parts_of
from cvlesson.report.data import Description
from cvlesson.report.stages import stages
from cvlesson.selection.question import Question

PIPELINE = "blur:3,otsu,center,whiten:16"  # the meter-reading stages, at the size of the lesson's images
FURTHER = (
    Suggestion("Watch the rule on another image", "show", {"index": 1, "probe": "threshold"}),
    Suggestion("Does blurring help?", "normalize", {"repr": ["raw", "blur:3,norm"]}),
    Suggestion("Is a small turn safe?", "augment", {"try": "rotate"}),
)


def lesson_page(report: Report, dataset: Dataset) -> str:
    """The chapters teach on the run's first data set, whatever else was asked; the run's own tables follow them."""
    facts = _plain_lesson(report, replace(dataset, repeats=1))
    templates = environment("cvlesson.lesson")
    return templates.get_template("lesson.html").render(
        title=story.TITLE,
        report=report,
        before_slider=[predictions.the_task(facts), predictions.the_representations(facts)],
        after_slider=[predictions.the_choice(facts), predictions.the_copies(facts)],
        views=frames.frames(facts.dataset, templates.filters["image_url"]),
        representations=glossary.REPRESENTATIONS,
        transforms=frames.TRANSFORMS,
        pipeline=PIPELINE,
        stages=stages(facts.dataset.evaluator.fitter, inspection.image_at(dataset, 0), inspection.pipeline(PIPELINE)),
        exercises=exercises.exercises(facts.dataset),
        tables=[table for table in tables_in(report.sections) if table.rows],
        seed=dataset.seed,
        commands=[(each.purpose, each.line(dataset.options)) for each in FURTHER],
    )


def _plain_lesson(report: Report, dataset: Dataset) -> Facts:
    question, presets = Question.parse(), dataset.presets
    studies: list[Study] = [
        Description(),
        question.comparison(presets),
        question.sweep(presets),
        question.augmentation(presets),
    ]
    parts = [part for result in run(dataset, studies) for part in parts_of(dataset, result)]
    sections = compose(report.command, dataset, parts).sections
    return Facts(report._replace(sections=sections), dataset, question)
