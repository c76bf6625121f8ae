"""Classifiers that measure a representation.

A probe that takes `queries` gives each a score for every class; one that does not returns what it learned, which
does. The highest score wins, and of equal ones the first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.features.mixture import NETWORK, Mixture
from cvlesson.features.network.model import Model
from cvlesson.features.patches import fit_patch_features
from cvlesson.ops.registry import Call, Param, probe
from cvlesson.ops.stack import StackedRidges
from cvlesson.utils.arrays import Array, Examples, Images, flat, floats
from cvlesson.utils.errors import InputError, counted
from cvlesson.utils.neighbours import nearest_rows
from cvlesson.utils.ridge import KernelRidge, dot, indicators, unit_spread


@dataclass(frozen=True, eq=False)
class LazyLearner:
    """A probe that looks at its examples only when it is asked."""

    probe: Call
    train: Examples

    def __call__(self, queries: Array) -> Array:
        scores, classes = np.asarray(self.probe.run(train=self.train, queries=queries)), self.train.classes
        if scores.shape == (len(queries),):  # a user's own probe may return its predictions
            return indicators(scores, classes).astype(np.uint8)
        if scores.shape != (len(queries), classes):
            cause = f"{self.probe.name} returned shape {scores.shape} for {len(queries)} images"
            raise InputError(cause, "return one label for each, or one score for each class")
        return scores


def fit_probe(call: Call, train: Examples) -> Callable[[Any], Array]:
    """A map from features to each class's score."""
    learned = LazyLearner(call, train) if "queries" in call.operation.needs else call.run(train=train)
    return learned.fitted() if isinstance(learned, KernelRidge | StackedRidges) else learned


def class_ridge(train: Examples, penalty: float, **options: Any) -> KernelRidge:
    return KernelRidge(train.values, indicators(train.labels, train.classes), penalty, weights=train.weights, **options)


@probe(takes_flat=True)
def mean(train: Examples) -> LazyLearner:
    """Predict the class whose mean training image is nearest."""
    present = np.flatnonzero(np.bincount(train.labels))
    means = np.array([flat(train.values)[train.labels == label].mean(axis=0, dtype=np.float64) for label in present])
    return LazyLearner(Call("probe", "nearest"), train._replace(values=means, labels=present))


@probe(takes_flat=True)
def nearest(train: Examples, queries: Array, *, k: Annotated[int, Param("Neighbours", min=1, max=255)] = 1) -> Array:
    """Let the nearest training images vote; a tied vote goes to the lowest class."""
    if k > len(train.labels):
        cause = f"nearest:{k} needs {k} neighbours, but has {counted(len(train.labels), 'training image')}"
        raise InputError(cause, f"use nearest:{len(train.labels)} or fewer")
    votes = np.zeros((len(queries), train.classes), np.uint8)
    for choices in train.labels[nearest_rows(train.values, queries, k)].T:
        votes[np.arange(len(queries)), choices] += 1
    return votes


MAX_LINEAR_RANK = 8192
Ridge = Annotated[float, Param("Ridge", min=1e-3, max=1e6)]


@probe(takes_flat=True, prepare=unit_spread)
def linear(train: Examples, *, penalty: Ridge = 1.0) -> KernelRidge:
    """Fit a linear ridge classifier."""
    if min(len(train.values), width := train.values[:1].size) > MAX_LINEAR_RANK:
        cause = f"linear takes at most {MAX_LINEAR_RANK:,} values an image on this many images, not {width:,}"
        raise InputError(cause, "shrink the images first, or use --probe kernel")
    return class_ridge(train, penalty, kernel=dot, constant=4)


@probe(takes_flat=True, prepare=unit_spread, is_ridge=True)
def kernel(train: Examples, *, penalty: Ridge = 0.01) -> KernelRidge:
    """Fit ridge regression with an RBF kernel as wide as the mean squared distance."""
    return class_ridge(train, penalty)


_CONV_PENALTY = 0.015
MIXTURE_PENALTY = 0.05  # from 0.015 to 0.1 scored within a point on four sets of photos

Hog = Annotated[float, Param("Weight of soft-pooled HOG", min=0, max=100)]
Colour = Annotated[float, Param("Weight of the colour histogram", min=0, max=100)]


def _network_mixture(train: ImageSet, model: Model | None, *, hog: float, colour: float, size: int) -> Mixture:
    return Mixture.fit(train, {NETWORK: 1.0, "hog": hog, "colour": colour}, model, size)


