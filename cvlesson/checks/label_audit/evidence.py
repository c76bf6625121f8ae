"""Measures what a transform does to each class, by kernel ridge on several views. `verdicts` says what that means."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvlesson.checks.label_audit.descriptors import describe, sample_folds
from cvlesson.data.image_set import ImageSet
from cvlesson.features.network.model import Model
from cvlesson.ops.augmentation import is_random, transformed
from cvlesson.ops.registry import Call
from cvlesson.utils import ridge
from cvlesson.utils.arrays import Array, Floats, Indices, floats
from cvlesson.utils.pca import class_means

_PENALTY = 0.05
_LINEAR_SHARE = 0.5  # an RBF kernel alone gives every unfamiliar image the same scores
_LEAST_SKILL = 0.02  # so that the weights exist where no view has any skill
_WEIGHING_ROWS = 1200  # past this, every class gives only its first rows to weigh the views
LEAST_RECALL = 0.25  # the floor of every denominator, since a share of less is mostly noise
_EXAMPLES_COMPARED = 10
_COPIED_ROWS, _MOST_COPIES = 600, 6  # a small set gets several copies of a random transform, to steady the shares
_FARTHEST = 10.0  # from the mean, where two originals are typically 1 apart


@dataclass
class Described:
    """Images as the views see them. A copy has the label, fold and group of its original."""

    views: list[Floats]
    labels: Indices  # from 0, with none missing
    folds: Indices
    groups: Indices

    def take(self, rows: Array) -> Described:
        return Described([view[rows] for view in self.views], self.labels[rows], self.folds[rows], self.groups[rows])

    def of_class(self, label: int) -> Described:
        return self.take(np.flatnonzero(self.labels == label))

    @cached_property
    def centres(self) -> list[Floats]:
        return [class_means(view, self.labels) for view in self.views]


class Probe:
    """Scores an image, or its copy, only with the fit that left out its fold."""

    def __init__(self, train: Described, weights: Floats | None = None) -> None:
        self.train = train
        self.weights = _view_weights(train) if weights is None else weights
        gram = self.similarity(train, train)
        self._coefficients = _fit(gram, train)
        scores = _held_out(gram, self._coefficients, train.folds)
        # Ridge shrinks the scores of a class with few groups, which would then never be predicted.
        self._spread = np.sqrt(class_means(scores**2, train.labels).mean(axis=0)) + 1e-6
        self.own_scores = scores / self._spread

    def scores(self, images: Described) -> Floats:
        return _held_out(self.similarity(images, self.train), self._coefficients, images.folds) / self._spread

    def similarity(self, left: Described, right: Described) -> Floats:
        total = np.zeros((len(left.labels), len(right.labels)), np.float32)
        for weight, these, those in zip(self.weights, left.views, right.views, strict=True):
            total += weight * _kernel(these, those)
        return total

    def centres(self, images: Described) -> Floats:
        """Of each class, with the views weighed."""
        return np.hstack([np.sqrt(weight) * view for weight, view in zip(self.weights, images.centres, strict=True)])

    def separations(self) -> Array:
        """[a, b]: how well the scores rank b above a, as `gini`."""
        labels, scores = self.train.labels, self.own_scores
        rows = []
        for label in range(scores.shape[1]):
            margins = scores - scores[:, [label]]
            toward_own = margins[np.arange(len(labels)), labels]
            rows.append(np.sign(toward_own - margins[labels == label][:, labels]).mean(axis=0))
        return class_means(np.transpose(rows), self.train.labels).T


class PairProbe(Probe):
    """Tells two sets of images apart. Unless weights are given, the views that separate these two decide."""

    def __init__(self, first: Described, second: Described, weights: Floats | None = None) -> None:
        views = [np.concatenate(pair) for pair in zip(first.views, second.views, strict=True)]
        sides = np.repeat([0, 1], [len(first.labels), len(second.labels)])
        folds, groups = np.concatenate([first.folds, second.folds]), np.concatenate([first.groups, second.groups])
        super().__init__(Described(views, sides, folds, groups), weights)
        self.first_scores = self.own_scores[sides == 0, 1]
        self.separation = gini(self.first_scores, self.own_scores[sides == 1, 1])


def gini(low: Array, high: Array) -> float:
    """2 AUC - 1. If a share p of one set is just like the other set, and the rest unlike it, this is 1 - p."""
    return float(np.sign(high - low[:, None]).mean())


def _kernel(left: Floats, right: Floats) -> Floats:
    return ridge.rbf(left, right) + _LINEAR_SHARE * (left @ right.T)


def _fit(gram: Floats, train: Described) -> Floats:
    """Every class weighs the same."""
    counts = np.bincount(train.labels)
    targets = ridge.indicators(train.labels, len(counts)) - 1 / len(counts)
    weights = floats(counts.mean() / counts[train.labels])
    solver = ridge.KernelRidge(gram, targets, _PENALTY, weights=weights, kernel=ridge.precomputed)
    return solver.coefficients_without(train.folds)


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
        scores -= class_means(scores, train.labels).mean(axis=0)
        covariance = np.trace(class_means(scores, train.labels)) / classes
        variance = class_means(scores**2, train.labels).sum() / classes * (1 - 1 / classes)
        skills.append(max(covariance, 0) ** 2 / (variance + 1e-12))
    weights = (np.array(skills) + _LEAST_SKILL) ** 2
    return floats(weights / weights.sum())


class Pair(NamedTuple):
    """The evidence that copies of class a have turned into class b."""

    forward: float  # the share of a's copies that the probe of real images takes for b, beyond its usual mistakes
    forward_z: float  # the same in standard errors, counting each group once
    opposite: float  # the share of b's copies that the same probe takes for a
    both_ways: float  # the geometric mean of `forward` and the share of real b that a probe of copies takes for a
    separation: float  # of real a and real b, from 0 (chance) to 1
    lost: float  # how much of that separation the copies of a have lost
    distance: float  # from a's copies to b, over the distance from a or b to its nearest class
    is_nearest: bool  # b is the nearest class to a's copies, and they are the nearest copies to b
    centred_distance: float  # the same without the shift that all copies share, over the distance from a to b
    moved: float  # the share of a's copies that have left a in b's direction, by rank


class Originals:
    """The real images, and a probe trained on them."""

    def __init__(self, images: ImageSet, model: Model | None, seed: int) -> None:
        self.images, self.model, self.seed = images, model, seed
        views = describe(images, model)
        self._scalings = [ridge.unit_spread(view) for view in views]
        labels = np.unique(images.labels, return_inverse=True)[1]
        groups = np.arange(len(images)) if images.groups is None else images.groups
        self.described = Described(self._scaled(views), labels, sample_folds(images, seed), groups)
        self.probe = Probe(self.described)

        self.confusion = _confusion(self.described, self.probe.own_scores)
        self.separations = self.probe.separations()

        self._pairs: dict[tuple[int, int], PairProbe] = {}

    def skill_z(self) -> Array:
        """How well each class is told from the others, in standard errors of the Mann-Whitney test."""
        groups = np.unique(self.described.groups, return_inverse=True)[1]
        counts = np.zeros((groups.max() + 1, len(self.separations)))
        np.add.at(counts, (groups, self.described.labels), 1)
        # A group of one class counts once. The more it mixes classes, the less it can give the label away.
        purity = counts / counts.sum(axis=1, keepdims=True)
        own = np.where(counts > 0, purity + (1 - purity) * counts, 0).sum(axis=0)
        others = own.sum() - own
        return self.separations.sum(axis=1) / (len(own) - 1) / np.sqrt((own + others + 1) / (3 * own * others))

    def copies(self, call: Call) -> Described:
        """Copy k of row r is at k * len(images) + r."""
        count = min(max(_COPIED_ROWS // len(self.images), 1), _MOST_COPIES) if is_random(call) else 1
        copies = [describe(transformed(call, self.images, self.seed, copy), self.model) for copy in range(count)]
        views = self._scaled([np.concatenate(parts) for parts in zip(*copies, strict=True)])
        return replace(self.described.take(np.tile(np.arange(len(self.images)), count)), views=views)

    def pair_probe(self, a: int, b: int) -> PairProbe:
        if (a, b) not in self._pairs:
            self._pairs[a, b] = PairProbe(self.described.of_class(a), self.described.of_class(b))
        return self._pairs[a, b]

    def most_visible(self, rows: Indices, scores: Array) -> int:
        """Of the best few rows or copies, the one with the most contrast."""
        best = rows[np.argsort(-scores, kind="stable")[: min(_EXAMPLES_COMPARED, len(rows) // 4 + 1)]]
        return int(best[self.images.take(best % len(self.images)).pixels().std(axis=(1, 2, 3)).argmax()])

    def _scaled(self, views: list[Floats]) -> list[Floats]:
        scaled = [scaling(view) for scaling, view in zip(self._scalings, views, strict=True)]
        # Where the originals hardly vary, a copy can lie so far out that its kernel is all rounding error.
        return [view / np.maximum(1, np.linalg.norm(view, axis=1, keepdims=True) / _FARTHEST) for view in scaled]


class Effect:
    """What one transform does. Matrices are indexed [a, b], for copies of a and real b."""

    def __init__(self, real: Originals, call: Call) -> None:
        self.real, self.call, self.copies = real, call, real.copies(call)
        self.scores = real.probe.scores(self.copies)
        confusion = _confusion(self.copies, self.scores)
        self.forward = _shares(confusion, real.confusion)

        retrained = Probe(self.copies)
        among_copies = _confusion(self.copies, retrained.own_scores)
        self.backward = _shares(_confusion(real.described, retrained.scores(real.described)), among_copies).T

        # For each class, the share of its recall that is lost, and the share that training on copies cannot restore.
        recall = np.diag(real.confusion)
        self.misread = (recall - np.diag(confusion)) / recall.clip(LEAST_RECALL)
        self.unlearnable = (recall - np.diag(among_copies)) / recall.clip(LEAST_RECALL)

    def pair(self, a: int, b: int) -> Pair:
        probe, copies_a = self.real.pair_probe(a, b), self.copies.of_class(a)
        real, copies = probe.centres(self.real.described), probe.centres(self.copies)

        # A transform's own traces, such as an erased box, tell copies from real images, so compare with copies too.
        separation_left = min(
            PairProbe(copies_a, self.real.described.of_class(b), probe.weights).separation,
            PairProbe(copies_a, self.copies.of_class(b)).separation,
        )
        spacing = max(np.delete(_lengths(real - real[label]), label).min() for label in (a, b))
        offset = copies[a] - real[b]
        # With two classes, a shift that both share cannot be told from what happens to each.
        shift = (copies - real).mean(axis=0) if len(real) > 2 else 0
        # A z-test for paired proportions, which a few groups that happen to agree cannot pass.
        own = np.flatnonzero(self.copies.labels == a)
        before = self.real.probe.own_scores[own % len(self.real.images)].argmax(axis=1) == b
        groups = np.unique(copies_a.groups, return_inverse=True)[1]
        after = self.scores[own].argmax(axis=1) == b
        changes = np.bincount(groups, after.astype(float) - before) / np.bincount(groups)
        return Pair(
            forward=float(self.forward[a, b].clip(0, 1)),
            forward_z=float(changes.sum() / _lengths(changes)),
            opposite=float(self.forward[b, a].clip(0, 1)),
            both_ways=float(np.sqrt(self.forward[a, b].clip(0, 1) * self.backward[a, b].clip(0, 1))),
            separation=probe.separation,
            lost=probe.separation - separation_left,
            distance=float(_lengths(offset) / spacing),
            is_nearest=bool(_lengths(copies - real[b]).argmin() == a and _lengths(copies[a] - real).argmin() == b),
            centred_distance=float(_lengths(offset - shift) / _lengths(real[b] - real[a])),
            moved=min(
                1.0, gini(probe.first_scores, probe.scores(copies_a)[:, 1]) / max(probe.separation, LEAST_RECALL)
            ),
        )

    def keeps_place(self, a: int) -> bool:
        """Whether a's copies lie nearest to a, once the shift that all copies share is taken out."""
        real, copies = map(self.real.probe.centres, (self.real.described, self.copies))
        return bool(_lengths(copies[a] - (copies - real).mean(axis=0) - real).argmin() == a)

    def example(self, a: int, b: int) -> tuple[int, int, int]:
        """A row of a whose copy moved far toward b, a row of b like that copy, and the copy's number."""
        real = self.real
        own, others = np.flatnonzero(self.copies.labels == a), np.flatnonzero(real.described.labels == b)
        after, before = self.scores[own], real.probe.own_scores[own % len(real.images)]
        # The lesser margin: the original must clearly be a, and its copy clearly b.
        clearest = real.most_visible(own, np.minimum(after[:, b] - after[:, a], before[:, a] - before[:, b]))
        likeness = real.pair_probe(a, b).similarity(self.copies.take(np.array([clearest])), real.described.take(others))
        copy, row = divmod(clearest, len(real.images))
        return row, real.most_visible(others, likeness[0]), copy


def _confusion(images: Described, scores: Floats) -> Array:
    """[a, b]: the share of a that is predicted as b."""
    return class_means(ridge.indicators(scores.argmax(axis=1), scores.shape[1]), images.labels)


def _shares(after: Array, before: Array) -> Array:
    """[a, b]: the share of a that would have to be b, for the confusion to change as it did."""
    return (after - before) / (np.diag(before) - before).clip(LEAST_RECALL)


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors) + 1e-12)
