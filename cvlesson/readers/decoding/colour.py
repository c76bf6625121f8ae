"""Rules for pixel values, shared by files and arrays. Channels are the last axis."""

import numpy as np

from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError
from cvlesson.utils.value_range import ValueRange

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def opaque(image: Array, is_premultiplied: bool = False) -> Array:
    """An image whose last channel is alpha, laid on mid-grey, where dark and light ink both show."""
    ink, alpha = image[..., :-1], image[..., -1:]
    if not alpha.any():
        raise InputError("wholly transparent", "remove the alpha channel, or the image")
    white = np.iinfo(image.dtype).max if image.dtype.char in "BH" else ValueRange.of(image).white
    if alpha.min() >= white:
        return ink
    cover = np.divide(alpha, white, dtype=np.float32)
    laid = (ink if is_premultiplied else ink * cover) + (1 - cover) * (white / 2)
    return (laid if image.dtype.kind == "f" else np.rint(laid.clip(max=white))).astype(image.dtype)


def grey_if_equal(pixels: Array) -> Array:
    """One channel where all three are equal."""
    if pixels.shape[-1] == 1 or pixels.item(0) != pixels.item(2):
        return pixels
    red, green, blue = pixels[..., 0], pixels[..., 1], pixels[..., 2]
    return pixels[..., :1] if np.array_equal(red, blue) and np.array_equal(red, green) else pixels


def checked(pixels: Array) -> Array:
    """Finite values in the machine's byte order; true and false become white and black bytes."""
    if pixels.dtype.kind == "b":
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if pixels.dtype.kind == "f" and not -_FLOAT32_MAX <= float(pixels.min()) <= float(pixels.max()) <= _FLOAT32_MAX:
        raise InputError("some pixels are NaN or infinite", "replace them, for example with numpy.nan_to_num")
    return pixels if pixels.dtype.isnative else pixels.astype(pixels.dtype.newbyteorder("="))