@probe(prepare=_network_mixture, takes_originals=True, is_ridge=True)
def pretrained(
    train: Examples,
    *,
    hog: Hog = 0.0,
    colour: Colour = 0.0,
    size: Annotated[int, Param("Input side of the quick network; 0 for the best network", min=0, max=1024)] = 0,
    penalty: Ridge = MIXTURE_PENALTY,
) -> KernelRidge:
    """Classify the frozen features of the `--model` network, which weigh 1, by kernel ridge."""
    return class_ridge(train, penalty)


def _handcrafted_mixture(train: ImageSet, *, hog: float, colour: float) -> Mixture:
    return Mixture.fit(train, {"hog": hog, "colour": colour})


@probe(prepare=_handcrafted_mixture, takes_originals=True, is_ridge=True)
def handcrafted(
    train: Examples, *, hog: Hog = 1.0, colour: Colour = 0.0, penalty: Ridge = MIXTURE_PENALTY
) -> KernelRidge:
    """Classify soft-pooled HOG and colour histograms, taken at 32 pixels, by kernel ridge."""
    return class_ridge(train, penalty)


@probe(prepare=Mixture.of_views, takes_originals=True, is_ridge=True)
def stack(
    train: Examples, *, size: Annotated[int, Param("Side of a second, larger pass; 0 for none", min=0, max=224)] = 0
) -> StackedRidges:
    """Weigh the network's views, HOG, strokes and colour by their held-out loss, each under kernel ridge."""
    return StackedRidges(train)


@probe(prepare=fit_patch_features, is_ridge=True)
def conv(
    train: Examples,
    *,
    filters: Annotated[int, Param("Filters", min=1, max=512)] = 128,
    patch: Annotated[int, Param("Largest patch side", min=1, max=15)] = 7,
    pixels: Annotated[float, Param("Weight of the plain pixels", min=0, max=100)] = 0.0,
    slack: Annotated[float, Param("Invariance to contrast sign and position", min=0, max=1)] = 0.4,
    tones: Annotated[float, Param("Weight of each channel's quantiles", min=0, max=100)] = 0.0,
    hog: Hog = 0.0,
    colour: Colour = 0.0,
) -> KernelRidge:
    """Stand in for a small CNN: learned patch filters, rectified and pooled, under kernel ridge."""
    return class_ridge(train, _CONV_PENALTY)


_UPPER_QUANTILES = (0.5, 0.65, 0.75, 0.82, 0.87, 0.91, 0.94, 0.96, 0.98)


@dataclass(frozen=True)
class Reaches:
    """N×2×L: for each row (0) and column (1), the highest level whose bounding box holds it.

    Every level is then read off by one comparison, so that a sweep shares this work.
    """

    def __call__(self, images: Images) -> Array:
        pixels = floats(images.transpose(1, 2, 3, 0))  # with the batch innermost, short axes reduce quickly
        reaches = np.full((2, max(pixels.shape[:2]), len(images)), -np.inf, np.float32)
        for reach, peaks in zip(reaches, (pixels.max(axis=(1, 2)), pixels.max(axis=(0, 2))), strict=True):
            # A line is inside the box when some line at or before it, and some at or after it, is bright.
            before, after = np.maximum.accumulate(peaks), np.maximum.accumulate(peaks[::-1])[::-1]
            reach[: len(peaks)] = np.minimum(before, after)
        return reaches.transpose(2, 0, 1)


def _upper_quantiles(train: Images) -> list[float]:
    """Candidate thresholds where none are preset."""
    sample = train[:: train.size // 2**22 + 1]
    return list(dict.fromkeys(float(f"{level:.6g}") for level in np.quantile(floats(sample), _UPPER_QUANTILES)))


@probe(prepare=lambda train: Reaches(), candidates=_upper_quantiles)
def threshold(
    train: Examples, queries: Array, *, level: Annotated[float | None, Param("Threshold; else validation picks")] = None
) -> Array:
    """Predict the second of two classes when the pixels at or above a threshold span more columns than rows."""
    if train.classes != 2:
        cause = f"threshold tells tall from wide, so it needs 2 classes, not {train.classes}"
        raise InputError(cause, "use --probe nearest or --probe kernel")
    assert level is not None, "a study expands a bare threshold into candidates"
    return (queries[:] >= level).sum(axis=2)  # the box's height scores for the first class, its width for the second
