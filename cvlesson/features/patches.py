"""The stand-in for a small CNN: one layer of filters learned without labels, rectified and pooled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cvlesson.features.handcrafted import colour_histogram, soft_cells, soft_hog
from cvlesson.utils import imaging, ridge
from cvlesson.utils.arrays import Array, Floats, Images, Size, flat, floats
from cvlesson.utils.parallel import in_chunks
from cvlesson.utils.pca import Sample
from cvlesson.utils.random import generator
from cvlesson.utils.ridge import Scaling, unit_spread
from cvlesson.utils.value_range import ValueRange

_SIDE = 32  # larger images are averaged down to this many pixels squared
_GRID = 4  # pooling cells a side
VARIANCE_FLOOR = 0.01  # of a patch, as a share of the training pixels' variance
_PATCH_SHARE = 0.4  # of the side, at most
_QUANTILES = np.array([0.02, 0.15, 0.5, 0.85, 0.98])
_SAMPLE_IMAGES, _SAMPLE_PATCHES, _ROUNDS = 500, 10_000, 5
_PIXELS_AT_ONCE = 16384  # so that their patches stay in cache


@dataclass(frozen=True, eq=False)
class PatchFeatures:
    """A map from images to pooled responses, beside other kinds of features."""

    size: Size
    moments: tuple[float, float]  # the training pixels' mean and deviation
    value_range: ValueRange
    slack: float
    filters: Floats  # K × C × H × W
    scalings: Mapping[str, Scaling]  # of each kind that has weight

    def __call__(self, images: Images) -> Floats:
        def features(chunk: Images) -> Floats:
            return np.hstack([scaling(self.kind(name, chunk)) for name, scaling in self.scalings.items()])

        return in_chunks(features, images, _PIXELS_AT_ONCE * images.shape[3])

    def kind(self, name: str, images: Images) -> Floats:
        if name in ("hog", "colour"):
            unit = imaging.to_unit(imaging.resize(images, self.size), self.value_range)
            return soft_hog(unit) if name == "hog" else colour_histogram(unit)
        planes = self.planes(images)
        if name == "tones":
            return flat(np.sort(planes.reshape(*planes.shape[:2], -1))[..., self.ranks].transpose(1, 0, 2))
        return self._pooled(planes) if name == "patches" else flat(planes.mean(axis=0))

    def planes(self, images: Images) -> Floats:
        return ((imaging.resize(images, self.size) - self.moments[0]) / self.moments[1]).transpose(3, 0, 1, 2)

    @property
    def ranks(self) -> Array:
        return np.rint(_QUANTILES * (math.prod(self.size) - 1)).astype(np.int64)

    @property
    def threshold(self) -> float:
        """In deviations of the responses: the more filters, the less often each fires."""
        return math.log2(len(self.filters)) / 7

    @cached_property
    def pooling(self) -> Floats:
        places = np.subtract(self.size[::-1], self.filters.shape[2:]) + 1
        return np.kron(soft_cells(places[0], _GRID), soft_cells(places[1], _GRID))

    def _pooled(self, planes: Floats) -> Floats:
        responses = (flat(self.filters) @ _patches(planes, self.filters.shape[2:])).reshape(-1, len(self.pooling))
        above, below = np.maximum(responses, self.threshold), np.minimum(responses, -self.threshold)
        excess = np.stack([above @ self.pooling, -(below @ self.pooling)]) - (self.threshold + 1e-5)
        fired = np.sqrt(np.maximum(excess, 0))  # rounding error is clipped before the square root
        if self.slack:  # weigh up what either sign shares, and what all cells share
            fired += self.slack / (2 - self.slack) * fired[::-1]
            fired += self.slack * fired.mean(axis=2, keepdims=True)
        return flat(fired.reshape(2 * len(self.filters), planes.shape[1], -1).transpose(1, 0, 2))


def fit_patch_features(
    train: Images,
    seed: int,
    *,
    filters: int,
    patch: int,
    pixels: float,
    slack: float,
    tones: float,
    hog: float,
    colour: float,
) -> PatchFeatures:
    """The pooled responses weigh 1, and the other kinds as given."""
    random = generator(seed)
    sample = train[random.permutation(len(train))[:_SAMPLE_IMAGES]]
    moments = float(sample.mean(dtype=np.float64)), float(sample.std(dtype=np.float64)) or 1.0
    darkest = float(sample.min())
    value_range = ValueRange(darkest, darkest + (float(sample.max()) - darkest or 1.0))
    factor = min(1.0, _SIDE / (train.shape[1] * train.shape[2]) ** 0.5)
    height, width = (max(1, round(side * factor)) for side in train.shape[1:3])
    side = min(patch, max(3, round(_PATCH_SHARE * (height * width) ** 0.5)))
    window = min(side, height), min(side, width)

    features = PatchFeatures(Size(width, height), moments, value_range, slack, np.empty(0, np.float32), {})
    patches = _patches(features.planes(sample[:200]), window)
    bank = _learned_filters(patches[:, random.integers(patches.shape[1], size=_SAMPLE_PATCHES)].T, filters, random)
    features, scalings = replace(features, filters=bank.reshape(filters, -1, *window)), {}
    for name, weight in {"patches": 1.0, "pixels": pixels, "tones": tones, "hog": hog, "colour": colour}.items():
        if weight:
            values = in_chunks(partial(features.kind, name), sample, _PIXELS_AT_ONCE * sample.shape[3])
            scalings[name] = unit_spread(values, distance=weight / 2)
    return replace(features, scalings=scalings)


def _patches(planes: Floats, window: tuple[int, ...]) -> Floats:
    """One normalized patch a column, from C×N×H×W planes."""
    patches = sliding_window_view(planes, window, (2, 3)).transpose(0, 4, 5, 1, 2, 3).copy()
    patches = patches.reshape(len(planes) * window[0] * window[1], -1)
    patches -= patches.mean(axis=0)
    patches /= np.sqrt(np.einsum("ij,ij->j", patches, patches) / len(patches) + VARIANCE_FLOOR)
    return patches


def _learned_filters(patches: Floats, count: int, random: np.random.Generator) -> Floats:
    """Spherical k-means, blind to sign, on mildly whitened patches. The whitening is folded into the filters."""
    variances, axes = Sample(patches).spectrum
    whitening = floats(axes / np.sqrt(variances + variances.mean() + 1e-6))
    white = patches @ whitening
    energy = np.vecdot(white, white).astype(np.float64) + 1e-12
    filters = imaging.unit_rows(white[random.choice(len(white), count, p=energy / energy.sum())])
    for _ in range(_ROUNDS):
        responses = white @ filters.T
        strongest = responses * ridge.indicators(np.abs(responses).argmax(axis=1), count)
        filters = imaging.unit_rows(filters + strongest.T @ white)
    return floats(filters @ whitening.T / ((white @ filters.T).std() + 1e-6))
