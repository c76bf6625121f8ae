"""Statistics of a sample of vectors: class means, the one eigendecomposition and the one projection."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Images, Indices, flat, floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import gather, rows_per_chunk, slices, summed

MAX_RANK = 8192  # the decomposition is cubic in the lesser of rows and values
_NEGLIGIBLE = 1e-7  # of the largest eigenvalue: what rounding in float32 leaves of a zero
PRODUCT_VALUES = 1 << 20  # rows of a matrix product come in chunks of this many values


def class_means(values: Array, labels: Indices) -> Array:
    """The mean of the rows with each label, from 0 to the greatest; 0 for a label that no row has."""
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return np.array([values[rows].sum(axis=0) / max(1, len(rows)) for rows in members])


class Spectrum(NamedTuple):
    variances: Array  # falling; the covariance divides by the count of rows
    axes: Floats  # one eigenvector a column, its largest loading positive


class Sample:
    """Training values, with their statistics computed once."""

    def __init__(self, images: Images) -> None:
        self.images = images
        self.values = flat(images)
        self._spectrum: Spectrum | None = None
        self._decomposing = threading.Lock()

    @cached_property
    def mean(self) -> Floats:
        totals = summed(lambda rows: [self.values[rows].sum(axis=0, dtype=np.float64)], self._chunks())
        return floats(totals[0] / len(self.values))

    @cached_property
    def variance(self) -> Array:
        totals = summed(lambda rows: [np.square(self._centred(rows), dtype=np.float64).sum(axis=0)], self._chunks())
        return totals[0] / len(self.values)

    @property
    def spectrum(self) -> Spectrum:
        # Not a cached_property, which has no lock.
        with self._decomposing:
            self._spectrum = self._spectrum or self._decomposed()
        return self._spectrum

    def _decomposed(self) -> Spectrum:
        count, width = self.values.shape
        if min(count, width) > MAX_RANK:
            cause = f"{count:,} images of {width:,} values are too many to decompose: the limit is {MAX_RANK:,} values"
            raise InputError(cause, "shrink the images first, for example with letterbox:48 or gray")
        if count < width:
            # The small Gram matrix has the same eigenvalues.
            columns = slices(width, max(256, PRODUCT_VALUES // count))
            variances, mixes = np.linalg.eigh(self._products(lambda part: self._centred(slice(None), part).T, columns))
            kept = variances > variances[-1] * _NEGLIGIBLE
            mixes = floats(mixes * kept / np.sqrt(count * np.where(kept, variances, 1)))
            axes = gather(lambda part: self._centred(slice(None), part).T @ mixes, width, columns[0].stop)
        else:
            variances, axes = np.linalg.eigh(self._products(self._centred, self._chunks()))
        axes *= np.where(axes.max(axis=0) >= -axes.min(axis=0), 1, -1)
        return Spectrum(variances[::-1].clip(min=0), floats(axes[:, ::-1]))

    def _chunks(self) -> list[slice]:
        return slices(len(self.values), max(256, rows_per_chunk(self.values, PRODUCT_VALUES)))

    def _centred(self, rows: slice, columns: slice = slice(None)) -> Floats:
        centred = self.values[rows, columns].astype(np.float32)
        centred -= self.mean[columns]
        return centred

    def _products(self, block: Callable[[slice], Floats], parts: list[slice]) -> Array:
        """The sum of blockᵀ·block over the parts, over the count of rows."""

        def product(part: slice) -> list[Array]:
            centred = block(part)
            centred /= unit
            return [centred.T @ centred]

        # A power of two near the values' size loses nothing, and keeps their products within float32.
        unit = 2.0 ** np.frexp(float(np.abs(self._centred(slice(1))).max()))[1].item()
        return summed(product, parts)[0] * unit**2 / len(self.values)


class Projection(NamedTuple):
    """Subtract a mean, turn onto axes, scale, and perhaps turn back: every fitted step is one of these."""

    mean: Floats
    scale: Floats | None = None
    axes: Floats | None = None
    turns_back: bool = False

    def __call__(self, images: Images) -> Floats:
        values = np.subtract(flat(images), self.mean, dtype=np.float32)
        if self.axes is not None:
            values = values @ self.axes
        if self.scale is not None:
            values *= self.scale
        if self.axes is None:
            return values.reshape(images.shape)
        return (values @ self.axes.T).reshape(images.shape) if self.turns_back else values

    def rebuild(self, coordinates: Floats) -> Floats:
        """The flat images that a flattening projection's coordinates stand for."""
        assert self.axes is not None
        return (coordinates if self.scale is None else coordinates / self.scale) @ self.axes.T + self.mean


def whitening(variances: Array, floor: float) -> Floats:
    """1/√variance, with variances raised to `floor` times the largest, so that noise is not blown up."""
    return floats(1 / np.sqrt(np.maximum(variances, variances[0] * floor or 1.0)))
