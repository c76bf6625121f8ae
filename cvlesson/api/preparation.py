"""Turns a user's images into a data set: picks the model, makes or respects the split, and sets the defaults."""

from dataclasses import replace

import numpy as np

from cvlesson.checks.grouping.grouper import group
from cvlesson.data import splitting
from cvlesson.data.groups import dissolved, numbered, sizes_of
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split, has_test
from cvlesson.data.splitting import Sizes
from cvlesson.evaluation.dataset import Dataset, Presets
from cvlesson.evaluation.outcome import rare_classes
from cvlesson.features.network.hub import ModelUnavailable
from cvlesson.features.network.model import Model, load_model
from cvlesson.readers.file_store import depth_of
from cvlesson.readers.load import Loaded
from cvlesson.utils.arrays import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALIDATION, Array, Indices
from cvlesson.utils.errors import InputError, Note, a_few
from cvlesson.utils.value_range import ValueRange

SIZES = Sizes((0.6, 0.2, 0.2))
_NETWORK_PROBE = "pretrained:hog=0.4"  # the network alone cannot see which way an arrow points
_LEAST_NETWORK_SIDE = 32  # below it, a network trained on photos sees less than pixel features do
_MOST_IMBALANCE = 3  # of the largest class over the smallest, before accuracy rewards ignoring the smallest
_HOG_CELLS = 5.5  # a side; chosen on digits, clothes and hand signs


def prepare(
    loaded: Loaded, model_name: str, group_by: str, seed: int, sizes: Sizes | None, metric: str | None, repeats: int
) -> Dataset:
    images, given = loaded.images, loaded.images.splits
    model, notes = _model(model_name, images)
    lacks_network, given_as = bool(notes), {"auto": None, "size": "image size"}.get(group_by, f"the column {group_by}")
    grouping = None if group_by == "none" else group(images, model.best if model else None, given_as)
    images = replace(images, groups=grouping.groups if grouping else None)
    notes += loaded.notes

    replaces = sizes is not None
    if given is not None and has_test(given):
        counts = np.bincount(given, minlength=3)[:3]
        sizes = sizes or Sizes(tuple((counts / counts.sum()).tolist()))
    sizes = sizes or SIZES
    try:
        split = Split.of(images, sizes, seed, replaces=replaces)
    except splitting.TooFewGroups as error:
        raise error.within(f"grouped by {grouping.evidence}") if grouping and grouping.evidence else error from None
    images = split.images
    if grouping and sizes_of(grouping.groups).max() > 1:
        notes.append(Note("info", "groups", f"Images were grouped by {grouping.evidence}."))
    if not split.is_given:
        if given is not None:
            why = "as asked" if has_test(given) else "since it has no training or no test images"
            notes.append(Note("info", "resplit", f"The source's own split is set aside for scoring, {why}."))

        notes += _size_notes(images, sizes)
    assert images.splits is not None
    notes += _class_notes(images, images.splits)
    balanced = metric == "balanced" if metric else _is_imbalanced(images, images.splits, split.is_given)
    notes += _metric_notes(images, images.splits, balanced, is_asked=metric is not None)
    if len(loaded.types) == 1:  # test images decide nothing, not even which value is white
        train = images.indices[images.splits == TRAIN]
        images = replace(images, value_range=ValueRange.of(images.store.extremes(train)))
    known = (tuple(notes), model, grouping, split.given, lacks_network, depth_of(loaded.types), loaded.skipped)
    return Dataset(images, _presets(images, model), seed, sizes, balanced, repeats, *known)


def unsplit(loaded: Loaded, seed: int) -> Dataset:
    """Images to look at or to put through a recipe. Nothing is scored, so steps may be fitted on them all."""
    groups = loaded.images.groups
    groups = None if groups is None else numbered(dissolved(groups, groups < 0))
    images = replace(loaded.images, splits=np.full(len(loaded.images), TRAIN), groups=groups)
    given = loaded.images.splits
    return Dataset(images, _presets(images, None), seed, SIZES, False, notes=tuple(loaded.notes), given_splits=given)


