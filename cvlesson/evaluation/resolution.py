"""Chooses the size at which the network sees the images, from the log loss on a sample."""

import math

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.split import Split
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.outcome import Outcome, Targets
from cvlesson.features.network.model import SIDE
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.utils.arrays import TRAIN, VALIDATION, Indices

_SAMPLE, _SAMPLE_A_CLASS, _LARGEST_SAMPLE = 400, 8, 1600
# The most images that are worth a second pass at each side. Either takes about three minutes of one core at the first
# limit; more training images leave less for detail to add.
_MOST_IMAGES = {224: 2000, 168: 20_000}
_LEAST_GAIN = 0.025  # in log loss, which is about a point of accuracy, for a pass that costs several times the first
MOST_FITTED = 100_000  # past this, Nyström's approximation gains nothing more


def stack_trial(side: int) -> Trial:
    return Trial(Pipeline.of(()), Call("probe", "stack", (side,) if side else ()))


def choice_sample(split: Split) -> Indices:
    pool = split.rows(TRAIN, VALIDATION)
    count = min(max(_SAMPLE, _SAMPLE_A_CLASS * len(split.images.classes)), _LARGEST_SAMPLE)
    return pool[splitting.sample(split.images.take(pool), count, split.seed)]


def tried_sides(evaluator: Evaluator) -> tuple[int, dict[int, Outcome]]:
    """The side of the second pass, or 0 for none; and each tried side's outcome, a group left out at a time."""
    from scipy.special import log_softmax

    images, model = evaluator.split.images.take(choice_sample(evaluator.split)), evaluator.model
    affordable = [side for side, most in _MOST_IMAGES.items() if len(evaluator.split.images) <= most]
    native = math.sqrt(math.prod(images.median_size))
    sides = [0]
    if model and affordable and native > SIDE and model.views(affordable[0]).keys() != model.views(0).keys():
        sides.append(min([side for side in affordable if side >= native] or affordable[:1]))
    fitter = Fitter(images, evaluator.split.seed, evaluator.balanced, model)
    targets, outcomes, losses = Targets(images.labels, images.groups, evaluator.balanced), {}, []
    for side in sides:
        scores = fitter.scores_in_folds(stack_trial(side), images.group_numbers())
        outcomes[side] = Outcome.of(targets, scores).comparable
        losses.append(-targets.mean(log_softmax(scores, axis=1)[np.arange(len(images)), images.labels]))
    return sides[-1] if losses[-1] < losses[0] - _LEAST_GAIN else 0, outcomes
