"""One classifier from several views: a kernel ridge on each, added with the weights that suit held-out groups best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cvlesson.data.groups import source_labels
from cvlesson.features.mixture import feature_rows
from cvlesson.utils.arrays import Array, Examples, Floats, Indices, flat, floats
from cvlesson.utils.parallel import spread
from cvlesson.utils.random import generator
from cvlesson.utils.ridge import KernelRidge, Regression, indicators

WEIGHED_ROWS = 4096  # a sample of this many weighs the views, and the rest are seen only in those that have weight
_PENALTY = 0.03  # choosing it for each view by held-out loss scored no better
_PRIOR = 0.05  # pulls weights and biases to 0, which keeps them finite where no held-out image is wrong


@dataclass(frozen=True, eq=False)
class Stack:
    ridges: Mapping[str, Regression]  # of the views that have weight
    weights: Mapping[str, float]
    bias: Floats

    def __call__(self, views: Mapping[str, Floats]) -> Floats:
        """Log-probabilities, up to a constant."""
        return sum((self.weights[kind] * ridge(views[kind]) for kind, ridge in self.ridges.items()), self.bias)

    def out_of_fold(self, train: Examples, *foldings: Array) -> Floats:
        """For each way of folding, the scores of ridges that did not see the row's fold, under these weights."""

        def weighted(kind: str) -> Floats:
            return self.weights[kind] * np.array(list(map(_ridge(train, kind).out_of_fold, foldings)))

        return sum(spread(weighted, list(self.weights)), self.bias)

    def fitted_on(self, train: Examples) -> Stack:
        def ridge(kind: str) -> Regression:
            whole = _ridge(train, kind).fitted()
            return replace(whole, centres=np.asarray(whole.centres, np.float16))  # half the size in a recipe

        return replace(self, ridges={kind: ridge(kind) for kind in self.weights})


class StackedRidges:
    """Like a `KernelRidge`, it gives the fit and the scores of any folds."""

    def __init__(self, train: Examples) -> None:
        sample = train_rows(train, np.sort(generator(train.seed).permutation(len(train.labels))[:WEIGHED_ROWS]))
        labels, groups = sample.labels, np.arange(len(sample.labels)) if sample.groups is None else sample.groups
        scores = np.array(spread(lambda kind: _ridge(sample, kind).out_of_fold(groups), list(sample.values)))
        # A class with one source cannot be predicted without it, whatever the weights.
        sources = np.bincount(source_labels(groups, labels))
        weights, bias = _weighed(
            scores, indicators(labels, train.classes) * (sample.weights * (sources[labels] > 1))[:, None]
        )
        bias[np.bincount(train.labels, minlength=train.classes) == 0] = -30
        self._train = train
        self._stack = Stack({}, {kind: w for kind, w in zip(sample.values, weights.tolist(), strict=True) if w}, bias)

    def fitted(self) -> Stack:
        return self._stack.fitted_on(self._train)

    def out_of_fold(self, folds: Array) -> Floats:
        return self._stack.out_of_fold(self._train, folds)[0]


def train_rows(train: Examples, rows: Indices) -> Examples:
    """These ascending rows of the examples."""
    groups = None if train.groups is None else train.groups[rows]
    values = feature_rows(train.values, rows)
    return train._replace(values=values, labels=train.labels[rows], weights=train.weights[rows], groups=groups)


def _ridge(train: Examples, kind: str) -> KernelRidge:
    targets = indicators(train.labels, train.classes)
    return KernelRidge(
        train.values[kind], targets - np.average(targets, 0, train.weights), _PENALTY, weights=train.weights
    )


def _weighed(scores: Floats, truth: Floats) -> tuple[Floats, Floats]:
    """The weight of each view, never negative, and the bias of each class, with the least log loss."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    views, table = len(scores), flat(scores).astype(np.float64)

    def loss(values: Array) -> tuple[float, Array]:
        logs = log_softmax((values[:views] @ table).reshape(truth.shape) + values[views:], axis=1)
        errors = np.exp(logs) * truth.sum(axis=1, keepdims=True) - truth
        slope = np.hstack([table @ errors.ravel(), errors.sum(axis=0)])
        return _PRIOR * values @ values / 2 - np.vdot(logs, truth), _PRIOR * values + slope

    bounds = [(0, None)] * views + [(None, None)] * truth.shape[1]
    best = floats(minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x)
    # Where the held-out images say nothing, the views count alike.
    return (best[:views], best[views:]) if best[:views].any() else (np.ones(views, np.float32), 0 * best[views:])
