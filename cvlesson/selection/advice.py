"""What should a network that is fine-tuned on these images be given: what size, what shape, and colour or not?"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.split import FOLDS
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Outcome, cross_validated
from cvlesson.evaluation.resolution import choice_sample
from cvlesson.evaluation.stats import is_worse
from cvlesson.features.extractor import extract
from cvlesson.ops.apply import Stage
from cvlesson.ops.policy import Fit
from cvlesson.ops.probes import MIXTURE_PENALTY
from cvlesson.ops.recipe import FIT_STEPS
from cvlesson.ops.registry import Call
from cvlesson.utils.arrays import Size
from cvlesson.utils.ridge import unit_spread

LEAST_LOSS = 0.01  # less is not worth a more complex input, however sure it is
_NEARLY_SQUARE = 1.1  # below this aspect ratio, stretching, cropping and padding give much the same image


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
