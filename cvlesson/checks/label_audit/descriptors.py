"""What the audit sees: a sample of the images, and several views of each, since any one is blind to something."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.data.splitting import folds, sample
from cvlesson.features.extractor import Extractor, extract
from cvlesson.features.handcrafted import COLOUR, HOG, soft_cells
from cvlesson.features.network.model import Model
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Floats, Indices, Size, flat
from cvlesson.utils.neighbours import nearest_rows
from cvlesson.utils.parallel import slices

SAMPLE_ROWS = 1200
SAMPLE_ROWS_WITH_NETWORK = 600  # its features cost more and need fewer images
ENOUGH_PER_CLASS = 24  # many classes get this many each, up to MAX_ROWS in all
MAX_ROWS = 5000  # the probe's memory grows with the square of this
MAX_SIDE = 128  # a little more than the network's input
FOLDS = 8
_SCENE_IMAGES = 8  # at most, on average: where colour is the label, a class must not become one scene


def working_sample(images: ImageSet, model: Model | None, seed: int) -> tuple[Indices, ImageSet]:
    """The rows of the sample, and its images at one size. The sample of a sample is itself."""
    present = np.unique(images.labels[images.labels >= 0])
    budget = SAMPLE_ROWS if model is None else SAMPLE_ROWS_WITH_NETWORK
    per_class = max(1, min(max(budget // len(present), ENOUGH_PER_CLASS), MAX_ROWS // len(present)))
    members = [np.flatnonzero(images.labels == label) for label in present]
    rows = np.sort(np.concatenate([own[sample(images.take(own), per_class, seed)] for own in members]))

    chosen = images.take(rows)
    size = chosen.median_size.within(MAX_SIDE)
    return rows, (chosen.resized(size) if (chosen.shapes != size[::-1]).any() else chosen).loaded()


def sample_folds(images: ImageSet, seed: int) -> Indices:
    """A fold for each image. A group stays in one, and so do ungrouped images that may show one scene.

    Shots of one scene in several folds would let every view tell the classes apart, which hides a swap.
    """
    groups = _scenes(images)
    if images.groups is not None:
        _, given, sizes = np.unique(images.groups, return_inverse=True, return_counts=True)
        groups = np.where(sizes[given] > 1, groups.max() + 1 + given, groups)
    return folds(replace(images, groups=groups), FOLDS, seed).astype(np.intp)


def _scenes(images: ImageSet) -> Indices:
    """Clusters within each class, of images closer in colour than most images are to any of another class."""
    from scipy.cluster.hierarchy import fcluster, linkage

    colours = extract(COLOUR._replace(cheap=True), images)
    members = [images.labels == label for label in np.unique(images.labels)]
    strangers = [colours[own] - colours[~own][nearest_rows(colours[~own], colours[own])[:, 0]] for own in members]
    limit = np.median(np.linalg.norm(np.concatenate(strangers), axis=1))
    scenes = np.zeros(len(images), np.intp)
    for own in members:
        count = max(fcluster(linkage(colours[own], "average"), limit, "distance").max(), 4, own.sum() // _SCENE_IMAGES)
        scenes[own] = scenes.max() + fcluster(linkage(colours[own], "ward"), count, "maxclust")
    return scenes


_SMALL = Size(32, 32)
_LAYOUT_CELLS, _FIGURE_CELLS = 8, 7
_FIGURE_WIDTH = 3.2  # of the grid that follows the figure, in standard deviations of its pixels' positions
_FAINT = 2 / 255  # detail below this is rounding, and must not dominate a logarithm
_ROWS_AT_ONCE = 600


def describe(images: ImageSet, model: Model | None) -> list[Floats]:
    """One matrix of features for each view."""
    cheap = [extractor._replace(cheap=True) for extractor in (HOG, COLOUR, LAYOUT, FIGURE, SPOTS)]
    chunks = []
    for rows in slices(len(images), _ROWS_AT_ONCE):
        # Loading runs the transform and the resize once, and not once for each view.
        full = images.take(rows).loaded()
        small = full.resized(_SMALL).loaded()
        views = [*(extract(extractor, small) for extractor in cheap), extract(TEXTURE, full)]
        chunks.append(views if model is None else [*views, imaging.unit_rows(extract(model.quick, full))])
    return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


def _layout(images: Floats) -> Floats:
    """A soft thumbnail, whatever the brightness and contrast."""
    cells = soft_cells(images.shape[1], _LAYOUT_CELLS).T
    return flat(imaging.standard_scores(imaging.separable(images, cells, cells)))


def _figure(images: Floats) -> Floats:
    """The shape of what stands out from the background, on a grid that follows its centre and size."""
    energy = np.square(imaging.gaussian(images, 5) - imaging.medians(images)).sum(axis=3)
    figure = np.maximum(energy - energy.mean(axis=(1, 2), keepdims=True), 0) + np.float32(1e-12)
    figure /= figure.sum(axis=(1, 2), keepdims=True)

    profiles = np.stack([figure.sum(axis=2), figure.sum(axis=1)])  # down and across: 2 x N x side
    positions = np.arange(images.shape[1], dtype=np.float32)
    offsets = positions - (profiles @ positions)[..., None]
    deviation = np.sqrt((profiles * offsets**2).sum(axis=(0, 2)) + 1)
    in_cells = offsets / deviation[:, None] * np.float32(_FIGURE_CELLS / _FIGURE_WIDTH)
    centres = np.arange(_FIGURE_CELLS, dtype=np.float32) - _FIGURE_CELLS // 2
    down, across = np.exp(np.maximum(-2 * (in_cells[..., None] - centres) ** 2, -20))
    return imaging.unit_rows(flat(np.sqrt(down.transpose(0, 2, 1) @ figure @ across)))


def _spots(images: Floats) -> Floats:
    """The strongest bright and dark spot of three sizes in each channel, wherever it lies."""
    blurs = [imaging.planes(imaging.gaussian(images, size)) for size in (3, 7, 15, 31)]
    bands = [flat(fine - wide) for fine, wide in pairwise(blurs)]
    peaks = np.stack([peak for band in bands for peak in (band.max(axis=1), band.min(axis=1))], axis=1)
    return np.log(np.abs(peaks) + 2 * _FAINT).reshape(len(images), -1)


def _texture(images: Floats) -> Floats:
    """The energy of fine detail in four directions and at three scales, wherever it lies."""
    grey, energies = imaging.luma(images), []
    for _ in range(3):
        padded = grey if min(grey.shape[1:3]) > 2 else np.pad(grey, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
        height, width = padded.shape[1] - 2, padded.shape[2] - 2
        for y, x in ((0, 1), (1, 0), (0, 0), (0, 2)):
            before, after = padded[:, y:, x:][:, :height, :width], padded[:, 2 - y :, 2 - x :][:, :height, :width]
            curvature = flat(2 * padded[:, 1:-1, 1:-1] - before - after)
            energies.append(np.vecdot(curvature, curvature) / curvature.shape[1])
        grey = imaging.resize(grey, Size((grey.shape[2] + 1) // 2, (grey.shape[1] + 1) // 2))
    return np.log(np.stack(energies, axis=1) + _FAINT**2)


LAYOUT = Extractor("layout-v1", _SMALL, _layout)
FIGURE = Extractor("figure-v1", _SMALL, _figure)
SPOTS = Extractor("spots-v1", _SMALL, _spots)
TEXTURE = Extractor("texture-v1", None, _texture, cheap=True)
