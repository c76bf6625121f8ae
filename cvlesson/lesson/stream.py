"""The lesson's random numbers: many linear congruential streams at once."""

from functools import lru_cache

import numpy as np

from cvlesson.core.data import Array

_MULTIPLIER, _INCREMENT = 1664525, 1013904223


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


def unit(states: Array) -> Array:
    """The draws that these states yield, from 0 up to 1."""
    return states * 2.0**-32


def below(limit: int | Array, states: Array) -> Array:
    """⌊limit · u⌋."""
    return (np.multiply(states, limit, dtype=np.int64) >> 32).astype(np.int32)


@lru_cache(maxsize=8)
def _jumps(count: int) -> tuple[Array, Array]:
    factors = np.cumprod(np.full(count, _MULTIPLIER, np.uint32), dtype=np.uint32)
    sums = np.cumsum(factors, dtype=np.uint32) - factors + np.uint32(1)
    return factors, sums * np.uint32(_INCREMENT)
