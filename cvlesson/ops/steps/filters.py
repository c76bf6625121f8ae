"""Steps that look at each pixel's neighbourhood."""

from functools import lru_cache
from typing import Annotated

import numpy as np

from cvlesson.ops.registry import Param, step
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Images, flat, floats
from cvlesson.utils.value_range import UNIT, ValueRange

KernelSize = Annotated[int, Param("Kernel side", min=1, max=99, odd=True, pixels=True)]
CellSide = Annotated[int, Param("Cell side", min=1, max=256)]
ORIENTATIONS = 9
_SOBEL_SMOOTH, _SOBEL_SLOPE = (1.0, 2.0, 1.0), (-1.0, 0.0, 1.0)
_STEEPEST = 20**0.5  # Sobel's largest magnitude on values from 0 to 1


@step
def blur(images: Images, out: Floats, *, size: KernelSize = 5) -> Floats:
    """Apply a Gaussian filter, as OpenCV's GaussianBlur with sigma 0."""
    return imaging.gaussian(images, size, out)


@step
def median(images: Images, *, size: KernelSize = 3) -> Images:
    """Replace each pixel with the median of its neighbourhood."""
    import cv2

    if images.dtype != np.uint8 and size > 5:  # beyond OpenCV
        from scipy.ndimage import median_filter

        return median_filter(floats(images), (1, size, size, 1), mode="nearest")
    values = images if images.dtype == np.uint8 else floats(images)
    if not imaging.is_small(images):
        return imaging.each_image(lambda image: cv2.medianBlur(image, size), values)
    # Side by side, with their edges repeated between them, small images filter as one wide image.
    count, height, width, channels = images.shape
    reach = size // 2
    strip = np.pad(values.transpose(1, 0, 2, 3), ((0, 0), (0, 0), (reach, reach), (0, 0)), mode="edge")
    done = cv2.medianBlur(np.ascontiguousarray(strip).reshape(height, -1, channels), size)
    return done.reshape(height, count, -1, channels)[:, :, reach : reach + width].transpose(1, 0, 2, 3)


@step(output_range=lambda value_range: ValueRange(0.0, value_range.span * _STEEPEST))
def gradient(images: Images, value_range: ValueRange, out: Floats) -> Floats:
    """Take the magnitude of the 3x3 Sobel gradient in each channel."""
    dx = imaging.filtered(images, _SOBEL_SMOOTH, _SOBEL_SLOPE)
    dy = imaging.filtered(images, _SOBEL_SLOPE, _SOBEL_SMOOTH)
    # Not cv2.magnitude, whose last bit depends on where the arrays lie in memory.
    if not 1e-9 < value_range.span < 1e9:  # squares would leave float32's range
        return np.hypot(dx, dy, out=out)
    dx *= dx
    dx += np.square(dy, out=dy)
    return np.sqrt(dx, out=out)


@step(output_range=UNIT, flattens=True)
def hog(images: Images, value_range: ValueRange, *, cell: CellSide = 4) -> Floats:
    """Flatten to histograms of oriented gradients: 9 bins, blocks of 2x2 cells, L2-Hys."""
    values = np.multiply(images, 255 / value_range.span, dtype=np.float32)
    cells = _orientation_histograms(values, min(cell, *images.shape[1:3]))
    rows, columns = (max(1, side - 1) for side in cells.shape[1:3])
    corners = [(y, x) for y in range(cells.shape[1] - rows + 1) for x in range(cells.shape[2] - columns + 1)]
    blocks = np.concatenate([cells[:, y : y + rows, x : x + columns] for y, x in corners], axis=3)
    blocks /= np.sqrt(np.vecdot(blocks, blocks) + 1e-10)[..., None]
    np.minimum(blocks, 0.2, out=blocks)
    blocks /= np.sqrt(np.vecdot(blocks, blocks) + 1e-10)[..., None]
    return flat(blocks)


def _orientation_histograms(images: Floats, cell: int) -> Floats:
    count, height, width, channels = images.shape
    stack = imaging.planes(images).reshape(count, channels, height, width)
    dy, dx = np.zeros_like(stack), np.zeros_like(stack)
    np.subtract(stack[:, :, 2:], stack[:, :, :-2], out=dy[:, :, 1:-1])
    np.subtract(stack[..., 2:], stack[..., :-2], out=dx[..., 1:-1])
    energy = dx * dx + dy * dy
    best = [array[:, 0] for array in (energy, dy, dx)]
    for channel in range(1, channels):  # each pixel takes its strongest channel
        stronger = energy[:, channel] > best[0]
        best = [np.where(stronger, new[:, channel], old) for new, old in zip((energy, dy, dx), best, strict=True)]
    rows, columns = height // cell, width // cell
    strength, rise, run = (array[:, : rows * cell, : columns * cell] for array in best)
    # Mirroring into the upper half plane makes opposite directions one orientation.
    angle = np.arctan2(np.abs(rise), np.where(rise == 0, 1, run * np.sign(rise)))
    bins = np.minimum(angle * np.float32(ORIENTATIONS / np.pi), ORIENTATIONS - 1).astype(np.intp)
    bins += _first_bins(count, rows, columns, cell)
    sums = np.bincount(bins.ravel(), np.sqrt(strength).ravel(), count * rows * columns * ORIENTATIONS)
    return floats(sums / cell**2).reshape(count, rows, columns, ORIENTATIONS)


@lru_cache(maxsize=4)
def _first_bins(count: int, rows: int, columns: int, cell: int) -> Array:
    cells = np.arange(count * rows * columns).reshape(count, rows, columns)
    return cells.repeat(cell, axis=1).repeat(cell, axis=2) * ORIENTATIONS
