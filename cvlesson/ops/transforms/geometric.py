"""Transforms that move or cover pixels. What they vacate takes the image's median, unless it is reflected."""

from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cvlesson.ops.registry import Param, transform
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Images, Size, floats
from cvlesson.utils.random import Draws

LEAST_ERASED = 0.02  # share of the area; this and the count of attempts are torchvision's
_BOX_ATTEMPTS = 10

Pixels = Annotated[int, Param("Most pixels", min=0, max=256, pixels=True)]
Shift = Annotated[float, Param("Most share of each side", min=0, max=1)]
Turn = Annotated[float, Param("Most degrees", min=0, max=180)]
Slant = Annotated[float, Param("Most degrees", min=0, max=60)]
Zoom = Annotated[float, Param("Most change in scale", min=0, max=0.9)]
CropArea = Annotated[float, Param("Least share of the area", min=0.01, max=1)]
Ratio = Annotated[float, Param("Most change in aspect ratio", min=1, max=10)]
Padding = Annotated[float, Param("Share of each side that is first added by reflection", min=0, max=0.5)]
ErasedArea = Annotated[float, Param("Most share of the area", min=LEAST_ERASED, max=1)]
BoxSide = Annotated[float, Param("Share of each side", min=0.01, max=1)]


@transform(moves=True)
def shift(images: Images, out: Floats) -> Floats:
    """Move one pixel down and one right."""
    ones = np.ones(len(images), np.intp)
    return _shifted(images, ones, ones, out)


@transform(moves=True)
def hflip(images: Images) -> Images:
    """Mirror left to right."""
    if images.shape[3] == 1:
        return images[:, :, ::-1]
    import cv2

    # NumPy reverses interleaved channels a pixel at a time, several times slower.
    return cv2.flip(images.reshape(-1, *images.shape[2:]), 1).reshape(images.shape)


@transform(moves=True)
def vflip(images: Images) -> Images:
    """Mirror top to bottom."""
    return images[:, ::-1]


@transform(moves=True)
def rot90(images: Images) -> Images:
    """Turn a quarter clockwise; an oblong image is stretched back to its size."""
    height, width, channels = images.shape[1:]
    if channels == 1:
        turned = images[:, ::-1].transpose(0, 2, 1, 3)
    else:
        import cv2

        turned = imaging.each_image(lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE), images)
    return turned if height == width else imaging.resize(turned, Size(width, height))


@transform(moves=True)
def rot180(images: Images) -> Images:
    """Turn upside down."""
    return vflip(hflip(images))


@transform(moves=True)
def jitter(images: Images, draws: Draws, out: Floats, *, pixels: Pixels = 2) -> Floats:
    """Shift by a random whole number of pixels each way."""
    return _shifted(images, draws.integers(-pixels, pixels, 0), draws.integers(-pixels, pixels, 1), out)


@transform(moves=True)
def translate(images: Images, draws: Draws, out: Floats, *, share: Shift = 0.125) -> Floats:
    """Shift by a random share of the side each way, rounded to whole pixels."""
    down, right = (np.rint(draws.uniform(-share, share, axis) * images.shape[1 + axis]) for axis in (0, 1))
    return _shifted(images, down.astype(np.intp), right.astype(np.intp), out)


@transform(moves=True)
def rotate(images: Images, draws: Draws, out: Floats, *, degrees: Turn = 15.0) -> Floats:
    """Turn by a random angle either way; rotate:180 gives any angle."""
    angle = np.radians(draws.uniform(-degrees, degrees))
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
    return _warped_about_centre(images, linear, out)


@transform(moves=True)
def shear(images: Images, draws: Draws, out: Floats, *, degrees: Slant = 15.0) -> Floats:
    """Slant along each axis by a random angle either way."""
    across, down = (np.tan(np.radians(draws.uniform(-degrees, degrees, slot))) for slot in (0, 1))
    linear = np.stack([1 + across * down, across, down, np.ones(len(images))], axis=1).reshape(-1, 2, 2)
    return _warped_about_centre(images, linear, out)


@transform(moves=True)
def zoom(images: Images, draws: Draws, out: Floats, *, amount: Zoom = 0.15) -> Floats:
    """Scale about the centre by a random factor within 1 ± amount."""
    linear = np.eye(2) / draws.uniform(1 - amount, 1 + amount)[:, None, None]
    return _warped_about_centre(images, linear, out)


