"""Transforms that change pixel values in place. Offsets are out of 255, scaled to the data's range."""

from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from cvlesson.ops.registry import Param, transform
from cvlesson.ops.steps.filters import KernelSize
from cvlesson.ops.steps.intensity import equalize, invert
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Floats, Images, floats
from cvlesson.utils.random import Draws
from cvlesson.utils.value_range import BYTE, UNIT, ValueRange

# TrivialAugment's operations on tone, at about its strengths: the most change in a factor, the bits that are kept, and
# the share of white above which values are inverted. Its sharpening is left out: that depends on the image's size.
RETONINGS = {
    "brightness": 0.8,
    "contrast": 0.9,
    "saturation": 1.0,
    "posterize": 3,
    "solarize": 0.6,
    "autocontrast": 0,
    "equalize": 0,
}

Offset = Annotated[float, Param("Offset, out of 255", min=-255, max=255)]
MostOffset = Annotated[float, Param("Most offset, out of 255", min=0, max=255)]
Contrast = Annotated[float, Param("Most change in contrast", min=0, max=1)]
Brightness = Annotated[float, Param("Most change in brightness", min=0, max=1)]
Saturation = Annotated[float, Param("Most change in saturation", min=0, max=1)]
Hue = Annotated[float, Param("Most turn of the hue, as a share of the circle", min=0, max=0.5)]
Sigma = Annotated[float, Param("Standard deviation, out of 255", min=0, max=255)]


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
    imaging.to_unit(images, value_range, out)
    _scale_brightness(out, draws, brightness)
    _scale_contrast(out, draws, contrast)
    _scale_saturation(out, draws, saturation)
    if hue and images.shape[3] == 3:
        _turn_hue(out, draws.uniform(-hue, hue, 3))
    return _from_unit(out, value_range)


@transform
def retone(images: Images, value_range: ValueRange, draws: Draws, out: Floats) -> Floats:
    """Apply one of TrivialAugment's strong changes of tone, such as solarizing or equalizing, picked at random."""
    picks = draws.integers(0, len(RETONINGS) - 1, 10)
    imaging.to_unit(images, value_range, out).clip(0, 1, out=out)
    for pick, (name, amount) in enumerate(RETONINGS.items()):
        rows = np.flatnonzero(picks == pick)
        if len(rows):
            out[rows] = _retoned(out[rows], draws.take(rows), name, amount)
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


def _retoned(images: Floats, draws: Draws, name: str, amount: float) -> Floats:
    """Of images in 0..1, which it may overwrite."""
    match name:
        case "brightness":
            return _scale_brightness(images, draws, amount)
        case "contrast":
            return _scale_contrast(images, draws, amount)
        case "saturation":
            return _scale_saturation(images, draws, amount)
        case "posterize":
            steps = 2**amount
            return floats(np.floor(images * steps).clip(0, steps - 1) / steps)
        case "solarize":
            return np.abs((images >= amount) - images)
        case "autocontrast":  # each channel is stretched to 0..1, unless it is flat
            planes = imaging.planes(images)
            low, span = (values[:, None, None] for values in imaging.low_and_span(planes))
            return imaging.from_planes((planes - low * (span > 0)) / np.where(span > 0, span, 1), images.shape[3])
        case "equalize":
            return imaging.to_unit(equalize(np.rint(images * 255).astype(np.uint8)), BYTE)
    raise LookupError(name)


def _scale_brightness(images: Floats, draws: Draws, amount: float) -> Floats:
    return _relit(images, UNIT, draws.uniform(1 - amount, 1 + amount, 0), 0, images)


def _scale_contrast(images: Floats, draws: Draws, amount: float) -> Floats:
    factors = draws.uniform(1 - amount, 1 + amount, 1)
    return _relit(images, UNIT, factors, imaging.means(imaging.luma(images)) * (1 - factors), images)


def _scale_saturation(images: Floats, draws: Draws, amount: float) -> Floats:
    if images.shape[3] == 1:
        return images
    grey = _grey_like(images)
    images -= grey
    images *= floats(draws.uniform(1 - amount, 1 + amount, 2))[:, None, None, None]
    images += grey
    return images.clip(0, 1, out=images)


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


def _turn_hue(images: Floats, turns: Array) -> None:
    """In place, on RGB images in 0..1."""
    import cv2

    for image, turn in zip(images, turns.tolist(), strict=True):
        hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
        circles = hsv[..., 0] / 360 + turn
        hsv[..., 0] = 360 * (circles - np.floor(circles))  # NumPy's % is several times slower
        cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, image)
