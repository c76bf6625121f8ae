"""Rules out most of a store for each query, by lower bounds on distance.

Rows are sorted into cells of a k-d tree on their principal coordinates. A query first bounds its distance to a cell
by the cell's box, then by ever more coordinates of its rows plus the length of what those leave out, and last by all
values in float32. A cell is dropped as soon as a bound passes the distance of a row already seen.
"""

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Indices, floats
from cvlesson.utils.parallel import gather, slices, spread
from cvlesson.utils.pca import Sample

_WIDTHS = (24, 80, 192)  # principal coordinates in each stage
_BOX_WIDTH = 8
_CELL_ROWS = 640  # at most; and at least half of it
_PLAIN_CELL_ROWS = 2048  # where nothing can be pruned
_SAMPLE_ROWS = 3072
_SLACK = 3e-5  # of the squared lengths: far more than float32 loses in a product
_AT_ONCE = 2048


class Cells:
    def __init__(self, store: Array, count: int) -> None:
        self._store, self._count = store, count
        sample = store[:: len(store) // _SAMPLE_ROWS + 1]
        self._mean = floats(sample.mean(axis=0, dtype=np.float64))
        centred = np.subtract(sample, self._mean, dtype=np.float32)
        self._scale = np.float32(1 / (float(np.abs(centred).max()) or 1.0))  # keeps squares within float32
        self._axes, self._widths = _useful_axes(centred * self._scale)
        self._coordinates = self._projected(store)
        if self._axes.size:
            self.members = _leaves(self._coordinates[:, :_BOX_WIDTH].T.copy(), max(_CELL_ROWS, 2 * count))
        else:
            self.members = np.array_split(np.arange(len(store)), len(store) // _PLAIN_CELL_ROWS + 1)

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
                if (
                    not len(asking) or kept[stage] > 0.8 * tried[stage] + 20_000
                ):  # a stage that prunes little is dropped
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


def _leaves(points: Floats, most: int) -> list[Indices]:
    """Halve the rows along their widest coordinate until no part has over `most`."""
    waiting, leaves = [np.arange(points.shape[1])], []
    while waiting:
        members = waiting.pop()
        if len(members) <= most:
            leaves.append(np.sort(members))
            continue
        widest = points[:, members[:: len(members) // 256 + 1]].var(axis=1).argmax()
        halves = members[points[widest, members].argpartition(len(members) // 2)]
        waiting += [halves[: len(members) // 2], halves[len(members) // 2 :]]
    return leaves
