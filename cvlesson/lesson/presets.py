"""The lesson as a data set: its defaults, its images of a tall or wide block, and the true label of any copy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cvlesson.data.image_set import ArrayStore, ImageSet
from cvlesson.data.splitting import Sizes, in_order
from cvlesson.evaluation.dataset import Dataset, Presets
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.ops.augmentation import Setup, is_random, transformed
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.selection.label_effects import Effects, LabelEffect, SetupScores, Workspace
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Indices
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import gather, slices
from cvlesson.utils.value_range import UNIT

COUNT, MAX_COUNT = 400, 5_000_000
SIZES = Sizes((0.4, 0.2, 0.4))
_CHUNK_IMAGES = 32_768
_RAW_THRESHOLDS = tuple(100.0 + 10 * k for k in range(9))
TOLERATED = 0.05  # of the labels; a shift that pushes one block over the edge is no break


def moved_boxes(call: Call, images: ImageSet, seed: int, copy: int = 0) -> Array:
    masks = masks_of(images)[..., None].astype("uint8")
    if not call.operation.moves:
        return imaging.boxes(masks > 0)
    # With the images' digests, the masks get the same random draws.
    stand_in = ImageSet.of(masks, value_range=UNIT)
    if is_random(call):
        stand_in = replace(stand_in, store=ArrayStore(masks, images.digests, images.digests))
    return imaging.boxes(transformed(call, stand_in, seed, copy).pixels() > 0.5)


def true_labels(call: Call, images: ImageSet, seed: int, copy: int = 0) -> Indices:
    return label_of(moved_boxes(call, images, seed, copy))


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
    rows = generate(seed, splits(count, sizes))
    return Dataset(rows, PRESETS, seed, sizes or SIZES, metric == "balanced", repeats, generate=generate)


def chunks(seed: int, count: int | None, sizes: Sizes | None) -> Iterator[ImageSet]:
    parts = splits(count, sizes)
    order = shuffled(seed, len(parts))
    return (_images(seed, order[chunk], parts[chunk]) for chunk in slices(len(parts), _CHUNK_IMAGES))


def splits(count: int | None, sizes: Sizes | None) -> Array:
    sizes = sizes or SIZES
    if count is None:
        count = int(sum(sizes.numbers)) if sizes.are_counts else COUNT
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"the lesson makes 1 to {MAX_COUNT:,} images, not {count:,}", "change --count or --split")
    return in_order(sizes.counts(count))


SIDE = 12
CLASSES = ("tall", "wide")
_IMAGE_STREAMS, _SHUFFLE_STREAM = 700_000, 40_000
_MULTIPLIER, _INCREMENT = 1664525, 1013904223
_AT_ONCE = 1024


def generate(seed: int, splits: Array) -> ImageSet:
    """One image for each entry of `splits`, in the shuffled order."""
    return _images(seed, shuffled(seed, len(splits)), splits)


def shuffled(seed: int, count: int) -> Indices:
    """A Fisher–Yates shuffle of the image numbers."""
    states = ahead(start(seed + _SHUFFLE_STREAM, np.zeros(1)), count - 1)[0]
    order = np.arange(count)
    slots, picks = order.data, below(np.arange(count, 1, -1), states).data
    for last, pick in zip(range(count - 1, 0, -1), picks, strict=True):
        slots[last], slots[pick] = slots[pick], slots[last]
    return order


def masks_of(images: ImageSet) -> Array:
    """N×12×12: true inside each block."""
    assert images.boxes is not None
    top, left, height, width = images.boxes.T
    return _covered(top, height)[:, :, None] & _covered(left, width)[:, None, :]


def label_of(boxes: Array) -> Indices:
    """1 where the block is wider than tall."""
    return (boxes[:, 3] > boxes[:, 2]).astype(np.intp)


def _covered(first: Array, length: Array) -> Array:
    return (np.arange(SIDE) >= first[:, None]) & (np.arange(SIDE) < (first + length)[:, None])


def _images(seed: int, numbers: Indices, splits: Array) -> ImageSet:
    drawn = gather(lambda chunk: _draw(seed, numbers[chunk]), len(numbers), _AT_ONCE)
    pixels, boxes = drawn[:, :-4].reshape(-1, SIDE, SIDE, 1).copy(), drawn[:, -4:].astype(np.intp)
    return ImageSet.of(pixels, label_of(boxes), CLASSES, ids=numbers, splits=splits, boxes=boxes)


def _draw(seed: int, numbers: Indices) -> Array:
    """One row an image: its 144 pixels, then the box of its block."""
    first = ahead(start(seed + _IMAGE_STREAMS, numbers), 4)
    background, contrast, height, width = (below(np.array([70, 36, 5, 5]), first) + np.array([30, 20, 2, 2])).T
    states = first[:, 3]
    while len(square := np.flatnonzero(width == height)):
        states[square] = ahead(states[square], 1)[:, 0]
        width[square] = 2 + below(5, states[square])
    rest = ahead(states, 6 + SIDE * SIDE)
    u = rest[:, :6].T * 2.0**-32  # the draws, from 0 up to 1
    top = ((u[0] + u[1] + u[2]) / 3 * (SIDE + 1 - height)).astype(int)
    left = ((u[3] + u[4] + u[5]) / 3 * (SIDE + 1 - width)).astype(int)
    mask = _covered(top, height).repeat(SIDE, axis=1) & np.tile(_covered(left, width), SIDE)
    pixels = below(61, rest[:, 6:]) + mask * contrast[:, None].astype(np.int32)
    pixels += (background[:, None] - 30).astype(np.int32)
    return np.column_stack([pixels.clip(0, 255), top, left, height, width]).astype(np.uint8)


def start(origin: int, offsets: Array) -> Array:
    """The states of the streams that start from origin + each offset."""
    starts = offsets.astype(np.uint64) + np.uint64(origin % 2**64)
    mixed = (starts ^ (starts >> 16)).astype(np.uint32) * np.uint32(2246822507)
    mixed = (mixed ^ (mixed >> 13)) * np.uint32(3266489909)
    return mixed ^ (mixed >> 16)


def ahead(states: Array, count: int) -> Array:
    """The next `count` states of each stream, in closed form."""
    factors = np.cumprod(np.full(count, _MULTIPLIER, np.uint32), dtype=np.uint32)
    sums = np.cumsum(factors, dtype=np.uint32) - factors + np.uint32(1)
    return states[:, None] * factors + sums * np.uint32(_INCREMENT)


def below(limit: int | Array, states: Array) -> Array:
    """⌊limit · u⌋."""
    return (np.multiply(states, limit, dtype=np.int64) >> 32).astype(np.int32)
