"""The one decoder: an image file in, upright opaque pixels out, at their own depth; or what its header says.

Pillow opens a file and decodes it, unless it has over 8 bits, which Pillow would cut, or is a TIFF or a plain JPEG.
"""

import io
import logging
import math
import os
import stat
import struct
import threading
import warnings
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple
from zlib import crc32

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from cvlesson.readers import limits
from cvlesson.readers.decoding import colour, formats
from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError

_DAMAGED = "cut short or damaged"
# Naming the formats keeps out those that Pillow hands to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)  # a pipe must not block
_PNG_DEPTH_AT = 24
_WORKING_BYTES_PER_PIXEL = 16  # the most that decoding takes: Pillow's four, a converted copy, and the array


class Picture(NamedTuple):
    pixels: Array  # H×W×C, perhaps decoded at a reduced size
    shape: tuple[int, int]  # height and width, upright and at full size
    checksum: int = 0  # of the file's bytes


def decode(item: str | bytes | Array, least_side: int | None) -> Picture:
    """A JPEG is decoded at a reduced size where that leaves `least_side`. Call it inside `quietly`.

    InputError says what is wrong with the file. A sound file that does not fit in memory raises MemoryError.
    """
    if isinstance(item, np.ndarray):
        return Picture(item, (item.shape[0], item.shape[1]))
    data, name = (_contents(item), item) if isinstance(item, str) else (item, "")
    if not data:
        raise InputError("empty file")
    if name.lower().endswith(formats.RAW_EXTENSIONS):
        raise InputError(formats.why_unread(name, data))
    try:
        picture = _plain_jpeg(data, least_side) or _any_picture(data, least_side)
        return Picture(picture.pixels, picture.shape, crc32(data))
    except InputError, MemoryError:
        raise
    except Image.DecompressionBombError:
        raise InputError(limits.TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise InputError(formats.why_unread(name, data)) from None
    except Exception:  # The libraries raise a dozen types on damaged files, and the same ones when memory runs out.
        _check_memory(data)
        raise InputError(_DAMAGED) from None


def _check_memory(data: bytes) -> None:
    """Raises MemoryError if decoding a file of this size would have run out of it."""
    # Pillow takes a WebP's memory while it opens it, so the size of a whole one may be unknown.
    is_whole_webp = data[8:12] == b"WEBP" and int.from_bytes(data[4:8], "little") + 8 == len(data)
    pixel_count = limits.MAX_PIXELS if is_whole_webp else 0
    with suppress(Exception):
        width, height = _opened(io.BytesIO(data)).size
        pixel_count = min(width * height, limits.MAX_PIXELS)
    np.empty(pixel_count * _WORKING_BYTES_PER_PIXEL, np.uint8)


class _Quietly:
    """Keeps the libraries from warning of what is reported anyway, and from refusing what the limits allow.

    These settings belong to the whole process, so the first thread to enter makes them and the last undoes them.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside > 1:
                return
            self._undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="PIL|tifffile")
            self._undo.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
            Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
            self._undo.callback(cv2.utils.logging.setLogLevel, cv2.utils.logging.getLogLevel())
            cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
            for logger in map(logging.getLogger, ("tifffile", "PIL")):
                self._undo.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


quietly = _Quietly()


def _opened(file: IO[bytes]) -> ImageFile.ImageFile:
    """By content, whatever the file's name."""
    file.seek(0)
    is_heic = formats.HEIC_MAGIC.match(file.read(formats.HEAD_BYTES))
    file.seek(0)
    if not is_heic:
        return Image.open(file, formats=_FORMATS)
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise InputError(formats.NEEDS_HEIC) from None
    return HeifImageFile(file)


def _contents(path: str) -> bytes:
    try:
        descriptor = os.open(path, _OPEN_FLAGS)  # lighter than a file object, which counts for small images
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > limits.MAX_FILE_BYTES:
                raise OSError(0, f"not an ordinary file of up to {limits.MAX_FILE_BYTES >> 30} GiB")
            data = os.read(descriptor, status.st_size)
            while len(data) < status.st_size and (more := os.read(descriptor, status.st_size)):
                data += more
            return data
        finally:
            os.close(descriptor)
    except FileNotFoundError, NotADirectoryError, ValueError:
        raise InputError(formats.MISSING) from None
    except OSError as error:
        raise InputError(str(error.strerror).replace("Permission", "permission")) from None


def _any_picture(data: bytes, least_side: int | None) -> Picture:
    if data.startswith(_TIFF_MAGIC):
        from cvlesson.readers.decoding.tiff import read_tiff

        if found := read_tiff(data):
            pixels = _upright(*found)
            return Picture(pixels, pixels.shape[:2])
    image = _opened(io.BytesIO(data))
    width, height = image.size
    limits.check_pixels(height, width)
    is_jpeg = image.format in ("JPEG", "MPO")
    if is_jpeg and least_side:
        image.draft(None, (least_side, least_side))
    deep = _deep_pixels(image, data)
    pixels = colour.checked(_pillow_pixels(image) if deep is None else deep)
    key = image.info.get("transparency")
    if pixels.shape[2] == 1 and isinstance(key, int):  # a grey image may name one value as transparent
        # Values of under 8 bits are stretched to bytes, but Pillow leaves the key as it was stored.
        if image.format == "PNG" and data[_PNG_DEPTH_AT] < 8 and key < 2 ** data[_PNG_DEPTH_AT]:
            key = key * 255 // (2 ** data[_PNG_DEPTH_AT] - 1)
        pixels = np.dstack([pixels, (pixels != key).astype(pixels.dtype) * np.iinfo(pixels.dtype).max])
    orientation = _orientation(image)
    pixels = _upright(colour.opaque(pixels) if pixels.shape[2] in (2, 4) else pixels, orientation)
    return Picture(pixels, ((width, height) if orientation > 4 else (height, width)) if is_jpeg else pixels.shape[:2])


def _pillow_pixels(image: Image.Image) -> Array:
    if image.mode == "1":
        image = image.convert("L")
    elif image.mode not in ("L", "LA", "F"):
        mode = "RGBA" if image.has_transparency_data else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image))


