"""Steps that change an image's size or pose."""

from functools import reduce
from typing import Annotated

import numpy as np

from cvlesson.ops.registry import MAX_SIDE, Param, step
from cvlesson.ops.steps.intensity import otsu
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Floats, Images, Size, floats
from cvlesson.utils.errors import InputError

DEFAULT_SIZE = Size(32, 32)
Target = Annotated[Size, Param("Width and height", min=1, max=MAX_SIDE)]


@step(resizes=True)
def letterbox(images: Images, *, size: Target = DEFAULT_SIZE) -> Floats:
    """Fit the whole image into a size, keep its aspect ratio, and pad with its median."""
    count, height, width, channels = images.shape
    factor = min(size.width / width, size.height / height)
    inner = Size(max(1, round(width * factor)), max(1, round(height * factor)))
    content = imaging.resize(images, inner)
    if inner == size:
        return content
    boxed = np.empty((count, size.height, size.width, channels), np.float32)
    boxed[:] = imaging.medians(content)
    top, left = (size.height - inner.height) // 2, (size.width - inner.width) // 2
    boxed[:, top : top + inner.height, left : left + inner.width] = content
    return boxed


@step(resizes=True)
def resize(images: Images, *, size: Target = DEFAULT_SIZE) -> Floats:
    """Stretch to a size: area averages where a side shrinks, bilinear where it grows."""
    return imaging.resize(images, size)


@step
def pool(images: Images, *, size: Annotated[int, Param("Block side", min=1, max=MAX_SIDE)] = 2) -> Floats:
    """Average each square block of pixels into one; rows and columns left over are dropped."""
    height, width = images.shape[1:3]
    if size > min(height, width):
        raise InputError(f"{width}x{height} images hold no block of {size}x{size}", f"use pool:{min(height, width)}")
    whole_blocks = floats(images[:, : height - height % size, : width - width % size])
    rows = reduce(np.add, (whole_blocks[:, start::size] for start in range(size)))
    return reduce(np.add, (rows[:, :, start::size] for start in range(size))) / np.float32(size**2)


@step
def crop(images: Images, out: Floats) -> Floats:
    """Enlarge the foreground's bounding box to fill the image, keeping its aspect ratio."""
    bright = otsu(images)
    # The foreground is the side of Otsu's threshold that the border mostly is not.
    ground_is_bright = imaging.border(bright).mean(axis=(1, 2, 3), keepdims=True) > 0.5
    box = imaging.boxes(bright != ground_is_bright)
    starts, lengths = box[:, [1, 0]], box[:, [3, 2]]  # as (x, y)
    sides = np.array(images.shape[2:0:-1])
    lengths = np.where(lengths > 0, lengths, sides)
    linear = np.eye(2) * (lengths / sides).max(axis=1)[:, None, None]
    to_source = imaging.about_centre(linear, images, onto=starts + (lengths - 1) / 2)
    return imaging.warp(images, to_source, imaging.medians(imaging.border(images)), out)


@step
def deskew(images: Images, out: Floats) -> Floats:
    """Shear slanted ink upright, by its second moments."""
    ground = imaging.medians(imaging.border(images))
    ink = np.abs(imaging.luma(images) - imaging.luma(ground), dtype=np.float32)[..., 0]
    height, width = ink.shape[1:]
    row_mass, row_x = (ink @ floats(np.vander(np.arange(width), 2, increasing=True))).astype(float).transpose(2, 0, 1)
    mass = np.maximum(row_mass.sum(axis=1, keepdims=True), 1e-30)
    y = np.arange(height) - row_mass @ np.arange(height)[:, None] / mass
    along, across = (row_mass * y * y).sum(axis=1), (row_x * y).sum(axis=1)
    linear = np.tile(np.eye(2), (len(images), 1, 1))
    linear[:, 0, 1] = (across / np.where(along > 1e-2 * mass[:, 0], along, np.inf)).clip(-1, 1)
    return imaging.warp(images, imaging.about_centre(linear, images), ground, out)


@step(resizes=True)
def centre_crop(images: Images, *, size: Target = DEFAULT_SIZE) -> Floats:
    """Fill a size with the middle of the image, keep its aspect ratio, and cut off the rest."""
    height, width = images.shape[1:3]
    scale = min(height / size.height, width / size.width)
    rows, columns = max(1, round(size.height * scale)), max(1, round(size.width * scale))
    top, left = (height - rows) // 2, (width - columns) // 2
    return imaging.resize(images[:, top : top + rows, left : left + columns], size)
