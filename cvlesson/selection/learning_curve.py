"""How does the score grow with the training images, and what would twice as many bring?"""

from collections.abc import Sequence
from itertools import batched, product
from typing import NamedTuple

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.split import FOLDS
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.outcome import Outcome, Targets, pooled
from cvlesson.features.mixture import feature_rows
from cvlesson.ops.probes import fit_probe
from cvlesson.ops.stack import Stack, train_rows
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import spread

SHARES = (1 / 8, 1 / 4, 1 / 2, 1)  # of the images that a fold trains on
_MOST_IMAGES = 2500  # the largest fit then takes about two core-seconds
_ENOUGH_SCORED = 1000  # further folds are skipped
_LEAST_A_CLASS = 2  # training images, on average, at the curve's first point
_LEAST_ERROR = 1e-4  # stands in for none, which has no logarithm


class LearningCurve(NamedTuple):
    sizes: list[int]  # none where there are too few images
    outcomes: list[Outcome]
    images: int  # that the classifier itself was trained on


def learning_curve(fitter: Fitter, trial: Trial) -> LearningCurve:
    """By cross-validation within the training images, whose features are made once for all points."""
    rows, scorer, whole = (
        splitting.sample(fitter.train, _MOST_IMAGES, fitter.seed),
        fitter.learned(trial),
        fitter.examples(trial)[0],
    )
    if isinstance(scorer, Stack):  # its views are weighed anew at each point, but none without weight is tried again
        whole = whole._replace(values=whole.values.only(scorer.weights))
    images, train = fitter.train.take(rows), train_rows(whole, rows)
    folds = splitting.folds(images, FOLDS, fitter.seed)
    # The first fold holds an image of every class, so it is the last to be held out.
    numbers = np.arange(folds.max(), -1, -1)
    numbers = numbers[: np.searchsorted(np.cumsum(np.bincount(folds)[numbers]), _ENOUGH_SCORED) + 1]
    order = splitting.shuffled(images, fitter.seed)
    pools = [order[folds[order] != number] for number in numbers]
    shares = [share for share in SHARES if share * min(map(len, pools)) >= _LEAST_A_CLASS * len(images.classes)]

    def outcome(task: tuple[float, int]) -> Outcome:
        share, place = task
        some, held = np.sort(pools[place][: round(share * len(pools[place]))]), np.flatnonzero(folds == numbers[place])
        scores = fit_probe(trial.probe, train_rows(train, some))(feature_rows(train.values, held))
        return Outcome.of(Targets(images.labels, images.groups, fitter.balanced).take(held), scores)

    try:
        found = spread(outcome, list(product(shares if len(shares) > 2 else [], range(len(pools)))))
    except InputError:  # the probe needs more images than the first point has, as nearest:25 may
        found = []
    outcomes = [pooled(points).comparable for points in batched(found, len(pools), strict=True)]
    return LearningCurve(
        [round(share * np.mean(list(map(len, pools)))) for share in shares], outcomes, len(fitter.train)
    )


def doubling_gain(sizes: Sequence[int], errors: Sequence[float], count: int) -> float:
    """What going from `count` images to twice as many gains, if the error goes on falling as a power of their count."""
    slope = min(np.polyfit(np.log(sizes), np.log(np.maximum(errors, _LEAST_ERROR)), 1)[0], 0)
    return float(errors[-1] * (count / sizes[-1]) ** slope * (1 - 2**slope))
