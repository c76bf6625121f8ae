"""How does the score grow with the training images, and what would twice as many bring?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.split import FOLDS
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.outcome import Outcome, Targets, class_weights, pooled
from cvlesson.ops.probes import fit_probe
from cvlesson.utils.arrays import Examples
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import spread

SHARES = (1 / 8, 1 / 4, 1 / 2, 1)  # of the images that a fold trains on
_MOST_IMAGES = 5000  # the largest fit then takes about two core-seconds
_ENOUGH_SCORED = 1000  # further folds are skipped
_LEAST_A_CLASS = 2  # training images, on average, at the curve's first point
_LEAST_ERROR = 1e-4  # stands in for none, which has no logarithm


class LearningCurve(NamedTuple):
    sizes: list[int]  # none where there are too few images
    outcomes: list[Outcome]


def learning_curve(dataset: Dataset, trial: Trial) -> LearningCurve:
    """By cross-validation within the training images, whose features are made once for all points."""
    fitter = dataset.evaluator.fitter
    if len(fitter.train) > _MOST_IMAGES:
        sample = fitter.train.take(splitting.sample(fitter.train, _MOST_IMAGES, dataset.seed))
        fitter = Fitter(sample, dataset.seed, dataset.balanced, dataset.model)
    return LearningCurve(*_measured(fitter, trial))


def _measured(fitter: Fitter, trial: Trial) -> tuple[list[int], list[Outcome]]:
    images, seed = fitter.train, fitter.seed
    folds = splitting.folds(images, FOLDS, seed)
    # The first fold holds an image of every class, so it is the last to be held out.
    numbers = np.arange(folds.max(), -1, -1)
    numbers = numbers[: np.searchsorted(np.cumsum(np.bincount(folds)[numbers]), _ENOUGH_SCORED) + 1]
    order = splitting.shuffled(images, seed)
    pools = [order[folds[order] != number] for number in numbers]
    shares = [share for share in SHARES if share * min(map(len, pools)) >= _LEAST_A_CLASS * len(images.classes)]
    if len(shares) < 3:
        return [], []
    values = fitter.examples(trial)[0].values

    def outcome(task: tuple[float, int]) -> Outcome:
        share, place = task
        train, held = pools[place][: round(share * len(pools[place]))], np.flatnonzero(folds == numbers[place])
        labels, weights = images.labels[train], np.ones(len(train), np.float32)
        weights = class_weights(labels, weights) if fitter.balanced else weights
        scores = fit_probe(trial.probe, Examples(values[train], labels, weights, len(images.classes), seed))(
            values[held]
        )
        groups = None if images.groups is None else images.groups[held]
        return Outcome.of(Targets(images.labels[held], groups, fitter.balanced), scores)

    try:
        found = spread(outcome, [(share, place) for share in shares for place in range(len(pools))])
    except InputError:  # the probe needs more images than the first point has, as nearest:25 may
        return [], []
    outcomes = [pooled(found[start : start + len(pools)]).comparable for start in range(0, len(found), len(pools))]
    return [round(share * float(np.mean([len(pool) for pool in pools]))) for share in shares], outcomes


def doubling_gain(sizes: Sequence[int], errors: Sequence[float], count: int) -> float:
    """What going from `count` images to twice as many gains, if the error goes on falling as a power of their count."""
    slope = min(np.polyfit(np.log(sizes), np.log(np.maximum(errors, _LEAST_ERROR)), 1)[0], 0)
    return float(errors[-1] * (count / sizes[-1]) ** slope * (1 - 2**slope))
