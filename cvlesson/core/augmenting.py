"""Makes transformed copies of rows."""

from zlib import crc32

from cvlesson.core.data import Images, Levels
from cvlesson.core.draws import Draws
from cvlesson.core.parallel import gather, rows_per_chunk
from cvlesson.core.registry import Call


def is_random(call: Call) -> bool:
    return "draws" in call.operation.needs


def transformed(call: Call, images: Images, levels: Levels, seed: int, copy: int = 0) -> Images:
    """One copy of each image. A random transform gives another for each seed and copy number."""
    draws = Draws.of(seed, len(images), crc32(call.name.encode()), copy) if is_random(call) else None

    def work(rows: slice) -> Images:
        return call.run(images=images[rows], levels=levels, draws=draws and draws.take(rows))

    return gather(work, len(images), rows_per_chunk(images))
