"""What is wrong with labelled images, which split to trust, and which preprocessing and augmentation to use."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from cvlesson.utils.version import VERSION

if TYPE_CHECKING:
    from cvlesson.api import *  # noqa: F403

__version__ = VERSION

# Nothing but the download of weights may leave the machine. The libraries read these as they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def __getattr__(name: str) -> object:
    """The API loads on first use, so that the command can set BLAS's threads before NumPy starts."""
    api = import_module("cvlesson.api")
    if name not in ("__all__", *api.__all__):
        raise AttributeError(f"module 'cvlesson' has no attribute {name!r}")
    return getattr(api, name)
