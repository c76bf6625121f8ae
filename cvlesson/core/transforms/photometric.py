"""Transforms that change values in place. Strengths are in levels of 255, scaled to the data's range."""

from typing import Annotated

import numpy as np

from cvlesson.core import kernels
from cvlesson.core.data import Array, Floats, Images, Levels, flat, floats
from cvlesson.core.draws import Draws
from cvlesson.core.registry import Param, transform
from cvlesson.core.steps.filters import KernelSize


@transform()
def brightness(
    images: Images, levels: Levels, *, offset: Annotated[float, Param("Levels to add", min=-255, max=255)] = 25.0
) -> Floats:
    """Add a fixed offset."""
    return _clipped(np.add(images, offset * levels.span / 255, dtype=np.float32), levels)


@transform()
def exposure(
    images: Images,
    levels: Levels,
    draws: Draws,
    *,
    offset: Annotated[float, Param("Most levels", min=0, max=255)] = 40.0,
) -> Floats:
    """Add a random offset either way."""
    offsets = draws.uniform(-offset, offset) * levels.span / 255
    return _clipped(np.add(images, _per_image(offsets), dtype=np.float32), levels)


@transform()
def contrast(
    images: Images,
    levels: Levels,
    draws: Draws,
    *,
    amount: Annotated[float, Param("Most change in contrast", min=0, max=1)] = 0.4,
) -> Floats:
    """Stretch about the image's mean by a random factor within 1 ± amount."""
    factors = draws.uniform(1 - amount, 1 + amount)
    values = images.astype(np.float32)
    offsets = flat(values).mean(axis=1) * (1 - factors)
    values *= _per_image(factors)
    values += _per_image(offsets)
    return _clipped(values, levels)


@transform()
def noise(
    images: Images, levels: Levels, draws: Draws, *, sigma: Annotated[float, Param("Deviation", min=0, max=255)] = 15.0
) -> Floats:
    """Add Gaussian noise to every value."""
    values = draws.normal(images[0].size).reshape(images.shape)
    values *= sigma * levels.span / 255
    return _clipped(np.add(values, images, out=values, dtype=np.float32), levels)


@transform()
def blur(images: Images, *, size: KernelSize = 5) -> Floats:
    """Apply a Gaussian filter."""
    return kernels.gaussian(images, size)


@transform()
def invert(images: Images, levels: Levels) -> Floats:
    """Swap black and white."""
    return kernels.inverted(images, levels)


def _per_image(values: Array) -> Floats:
    return floats(values)[:, None, None, None]


def _clipped(values: Floats, levels: Levels) -> Floats:
    return values.clip(levels.black, levels.white, out=values)
