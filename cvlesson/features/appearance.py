"""Four descriptions of a thumbnail, for finding near-duplicates. Each survives an edit that the others do not."""

from functools import cache

import numpy as np

from cvlesson.features.extractor import Extractor
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Size, flat, floats
from cvlesson.utils.parallel import in_chunks

_SIDE = 32
_DARK = 0.03  # added before the logarithm, so that noise near black stays small
_LAYOUT, _COLOUR_LAYOUT = 16, 8
_RINGS, _HARMONICS = 8, 8
_RING_PAIRS = np.nonzero(np.triu(np.tri(_RINGS, k=3)))  # each ring with itself and the next three
_CYCLES = 11  # across the image; finer detail is mostly noise and JPEG blocks
_QUANTILES = 12

_WIDTHS = (
    _LAYOUT**2 + 3 * _COLOUR_LAYOUT**2,
    _RINGS + len(_RING_PAIRS[0]) * _HARMONICS,
    _CYCLES**2,
    3 * _QUANTILES,
)


def descriptions(features: Floats) -> list[Floats]:
    """The layout, rings, spectrum and tones in rows of `APPEARANCE`."""
    return np.split(features, np.cumsum(_WIDTHS)[:-1], axis=1)


def shading(features: Floats) -> Floats:
    """The part of the layout that holds no colour."""
    return features[:, : _LAYOUT**2]


def _appearance(images: Floats) -> Floats:
    """All 0 for a blank image."""
    return in_chunks(_described, images)


def _described(images: Floats) -> Floats:
    planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    logs = np.broadcast_to(np.log(planes.clip(min=0) + _DARK), (len(planes), 3, _SIDE, _SIDE))
    light, grey = logs.mean(axis=1), imaging.standard_scores(planes.mean(axis=1))
    features = np.hstack([_layout(logs, light), _rings(grey), _spectrum(grey), _tones(logs, light)], dtype=np.float32)
    spans = imaging.low_and_span(planes.reshape(-1, _SIDE, _SIDE))[1].reshape(len(images), -1)
    features[~spans.any(axis=1)] = 0
    return features


def _layout(logs: Floats, light: Floats) -> Floats:
    """Where light and colour lie, at any exposure."""
    shading = _pooled(light - light.mean(axis=(1, 2), keepdims=True), _LAYOUT)
    return imaging.unit_rows(np.hstack([shading, 1.5 * _pooled(logs - light[:, None], _COLOUR_LAYOUT)]))


def _pooled(planes: Floats, side: int) -> Floats:
    means = np.eye(side, dtype=np.float32).repeat(_SIDE // side, axis=1) * (side / _SIDE)
    return flat(means @ planes @ means.T)


def _rings(grey: Floats) -> Array:
    """How the harmonics of concentric rings line up, which no turn or mirror changes."""
    # One product an image: BLAS rounds a row differently as the batch changes.
    products = (flat(grey)[:, None] @ _ring_basis()).view(np.complex64)
    harmonics = products.reshape(len(grey), _RINGS, -1) / _SIDE
    inner, outer = _RING_PAIRS
    cross = harmonics[:, inner, 1:] * harmonics[:, outer, 1:].conj()
    return np.hstack([harmonics[:, :, 0].real, flat(cross.real / np.sqrt(np.abs(cross) + 1e-9))])


@cache
def _ring_basis() -> Floats:
    down, across = (np.mgrid[:_SIDE, :_SIDE].reshape(2, -1, 1) + 0.5) / (_SIDE / 2) - 1
    rings = np.maximum(0, 1 - np.abs(np.hypot(down, across) * (_RINGS + 0.5) - np.arange(_RINGS) - 0.5))
    waves = np.exp(1j * np.arctan2(down, across) * np.arange(_HARMONICS + 1))
    basis = (rings / np.linalg.norm(rings, axis=0))[:, :, None] * waves[:, None]
    return flat(basis).astype(np.complex64).view(np.float32)


def _spectrum(grey: Floats) -> Floats:
    """Fourier amplitudes, folded so that a shift, a mirror or a quarter turn leaves them alone."""
    fade = np.sqrt(np.hanning(_SIDE + 2)[1:-1])
    amplitudes = np.abs(np.fft.rfft2(grey * floats(np.outer(fade, fade))))[:, :, :_CYCLES]
    cycles = np.arange(_CYCLES)
    mirrored = np.sqrt(amplitudes[:, cycles] + amplitudes[:, -cycles])
    larger, smaller = np.maximum(mirrored, mirrored.mT), np.minimum(mirrored, mirrored.mT)
    return imaging.unit_rows(flat(np.where(cycles[:, None] < cycles, larger, smaller)))


def _tones(logs: Floats, light: Floats) -> Floats:
    """Quantiles of light and of two colour differences, which change little with the point of view."""
    red, green, blue = logs.swapaxes(0, 1)
    values = np.sort(np.stack([light, red - green, blue - green], axis=1).reshape(len(logs), 3, -1))
    return flat(values[:, :, (np.linspace(0.01, 0.99, _QUANTILES) * _SIDE**2).astype(int)])


APPEARANCE = Extractor("appearance:3", Size(_SIDE, _SIDE), _appearance, cheap=True)
