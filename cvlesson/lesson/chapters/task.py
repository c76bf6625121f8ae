"""Chapter 1: the task, and an image as numbers."""

from cvlesson.lesson import glossary, inspection
from cvlesson.lesson.blocks import CLASSES, SIDE, masks_of
from cvlesson.lesson.facts import Cells, Chapter, Evidence, Facts, Suggestion
from cvlesson.render.blocks import Block, Gallery, Report, Text, tables_in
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
