"""Keeps the image libraries from printing, and from refusing what the limits allow."""

import ctypes
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import cv2
from PIL import Image

from cvlesson.sources import limits


@contextmanager
def quietly() -> Iterator[None]:
    """These settings belong to the whole process, so they are made around a batch and not in each thread."""
    with ExitStack() as undo, warnings.catch_warnings(action="ignore"):
        undo.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
        undo.callback(cv2.utils.logging.setLogLevel, cv2.utils.logging.getLogLevel())
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        if streams := _c_streams():
            variable, usual, null = streams
            undo.callback(setattr, variable, "value", usual)
            variable.value = null
        yield


@cache
def _c_streams() -> tuple[ctypes.c_void_p, int | None, int] | None:
    """C's `stderr` variable, its value, and a null stream, where the C library lets a program assign it.

    libjpeg, libpng and libtiff print there. Redirecting the descriptor instead would hide the progress bar too.
    """
    name = "__stderrp" if sys.platform == "darwin" else "stderr" if platform.libc_ver()[0] == "glibc" else None
    if name is None:
        return None
    library = ctypes.CDLL(None)
    library.fopen.restype = ctypes.c_void_p
    variable, null = ctypes.c_void_p.in_dll(library, name), library.fopen(os.devnull.encode(), b"w")
    return (variable, variable.value, null) if null else None
