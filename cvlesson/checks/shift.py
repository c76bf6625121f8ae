"""Can a classifier tell a data set's own held-out images from its training images?"""

from typing import Literal, NamedTuple

import numpy as np

from cvlesson.checks.association import Feature, association, capped, categories, file_features, steps, varies
from cvlesson.checks.finding import Examination, Finding
from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import SPLIT_NAMES, TEST, TRAIN, VALIDATION, Array, Indices, Row

SHIFT_AUC = 0.65  # Cohen's medium effect: means half a standard deviation apart give 0.64
_CLASS_SHARES = "class shares"
_MOST_PER_SIDE = 1500
_EXAMPLES = 6


class Shift(NamedTuple):
    feature: str
    auc: float  # 0.5 where the two sides cannot be told apart
    verdict: Literal["shift", "weak", "none", "cannot tell"]
    training: list[int]  # the rows that are most clearly of each side
    held_out: list[int]


def shift(data: Examination) -> Finding:
    """Against the data set's own test set, or else its validation set. A drawn split has no shift to find."""
    splits, side = data.splits, TEST if (data.splits == TEST).any() else VALIDATION
    if data.dataset.split.as_it_lies is not data.dataset.split.given or not (splits == TRAIN).any():
        return Finding("not checked", gaps=["drawn"])
    found = _shifts(data, splits == side)
    features = [each.feature for each in found if each.verdict == "shift"]
    is_of_classes = features == [_CLASS_SHARES]
    values = {"side": SPLIT_NAMES[side], "features": features, "worst": found[0], "is_of_classes": is_of_classes}
    table: list[Row] = [{"feature": each.feature, "auc": each.auc, "verdict": each.verdict} for each in found]
    if not features and any(each.verdict == "cannot tell" for each in found):
        return Finding("not checked", values, tables={"shift": table}, gaps=["few"])
    return Finding("found" if features else "clear", values, tables={"shift": table}, severity=0.55)


def _shifts(data: Examination, held_out: Array) -> list[Shift]:
    """One for each feature, greatest first."""
    images, seed = data.images, data.dataset.seed
    sides = np.select([data.splits == TRAIN, held_out], [0, 1], 2)
    rows = capped(sides, np.array([_MOST_PER_SIDE, _MOST_PER_SIDE, 0]), seed)
    samples = [(rows, [Feature(_CLASS_SHARES, categories(images.labels[rows]))])]
    if len(rows := _matched(images, sides, seed)):
        own = data.measured.take(rows)
        features = [
            Feature("content", data.features[rows]),
            Feature("exposure", steps(np.stack([own.shadows, own.highlights, own.contrast], axis=1))),
            Feature("sharpness", steps(own.blur)),
            *file_features(images.take(rows), own),
        ]
        samples.append((rows, features))
    tests = max(1, sum(varies(feature.matrix) for _, features in samples for feature in features))

    shifts = []
    for rows, features in samples:
        associations = association([each.matrix for each in features], sides[rows], images.take(rows), seed, tests)
        for feature, found in zip(features, associations, strict=True):
            order = rows[np.argsort(found.scores[:, 1], kind="stable")]
            training, held = order[~held_out[order]][:_EXAMPLES], order[held_out[order]][::-1][:_EXAMPLES]
            shift = Shift(feature.name, float(found.auc[1]), "none", training.tolist(), held.tolist())
            if found.is_real[1]:
                shift = shift._replace(verdict="shift" if shift.auc >= SHIFT_AUC else "weak")
            elif not found.is_testable[1]:
                shift = shift._replace(verdict="cannot tell")
            shifts.append(shift)
    return sorted(shifts, key=lambda shift: (shift.verdict != "shift", -shift.auc))


def _matched(images: ImageSet, sides: Indices, seed: int) -> Indices:
    """As many of each class on one side as on the other, so that class shares do not pass for a change in looks."""
    cells = 3 * images.labels + sides
    counts = np.bincount(cells, minlength=3 * len(images.classes)).reshape(-1, 3)[:, :2].min(axis=1)
    counts = np.ceil(counts * min(1, _MOST_PER_SIDE / max(1, int(counts.sum()))))
    return capped(cells, np.outer(counts, [1, 1, 0]).ravel(), seed)