def _model(name: str, images: ImageSet) -> tuple[Model | None, list[Note]]:
    are_pictures = images.shapes[:, 0].max() > 1
    is_worthwhile = are_pictures and np.median(images.shapes.max(axis=1)) >= _LEAST_NETWORK_SIDE
    if name == "none" or (name == "auto" and not is_worthwhile):
        return None, []
    try:
        return load_model(name, len(images)), []
    except ModelUnavailable as error:
        if name != "auto":
            raise
        text = (
            "The pretrained network could not be fetched, so only pixels were used, and every check sees less: "
            f"{error.cause}. Connect to huggingface.co once, or give --model FOLDER."
        )
    return None, [Note("warning", "no-network", text)]


def _presets(images: ImageSet, model: Model | None) -> Presets:
    width, height = images.working_size
    side = (height * width) ** 0.5
    compared = ["raw", "norm", *(["gray,norm"] if images.channels > 1 else []), "norm,whiten"]
    if min(height, width) >= 8:
        compared.append(f"hog:{max(2, round(side / _HOG_CELLS))}")
    if images.default_size:  # these steps lose nothing by coming after the resize, where they cost far less
        compared[1:] = [f"letterbox:{images.default_size},{text}" for text in compared[1:]]
    return Presets(
        shown="raw",
        compared=tuple(compared),
        compare_probes=("nearest", "kernel"),
        swept=(),
        sweep_probe="kernel",
        thresholds={},
        policy_pipeline="raw",
        # Plain pixels and no slack make it mind position and brightness about as much as a small CNN does.
        augment_probe=_NETWORK_PROBE if model else f"conv:32:{3 if side < 14 else 4}:0.25:0",
        setups=(),
        audited=(),
        train_size=None,
        slices=1,
        copies=None,
    )


def _is_imbalanced(images: ImageSet, splits: Array, is_given: bool) -> bool:
    """A source's own test set may be imbalanced where its training set is not."""

    def is_uneven(labels: Indices) -> bool:
        counts = np.bincount(labels)
        return bool(counts.max() > _MOST_IMBALANCE * counts[counts > 0].min())

    pools = [splits < TEST, splits == TEST] if is_given else [splits != UNUSED]
    return any(is_uneven(images.labels[pool]) for pool in pools)


def _metric_notes(images: ImageSet, splits: Array, balanced: bool, is_asked: bool) -> list[Note]:
    notes = []
    if balanced and not is_asked:
        text = "The largest class is over three times the smallest, so scores are balanced: the mean recall of classes."
        notes.append(Note("info", "metric", text))
    if balanced and len(rare := rare_classes(images.labels[splits == TEST])):
        names = a_few([images.classes[label] for label in rare])
        text = (
            f"Too few images to judge the rare {'class' if len(rare) == 1 else 'classes'} {names}. That widens the "
            "score's interval, and comparisons use the other classes. Add images, or leave them out with --exclude."
        )
        notes.append(Note("warning", "rare-class", text))
    return notes


def _class_notes(images: ImageSet, splits: Array) -> list[Note]:
    notes = []
    for split in (TRAIN, VALIDATION, TEST):
        present = np.bincount(images.labels[splits == split], minlength=len(images.classes)) > 0
        if split == TRAIN and present.sum() < 2:
            raise InputError(
                f"the training split holds only the class {images.classes[present.argmax()]}",
                "add images of other classes, or make a new split with --split, such as 60/20/20",
            )
        missing = [name for name, found in zip(images.classes, present, strict=True) if not found]
        if missing and present.any():
            effect = ("no probe can predict", "choices made on it take no account of", "scores say nothing of")[split]
            text = f"The {SPLIT_NAMES[split]} split has no image of {a_few(missing)}, which {effect}."
            notes.append(Note("warning", "missing-class", text))
    return notes


def _size_notes(images: ImageSet, sizes: Sizes) -> list[Note]:
    assert images.splits is not None
    got = np.bincount(images.splits, minlength=3)[:3]
    wanted = np.array(sizes.numbers) * (1 if sizes.are_counts else got.sum())
    if (np.abs(got - wanted) <= 0.25 * wanted + 1).all():
        return []
    text = f"Groups stay whole, so the split is {'/'.join(map(str, got))} images, some way from {sizes}."
    return [Note("warning", "split-size", text)]
