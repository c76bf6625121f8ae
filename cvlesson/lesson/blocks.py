"""The lesson's images, a tall or wide block on a noisy ground, and the random numbers that they are drawn from."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import Array, Indices
from cvlesson.utils.parallel import gather, slices

SIDE = 12
CLASSES = ("tall", "wide")
_IMAGE_STREAMS, _SHUFFLE_STREAM = 700_000, 40_000
_MULTIPLIER, _INCREMENT = 1664525, 1013904223
_AT_ONCE = 1024


def generate(seed: int, splits: Array) -> ImageSet:
    """One image for each entry of `splits`, in the shuffled order."""
    return _images(seed, shuffled(seed, len(splits)), splits)


def generate_in_chunks(seed: int, splits: Array) -> Iterator[ImageSet]:
    order = shuffled(seed, len(splits))
    return (_images(seed, order[chunk], splits[chunk]) for chunk in slices(len(splits), 32 * _AT_ONCE))


def shuffled(seed: int, count: int) -> Indices:
    """A Fisher–Yates shuffle of the image numbers."""
    states = ahead(start(seed + _SHUFFLE_STREAM, np.zeros(1)), count - 1)[0]
    order = np.arange(count)
    slots, picks = order.data, below(np.arange(count, 1, -1), states).data
    for last, pick in zip(range(count - 1, 0, -1), picks, strict=True):
        slots[last], slots[pick] = slots[pick], slots[last]
    return order


def masks_of(images: ImageSet) -> Array:
    """N×12×12: true inside each block."""
    assert images.boxes is not None
    top, left, height, width = images.boxes.T
    return _covered(top, height)[:, :, None] & _covered(left, width)[:, None, :]


def label_of(boxes: Array) -> Indices:
    """1 where the block is wider than tall."""
    return (boxes[:, 3] > boxes[:, 2]).astype(np.intp)


def _covered(first: Array, length: Array) -> Array:
    return (np.arange(SIDE) >= first[:, None]) & (np.arange(SIDE) < (first + length)[:, None])


def _images(seed: int, numbers: Indices, splits: Array) -> ImageSet:
    drawn = gather(lambda chunk: _draw(seed, numbers[chunk]), len(numbers), _AT_ONCE)
    pixels, boxes = drawn[:, :-4].reshape(-1, SIDE, SIDE, 1).copy(), drawn[:, -4:].astype(np.intp)
    return ImageSet.of(pixels, label_of(boxes), CLASSES, ids=numbers, splits=splits, boxes=boxes)


def _draw(seed: int, numbers: Indices) -> Array:
    """One row an image: its 144 pixels, then the box of its block."""
    first = ahead(start(seed + _IMAGE_STREAMS, numbers), 4)
    background, contrast, height, width = (below(np.array([70, 36, 5, 5]), first) + np.array([30, 20, 2, 2])).T
    states = first[:, 3]
    while len(square := np.flatnonzero(width == height)):
        states[square] = ahead(states[square], 1)[:, 0]
        width[square] = 2 + below(5, states[square])
    rest = ahead(states, 6 + SIDE * SIDE)
    u = rest[:, :6].T * 2.0**-32  # the draws, from 0 up to 1
    top = ((u[0] + u[1] + u[2]) / 3 * (SIDE + 1 - height)).astype(int)
    left = ((u[3] + u[4] + u[5]) / 3 * (SIDE + 1 - width)).astype(int)
    mask = _covered(top, height).repeat(SIDE, axis=1) & np.tile(_covered(left, width), SIDE)
    pixels = below(61, rest[:, 6:]) + mask * contrast[:, None].astype(np.int32)
    pixels += (background[:, None] - 30).astype(np.int32)
    return np.column_stack([pixels.clip(0, 255), top, left, height, width]).astype(np.uint8)


def start(origin: int, offsets: Array) -> Array:
    """The states of the streams that start from origin + each offset."""
    starts = offsets.astype(np.uint64) + np.uint64(origin % 2**64)
    mixed = (starts ^ (starts >> 16)).astype(np.uint32) * np.uint32(2246822507)
    mixed = (mixed ^ (mixed >> 13)) * np.uint32(3266489909)
    return mixed ^ (mixed >> 16)


def ahead(states: Array, count: int) -> Array:
    """The next `count` states of each stream, in closed form."""
    factors, terms = _jumps(count)
    return states[:, None] * factors + terms


def below(limit: int | Array, states: Array) -> Array:
    """⌊limit · u⌋."""
    return (np.multiply(states, limit, dtype=np.int64) >> 32).astype(np.int32)


@lru_cache(maxsize=8)
def _jumps(count: int) -> tuple[Array, Array]:
    factors = np.cumprod(np.full(count, _MULTIPLIER, np.uint32), dtype=np.uint32)
    sums = np.cumsum(factors, dtype=np.uint32) - factors + np.uint32(1)
    return factors, sums * np.uint32(_INCREMENT)
