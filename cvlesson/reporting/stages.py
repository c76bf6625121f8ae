"""One image at each stage of a pipeline, with what the stages learned; under each transform; and as numbers."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Fitter
from cvlesson.ops.apply import Stage, least_side
from cvlesson.ops.augmentation import Setup, is_random, transformed
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.render.blocks import Block, Chart, Gallery, Picture, Table
from cvlesson.reporting import wording
from cvlesson.reporting.evidence import picture
from cvlesson.reporting.wording import Part
from cvlesson.utils import imaging
from cvlesson.utils.arrays import SPLIT_NAMES, Array, Images, Row, flat
from cvlesson.utils.errors import InputError, Note
from cvlesson.utils.pca import Projection, Sample
from cvlesson.utils.value_range import STANDARD, ValueRange

EIGENIMAGES = 5  # as many of the lesson's as fit 80 columns
MOST_EXACT_SIDE = 16  # larger means and eigenimages would fill a terminal
MOST_EIGENVALUES = 256  # on a chart
HISTOGRAM_BINS = 64
PREVIEWS = 3  # of a random transform
WINDOW = 12  # pixels a side whose values are printed: as many as fit 80 columns
_NEGLIGIBLE = 1e-7  # of the largest eigenvalue: what rounding in float32 leaves of a zero


class Passage(NamedTuple):
    """A batch of one image, before and after a stage."""

    stage: Stage
    before: Images
    after: Images

    @property
    def projection(self) -> Projection | None:
        """What the stage learned from whole images, which can be drawn."""
        return self.stage.projection if self.before.ndim == 4 else None

    def rebuilt(self, label: str, count: int) -> Picture:
        """The stage's input from its leading components, on the input's scale."""
        assert self.projection and self.projection.axes is not None
        leading, scale = Projection(self.projection.mean, axes=self.projection.axes[:, :count]), self.stage.value_range
        image = leading.rebuild(leading(self.before)).reshape(self.before.shape[1:])
        return picture(label, image, _symmetric(self.before) if scale.black < 0 and scale != STANDARD else scale)


def stages(fitter: Fitter, image: ImageSet, pipeline: Pipeline, title: str = "") -> list[Block]:
    """The original and each stage; then Otsu's histogram, the mean image and the eigenimages, where they are used."""
    recipe = fitter.recipe(pipeline)
    original, passages = _walk(recipe, image)
    blocks: list[Block] = [Gallery(title, [("", [original, *map(_picture, passages)])], exact=True)]
    blocks += [_otsu_histogram(each) for each in passages if each.stage.call.name == "otsu"]
    fitted = [(each, each.projection) for each in passages if each.projection]
    for (stage, before, _), projection in fitted[:1]:
        mean = picture("", projection.mean.reshape(before.shape[1:]), stage.value_range)
        blocks.append(_in_terminal(Gallery(f"The mean training image, which {stage.call} subtracts", [("", [mean])])))
    for each, projection in fitted:
        if projection.axes is not None:
            earlier = recipe.stages[: next(n for n, stage in enumerate(recipe.stages) if stage is each.stage)]
            # A saved recipe keeps its eigenimages, but not the images that they came from.
            train = None if pipeline.fitted else Sample(fitter.preprocessed(Pipeline.of([s.call for s in earlier])))
            name = str(each.stage.call)
            blocks += [] if train is None else [_spectrum(name, projection.axes.shape[1], train)]
            blocks.append(_in_terminal(_eigenimages(name, projection, each.before.shape[1:], train)))
            blocks.append(_rebuilt(each, projection.axes.shape[1]))
    return blocks


def _walk(recipe: Recipe, image: ImageSet) -> tuple[Picture, list[Passage]]:
    """A picture of the original, and its way through the recipe."""
    edited = recipe.steps_only.lazily(image)
    values = image.image(0, recipe.resize and least_side(recipe.resize))[None]
    original = picture("original", values[0], image.value_range)._replace(caption="{}x{}".format(*image.median_size))
    passages = []
    for edit in edited.edits[len(image.edits) :]:
        before, values = values, edit.apply(values, image.digests)
        if isinstance(edit.apply, Stage):
            passages.append(Passage(edit.apply, before, values))
    return original, passages


def _otsu_histogram(passage: Passage) -> Chart:
    """The threshold is read off the step's own result: it is the brightest value that became background."""
    grey = imaging.luma(passage.before).ravel().astype(float)
    is_whole = passage.before.dtype == np.uint8 or np.array_equal(passage.before, np.rint(passage.before))
    grey = np.rint(grey) if is_whole else grey
    is_above = passage.after.ravel() > 0
    threshold = grey[~is_above].max()
    width = np.ptp(grey) / (HISTOGRAM_BINS - 2) or 1.0
    width = math.ceil(width) if is_whole else width
    # Bins are laid out from the threshold, so that it falls between two of them.
    bins = np.ceil((grey - threshold) / width).astype(int)
    first, last = int(bins.min()), max(1, int(bins.max()))
    counts = np.bincount(bins - first, minlength=last - first + 1)
    caption = f"The line best separates dark pixels from bright. {is_above.mean():.0%} lie above it, and turn white."
    edges = threshold + width * np.arange(first - 1, last + 1)
    title = f"Otsu's threshold, {threshold:.4g}, on the histogram of its input"
    return Chart("histogram", title, "pixels", (), counts.tolist(), [1 - first], caption, edges.tolist(), "pixel value")


