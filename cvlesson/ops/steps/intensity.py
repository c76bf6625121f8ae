"""Steps that decide which number a pixel becomes, alone or by its image's histogram of 256 bins."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from cvlesson.ops.registry import Param, step
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Images, flat, floats
from cvlesson.utils.value_range import BYTE, STANDARD, UNIT, ValueRange

ClipLimit = Annotated[float, Param("Contrast limit", min=0.01, max=256)]
Tiles = Annotated[int, Param("Tiles a side", min=1, max=64)]


@step(takes_flat=True)
def raw(images: Images) -> Images:
    """Keep the source's values."""
    return images


@step(output_range=UNIT, takes_flat=True)
def scale(images: Images, value_range: ValueRange) -> Floats:
    """Bring black to 0 and white to 1."""
    return imaging.to_unit(images, value_range)


@step(output_range=STANDARD, takes_flat=True)
def norm(images: Images, out: Floats | None = None) -> Floats:
    """Subtract each image's mean and divide by its deviation."""
    return imaging.standard_scores(images, out)


@step
def gray(images: Images) -> Images:
    """Mix colour into one channel: 0.299 R + 0.587 G + 0.114 B."""
    return imaging.luma(images)


@step(takes_flat=True)
def invert(images: Images, value_range: ValueRange) -> Images:
    """Swap black and white."""
    if images.dtype == np.uint8 and value_range == BYTE:
        return ~images
    values = images.astype(np.float32)
    return np.subtract(value_range.black + value_range.white, values, out=values)


@step(output_range=UNIT)
def otsu(images: Images) -> Images:
    """Binarize at each image's Otsu threshold: 1 above it, else 0. Colour turns grey first."""
    return _by_depth(_otsu, images)


def _otsu(images: Images) -> Images:
    import cv2

    is_bytes = images.dtype == np.uint8
    if is_bytes and images.shape[3] == 3:
        images = imaging.each_image(lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), images)
    grey = imaging.luma(images)
    low, span = imaging.low_and_span(grey)
    bins = _binned(grey, low, span)
    above = np.empty_like(bins)
    found = [cv2.threshold(image, 0, 1, cv2.THRESH_OTSU, out)[0] for image, out in zip(bins, above, strict=True)]
    if not is_bytes:  # the threshold is the middle of its bin
        above = grey > floats(low + (np.array(found) + 0.5) * span / 256)[:, None, None, None]
    above[span == 0] = 0
    return above


@step(output_range=BYTE)
def equalize(images: Images) -> Images:
    """Flatten each channel's histogram over 0..255."""
    return _by_depth(_equalize, images)


def _equalize(images: Images) -> Images:
    import cv2

    stack = imaging.planes(images)[..., None]
    bins = stack if stack.dtype == np.uint8 else _binned(stack, *imaging.low_and_span(stack))
    return _remapped(cv2.equalizeHist, bins, images.shape[3])


@step(output_range=BYTE)
def clahe(images: Images, value_range: ValueRange, *, limit: ClipLimit = 2.0, tiles: Tiles = 4) -> Images:
    """Equalize each channel tile by tile, with limited contrast, over 0..255."""
    import cv2

    stack = imaging.planes(images)[..., None]
    bins = _binned(stack, floats(np.array([value_range.black])), floats(np.array([value_range.span])))
    return _remapped(cv2.createCLAHE(limit, (tiles, tiles)).apply, bins, images.shape[3])


def _by_depth(work: Callable[[Images], Images], images: Images) -> Images:
    """An image of whole values from 0 to 255 is 8-bit data, whatever type holds it."""
    if images.dtype == np.uint8:
        return work(images)
    rounded = np.rint(floats(images).clip(0, 255))
    whole = np.abs(flat(rounded - images)).max(axis=1) <= 1e-4 * flat(rounded).max(axis=1).clip(0, 1)
    if not whole.any():
        return work(images)
    exact = work(rounded.astype(np.uint8))
    return exact if whole.all() else np.where(whole[:, None, None, None], exact, work(images))


def _binned(images: Images, low: Floats, span: Floats) -> Array:
    """Bytes as they are; other values in 256 bins from `low` over `span`."""
    if images.dtype == np.uint8:
        return np.ascontiguousarray(images)
    places = np.subtract(images, low[:, None, None, None], dtype=np.float32)
    places *= (256 / np.where(span > 0, span, np.inf))[:, None, None, None]
    return places.clip(0, 255, out=places).astype(np.uint8)


def _remapped(remap: Callable[[Array, Array], object], bins: Array, channels: int) -> Images:
    done = np.empty_like(bins)
    for plane, target in zip(bins, done, strict=True):
        remap(plane, target)
    return imaging.from_planes(done[..., 0], channels)
