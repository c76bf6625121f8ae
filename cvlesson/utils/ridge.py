"""The one ridge regression: exact or by Nyström's approximation, fitted whole or out of fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Indices, flat, floats
from cvlesson.utils.parallel import gather, rows_per_chunk, slices, spread, summed
from cvlesson.utils.random import generator

ROWS_AT_ONCE = 1024
EXACT_ROWS = 8192  # past this, the kernel's square matrix gives way to landmarks
LANDMARKS = 2048
SPREAD_ROWS = 2048  # enough to measure the mean and spread of features
_LEAST_RIDGE = 1e-3  # below this, float32 cannot factor a kernel that holds duplicates


Kernel = Callable[[Floats, Floats], Array]


def rbf(left: Floats, right: Floats) -> Floats:
    """exp(−squared distance) of every pair; `unit_spread` first brings features to a fitting scale."""
    products, left_lengths, right_lengths = left @ right.T, np.vecdot(left, left), np.vecdot(right, right)
    for rows in slices(len(products), rows_per_chunk(products, 1 << 18)):
        chunk = products[rows]
        chunk *= 2
        chunk -= left_lengths[rows, None]
        chunk -= right_lengths
        # The lower clip keeps clear of subnormal numbers, which make every later product slow.
        np.exp(chunk.clip(-30, 0, out=chunk), out=chunk)
    return products


def dot(left: Floats, right: Floats) -> Array:
    return left.astype(np.float64) @ right.T


def precomputed(left: Floats, right: Floats) -> Floats:
    """For values that are the rows of a kernel matrix already."""
    return left[:, : len(right)]


@dataclass(frozen=True, eq=False)
class Scaling:
    mean: Floats
    factor: float
    is_length: bool = False  # the factor is the length that each row is brought to

    def __call__(self, values: Array, out: Floats | None = None) -> Floats:
        centred = np.subtract(flat(values), self.mean, out=out, dtype=np.float32)
        lengths = np.sqrt(np.vecdot(centred, centred))[:, None] + np.float32(1e-9) if self.is_length else 1
        centred *= np.float32(self.factor) / lengths
        return centred


def unit_spread(train: Array, *, distance: float = 1.0) -> Scaling:
    """A map that centres features and makes the mean squared distance between training rows `distance`."""
    sample = flat(train[:: len(train) // SPREAD_ROWS + 1])
    mean = floats(sample.mean(axis=0, dtype=np.float64))
    variance = sample.var(axis=0, dtype=np.float64).sum()
    varies = variance > 1e-12 * np.square(mean, dtype=np.float64).sum()  # by more than rounding
    return Scaling(mean, float(distance / (2 * variance)) ** 0.5 if varies else 0.0)


def indicators(labels: Indices, classes: int) -> Floats:
    return floats(labels[:, None] == np.arange(classes))


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted ridge regression: on the RBF kernel to its centres or, without any, on the features themselves."""

    centres: Floats | None
    coefficients: Floats
    intercept: Floats

    def __call__(self, queries: Array) -> Floats:
        centres = None if self.centres is None else floats(self.centres)  # they may be kept at half the precision

        def scores(rows: slice) -> Floats:
            columns = queries[rows] if centres is None else rbf(queries[rows], centres)
            return columns @ self.coefficients + self.intercept

        return gather(scores, len(queries), ROWS_AT_ONCE)