def _variance_shares(sample: Sample) -> Array:
    """The eigenvalues that are not zero, as shares of their sum."""
    variances = sample.spectrum.variances
    rank = max(1, int((variances > variances[0] * _NEGLIGIBLE).sum()))
    return variances[:rank] / (variances.sum() or 1)


def _spectrum(name: str, count: int, train: Sample) -> Chart:
    shares = _variance_shares(train)
    held = f"The {count:,} components of {name} hold {shares[:count].sum():.0%} of the variance"
    caption = f"{held} of {len(train.values):,} training images."
    return Chart("log-curve", "Eigenvalues", "share of variance", (), shares[:MOST_EIGENVALUES].tolist(), (), caption)


def _eigenimages(name: str, projection: Projection, shape: tuple[int, ...], train: Sample | None) -> Gallery:
    """Mid-grey is zero, so that both signs show."""
    assert projection.axes is not None
    labels = [str(n + 1) for n in range(min(EIGENIMAGES, projection.axes.shape[1]))]
    caption = "Eigenimages are the patterns in which the training images differ most."
    if train is not None:
        shares = [f"{share:.1%}" for share in _variance_shares(train)[: len(labels)]]
        labels = [f"{n}: {share}" for n, share in enumerate(shares, 1)]
        caption += f" Their eigenvalues, the shares of the variance that they hold, begin {', '.join(shares[:4])}."
    if projection.scale is not None:
        caption += " Whitening divides each component by the root of its eigenvalue, so that all count alike."
    pictures = [_signed(label, projection.axes[:, n].reshape(shape)) for n, label in enumerate(labels)]
    return Gallery(f"The leading eigenimages of {name}", [("", pictures)], caption)


def _rebuilt(passage: Passage, most: int) -> Gallery:
    counts = sorted({min(most, count) for count in (1, 4, 16, most)})
    pictures = [passage.rebuilt(f"from {count}", count) for count in counts]
    return Gallery("Rebuilt from the leading components, as PCA keeps them", [("", pictures)])


def _picture(passage: Passage) -> Picture:
    stage, before, after = passage
    name, projection = str(stage.call), passage.projection
    if after.ndim == 4:
        size = f"{after.shape[2]}x{after.shape[1]}" if after.shape[1:3] != before.shape[1:3] else ""
        if projection and stage.output_range != STANDARD:
            return _signed(name, after[0])._replace(caption="grey is 0")
        known_range = stage.output_range if stage.call.operation.is_built_in else None
        return picture(name, after[0], known_range)._replace(caption=size)
    if projection is None or projection.axes is None:
        side = math.isqrt(after.size - 1) + 1
        grid = np.pad(after[0], (0, -after.size % side), "minimum").reshape(-1, side, 1)
        return picture(name, grid, None)._replace(caption=f"{after.size:,} values")
    if projection.scale is None:
        return passage.rebuilt(name, after.size)._replace(caption="rebuilt")
    # Undoing the scaling would draw the same picture as PCA. Left in, it shows what whitening does.
    whitened = (flat(after) @ projection.axes.T).reshape(before.shape[1:])
    return _signed(name, whitened)._replace(caption="equal weights")


def _in_terminal(gallery: Gallery) -> Gallery:

    _, pictures = gallery.strips[0]
    is_small = max(pictures[0].pixels.shape[:2]) <= MOST_EXACT_SIDE
    return gallery._replace(exact=is_small, sketch=not is_small)


def _signed(label: str, image: Array) -> Picture:
    return picture(label, image, _symmetric(image))


def _symmetric(values: Array) -> ValueRange:
    extent = float(np.abs(values).max()) or 1.0
    return ValueRange(-extent, extent)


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
        blocks += stages(fitter, one, pipeline, pipeline.text if len(pipelines) > 1 else "")
    entering = fitter.entering(pipelines[0], one) if pipelines[0].calls else one
    for call in dict.fromkeys(each.call for setup in setups for each in setup.augmentations):
        copies = range(PREVIEWS if is_random(call) else 1)
        previews = [transformed(call, entering, dataset.seed, copy).image(0) for copy in copies]
        pictures = [picture(str(call), preview, one.value_range) for preview in previews]
        blocks.append(Gallery("", [("", pictures)], exact=True))
    if values:
        blocks += _value_tables("raw", one.image(0))
        for pipeline in pipelines:
            if pipeline.calls:
                blocks += _value_tables(pipeline.text, _walk(fitter.recipe(pipeline), one)[1][-1].after[0])
    return Part("image", blocks, notes=notes + wording.resize_notes(dataset, pipelines))


def _within_reach(pipelines: Sequence[Pipeline], training_images: int) -> tuple[Sequence[Pipeline], list[Note]]:
    """A lone image is still drawn as far as the first step that has to learn from many."""
    if training_images > 1 or not any(each.learns and not each.fitted for each in pipelines):
        return pipelines, []
    cut = [
        each if each.fitted else Pipeline.of(list(takewhile(lambda call: not call.operation.is_fitted, each.calls)))
        for each in pipelines
    ]
    text = "The pictures stop at the first step that learns from many images. Give --data a folder, or give --recipe."
    return cut, [Note("warning", "one-image", text)]


def _value_tables(name: str, values: Array) -> list[Table]:
    """A table for each channel. Of a large image it holds the middle, and of a long row of features the start."""
    count = f"{values.size:,} numbers"
    if values.ndim != 3:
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
    digits = "z.0f" if np.abs(numbers).max() >= 10 else "z.1f" if numbers.min() < 0 else "z.2f"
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
