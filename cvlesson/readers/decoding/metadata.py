"""What an image file's header says of how it was made. No pixel is decoded."""

import io
import math
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.JpegImagePlugin import JpegImageFile

from cvlesson.readers.decoding.decoder import opened
from cvlesson.utils.arrays import Array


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

    found = Metadata()
    with suppress(Exception), io.BytesIO(item) if isinstance(item, bytes) else Path(item).open("rb") as file:
        found = Metadata(bytes=file.seek(0, io.SEEK_END))
        image = opened(file)
        # An MPO file is a JPEG with a preview attached.
        found = found._replace(format=str(image.format).replace("MPO", "JPEG"), mode=image.mode)
        if tables := getattr(image, "quantization", None):
            found = found._replace(jpeg_quality=_jpeg_quality(sum(tables[0])))
        exif = Image.Image.getexif(image)  # PNG's own method would decode the image.
        names = (str(exif.get(tag, "")).strip("\0 ") for tag in (Base.Make, Base.Model))
        found = found._replace(camera=" ".join(filter(None, names)))
        taken = exif.get_ifd(IFD.Exif).get(Base.DateTimeOriginal) or exif[Base.DateTime]
        found = found._replace(time=datetime.strptime(taken[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp())
    return found


@cache
def _jpeg_quality(table_sum: int) -> float:
    """The quality at which libjpeg's luminance quantization table has the nearest sum."""
    return float(min(range(1, 101), key=lambda quality: abs(_table_sum(quality) - table_sum)))


@cache
def _table_sum(quality: int) -> int:
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return sum(JpegImageFile(io.BytesIO(file.getvalue())).quantization[0])
