"""Steps that decide which number a pixel becomes."""

import numpy as np

from cvlesson.core import kernels
from cvlesson.core.data import STANDARD, UNIT, Floats, Images, Levels, flat
from cvlesson.core.registry import step


@step(takes_flat=True)
def raw(images: Images) -> Images:
    """Keep the source's values."""
    return images


@step(levels=UNIT, takes_flat=True)
def scale(images: Images, levels: Levels) -> Floats:
    """Bring black to 0 and white to 1."""
    above_black = np.subtract(images, levels.black, dtype=np.float32) if levels.black else images
    return np.divide(above_black, levels.span, dtype=np.float32)


@step(levels=STANDARD, takes_flat=True)
def norm(images: Images) -> Floats:
    """Subtract each image's mean and divide by its deviation."""
    values = flat(images).astype(np.float32)
    mean = values.mean(axis=1, keepdims=True)
    values -= mean
    deviation = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
    # Rounding leaves a flat image a tiny deviation, and squares of extreme values leave float32's range.
    for row in np.flatnonzero(~(deviation > 1e-3 * np.abs(mean[:, 0]) + 1e-15) | np.isinf(deviation)):
        _, span = kernels.value_range(images[row : row + 1])
        values[row] -= values[row].mean(dtype=np.float64)
        deviation[row] = values[row].std(dtype=np.float64) if span[0] else np.inf
    values /= deviation[:, None]
    return values.reshape(images.shape)


@step()
def gray(images: Images) -> Images:
    """Mix colour into one channel: 0.299 R + 0.587 G + 0.114 B."""
    return kernels.luma(images)


@step(takes_flat=True)
def invert(images: Images, levels: Levels) -> Floats:
    """Swap black and white."""
    return kernels.inverted(images, levels)
