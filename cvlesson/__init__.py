"""Which preprocessing helps, which augmentations break labels, and whether the split leaks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cvlesson.api import *  # noqa: F403

__version__ = "0.1.0"

THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def __getattr__(name: str) -> object:
    """The API loads on first use, so that the command can set BLAS's threads before NumPy starts."""
    api = import_module("cvlesson.api")
    if name not in ("__all__", *api.__all__):
        raise AttributeError(f"module 'cvlesson' has no attribute {name!r}")
    return getattr(api, name)
