"""Extractors that need no weights, on a thumbnail: oriented gradients, strokes made of those, colour and appearance."""

from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cvlesson.features.extractor import Extractor
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Size, flat, floats
from cvlesson.utils.parallel import in_chunks

_SIDE = 32
ORIENTATIONS, HOG_CELLS = 9, 8
COLOUR_BINS, GREY_BINS, LAYOUT_CELLS = 5, 16, 3  # of the colour histogram: bins a channel, and bins for grey
_SOFTNESS = 0.4  # the Gaussian width of a pooling cell, in cells

STROKE_BLUR, STROKE_CELLS, STROKE_GRID = 0.8, 12, 3  # the blur in pixels, HOG's cells a side, and the pooling's
_STROKE_FILTERS, _STROKE_WINDOW = 256, 5


def soft_cells(positions: int, cells: int) -> Floats:
    """A positions x cells matrix that averages positions into overlapping cells."""
    cells = min(cells, positions)
    offsets = (np.arange(positions)[:, None] + 0.5) * cells / positions - 0.5 - np.arange(cells)
    weights = np.exp(-0.5 * (offsets / _SOFTNESS).clip(-6, 6) ** 2)
    return floats(weights / weights.sum(axis=0))


def _pooled(maps: Floats, cells: int) -> Floats:
    """N x K x H x W maps, averaged into soft cells, so that a small shift changes little."""
    return flat(soft_cells(maps.shape[2], cells).T @ maps @ soft_cells(maps.shape[3], cells))


def slope_matrices(side: int, blur: float) -> tuple[Floats, Floats]:
    """One that blurs along a side, and one that takes the central differences of the blurred values."""
    offsets = np.arange(side)[:, None] - np.arange(side)
    smooth = np.exp(-0.5 * (offsets / blur).clip(-6, 6) ** 2) if blur else np.eye(side)
    padded = np.pad(smooth / smooth.sum(axis=1, keepdims=True), ((1, 1), (0, 0)), mode="edge")
    return floats(padded[1:-1]), floats(padded[2:] - padded[:-2])


def soft_hog(images: Floats, cells: int = HOG_CELLS, blur: float = 0) -> Floats:
    """Square roots of soft-pooled histograms of oriented gradients, at unit length whatever the contrast."""
    grey = images.mean(axis=3)
    grey -= grey[:, :1, :1]  # so that a blank image has no slope at all, whatever the rounding
    (smooth_down, slope_down), (smooth_across, slope_across) = (slope_matrices(side, blur) for side in grey.shape[1:])
    dy, dx = slope_down @ grey @ smooth_across.T, smooth_down @ grey @ slope_across.T
    position = np.arctan2(dy, dx) * np.float32(ORIENTATIONS / np.pi) % ORIENTATIONS
    distance = np.abs(position[:, None] - np.arange(ORIENTATIONS, dtype=np.float32)[:, None, None])
    votes = np.maximum(1 - np.minimum(distance, ORIENTATIONS - distance), 0)
    histograms = _pooled(votes * np.hypot(dx, dy)[:, None], cells)
    return np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + np.float32(1e-6)))


@cache
def stroke_filters() -> Floats:
    """Random, each with mean 0. NumPy promises never to change the stream of `RandomState`."""
    filters = np.random.RandomState(0).standard_normal((ORIENTATIONS * _STROKE_WINDOW**2, _STROKE_FILTERS))
    return floats((filters - filters.mean(axis=0)).T).reshape(-1, ORIENTATIONS, _STROKE_WINDOW, _STROKE_WINDOW)


def strokes(images: Floats) -> Floats:
    """Fixed filters over windows of HOG cells, rectified and pooled: corners and curves, roughly placed."""
    cells = soft_hog(images, STROKE_CELLS, STROKE_BLUR).reshape(len(images), ORIENTATIONS, STROKE_CELLS, STROKE_CELLS)
    windows = sliding_window_view(cells, (_STROKE_WINDOW,) * 2, (2, 3)).transpose(0, 1, 4, 5, 2, 3)
    fired = np.maximum(flat(stroke_filters()) @ windows.reshape(len(images), -1, windows.shape[-1] ** 2), 0)
    pooling = soft_cells(windows.shape[-1], STROKE_GRID)
    return np.sqrt(flat(fired @ np.kron(pooling, pooling)))


def colour_histogram(images: Floats) -> Floats:
    """Square roots of a soft RGB histogram and of a finer one of brightness, and the mean colour of nine regions."""
    count = len(images)
    colour = np.broadcast_to(images.clip(0, 1), (*images.shape[:3], 3))
    red, green, blue = (_soft_bins(flat(colour[..., channel]), COLOUR_BINS) for channel in range(3))
    joint = (red[:, :, None] * green[:, None]).reshape(count, COLOUR_BINS**2, -1) @ blue.transpose(0, 2, 1)
    brightness = _soft_bins(flat(colour.mean(axis=3)), GREY_BINS).mean(axis=2)
    layout = _pooled(np.moveaxis(colour, 3, 1), LAYOUT_CELLS) / LAYOUT_CELLS
    return np.hstack([np.sqrt(flat(joint) / red.shape[2]), np.sqrt(brightness), layout])


def _soft_bins(values: Floats, bins: int) -> Floats:
    """N x bins x P: each of the values in 0..1, shared between its two nearest bins."""
    return np.maximum(1 - np.abs(values[:, None] * (bins - 1) - np.arange(bins, dtype=np.float32)[:, None]), 0)


HOG = Extractor("hog-v1", Size(_SIDE, _SIDE), soft_hog, cheap=True)
COLOUR = Extractor("colour-v1", Size(_SIDE, _SIDE), colour_histogram, cheap=True)
STROKES = Extractor("strokes-v1", Size(_SIDE, _SIDE), strokes, cheap=True)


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
    """Four descriptions for finding near-duplicates, each surviving an edit that the others do not; 0 if blank."""
    planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    logs = np.broadcast_to(np.log(planes.clip(min=0) + _DARK), (len(planes), 3, _SIDE, _SIDE))
    light, grey = logs.mean(axis=1), imaging.standard_scores(planes.mean(axis=1))
    features = np.hstack([_layout(logs, light), _rings(grey), _spectrum(grey), _tones(logs, light)], dtype=np.float32)
    spans = imaging.low_and_span(planes.reshape(-1, _SIDE, _SIDE))[1].reshape(len(images), -1)
    features[~spans.any(axis=1)] = 0
    return features


def _layout(logs: Floats, light: Floats) -> Floats:
    """Where light and colour lie, at any exposure."""
    shading = _block_means(light - light.mean(axis=(1, 2), keepdims=True), _LAYOUT)
    return imaging.unit_rows(np.hstack([shading, 1.5 * _block_means(logs - light[:, None], _COLOUR_LAYOUT)]))


def _block_means(planes: Floats, side: int) -> Floats:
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


APPEARANCE = Extractor("appearance:3", Size(_SIDE, _SIDE), partial(in_chunks, _appearance), cheap=True)
