"""The lesson as a data set: its defaults, and the true label of any copy, found by moving the mask of its block."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.data.splitting import Sizes, in_order
from cvlesson.data.store import ArrayStore
from cvlesson.evaluation.dataset import Dataset, Presets
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.lesson import blocks
from cvlesson.ops.augmentation import Setup, is_random, transformed
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.selection.label_effects import Effects, LabelEffect, SetupScores, Workspace
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Indices
from cvlesson.utils.errors import InputError
from cvlesson.utils.value_range import UNIT

COUNT, MAX_COUNT = 400, 5_000_000
SIZES = Sizes((0.4, 0.2, 0.4))
_RAW_THRESHOLDS = tuple(100.0 + 10 * k for k in range(9))
TOLERATED = 0.05  # of the labels; a shift that pushes one block over the edge is no break


def moved_boxes(call: Call, images: ImageSet, seed: int, copy: int = 0) -> Array:
    masks = blocks.masks_of(images)[..., None].astype("uint8")
    if not call.operation.moves:
        return imaging.boxes(masks > 0)
    # With the images' digests, the masks get the same random draws.
    stand_in = ImageSet.of(masks, value_range=UNIT)
    if is_random(call):
        stand_in = replace(stand_in, store=ArrayStore(masks, images.digests, images.digests))
    return imaging.boxes(transformed(call, stand_in, seed, copy).pixels() > 0.5)


def true_labels(call: Call, images: ImageSet, seed: int, copy: int = 0) -> Indices:
    return blocks.label_of(moved_boxes(call, images, seed, copy))


class ExactLabels:
    """The lesson's label checker: it counts, takes slices in order, and picks the best setup as it stands."""

    def workspace(self, whole: Evaluator, probes: Sequence[Call], train_size: int | None, slices: int) -> Workspace:
        return whole, whole.slices(train_size or 0, slices, shuffle=False)

    def images(self, whole: Evaluator, pipeline: Pipeline) -> ImageSet:
        return whole.fitter.train

    def assess(self, images: ImageSet, calls: Sequence[Call], whole: Evaluator) -> dict[Call, LabelEffect]:
        return {call: _counted(call, images, whole.split.seed) for call in calls}

    def choose(self, scores: SetupScores, setups: Sequence[Setup], effects: Effects) -> Setup:
        def is_sound(setup: Setup) -> bool:
            return all(each.relabel or not effects[each.call].broken for each in setup.augmentations)

        return scores.best(list(filter(is_sound, setups)))


def _counted(call: Call, images: ImageSet, seed: int) -> LabelEffect:
    classes = len(images.classes)
    moved = np.bincount(images.labels * classes + true_labels(call, images, seed), minlength=classes**2)
    changed, remap = [], []
    for label, counts in enumerate(moved.reshape(classes, classes).tolist()):
        nearly_all = (1 - TOLERATED) * sum(counts)
        if counts[label] < nearly_all:
            changed.append(label)
            if max(counts) >= nearly_all:
                remap.append((label, counts.index(max(counts))))
    count = len(images) - int(moved[:: classes + 1].sum())
    broken = tuple(changed) if count > TOLERATED * len(images) else ()
    return LabelEffect(broken, tuple(remap), broken_count=count, true_labels=true_labels)


PRESETS = Presets(
    shown="norm",
    compared=("raw", "scale", "norm"),
    compare_probes=("mean", "threshold"),
    swept=("norm",),
    sweep_probe="threshold",
    thresholds={
        (): _RAW_THRESHOLDS,
        (Call("step", "scale"),): tuple(value / 255 for value in _RAW_THRESHOLDS),
        (Call("step", "norm"),): tuple(round(0.6 + 0.15 * k, 2) for k in range(9)),
    },
    policy_pipeline="norm,pool:2",
    augment_probe="nearest",
    setups=("none", "shift", "hflip+vflip", "rot90", "rot90:relabel"),
    audited=("shift", "hflip", "vflip", "rot90", "brightness"),
    train_size=40,
    slices=2,
    copies=1,
    label_checker=ExactLabels(),
)


def dataset(seed: int, count: int | None, sizes: Sizes | None, metric: str | None, repeats: int) -> Dataset:
    rows = blocks.generate(seed, splits(count, sizes))
    return Dataset(rows, PRESETS, seed, sizes or SIZES, metric == "balanced", repeats, generate=blocks.generate)


def chunks(seed: int, count: int | None, sizes: Sizes | None) -> Iterator[ImageSet]:
    return blocks.generate_in_chunks(seed, splits(count, sizes))


def splits(count: int | None, sizes: Sizes | None) -> Array:
    sizes = sizes or SIZES
    if count is None:
        count = int(sum(sizes.numbers)) if sizes.are_counts else COUNT
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"the lesson makes 1 to {MAX_COUNT:,} images, not {count:,}", "change --count or --split")
    return in_order(sizes.counts(count))
