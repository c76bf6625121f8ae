"""The one eigendecomposition and the one projection."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvlesson.core.data import Array, Floats, Images, flat, floats
from cvlesson.core.errors import InputError
from cvlesson.core.parallel import rows_per_chunk, slices, summed

MAX_RANK = 8192  # the decomposition is cubic in the lesser of rows and values
PRODUCT_VALUES = 1 << 20  # rows of a matrix product come in chunks of this many values


class Spectrum(NamedTuple):
    variances: Array  # falling; the covariance divides by the count of rows
    axes: Floats  # one eigenvector a column, its largest loading positive


class Sample:
    """Training values, with their statistics computed once."""

    def __init__(self, images: Images) -> None:
        self.images = images
        self.values = flat(images)

    @cached_property
    def mean(self) -> Floats:
        return floats(self.values.mean(axis=0, dtype=np.float64))

    @cached_property
    def variance(self) -> Array:
        def squares(rows: slice) -> list[Array]:
            return [np.square(self._centred(rows), dtype=np.float64).sum(axis=0)]

        return summed(squares, self._chunks())[0] / len(self.values)

    @cached_property
    def spectrum(self) -> Spectrum:
        count, width = self.values.shape
        if min(count, width) > MAX_RANK:
            raise InputError(
                f"{count:,} images of {width:,} values are too many to decompose: the limit is {MAX_RANK:,} values",
                "shrink the images first, for example with letterbox:48 or gray",
            )
        if count < width:
            # The small Gram matrix has the same eigenvalues.
            centred = self._centred(slice(None)).astype(np.float64)
            variances, mixes = np.linalg.eigh(centred @ centred.T / count)
            axes = centred.T @ mixes
            axes *= (variances > variances[-1] * 1e-12) / np.maximum(np.linalg.norm(axes, axis=0), 1e-300)
        else:
            variances, axes = np.linalg.eigh(self._scatter() / count)
        axes *= np.where(axes.max(axis=0) >= -axes.min(axis=0), 1, -1)
        return Spectrum(variances[::-1].clip(min=0), floats(axes[:, ::-1]))

    def _chunks(self) -> list[slice]:
        return slices(len(self.values), max(256, rows_per_chunk(self.values, PRODUCT_VALUES)))

    def _centred(self, rows: slice) -> Floats:
        return np.subtract(self.values[rows], self.mean, dtype=np.float32)

    def _scatter(self) -> Array:
        def product(rows: slice) -> list[Array]:
            centred = self._centred(rows)
            centred /= unit
            return [centred.T @ centred]

        # A power of two near the values' size loses nothing, and keeps their products within float32.
        unit = 2.0 ** np.frexp(float(np.abs(self._centred(self._chunks()[0])).max()))[1].item()
        return summed(product, self._chunks())[0] * unit**2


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

    @property
    def flattens(self) -> bool:
        return self.axes is not None and not self.turns_back

    def rebuild(self, coordinates: Floats) -> Floats:
        """The flat images that a flattening projection's coordinates stand for."""
        assert self.axes is not None
        return (coordinates if self.scale is None else coordinates / self.scale) @ self.axes.T + self.mean


def whitening(variances: Array, floor: float) -> Floats:
    """1/√variance, with variances raised to `floor` times the largest, so that noise is not blown up."""
    return floats(1 / np.sqrt(np.maximum(variances, variances[0] * floor or 1.0)))
