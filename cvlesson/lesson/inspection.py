"""A close look at a few images: what a representation, a classifier or a transform does to them, as pictures."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.lesson import glossary
from cvlesson.lesson.presets import CLASSES, label_of, masks_of, moved_boxes
from cvlesson.ops.augmentation import transformed
from cvlesson.ops.parsing import parse_call, parse_pipelines
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Gallery, Picture
from cvlesson.reporting.evidence import picture
from cvlesson.selection import search
from cvlesson.utils import imaging
from cvlesson.utils.arrays import TRAIN, Array
from cvlesson.utils.value_range import BYTE, ValueRange

MOST_INSPECTED = 1000  # training images: plenty to pick examples from
LIT, BOX, BLOCK = (255, 176, 0), (0, 200, 255), (240, 240, 240)  # amber and cyan differ in every colour vision
_RAMP, _UNLIT_RAMP = " .:-=+*#%@", " ..::::---"  # the second is fainter, so that lit pixels stand out


class Represented(NamedTuple):
    """Images after a representation."""

    values: Array  # N×H×W×1
    value_range: ValueRange

    def picture(self, label: str, row: int = 0) -> Picture:
        return picture(label, self.values[row], self.value_range, side=max(self.values.shape[1:]))

    def lit(self, threshold: float) -> Array:
        """N×H×W: which pixels the threshold rule lights."""
        return self.values[..., 0] >= threshold


def represented(dataset: Dataset, steps: Pipeline | str, images: ImageSet) -> Represented:
    recipe = dataset.evaluator.fitter.recipe(parse_pipelines(steps)[0] if isinstance(steps, str) else steps)
    return Represented(recipe.transform(images.pixels(), BYTE), recipe.output_range)


def tuned(dataset: Dataset, representation: str, probe: str = "threshold") -> Trial:
    """The probe with the threshold that validation chooses, if it has one to choose."""
    return search.tuned(dataset, parse_pipelines(representation), [parse_call("probe", probe)])


def chosen_threshold(dataset: Dataset, representation: str) -> float:
    threshold = tuned(dataset, representation).threshold
    assert threshold is not None
    return threshold


def predictions(dataset: Dataset, trial: Trial, images: ImageSet) -> Array:
    return dataset.evaluator.fitter.scores(trial, images).argmax(axis=1)


def copies(dataset: Dataset, call: Call, images: ImageSet, copy: int = 0) -> ImageSet:
    """Transformed copies, with the blocks and the labels that they really have."""
    boxes = moved_boxes(call, images, dataset.seed, copy)
    return replace(transformed(call, images, dataset.seed, copy).loaded(), boxes=boxes, labels=label_of(boxes))


def image_at(dataset: Dataset, index: int) -> ImageSet:
    return dataset.images.take(np.array([index]))


def first_training_images(dataset: Dataset) -> ImageSet:
    return dataset.images.take(dataset.split.rows(TRAIN)[:MOST_INSPECTED])


def dark_to_bright(dataset: Dataset, count: int) -> ImageSet:
    """Training images spread over the range of light. They come from the half whose blocks are easiest to see."""
    train = first_training_images(dataset)
    norm, masks = represented(dataset, "norm", train).values[..., 0], masks_of(train)
    clarity = (norm * masks).sum(axis=(1, 2)) / np.sqrt(masks.sum(axis=(1, 2)))
    clear = clarity.argsort()[len(clarity) // 2 :]
    by_light = clear[train.pixels()[clear].mean(axis=(1, 2, 3)).argsort()]
    return train.take(by_light[np.linspace(0, len(clear) - 1, count).round().astype(int)])


def box_of(mask: Array) -> list[int]:
    """The top, left, height and width that hold an H×W mask."""
    return imaging.boxes(mask[None, :, :, None])[0].tolist()


def shape_text(mask: Array) -> str:
    _, _, height, width = box_of(mask)
    return f"{width} wide, {height} tall" if mask.any() else "nothing lit"


def gallery(*pictures: Picture, title: str = "", caption: str = "") -> Gallery:
    return Gallery(title, [("", pictures)], caption, exact=True)


def square(shown: Picture, caption: str = "") -> Picture:
    """With two characters a pixel. A character is twice as tall as wide, so one would make a wide block look tall."""
    return shown._replace(caption=caption, chars=_lines(_shades(shown, _RAMP).repeat(2, axis=1)))


def lit(shown: Picture, mask: Array, caption: str) -> Picture:
    """The image with its lit pixels marked."""
    pixels = np.where(mask[..., None], LIT, shown.pixels).astype(np.uint8)
    return Picture(shown.label, pixels, caption, _lines(np.where(mask, "#", _shades(shown, _UNLIT_RAMP))))


def true_block(image: ImageSet) -> Picture:
    mask = masks_of(image)[0]
    pixels = np.where(mask[..., None], BLOCK, (60, 60, 60)).astype(np.uint8)
    caption = f"{shape_text(mask)}: {CLASSES[image.labels[0]]}"
    return Picture("the true block", pixels, caption, _lines(np.where(mask, "##", ". ")))


def rule_at_work(dataset: Dataset, image: ImageSet, trial: Trial, zoom: int = 2) -> Gallery:
    """The image, its lit pixels with their box, and the true block."""
    assert trial.threshold is not None
    shown = represented(dataset, trial.pipeline, image)
    mask, predicted = shown.lit(trial.threshold)[0], CLASSES[predictions(dataset, trial, image)[0]]
    label = f"lit at {glossary.threshold_text(trial.threshold)}: says {predicted}"
    marked = lit(shown.picture(label), mask, shape_text(mask))
    # A blank line above and below makes their rows line up with those of the boxed picture.
    beside = (square(shown.picture(trial.pipeline.text)), true_block(image))
    plain, truth = (each._replace(chars=["", *each.chars, ""]) for each in beside)
    return gallery(plain, _boxed(marked, mask, zoom), truth)


def class_means(dataset: Dataset, steps: Pipeline | str) -> list[Picture]:
    """The mean training image of each label, on one scale."""
    train = dataset.evaluator.fitter.train
    values = represented(dataset, steps, train).values
    labels, counts = np.unique(train.labels, return_counts=True)
    means = np.array([values[train.labels == label].mean(axis=0) for label in labels])
    shown = Represented(means, ValueRange(float(means.min()), float(means.max())))
    return [square(shown.picture(f"mean of {counts[row]:,} {CLASSES[label]}", row)) for row, label in enumerate(labels)]


def before_and_after(image: ImageSet, call: Call, made: list[ImageSet]) -> Gallery:
    """The image and the copies that were made of it, each with its true label."""
    # One scale for all, so that a change of brightness shows; stretched, so that the block does.
    versions = np.concatenate([each.pixels() for each in (image, *made)])
    shown = Represented(versions, ValueRange(float(versions.min()), float(versions.max())))
    drawn = [
        square(shown.picture(f"after {call}" if row else "before", row), true_block(each).caption)
        for row, each in enumerate((image, *made))
    ]
    return gallery(*drawn, title=f"{call}: {glossary.meaning('transform', str(call))}")


def _boxed(marked: Picture, mask: Array, zoom: int) -> Picture:
    """With a line round the box of the lit pixels."""
    pixels = marked.pixels.repeat(zoom, 0).repeat(zoom, 1)
    cells = np.pad(np.where(mask.repeat(2, axis=1), "#", np.tile([".", " "], mask.shape[1])), 1, constant_values=" ")
    if mask.any():
        top, left, height, width = box_of(mask)
        first_row, last_row = max(0, top * zoom - 1), min(len(pixels) - 1, (top + height) * zoom)
        first_column, last_column = max(0, left * zoom - 1), min(pixels.shape[1] - 1, (left + width) * zoom)
        pixels[[first_row, last_row], first_column : last_column + 1] = BOX
        pixels[first_row : last_row + 1, [first_column, last_column]] = BOX

        rows, columns = [top, top + height + 1], [2 * left, 2 * (left + width) + 1]
        cells[rows, columns[0] : columns[1]] = "-"
        cells[rows[0] : rows[1], columns] = "|"
        cells[np.ix_(rows, columns)] = "+"
    return marked._replace(pixels=pixels, chars=_lines(cells))


def _shades(shown: Picture, ramp: str) -> Array:
    return np.array(list(ramp))[shown.pixels[..., 0].astype(int) * len(ramp) // 256]


def _lines(cells: Array) -> list[str]:
    return ["".join(line) for line in cells.tolist()]
