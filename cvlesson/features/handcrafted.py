"""Extractors that need no weights: shape by oriented gradients, and colour."""

import numpy as np

from cvlesson.features.extractor import Extractor
from cvlesson.utils.arrays import Floats, Size, flat, floats

_SIDE = 32
_ORIENTATIONS, _HOG_CELLS = 9, 8
_LEVELS, _GREY_LEVELS, _LAYOUT_CELLS = 5, 16, 3  # of the colour histogram: bins a channel, and bins for grey
_SOFTNESS = 0.4  # the Gaussian width of a pooling cell, in cells


def soft_cells(positions: int, cells: int) -> Floats:
    """A positions x cells matrix that averages positions into overlapping cells."""
    cells = min(cells, positions)
    offsets = (np.arange(positions)[:, None] + 0.5) * cells / positions - 0.5 - np.arange(cells)
    weights = np.exp(-0.5 * (offsets / _SOFTNESS).clip(-6, 6) ** 2)
    return floats(weights / weights.sum(axis=0))


def _pooled(maps: Floats, cells: int) -> Floats:
    """N x K x H x W maps, averaged into soft cells, so that a small shift changes little."""
    return flat(soft_cells(maps.shape[2], cells).T @ maps @ soft_cells(maps.shape[3], cells))


def soft_hog(images: Floats) -> Floats:
    """Square roots of soft-pooled histograms of oriented gradients, at unit length whatever the contrast."""
    padded = np.pad(images.mean(axis=3), ((0, 0), (1, 1), (1, 1)), mode="edge")
    dy, dx = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    position = np.arctan2(dy, dx) * np.float32(_ORIENTATIONS / np.pi) % _ORIENTATIONS
    distance = np.abs(position[:, None] - np.arange(_ORIENTATIONS, dtype=np.float32)[:, None, None])
    votes = np.maximum(1 - np.minimum(distance, _ORIENTATIONS - distance), 0)
    histograms = _pooled(votes * np.hypot(dx, dy)[:, None], _HOG_CELLS)
    return np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + np.float32(1e-6)))


def colour_histogram(images: Floats) -> Floats:
    """Square roots of a soft RGB histogram and of a finer one of brightness, and the mean colour of nine regions."""
    count = len(images)
    colour = np.broadcast_to(images.clip(0, 1), (*images.shape[:3], 3))
    red, green, blue = (_soft_bins(flat(colour[..., channel]), _LEVELS) for channel in range(3))
    joint = (red[:, :, None] * green[:, None]).reshape(count, _LEVELS**2, -1) @ blue.transpose(0, 2, 1)
    brightness = _soft_bins(flat(colour.mean(axis=3)), _GREY_LEVELS).mean(axis=2)
    layout = _pooled(np.moveaxis(colour, 3, 1), _LAYOUT_CELLS) / _LAYOUT_CELLS
    return np.hstack([np.sqrt(flat(joint) / red.shape[2]), np.sqrt(brightness), layout])


def _soft_bins(values: Floats, bins: int) -> Floats:
    """N x bins x P: each of the values in 0..1, shared between its two nearest bins."""
    return np.maximum(1 - np.abs(values[:, None] * (bins - 1) - np.arange(bins, dtype=np.float32)[:, None]), 0)


HOG = Extractor("hog-v1", Size(_SIDE, _SIDE), soft_hog, cheap=True)
COLOUR = Extractor("colour-v1", Size(_SIDE, _SIDE), colour_histogram, cheap=True)
