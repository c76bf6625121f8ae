"""TIFF files by their own tags: bands however they are stored, extra samples, signed values, any compression."""

import io
import math
import operator
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

from cvlesson.readers import limits
from cvlesson.readers.decoding import colour
from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError

_COLOUR_SAMPLES = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_ORIENTATION_TAG = 274


def read_tiff(data: bytes) -> tuple[Array, int] | None:
    """The first image's opaque pixels and its EXIF orientation; None for palette, CMYK, YCbCr or Lab of 8 bits."""
    with TiffFile(io.BytesIO(data)) as file:
        series = file.series[0]
        page = series.keyframe
        _check_whole(series, len(data))
        if page.photometric not in _COLOUR_SAMPLES:
            if page.bitspersample > 8:
                raise InputError("a TIFF of over 8 bits that is neither grey nor RGB")
            return None
        # Bands may be pages: along the channel axis of ImageJ and OME (C), or an unnamed axis of a saved array (Q).
        band_axis = next((axis for axis in "CQ" if axis in series.axes and page.samplesperpixel == 1), None)
        if series.axes == "QYX" and series.shape[2] == 3:  # an H×W×3 array, saved as a page for each row
            limits.check_pixels(*series.shape[:2])
            return colour.checked(series.asarray(maxworkers=1)), 1
        at = series.axes.index(band_axis) if band_axis else 0
        alphas = [kind for kind in page.extrasamples if kind in _ALPHAS]
        bands = series.shape[at] if band_axis else page.samplesperpixel - len(alphas)
        if bands not in (1, 3) or len(alphas) > 1 or not page.dtype or page.dtype.kind == "c":
            raise InputError(f"a TIFF with {bands} bands of {page.dtype}, where 1 or 3 real ones are read")
        limits.check_pixels(page.imagelength * page.imagedepth, page.imagewidth)
        if band_axis:
            stride = math.prod(series.shape[at + 1 : -2])
            pixels = np.dstack([series.asarray(key=band * stride, maxworkers=1) for band in range(bands)])
        else:  # unsqueezed, the axes are separate samples, depth, height, width and interleaved samples
            pixels = np.dstack(list(page.asarray(squeeze=False, maxworkers=1)[:, 0]))
        orientation = page.tags.valueof(_ORIENTATION_TAG, 1)

    if pixels.dtype == np.uint8 and page.bitspersample < 8:
        pixels = np.rint(pixels * (255 / (2**page.bitspersample - 1))).astype(np.uint8)
    pixels = colour.checked(pixels)
    if alphas:
        at = pixels.shape[2] - len(page.extrasamples) + page.extrasamples.index(alphas[0])
        pixels, alpha = np.delete(pixels, at, axis=2), pixels[:, :, at : at + 1]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        if pixels.dtype.kind != "u":
            raise InputError("a TIFF of signed values in which 0 is white")
        pixels = 2 ** max(8, page.bitspersample) - 1 - pixels
    if alphas:
        pixels = colour.opaque(np.dstack([pixels, alpha]), is_premultiplied=alphas[0] == EXTRASAMPLE.ASSOCALPHA)
    return pixels, orientation


def _check_whole(series: Any, size: int) -> None:
    """tifffile would fill what is missing with zeros."""
    ends = [0] if series.dataoffset is None else [series.dataoffset + series.nbytes]
    for page in series:
        ends += [math.inf] if page is None else map(operator.add, page.dataoffsets, page.databytecounts)
    if max(ends) > size:
        raise EOFError
