"""Advice after a search: what input to fine-tune a network on, and what twice as many training images would bring."""

from collections.abc import Mapping, Sequence
from itertools import batched, product
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.split import FOLDS
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.outcome import Outcome, Targets, cross_validated, pooled
from cvlesson.evaluation.resolution import choice_sample
from cvlesson.evaluation.stats import is_worse
from cvlesson.features.extractor import extract
from cvlesson.features.mixture import feature_rows
from cvlesson.ops.apply import Stage
from cvlesson.ops.policy import Fit
from cvlesson.ops.probes import MIXTURE_PENALTY, fit_probe
from cvlesson.ops.recipe import FIT_STEPS
from cvlesson.ops.registry import Call
from cvlesson.ops.stack import Stack, train_rows
from cvlesson.utils.arrays import Size
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import spread
from cvlesson.utils.ridge import unit_spread

LEAST_LOSS = 0.01  # less is not worth a more complex input, however sure it is
_NEARLY_SQUARE = 1.1  # below this aspect ratio, stretching, cropping and padding give much the same image
SHARES = (1 / 8, 1 / 4, 1 / 2, 1)  # the learning curve's points, as shares of the images that a fold trains on
_MOST_IMAGES = 2500  # its largest fit then takes about two core-seconds
_ENOUGH_SCORED = 1000  # further folds are skipped
_LEAST_A_CLASS = 2  # training images, on average, at its first point
_LEAST_ERROR = 1e-4  # stands in for none, which has no logarithm


class InputAdvice(NamedTuple):
    size: Size
    fit: Fit
    tried: Mapping[str, tuple[Any, Mapping[Any, Outcome]]]  # for size, fit and colour: the advice, and each choice
    images: int


def input_advice(dataset: Dataset) -> InputAdvice | None:
    """The size is the classifier's own. The quick network tries the rest, if there are sources enough to compare on."""
    model, images = dataset.model, dataset.images.take(choice_sample(dataset.split))
    assert model and model.quick.size and model.best.size
    folds, quick, usual = splitting.folds(images, FOLDS, dataset.seed), model.quick, model.quick.size

    def outcome(*steps: Call) -> Outcome:
        edited = images
        for step in steps:
            edited = Stage(step, edited.value_range).lazily(edited)
        features = extract(quick, edited)
        scaled = unit_spread(features)(features)
        return cross_validated(images, scaled, folds, balanced=dataset.balanced, penalty=MIXTURE_PENALTY).comparable

    if not folds.any():
        return None
    fits: dict[Fit, Outcome] = {"stretch": outcome()}
    if np.quantile(images.shapes.max(axis=1) / images.shapes.min(axis=1), 0.75) > _NEARLY_SQUARE:
        fits |= {fit: outcome(Call("step", FIT_STEPS[fit], (usual,))) for fit in ("crop", "pad")}
    colours = {"colour": fits["stretch"]}
    if images.channels > 1:
        colours["grey"] = outcome(Call("step", "resize", (usual,)), Call("step", "gray"))
    best = max(fits.values(), key=lambda each: each.score)
    fit = next(choice for choice, own in fits.items() if not is_worse(own, best, LEAST_LOSS))
    side, by_side = dataset.resolution
    size = Size(side, side) if side else model.best.size
    sizes = {each or model.best.size.width: own for each, own in by_side.items()}
    tried: Any = {"size": (size.width, sizes), "fit": (fit, fits), "colour": ("colour", colours)}
    return InputAdvice(size, fit, tried, len(images))


class LearningCurve(NamedTuple):
    sizes: list[int]  # none where there are too few images
    outcomes: list[Outcome]
    images: int  # that the classifier itself was trained on


def learning_curve(fitter: Fitter, trial: Trial) -> LearningCurve:
    """By cross-validation within the training images, whose features are made once for all points."""
    rows = splitting.sample(fitter.train, _MOST_IMAGES, fitter.seed)
    scorer, whole = fitter.learned(trial), fitter.examples(trial)[0]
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
    sizes = [round(share * np.mean(list(map(len, pools)))) for share in shares]
    return LearningCurve(sizes, outcomes, len(fitter.train))


def doubling_gain(sizes: Sequence[int], errors: Sequence[float], count: int) -> float:
    """What going from `count` images to twice as many gains, if the error goes on falling as a power of their count."""
    slope = min(np.polyfit(np.log(sizes), np.log(np.maximum(errors, _LEAST_ERROR)), 1)[0], 0)
    return float(errors[-1] * (count / sizes[-1]) ** slope * (1 - 2**slope))
