"""The audit's probe: cross-validated kernel ridge on several views, each weighed by how well it separates."""

from typing import NamedTuple

import numpy as np

from cvlesson.core import ridge
from cvlesson.core.data import Array, Floats, Indices, floats

_PENALTY = 0.05
_LINEAR_SHARE = 0.5  # an RBF kernel alone gives every unfamiliar image the same scores
_LEAST_SKILL = 0.02  # so that the weights exist where no view has any skill
_WEIGHING_ROWS = 1200  # past this, every class gives only its first rows to weigh the views


class Described(NamedTuple):
    """Images as the views see them. A copy has the label, fold and group of its original."""

    views: list[Floats]
    labels: Indices  # from 0, with none missing
    folds: Indices
    groups: Indices

    def take(self, rows: Array) -> Described:
        return Described([view[rows] for view in self.views], self.labels[rows], self.folds[rows], self.groups[rows])

    def of_class(self, label: int) -> Described:
        return self.take(np.flatnonzero(self.labels == label))

    def class_means(self, values: Array) -> Array:
        members = ridge.indicators(self.labels, int(self.labels.max()) + 1)
        return (members / members.sum(axis=0)).T @ values


class Probe:
    """Scores an image, or its copy, only with the fit that left out its fold."""

    def __init__(self, train: Described, weights: Floats | None = None) -> None:
        self.train = train
        self.weights = _view_weights(train) if weights is None else weights
        gram = self.similarity(train, train)
        self._coefficients = _fit(gram, train)
        scores = _held_out(gram, self._coefficients, train.folds)
        # Ridge shrinks the scores of a class with few groups, which would then never be predicted.
        self._spread = np.sqrt(train.class_means(scores**2).mean(axis=0)) + 1e-6
        self.own_scores = scores / self._spread

    def scores(self, images: Described) -> Floats:
        return _held_out(self.similarity(images, self.train), self._coefficients, images.folds) / self._spread

    def similarity(self, left: Described, right: Described) -> Floats:
        total = np.zeros((len(left.labels), len(right.labels)), np.float32)
        for weight, these, those in zip(self.weights, left.views, right.views, strict=True):
            total += weight * _kernel(these, those)
        return total

    def separations(self) -> Array:
        """[a, b]: how well the scores rank b above a, as `gini`."""
        labels, scores = self.train.labels, self.own_scores
        rows = []
        for label in range(scores.shape[1]):
            margins = scores - scores[:, [label]]
            toward_own = margins[np.arange(len(labels)), labels]
            rows.append(np.sign(toward_own - margins[labels == label][:, labels]).mean(axis=0))
        return self.train.class_means(np.transpose(rows)).T


class PairProbe(Probe):
    """Tells two sets of images apart. Unless weights are given, the views that separate these two decide."""

    def __init__(self, first: Described, second: Described, weights: Floats | None = None) -> None:
        views = [np.concatenate(pair) for pair in zip(first.views, second.views, strict=True)]
        sides = np.repeat([0, 1], [len(first.labels), len(second.labels)])
        folds, groups = np.concatenate([first.folds, second.folds]), np.concatenate([first.groups, second.groups])
        super().__init__(Described(views, sides, folds, groups), weights)
        self._first_scores = self.own_scores[sides == 0, 1]
        self.separation = gini(self._first_scores, self.own_scores[sides == 1, 1])

    def share_beyond_first(self, images: Described) -> float:
        """The share of these images that rank further toward the second set than the first set does."""
        return gini(self._first_scores, self.scores(images)[:, 1])


def gini(low: Array, high: Array) -> float:
    """2 AUC - 1. If a share p of one set is just like the other set, and the rest unlike it, this is 1 - p."""
    return float(np.sign(high - low[:, None]).mean())


def _kernel(left: Floats, right: Floats) -> Floats:
    return ridge.rbf(left, right) + _LINEAR_SHARE * (left @ right.T)


def _fit(gram: Floats, train: Described) -> Floats:
    """Every class weighs the same."""
    counts = np.bincount(train.labels)
    targets = ridge.indicators(train.labels, len(counts)) - 1 / len(counts)
    return ridge.fold_coefficients(gram, targets, train.folds, _PENALTY * counts[train.labels] / counts.mean())


def _held_out(kernel: Floats, coefficients: Floats, folds: Indices) -> Floats:
    scores = np.empty((len(kernel), coefficients.shape[2]), np.float32)
    for fold in np.unique(folds):
        scores[folds == fold] = kernel[folds == fold] @ coefficients[fold]
    return scores


def _view_weights(train: Described) -> Floats:
    """The square of the share of the labels' variance that each view explains, so that the best few lead."""
    classes = train.labels.max() + 1
    if len(train.labels) > _WEIGHING_ROWS:
        most = max(_WEIGHING_ROWS // classes, 4)
        train = train.take(np.concatenate([np.flatnonzero(train.labels == label)[:most] for label in range(classes)]))
    skills = []
    for view in train.views:
        gram = _kernel(view, view)
        scores = _held_out(gram, _fit(gram, train), train.folds)
        scores -= train.class_means(scores).mean(axis=0)
        covariance = np.trace(train.class_means(scores)) / classes
        variance = train.class_means(scores**2).sum() / classes * (1 - 1 / classes)
        skills.append(max(covariance, 0) ** 2 / (variance + 1e-12))
    weights = (np.array(skills) + _LEAST_SKILL) ** 2
    return floats(weights / weights.sum())
