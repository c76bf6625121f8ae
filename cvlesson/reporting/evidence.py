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
    own = [example for example in worst.examples if finding.images.labels[example[0]] == worst.label]
    strips = []
    for name, examples in ((finding.images.classes[worst.label], own), ("other classes", worst.examples[len(own) :])):
        pictures = [
            (each, seen_part(worst, *each.pixels.shape[:2])[..., None]) for each in _captioned(finding, examples)
        ]
        strips.append((name, [p._replace(pixels=np.where(seen, p.pixels, p.pixels // 4 + 96)) for p, seen in pictures]))
    return [
        Gallery(f"Shortcut: {worst.feature}", strips, "" if worst.kind in ("file", "column") else "The rest is faded.")
    ]


def shifted_examples(finding: Finding) -> list[Gallery]:
    worst, side = finding.values["worst"], finding.values["side"]
    assert finding.images
    strips = [
        (name, thumbnails(finding.images, rows)) for name, rows in (("train", worst.training), (side, worst.held_out))
    ]
    return [Gallery(f"Shift between train and {side}", strips)]


def _captioned(finding: Finding, shown: Sequence[tuple[int, str]]) -> list[Picture]:
    assert finding.images
    return [thumbnails(finding.images, [row])[0]._replace(caption=text) for row, text in shown]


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
