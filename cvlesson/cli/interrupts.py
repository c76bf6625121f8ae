"""Ends the command at Ctrl-C, or when it is told to stop.

The handler clears up and exits by itself. An exception raised from it would surface at any line of the main thread,
where NumPy's C code, a finalizer or a half-started thread can swallow it, and the command would run on.
"""

import os
import signal
import sys
from typing import NoReturn

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


def install() -> None:
    for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, or in a script's background
            signal.signal(number, _stop)


def _stop(number: int, _: object) -> NoReturn:
    try:
        # Importing is not safe here, and a module that has not finished loading has started nothing.
        if abandon := getattr(sys.modules.get("cvlesson.sources.atomic"), "abandon_drafts", None):
            abandon()
        if sys.stderr.isatty():
            os.write(sys.stderr.fileno(), b"\n")  # so that the prompt does not land on the progress bar
    finally:
        os._exit(128 + number)