def _deep_pixels(image: ImageFile.ImageFile, data: bytes) -> Array | None:
    """The values of an image of over 8 bits; None for any other."""
    if image.format == "HEIF" and image.info["bit_depth"] > 8:
        from pillow_heif import open_heif

        return np.atleast_3d(np.array(open_heif(data, convert_hdr_to_8bit=False)))
    if image.format == "AVIF" and (flags := data[data.index(b"av1C") + 6]) & 0x40:  # high_bitdepth
        from imagecodecs import avif_decode

        # Stretched to 16 bits, as HEIC is: these are photos, whose white is the largest value.
        return np.atleast_3d(avif_decode(data, index=0)) << (4 if flags & 0x20 else 6)
    if image.format == "JPEG2000" and data[data.index(b"\xff\x4f\xff\x51") + 42] > 7:  # Ssiz: sign and bits - 1
        from imagecodecs import jpeg2k_decode

        pixels = np.atleast_3d(jpeg2k_decode(data, planar=False))
        if pixels.shape[2] == 4 and pixels[:, :, 3].max() < np.iinfo(pixels.dtype).max:
            raise InputError("a JPEG 2000 with 4 bands, where 1 or 3 are read")
        return pixels
    arguments: Any = image.tile[0].args if image.format == "PPM" else None
    is_deep_colour = image.mode == "RGB" and isinstance(arguments, tuple) and arguments[-1] > 255
    if image.format == "PNG" and data[_PNG_DEPTH_AT] == 16:
        image.load()  # finds damage, and an orientation that is stored after the pixels
    elif not (image.format == "PPM" and (image.mode == "I" or is_deep_colour)):
        return None
    decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if decoded is None:
        raise OSError(_DAMAGED)
    return decoded[:, :, None] if decoded.ndim == 2 else decoded[:, :, [2, 1, 0, 3][: decoded.shape[2]]]


