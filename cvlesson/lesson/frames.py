"""What the page draws: the frames of its slider, and chapter 2's comparison on many fresh data sets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.lesson import drawings, glossary, inspection, presets
from cvlesson.lesson.blocks import CLASSES
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Chart
from cvlesson.utils.arrays import Array

IMAGES = 6
NO_TRANSFORM = "none"
TRANSFORMS = (NO_TRANSFORM, *presets.PRESETS.audited)
# The lesson's nine candidates, and their steps carried on until everything or nothing is lit.
_RAW = tuple(40.0 + 10 * step for step in range(17))
THRESHOLDS = {
    "raw": _RAW,
    "scale": tuple(value / 255 for value in _RAW),
    "norm": tuple(round(0.15 * step, 2) for step in range(17)),
}


def frames(dataset: Dataset, image_url: Callable[[Array], str]) -> dict[str, Any]:
    """By representation, then transform: the images, and what the rule makes of them at each threshold."""
    examples, train = inspection.dark_to_bright(dataset, IMAGES), inspection.first_training_images(dataset)
    views: dict[str, Any] = {name: {} for name in THRESHOLDS}
    for transform in TRANSFORMS:
        shown, scored = (_transformed(dataset, transform, images) for images in (examples, train))
        labels = [
            f"label: {CLASSES[new]}" + ("" if new == old else f" (was {CLASSES[old]})")
            for old, new in zip(examples.labels, shown.labels, strict=True)
        ]
        broken = int((scored.labels != train.labels).sum())
        effect = f"That is against their true labels after {transform}, which changes {broken:,} of them."
        effect = effect if transform != NO_TRANSFORM else ""
        for name, thresholds in THRESHOLDS.items():
            represented = inspection.represented(dataset, inspection.pipeline(name), shown)
            views[name][transform] = {
                "images": [image_url(represented.picture("", row).pixels) for row in range(len(shown))],
                "blocks": [drawings.box_of(mask) for mask in inspection.masks_of(shown)],
                "labels": labels,
                "effect": effect,
                "frames": [_frame(dataset, name, each, shown, represented.lit(each), scored) for each in thresholds],
            }
    return views


def _transformed(dataset: Dataset, transform: str, images: ImageSet) -> ImageSet:
    return images if transform == NO_TRANSFORM else inspection.copies(dataset, inspection.transform(transform), images)


def _frame(dataset: Dataset, name: str, threshold: float, shown: ImageSet, lit: Array, scored: ImageSet) -> Any:
    trial = Trial(inspection.pipeline(name), Call("probe", "threshold", (threshold,)))
    predicted = inspection.predictions(dataset, trial, shown)
    right = int((inspection.predictions(dataset, trial, scored) == scored.labels).sum())
    return {
        "threshold": glossary.threshold_text(threshold),
        "score": f"The rule is right for {right:,} of {len(scored):,} training images ({right / len(scored):.4f}).",
        "lit": [np.packbits(mask).tobytes().hex() for mask in lit],
        "boxes": [drawings.box_of(mask) for mask in lit],
        "says": [CLASSES[label] for label in predicted],
        "right": (predicted == shown.labels).astype(int).tolist(),
    }


PROBES = ("mean", "threshold")
MOST_DATA_SETS, FEWEST_DATA_SETS = 200, 10
IMAGE_BUDGET = 80_000  # over all the data sets, which takes about a second
BIN = 0.025  # of a score


class Changes(NamedTuple):
    """How far norm moves one probe's test score from raw, on each data set."""

    probe: str
    values: Array

    @property
    def falls(self) -> int:
        return int((self.values < 0).sum())

    @property
    def rises(self) -> int:
        return int((self.values > 0).sum())

    @property
    def in_words(self) -> str:
        ties = len(self.values) - self.falls - self.rises
        return (
            f"The {glossary.probe_name(self.probe)} falls in {self.falls} of them, rises in {self.rises} and "
            f"ties in {ties}; its average change is {self.values.mean():+.4f}."
        )


def changes(dataset: Dataset) -> list[Changes]:
    count = min(MOST_DATA_SETS, max(FEWEST_DATA_SETS, IMAGE_BUDGET // len(dataset.images)))
    measured = np.array([_change(replace(dataset, repeats=count).repeat(number + 1)) for number in range(count)])
    return [Changes(probe, values) for probe, values in zip(PROBES, measured.T, strict=True)]


def histograms(found: Sequence[Changes]) -> list[Chart]:
    """On one axis, with a line at no change."""
    every = np.concatenate([each.values for each in found])
    first, last = min(-1, int(np.floor(every.min() / BIN)) - 1), max(1, int(np.ceil(every.max() / BIN)) + 1)
    edges = np.arange(first, last + 1) * BIN
    return [
        Chart(
            "histogram",
            f"The {glossary.probe_name(each.probe)}",
            "data sets",
            (),
            np.histogram(each.values, edges)[0].tolist(),
            marked=[-first],
            caption="Right of the line, norm helped.",
            positions=edges.tolist(),
            across="change in test score, from raw to norm",
        )
        for each in found
    ]


def _change(dataset: Dataset) -> list[float]:
    found = []
    for probe in map(inspection.probe, PROBES):
        trials = [inspection.tuned(dataset, inspection.pipeline(name), probe) for name in ("raw", "norm")]
        before, after = dataset.evaluator.test(trials)
        found.append(after.score - before.score)
    return found
