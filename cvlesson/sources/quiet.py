"""Keeps the image libraries from printing, and from refusing what the limits allow."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress

import cv2
from PIL import Image

from cvlesson.core import progress
from cvlesson.sources import limits


@contextmanager
def quietly() -> Iterator[None]:
    """These settings belong to the whole process, so they are made around a batch and not in each thread."""
    with warnings.catch_warnings(action="ignore"), ExitStack() as undo:
        undo.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
        undo.callback(cv2.utils.logging.setLogLevel, cv2.utils.logging.getLogLevel())
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        # The other threads of a program that calls cvlesson may have something to say.
        if sys.__stderr__ and progress.is_only_thread():
            with suppress(OSError):
                _mute_descriptor(undo)
        yield


def _mute_descriptor(undo: ExitStack) -> None:
    """libjpeg, libpng and libtiff print to descriptor 2. Python, and so the progress bar, writes to a copy of it."""
    # Never closed by hand: the bar's thread may hold it a moment longer.
    copy = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace")
    undo.callback(lambda: os.dup2(copy.fileno(), 2))
    if sys.stderr is sys.__stderr__:
        undo.enter_context(redirect_stderr(copy))
    with open(os.devnull, "wb") as null:  # noqa: PTH123
        os.dup2(null.fileno(), 2)
