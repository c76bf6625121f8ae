"""The command's entry point."""

import gc
import os
import sys

from cvlesson import BLAS_THREAD_VARIABLES


def main() -> None:
    # cvlesson spreads work over the cores itself; BLAS's own threads would fight it for them.
    os.environ.update(dict.fromkeys(BLAS_THREAD_VARIABLES, "1"))
    gc.disable()  # importing makes many objects and no garbage
    from cvlesson.cli.app import build

    app = build(only=sys.argv[1] if len(sys.argv) > 1 else None)
    gc.freeze()
    gc.enable()
    app(prog_name="cvlesson")


if __name__ == "__main__":
    main()
