"""Steps that work from each image's histogram of 256 bins."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from cvlesson.core import kernels
from cvlesson.core.data import BYTE, UNIT, Array, Floats, Images, Levels, floats
from cvlesson.core.registry import Param, step


@step(levels=UNIT)
def otsu(images: Images) -> Floats:
    """Binarize at each image's Otsu threshold: 1 above it, else 0. Colour turns grey first."""
    import cv2

    grey = kernels.luma(images)
    low, span = kernels.value_range(grey)
    bins = _binned(grey, low, span)
    scratch = np.empty_like(bins[0])
    found = [cv2.threshold(image, 0, 1, cv2.THRESH_OTSU, scratch)[0] for image in bins]
    thresholds = floats(np.array(found))
    if grey.dtype != np.uint8:
        thresholds = floats(low + (thresholds + 0.5) * span / 256)
    return floats(grey > np.where(span > 0, thresholds, np.inf)[:, None, None, None])


@step(levels=BYTE)
def equalize(images: Images) -> Floats:
    """Flatten each channel's histogram over 0..255."""
    import cv2

    stack = kernels.planes(images)[..., None]
    bins = stack if stack.dtype == np.uint8 else _binned(stack, *kernels.value_range(stack))
    return _remapped(cv2.equalizeHist, bins, images.shape[3])


@step(levels=BYTE)
def clahe(
    images: Images,
    levels: Levels,
    *,
    limit: Annotated[float, Param("Contrast limit", min=0.01, max=256)] = 2.0,
    tiles: Annotated[int, Param("Tiles a side", min=1, max=64)] = 4,
) -> Floats:
    """Equalize each channel tile by tile, with limited contrast, over 0..255."""
    import cv2

    stack = kernels.planes(images)[..., None]
    bins = _binned(stack, floats(np.array([levels.black])), floats(np.array([levels.span])))
    return _remapped(cv2.createCLAHE(limit, (tiles, tiles)).apply, bins, images.shape[3])


def _binned(images: Images, low: Floats, span: Floats) -> Array:
    """Bytes as they are; other values in 256 bins from `low` over `span`."""
    if images.dtype == np.uint8:
        return np.ascontiguousarray(images)
    share = (floats(images) - low[:, None, None, None]) / np.where(span > 0, span, np.inf)[:, None, None, None]
    return (share * 256).clip(0, 255).astype(np.uint8)


def _remapped(remap: Callable[[Array, Array], object], bins: Array, channels: int) -> Floats:
    done = np.empty_like(bins)
    for plane, target in zip(bins, done, strict=True):
        remap(plane, target)
    return floats(kernels.from_planes(done, channels))
