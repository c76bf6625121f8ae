"""The command's entry point."""

import gc
import os
import sys

from cvlesson import THREAD_VARIABLES
from cvlesson.cli import interrupts


def main() -> None:
    interrupts.install()
    # cvlesson spreads work over the cores itself; the threads of BLAS and OpenCV would fight it for them.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    gc.disable()  # importing makes many objects and no garbage
    from cvlesson.cli.app import build

    words = sys.argv[1:]
    if words[:1] == ["show"] and words[1:] and words[1].lstrip("-").isdigit():
        words = ["show", *words[2:], "--", words[1]]  # or a negative index would be taken for an option
    app = build(only=next(iter(words), None))
    gc.freeze()
    gc.enable()
    try:
        app(words, prog_name="cvlesson")
    finally:
        gc.freeze()  # nor is there any use in collecting on the way out


if __name__ == "__main__":
    main()
