"""The stand-in for a small CNN: one layer of filters learned without labels, rectified and pooled."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cvlesson.features.handcrafted import colour_histogram, soft_cells, soft_hog
from cvlesson.utils import imaging, ridge
from cvlesson.utils.arrays import Floats, Images, Size, flat, floats
from cvlesson.utils.parallel import in_chunks
from cvlesson.utils.pca import Sample
from cvlesson.utils.random import generator

_SIDE = 32  # larger images are averaged down to this many pixels squared
_GRID = 4  # pooling cells a side
_VARIANCE_FLOOR = 0.01  # of a patch, as a share of the training pixels' variance
_PATCH_SHARE = 0.4  # of the side, at most
_QUANTILES = np.array([0.02, 0.15, 0.5, 0.85, 0.98])
_SAMPLE_IMAGES, _SAMPLE_PATCHES, _ROUNDS = 500, 10_000, 5
_PIXELS_AT_ONCE = 16384  # so that their patches stay in cache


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
) -> Callable[[Images], Floats]:
    """A map from images to pooled responses, which weigh 1, beside other features at the given weights."""
    random = generator(seed)
    sample = train[random.permutation(len(train))[:_SAMPLE_IMAGES]]
    mean, deviation = float(sample.mean(dtype=np.float64)), float(sample.std(dtype=np.float64)) or 1.0
    darkest, span = float(sample.min()), float(sample.max()) - float(sample.min()) or 1.0
    factor = min(1.0, _SIDE / (train.shape[1] * train.shape[2]) ** 0.5)
    height, width = (max(1, round(side * factor)) for side in train.shape[1:3])
    side = min(patch, max(3, round(_PATCH_SHARE * (height * width) ** 0.5)))
    window = min(side, height), min(side, width)
    pooling = np.kron(soft_cells(height - window[0] + 1, _GRID), soft_cells(width - window[1] + 1, _GRID))

    threshold = math.log2(filters) / 7  # in deviations of the responses: the more filters, the less often each fires

    def planes(images: Images) -> Floats:
        return ((imaging.resize(images, Size(width, height)) - mean) / deviation).transpose(3, 0, 1, 2)

    def pooled(images: Images) -> Floats:
        responses = (bank @ _patches(planes(images), window)).reshape(-1, len(pooling))
        signs = [np.maximum(responses, threshold) @ pooling, -(np.minimum(responses, -threshold) @ pooling)]
        # Clip rounding error before the square root.
        fired = np.sqrt(np.maximum(np.stack(signs) - (threshold + 1e-5), 0))
        if slack:  # weigh up what either sign shares, and what all cells share
            fired += slack / (2 - slack) * fired[::-1]
            fired += slack * fired.mean(axis=2, keepdims=True)
        return flat(fired.reshape(2 * filters, len(images), -1).transpose(1, 0, 2))

    def grey(images: Images) -> Floats:
        return flat(planes(images).mean(axis=0))

    def quantiles(images: Images) -> Floats:
        ranked = np.sort(planes(images).reshape(-1, len(images), height * width))
        return flat(ranked[..., np.rint(_QUANTILES * (height * width - 1)).astype(int)].transpose(1, 0, 2))

    def unit(images: Images) -> Floats:
        return (imaging.resize(images, Size(width, height)) - darkest) / span

    def gradients(images: Images) -> Floats:
        return soft_hog(unit(images))

    def colours(images: Images) -> Floats:
        return colour_histogram(unit(images))

    def chunked(work: Callable[[Images], Floats], images: Images) -> Floats:
        return in_chunks(work, images, _PIXELS_AT_ONCE * images.shape[3])

    patches = _patches(planes(sample[:200]), window)
    bank = _learned_filters(patches[:, random.integers(patches.shape[1], size=_SAMPLE_PATCHES)].T, filters, random)
    weights = {pooled: 1.0, grey: pixels, quantiles: tones, gradients: hog, colours: colour}
    scalings = {
        kind: ridge.unit_spread(chunked(kind, sample), weight / 2) for kind, weight in weights.items() if weight
    }

    def features(images: Images) -> Floats:
        return np.hstack([scaled(kind(images)) for kind, scaled in scalings.items()])

    return lambda images: chunked(features, images)


def _patches(planes: Floats, window: tuple[int, int]) -> Floats:
    """One normalized patch a column, from C×N×H×W planes."""
    patches = sliding_window_view(planes, window, (2, 3)).transpose(0, 4, 5, 1, 2, 3).copy()
    patches = patches.reshape(len(planes) * window[0] * window[1], -1)
    patches -= patches.mean(axis=0)
    patches /= np.sqrt(np.einsum("ij,ij->j", patches, patches) / len(patches) + _VARIANCE_FLOOR)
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
        filters = imaging.unit_rows(
            filters + (responses * ridge.indicators(np.abs(responses).argmax(axis=1), count)).T @ white
        )
    return floats(filters @ whitening.T / ((white @ filters.T).std() + 1e-6))
