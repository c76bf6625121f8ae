"""`show` with --repr, --probe, --try or --values: one image, and what is done to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.lesson import drawings, glossary, inspection
from cvlesson.lesson.blocks import CLASSES
from cvlesson.lesson.chapters import task
from cvlesson.lesson.facts import Chapter, Facts, Suggestion
from cvlesson.ops.augmentation import is_random
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Block, Gallery, Picture, Text, tables_in
from cvlesson.report.evidence import picture
from cvlesson.report.stages import stages
from cvlesson.utils.arrays import TRAIN
from cvlesson.utils.errors import counted
from cvlesson.utils.value_range import ValueRange

RANDOM_COPIES = 2  # beside the original, as many as fit 80 columns
WHY_MEANS_FAIL = (
    "Blocks lie in different places, so averaging smears each kind into a faint blur, and most of the shape is erased. "
    "Which blur is nearer depends largely on where a block happens to lie."
)


class Part(NamedTuple):
    """What one option adds to the chapter."""

    question: str
    evidence: list[Block]
    conclusion: str
    suggestions: list[Suggestion]


def chapter(facts: Facts, index: int, values: bool) -> Chapter:
    dataset, question = facts.dataset, facts.question
    pipelines = question.or_else(["raw", "norm"]).pipelines
    parts = []
    if values:
        parts.append(_numbers(facts, index))
    if question.pipelines and not question.calls:
        parts.append(_steps(facts, index, pipelines))
    parts += [_probe(dataset, index, pipelines, call) for call in question.calls]
    if calls := list(dict.fromkeys(each.call for setup in question.setups for each in setup.augmentations)):
        parts.append(_transforms(dataset, index, calls))
    if not parts:
        return task.chapter(facts, index)
    return Chapter(
        f"A closer look at image {index}",
        " ".join([glossary.TASK, *(part.question for part in parts)]),
        [block for part in parts for block in part.evidence],
        " ".join(dict.fromkeys(part.conclusion for part in parts)),
        list({each.purpose: each for part in parts for each in part.suggestions}.values()),
    )


def rule_at_work(dataset: Dataset, image: ImageSet, trial: Trial, zoom: int = 2) -> list[Picture]:
    """The image, its lit pixels with their box, and the true block."""
    threshold, truth = inspection.threshold_of(trial), inspection.masks_of(image)[0]
    shown = inspection.represented(dataset, trial.pipeline, image)
    lit, predicted = shown.lit(threshold)[0], CLASSES[inspection.predictions(dataset, trial, image)[0]]
    box = drawings.shape_text(lit) if lit.any() else "nothing lit"
    plain = drawings.square(shown.picture(trial.pipeline.text))
    marked = shown.picture(f"lit: {glossary.threshold_text(threshold)} or more")
    block = drawings.block("the true block", truth, f"{drawings.shape_text(truth)}: {CLASSES[image.labels[0]]}")
    return [
        drawings.level_with_box(plain),
        drawings.boxed(marked, lit, f"{box}: says {predicted}", zoom),
        drawings.level_with_box(block),
    ]


def class_means(dataset: Dataset, pipeline: Pipeline) -> list[Picture]:
    """The mean training image of each label, on one scale."""
    train = dataset.evaluator.fitter.train
    values = inspection.represented(dataset, pipeline, train).values
    means = {label: values[train.labels == label].mean(axis=0) for label in np.unique(train.labels).tolist()}
    scale = ValueRange(min(float(mean.min()) for mean in means.values()), max(float(m.max()) for m in means.values()))
    return [
        drawings.square(picture(f"mean of {np.sum(train.labels == label):,} {CLASSES[label]}", mean, scale))
        for label, mean in means.items()
    ]


def before_and_after(dataset: Dataset, image: ImageSet, call: Call) -> tuple[list[Picture], list[ImageSet]]:
    """Pictures of the image and of its transformed copies, each with its true label; and those copies."""
    copies = [inspection.copies(dataset, call, image, copy) for copy in range(RANDOM_COPIES if is_random(call) else 1)]
    raw = inspection.pipeline("raw")
    # One scale for all, so that a change of brightness shows; stretched, so that the block does.
    versions = [inspection.represented(dataset, raw, each).values[0] for each in (image, *copies)]
    scale = ValueRange(float(np.min(versions)), float(np.max(versions)))
    drawn = []
    for number, (each, values) in enumerate(zip((image, *copies), versions, strict=True)):
        caption = f"{drawings.shape_text(inspection.masks_of(each)[0])}: {CLASSES[each.labels[0]]}"
        drawn.append(drawings.square(picture(f"after {call}" if number else "before", values, scale), caption))
    return drawn, copies


def _numbers(facts: Facts, index: int) -> Part:
    evidence: list[Block] = [table for table in tables_in(facts.report.sections) if table.name == "pixel_values"]
    evidence.append(Text(task.PIXELS))
    return Part("What numbers does a program get?", evidence, task.where_the_block_is(facts, index), [task.NEXT])


def _steps(facts: Facts, index: int, pipelines: Sequence[Pipeline]) -> Part:
    dataset = facts.dataset
    image = inspection.image_at(dataset, index)
    evidence = [block for pipeline in pipelines for block in stages(dataset.evaluator.fitter, image, pipeline)]
    calls = dict.fromkeys(call for pipeline in pipelines for call in pipeline.calls)
    if calls:
        evidence.append(Text(" ".join(f"{call}: {glossary.summary_of('step', call.name)}." for call in calls)))
    conclusion = (
        f"The block is {drawings.shape_text(inspection.masks_of(image)[0])}. Steps change the numbers that a program "
        "gets, and one picture cannot say whether that helps: only a score on many images can."
    )
    asked = [pipeline.text for pipeline in pipelines if pipeline.calls and not pipeline.fitted]
    scoring = Suggestion("Score it", "normalize", {"repr": ["raw", *asked], "probe": "nearest"})
    return Part(
        "What does each step make of the image?", evidence, conclusion, [scoring if facts.can_be_typed else task.NEXT]
    )


def _probe(dataset: Dataset, index: int, pipelines: Sequence[Pipeline], call: Call) -> Part:
    image = inspection.image_at(dataset, index)
    label, name = CLASSES[image.labels[0]], glossary.probe_name(str(call))
    evidence: list[Block] = [Text(glossary.probe_meaning(str(call)))]
    said = []
    for pipeline in pipelines:
        trial = inspection.tuned(dataset, pipeline, call)
        predicted = CLASSES[inspection.predictions(dataset, trial, image)[0]]
        said.append(f"{predicted} on {pipeline.text}, which is {'right' if predicted == label else 'wrong'}")
        shown = inspection.represented(dataset, pipeline, image)
        if shown.values.ndim != 4:
            evidence += stages(dataset.evaluator.fitter, image, pipeline)
        elif call.name == "threshold":
            evidence.append(Gallery("", [("", rule_at_work(dataset, image, trial))], exact=True))
        else:
            plain = drawings.square(shown.picture(pipeline.text), f"says {predicted}")
            means = class_means(dataset, pipeline) if call.name == "mean" else []
            evidence.append(Gallery("", [("", [plain, *means])], exact=True))
    conclusion = f"The label is {label}. The {name} says {', and '.join(said)}."
    if call.name == "threshold":
        how = "" if call.args else "Each threshold is the one that did best on the validation images (chapter 3). "
        evidence.append(Text(f"{how}With a square box, or nothing lit, the rule says tall."))
        conclusion += " It sees the block only where the threshold lies between the background and the block."
    elif call.name == "mean":
        evidence.append(Text(f"The means are drawn with their contrast raised. {WHY_MEANS_FAIL}"))
    if call.name != "threshold" and dataset.split.parts[index] == TRAIN:
        conclusion += " It learned from this very image, so only test images can score it fairly."
    other = "mean" if call.name == "threshold" else "threshold"
    suggestions = [
        Suggestion(f"Watch the {glossary.probe_name(other)}", "show", {"index": index, "probe": other}),
        task.NEXT,
    ]
    return Part(f"What does the {name} predict?", evidence, conclusion, suggestions)


def _transforms(dataset: Dataset, index: int, calls: Sequence[Call]) -> Part:
    image = inspection.image_at(dataset, index)
    label = CLASSES[image.labels[0]]
    evidence: list[Block] = []
    sentences = []
    for call in calls:
        drawn, copies = before_and_after(dataset, image, call)
        evidence.append(Gallery(f"{call}: {glossary.transform_meaning(str(call))}", [("", drawn)], exact=True))
        changed = [CLASSES[copy.labels[0]] for copy in copies if copy.labels[0] != image.labels[0]]
        if not changed:
            sentences.append(f"After {call} the label is still {label}.")
            continue
        which = f" in {len(changed)} of {counted(len(copies), 'random draw')}" if is_random(call) else ""
        why = "A quarter turn swaps width and height, which is the label. " if call.name == "rot90" else ""
        sentences.append(
            f"{why}Before {call} the label is {label}, and after it {changed[0]}{which}: a copy that keeps the old "
            "label teaches the opposite of the truth."
        )
    question = "A transform makes a changed copy to train on. Does the copy keep the label?"
    return Part(question, evidence, " ".join(sentences), [Suggestion("4. Count the labels that break", "augment")])
