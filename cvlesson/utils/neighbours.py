"""The one neighbour search: exact by distance for probes, and by cosine within a set for the checks."""

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Indices, flat, floats
from cvlesson.utils.imaging import unit_rows
from cvlesson.utils.parallel import gather, slices, spread
from cvlesson.utils.pca import Sample

_DIRECT_PAIRS = 1 << 22  # up to here, comparing every pair in float64 is quicker than building cells
_DIRECT_QUERIES = 256
_DIRECT_VALUES = 1 << 22  # of the store, held as float64 at once
_BOUNDS = 1 << 24  # query-and-cell bounds held at once
_ALL_PAIRS_ROWS = 16_000  # up to here, `most_similar` compares every pair
_CLUSTER_ROWS, _CLUSTERS_PER_ROW = 1000, 4  # some 4,000 candidates, well over the 100 that grouping asks for


def nearest_rows(store: Array, queries: Array, count: int = 1) -> Indices:
    """For each query, the `count` rows of `store` nearest to it, nearest first; the first row wins a tie."""
    store, queries = flat(store), flat(queries)
    if len(store) * len(queries) > _DIRECT_PAIRS and len(store) >= 1024 and len(queries) > _DIRECT_QUERIES:
        tree = _KDTree(store, count)
        blocks = [queries[rows] for rows in slices(len(queries), min(16384, _BOUNDS // len(tree.members)))]
        return np.concatenate([_among(store, block, count, tree.members, tree.needed(block)) for block in blocks])
    if store.size > _DIRECT_VALUES:
        cells = np.array_split(np.arange(len(store)), min(len(store), store.size // _DIRECT_VALUES + 1))
        return _among(store, queries, count, cells, np.ones((len(cells), len(queries)), bool))
    exact = store.astype(np.float64)
    return gather(lambda rows: _closest(exact, queries[rows], count)[0], len(queries), 1024)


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


_WIDTHS = (24, 80, 192)  # principal coordinates in each stage
_BOX_WIDTH = 8
_CELL_ROWS = 640  # at most; and at least half of it
_PLAIN_CELL_ROWS = 2048  # where nothing can be pruned
_SAMPLE_ROWS = 3072
_SLACK = 3e-5  # of the squared lengths: far more than float32 loses in a product
_AT_ONCE = 2048


class _KDTree:
    """Rules out most of a store for each query, by lower bounds on distance.

    Rows are sorted into cells by their principal coordinates. A query first bounds its distance to a cell by the
    cell's box, then by ever more coordinates of its rows plus the length of what those leave out, and last by all
    values in float32. A cell is dropped as soon as a bound passes the distance of a row already seen.
    """

    def __init__(self, store: Array, count: int) -> None:
        self._store, self._count = store, count
        sample = store[:: len(store) // _SAMPLE_ROWS + 1]
        self._mean = floats(sample.mean(axis=0, dtype=np.float64))
        centred = np.subtract(sample, self._mean, dtype=np.float32)
        self._scale = np.float32(1 / (float(np.abs(centred).max()) or 1.0))  # keeps squares within float32
        self._axes, self._widths = _useful_axes(centred * self._scale)
        self._coordinates, rows = self._projected(store), np.arange(len(store))
        if self._axes.size:
            self.members = _leaves(self._coordinates[:, :_BOX_WIDTH].T.copy(), rows, max(_CELL_ROWS, 2 * count))
        else:
            self.members = np.array_split(rows, len(store) // _PLAIN_CELL_ROWS + 1)

    def needed(self, queries: Array) -> Array:
        """Cells×queries: whether the cell may hold one of the query's nearest rows."""
        coordinates = self._projected(queries)
        lengths = coordinates[:, -1]
        lower = self._box_bounds(coordinates)
        upper = np.full(len(queries), np.inf, np.float32)
        stages = [_lifted(coordinates, width, 1) for width in self._widths]
        whole = gather(lambda rows: self._centred(queries[rows]), len(queries), _AT_ONCE)
        unseen = np.ones(lower.shape, bool)
        # Threads share `upper` and these counts without a lock: any value that one of them writes is a true bound.
        tried, kept = [0] * len(stages), [0] * len(stages)

        def visit(cell: int, reach: Array, staged: bool) -> None:
            bounds, members = lower[cell], self.members[cell]
            asking = np.flatnonzero(unseen[cell] & (bounds <= np.minimum(upper, reach)))
            unseen[cell, asking] = False
            own = self._coordinates[members]
            halves = own[:, -1] * np.float32(-0.5 * (1 - _SLACK))
            for stage, width in enumerate(self._widths if staged else ()):
                prunes_little = kept[stage] > 0.8 * tried[stage] + 20_000
                if prunes_little or not len(asking):
                    continue
                rows = _lifted(own, width, halves)
                best = [(rows @ stages[stage][asking[part]].T).max(axis=0) for part in slices(len(asking), _AT_ONCE)]
                bounds[asking] = found = lengths[asking] * (1 - _SLACK) - 2 * np.concatenate(best)
                tried[stage] += len(asking)
                asking = asking[found <= upper[asking]]
                kept[stage] += len(asking)
            rows = self._centred(self._store[members]) if len(asking) else own
            for part in (asking[rows] for rows in slices(len(asking), _AT_ONCE)):
                scores = rows @ whole[part].T
                scores += halves[:, None]
                last = best_score = scores.max(axis=0)
                if self._count > 1:
                    last = np.partition(scores.T, -self._count, axis=1)[:, -self._count]
                bounds[part] = lengths[part] * (1 - _SLACK) - 2 * best_score
                seen = lengths[part] * (1 + _SLACK) - 2 * last + 2 * _SLACK * own[:, -1].max()
                upper[part] = np.minimum(upper[part], seen)

        # Near cells go first, so that far ones meet tight bounds.
        ranked = np.sort(lower.T, axis=1) if self._axes.size else None
        for rank in (0, 5, -1) if ranked is not None and len(lower) > 6 else (-1,):
            reach = upper if ranked is None else ranked[:, rank].copy()
            spread(lambda cell: visit(cell, reach, rank != 0), range(len(lower)))  # noqa: B023
        return lower <= upper

    def _centred(self, rows: Array) -> Floats:
        centred = np.subtract(rows, self._mean, dtype=np.float32)
        centred *= self._scale
        return centred

    def _projected(self, rows: Array) -> Floats:
        """Principal coordinates, then each row's whole squared length."""

        def project(part: slice) -> Floats:
            centred = self._centred(rows[part])
            return np.column_stack([centred @ self._axes, np.vecdot(centred, centred)])

        return gather(project, len(rows), _AT_ONCE)

    def _box_bounds(self, queries: Floats) -> Floats:
        width = min(_BOX_WIDTH, self._axes.shape[1])
        points, slack = queries[:, :width].T.copy(), _SLACK * queries[:, -1]

        def bounds(cell: int) -> Floats:
            own = self._coordinates[self.members[cell]]
            gaps = points - points.clip(own[:, :width].min(axis=0)[:, None], own[:, :width].max(axis=0)[:, None])
            return np.einsum("wq,wq->q", gaps, gaps) - slack - _SLACK * own[:, -1].max()

        return np.array(spread(bounds, range(len(self.members))))


def _useful_axes(sample: Floats) -> tuple[Floats, list[int]]:
    """Orthonormal axes that hold much of the variance, and the widths at which they hold enough to prune."""
    values = sample.shape[1]
    widths = [width for width in _WIDTHS if width <= values / 2]
    most = max([min(_BOX_WIDTH, values), *widths])
    if values > 2 * most:
        # Any orthonormal axes give true bounds, so one step of the power method is accurate enough.
        basis = np.linalg.qr(sample.T @ (sample @ sample[:: len(sample) // most][:most].T))[0]
    else:
        basis = np.eye(values, dtype=np.float32)
    variances, axes = Sample(sample @ basis).spectrum
    shares = np.cumsum(variances) / (float(np.vecdot(sample, sample).mean()) or 1.0)
    widths = [width for width in widths if shares[width - 1] > 0.55]
    keep = max([_BOX_WIDTH, *widths]) if widths or shares[min(_BOX_WIDTH, values) - 1] > 0.45 else 0
    return floats(basis @ axes[:, :keep]), widths


def _lifted(coordinates: Floats, width: int, last: Array | float) -> Floats:
    """Leading coordinates, the length of the rest, and one more value: their products bound whole products above."""
    lifted = np.empty((len(coordinates), width + 2), np.float32)
    lifted[:, :width] = leading = coordinates[:, :width]
    lifted[:, width] = np.sqrt((coordinates[:, -1] * (1 + _SLACK) - np.vecdot(leading, leading)).clip(min=0))
    lifted[:, width + 1] = last
    return lifted


def _leaves(points: Floats, members: Indices, most: int) -> list[Indices]:
    """Halve the members along their widest coordinate until no part has over `most`."""
    if len(members) <= most:
        return [np.sort(members)]
    widest, half = points[:, members[:: len(members) // 256 + 1]].var(axis=1).argmax(), len(members) // 2
    members = members[points[widest, members].argpartition(half)]
    return _leaves(points, members[half:], most) + _leaves(points, members[:half], most)
