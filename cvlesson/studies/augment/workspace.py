"""Bounds the cost of trying transforms on a user's images, by sampling them."""

from collections.abc import Sequence

import numpy as np

from cvlesson.checks.label_audit.subset import working_sample
from cvlesson.core.data import TEST, TRAIN, VALIDATION, Indices, Size
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Note
from cvlesson.evaluation import splitting
from cvlesson.evaluation.engine import Split
from cvlesson.ops.registry import Call
from cvlesson.studies.label_checker import Workspace

MOST_FITTED, MOST_SCORED, MOST_CROSS_VALIDATED = 2000, 2500, 1000  # seconds a transform, for the patch probe


def sampled(images: ImageSet, split: Split, probes: Sequence[Call], train_size: int | None, slices: int) -> Workspace:
    uses_network = split.model is not None and any(probe.operation.takes_originals for probe in probes)
    whole = _in_memory(images, split, (train_size or 0) * slices) if uses_network else split
    train = len(whole.where(TRAIN))
    size = train_size or max(MOST_FITTED, 4 * len(images.classes))
    splits = whole.slices(size, slices, shuffle=True) if train_size or size < train else [whole]
    # A slice's own size must hold for its validation too, so slices never cross-validate over more rows.
    splits = [each.within(size, MOST_SCORED, 0 if train_size else MOST_CROSS_VALIDATED) for each in splits]
    (fitted, scored), tested, notes = splits[0].choosing[0], len(whole.where(TEST)), []
    if not train_size and len(fitted) + len(scored) < len(split.where(TRAIN)):
        text = f"Transforms were measured on a sample of {len(fitted) + len(scored):,} images; gains shrink with more."
        notes.append(Note("info", "sampled", text))
    elif not train_size and len(splits[0].choosing) > 1:
        text = f"Transforms were measured by cross-validation on {len(fitted) + len(scored):,} non-test images."
        notes.append(Note("info", "cross-validation", text))
    if tested < len(split.where(TEST)):
        notes.append(Note("info", "sampled", f"The policy was scored on a sample of {tested:,} test images."))
    return Workspace(whole, splits, notes)


def _in_memory(images: ImageSet, split: Split, least_train: int) -> Split:
    """The audit's sample and some test images, small, under the quick network. The two then share their copies."""

    def some(part: int, most: int) -> Indices:
        return split.where(part)[splitting.sample(images.take(split.where(part)), most, split.seed)]

    assert split.model is not None
    audited, sample = working_sample(split.non_test, split.model, split.seed)
    audited, size = split.where(TRAIN, VALIDATION)[audited], Size(*sample.shapes[0, ::-1].tolist())
    others = some(TEST, MOST_SCORED)
    if least_train:
        others = np.union1d(others, np.setdiff1d(some(TRAIN, least_train), audited))
    rows = np.concatenate([audited, others])
    pixels = np.concatenate([sample.pixels(), images.take(others).resized(size).pixels()])
    quick = split.model._replace(best=split.model.quick)
    return Split(images.take(rows).resized(size).loaded(pixels), split.splits[rows], split.seed, split.balanced, quick)
