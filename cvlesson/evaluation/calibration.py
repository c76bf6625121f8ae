"""Finds how far a fitted probe can be trusted, from held-out groups and from held-out clusters of like images."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.groups import joined, numbered
from cvlesson.data.split import FOLDS
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.outcome import Targets
from cvlesson.features.mixture import Mixture
from cvlesson.ops.classifier import Calibration, Classifier, as_views, distances, evidence_of
from cvlesson.ops.probes import fit_probe
from cvlesson.ops.registry import Call
from cvlesson.ops.stack import Stack, train_rows
from cvlesson.utils.arrays import Array, Examples, Indices
from cvlesson.utils.errors import InputError
from cvlesson.utils.ridge import unit_spread

_ROWS, _VALUES = 2048, 1 << 24  # the most training images that are held out, and the most values of theirs
# Images a cluster, and its largest share of a class. Without such a cluster the rest are as distant as the products
# of a grocery shop were on other days.
_CLUSTER_ROWS, _CLUSTER_SHARE = 4, 1 / 8
_PRIOR = 4  # holds the logistic regression near the probe's own odds where few predictions are wrong


def calibrated(fitter: Fitter, trial: Trial) -> tuple[Classifier, float]:
    """The trial's classifier, and the score that it loses where clusters of like images are held out."""
    from scipy.special import log_softmax, softmax

    scorer, whole = fitter.learned(trial), fitter.examples(trial)[0]
    count = _ROWS if isinstance(scorer, Stack) else min(_ROWS, max(100, _VALUES // whole.values[:1].size))
    whole = whole._replace(values=whole.values.only(scorer.weights)) if isinstance(scorer, Stack) else whole
    train = train_rows(whole, splitting.sample(fitter.train, count, fitter.seed))
    references = dict(as_views(train.values))
    if isinstance(scorer, Stack):
        references, weights = {kind: view.astype(np.float16) for kind, view in references.items()}, scorer.weights
    else:
        weights = {"": unit_spread(references[""]).factor ** 2}
    apart, groups = distances(train.values, references, weights), numbered(np.asarray(train.groups))
    foldings = groups, _clusters(apart, groups, len(np.unique(train.labels)))
    scores = _held_out(trial.probe, scorer, train, foldings).astype(np.float64)

    def log_loss(sharpness: float) -> float:
        return -log_softmax(sharpness * scores[0], axis=1)[np.arange(len(groups)), train.labels].mean()

    tried = (np.geomspace(0.02, 8, 40) / (scores.std() or 1)).tolist()
    sharpness = 1.0 if isinstance(scorer, Stack) else min(tried, key=log_loss)
    nearest = [np.where(folds[:, None] == folds, apart.max(), apart).min(axis=1) for folds in foldings]
    evidence = np.array(list(map(evidence_of, softmax(sharpness * scores, axis=2), nearest)))
    means, deviations = evidence[0].mean(axis=0), evidence[0].std(axis=0) + 1e-3
    right, novelty = scores.argmax(axis=2) == train.labels, np.diff(evidence[0] / deviations).std() + 1e-3
    # The distance is regressed on in deviations, so that the prior holds it back alike in any space.
    odds, distance, intercept = _logistic((evidence.reshape(-1, 2) - [0, means[1]]) / [1, deviations[1]], right.ravel())
    slopes = np.array([odds, distance / deviations[1]])
    intercept = float(intercept - slopes[1] * means[1])
    calibration = Calibration(sharpness, means, deviations, slopes, intercept, float(novelty), int(groups.max()) + 1)
    features = fitter.feature_map(trial) if trial.probe.operation.prepare else None
    features = None if isinstance(features, Mixture) else features
    trained_on = np.unique(fitter.train.digests)
    classifier = Classifier(fitter.train.classes, features, scorer, references, weights, calibration, trained_on)
    by_group, by_cluster = map(Targets(train.labels, None, fitter.balanced).mean, right)
    return classifier, max(0.0, by_group - by_cluster)


def _clusters(apart: Array, groups: Indices, classes: int) -> Indices:
    """Ward's, whatever the labels, with each group whole."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(groups) < 2 * _CLUSTER_ROWS:
        return groups
    pairs = np.sqrt(apart.clip(0) * (groups[:, None] != groups))[np.triu_indices(len(groups), 1)]
    size = np.clip(_CLUSTER_SHARE * len(groups) / classes, 2, _CLUSTER_ROWS)
    return joined(groups, fcluster(linkage(pairs, "ward"), len(groups) // size, "maxclust"))


def _held_out(probe: Call, scorer: object, train: Examples, foldings: Sequence[Indices]) -> Array:
    if isinstance(scorer, Stack):
        return scorer.out_of_fold(train, *foldings)
    if probe.operation.is_ridge:
        return np.array(list(map(probe.run(train=train).out_of_fold, foldings)))
    scores = np.zeros((len(foldings), len(train.labels), train.classes))
    for own, folds in zip(scores, foldings, strict=True):
        for held in (folds % FOLDS == fold for fold in range(FOLDS)):
            if held.any() and not held.all():
                with suppress(InputError):  # too few are left for the probe, so these count as guesses
                    own[held] = fit_probe(probe, train_rows(train, np.flatnonzero(~held)))(train.values[held])
    return scores


def _logistic(evidence: Array, right: Array) -> Array:
    """Two slopes and the intercept."""
    from scipy.optimize import minimize

    design, start = np.pad(evidence, ((0, 0), (0, 1)), constant_values=1), np.array([1.0, 0, 0])

    def loss(values: Array) -> float:
        log_loss = np.logaddexp(0, np.where(right, -1, 1) * (design @ values)).sum()
        return log_loss + _PRIOR * np.square(values - start).sum() / 2

    return minimize(loss, start, bounds=[(0, None), (None, 0), (None, None)]).x
