"""Turns a user's images into a data set: picks the model, makes or respects the split, and sets the defaults."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cvlesson.checks.grouping.grouper import group
from cvlesson.data import splitting
from cvlesson.data.decisions import COLUMNS, Decisions
from cvlesson.data.groups import dissolved, numbered, sizes_of
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split, has_test
from cvlesson.data.splitting import Sizes
from cvlesson.evaluation.dataset import Dataset, Presets
from cvlesson.evaluation.outcome import rare_classes
from cvlesson.features.network.model import Model, load_model
from cvlesson.features.network.runtime import ModelUnavailable
from cvlesson.readers.file_store import depth_of
from cvlesson.readers.load import Loaded
from cvlesson.utils.arrays import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALIDATION, Array
from cvlesson.utils.errors import InputError, Note, Unlabelled, a_few, counted
from cvlesson.utils.value_range import ValueRange

SIZES = Sizes((0.6, 0.2, 0.2))
_NETWORK_PROBE = "pretrained:hog=0.4"  # the network alone cannot see which way an arrow points
_LEAST_NETWORK_SIDE = 32  # below it, a network trained on photos sees less than pixel features do
_MOST_IMBALANCE = 3  # of the largest class over the smallest, before accuracy rewards ignoring the smallest
_HOG_CELLS = 5.5  # a side; chosen on digits, clothes and hand signs


def prepare(
    loaded: Loaded, decisions: Decisions | None, model_name: str, group_by: str, seed: int, sizes: Sizes | None,
    metric: str | None, repeats: int,
) -> Dataset:  # fmt: skip
    """Groups and the split are found before the decisions are laid over them, so that those move no other image."""
    images, undecided, decisions, notes = _decided(loaded, decisions, needs_labels=True)
    model, missing = _model(model_name, images)
    basis = replace(undecided, labels=np.where(undecided.labels < 0, images.labels, undecided.labels))
    given_as = {"auto": None, "size": "image size"}.get(group_by, f"the column {group_by}")
    grouping = None if group_by == "none" else group(basis, model.best if model else None, given_as)
    grouping = decisions.added_to(grouping) if decisions else grouping
    if grouping and sizes_of(grouping.groups).max() > 1:
        notes.append(Note("info", "groups", f"Images were grouped by {grouping.evidence}."))

    given, replaces = images.splits, sizes is not None
    if given is not None and has_test(given):
        counts = np.bincount(given, minlength=3)[:3]
        sizes = sizes or Sizes(tuple((counts / counts.sum()).tolist()))
    sizes = sizes or SIZES
    try:
        split = Split.of(replace(basis, groups=grouping.groups if grouping else None), sizes, seed, replaces=replaces)
    except splitting.TooFewGroups as error:
        raise error.within(f"grouped by {grouping.evidence}") if grouping and grouping.evidence else error from None
    if not split.is_given:
        why = "as asked" if has_test(given) else "since it has no training or no test images"
        notes += [] if given is None else [Note("info", "resplit", f"The source's own split is set aside, {why}.")]
        notes += _size_notes(split.parts, sizes)
    drawn, split = split.parts, split.pinned(decisions.parts) if decisions else split
    images = replace(split.images, labels=images.labels, classes=images.classes)
    undropped = np.where(split.parts == UNUSED, drawn, split.parts)
    undecided = replace(images, labels=undecided.labels, classes=undecided.classes, splits=undropped)

    notes += _class_notes(images, split.parts)
    balanced = metric == "balanced" if metric else _is_imbalanced(images, split)
    notes += _balance_notes(images, split.parts, is_asked=metric is not None) if balanced else ()
    if len(loaded.types) == 1:  # test images decide nothing, not even which value is white
        images = replace(images, value_range=ValueRange.of(images.store.extremes(split.part(TRAIN).indices)))
    known = (model, grouping, split.given, decisions, undecided, bool(missing), depth_of(loaded.types), loaded.skipped)
    return Dataset(images, _presets(images, model), seed, sizes, balanced, repeats, (*missing, *notes), *known)


def unsplit(loaded: Loaded, decisions: Decisions | None, seed: int) -> Dataset:
    """Images to look at or to put through a recipe. Nothing is scored, so steps may be fitted on them all."""
    images, _, decisions, notes = _decided(loaded, decisions, needs_labels=False)
    groups = None if images.groups is None else numbered(dissolved(images.groups, images.groups < 0))
    given = images.splits
    if decisions and (decisions.parts >= 0).any():
        given = np.where(decisions.parts < 0, TRAIN if given is None else given, decisions.parts)
    images = replace(images, splits=np.full(len(images), TRAIN), groups=groups)
    known: dict[str, Any] = {"given_splits": given, "decisions": decisions, "skipped": loaded.skipped}
    return Dataset(images, _presets(images, None), seed, SIZES, False, notes=tuple(notes), **known)


def _decided(
    loaded: Loaded, decisions: Decisions | None, *, needs_labels: bool
) -> tuple[ImageSet, ImageSet, Decisions | None, list[Note]]:
    """The images with the decided labels, and with their own. A saved split that is the data says who was reviewed."""
    columns, notes = dict(loaded.images.columns), list(loaded.notes)
    is_saved_split = columns.pop("digest", None) is not None
    reviewed = np.where(is_saved_split and columns.pop("reviewed", "") == "yes", "yes", "")
    images = replace(loaded.images, columns=columns)
    if not decisions and not np.any(reviewed != ""):
        return images, images, None, notes
    cells = dict(decisions.cells) if decisions else dict.fromkeys(COLUMNS, np.full(len(images), "", object))
    cells["reviewed"] = np.where(cells["reviewed"] == "", reviewed, cells["reviewed"])
    decisions = Decisions(cells, decisions.unmatched if decisions else ())
    if lost := [record.get("path") or record.get("digest", "?") for record in decisions.unmatched]:
        notes.append(Note("warning", "unmatched", f"No image matches {counted(len(lost), 'decision')}: {a_few(lost)}."))
    images, undecided = decisions.relabelled(images)
    kept = images.labels >= 0 if needs_labels else np.ones(len(images), bool)
    if needs_labels and len(images.classes) < 2:
        raise Unlabelled("with the decisions, the images have fewer than two classes", "label images of another class")
    if len(left := images.ids[~kept].tolist()):
        notes.append(Note("warning", "skipped", f"Skipped {counted(len(left), 'image')}, no label: {a_few(left)}."))
    return images.take(kept), undecided.take(kept), decisions.take(kept), notes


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
        text = "The pretrained network could not be fetched, so only pixels were used, and every check sees less"
        advice = "Connect to huggingface.co once, or give --model FOLDER."
        return None, [Note("warning", "no-network", f"{text}: {error.cause}. {advice}")]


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


def _is_imbalanced(images: ImageSet, split: Split) -> bool:
    """A source's own test set may be imbalanced where its training set is not."""
    pools = [split.parts < TEST, split.parts == TEST] if split.is_given else [split.parts != UNUSED]
    counts = (np.unique_counts(images.labels[pool]).counts for pool in pools)
    return any(each.max() > _MOST_IMBALANCE * each.min() for each in counts)


