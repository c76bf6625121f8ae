"""The command's entry point."""

import os
import signal
import sys
from typing import NoReturn

from cvlesson.utils.version import THREAD_VARIABLES


def main() -> None:
    received: list[int] = []

    def stop(number: int, _: object) -> NoReturn:
        received.append(number)
        raise SystemExit(128 + number)  # unwinding removes any half-written output

    for number in (getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, or in a script's background
            signal.signal(number, stop)
    # cvlesson spreads work over the cores itself; the threads of BLAS and OpenCV would fight it for them.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        from cvlesson.cli.app import run

        run(sys.argv[1:])
    finally:
        if received:  # also where running code swallowed the exception, or turned it into another
            raise SystemExit(128 + received[0])


if __name__ == "__main__":
    main()
