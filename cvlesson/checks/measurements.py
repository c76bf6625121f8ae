"""What the quality, shortcut and shift checks need of each image's pixels, measured in one pass."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.features.extractor import Extractor, extract
from cvlesson.utils.arrays import Array, Floats, Size, flat, floats
from cvlesson.utils.imaging import border, gaussian, luma, medians, planes, resize

# Larger images are reduced to this shorter side. Networks see about as much, so finer faults would not reach them.
SIDE = 192
LEAST_BLUR_SIDE = 24  # below this, the smoothing that measures blur spans the whole subject
_SCALARS = 7
REGION_EDGES = (0, 0.25, 0.75, 1)  # of three rows and three columns: the middle, and eight places for a stamp
_TAIL = 0.01  # of the pixels, left out at either end so that a caption or a glint does not set the exposure
_FINE_VARIANCE, _COARSE_VARIANCE = 0.4, 3.25  # in pixels², of Scharr's filter alone and after a Gaussian of 9 taps
_DIRECTIONS = np.arange(16) * np.pi / 16
_EXPOSURE_PIXELS = 4096  # enough to place a percentile
_CORNER = 1 / 12  # of the shorter side: where logos, date stamps and X-ray markers sit
_INSET = 1 / 8  # of each side: past a frame or a stamp, yet near enough to show the same background


class Measurements(NamedTuple):
    """One row for each image. Pixel values run from 0 to 1."""

    shadows: Floats  # the 1st percentile of luma
    highlights: Floats  # the 99th percentile of the brightest channel
    contrast: Floats  # the widest range between those percentiles in any channel
    colour: Floats  # the greatest difference between two channels: 0 for a grey image, however it is stored
    entropy: Floats  # of the luma histogram, in bits
    blur: Floats  # the standard deviation of the strongest edges' blur, in pixels at SIDE
    figure: Floats  # how many times further from the border's colour the middle lies than the border itself
    regions: Floats  # N×9×K: colour, extremes and sharpness, row by row
    border: Floats  # N×K: colour and texture along the outermost pixels
    inside: Floats  # N×K: the same, a little way in

    def take(self, rows: Array) -> Measurements:
        return Measurements(*(column[rows] for column in self))


def measure(images: ImageSet) -> Measurements:
    values = extract(Extractor("measurements-v4", None, _measured, SIDE, cheap=True), images)
    scalars, regions, rings = np.hsplit(values, [_SCALARS, _SCALARS + 9 * 3 * (images.channels + 1)])
    return Measurements(*scalars.T, regions.reshape(len(images), 9, -1), *np.hsplit(rings, 2))  # type: ignore[call-arg]


def _measured(images: Floats) -> Floats:
    if (scale := SIDE / min(images.shape[1:3])) < 1:
        images = resize(images, Size(round(images.shape[2] * scale), round(images.shape[1] * scale)))
    grey = luma(images)
    height, width = images.shape[1:3]
    step = max(1, int((height * width / _EXPOSURE_PIXELS) ** 0.5))
    sampled = np.s_[:, ::step, ::step]
    scalars = np.stack(
        [*_exposure(images[sampled], grey[sampled]), _entropy(grey[sampled]), _blur(grey), _figure(images[sampled])],
        axis=1,
    )
    top, left = round(height * _INSET), round(width * _INSET)
    inside = images[:, top : height - top, left : width - left]
    return floats(np.hstack([scalars, _regions(images), _ring(images), _ring(inside)]))


def _exposure(images: Floats, grey: Floats) -> tuple[Array, ...]:
    """Shadows, highlights, contrast and colour. Blank paper does not count, or a thin line would be lost in a tail."""
    rows, greys = np.arange(len(images)), np.sort(flat(grey), axis=1)
    planes = np.ascontiguousarray(images.transpose(3, 0, 1, 2)).reshape(-1, *greys.shape)
    tails = (_TAIL * (greys != greys[:, greys.shape[1] // 2, None]).sum(axis=1)).astype(np.intp)
    ranked = np.sort(planes, axis=2)
    low, high = ranked[:, rows, tails], ranked[:, rows, -1 - tails]
    return greys[rows, tails], high.max(axis=0), (high - low).max(axis=0), np.ptp(planes, axis=0).max(axis=1)


def _entropy(grey: Floats) -> Array:
    from scipy.special import entr

    shades = np.rint(flat(grey).clip(0, 1) * 255).astype(np.intp)
    shades += 256 * np.arange(len(grey))[:, None]
    counts = np.bincount(shades.ravel(), minlength=256 * len(grey)).reshape(-1, 256)
    bits = entr(np.arange(shades.shape[1] + 1) / shades.shape[1]) / np.log(2)
    return bits[counts].sum(axis=1)


def _blur(grey: Floats) -> Array:
    """Smoothing weakens a sharp edge far more than a soft one, whatever its contrast, and the ratio gives its width.

    The softest direction counts, since motion blur leaves the edges along its path sharp.
    """
    if min(grey.shape[1:3]) < LEAST_BLUR_SIDE:
        return np.zeros(len(grey))
    fine, coarse = _edge_energy(grey), _edge_energy(gaussian(grey, 9))
    # The energy of a Gaussian edge falls with its variance to the power 3/2. Along stripes, it is rounding error.
    ratio = (coarse / (fine + 1e-6 * fine.max(axis=1, keepdims=True) + 1e-12)).max(axis=1).clip(0, 0.95) ** (2 / 3)
    return np.sqrt(((ratio * _COARSE_VARIANCE - _FINE_VARIANCE) / (1 - ratio)).clip(min=0))


def _edge_energy(grey: Floats) -> Array:
    """N×16: the sum of the slope's fourth power in each direction. Strong edges dominate it, so bokeh is not blur."""
    import cv2

    # Filtered as one tall image; the rows where two images meet are cut away.
    tall = grey.reshape(-1, grey.shape[2])
    x, y = (flat(cv2.Scharr(tall, -1, dx, 1 - dx).reshape(grey.shape)[:, 1:-1, 1:-1]) for dx in (1, 0))
    xx, xy, yy = x * x, x * y, y * y
    moments = np.stack([np.vecdot(*pair) for pair in ((xx, xx), (xx, xy), (xy, xy), (xy, yy), (yy, yy))], axis=1)
    cos, sin = np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)
    return moments @ np.array([cos**4, 4 * cos**3 * sin, 6 * cos**2 * sin**2, 4 * cos * sin**3, sin**4])


