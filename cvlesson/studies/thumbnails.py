"""Images as the labelled pictures of a gallery."""

from collections.abc import Iterable, Sequence

import numpy as np

from cvlesson.core.data import Array, Size
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Picture
from cvlesson.core.value_range import STANDARD, ValueRange

SIDE = 320  # pixels: enough to judge a photo, and about 15 kB on a page


def picture(label: str, image: Array, value_range: ValueRange | None) -> Picture:
    """An image as bytes. Standard scores map as (z + 2)·51; without a range, the image's own is used."""
    if image.dtype == np.uint8 and value_range == (0, 255):
        return Picture(label, image)
    values = image.astype(np.float64)
    if value_range == STANDARD:
        shown = (values + 2) * 51
    else:
        black, white = value_range or (values.min(), values.max())
        shown = (values - black) * (255 / (white - black or 1)) + 1e-3  # so that whole float32 values are not cut down
    return Picture(label, shown.clip(0, 255).astype(np.uint8))


def thumbnails(
    images: ImageSet, rows: Iterable[int], labels: Sequence[str] | None = None, *, side: int = SIDE
) -> list[Picture]:
    """These rows in their own proportions, never enlarged. Each is labelled with its id unless `labels` are given."""
    rows = [int(row) for row in rows]
    labels = [str(images.ids[row]) for row in rows] if labels is None else labels
    return [
        shrunk(picture(label, images.image(row, side), images.value_range), side)
        for row, label in zip(rows, labels, strict=True)
    ]


def shrunk(shown: Picture, side: int = SIDE) -> Picture:
    if max(shown.pixels.shape[:2]) <= side:
        return shown
    from PIL import Image

    channels = shown.pixels.shape[2]
    image = Image.fromarray(shown.pixels[..., 0] if channels == 1 else shown.pixels)
    image = image.resize(Size(*image.size).within(side), reducing_gap=2)
    return shown._replace(pixels=np.asarray(image).reshape(image.height, image.width, channels))
