"""The one neighbour search: exact by distance for probes, and by cosine within a set for the checks."""

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Indices, flat
from cvlesson.utils.imaging import unit_rows
from cvlesson.utils.kd_tree import Cells
from cvlesson.utils.parallel import gather, slices, spread

_DIRECT_PAIRS = 1 << 22  # up to here, comparing every pair in float64 is quicker than building cells
_DIRECT_QUERIES = 256
_DIRECT_VALUES = 1 << 22  # of the store, held as float64 at once
_BOUNDS = 1 << 24  # query-and-cell bounds held at once
_ALL_PAIRS_ROWS = 16_000  # up to here, `most_similar` compares every pair
_CLUSTER_ROWS, _CLUSTERS_PER_ROW = 1000, 4  # some 4,000 candidates, well over the 100 that grouping asks for


def nearest_rows(store: Array, queries: Array, count: int = 1) -> Indices:
    """For each query, the `count` rows of `store` nearest to it, nearest first; the first row wins a tie."""
    store, queries = flat(store), flat(queries)
    if len(store) * len(queries) <= _DIRECT_PAIRS or len(store) < 1024 or len(queries) <= _DIRECT_QUERIES:
        if store.size > _DIRECT_VALUES:
            cells = np.array_split(np.arange(len(store)), min(len(store), store.size // _DIRECT_VALUES + 1))
            return _among(store, queries, count, cells, np.ones((len(cells), len(queries)), bool))
        exact = store.astype(np.float64)
        return gather(lambda rows: _closest(exact, queries[rows], count)[0], len(queries), 1024)
    index = Cells(store, count)
    blocks = slices(len(queries), min(16384, _BOUNDS // len(index.members)))
    return np.concatenate([_among(store, queries[b], count, index.members, index.needed(queries[b])) for b in blocks])


def _closest(rows: Array, queries: Array, count: int) -> tuple[Indices, Array]:
    """The nearest of these rows, and their squared distances less the query's own squared length."""
    rows = rows.astype(np.float64, copy=False)
    gaps = np.multiply(queries, -2, dtype=np.float64) @ rows.T
    lengths = np.vecdot(rows, rows)
    gaps += lengths
    rounding = 1e-14 * lengths.max()  # BLAS may round equal rows differently
    each = np.arange(len(gaps))
    found = np.empty((len(gaps), min(count, len(rows))), np.intp)
    least = np.empty(found.shape)
    for rank in range(found.shape[1]):
        least[:, rank] = gaps[each, gaps.argmin(axis=1)]
        found[:, rank] = best = (gaps <= least[:, rank, None] + rounding).argmax(axis=1)
        gaps[each, best] = np.inf
    return found, least


def _among(store: Array, queries: Array, count: int, cells: list[Indices], needed: Array) -> Indices:
    """The nearest rows, where `needed` says which cells each query must be compared with."""

    def compared(cell: int) -> tuple[Array, Array, Array]:
        asking = np.flatnonzero(needed[cell])
        found, gaps = _closest(store[cells[cell]], queries[asking], count)
        return asking.repeat(found.shape[1]), gaps.ravel(), cells[cell][found].ravel()

    pieces = spread(compared, np.flatnonzero(needed.any(axis=1)).tolist())
    asking, gaps, rows = (np.concatenate(column) for column in zip(*pieces, strict=True))
    order = np.lexsort((rows, gaps, asking))
    firsts = np.searchsorted(asking[order], np.arange(len(queries)))
    return rows[order[firsts[:, None] + np.arange(count)]]


def most_similar(vectors: Floats, count: int) -> tuple[Indices, Floats]:
    """For each row of length 1, the `count` other rows of highest cosine, best first, and those cosines.

    A large set is searched within overlapping k-means clusters, in linear time, and may miss a few. Where there are
    too few others, the row itself fills up with a cosine of −1.
    """
    rows = np.arange(len(vectors))
    found, cosines = rows[:, None].repeat(count, axis=1), np.full((len(rows), count), -1, np.float32)

    def search(cluster: tuple[Indices, Indices]) -> None:
        members, asking = cluster
        if (most := min(count, len(members) - 1)) < 1:
            return
        candidates = vectors[members]
        for chunk in slices(len(asking), 512):
            products = vectors[asking[chunk]] @ candidates.T
            products[asking[chunk, None] == members] = -np.inf
            best = _largest(products, most)
            found[asking[chunk], :most] = members[best]
            cosines[asking[chunk], :most] = np.take_along_axis(products, best, axis=1)

    is_small = len(rows) <= _ALL_PAIRS_ROWS
    spread(search, [(rows, rows[chunk]) for chunk in slices(len(rows), 1024)] if is_small else _clusters(vectors))
    return found, cosines


def _largest(values: Floats, count: int) -> Indices:
    """The columns of each row's `count` largest values, largest first."""
    columns = np.argpartition(values, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(values, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def _clusters(vectors: Floats) -> list[tuple[Indices, Indices]]:
    """Overlapping spherical k-means clusters: the members of each, and those of them to which it is the nearest."""
    order = np.argsort(vectors[:, 0], kind="stable")  # so that the order of the rows does not matter
    sample = vectors[order[::10]]
    centres = sample[:: _CLUSTER_ROWS // 10].copy()
    for _ in range(4):
        nearest = gather(lambda rows: (sample[rows] @ centres.T).argmax(axis=1), len(sample), 1024)  # noqa: B023
        np.add.at(centres, nearest, sample)
        centres = unit_rows(centres)
    homes = gather(lambda rows: _largest(vectors[order[rows]] @ centres.T, _CLUSTERS_PER_ROW), len(order), 1024).ravel()
    clusters = []
    for entries in np.split(np.argsort(homes, kind="stable"), np.cumsum(np.bincount(homes))[:-1]):
        # A crowd of near-duplicates lands in one cluster, which is cut into slabs so that the work stays linear.
        for slab in np.array_split(entries, len(entries) // _ALL_PAIRS_ROWS + 1):
            places, choice = np.divmod(slab, _CLUSTERS_PER_ROW)
            clusters.append((order[places], order[places[choice == 0]]))
    return clusters
