"""The one definition of black and white.

A data set's range is settled once, by `ValueRange.of`, and stored in its recipes and policies. An image that is
given to one of those later is judged alone by `range_of`, so it never depends on the rest of its batch.
"""

from typing import NamedTuple

import numpy as np

from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError

OVERSHOOT = 0.25  # bicubic resampling in floating point leaves a range by up to this share of it
_LARGEST = 1e33  # sums of pixels must stay within float32
_USUAL_WHITES = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)  # unit floats, then 8, 10, 12, 14 and 16 bits
_LARGEST_STANDARD_SCORE = 8


class ValueRange(NamedTuple):
    """The values that stand for black and white."""

    black: float
    white: float

    @property
    def span(self) -> float:
        return self.white - self.black

    @staticmethod
    def of(values: Array) -> ValueRange:
        """Bytes span 0..255; any other type gets the least of the usual ranges that holds its values."""
        if values.dtype == np.uint8:
            return BYTE
        low, high = float(values.min()), float(values.max())
        largest = max(-low, high)
        if not largest < _LARGEST:
            raise InputError(f"a pixel of size {largest:g} is over the limit of {_LARGEST:g}", "rescale the images")
        if low < -OVERSHOOT * high:
            return ValueRange(-1.0, 1.0) if 0.1 < largest <= 1 else ValueRange(low, max(high, 0.0))
        if 0 < high < 0.01:
            return ValueRange(min(low, 0.0), max(high, 1 / _LARGEST))
        slack = 1 + OVERSHOOT if values.dtype.kind == "f" else 1
        white = next((white for white in _USUAL_WHITES if high <= white * slack), high)
        return ValueRange(min(low, 0.0), white if high <= white * (1 + 1e-5) else high)


BYTE = ValueRange(0.0, 255.0)
WORD = ValueRange(0.0, 65535.0)
UNIT = ValueRange(0.0, 1.0)
STANDARD = ValueRange(-3.0, 3.0)


def range_of(image: Array, stored: ValueRange) -> ValueRange:
    """Black and white of one image that is given to a recipe or policy whose own data spanned `stored`."""
    if image.dtype == np.uint8:
        return BYTE
    if image.dtype.char == "H" and stored == BYTE:  # 16 bits, in either byte order
        return WORD
    holds_whole_numbers = stored.black == 0 and stored.white in _USUAL_WHITES[1:]
    if image.dtype.kind not in "bf" or not holds_whole_numbers:
        return stored
    low, high = float(image.min()), float(image.max())
    if low >= -OVERSHOOT and high <= 1 + OVERSHOOT:  # training loops hold whole numbers as floats from 0 to 1
        return UNIT
    if low < -OVERSHOOT and max(-low, high) < _LARGEST_STANDARD_SCORE:
        cause = f"an image of floats from {low:g} to {high:g} looks normalized already, and {stored.white:g} was white"
        raise InputError(cause, "apply this before normalizing; a recipe also takes levels=(black, white)")
    return stored
