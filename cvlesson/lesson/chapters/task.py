"""Chapter 1: the task, an image as numbers, and a closer look at what is done to it."""

from collections.abc import Sequence

from cvlesson.lesson import glossary, inspection
from cvlesson.lesson.chapters import copies
from cvlesson.lesson.facts import Cells, Chapter, Evidence, Facts, Suggestion
from cvlesson.lesson.presets import CLASSES, SIDE, masks_of
from cvlesson.ops.augmentation import is_random
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Block, Gallery, Report, Text, tables_in
from cvlesson.reporting.stages import stages
from cvlesson.selection.search import tuned
from cvlesson.utils.arrays import TRAIN

EXAMPLES = 3  # of each label: as many as fit 80 columns at two characters a pixel
QUESTION = f"{glossary.TASK} Can a program tell it from the pixels alone?"
PIXELS = (
    "A pixel is one measurement of light, from 0 (black) to 255 (white), with neighbours on all sides. A program "
    f"sees only these {SIDE} x {SIDE} = {SIDE**2} numbers. A channel is one quantity for each pixel: grey has one, "
    f"and colour (red, green, blue) would make this image {3 * SIDE**2} numbers."
)
START = Suggestion("1. The task, and an image as numbers", "show", {"index": 0})
RULE_AT_WORK = Suggestion("Watch a simple rule try it", "show", {"index": 0, "probe": "threshold"})
NEXT = Suggestion("2. Does the representation matter?", "normalize")


def chapter(facts: Facts, index: int) -> Chapter:
    image = inspection.image_at(facts.dataset, index)
    raw, norm = (inspection.represented(facts.dataset, name, image).picture(name) for name in ("raw", "norm"))
    values = image.pixels().astype(float)
    normalizing = (
        f"norm subtracts the image's own mean ({values.mean():.1f}) from every pixel, and divides by its standard "
        f"deviation ({values.std():.1f}), the typical distance of its pixels from that mean. A way to turn pixels "
        "into numbers, such as raw or norm, is a representation."
    )
    evidence: Evidence = {
        "raw": [inspection.gallery(raw)],
        "block": [Text(f"{where_the_block_is(facts, index)} (In plain text, denser characters are brighter pixels.)")],
        "pixels": [Text(PIXELS)],
        "lighting": [_lighting(facts.row("data"), facts.repeated)],
        "norm": [inspection.gallery(norm), Text(normalizing)],
    }
    title = "1. The task: is the block wide or tall?"
    return Chapter(title, QUESTION, evidence, _conclusion(facts.metric, facts.baseline), [RULE_AT_WORK, NEXT])


def overview(facts: Facts) -> Chapter:
    """For `show` with no index: a few images of each label."""
    dataset, train = facts.dataset, facts.dataset.split.rows(TRAIN)
    strips = []
    for label, name in enumerate(CLASSES):
        chosen = train[dataset.images.labels[train] == label][:EXAMPLES]
        if len(chosen):
            norm = inspection.represented(dataset, "norm", dataset.images.take(chosen))
            pictures = [norm.picture(f"image {index}: {name}", row) for row, index in enumerate(chosen.tolist())]
            strips.append(("", [inspection.square(picture) for picture in pictures]))
    examples = Gallery("", strips, "Their contrast is raised here, to make the blocks easier to see.", exact=True)
    shown: list[Block] = [examples, facts.table("classes", title="Images of each label", caption="")]
    return _about_the_images(shown, facts.row("data"), facts.repeated, _conclusion(facts.metric, facts.baseline))


def generated(report: Report) -> Chapter:
    """For `generate`, which keeps no images to draw."""
    table = next(table for table in tables_in(report.sections) if table.name == "data")
    data: Cells = table.rows[0]
    shown: list[Block] = [table._replace(title="", detail=False)]
    return _about_the_images(shown, data, False, _conclusion("accuracy", data["majority"]))


def where_the_block_is(facts: Facts, index: int) -> str:
    image = inspection.image_at(facts.dataset, index)
    top, left, height, width = inspection.box_of(masks_of(image)[0])
    return (
        f"This is image {index}. Its block covers rows {top} to {top + height - 1} and columns {left} to "
        f"{left + width - 1}, counting from 0. That is {width} pixels wide and {height} tall, so its label is "
        f"{CLASSES[image.labels[0]]}."
    )


