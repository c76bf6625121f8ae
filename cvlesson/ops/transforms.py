"""Augmentations. One that takes `draws` is random, and pixels that one vacates take the image's median."""

from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from cvlesson.ops.registry import Param, transform
from cvlesson.ops.steps import KernelSize, equalize, invert
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Images, Size, floats
from cvlesson.utils.random import Draws
from cvlesson.utils.value_range import BYTE, UNIT, ValueRange

LEAST_ERASED = 0.02  # share of the area; this and the count of attempts are torchvision's
_BOX_ATTEMPTS = 10
# TrivialAugment's operations on tone, at about its strengths: the most change in a factor, the bits that are kept, and
# the share of white above which values are inverted. Its sharpening is left out: that depends on the image's size.
RETONINGS = {"brightness": 0.8, "contrast": 0.9, "saturation": 1.0, "posterize": 3, "solarize": 0.6}
_TONE_CHANGES = (*RETONINGS, "autocontrast", "equalize")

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
Offset = Annotated[float, Param("Offset, out of 255", min=-255, max=255)]
MostOffset = Annotated[float, Param("Most offset, out of 255", min=0, max=255)]
Contrast = Annotated[float, Param("Most change in contrast", min=0, max=1)]
Brightness = Annotated[float, Param("Most change in brightness", min=0, max=1)]
Saturation = Annotated[float, Param("Most change in saturation", min=0, max=1)]
Hue = Annotated[float, Param("Most turn of the hue, as a share of the circle", min=0, max=0.5)]
Sigma = Annotated[float, Param("Standard deviation, out of 255", min=0, max=255)]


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
    return _warped_about_centre(images, np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2), out)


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


@transform
def brightness(images: Images, value_range: ValueRange, out: Floats, *, offset: Offset = 25.0) -> Floats:
    """Add a fixed offset."""
    return _relit(images, value_range, 1, offset * value_range.span / 255, out)


@transform
def exposure(
    images: Images, value_range: ValueRange, draws: Draws, out: Floats, *, offset: MostOffset = 40.0
) -> Floats:
    """Add a random offset either way."""
    return _relit(images, value_range, 1, draws.uniform(-offset, offset) * value_range.span / 255, out)


@transform
def contrast(images: Images, value_range: ValueRange, draws: Draws, out: Floats, *, amount: Contrast = 0.4) -> Floats:
    """Stretch about the image's mean by a random factor within 1 ± amount."""
    factors = draws.uniform(1 - amount, 1 + amount)
    return _relit(images, value_range, factors, imaging.means(images) * (1 - factors), out)


@transform
def color_jitter(
    images: Images,
    value_range: ValueRange,
    draws: Draws,
    out: Floats,
    *,
    brightness: Brightness = 0.4,
    contrast: Contrast = 0.4,
    saturation: Saturation = 0.4,
    hue: Hue = 0.02,
) -> Floats:
    """Scale brightness, contrast and saturation by random factors within 1 ± each amount, and turn the hue."""
    import cv2

    _vary(imaging.to_unit(images, value_range, out), draws, brightness, contrast, saturation)
    if hue and images.shape[3] == 3:
        for image, turn in zip(out, draws.uniform(-hue, hue, 3).tolist(), strict=True):
            hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
            circles = hsv[..., 0] / 360 + turn
            hsv[..., 0] = 360 * (circles - np.floor(circles))  # NumPy's % is several times slower
            cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, image)
    return _from_unit(out, value_range)


@transform
def retone(images: Images, value_range: ValueRange, draws: Draws, out: Floats) -> Floats:
    """Apply one of TrivialAugment's strong changes of tone, such as solarizing or equalizing, picked at random."""
    picks = draws.integers(0, len(_TONE_CHANGES) - 1, 10)
    imaging.to_unit(images, value_range, out).clip(0, 1, out=out)
    for pick in np.unique(picks):
        rows = np.flatnonzero(picks == pick)
        out[rows] = _retoned(out[rows], draws.take(rows), _TONE_CHANGES[pick])
    return _from_unit(out, value_range)


@transform
def grayscale(images: Images, out: Floats) -> Floats:
    """Take the colour out, and keep the channels."""
    out[:] = _grey_like(images)
    return out


@transform
def noise(images: Images, value_range: ValueRange, draws: Draws, *, sigma: Sigma = 15.0) -> Floats:
    """Add Gaussian noise to every value."""
    values = draws.normal(images[0].size).reshape(images.shape)
    values *= sigma * value_range.span / 255
    values += floats(images)
    return values.clip(value_range.black, value_range.white, out=values)


@transform
def blur(images: Images, out: Floats, *, size: KernelSize = 5) -> Floats:
    """Apply a Gaussian filter."""
    return imaging.gaussian(images, size, out)


transform(invert)


def _from_unit(images: Floats, value_range: ValueRange) -> Floats:
    images *= value_range.span
    images += value_range.black
    return images


def _retoned(images: Floats, draws: Draws, name: str) -> Floats:
    """Of images in 0..1, which it may overwrite."""
    match name:
        case "posterize":
            steps = 2 ** RETONINGS[name]
            return floats(np.floor(images * steps).clip(0, steps - 1) / steps)
        case "solarize":
            return np.abs((images >= RETONINGS[name]) - images)
        case "autocontrast":  # each channel is stretched to 0..1, unless it is flat
            planes = imaging.planes(images)
            low, span = (values[:, None, None] for values in imaging.low_and_span(planes))
            return imaging.from_planes((planes - low * (span > 0)) / np.where(span > 0, span, 1), images.shape[3])
        case "equalize":
            return imaging.to_unit(equalize(np.rint(images * 255).astype(np.uint8)), BYTE)
    return _vary(images, draws, **{name: RETONINGS[name]})


def _vary(images: Floats, draws: Draws, brightness: float = 0, contrast: float = 0, saturation: float = 0) -> Floats:
    """In place, on images in 0..1."""
    _relit(images, UNIT, draws.uniform(1 - brightness, 1 + brightness, 0), 0, images)
    if contrast:
        factors = draws.uniform(1 - contrast, 1 + contrast, 1)
        _relit(images, UNIT, factors, imaging.means(imaging.luma(images)) * (1 - factors), images)
    if saturation and images.shape[3] == 3:
        grey = _grey_like(images)
        images -= grey
        images *= floats(draws.uniform(1 - saturation, 1 + saturation, 2))[:, None, None, None]
        images += grey
        images.clip(0, 1, out=images)
    return images


def _grey_like(images: Images) -> Images:
    """Their luma in every channel. NumPy broadcasts over interleaved channels several times slower."""
    if images.shape[3] == 1:
        return images
    import cv2

    return cv2.cvtColor(imaging.luma(images).reshape(-1, images.shape[2]), cv2.COLOR_GRAY2RGB).reshape(images.shape)


def _relit(images: Images, value_range: ValueRange, factors: ArrayLike, offsets: ArrayLike, out: Floats) -> Floats:
    """Each image times its factor, plus its offset."""
    np.multiply(images, np.asarray(factors, np.float32).reshape(-1, 1, 1, 1), out=out, dtype=np.float32)
    out += np.asarray(offsets, np.float32).reshape(-1, 1, 1, 1)
    return out.clip(value_range.black, value_range.white, out=out)