def _orientation(image: Image.Image) -> int:
    """The EXIF turn that is still to be made. The decoders of TIFF and HEIC make their own."""
    with suppress(Exception):  # Damaged metadata does not spoil the pixels.
        # The base class's method reads what is known so far; PNG's own would decode the image.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        if orientation in range(2, 9) and image.format not in ("TIFF", "HEIF"):
            return int(orientation)
    return 1


def _upright(pixels: Array, orientation: int) -> Array:
    turned = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    down, across = (-1 if orientation in (3, 4, 7, 8) else 1), (-1 if orientation in (2, 3, 6, 7) else 1)
    return turned[::down, ::across]


_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_PLAIN_MARKERS = (*_FRAME_MARKERS, 0xC4, 0xDB, 0xDD, 0xE0, 0xFE)  # tables, restarts, JFIF and comments; not EXIF
_START_OF_SCAN = b"\xff\xda"


def _plain_jpeg(data: bytes, least_side: int | None) -> Picture | None:
    """A whole 8-bit grey or colour JPEG that has no metadata, and is needed at its full size; else None."""
    if not data.startswith(b"\xff\xd8") or not data.endswith(b"\xff\xd9"):
        return None
    at, frames = 2, []
    while at < len(data) - 10 and data[at] == 0xFF and data[at + 1] in _PLAIN_MARKERS:
        if data[at + 1] in _FRAME_MARKERS:
            frames.append(struct.unpack_from(">BHHB", data, at + 4))
        at += 2 + (data[at + 2] << 8 | data[at + 3])
    if len(frames) != 1 or not data.startswith(_START_OF_SCAN, at):
        return None
    [(bits, height, width, channels)] = frames
    if bits != 8 or channels not in (1, 3) or (least_side and min(height, width) >= 2 * least_side):
        return None
    limits.check_pixels(height, width)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB if channels == 3 else 0)
    return None if pixels is None else Picture(np.atleast_3d(pixels), (height, width))


# The mode is Pillow's, the quality libjpeg's from 1 to 100, and the time in seconds since 1970 by the camera's clock.
NO_METADATA = {"format": "", "mode": "", "jpeg_quality": math.nan, "camera": "", "time": math.nan}


def metadata_of(item: str | bytes | Array) -> dict[str, Any]:
    """How a file was made. Decodes no pixel, and never raises: a damaged header gives what came before the damage."""
    found = dict(NO_METADATA)
    if isinstance(item, np.ndarray):
        return found
    with suppress(Exception), io.BytesIO(item) if isinstance(item, bytes) else Path(item).open("rb") as file:
        image = _opened(file)
        found |= {"format": str(image.format).replace("MPO", "JPEG"), "mode": image.mode}  # MPO adds only a preview
        if tables := getattr(image, "quantization", None):
            found["jpeg_quality"] = 1.0 + int(np.abs(_table_sums() - sum(tables[0])).argmin())
        exif = Image.Image.getexif(image)  # PNG's own method would decode the image.
        names = (str(exif.get(tag, "")).strip("\0 ") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
        found["camera"] = " ".join(filter(None, names))
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) or exif[ExifTags.Base.DateTime]
        found["time"] = datetime.strptime(taken[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    return found


@cache
def _table_sums() -> Array:
    """Of libjpeg's luminance quantization table, at each quality from 1 to 100."""
    sums = []
    for quality in range(1, 101):
        Image.new("L", (1, 1)).save(file := io.BytesIO(), "JPEG", quality=quality)
        sums.append(sum(JpegImageFile(io.BytesIO(file.getvalue())).quantization[0]))
    return np.array(sums)
