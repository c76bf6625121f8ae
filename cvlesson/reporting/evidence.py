"""Images as the labelled pictures of a gallery, and those that back each finding."""

from collections.abc import Iterable, Sequence

import numpy as np

from cvlesson.checks.finding import Finding
from cvlesson.checks.shortcuts import Shortcut, seen_part
from cvlesson.data.image_set import ImageSet
from cvlesson.render.blocks import Gallery, Picture
from cvlesson.utils.arrays import Array, Size
from cvlesson.utils.value_range import STANDARD, ValueRange

SIDE = 320  # pixels: enough to judge a photo, and about 15 kB on a page
PICTURES = 12


def flagged(finding: Finding) -> list[Gallery]:
    shown = list(finding.rows.items())[:PICTURES]
    caption = f"The first {len(shown)} of {len(finding.rows):,}." if len(shown) < len(finding.rows) else ""
    return [Gallery("Flagged images", [("", _captioned(finding, shown))], caption)] if shown else []


def shortcut_examples(finding: Finding) -> list[Gallery]:
    worst: Shortcut = finding.values["found"][0]
    assert finding.images
    count = sum(finding.images.labels[row] == worst.label for row, _ in worst.examples)  # these come first
    shown = []
    for each in _captioned(finding, worst.examples):
        seen = seen_part(worst, *each.pixels.shape[:2])[..., None]
        shown.append(each._replace(pixels=np.where(seen, each.pixels, each.pixels // 4 + 96)))
    strips = [(finding.images.classes[worst.label], shown[:count]), ("other classes", shown[count:])]
    caption = "" if worst.kind in ("file", "column") else "The rest of each image is faded."
    return [Gallery(f"Shortcut: {worst.feature}", strips, caption)]


def shifted_examples(finding: Finding) -> list[Gallery]:
    worst, side = finding.values["worst"], finding.values["side"]
    assert finding.images
    strips = [("train", thumbnails(finding.images, worst.training)), (side, thumbnails(finding.images, worst.held_out))]
    return [Gallery(f"Shift between train and {side}", strips)]


def _captioned(finding: Finding, shown: Sequence[tuple[int, str]]) -> list[Picture]:
    assert finding.images
    return [thumbnails(finding.images, [row])[0]._replace(caption=text) for row, text in shown]


def picture(label: str, image: Array, value_range: ValueRange | None, side: int = SIDE) -> Picture:
    """As bytes, shrunk to `side`. Standard scores map as (z + 2)·51; without a range, the image's own is used."""
    if value_range == STANDARD:
        image = (image.astype(float) + 2) * 51
    elif image.dtype != np.uint8 or value_range != (0, 255):
        black, white = value_range or (float(image.min()), float(image.max()))
        image = (image.astype(float) - black) * (255 / (white - black or 1)) + 1e-3  # or whole values may round down
    pixels = image.clip(0, 255).astype(np.uint8)
    if max(pixels.shape[:2]) > side:
        from PIL import Image

        large = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        pixels = np.atleast_3d(np.asarray(large.resize(Size(*large.size).within(side), reducing_gap=2)))
    return Picture(label, pixels)


def thumbnails(
    images: ImageSet, rows: Iterable[int], labels: Sequence[str] | None = None, *, side: int = SIDE
) -> list[Picture]:
    """These rows in their own proportions, never enlarged. Each is labelled with its id unless `labels` are given."""
    rows = [int(row) for row in rows]
    labels = [str(images.ids[row]) for row in rows] if labels is None else labels
    return [picture(labels[n], images.image(row, side), images.value_range, side) for n, row in enumerate(rows)]
