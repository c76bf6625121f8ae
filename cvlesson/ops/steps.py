"""Preprocessing steps: filters, projections that are fitted on the training images, intensity, and size."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Annotated

import numpy as np

from cvlesson.ops.registry import MAX_SIDE, Param, step
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Images, Size, flat, floats
from cvlesson.utils.errors import InputError, counted
from cvlesson.utils.pca import Projection, Sample, Spectrum, whitening
from cvlesson.utils.value_range import BYTE, STANDARD, UNIT, ValueRange

ORIENTATIONS = 9
_SOBEL_SMOOTH, _SOBEL_SLOPE = (1.0, 2.0, 1.0), (-1.0, 0.0, 1.0)
_STEEPEST = 20**0.5  # Sobel's largest magnitude on values from 0 to 1

DEFAULT_COMPONENTS = 32
WHITENING_FLOOR = 1e-6
DEFAULT_SIZE = Size(32, 32)

KernelSize = Annotated[int, Param("Kernel side", min=1, max=99, odd=True, pixels=True)]
CellSide = Annotated[int, Param("Cell side", min=1, max=256)]
Components = Annotated[int | None, Param(f"Components: {DEFAULT_COMPONENTS}, or as many as there are", min=1, max=1e5)]
Floor = Annotated[float, Param("Least eigenvalue, over the largest", min=1e-9, max=1)]
ClipLimit = Annotated[float, Param("Contrast limit", min=0.01, max=256)]
Tiles = Annotated[int, Param("Tiles a side", min=1, max=64)]
Target = Annotated[Size, Param("Width and height", min=1, max=MAX_SIDE)]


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
    first_bins = np.arange(count * rows * columns).reshape(count, rows, 1, columns) * ORIENTATIONS
    bins = bins.reshape(count, rows, cell, -1) + first_bins.repeat(cell, axis=3)
    sums = np.bincount(bins.ravel(), np.sqrt(strength).ravel(), count * rows * columns * ORIENTATIONS)
    return floats(sums / cell**2).reshape(count, rows, columns, ORIENTATIONS)


def _about_zero(value_range: ValueRange) -> ValueRange:
    return ValueRange(-value_range.span / 2, value_range.span / 2)


@step(output_range=_about_zero, takes_flat=True)
def center(train: Sample) -> Projection:
    """Subtract the mean training image."""
    return Projection(train.mean)


@step(output_range=STANDARD, takes_flat=True)
def standardize(train: Sample) -> Projection:
    """Give each pixel mean 0 and deviation 1 over the training images."""
    return Projection(train.mean, _inverse_deviation(train.variance, train.mean))


@step(output_range=STANDARD)
def channel_norm(train: Sample) -> Projection:
    """Give each channel mean 0 and deviation 1 over the training images."""
    means, variances = (array.reshape(-1, train.images.shape[3]) for array in (train.mean, train.variance))
    mean = means.mean(axis=0, dtype=np.float64)
    variance = (variances + (means - mean) ** 2).mean(axis=0)
    return Projection(np.tile(floats(mean), len(means)), np.tile(_inverse_deviation(variance, mean), len(means)))


@step(output_range=_about_zero, takes_flat=True, flattens=True)
def pca(train: Sample, *, k: Components = None) -> Projection:
    """Flatten to the leading principal components of the training images."""
    return Projection(train.mean, axes=_leading(train, k).axes)


@step(output_range=STANDARD, takes_flat=True, flattens=True)
def whiten(train: Sample, *, k: Components = None) -> Projection:
    """Flatten to the leading principal components, each scaled to deviation 1."""
    variances, axes = _leading(train, k)
    return Projection(train.mean, whitening(variances, WHITENING_FLOOR), axes)


@step(output_range=STANDARD, takes_flat=True)
def zca(train: Sample, *, floor: Floor = 1e-4) -> Projection:
    """Whiten, then turn back to pixels."""
    variances, axes = train.spectrum
    return Projection(train.mean, whitening(variances, floor), axes, turns_back=True)


def _inverse_deviation(variance: Array, mean: Array) -> Floats:
    """A value that never varies is left unscaled."""
    deviation = np.sqrt(variance)
    return floats(1 / np.where(deviation > 1e-6 * np.abs(mean) + 1e-30, deviation, 1))


def _leading(train: Sample, k: int | None) -> Spectrum:
    count, width = train.values.shape
    most = max(1, min(count - 1, width))
    if k is not None and k > most:
        limit = counted(count, "training image") if most < width else f"images of {counted(width, 'value')}"
        hint = f"ask for {most} or fewer" + (", or train on more images" if most < width else "")
        raise InputError(f"{limit} give at most {counted(most, 'component')}, not {k}", hint)
    k = k or min(most, DEFAULT_COMPONENTS)
    variances, axes = train.spectrum
    return Spectrum(variances[:k], floats(axes[:, :k]))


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
    return np.subtract(value_range.black + value_range.white, images, dtype=np.float32)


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
    import cv2

    return _by_depth(partial(_by_channel, cv2.equalizeHist), images)


@step(output_range=BYTE)
def clahe(images: Images, value_range: ValueRange, *, limit: ClipLimit = 2.0, tiles: Tiles = 4) -> Images:
    """Equalize each channel tile by tile, with limited contrast, over 0..255."""
    import cv2

    bins = _binned(images, floats(np.array([value_range.black])), floats(np.array([value_range.span])))
    return _by_channel(cv2.createCLAHE(limit, (tiles, tiles)).apply, bins)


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


def _by_channel(remap: Callable[[Array, Array], object], images: Images) -> Images:
    stack = imaging.planes(images)[..., None]
    bins = stack if stack.dtype == np.uint8 else _binned(stack, *imaging.low_and_span(stack))
    done = np.empty_like(bins)
    for plane, target in zip(bins, done, strict=True):
        remap(plane, target)
    return imaging.from_planes(done[..., 0], images.shape[3])


@step(resizes=True)
def letterbox(images: Images, *, size: Target = DEFAULT_SIZE) -> Floats:
    """Fit the whole image into a size, keep its aspect ratio, and pad with its median."""
    count, height, width, channels = images.shape
    factor = min(size.width / width, size.height / height)
    inner = Size(max(1, round(width * factor)), max(1, round(height * factor)))
    content = imaging.resize(images, inner)
    if inner == size:
        return content
    boxed = np.empty((count, size.height, size.width, channels), np.float32)
    boxed[:] = imaging.medians(content)
    top, left = (size.height - inner.height) // 2, (size.width - inner.width) // 2
    boxed[:, top : top + inner.height, left : left + inner.width] = content
    return boxed


@step(resizes=True)
def resize(images: Images, *, size: Target = DEFAULT_SIZE) -> Floats:
    """Stretch to a size: area averages where a side shrinks, bilinear where it grows."""
    return imaging.resize(images, size)


@step
def pool(images: Images, *, size: Annotated[int, Param("Block side", min=1, max=MAX_SIDE)] = 2) -> Floats:
    """Average each square block of pixels into one; rows and columns left over are dropped."""
    height, width = images.shape[1:3]
    if size > min(height, width):
        raise InputError(f"{width}x{height} images hold no block of {size}x{size}", f"use pool:{min(height, width)}")
    whole_blocks = floats(images[:, : height - height % size, : width - width % size])
    rows = reduce(np.add, (whole_blocks[:, start::size] for start in range(size)))
    return reduce(np.add, (rows[:, :, start::size] for start in range(size))) / np.float32(size**2)


@step
def crop(images: Images, out: Floats) -> Floats:
    """Enlarge the foreground's bounding box to fill the image, keeping its aspect ratio."""
    bright = otsu(images)
    # The foreground is the side of Otsu's threshold that the border mostly is not.
    ground_is_bright = imaging.border(bright).mean(axis=(1, 2, 3), keepdims=True) > 0.5
    box = imaging.boxes(bright != ground_is_bright)
    starts, lengths = box[:, [1, 0]], box[:, [3, 2]]  # as (x, y)
    sides = np.array(images.shape[2:0:-1])
    lengths = np.where(lengths > 0, lengths, sides)
    linear = np.eye(2) * (lengths / sides).max(axis=1)[:, None, None]
    to_source = imaging.about_centre(linear, images, onto=starts + (lengths - 1) / 2)
    return imaging.warp(images, to_source, imaging.medians(imaging.border(images)), out)