class KernelRidge:
    """Factorizes once, for the fit and for every fold. Many `values` are read only a chunk at a time.

    `constant` is a further feature that stands for an intercept: the larger, the less the ridge holds it back.
    """

    def __init__(
        self, values: Array, targets: Floats, penalty: float, *, weights: Floats | None = None, kernel: Kernel = rbf,
        constant: float = 0,
    ) -> None:  # fmt: skip
        from scipy.linalg import cho_factor

        self._values, self._targets, self._kernel, self._constant = values, targets, kernel, constant
        self._weights = np.ones(len(values), np.float32) if weights is None else weights
        self._is_dual = len(values) <= (EXACT_ROWS if kernel is rbf else values[:1].size)
        self._centres, self._offset = values[:] if self._is_dual else None, np.zeros(values[:1].size, np.float32)
        ridge: Any
        if self._centres is not None:
            gram, ridge = self._lower_gram(self._centres), np.maximum(penalty / self._weights, _LEAST_RIDGE)
        elif kernel is dot:
            (gram, self._moments), ridge = self._normal_equations(), penalty
        else:
            self._centres = values[np.sort(generator(0).choice(len(values), LANDMARKS, replace=False))]
            among = rbf(self._centres, self._centres)
            self._offset, self._constant = among.mean(axis=0), 0.1  # centred columns are well conditioned
            gram, self._moments = self._normal_equations()
            gram[:-1, :-1] += penalty * among
            ridge = _LEAST_RIDGE * penalty + 1e-12 * gram.trace()
        gram[np.diag_indices(len(gram))] += ridge
        self._factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)[0]

    def fitted(self) -> Regression:
        from scipy.linalg import cho_solve

        moments = self._targets if self._is_dual else self._moments
        solved = cho_solve((self._factor, False), moments.astype(self._factor.dtype), check_finite=False)
        if not self._is_dual:
            intercept = self._constant * solved[-1] - self._offset @ solved[:-1]
            return Regression(self._centres, floats(solved[:-1]), floats(intercept))
        intercept = floats(self._constant**2 * solved.sum(axis=0))
        if self._kernel is dot:
            return Regression(None, floats(self._values[:].T @ solved), intercept)
        return Regression(self._centres, floats(solved), intercept)

    def out_of_fold(self, folds: Array) -> Floats:
        """Each row's prediction by the fit without its fold. A fold may be as small as one row."""
        targets, root = self._targets, self._root
        scale = np.float32(1) if self._is_dual else np.sqrt(self._weights)[:, None]
        projected = root @ (root.T @ (targets * scale))
        residuals = projected if self._is_dual else targets * scale - projected
        for held in _members_by_size(folds):
            own = root[held]
            if self._is_dual or own.shape[1] <= own.shape[2]:
                block = own @ own.mT if self._is_dual else np.eye(own.shape[1], dtype=own.dtype) - own @ own.mT
                residuals[held] = np.linalg.solve(block, residuals[held])
            else:  # Woodbury's identity, for a fold with more rows than there are features
                block = np.eye(own.shape[2], dtype=own.dtype) - own.mT @ own
                residuals[held] += own @ np.linalg.solve(block, own.mT @ residuals[held])
        return floats(targets - residuals / scale)

    def coefficients_without(self, folds: Indices) -> Floats:
        """Folds × rows × targets: an exact fit's coefficients without each fold, to score other images by."""
        errors = self._targets - self.out_of_fold(folds)
        targets = self._targets - errors * (folds == np.arange(folds.max() + 1)[:, None])[..., None]
        return self._root @ (self._root.T @ targets)

    @cached_property
    def _root(self) -> Array:
        """root · rootᵀ is the inverse of the regularized kernel or, past the exact solver, the hat matrix."""
        from scipy.linalg import get_lapack_funcs

        inverse = np.triu(get_lapack_funcs("trtri", [self._factor])(self._factor)[0])
        if self._is_dual:
            return inverse
        dtype = np.float64 if self._kernel is dot else np.float32
        return gather(lambda rows: self._design(rows) @ inverse, len(self._values), ROWS_AT_ONCE, dtype)

    def _lower_gram(self, rows: Floats) -> Array:
        """The lower triangle, which is all that Cholesky's factorization reads."""
        gram = np.zeros((len(rows), len(rows)), np.float64 if self._kernel is dot else np.float32)

        def fill(band: slice) -> None:
            np.add(self._kernel(rows[band], rows[: band.stop]), self._constant**2, out=gram[band, : band.stop])

        spread(fill, slices(len(rows), 384)[::-1])
        return gram

    def _design(self, rows: slice) -> Array:
        columns = self._values[rows] if self._centres is None else rbf(self._values[rows], self._centres)
        padded = np.pad(columns - self._offset, ((0, 0), (0, 1)), constant_values=self._constant)
        return padded * np.sqrt(self._weights[rows, None], dtype=np.float64)

    def _normal_equations(self) -> list[Array]:
        def products(rows: slice) -> tuple[Array, Array]:
            design = self._design(rows)
            return design.T @ design, design.T @ (self._targets[rows] * np.sqrt(self._weights[rows, None]))

        return summed(products, slices(len(self._values), 2 * ROWS_AT_ONCE))


def _members_by_size(folds: Array) -> Iterator[Indices]:
    """The rows of folds of one size, a fold a line, so that many small folds are solved in one call."""
    order, sizes = np.argsort(folds, kind="stable"), np.unique(folds, return_counts=True)[1]
    for size in np.unique(sizes).tolist():
        starts = (np.cumsum(sizes) - sizes)[sizes == size]
        for chunk in slices(len(starts), max(1, ROWS_AT_ONCE // size)):
            yield order[starts[chunk, None] + np.arange(size)]
