"""Arrays of images in the usual layouts, or as flat rows."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvlesson.readers import limits
from cvlesson.readers.decoding import colour
from cvlesson.readers.listing import (
    Layout,
    Listing,
    ReadOptions,
    array_column,
    error_context,
    label_column,
    natural_order,
    one_per_image,
    texts,
)
from cvlesson.readers.roles import Roles, with_columns
from cvlesson.utils.arrays import Array, Images
from cvlesson.utils.errors import InputError, Note
from cvlesson.utils.parallel import slices

_BATCH_BYTES = 4 << 20
_CHANNEL_COUNTS = (1, 3, 4)
_Arrays = Mapping[str, Array]


class FileArray(NamedTuple):
    """An array that is still in its file, to be read so many rows at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Callable[[int], Iterator[Array]]


def _blocks(values: Array | FileArray, most: int) -> Iterator[Array]:
    return values.blocks(most) if isinstance(values, FileArray) else (values[at] for at in slices(len(values), most))


def _layout(values: Array | FileArray, are_pixels: bool) -> Layout:
    match shape := values.shape[1:]:
        case (size,):
            limits.check_pixels(1, size)
            return _layout_of_rows(colour.checked(next(_blocks(values, 1 + _SAMPLED_VALUES // size))), are_pixels)
        case (height, width):
            return Layout(height, width, 1)
        case (height, width, channels) if channels in _CHANNEL_COUNTS:
            return Layout(height, width, channels)
        case (channels, height, width) if channels in _CHANNEL_COUNTS:
            return Layout(height, width, channels, channels_first=True)
    hint = "give N×H×W, N×H×W×C or N×C×H×W with 1, 3 or 4 channels, or N×K"
    raise InputError(f"an item of shape {shape} is not an image", hint)


def _without_alpha(images: Images) -> Images:
    """An array does not say what its fourth channel is. Alpha is mostly clear or solid, and near infrared is not."""
    fourth = images[..., 3]
    if ((fourth == 0) | (fourth == fourth.max())).mean() < 0.5:
        raise InputError("the fourth channel does not look like alpha", "choose three, as with images[..., :3]")
    return np.array([colour.opaque(image) for image in images])


def array_listing(name: str, values: Array | FileArray, are_pixels: bool = False) -> Listing:
    """With `are_pixels`, flat rows are known to be images, and not features."""
    with error_context(name):
        if values.dtype.kind not in "biuf":
            raise InputError(f"values of type {values.dtype} are not pixels", "give integers or floats")
        if 0 in values.shape:
            raise InputError(f"the shape {values.shape} holds no images", "check the array's shape")
        height, width, channels, channels_first = layout = _layout(values, are_pixels)
        limits.check_pixels(height, width)
        limits.check_count(values.shape[0])

    def batches() -> Iterator[Images]:
        with error_context(name):
            for block in _blocks(values, max(2, _BATCH_BYTES // (height * width * channels * values.dtype.itemsize))):
                block = colour.checked(block)
                if channels_first:
                    block = block.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
                images = block.reshape(-1, height, width, channels)
                yield _without_alpha(images) if channels == 4 else images

    rows, flat = np.arange(values.shape[0]), layout if len(values.shape) == 2 else None
    note = Note("info", "flat", f"Rows of {values.shape[-1]:,} values are read as {flat}.")
    return Listing(rows, rows, (batches,), flat, notes=(note,) if flat else ())


def as_array(name: str, values: Any) -> Array:
    try:
        return np.atleast_1d(np.asarray(values))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not an array: {error}", "give a NumPy array, or a list") from None


def memory_listing(images: Any) -> Listing:
    """An array of images, a list of images whose sizes may differ, or a list or column of files' paths."""
    if not isinstance(images, list | tuple):
        images = as_array("images", images)
        if images.dtype.kind not in "OUT" or images.ndim != 1:
            return array_listing("images", images)
    if any(isinstance(image, str | os.PathLike) for image in images):
        names = [str(os.fspath(path)) if isinstance(path, str | os.PathLike) else "" for path in images]
        if "" in names:
            raise InputError(f"row {names.index('')} names no file", "fill in the path, or drop the row")
        folder = Path.cwd()  # the files are read again later, perhaps from another working folder
        return Listing(np.array(names), [str(folder / name) for name in names])
    arrays = [as_array(f"image {index}", image) for index, image in enumerate(images)]
    if len({(array.shape, array.dtype) for array in arrays}) == 1:
        return array_listing("images", np.array(arrays))
    alone = (array_listing(f"image {index}", array[None]).arrays[0] for index, array in enumerate(arrays))
    return Listing(np.arange(len(arrays)), [next(batches())[0] for batches in alone])


def with_arrays(
    listing: Listing, roles: Roles, arrays: _Arrays, reading: ReadOptions, classes: Sequence[str] = (), prefix: str = ""
) -> Listing:
    """The listing with the labels, splits, groups, ids and other columns that these arrays hold."""
    count, columns = len(listing.ids), {}
    for key, values in arrays.items():
        with error_context(prefix + key):
            if key == roles.label:
                labels = columns[key] = label_column(values, count, classes)
                listing = listing._replace(labels=labels, labels_from="class list" if classes else "array")
            elif key != roles.id or key == roles.group:
                columns[key] = array_column(one_per_image(values, count), natural_order if key in roles else None)
            if key == roles.id:
                ids = one_per_image(values, count)
                ids = ids.astype(np.intp) if ids.dtype.kind in "iu" else np.array(texts(ids), str)
                listing = listing._replace(ids=ids)
    return with_columns(listing, roles, columns, reading)


_SAMPLED_VALUES = 1 << 17
_LEAST_SIDE = 5
_MOST_ASPECT = 12
_LEAST_VALUES = 700  # fewer can look smooth by chance
_SMOOTH = 0.75  # neighbours differ by at most this share of what any two values do
_CLEARLY = 0.85  # one gap is clearly the smaller below this share of another
_BEAT = 0.6  # of the steps between interleaved channels; enlarging an image leaves a fainter rhythm


def _layout_of_rows(rows: Array, are_pixels: bool = False) -> Layout:
    """What a sample of rows shows. Where it shows nothing: a square if they `are_pixels`, else a line of features."""
    size = rows.shape[1]
    squares = (Layout(side := math.isqrt(size // channels), side, channels) for channels in (1, 3))
    usual = next((square for square in squares if math.prod(square[:3]) == size), Layout(1, size, 1))
    if rows.size < _LEAST_VALUES or size < _LEAST_SIDE**2:
        return usual if are_pixels or _are_whole_pixel_values(rows) else Layout(1, size, 1)
    values = np.divide(rows, max(-float(rows.min()), float(rows.max())) or 1, dtype=np.float32)
    channels = _side_by_side(values)
    width = _width(values, channels)
    if width is None:
        if usual.channels == 3 and _is_stack_of_channels(values.reshape(-1, 3 * usual.height, usual.width)):
            return usual._replace(channels_first=True)
        if are_pixels or usual.height == 1 or _are_whole_pixel_values(rows):
            return usual
        # Embeddings of 576, 768 or 1024 values would fit a square too.
        is_smooth = _gap(values, usual.width * usual.channels) < _CLEARLY * _shuffled_gap(values)
        return usual if is_smooth else Layout(1, size, 1)
    height = size // (width * channels)
    is_stacked = channels == 1 and _is_stack_of_channels(values.reshape(-1, height, width))
    found = Layout(height // 3, width, 3, True) if is_stacked else Layout(height, width, channels)
    row, usual_row = width * channels, usual.width * usual.channels
    if usual.height == 1 or row == usual_row or found[:3] == usual[:3]:
        return found
    return found if _gap(values, row) < _CLEARLY * _gap(values, usual_row) else usual


def _gap(values: Array, distance: int) -> float:
    """How much values this far apart differ."""
    return float(np.abs(values[:, distance:] - values[:, :-distance]).mean())


def _shuffled_gap(values: Array) -> float:
    """How much any two values of a row differ."""
    return float(np.abs(values - np.random.default_rng(0).permutation(values, axis=1)).mean())


def _are_whole_pixel_values(rows: Array) -> bool:
    """As they are, or divided by 255."""
    values = rows * (255.0 if rows.max() <= 1 else 1.0)
    return bool(values.min() >= 0 and np.abs(values - np.rint(values)).max() < 0.01)


def _side_by_side(values: Array) -> int:
    """How many channels lie side by side. They give the steps between values a beat of that length."""
    size = values.shape[1]
    if size % 4 == 0 and _gap(values, 4) < _SMOOTH * min(_gap(values, distance) for distance in (1, 2, 3)):
        return 4
    if size % 3:
        return 1
    steps = np.abs(np.diff(values)).mean(axis=0)
    beats = [steps[first::3].mean() for first in range(3)]
    return 3 if min(beats) < _BEAT * max(beats) or _gap(values, 3) < 0.99 * _gap(values, 2) else 1


def _width(values: Array, channels: int) -> int | None:
    """A pixel is more like the one below it than like those on either side of that one."""
    pixels = values.shape[1] // channels
    least = max(_LEAST_SIDE, math.isqrt(pixels // (3 * _MOST_ASPECT)))
    most = min(pixels // _LEAST_SIDE, math.isqrt(pixels * _MOST_ASPECT))
    gaps = {width: _gap(values, width * channels) for width in range(least, most + 1) if pixels % width == 0}
    smooth = _SMOOTH * _shuffled_gap(values)
    if _gap(values, channels) >= smooth:
        return None
    for width in sorted(gaps, key=gaps.__getitem__):
        if gaps[width] < min(smooth, *(_gap(values, (width + aside) * channels) for aside in (-1, 1))):
            # Features such as HOG repeat every few values, where a picture's pixels only drift apart.
            along = [_gap(values, distance * channels) for distance in range(1, min(width // 2, 12) + 1)]
            return width if (along >= _CLEARLY * np.maximum.accumulate(along)).all() else None
    return None


def _is_stack_of_channels(images: Array) -> bool:
    """Whether the thirds of a tall image share their fine detail, or meet in its two sharpest edges."""
    count, height, _ = images.shape
    if height % 3 or height < 3 * _LEAST_SIDE:
        return False
    edges = np.abs(np.diff(images, axis=1)).mean(axis=(0, 2))
    seams = [height // 3 - 1, 2 * height // 3 - 1]
    if _SMOOTH * edges[seams].min() > np.delete(edges, seams).max():
        return True
    detail = np.diff(np.diff(images.reshape(count, 3, height // 3, -1), axis=2), axis=3)
    return bool((detail[:, :-1] * detail[:, 1:]).mean() > np.square(detail).mean() / 2)
