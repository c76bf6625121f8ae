"""Image arithmetic that steps, transforms and extractors share. OpenCV is imported late, to keep start-up short."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Images, Size, flat, floats
from cvlesson.utils.parallel import rows_per_chunk, slices
from cvlesson.utils.value_range import ValueRange

SMALL_SIDE = 64  # up to here, two matrix products for the batch beat an OpenCV call per image
_COUNTED_PIXELS = 4096  # past here, a histogram finds the median of bytes sooner than sorting
_FLAT_RANGE = 2e-6  # filtering a flat image in float32 leaves ripples below this share of its value

Taps = tuple[float, ...]  # a filter's kernel along one axis


def each_image(work: Callable[[Array], Array], images: Images) -> Images:
    """An OpenCV function over a batch, which keeps the channel axis that OpenCV drops."""
    done = np.array([work(image) for image in images]) if len(images) != 1 else work(images[0])[None]
    return done.reshape(*done.shape[:3], -1)


def planes(images: Images) -> Array:
    """Every channel as a grey image of its own: (N·C)×H×W."""
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2)).reshape(-1, *images.shape[1:3])


def from_planes(stack: Array, channels: int) -> Images:
    return np.ascontiguousarray(stack.reshape(-1, channels, *stack.shape[1:]).transpose(0, 2, 3, 1))


def separable(images: Images, down: Floats, across: Floats) -> Floats:
    """Mix the rows by one matrix and the columns by another."""
    stack = floats(planes(images))
    mixed = (stack.reshape(-1, stack.shape[2]) @ across.T).reshape(len(stack), stack.shape[1], -1)
    return from_planes(down @ mixed, images.shape[3])


def is_small(images: Images) -> bool:
    return max(images.shape[1:3]) <= SMALL_SIDE


def resize(images: Images, size: Size) -> Floats:
    """Area averages where a side shrinks, bilinear where it grows."""
    height, width = images.shape[1:3]
    if (width, height) == size:
        return floats(images)
    if is_small(images):
        return separable(images, _resampling(height, size.height), _resampling(width, size.width))
    return _resize_each(floats(images), size)


def resize_keeping_type(images: Images, size: Size) -> Images:
    """As `resize`, but bytes stay bytes, which take a quarter of the memory."""
    if images.dtype != np.uint8:
        return resize(images, size)
    if images.shape[2:0:-1] == size:
        return images
    return np.rint(resize(images, size)).astype(np.uint8) if is_small(images) else _resize_each(images, size)


def _resize_each(images: Images, size: Size) -> Images:
    import cv2

    # INTER_AREA stops averaging once either side grows, so shrink first and grow after.
    shrunk = (min(images.shape[2], size.width), min(images.shape[1], size.height))
    small = each_image(lambda image: cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA), images)
    return small if shrunk == size else each_image(lambda image: cv2.resize(image, size), small)


@lru_cache(maxsize=1024)
def _resampling(side: int, target: int) -> Floats:
    import cv2

    method = cv2.INTER_AREA if target < side else cv2.INTER_LINEAR
    return floats(cv2.resize(np.eye(side, dtype=np.float32), (side, target), interpolation=method))


def filtered(images: Images, down: Taps, across: Taps, out: Floats | None = None) -> Floats:
    """Correlate the columns with one kernel and the rows with another, with the border reflected."""
    import cv2

    if is_small(images):
        done = separable(images, _filter_matrix(images.shape[1], down), _filter_matrix(images.shape[2], across))
        if out is not None:
            out[:] = done
        return done
    out = np.empty(images.shape, np.float32) if out is None else out
    for image, target in zip(images if images.dtype == np.uint8 else floats(images), out, strict=True):
        cv2.sepFilter2D(image, cv2.CV_32F, np.array(across), np.array(down), target)
    return out


@lru_cache(maxsize=64)
def _filter_matrix(side: int, taps: Taps) -> Floats:
    """OpenCV's own border, read off its filtering of the identity."""
    import cv2

    return floats(cv2.sepFilter2D(np.eye(side), -1, np.ones(1), np.array(taps)))


def gaussian(images: Images, size: int, out: Floats | None = None) -> Floats:
    import cv2

    taps = tuple(cv2.getGaussianKernel(size, 0).ravel().tolist())
    # OpenCV rounds wide kernels differently on bytes, and a result must not depend on the type.
    return filtered(floats(images), taps, taps, out)


def luma(images: Images) -> Images:
    if images.shape[3] == 1:
        return images
    import cv2

    grey = np.empty((*images.shape[:3], 1), np.float32)
    for rows in slices(len(images), rows_per_chunk(images)):  # so that the floats stay in cache
        lines = floats(images[rows]).reshape(-1, images.shape[2], 3)
        cv2.cvtColor(lines, cv2.COLOR_RGB2GRAY, grey[rows].reshape(lines.shape[:2]))
    return grey


