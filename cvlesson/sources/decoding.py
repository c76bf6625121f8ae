"""The one decoder: an image file in, upright opaque pixels out, at their own depth."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from cvlesson.core.data import Array
from cvlesson.core.errors import InputError
from cvlesson.sources import colour, limits
from cvlesson.sources.listing import Item, Shape

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")


class Picture(NamedTuple):
    pixels: Array  # H×W×C, perhaps decoded at a reduced size
    shape: Shape  # upright, at full size
    can_reduce: bool = False

    def reduction(self, least_side: int | None) -> int:
        return _reduction(self.shape, least_side) if self.can_reduce else 1


def _reduction(shape: Shape, least_side: int | None) -> int:
    """The most that a JPEG decoder can divide both sides by and leave them at least this long."""
    return next((factor for factor in (8, 4, 2) if least_side and min(shape) >= factor * least_side), 1)


@contextmanager
def quietly() -> Iterator[None]:
    """Puts the limit on pixels in place of Pillow's lower one, and keeps the libraries' warnings to themselves."""
    pillows_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, limits.MAX_PIXELS
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = pillows_limit


def shapes_of(items: Sequence[Item]) -> list[Shape]:
    shapes = []
    with quietly():
        for item in items:
            with suppress(InputError):
                shapes.append(decode(item, 1).shape)
    return shapes


def decode(item: Item, least_side: int | None) -> Picture:
    if isinstance(item, np.ndarray):
        return Picture(item, (item.shape[0], item.shape[1]))
    try:
        from PIL import ImageOps
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(Path(item).read_bytes() if isinstance(item, str) else item)))
        pixels = np.atleast_3d(np.asarray(image if image.mode in ("L", "I;16", "F") else image.convert("RGB")))
    except Exception as error:
        raise InputError(str(error)) from None
    return Picture(pixels, (pixels.shape[0], pixels.shape[1]))