def _ring(images: Floats) -> Array:
    """The mean of each channel, and the spread, along each side's outermost line and in each corner."""
    corner = max(1, int(min(images.shape[1:3]) * _CORNER))
    ends = slice(corner), slice(-corner, None)
    patches = [images[:, :1], images[:, -1:], images[:, :, :1], images[:, :, -1:]]
    patches += [images[:, rows, columns] for rows in ends for columns in ends]
    found = []
    for patch in patches:
        values = planes(patch).reshape(len(images), images.shape[3], -1)
        found += [values.mean(axis=2), values.std(axis=2).mean(axis=1, keepdims=True)]
    return np.hstack(found)


def _figure(images: Floats) -> Array:
    height, width = images.shape[1:3]
    ground = medians(border(images))
    middle = images[:, height // 4 : height - height // 4, width // 4 : width - width // 4]
    return flat(np.abs(middle - ground)).mean(axis=1) / (flat(np.abs(border(images) - ground)).mean(axis=1) + 0.01)


def _regions(images: Floats) -> Array:
    """The mean, least and greatest of each channel and of the slope. Print is extreme in colour, and sharp."""
    stack = planes(images).reshape(len(images), -1, *images.shape[1:3])
    grey = stack.mean(axis=1, keepdims=True)
    stack = np.concatenate([grey, stack[:, 1:] - stack[:, :1], np.abs(np.diff(grey, prepend=grey[..., :1]))], axis=1)
    rows, columns = (
        [slice(int(start * side), math.ceil(stop * side)) for start, stop in pairwise(REGION_EDGES)]
        for side in images.shape[1:3]
    )
    cells = (stack[:, :, down, across].reshape(*stack.shape[:2], -1) for down in rows for across in columns)
    return np.hstack([values for cell in cells for values in (cell.mean(axis=2), cell.min(axis=2), cell.max(axis=2))])
