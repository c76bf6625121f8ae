"""The page's exercises. Their numbers come from the run's own images, so another seed gives other answers."""

from typing import NamedTuple

import numpy as np

from cvlesson.evaluation.dataset import Dataset
from cvlesson.lesson import glossary, inspection
from cvlesson.lesson.blocks import CLASSES, masks_of
from cvlesson.utils.arrays import TEST, Array


class Exercise(NamedTuple):
    question: str
    answer: float
    tolerance: float  # what rounding along the way may cost
    solution: str
    image: Array | None = None  # shown as a table of its pixel values


def exercises(dataset: Dataset) -> list[Exercise]:
    pair = inspection.dark_to_bright(dataset, 2)
    dark, bright = pair.pixels().astype(float)
    raw, norm = (inspection.chosen_threshold(dataset, name) for name in ("raw", "norm"))
    return [
        _baseline(dataset),
        _box(bright, raw),
        _normalized(dark),
        _brightened(bright),
        _threshold_in_raw(dark, norm),
        _turned(masks_of(pair)[0]),
    ]


def _baseline(dataset: Dataset) -> Exercise:
    tall, wide = np.bincount(dataset.images.labels[dataset.split.rows(TEST)], minlength=len(CLASSES)).tolist()
    answer = max(tall, wide) / (tall + wide)
    return Exercise(
        f"Of the test images, {tall:,} are tall and {wide:,} are wide. What is the best accuracy, from 0 to 1, of a "
        "program that never looks at the image? Give two decimals.",
        answer,
        0.0051,
        f"It always gives the commoner label: {max(tall, wide):,} / {tall + wide:,} = {answer:.4f}.",
    )


def _box(image: Array, threshold: float) -> Exercise:
    lit = image[..., 0] >= threshold
    _, left, _, width = inspection.box_of(lit)
    solution = f"The lit pixels run from column {left} to column {left + width - 1}, so the box is {width} wide."
    return Exercise(
        f"Be the threshold rule: light the pixels of {glossary.threshold_text(threshold)} or more. How many columns "
        "wide is their box?",
        width,
        0,
        solution if width else "No pixel is that bright, so there is no box: its width is 0.",
        image,
    )


def _normalized(image: Array) -> Exercise:
    value, mean, deviation = image.max(), round(image.mean(), 1), round(image.std(), 1)
    answer = (value - mean) / deviation
    return Exercise(
        f"A dark image has mean {mean} and standard deviation {deviation}. Its brightest pixel is {value:.0f}. What "
        "does norm make of that pixel? Give one decimal.",
        answer,
        0.051,
        f"({value:.0f} − {mean}) / {deviation} = {answer:.2f}.",
    )


def _brightened(image: Array) -> Exercise:
    answer = round((image.max() - image.mean()) / image.std(), 2)
    return Exercise(
        f"In another image, norm turns a pixel of {image.max():.0f} into {answer:.2f}. Now add 25 to every pixel of "
        "that image, and apply norm again. What does the same pixel become?",
        answer,
        0.051,
        f"Still {answer:.2f}. The mean rises by 25 too, and the spread does not change, so norm takes the extra light "
        "away again.",
    )


def _threshold_in_raw(image: Array, threshold: float) -> Exercise:
    mean, deviation = round(image.mean(), 1), round(image.std(), 1)
    answer = mean + threshold * deviation
    return Exercise(
        f"Validation chose the threshold {threshold:.2f} for norm. In the dark image, with mean {mean} and standard "
        f"deviation {deviation}, which raw pixel value is that? Give a whole number.",
        answer,
        1,
        f"{mean} + {threshold:.2f} × {deviation} = {answer:.1f}. In a brighter image the same {threshold:.2f} stands "
        "for a higher pixel value, which is why one threshold can suit them all.",
    )


def _turned(mask: Array) -> Exercise:
    _, _, height, width = inspection.box_of(mask)
    return Exercise(
        f"A block is {width} pixels wide and {height} tall. Its image is mirrored left to right, and then turned a "
        "quarter. How many pixels wide is the block now?",
        height,
        0,
        f"The mirror changes neither side. The turn swaps them, so the block is {height} wide and {width} tall, and "
        "its label has changed.",
    )
