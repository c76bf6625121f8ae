"""What an image file's header says of how it was made. No pixel is decoded."""

import io
import math
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cvlesson.utils.arrays import Array

# The luminance quantization table of the JPEG standard (annex K), which libjpeg scales by the quality.
_STANDARD_TABLE = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
).ravel()
_QUALITIES = np.arange(1, 101)
_SCALES = np.where(_QUALITIES < 50, 5000 // _QUALITIES, 200 - 2 * _QUALITIES)
_TABLE_SUMS = ((np.outer(_SCALES, _STANDARD_TABLE) + 50) // 100).clip(1, 255).sum(axis=1)


class Metadata(NamedTuple):
    """Text that is not known is empty, and a number NaN."""

    format: str = ""  # such as JPEG
    mode: str = ""  # Pillow's name, such as RGB, L or P
    bytes: int = 0
    jpeg_quality: float = math.nan  # 1..100, on libjpeg's scale
    camera: str = ""  # make and model
    time: float = math.nan  # of the shot, in seconds since 1970 by the camera's clock


def metadata_of(item: str | bytes | Array) -> Metadata:
    """Never raises: a damaged header gives what was read before the damage."""
    if isinstance(item, np.ndarray):
        return Metadata()
    from PIL import Image
    from PIL.ExifTags import IFD, Base

    from cvlesson.readers.decoding.decoder import opened

    found = Metadata()
    with suppress(Exception), io.BytesIO(item) if isinstance(item, bytes) else Path(item).open("rb") as file:
        found = Metadata(bytes=file.seek(0, io.SEEK_END))
        image = opened(file)
        # An MPO file is a JPEG with a preview attached.
        found = found._replace(format=str(image.format).replace("MPO", "JPEG"), mode=image.mode)
        if tables := getattr(image, "quantization", None):
            found = found._replace(jpeg_quality=float(_QUALITIES[np.abs(_TABLE_SUMS - sum(tables[0])).argmin()]))
        exif = Image.Image.getexif(image)  # PNG's own method would decode the image.
        names = (str(exif.get(tag, "")).strip("\0 ") for tag in (Base.Make, Base.Model))
        found = found._replace(camera=" ".join(filter(None, names)))
        taken = exif.get_ifd(IFD.Exif).get(Base.DateTimeOriginal) or exif[Base.DateTime]
        found = found._replace(time=datetime.strptime(taken[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp())
    return found