def means(images: Images) -> Array:
    """Each image's mean over all its values."""
    values = flat(images)
    return values.sum(axis=1, dtype=np.uint64 if values.dtype == np.uint8 else np.float64) / values.shape[1]


def medians(images: Images) -> Floats:
    """Each channel's median, as N×1×1×C."""
    count, height, width, channels = images.shape
    ranks = (height * width - 1) // 2, height * width // 2
    if images.dtype == np.uint8 and _COUNTED_PIXELS < height * width < 1 << 24:
        import cv2

        counts = [cv2.calcHist([image], [c], None, [256], [0, 256]) for image in images for c in range(channels)]
        totals = np.reshape(counts, (-1, 256)).cumsum(axis=1)
        lower, upper = ((totals <= rank).sum(axis=1) for rank in ranks)
    else:
        values = images.transpose(0, 3, 1, 2).astype(np.float32, order="C").reshape(count * channels, -1)
        values.sort(axis=1)  # a partition is five times slower where most pixels are equal
        lower, upper = values[:, ranks].T
    return floats((lower + upper) / 2).reshape(count, 1, 1, channels)


def border(images: Images) -> Images:
    """The outermost pixels, as N×1×P×C."""
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)[:, None]


def low_and_span(images: Images) -> tuple[Floats, Floats]:
    """Each image's least value and its range, which is exactly 0 for a flat image."""
    values = flat(images)
    low, high = floats(values.min(axis=1)), floats(values.max(axis=1))
    span = high - low
    span[span <= _FLAT_RANGE * np.abs(high)] = 0
    return low, span


def warp(images: Images, to_source: Array, fill: Floats, out: Floats) -> Floats:
    """Sample bilinearly where each image's 2×3 matrix sends an output pixel's (x, y)."""
    import cv2

    sources = floats(images) if is_small(images) else map(floats, images)  # a large one stays in cache
    size, flags = (images.shape[2], images.shape[1]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for source, matrix, target, value in zip(sources, to_source, out, flat(fill).tolist(), strict=True):
        cv2.warpAffine(source, matrix, size, target, flags, cv2.BORDER_CONSTANT, value)
    return out


def about_centre(linear: Array, images: Images, onto: Array | None = None) -> Array:
    """2×3 matrices with these 2×2 parts that send the image's centre onto itself, or onto the given (x, y)."""
    centre = (np.array(images.shape[2:0:-1]) - 1) / 2
    offset = (centre if onto is None else onto) - linear @ centre
    return np.concatenate([linear, offset[:, :, None]], axis=2)


def boxes(masks: Array) -> Array:
    """The (top, left, height, width) that holds each mask's true pixels; all 0 where it has none."""
    pixels = masks[..., 0].transpose(1, 2, 0)
    pixels = np.ascontiguousarray(pixels) if is_small(masks) else pixels  # short axes reduce quickly across the batch
    found = np.empty((4, len(masks)), np.intp)
    for axis in (0, 1):
        lines = pixels.max(axis=1 - axis)
        found[axis] = lines.argmax(axis=0)
        found[axis + 2] = (len(lines) - lines[::-1].argmax(axis=0) - found[axis]) * lines.any(axis=0)
    return found.T


def to_unit(images: Images, value_range: ValueRange, out: Floats | None = None) -> Floats:
    """With black at 0 and white at 1."""
    above_black = np.subtract(images, value_range.black, dtype=np.float32) if value_range.black else images
    return np.divide(above_black, value_range.span, out=out, dtype=np.float32)


def standard_scores(images: Images, out: Floats | None = None) -> Floats:
    """Each image less its mean, over its deviation; all 0 for a flat one."""
    values = flat(np.empty(images.shape, np.float32) if out is None else out)
    values[:] = flat(images)
    # Sums in short runs, by BLAS: quick, and as exact on a large image as on a small one.
    runs = values.reshape(len(values), images.shape[1] if images.ndim == 4 and values.shape[1] > 4096 else 1, -1)
    mean = np.vecdot(runs, np.ones(runs.shape[2], np.float32)).sum(axis=1) / values.shape[1]
    values -= mean[:, None]
    with np.errstate(over="ignore"):
        deviation = np.sqrt(np.vecdot(runs, runs).sum(axis=1) / values.shape[1])
    # Rounding leaves a flat image a tiny deviation, and squares of extreme values leave float32's range.
    for row in ((deviation <= 1e-3 * np.abs(mean) + 1e-15) | np.isinf(deviation)).nonzero()[0]:
        _, span = low_and_span(images[row : row + 1])
        values[row] -= values[row].mean(dtype=np.float64)
        deviation[row] = values[row].std(dtype=np.float64) if span[0] else np.inf
    values *= 1 / deviation[:, None]
    return values.reshape(images.shape)


def unit_rows(values: Floats) -> Floats:
    """Vectors along the last axis, at length 1; a zero vector stays zero."""
    return values / np.maximum(np.sqrt(np.vecdot(values, values)), 1e-20)[..., None]