def splitting(data: Cells) -> str:
    validation = f"{data['validation']:,} validation images" if data["validation"] else "some of those set aside"
    return (
        f"There are {data['train']:,} training images to learn from, {validation} to choose settings on, and "
        f"{data['test']:,} test images, kept for the final score."
    )


def _about_the_images(shown: list[Block], data: Cells, averaged: bool, conclusion: str) -> Chapter:
    same = Text(
        "The images are made from a number, the seed, and the same seed always gives the same images. Seeds less than "
        f"{data['images']:,} apart share images: the nearer they are, the more."
    )
    evidence = {"images": [*shown, Text(splitting(data)), _lighting(data, averaged), same]}
    return Chapter("The lesson's images", QUESTION, evidence, conclusion, [START])


def _lighting(data: Cells, averaged: bool) -> Text:
    return Text(
        "The same block gives other numbers under other light. Background and contrast vary on purpose: the mean "
        f"pixel value {'typically ' if averaged else ''}runs from {data['mean_min']:.1f} in the darkest of the "
        f"{data['images']:,} images to {data['mean_max']:.1f} in the brightest. Blocks lie in many places, but "
        "gather near the centre, as subjects do in photos."
    )


def _conclusion(metric: str, baseline: float) -> str:
    return (
        "The overall light says nothing about the label; only the block's shape does. Always giving the commoner "
        f"label scores {baseline:.4f} in {metric} on the test images, which are kept for scoring. That majority "
        "baseline is the floor that any rule must beat."
    )


RANDOM_COPIES = 2  # beside the original, as many as fit 80 columns


def close_up(facts: Facts, index: int, values: bool) -> Chapter:
    """For `show` with an index: a short chapter for each of --repr, --probe, --try and --values, joined."""
    question, parts = facts.question, []
    if values:
        tables = [table for table in tables_in(facts.report.sections) if table.name == "pixel_values"]
        where = where_the_block_is(facts, index)
        parts.append(Chapter("", "What numbers does a program get?", {"": [*tables, Text(PIXELS)]}, where, [NEXT]))
    if question.pipelines and not question.calls:
        parts.append(_steps(facts, index, question.pipelines))
    parts += [_probe(facts, index, call) for call in question.calls]
    transforms = dict.fromkeys(each.call for setup in question.setups for each in setup.augmentations)
    parts += [_transform(facts, index, call) for call in transforms]
    if not parts:
        return chapter(facts, index)
    return Chapter(
        f"A closer look at image {index}",
        " ".join(dict.fromkeys([glossary.TASK, *(part.question for part in parts)])),
        {"parts": [block for part in parts for block in part.blocks]},
        " ".join(part.conclusion for part in parts),
        [*(each for part in parts for each in part.suggestions), NEXT],
    )


def _steps(facts: Facts, index: int, pipelines: Sequence[Pipeline]) -> Chapter:
    image = inspection.image_at(facts.dataset, index)
    blocks = [block for pipeline in pipelines for block in stages(facts.dataset.evaluator.fitter, image, pipeline)]
    if calls := dict.fromkeys(call for pipeline in pipelines for call in pipeline.calls):
        blocks.append(Text(" ".join(f"{call}: {glossary.meaning('step', call.name)}." for call in calls)))
    conclusion = (
        f"{where_the_block_is(facts, index)} Steps change the numbers that a program gets, and one picture "
        "cannot say whether that helps: only a score on many images can."
    )
    asked = [pipeline.text for pipeline in pipelines if pipeline.calls and not pipeline.fitted]
    scoring = Suggestion("Score it", "normalize", {"repr": ["raw", *asked], "probe": "nearest"})
    suggestion = scoring if facts.can_be_typed else NEXT
    return Chapter("", "What does each step make of the image?", {"": blocks}, conclusion, [suggestion])


def _probe(facts: Facts, index: int, call: Call) -> Chapter:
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
    return Chapter("", f"What does the {name} predict?", {"": blocks}, conclusion, [suggestion])


def _transform(facts: Facts, index: int, call: Call) -> Chapter:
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
    return Chapter("", question, {"": [inspection.before_and_after(image, call, made)]}, conclusion, [suggestion])
