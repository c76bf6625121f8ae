"""A close look at a few images: what a representation, a probe or a transform does to them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.lesson import blocks
from cvlesson.lesson.presets import moved_masks
from cvlesson.ops.augmentation import transformed
from cvlesson.ops.parsing import parse_call, parse_pipelines
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Picture
from cvlesson.report.evidence import picture
from cvlesson.selection import candidates
from cvlesson.utils import imaging
from cvlesson.utils.arrays import TRAIN, Array
from cvlesson.utils.value_range import BYTE, ValueRange

MOST_INSPECTED = 1000  # training images: plenty to pick examples from


class Represented(NamedTuple):
    """Images after a representation."""

    values: Array  # N×H×W×1
    value_range: ValueRange

    def picture(self, label: str, row: int = 0) -> Picture:
        return picture(label, self.values[row], self.value_range)

    def lit(self, threshold: float) -> Array:
        """N×H×W: which pixels the threshold rule lights."""
        return self.values[..., 0] >= threshold


def pipeline(text: str) -> Pipeline:
    return parse_pipelines(text)[0]


def probe(text: str) -> Call:
    return parse_call("probe", text)


def transform(text: str) -> Call:
    return parse_call("transform", text)


def image_at(dataset: Dataset, index: int) -> ImageSet:
    return dataset.images.take(np.array([index]))


def masks_of(images: ImageSet) -> Array:
    """N×H×W: the true blocks."""
    return blocks.masks_of(images)[..., 0]


def dark_to_bright(dataset: Dataset, count: int) -> ImageSet:
    """Training images spread over the range of light. They come from the half whose blocks are easiest to see."""
    train = first_training_images(dataset)
    norm, masks = represented(dataset, pipeline("norm"), train).values[..., 0], masks_of(train)
    clarity = (norm * masks).sum(axis=(1, 2)) / np.sqrt(masks.sum(axis=(1, 2)))
    clear = clarity.argsort()[len(clarity) // 2 :]
    by_light = clear[train.pixels()[clear].mean(axis=(1, 2, 3)).argsort()]
    return train.take(by_light[np.linspace(0, len(clear) - 1, count).round().astype(int)])


def first_training_images(dataset: Dataset) -> ImageSet:
    return dataset.images.take(dataset.split.rows(TRAIN)[:MOST_INSPECTED])


def represented(dataset: Dataset, steps: Pipeline, images: ImageSet) -> Represented:
    recipe = dataset.evaluator.fitter.recipe(steps)
    return Represented(recipe.transform(images.pixels(), BYTE), recipe.output_range)


def tuned(dataset: Dataset, steps: Pipeline, call: Call) -> Trial:
    """The probe with the threshold that validation chooses, if it has one to choose."""
    return candidates.tuned(dataset, [steps], [call])


def threshold_of(trial: Trial) -> float:
    assert trial.threshold is not None
    return trial.threshold


def predictions(dataset: Dataset, trial: Trial, images: ImageSet) -> Array:
    return dataset.evaluator.fitter.scores(trial, images).argmax(axis=1)


def copies(dataset: Dataset, call: Call, images: ImageSet, copy: int = 0) -> ImageSet:
    """Transformed copies, with the blocks and the labels that they really have."""
    boxes = imaging.boxes(moved_masks(call, images, dataset.seed, copy))
    return replace(transformed(call, images, dataset.seed, copy).loaded(), boxes=boxes, labels=blocks.label_of(boxes))
