"""The lesson as one interactive HTML page that needs no network. Its template asks before it shows each result."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset, run
from cvlesson.evaluation.fitting import Trial
from cvlesson.lesson import glossary, inspection, story
from cvlesson.lesson.chapters import choosing, copies, representations, task
from cvlesson.lesson.facts import Facts, Suggestion
from cvlesson.lesson.presets import CLASSES, masks_of
from cvlesson.ops.parsing import parse_call, parse_pipelines
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Chart, Report, tables_in
from cvlesson.render.html import environment
from cvlesson.reporting.compose import compose, parts_of
from cvlesson.reporting.data import Description
from cvlesson.reporting.stages import stages
from cvlesson.selection.question import Question
from cvlesson.utils.arrays import TEST, Array

PIPELINE = "blur:3,otsu,center,whiten:16"  # the meter-reading stages, at the size of the lesson's images
FURTHER = (
    Suggestion("Watch the rule on another image", "show", {"index": 1, "probe": "threshold"}),
    Suggestion("Does blurring help?", "normalize", {"repr": ["norm", "blur:3,norm"]}),
    Suggestion("Is a small turn safe?", "augment", {"try": "rotate"}),
)
EXAMPLES = 6  # images, from dark to bright
BOX_ZOOM = 8  # so that a box is a thin line
MOST_DATA_SETS, FEWEST_DATA_SETS = 200, 10
IMAGE_BUDGET = 80_000  # over all the data sets, which takes about a second
BIN = 0.025  # of a score
# The lesson's nine candidates, and their steps carried on until everything or nothing is lit.
_RAW = [40.0 + 10 * step for step in range(17)]
THRESHOLDS = {"raw": _RAW, "scale": [each / 255 for each in _RAW], "norm": [round(0.15 * k, 2) for k in range(17)]}


def lesson_page(report: Report, dataset: Dataset) -> str:
    """The chapters teach on the run's first data set, whatever else was asked; the run's own tables follow them."""
    facts = _plain_lesson(replace(dataset, repeats=1))
    dataset, image = facts.dataset, inspection.image_at(dataset, 0)
    examples = inspection.dark_to_bright(dataset, EXAMPLES)
    raw = inspection.represented(dataset, "raw", examples)
    worst = parse_call("transform", max(facts.rows("broken"), key=lambda row: row["broken"])["transform"])
    many, changes = on_fresh_data_sets(dataset)
    templates, seed = environment("cvlesson.lesson"), story.other_seed(dataset)
    return templates.get_template("lesson.html").render(
        title=story.TITLE,
        report=report,
        facts=facts,
        glossary=glossary,
        task=task.chapter(facts, 0),
        representations=representations.chapter(facts),
        over_many=representations.conclusion(many, "raw"),
        choosing=choosing.chapter(facts, bars=False),
        copies=copies.chapter(facts),
        leak=copies.leak(facts),
        size=copies.size(facts),
        shrinks=copies.shrinks,
        image=image,
        true_block=inspection.gallery(inspection.true_block(image)),
        examples=inspection.gallery(*(raw.picture(CLASSES[label], row) for row, label in enumerate(examples.labels))),
        splitting=task.splitting(facts.row("data")),
        rule_at_work=inspection.rule_at_work(dataset, image, inspection.tuned(dataset, "raw"), BOX_ZOOM),
        class_means=inspection.gallery(*inspection.class_means(dataset, "norm")),
        turned=inspection.before_and_after(image, worst, [inspection.copies(dataset, worst, image)]),
        averages={setup: fmean(scores) for setup, scores in copies.slice_scores(facts).items()},
        changes=changes,
        histograms=histograms(changes),
        views=slider_views(dataset, templates.filters["image_url"]),
        pipeline=PIPELINE,
        stages=stages(dataset.evaluator.fitter, image, parse_pipelines(PIPELINE)[0]),
        tables=[table for table in tables_in(report.sections) if table.rows],
        commands=[(each.purpose, each.line(dataset.options)) for each in FURTHER],
        other_seed=Suggestion("", "report", {"seed": seed, "out": f"lesson-{seed}.html"}).line(dataset.options),
        test_labels=dataset.images.labels[dataset.split.rows(TEST)],
        own_photos=story.OWN_PHOTOS,
    )


def _plain_lesson(dataset: Dataset) -> Facts:
    question, presets = Question.parse(), dataset.presets
    studies = (question.comparison(presets), question.sweep(presets), question.augmentation(presets))
    described, *results = run(dataset, [Description(), *studies])
    report = compose("report", dataset, [described, *(part for each in results for part in parts_of(dataset, each))])
    return Facts(report, dataset, question, results[-1].shown.trial)


def on_fresh_data_sets(dataset: Dataset) -> tuple[Facts, dict[str, Array]]:
    """Raw against norm on many data sets: their verdicts and, by probe, the change in test score on each."""
    count = min(MOST_DATA_SETS, max(FEWEST_DATA_SETS, IMAGE_BUDGET // len(dataset.images)))
    fresh, question = replace(dataset.repeat(1), repeats=count), Question.parse(["raw", "norm"])
    study = question.comparison(dataset.presets)
    study = study.conclude(fresh, [study.measure(fresh.repeat(number)) for number in range(count)])
    scores = {cell: np.array([each.outcome.score for each in own]) for cell, own in study.tested.items()}
    changes = {probe: (scores["norm", probe] - scores["raw", probe]).round(12) for probe in study.probes}
    return Facts(compose("normalize", fresh, parts_of(fresh, study)), fresh, question), changes


def histograms(changes: dict[str, Array]) -> list[Chart]:
    """On one axis, with a line at no change. Ties belong to neither side of it, so they are left out."""
    every = np.concatenate(list(changes.values()))
    first, last = min(-1, int(np.floor(every.min() / BIN)) - 1), max(1, int(np.ceil(every.max() / BIN)) + 1)
    edges = (np.arange(first, last + 1) * BIN).tolist()
    charts, across = [], "change in test score, from raw to norm"
    for probe, values in changes.items():
        title, counts = f"The {glossary.probe_name(probe)}", np.histogram(values[values != 0], edges)[0].tolist()
        caption = "Right of the line norm helped, and left of it norm hurt. Ties are not drawn."
        charts.append(Chart("histogram", title, "data sets", (), counts, [-first], caption, edges, across))
    return charts


def slider_views(dataset: Dataset, image_url: Callable[[Array], str]) -> dict[str, Any]:
    """By representation, then transform: the images, and what the rule makes of them at each threshold."""
    examples, train = inspection.dark_to_bright(dataset, EXAMPLES), inspection.first_training_images(dataset)
    versions = {"none": (examples, train)}
    for transform in dataset.presets.audited:
        call = parse_call("transform", transform)
        versions[transform] = inspection.copies(dataset, call, examples), inspection.copies(dataset, call, train)
    views: dict[str, Any] = {name: {} for name in THRESHOLDS}
    chosen = {name: inspection.chosen_threshold(dataset, name) for name in THRESHOLDS}
    for transform, (shown, scored) in versions.items():
        labels = [
            f"label: {CLASSES[new]}" + ("" if new == old else f" (was {CLASSES[old]})")
            for old, new in zip(examples.labels, shown.labels, strict=True)
        ]
        broken = int((scored.labels != train.labels).sum())
        effect = f"It is judged by the true labels after {transform}, which changes {broken:,} of them."
        for name, thresholds in THRESHOLDS.items():
            represented = inspection.represented(dataset, name, shown)
            views[name][transform] = {
                "images": [image_url(represented.picture("", row).pixels) for row in range(len(shown))],
                "blocks": [inspection.box_of(mask) for mask in masks_of(shown)],
                "labels": labels,
                "start": thresholds.index(chosen[name]),
                "effect": "" if scored is train else effect,
                "frames": [_frame(dataset, name, each, shown, represented.lit(each), scored) for each in thresholds],
            }
    return views


def _frame(dataset: Dataset, name: str, threshold: float, shown: ImageSet, lit: Array, scored: ImageSet) -> Any:
    trial = Trial(parse_pipelines(name)[0], Call("probe", "threshold", (threshold,)))
    predicted = inspection.predictions(dataset, trial, shown)
    right = int((inspection.predictions(dataset, trial, scored) == scored.labels).sum())
    return {
        "threshold": glossary.threshold_text(threshold),
        "score": f"The rule is right for {right:,} of {len(scored):,} training images ({right / len(scored):.4f}).",
        "lit": [np.packbits(mask).tobytes().hex() for mask in lit],
        "boxes": [inspection.box_of(mask) for mask in lit],
        "says": [CLASSES[label] for label in predicted],
        "right": (predicted == shown.labels).astype(int).tolist(),
    }
