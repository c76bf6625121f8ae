"""Whether some numbers predict a label, out of fold and beyond chance. The shortcut and shift checks share it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import Array, Floats, Indices, floats
from cvlesson.utils.parallel import spread
from cvlesson.utils.random import generator
from cvlesson.utils.ridge import KernelRidge, dot, indicators, unit_spread

SIGNIFICANCE = 0.05
_FOLDS = 5
_GLARING_AUC = 0.9  # a feature that four in five of a class have, and no other image
# Each pair of images counts twice in a cross-validated score, once with each held out. That can double its variance.
_VARIANCE_INFLATION = 2


class Association(NamedTuple):
    """The arrays have one value for each class, which is set against all the others."""

    score: float  # balanced accuracy
    scores: Floats  # N×classes, out of fold
    auc: Array
    strength: Array  # the best that a threshold gives of Youden's J or Matthews' correlation: 0 is chance, 1 perfect
    noise: Array  # the standard deviation of the AUC by chance

    def beats(self, baseline: Association, least_gain: float, tests: int) -> Array:
        """Whether it removes this share of the baseline's error, beyond noise."""
        lead = self.strength - baseline.strength
        return lead > np.maximum(least_gain * (1 - baseline.strength), self._critical_auc(tests) - 0.5)

    def beyond_chance(self, tests: int) -> Array:
        """Bonferroni's correction, over the classes and this many tests."""
        return self.auc > self._critical_auc(tests)

    def testable(self, tests: int) -> Array:
        """Whether a class has enough independent images for a glaring association to be significant."""
        return self._critical_auc(tests) < _GLARING_AUC

    def _critical_auc(self, tests: int) -> Array:
        from scipy.special import ndtri

        distinct = 1 if len(self.auc) == 2 else len(self.auc)
        return 0.5 - ndtri(SIGNIFICANCE / (tests * distinct)) * self.noise


def association(matrices: Sequence[Array], labels: Indices, images: ImageSet, seed: int) -> list[Association]:
    """One for each N×K matrix of features. Labels run from 0, and each of at least two classes has an image."""
    targets = indicators(labels, int(labels.max()) + 1)
    counts = targets.sum(axis=0)
    members = [labels == label for label in range(len(counts))]
    groups = images.group_numbers()
    inside, outside = np.transpose([(_independent(groups[rows]), _independent(groups[~rows])) for rows in members])
    noise = np.sqrt(_VARIANCE_INFLATION * (inside + outside + 1) / (12 * inside * outside))  # Mann and Whitney's
    folds = splitting.folds(replace(images, labels=labels), _FOLDS, seed)

    def measured(features: Array) -> Association:
        # With no intercept, which would tell a fold's class shares by those of the other folds.
        scaled, scores = unit_spread(floats(features))(features), np.zeros_like(targets)
        if scaled.any() and np.ptp(folds):
            scores = KernelRidge(scaled, targets - targets.mean(axis=0), 1.0, kernel=dot).out_of_fold(folds).round(6)
        recalls = np.bincount(labels, (scores / counts).argmax(axis=1) == labels) / counts
        auc, strength = np.transpose([_separation(*pair) for pair in zip(scores.T, members, strict=True)])
        return Association(float(recalls.mean()), scores, auc, strength, noise)

    return spread(measured, matrices)


def capped(labels: Indices, most: Array, seed: int) -> Indices:
    """Random rows, in their own order, with at most `most[label]` of each label."""
    order = np.lexsort((generator(seed).random(len(labels)), labels))
    places = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[places < most[labels[order]]])


def _separation(scores: Floats, members: Array) -> tuple[float, float]:
    """The AUC and the strength with which scores pick out the members."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # a threshold cannot part equal scores
    hits = np.cumsum(members[order])[ends]
    picked, total, size = (ends + 1) / len(scores), len(scores), members.sum()
    true_rate, false_rate = np.r_[0, hits / size], np.r_[0, (ends + 1 - hits) / (total - size)]
    youden = (true_rate - false_rate)[1:-1]
    share = size / total
    matthews = youden * np.sqrt(share * (1 - share) / (picked * (1 - picked))[:-1])
    return float(np.trapezoid(true_rate, false_rate)), float(np.maximum(youden, matthews).max(initial=0))


def _independent(groups: Indices) -> float:
    """Kish's effective sample size, taking the images of a group to be copies of one another."""
    sizes = np.bincount(groups)
    return float(sizes.sum() ** 2 / (sizes @ sizes))