def _balance_notes(images: ImageSet, splits: Array, is_asked: bool) -> Iterator[Note]:
    if not is_asked:
        text = "The largest class is over three times the smallest, so scores are balanced: the mean recall of classes."
        yield Note("info", "metric", text)
    if rare := [images.classes[label] for label in rare_classes(images.labels[splits == TEST])]:
        text = f"Too few images to judge the rare {'class' if len(rare) == 1 else 'classes'} {a_few(rare)}. That widens"
        text += " the score's interval, and comparisons use the other classes."
        yield Note("warning", "rare-class", f"{text} Add images, or leave them out with --exclude.")


def _class_notes(images: ImageSet, splits: Array) -> Iterator[Note]:
    effects = ("no classifier can predict", "choices made on it take no account of", "scores say nothing of")
    for split, effect in enumerate(effects):
        name, present = SPLIT_NAMES[split], np.unique(images.labels[splits == split])
        if split != VALIDATION and not len(present):
            raise InputError(f"the decisions leave no image in {name}", "give some that split, or clear the column")
        if split == TRAIN and len(present) < 2:
            hint = "add images of other classes, or make a new split with --split, such as 60/20/20"
            raise InputError(f"the training split holds only the class {images.classes[present[0]]}", hint)
        missing = [images.classes[label] for label in np.setdiff1d(images.labels[splits != UNUSED], present)]
        if missing and len(present):
            yield Note(
                "warning", "missing-class", f"The {name} split has no image of {a_few(missing)}, which {effect}."
            )


def _size_notes(splits: Array, sizes: Sizes) -> Iterator[Note]:
    got = np.bincount(splits, minlength=3)[:3]
    wanted = np.array(sizes.numbers) * (1 if sizes.are_counts else got.sum())
    if (np.abs(got - wanted) > 0.25 * wanted + 1).any():
        text = f"Groups stay whole, so the split is {'/'.join(map(str, got))} images, some way from {sizes}."
        yield Note("warning", "split-size", text)
