"""How much is read at most. Each limit is checked before memory is taken."""

from cvlesson.core.errors import InputError

MAX_PIXELS = 1 << 28  # 268 megapixels
MAX_IMAGES = 50_000_000
MAX_BYTES = 64 << 30
MAX_FILE_BYTES = 4 << 30  # of what is read in one piece: an image file, a table, an array of labels
TOO_MANY_PIXELS = f"over the limit of {MAX_PIXELS // 10**6} megapixels an image"


def check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{width}x{height} is {TOO_MANY_PIXELS}", "shrink such images first")


def check_count(count: int) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{count:,} rows is over the limit of {MAX_IMAGES:,}", "read a part of the data")


def check_bytes(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        cause = f"{size / 2**30:,.0f} GiB once decoded is over the limit of {limit >> 30} GiB"
        raise InputError(cause, "read fewer images, or lead the pipeline with a smaller letterbox")
