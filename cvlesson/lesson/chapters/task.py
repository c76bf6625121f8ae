"""Chapter 1: the task, and an image as numbers."""

from cvlesson.lesson import drawings, glossary, inspection
from cvlesson.lesson.blocks import CLASSES, SIDE
from cvlesson.lesson.facts import Cells, Chapter, Facts, Suggestion
from cvlesson.render.blocks import Block, Gallery, Table, Text
from cvlesson.utils.arrays import TRAIN

EXAMPLES = 3  # of each label: as many as fit 80 columns at two characters a pixel
TITLE = "1. The task: is the block wide or tall?"
QUESTION = f"{glossary.TASK} Can a program tell it from the pixels alone?"
PIXELS = (
    "A pixel is one measurement of light, from 0 (black) to 255 (white), with neighbours on all sides. A program "
    f"sees only these {SIDE} x {SIDE} = {SIDE**2} numbers. A channel is one quantity for each pixel: grey has one, "
    f"and colour (red, green, blue) would make this image {3 * SIDE**2} numbers."
)
REPRESENTATION = "A way to turn pixels into numbers, such as raw or norm, is a representation."
START = Suggestion("1. The task, and an image as numbers", "show", {"index": 0})
RULE_AT_WORK = Suggestion("Watch a simple rule try it", "show", {"index": 0, "probe": "threshold"})
NEXT = Suggestion("2. Does the representation matter?", "normalize")


def chapter(facts: Facts, index: int) -> Chapter:
    dataset = facts.dataset
    image = inspection.image_at(dataset, index)
    raw, norm = (inspection.represented(dataset, inspection.pipeline(name), image) for name in ("raw", "norm"))
    evidence: list[Block] = [
        Gallery("", [("", [raw.picture("raw")])], exact=True),
        Text(f"{where_the_block_is(facts, index)} (In plain text, denser characters are brighter pixels.)"),
        Text(PIXELS),
        Text(lighting(facts.data, facts.repeated)),
        Gallery("", [("", [norm.picture("norm")])], exact=True),
        Text(f"{normalizing(facts, index)} {REPRESENTATION}"),
    ]
    return Chapter(TITLE, QUESTION, evidence, conclusion(facts), [RULE_AT_WORK, NEXT])


def overview(facts: Facts) -> Chapter:
    """For `show` with no index: a few images of each label."""
    dataset = facts.dataset
    train = dataset.split.rows(TRAIN)
    strips = []
    for label, name in enumerate(CLASSES):
        chosen = train[dataset.images.labels[train] == label][:EXAMPLES]
        if len(chosen):
            norm = inspection.represented(dataset, inspection.pipeline("norm"), dataset.images.take(chosen))
            pictures = [norm.picture(f"image {index}: {name}", row) for row, index in enumerate(chosen.tolist())]
            strips.append(("", [drawings.square(picture) for picture in pictures]))
    evidence: list[Block] = [
        Gallery("", strips, "Their contrast is raised here, to make the blocks easier to see.", exact=True),
        facts.table("classes", title="Images of each label", caption=""),
        Text(splitting(facts.data)),
        Text(lighting(facts.data, facts.repeated)),
    ]
    return Chapter("The lesson's images", QUESTION, evidence, conclusion(facts), [START])


def generated(table: Table) -> Chapter:
    """For `generate`, which keeps no images to draw."""
    data: Cells = table.rows[0]
    evidence: list[Block] = [table._replace(title="", detail=False), Text(splitting(data)), Text(lighting(data, False))]
    ending = (
        f"Always predicting the commoner test label (the majority) scores {data['majority']:.4f}: the baseline that "
        "any rule must beat. The same seed always gives the same images, so every other command makes them for itself."
    )
    return Chapter("The lesson's images", QUESTION, evidence, ending, [START])


def where_the_block_is(facts: Facts, index: int) -> str:
    image = inspection.image_at(facts.dataset, index)
    top, left, height, width = drawings.box_of(inspection.masks_of(image)[0])
    return (
        f"This is image {index}. Its block covers rows {top} to {top + height - 1} and columns {left} to "
        f"{left + width - 1}, counting from 0. That is {width} pixels wide and {height} tall, so its label is "
        f"{CLASSES[image.labels[0]]}."
    )


def lighting(data: Cells, averaged: bool) -> str:
    return (
        "The same block gives other numbers under other light. Background and contrast vary on purpose: the mean "
        f"pixel value {'typically ' if averaged else ''}runs from {data['mean_min']:.1f} in the darkest of the "
        f"{data['images']:,} images to {data['mean_max']:.1f} in the brightest. Blocks lie in many places, but "
        "gather near the centre, as subjects do in photos."
    )


def normalizing(facts: Facts, index: int) -> str:
    values = inspection.image_at(facts.dataset, index).pixels().astype(float)
    return (
        f"norm is the same image, less its own mean ({values.mean():.1f}) and divided by its standard deviation "
        f"({values.std():.1f}), the typical distance of its pixels from that mean."
    )


def splitting(data: Cells) -> str:
    if not data["validation"]:
        return (
            f"The images are split into {data['train']:,} training images to learn from and {data['test']:,} test "
            "images, kept for the final score. Some training images are set aside as validation, to choose settings on."
        )
    return (
        f"The images are split into {data['train']:,} training images to learn from, {data['validation']:,} "
        f"validation images to choose settings on, and {data['test']:,} test images, kept for the final score."
    )


def conclusion(facts: Facts) -> str:
    ending = "The overall light says nothing about the label; only the block's shape does."
    if facts.dataset.balanced:
        return (
            f"{ending} Balanced accuracy averages the share of right predictions over the labels, so always giving "
            f"one label scores {facts.baseline:.4f}. That baseline is the floor that any rule must beat."
        )
    return (
        f"{ending} Always giving the commoner label is right for {facts.data['majority']:.4f} of the images set "
        "aside to score on. That majority baseline is the floor that any rule must beat."
    )