@step
def deskew(images: Images, out: Floats) -> Floats:
    """Shear slanted ink upright, by its second moments."""
    ground = imaging.medians(imaging.border(images))
    ink = np.abs(imaging.luma(images) - imaging.luma(ground), dtype=np.float32)[..., 0]
    height, width = ink.shape[1:]
    row_mass, row_x = (ink @ floats(np.vander(np.arange(width), 2, increasing=True))).astype(float).transpose(2, 0, 1)
    mass = np.maximum(row_mass.sum(axis=1, keepdims=True), 1e-30)
    y = np.arange(height) - row_mass @ np.arange(height)[:, None] / mass
    along, across = (row_mass * y * y).sum(axis=1), (row_x * y).sum(axis=1)
    linear = np.tile(np.eye(2), (len(images), 1, 1))
    linear[:, 0, 1] = (across / np.where(along > 1e-2 * mass[:, 0], along, np.inf)).clip(-1, 1)
    return imaging.warp(images, imaging.about_centre(linear, images), ground, out)


@step(resizes=True)
def centre_crop(images: Images, *, size: Target = DEFAULT_SIZE) -> Floats:
    """Fill a size with the middle of the image, keep its aspect ratio, and cut off the rest."""
    height, width = images.shape[1:3]
    scale = min(height / size.height, width / size.width)
    rows, columns = max(1, round(size.height * scale)), max(1, round(size.width * scale))
    top, left = (height - rows) // 2, (width - columns) // 2
    return imaging.resize(images[:, top : top + rows, left : left + columns], size)
