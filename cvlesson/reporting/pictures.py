"""What images look like at each step, under each transform and as numbers, and the structure of the training set."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset
from cvlesson.features.extractor import cached_pixels
from cvlesson.ops.augmentation import Setup, is_random, transformed
from cvlesson.ops.recipe import Pipeline
from cvlesson.render.blocks import Block, Gallery, Table
from cvlesson.reporting import stages, wording
from cvlesson.reporting.evidence import picture, shrunk
from cvlesson.reporting.wording import Part
from cvlesson.utils.arrays import SPLIT_NAMES, Array, Indices, Row
from cvlesson.utils.errors import InputError, Note
from cvlesson.utils.pca import Projection, Sample
from cvlesson.utils.value_range import ValueRange

PREVIEWS = 3  # of a random transform
WINDOW = 12  # pixels a side whose values are printed: as many as fit 80 columns
EXAMPLES, MOST_CLASSES = 3, 40
DECOMPOSED = 1000  # training images; the figures need no more


def show_image(
    dataset: Dataset, index: int, pipelines: Sequence[Pipeline], setups: Sequence[Setup], *, values: bool = False
) -> Part:
    images, fitter = dataset.images, dataset.evaluator.fitter
    if not 0 <= index < len(images):
        raise InputError(f"there is no image {index}", f"give an index from 0 to {len(images) - 1}")
    one = images.take(np.array([index]))
    pipelines, notes = _within_reach(pipelines, len(fitter.train))
    blocks: list[Block] = [Table("image", f"Image {index}", [_row(one)], headers={"part": "split"})]
    for pipeline in pipelines:
        blocks += stages.stages(fitter, one, pipeline, pipeline.text if len(pipelines) > 1 else "")
    entering = fitter.entering(pipelines[0], one) if pipelines[0].calls else one
    for call in dict.fromkeys(each.call for setup in setups for each in setup.augmentations):
        copies = range(PREVIEWS if is_random(call) else 1)
        previews = [transformed(call, entering, dataset.seed, copy).image(0) for copy in copies]
        pictures = [shrunk(picture(str(call), preview, one.value_range)) for preview in previews]
        blocks.append(Gallery("", [("", pictures)], exact=True))
    if values:
        blocks += _value_tables("raw", one.image(0))
        for pipeline in pipelines:
            if pipeline.calls:
                blocks += _value_tables(pipeline.text, stages.walk(fitter.recipe(pipeline), one)[1][-1].after[0])
    return Part("image", blocks, notes=notes + wording.resize_notes(dataset, pipelines))


def _within_reach(pipelines: Sequence[Pipeline], training_images: int) -> tuple[Sequence[Pipeline], list[Note]]:
    """A lone image is still drawn as far as the first step that has to learn from many."""
    if training_images > 1 or not any(each.learns and not each.fitted for each in pipelines):
        return pipelines, []
    cut = [
        each if each.fitted else Pipeline.of(list(takewhile(lambda call: not call.operation.is_fitted, each.calls)))
        for each in pipelines
    ]
    text = (
        "The pictures stop before the first step that learns from training images, since there is only one. "
        "Give --data a folder of images, or give --recipe."
    )
    return cut, [Note("warning", "one-image", text)]


def _value_tables(name: str, values: Array) -> list[Table]:
    """A table for each channel. Of a large image it holds the middle, and of a long row of features the start."""
    is_image = values.ndim == 3
    count = f"{values.size:,} numbers"
    if not is_image:
        kept = values[: WINDOW**2].tolist()
        lines = {start: dict(enumerate(kept[start : start + WINDOW])) for start in range(0, len(kept), WINDOW)}
        return [_table(name, None, f"{name}: {count}" + f", the first {len(kept)}" * (len(kept) < values.size), lines)]
    top, left = (max(0, (side - WINDOW) // 2) for side in values.shape[:2])
    window = values[top : top + WINDOW, left : left + WINDOW]
    part = f"; the middle {window.shape[1]}x{window.shape[0]} pixels" if window.size < values.size else ""
    tables = []
    for number, channel in enumerate(("red", "green", "blue") if values.shape[2] == 3 else ("grey",)):
        lines = {row: dict(enumerate(line, left)) for row, line in enumerate(window[..., number].tolist(), top)}
        tables.append(_table(name, channel, f"{name}, {channel}: {count} in all{part}", lines))
    return tables


def _table(name: str, channel: str | None, title: str, lines: dict[int, dict[int, float]]) -> Table:
    numbers = np.array([value for line in lines.values() for value in line.values()], float)
    digits = "z.1f" if numbers.min() < 0 else "z.2f"
    if np.abs(numbers).max() >= 10:
        digits = "z.0f"
    brief: list[Row] = [{"row": row} | {str(n): value for n, value in line.items()} for row, line in lines.items()]
    rows: list[Row] = [{"repr": name, "channel": channel, **row} for row in brief]
    return Table("pixel_values", title, rows, formats=dict.fromkeys(brief[0], digits), brief=brief)


def _row(one: ImageSet) -> Row:
    assert one.splits is not None
    label = int(one.labels[0])
    row: Row = {"id": one.ids.tolist()[0], "label": None, "label_index": None, "part": None}
    if one.classes:
        row |= {"label": one.classes[label], "label_index": label, "part": SPLIT_NAMES[one.splits[0]]}
    row["values"] = int(one.shapes.prod()) * one.channels
    if one.boxes is not None:
        row |= dict(zip(("top", "left", "height", "width"), one.boxes[0].tolist(), strict=True))
    return row


def pipeline_steps(dataset: Dataset, pipeline: Pipeline) -> list[Block]:
    fitter = dataset.evaluator.fitter
    recipe, train = fitter.recipe(pipeline), fitter.train
    strips = [
        (train.classes[train.labels[row]], stages.strip(*stages.walk(recipe, train.take(np.array([row])))))
        for row in _examples(train)
    ]
    return [Gallery(f"Before and after each step of {pipeline.text}", strips)]


def structure(dataset: Dataset) -> Part:
    """Class means, the eigenvalue spectrum, eigenimages, and images rebuilt from a few of them."""
    fitter = dataset.evaluator.fitter
    train = fitter.train.take(splitting.sample(fitter.train, DECOMPOSED, dataset.seed))
    pixels = cached_pixels(fitter.entering(Pipeline.of(()), train))
    present = np.unique(train.labels)[:MOST_CLASSES]
    means = np.array([pixels[train.labels == label].mean(axis=0, dtype=float) for label in present])
    stretch = ValueRange(float(means.min()), float(means.max()))
    class_means = [picture(train.classes[label], mean, stretch) for label, mean in zip(present, means, strict=True)]

    sample = Sample(pixels)
    shares = stages.variance_shares(sample)
    count = min(len(shares), int(np.searchsorted(np.cumsum(shares), 0.95)) + 1)  # that hold 95% of the variance
    projection = Projection(sample.mean, axes=sample.spectrum.axes[:, :count])
    examples = [(train.classes[train.labels[row]], pixels[row]) for row in _examples(train)]
    blocks: list[Block] = [
        Gallery("Class means", [("", class_means)], "Stretched together to the full range."),
        stages.spectrum(f"pca:{count}", count, sample),
        stages.eigenimages(f"pca:{count}", projection, pixels.shape[1:], sample),
        stages.rebuilt(projection, examples, train.value_range),
    ]
    return Part("structure", blocks)


def _examples(train: ImageSet) -> Indices:
    """The first image of each of the first classes."""
    return np.unique(train.labels, return_index=True)[1][:EXAMPLES]
