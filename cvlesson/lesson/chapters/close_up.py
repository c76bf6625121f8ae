"""`show` with --repr, --probe, --try or --values: one image, and what is done to it. Each option adds a part."""

from collections.abc import Sequence
from typing import NamedTuple

from cvlesson.lesson import glossary, inspection
from cvlesson.lesson.blocks import CLASSES
from cvlesson.lesson.chapters import copies, task
from cvlesson.lesson.facts import Chapter, Facts, Suggestion
from cvlesson.ops.augmentation import is_random
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Block, Text, tables_in
from cvlesson.reporting.stages import stages
from cvlesson.selection.search import tuned
from cvlesson.utils.arrays import TRAIN

RANDOM_COPIES = 2  # beside the original, as many as fit 80 columns


class Part(NamedTuple):
    question: str
    blocks: list[Block]
    conclusion: str
    suggestion: Suggestion


def chapter(facts: Facts, index: int, values: bool) -> Chapter:
    question, parts = facts.question, []
    if values:
        tables = [table for table in tables_in(facts.report.sections) if table.name == "pixel_values"]
        where = task.where_the_block_is(facts, index)
        parts.append(Part("What numbers does a program get?", [*tables, Text(task.PIXELS)], where, task.NEXT))
    if question.pipelines and not question.calls:
        parts.append(_steps(facts, index, question.pipelines))
    parts += [_probe(facts, index, call) for call in question.calls]
    transforms = dict.fromkeys(each.call for setup in question.setups for each in setup.augmentations)
    parts += [_transform(facts, index, call) for call in transforms]
    if not parts:
        return task.chapter(facts, index)
    return Chapter(
        f"A closer look at image {index}",
        " ".join(dict.fromkeys([glossary.TASK, *(part.question for part in parts)])),
        {"parts": [block for part in parts for block in part.blocks]},
        " ".join(part.conclusion for part in parts),
        [*(part.suggestion for part in parts), task.NEXT],
    )


def _steps(facts: Facts, index: int, pipelines: Sequence[Pipeline]) -> Part:
    image = inspection.image_at(facts.dataset, index)
    blocks = [block for pipeline in pipelines for block in stages(facts.dataset.evaluator.fitter, image, pipeline)]
    if calls := dict.fromkeys(call for pipeline in pipelines for call in pipeline.calls):
        blocks.append(Text(" ".join(f"{call}: {glossary.meaning('step', call.name)}." for call in calls)))
    conclusion = (
        f"{task.where_the_block_is(facts, index)} Steps change the numbers that a program gets, and one picture "
        "cannot say whether that helps: only a score on many images can."
    )
    asked = [pipeline.text for pipeline in pipelines if pipeline.calls and not pipeline.fitted]
    scoring = Suggestion("Score it", "normalize", {"repr": ["raw", *asked], "probe": "nearest"})
    suggestion = scoring if facts.can_be_typed else task.NEXT
    return Part("What does each step make of the image?", blocks, conclusion, suggestion)


def _probe(facts: Facts, index: int, call: Call) -> Part:
    dataset, image = facts.dataset, inspection.image_at(facts.dataset, index)
    label, name = CLASSES[image.labels[0]], glossary.probe_name(str(call))
    blocks: list[Block] = [Text(glossary.probe_meaning(str(call)))]
    said = []
    for pipeline in facts.question.or_else(["raw", "norm"]).pipelines:
        trial = tuned(dataset, [pipeline], [call])
        predicted = CLASSES[inspection.predictions(dataset, trial, image)[0]]
        said.append(f"{predicted} on {pipeline.text}, which is {'right' if predicted == label else 'wrong'}")
        shown = inspection.represented(dataset, pipeline, image)
        if shown.values.ndim != 4:
            blocks += stages(dataset.evaluator.fitter, image, pipeline)
        elif call.name == "threshold":
            blocks.append(inspection.rule_at_work(dataset, image, trial))
        else:
            plain = inspection.square(shown.picture(pipeline.text), f"says {predicted}")
            means = inspection.class_means(dataset, pipeline) if call.name == "mean" else []
            blocks.append(inspection.gallery(plain, *means))
    conclusion = f"The label is {label}. The {name} says {', and '.join(said)}."
    if call.name == "threshold":
        how = "" if call.args else "Each threshold is the one that did best on the validation images (chapter 3). "
        blocks.append(Text(f"{how}With a square box, or nothing lit, the rule says tall."))
        conclusion += " It sees the block only where the threshold lies between the background and the block."
    elif dataset.split.parts[index] == TRAIN:
        conclusion += " It learned from this very image, so only test images can score it fairly."
    if call.name == "mean":
        blocks.append(Text(f"The means are drawn with their contrast raised. {glossary.WHY_MEANS_FAIL}"))
    other = "mean" if call.name == "threshold" else "threshold"
    suggestion = Suggestion(f"Watch the {glossary.probe_name(other)}", "show", {"index": index, "probe": other})
    return Part(f"What does the {name} predict?", blocks, conclusion, suggestion)


def _transform(facts: Facts, index: int, call: Call) -> Part:
    image, count = inspection.image_at(facts.dataset, index), RANDOM_COPIES if is_random(call) else 1
    made = [inspection.copies(facts.dataset, call, image, copy) for copy in range(count)]
    before, after = CLASSES[image.labels[0]], {CLASSES[copy.labels[0]] for copy in made}
    conclusion = f"After {call} the label is still {before}."
    if after != {before}:
        conclusion = (
            f"Before {call} the label is {before}, and after it {' or '.join(sorted(after))}: "
            f"{copies.why_it_breaks(call.name)}. A copy with a broken label teaches the opposite of the truth."
        )
    question = "A transform makes a changed copy to train on. Does the copy keep the label?"
    suggestion = Suggestion("4. Count the labels that break", "augment")
    return Part(question, [inspection.before_and_after(image, call, made)], conclusion, suggestion)
