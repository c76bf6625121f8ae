"""The one blocked search for nearest rows."""

import numpy as np

from cvlesson.core.data import Array, Indices, flat
from cvlesson.core.parallel import gather


def nearest_rows(store: Array, queries: Array, count: int = 1) -> Indices:
    """For each query, the `count` rows of `store` nearest to it, nearest first; the first row wins a tie."""
    rows = flat(store).astype(np.float32)
    half_norms = np.einsum("ij,ij->i", rows, rows) / 2

    def block(part: slice) -> Indices:
        gaps = half_norms - flat(queries[part]).astype(np.float32) @ rows.T
        found = np.empty((len(gaps), count), np.intp)
        for rank in range(count):
            found[:, rank] = gaps.argmin(axis=1)
            gaps[np.arange(len(gaps)), found[:, rank]] = np.inf
        return found

    return gather(block, len(queries), 256)
