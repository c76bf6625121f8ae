"""A trial's predictions row by row, so that any two can be paired, and how those rows count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.ops.classifier import SURE, Batch, Predictions
from cvlesson.ops.probes import class_ridge
from cvlesson.ops.recipe import Recipe
from cvlesson.utils.arrays import Array, Examples, Floats, Indices, floats

# A class is rare with fewer held-out images than this, and under this share of the average class's count.
_RARE_IMAGES, _RARE_SHARE = 5, 0.25
_SOFTNESS = 0.5  # of the logistic function of a margin, as a share of the margins' own size


class Targets(NamedTuple):
    """The true labels of some held-out rows, and how they count."""

    truth: Indices
    groups: Indices | None = None
    balanced: bool = False
    overlap: float = 0.0  # held-out over training rows, where repeats draw on the same images
    leaked: Array | None = None  # which rows share a source with a training image, where any does

    @property
    def weights(self) -> Array:
        if not self.balanced:
            return np.full(len(self.truth), 1 / len(self.truth))
        counts = np.bincount(self.truth)
        return 1 / (np.count_nonzero(counts) * counts[self.truth])

    @property
    def chance(self) -> float:
        """The best that one prediction for every image scores."""
        return float(np.bincount(self.truth, self.weights).max())

    def mean(self, values: Array) -> float:
        if self.balanced:
            return float(values @ self.weights)
        return float(np.count_nonzero(values) if values.dtype == bool else values.sum()) / len(values)

    def take(self, chosen: Array) -> Targets:
        groups, leaked = (None if values is None else values[chosen] for values in (self.groups, self.leaked))
        return self._replace(truth=self.truth[chosen], groups=groups, leaked=leaked)


class Outcome(NamedTuple):
    targets: Targets
    predicted: Indices
    margins: Floats | None = None  # the true class's score less the best other, from probes with graded scores

    @staticmethod
    def of(targets: Targets, scores: Array) -> Outcome:
        """From each row's score for each class. The first of equal scores wins."""
        if scores.dtype.kind != "f":
            return Outcome(targets, scores.argmax(axis=1))
        rows, others = np.arange(len(scores)), scores.copy()
        others[rows, targets.truth] = -np.inf
        return Outcome(targets, scores.argmax(axis=1), scores[rows, targets.truth] - others.max(axis=1))

    @property
    def hits(self) -> Array:
        return self.predicted == self.targets.truth

    @property
    def score(self) -> float:
        return min(1.0, self.targets.mean(self.hits))

    @property
    def log_likelihoods(self) -> Array:
        """Of each true label, from its margin; without margins, the hits."""
        if self.margins is None:
            return self.hits.astype(float)
        margins = self.margins.astype(float)
        return -np.logaddexp(0, -margins / (_SOFTNESS * np.sqrt(np.mean(margins**2)) + 1e-12))

    @property
    def clean(self) -> Outcome | None:
        """Without leaked images; None if no other is left."""
        leaked = self.targets.leaked
        if leaked is None:
            return self
        kept = self.take(~leaked)
        return None if leaked.all() else kept._replace(targets=kept.targets._replace(leaked=None))

    @property
    def comparable(self) -> Outcome:
        """The rows that comparisons rest on: without leaked images, or the few of a class that would outweigh all."""
        outcome = self.clean or self
        rare = rare_classes(outcome.targets.truth) if outcome.targets.balanced else ()
        return outcome.take(~np.isin(outcome.targets.truth, rare)) if len(rare) else outcome

    def take(self, chosen: Array) -> Outcome:
        margins = None if self.margins is None else self.margins[chosen]
        return Outcome(self.targets.take(chosen), self.predicted[chosen], margins)


def rare_classes(labels: Indices) -> Indices:
    """Those with too few of these images to be judged beside the others, if at least two others are left."""
    counts = np.bincount(labels)
    is_rare = (counts > 0) & (counts < min(_RARE_IMAGES, _RARE_SHARE * counts[counts > 0].mean()))
    return np.flatnonzero(is_rare & (np.count_nonzero(counts) - is_rare.sum() >= 2))


def pooled(outcomes: Sequence[Outcome], *, same_rows: bool = False) -> Outcome:
    """Several outcomes as one. With `same_rows`, the predictions for one row count as one group."""
    first = outcomes[0]
    if len(outcomes) == 1:
        return first
    each = [outcome.targets for outcome in outcomes]
    groups = [np.arange(len(own.truth)) if own.groups is None and same_rows else own.groups for own in each]
    truth, leaked = np.concatenate([own.truth for own in each]), _joined([own.leaked for own in each])
    targets = first.targets._replace(truth=truth, groups=_joined(groups), leaked=leaked)
    predicted = np.concatenate([outcome.predicted for outcome in outcomes])
    return Outcome(targets, predicted, _joined([outcome.margins for outcome in outcomes]))


def cross_validated(images: ImageSet, features: Floats, folds: Array, *, balanced: bool, penalty: float) -> Outcome:
    """Of kernel ridge on these features, each fold scored by the fit without it."""
    labels, weights = images.labels, np.ones(len(images), np.float32)
    train = Examples(features, labels, class_weights(labels, weights) if balanced else weights, len(images.classes), 0)
    return Outcome.of(Targets(labels, images.groups, balanced), class_ridge(train, penalty).out_of_fold(folds))


def _joined(arrays: Sequence[Array | None]) -> Array | None:
    known = [array for array in arrays if array is not None]
    return np.concatenate(known) if len(known) == len(arrays) else None


def class_weights(labels: Indices, weights: Floats) -> Floats:
    """The same total weight, shared equally among the classes."""
    totals = np.bincount(labels, weights)
    return floats(weights * round(totals.sum()) / np.count_nonzero(totals) / totals[labels])


class Predicted(NamedTuple):
    """What a recipe makes of a batch of new images, beside whatever labels they have."""

    recipe: Recipe
    images: ImageSet
    predictions: Predictions
    batch: Batch
    to_review: Array
    is_seen: Array  # in training
    truth: Indices  # into the recipe's classes; -1 without a label, or with one that it does not know
    outcome: Outcome | None  # of those with a label, where the ones that it has seen count as leaked

    @staticmethod
    def of(recipe: Recipe, images: ImageSet, reviewed: Array, *, balanced: bool) -> Predicted:
        predictions, classifier = recipe.predictions(recipe.checked(images)), recipe.classifier
        assert classifier
        numbers = {name: number for number, name in enumerate(classifier.classes)}
        truth = np.array([*(numbers.get(name, -1) for name in images.classes), -1])[images.labels]
        is_seen, known = np.isin(images.digests, classifier.trained_on), truth >= 0
        targets = Targets(truth[known], None, balanced, leaked=is_seen[known] if is_seen[known].any() else None)
        outcome = Outcome.of(targets, predictions.probabilities[known]) if known.any() else None
        to_review = (predictions.probabilities.max(axis=1) < SURE) & ~reviewed
        return Predicted(recipe, images, predictions, classifier.batch(predictions), to_review, is_seen, truth, outcome)