@transform(moves=True)
def resized_crop(
    images: Images, draws: Draws, out: Floats, *, area: CropArea = 0.5, ratio: Ratio = 1.333, pad: Padding = 0.0
) -> Floats:
    """Cut out a random box and stretch it to the image's size: the random resized crop. Padded, it also zooms out."""
    import cv2

    above, beside = (round(pad * side) for side in images.shape[1:3])
    padded = np.pad(images, [(0, 0), (above, above), (beside, beside), (0, 0)], "reflect") if pad else images
    boxes = _random_boxes(padded, draws, (padded_share(area, pad), 1), ratio)
    for image, target, box in zip(padded, out, boxes, strict=True):
        cv2.resize(floats(image[box]), target.shape[1::-1], target)
    return out


def padded_share(area: float, pad: float) -> float:
    """A share of an image's area, as a share of the padded image's."""
    return area / (1 + 2 * pad) ** 2


@transform(moves=True)
def erase(images: Images, draws: Draws, out: Floats, *, area: ErasedArea = 0.2, ratio: Ratio = 3.3) -> Floats:
    """Cover a box of random size and shape with the median: random erasing."""
    out[:] = images
    boxes = _random_boxes(images, draws, (LEAST_ERASED, area), ratio)
    for target, box, fill in zip(out, boxes, imaging.medians(images), strict=True):
        target[box] = fill
    return out


@transform(moves=True)
def cutout(images: Images, draws: Draws, out: Floats, *, side: BoxSide = 0.3333) -> Floats:
    """Cover a box of fixed size, at a random place, with the median."""
    count, height, width, channels = images.shape
    box = max(1, round(height * side)), max(1, round(width * side))
    out[:] = images
    tops, lefts = draws.integers(0, height - box[0], 0), draws.integers(0, width - box[1], 1)
    boxes = sliding_window_view(out.reshape(count, height, -1), (box[0], box[1] * channels), (1, 2), writeable=True)
    boxes[np.arange(count), tops, lefts * channels] = np.tile(imaging.medians(images)[:, 0], box[1])
    return out


def _random_boxes(images: Images, draws: Draws, areas: tuple[float, float], ratio: float) -> list[tuple[slice, slice]]:
    """For each image, the first of several random boxes that fits in it, or else the last one cut to fit."""
    sides = np.array(images.shape[1:3])
    shares = np.full((len(images), 2), np.inf)
    for attempt in range(_BOX_ATTEMPTS):
        too_large = (shares > 1).any(axis=1)
        if not too_large.any():
            break
        area, aspect = draws.uniform(*areas, 2 + 2 * attempt), ratio ** draws.uniform(-1, 1, 3 + 2 * attempt)
        shares[too_large] = np.sqrt(np.stack([area / aspect, area * aspect], axis=1))[too_large]
    lengths = np.rint(shares * sides).clip(1, sides).astype(np.intp)
    places = np.stack([draws.uniform(0, 1, axis) for axis in (0, 1)], axis=1)
    starts = (places * (sides - lengths + 1)).astype(np.intp)
    corners = np.concatenate([starts, starts + lengths], axis=1).tolist()
    return [(slice(top, bottom), slice(left, right)) for top, left, bottom, right in corners]


def _shifted(images: Images, down: Array, right: Array, out: Floats) -> Floats:
    """Each image moved by its own whole number of pixels: a window on a padded copy."""
    count, height, width, channels = images.shape
    down, right = down.clip(-height, height), right.clip(-width, width) * channels
    line, above, beside = width * channels, np.abs(down).max(), np.abs(right).max()
    padded = np.empty((count, height + 2 * above, line + 2 * beside), np.float32)
    padded[:] = np.tile(imaging.medians(images)[:, 0], padded.shape[2] // channels)
    padded[:, above : above + height, beside : beside + line] = images.reshape(count, height, line)
    windows = sliding_window_view(padded, (height, line), axis=(1, 2))
    out[:] = windows[np.arange(count), above - down, beside - right].reshape(images.shape)
    return out


def _warped_about_centre(images: Images, linear: Array, out: Floats) -> Floats:
    return imaging.warp(images, imaging.about_centre(linear, images), imaging.medians(images), out)
