"""Steps that learn a projection from the training images."""

from typing import Annotated

import numpy as np

from cvlesson.ops.registry import Param, step
from cvlesson.utils.arrays import Array, Floats, floats
from cvlesson.utils.errors import InputError, counted
from cvlesson.utils.pca import Projection, Sample, Spectrum, whitening
from cvlesson.utils.value_range import STANDARD, ValueRange

DEFAULT_COMPONENTS = 32
WHITENING_FLOOR = 1e-6
Components = Annotated[int | None, Param(f"Components: {DEFAULT_COMPONENTS}, or as many as there are", min=1, max=1e5)]
Floor = Annotated[float, Param("Least eigenvalue, over the largest", min=1e-9, max=1)]


def _about_zero(value_range: ValueRange) -> ValueRange:
    return ValueRange(-value_range.span / 2, value_range.span / 2)


@step(output_range=_about_zero, takes_flat=True)
def center(train: Sample) -> Projection:
    """Subtract the mean training image."""
    return Projection(train.mean)


@step(output_range=STANDARD, takes_flat=True)
def standardize(train: Sample) -> Projection:
    """Give each pixel mean 0 and deviation 1 over the training images."""
    return Projection(train.mean, _inverse_deviation(train.variance, train.mean))


@step(output_range=STANDARD)
def channel_norm(train: Sample) -> Projection:
    """Give each channel mean 0 and deviation 1 over the training images."""
    means, variances = (array.reshape(-1, train.images.shape[3]) for array in (train.mean, train.variance))
    mean = means.mean(axis=0, dtype=np.float64)
    variance = (variances + (means - mean) ** 2).mean(axis=0)
    return Projection(np.tile(floats(mean), len(means)), np.tile(_inverse_deviation(variance, mean), len(means)))


@step(output_range=_about_zero, takes_flat=True, flattens=True)
def pca(train: Sample, *, k: Components = None) -> Projection:
    """Flatten to the leading principal components of the training images."""
    return Projection(train.mean, axes=_leading(train, k).axes)


@step(output_range=STANDARD, takes_flat=True, flattens=True)
def whiten(train: Sample, *, k: Components = None) -> Projection:
    """Flatten to the leading principal components, each scaled to deviation 1."""
    variances, axes = _leading(train, k)
    return Projection(train.mean, whitening(variances, WHITENING_FLOOR), axes)


@step(output_range=STANDARD, takes_flat=True)
def zca(train: Sample, *, floor: Floor = 1e-4) -> Projection:
    """Whiten, then turn back to pixels."""
    variances, axes = train.spectrum
    return Projection(train.mean, whitening(variances, floor), axes, turns_back=True)


def _inverse_deviation(variance: Array, mean: Array) -> Floats:
    """A value that never varies is left unscaled."""
    deviation = np.sqrt(variance)
    return floats(1 / np.where(deviation > 1e-6 * np.abs(mean) + 1e-30, deviation, 1))


def _leading(train: Sample, k: int | None) -> Spectrum:
    count, width = train.values.shape
    most = max(1, min(count - 1, width))
    if k is not None and k > most:
        limit = counted(count, "training image") if most < width else f"images of {counted(width, 'value')}"
        raise InputError(
            f"{limit} give at most {counted(most, 'component')}, not {k}",
            f"ask for {most} or fewer" + (", or train on more images" if most < width else ""),
        )
    k = k or min(most, DEFAULT_COMPONENTS)
    variances, axes = train.spectrum
    return Spectrum(variances[:k], floats(axes[:, :k]))
