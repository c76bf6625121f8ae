"""How much is read and held at most. Each limit is checked before memory is taken."""

from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import memory

MAX_PIXELS = 1 << 28  # 268 megapixels
MAX_IMAGES = 50_000_000
MAX_FILE_BYTES = 4 << 30  # of what is read in one piece: an image file, a table, an array of labels
MAX_MEMBERS = 2_000_000  # of an archive; ImageNet has 1.4 million files
MAX_UNPACKED_BYTES = 256 << 30  # of an archive; ImageNet takes about 150 GiB
HELD_BYTES = 1 << 30  # beyond this, small images are decoded again, and an array is kept in a temporary file
TOO_MANY_PIXELS = f"over the limit of {MAX_PIXELS // 10**6} megapixels an image"


def check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{width}x{height} is {TOO_MANY_PIXELS}", "shrink such images first")


def check_count(count: int) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{count:,} rows is over the limit of {MAX_IMAGES:,}", "read some of the data")


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{size / 2**30:,.0f} GiB is over the limit of {MAX_FILE_BYTES >> 30} GiB", "read fewer rows")
    if size > memory() // 3:  # a third leaves room for its source and a copy
        cause = f"{size / 2**30:,.1f} GiB is over the limit of a third of the memory, {memory() / 3 / 2**30:,.1f} GiB"
        raise InputError(cause, "read fewer images, or give them as image files")
