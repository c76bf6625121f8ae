"""Random numbers that belong to an image, so that none depends on the batch around it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cvlesson.utils.arrays import Array, Floats

_GOLDEN = 0x9E3779B97F4A7C15
_NOISE_STARTS = 1 << 17


class Draws(NamedTuple):
    keys: Array  # one uint64 a row

    @staticmethod
    def keyed(digests: Array, seed: int, *streams: int) -> Draws:
        """For the images with these digests; each further number picks an unrelated stream."""
        key = np.zeros(1, np.uint64)
        for number in (seed, *streams):
            key = _mix(key + np.uint64(number % 2**64))
        return Draws(_mix(key + digests))

    @staticmethod
    def of(seed: int, count: int, *streams: int) -> Draws:
        """For the places 0..count-1 of a batch."""
        return Draws.keyed(np.arange(count, dtype=np.uint64) * np.uint64(_GOLDEN), seed, *streams)

    def take(self, rows: slice | Array) -> Draws:
        return Draws(self.keys[rows])

    def uniform(self, low: float, high: float, slot: int = 0) -> Array:
        """One value a row; another slot gives another."""
        bits = _mix(self.keys + np.uint64((slot + 1) * _GOLDEN % 2**64))
        return low + (bits >> np.uint64(11)) * ((high - low) / 2**53)

    def integers(self, low: int, high: int, slot: int = 0) -> Array:
        """Whole numbers from `low` to `high`, both included."""
        return low + self.uniform(0, high - low + 1, slot).astype(np.intp)

    def normal(self, width: int) -> Floats:
        """`width` standard normal values a row: a window on a fixed table, which is cheaper than fresh draws."""
        values = _noise_windows(width)[self.integers(0, _NOISE_STARTS)]
        # Windows overlap, so each value gets a sign of its own: no two images then share a pattern.
        words = _mix(self.keys[:, None] ^ _mix(np.arange(-(-width // 64), dtype=np.uint64)))
        values *= 1 - 2 * np.unpackbits(words.view(np.uint8), axis=1, count=width).view(np.int8)
        return values


def _mix(keys: Array) -> Array:
    """SplitMix64."""
    keys = keys + np.uint64(_GOLDEN)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


@lru_cache(maxsize=2)
def _noise_windows(width: int) -> Floats:
    return sliding_window_view(np.random.default_rng(0).standard_normal(_NOISE_STARTS + width, np.float32), width)


def generator(seed: int, *streams: int) -> np.random.Generator:
    """NumPy's generator for any whole seed, negative ones too."""
    return np.random.default_rng([seed % 2**64, *streams])
