"""One image at each stage of a pipeline, with what the stages chose or learned."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.fitting import Fitter
from cvlesson.ops.apply import Stage, least_side
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.render.blocks import Block, Chart, Gallery, Picture
from cvlesson.reporting.evidence import picture, shrunk
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Images, flat
from cvlesson.utils.pca import Projection, Sample
from cvlesson.utils.value_range import STANDARD, ValueRange

EIGENIMAGES = 5  # as many of the lesson's as fit 80 columns
MOST_EXACT_SIDE = 16  # larger means and eigenimages are only sketched in a terminal, which they would fill
MOST_EIGENVALUES = 256  # on a chart
HISTOGRAM_BINS = 64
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

    @property
    def input_range(self) -> ValueRange:
        """The scale that the stage's input is drawn on."""
        value_range = self.stage.value_range
        return _symmetric(self.before) if value_range.black < 0 and value_range != STANDARD else value_range


def stages(fitter: Fitter, image: ImageSet, pipeline: Pipeline, title: str = "") -> list[Block]:
    """The original and each stage; then Otsu's histogram, the mean image and the eigenimages, where they are used."""
    recipe = fitter.recipe(pipeline)
    original, passages = walk(recipe, image)
    blocks: list[Block] = [Gallery(title, [("", strip(original, passages))], exact=True)]
    blocks += [_otsu_histogram(each) for each in passages if each.stage.call.name == "otsu"]
    fitted = [(each, each.projection) for each in passages if each.projection]
    for (stage, before, _), projection in fitted[:1]:
        mean = shrunk(picture("", projection.mean.reshape(before.shape[1:]), stage.value_range))
        blocks.append(_in_terminal(Gallery(f"The mean training image, which {stage.call} subtracts", [("", [mean])])))
    for each, projection in fitted:
        if projection.axes is not None:
            earlier = recipe.stages[: next(n for n, stage in enumerate(recipe.stages) if stage is each.stage)]
            # A saved recipe keeps its eigenimages, but not the images that they came from.
            train = None if pipeline.fitted else Sample(fitter.preprocessed(Pipeline.of([s.call for s in earlier])))
            name = str(each.stage.call)
            blocks += [] if train is None else [spectrum(name, projection.axes.shape[1], train)]
            blocks.append(_in_terminal(eigenimages(name, projection, each.before.shape[1:], train)))
            blocks.append(rebuilt(projection, [("", each.before[0])], each.input_range))
    return blocks


def walk(recipe: Recipe, image: ImageSet) -> tuple[Picture, list[Passage]]:
    """A picture of the original, and its way through the recipe."""
    edited = recipe.steps_only.lazily(image)
    values = image.image(0, recipe.resize and least_side(recipe.resize))[None]
    original = shrunk(picture("original", values[0], image.value_range))._replace(
        caption="{}x{}".format(*image.median_size)
    )
    passages = []
    for edit in edited.edits[len(image.edits) :]:
        before, values = values, edit.apply(values, image.digests)
        if isinstance(edit.apply, Stage):
            passages.append(Passage(edit.apply, before, values))
    return original, passages


def strip(original: Picture, passages: list[Passage]) -> list[Picture]:
    return [original, *(shrunk(_picture(passage)) for passage in passages)]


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
    caption = (
        "The line is the cut that best separates the dark pixels from the bright. "
        f"{is_above.mean():.0%} lie above it, and turn white."
    )
    edges = threshold + width * np.arange(first - 1, last + 1)
    title = f"Otsu's threshold, {threshold:.4g}, on the histogram of its input"
    return Chart("histogram", title, "pixels", (), counts.tolist(), [1 - first], caption, edges.tolist(), "pixel value")


def variance_shares(sample: Sample) -> Array:
    """The eigenvalues that are not zero, as shares of their sum."""
    variances = sample.spectrum.variances
    rank = max(1, int((variances > variances[0] * _NEGLIGIBLE).sum()))
    return variances[:rank] / (variances.sum() or 1)


def spectrum(name: str, count: int, train: Sample) -> Chart:
    shares = variance_shares(train)
    held = f"The {count:,} components of {name} hold {shares[:count].sum():.0%} of the variance"
    caption = f"{held} of {len(train.values):,} training images."
    return Chart("log-curve", "Eigenvalues", "share of variance", (), shares[:MOST_EIGENVALUES].tolist(), (), caption)


def eigenimages(name: str, projection: Projection, shape: tuple[int, ...], train: Sample | None) -> Gallery:
    """Mid-grey is zero, so that both signs show."""
    assert projection.axes is not None
    labels = [str(n + 1) for n in range(min(EIGENIMAGES, projection.axes.shape[1]))]
    caption = "Eigenimages are the patterns in which the training images differ most."
    if train is not None:
        shares = [f"{share:.1%}" for share in variance_shares(train)[: len(labels)]]
        labels = [f"{n}: {share}" for n, share in enumerate(shares, 1)]
        caption += f" Their eigenvalues, the shares of the variance that they hold, begin {', '.join(shares[:4])}."
    if projection.scale is not None:
        caption += (
            " Whitening divides each component by the root of its eigenvalue, so that faint patterns count as much as "
            "strong ones."
        )
    pictures = [shrunk(_signed(label, projection.axes[:, n].reshape(shape))) for n, label in enumerate(labels)]
    return Gallery(f"The leading eigenimages of {name}", [("", pictures)], caption)


def rebuilt(projection: Projection, images: Sequence[tuple[str, Array]], value_range: ValueRange) -> Gallery:
    """Each named image from 1, 4, 16 and all of the projection's components."""
    assert projection.axes is not None
    most = projection.axes.shape[1]
    counts = sorted({min(most, count) for count in (1, 4, 16, most)})
    strips = [
        (name, [shrunk(picture(f"from {n}", _from_leading(projection, image, n), value_range)) for n in counts])
        for name, image in images
    ]
    return Gallery("Rebuilt from the leading components, as PCA keeps them", strips)


def _from_leading(projection: Projection, image: Array, count: int) -> Array:
    assert projection.axes is not None
    leading = Projection(projection.mean, axes=projection.axes[:, :count])
    return leading.rebuild(leading(image[None])).reshape(image.shape)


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
        image = _from_leading(projection, before[0], after.size)
        return picture(name, image, passage.input_range)._replace(caption="rebuilt")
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
