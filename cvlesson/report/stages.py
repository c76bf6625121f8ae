"""One image at each stage of a pipeline, with what the stages chose or learned."""

import math
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.fitting import Fitter
from cvlesson.ops.apply import Stage, least_side
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.render.blocks import Block, Chart, Gallery, Picture
from cvlesson.report.evidence import picture, shrunk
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
    def has_components(self) -> bool:
        """Whether the stage projects whole images onto eigenimages."""
        projection = self.stage.projection
        return projection is not None and projection.axes is not None and self.before.ndim == 4


def stages(fitter: Fitter, image: ImageSet, pipeline: Pipeline, title: str = "") -> list[Block]:
    """The original and each stage; then Otsu's histogram, the mean image and the eigenimages, where they are used."""
    recipe = fitter.recipe(pipeline)
    original, passages = walk(recipe, image)
    blocks: list[Block] = [Gallery(title, [("", strip(original, passages))], exact=True)]
    blocks += [otsu_histogram(each) for each in passages if each.stage.call.name == "otsu"]
    fitted = [each for each in passages if each.stage.projection and each.before.ndim == 4]
    if fitted:
        blocks.append(_mean_image(fitted[0]))
    for each in fitted:
        if each.has_components:
            earlier = recipe.stages[: next(n for n, stage in enumerate(recipe.stages) if stage is each.stage)]
            # A saved recipe keeps its eigenimages, but not the images that they came from.
            train = None if pipeline.fitted else fitter.preprocessed(Pipeline.of([stage.call for stage in earlier]))
            blocks += _components(each, None if train is None else Sample(train))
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
    return [original, *(shrunk(shown) for passage in passages for shown in _pictures(passage))]


def otsu_histogram(passage: Passage) -> Chart:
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


def eigenvalues(shares: Array, caption: str) -> Chart:
    return Chart("log-curve", "Eigenvalues", "share of variance", (), shares[:MOST_EIGENVALUES].tolist(), (), caption)


def eigenimages(axes: Array, shape: tuple[int, ...], shares: Array | None) -> list[Picture]:
    """Mid-grey is zero, so that both signs show."""
    count = min(EIGENIMAGES, axes.shape[1] if shares is None else min(axes.shape[1], len(shares)))
    labels = [f"{n + 1}" if shares is None else f"{n + 1}: {shares[n]:.1%}" for n in range(count)]
    return [_signed(label, axes[:, n].reshape(shape)) for n, label in enumerate(labels)]


def rebuilt(projection: Projection, image: Images, count: int) -> Array:
    """The image from its first `count` components alone."""
    assert projection.axes is not None
    leading = Projection(projection.mean, axes=projection.axes[:, :count])
    return leading.rebuild(leading(image)).reshape(image.shape[1:])


def _pictures(passage: Passage) -> list[Picture]:
    stage, before, after = passage
    name, projection = str(stage.call), stage.projection
    if after.ndim == 4:
        size = f"{after.shape[2]}x{after.shape[1]}" if after.shape[1:3] != before.shape[1:3] else ""
        if projection and stage.output_range != STANDARD:
            return [_signed(name, after[0])._replace(caption="grey is 0")]
        known_range = stage.output_range if stage.call.operation.is_built_in else None
        return [picture(name, after[0], known_range)._replace(caption=size)]
    if not passage.has_components:
        side = math.isqrt(after.size - 1) + 1
        grid = np.pad(after[0], (0, -after.size % side), "minimum").reshape(-1, side, 1)
        return [picture(name, grid, None)._replace(caption=f"{after.size:,} values")]
    assert projection is not None and projection.axes is not None
    if projection.scale is None:
        return [_like_input(name, rebuilt(projection, before, after.size), passage)._replace(caption="rebuilt")]
    # Undoing the scaling would draw the same picture as PCA. Left in, it shows what whitening does.
    whitened = (flat(after) @ projection.axes.T).reshape(before.shape[1:])
    return [_signed(name, whitened)._replace(caption="equal weights")]


def _mean_image(passage: Passage) -> Gallery:
    stage = passage.stage
    assert stage.projection is not None
    mean = picture("", stage.projection.mean.reshape(passage.before.shape[1:]), stage.value_range)
    return _learned(f"The mean training image, which {stage.call} subtracts", [mean])


def _components(passage: Passage, train: Sample | None) -> list[Block]:
    stage, before, _ = passage
    projection = stage.projection
    assert projection is not None and projection.axes is not None
    count, shares = projection.axes.shape[1], None
    caption = "Eigenimages are the patterns in which the training images differ most."
    blocks: list[Block] = []
    if train is not None:
        shares = variance_shares(train)
        held = f"The {count:,} components of {stage.call} hold {shares[:count].sum():.0%} of the variance"
        blocks.append(eigenvalues(shares, f"{held} of {len(train.values):,} training images."))
        first = ", ".join(f"{share:.1%}" for share in shares[: min(count, 4)])
        caption += f" Their eigenvalues, the shares of the variance that they hold, begin {first}."
    if projection.scale is not None:
        caption += (
            " Whitening divides each component by the root of its eigenvalue, so that faint patterns count as much as "
            "strong ones."
        )
    leading = eigenimages(projection.axes, before.shape[1:], shares)
    counts = sorted({min(count, each) for each in (1, 4, 16, count)})
    versions = [shrunk(_like_input(f"from {each}", rebuilt(projection, before, each), passage)) for each in counts]
    return [
        *blocks,
        _learned(f"The leading eigenimages of {stage.call}", leading, caption),
        Gallery("The image rebuilt from its leading components, as PCA keeps it", [("", versions)]),
    ]


def _learned(title: str, pictures: list[Picture], caption: str = "") -> Gallery:
    is_small = max(pictures[0].pixels.shape[:2]) <= MOST_EXACT_SIDE
    return Gallery(title, [("", [shrunk(each) for each in pictures])], caption, exact=is_small, sketch=not is_small)


def _like_input(label: str, image: Array, passage: Passage) -> Picture:
    """On the scale that the stage's input was drawn on."""
    value_range = passage.stage.value_range
    if value_range.black < 0 and value_range != STANDARD:
        value_range = _symmetric(passage.before)
    return picture(label, image, value_range)


def _signed(label: str, image: Array) -> Picture:
    return picture(label, image, _symmetric(image))


def _symmetric(values: Array) -> ValueRange:
    extent = float(np.abs(values).max()) or 1.0
    return ValueRange(-extent, extent)
