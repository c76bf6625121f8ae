"""What should a network that is fine-tuned on these images be given: what size, what shape, and colour or not?

Each choice is tried with the quick network, frozen, by cross-validation on a sample of the non-test images.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import FOLDS
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Outcome, cross_validated
from cvlesson.evaluation.stats import is_worse
from cvlesson.features.extractor import Extractor, extract
from cvlesson.features.network.model import Model
from cvlesson.ops.apply import Stage
from cvlesson.ops.policy import Fit
from cvlesson.ops.probes import MIXTURE_PENALTY
from cvlesson.ops.registry import Call
from cvlesson.utils.arrays import TRAIN, VALIDATION, Size
from cvlesson.utils.ridge import unit_spread

SIDES = (56, 112, 168, 224)  # multiples of 14, which DINOv2's patches need
_SAMPLE, _SAMPLE_A_CLASS, _LARGEST_SAMPLE = 400, 8, 1600  # 400 take about 25 ms each for all the choices together
_MOST_FOR_A_SECOND_PASS = 20_000  # images; a pass of the quick network at 224 pixels then takes 3 core-minutes
LEAST_LOSS = 0.01  # less is not worth a slower or more complex input, however sure it is
_NEARLY_SQUARE = 1.1  # below this aspect ratio, stretching, cropping and padding give much the same image
_FIT_STEPS: dict[Fit, str] = {"crop": "centre-crop", "pad": "letterbox"}


class _Sample:
    def __init__(self, dataset: Dataset) -> None:
        images, self._balanced = dataset.split.part(TRAIN, VALIDATION), dataset.balanced
        count = min(max(_SAMPLE, _SAMPLE_A_CLASS * len(images.classes)), _LARGEST_SAMPLE)
        self.images = images.take(splitting.sample(images, count, dataset.seed))
        self.folds = splitting.folds(self.images, FOLDS, dataset.seed)

    def outcome(self, extractor: Extractor, *steps: Call) -> Outcome:
        images = self.images
        for step in steps:
            images = Stage(step, images.value_range).lazily(images)
        features = extract(extractor, images)
        scaled = unit_spread(features)(features)
        return cross_validated(images, scaled, self.folds, balanced=self._balanced, penalty=MIXTURE_PENALTY).comparable


def detail_beats_the_best_network(dataset: Dataset) -> bool:
    """Whether the quick network at the largest size sees enough more to be worth a pass over all the images."""
    model = dataset.model
    assert model and model.best.size
    if not model.takes_any_size or min(model.best.size) >= SIDES[-1] or len(dataset.images) > _MOST_FOR_A_SECOND_PASS:
        return False
    sample = _Sample(dataset)
    if not sample.folds.any():
        return False
    return is_worse(sample.outcome(model.best), sample.outcome(model.quick_at(SIDES[-1])), LEAST_LOSS)


class InputAdvice(NamedTuple):
    """How to bring the images to a network's input."""

    size: Size
    fit: Fit
    tried: Mapping[str, Mapping[Any, Outcome]]  # for size, fit and colour, each choice, the simplest first
    images: int


def input_advice(dataset: Dataset) -> InputAdvice | None:
    """None where the sources are too few to compare on, or the network does no better than chance."""
    model, sample = dataset.model, _Sample(dataset)
    assert model and model.quick.size
    if not sample.folds.any() or not stats.beats_chance([plain := sample.outcome(model.quick)]):
        return None
    usual, sizes = model.quick.size, _sizes(sample, model) if model.takes_any_size else {}
    fits: dict[Fit, Outcome] = {"stretch": plain}
    if _are_oblong(sample.images):
        fits |= {fit: sample.outcome(model.quick, Call("step", name, (usual,))) for fit, name in _FIT_STEPS.items()}
    colours = {"colour": plain}
    if sample.images.channels > 1:
        colours["grey"] = sample.outcome(model.quick, Call("step", "resize", (usual,)), Call("step", "gray"))
    size = Size(*[advised(sizes)] * 2) if sizes else model.best.size or usual
    return InputAdvice(size, advised(fits), {"size": sizes, "fit": fits, "colour": colours}, len(sample.images))


def _sizes(sample: _Sample, model: Model) -> dict[int, Outcome]:
    small, usual, between, large = SIDES
    found = {side: sample.outcome(model.quick_at(side)) for side in (small, usual, large)}
    if is_worse(found[usual], found[large], LEAST_LOSS):
        found[between] = sample.outcome(model.quick_at(between))
    return dict(sorted(found.items()))


def _are_oblong(images: ImageSet) -> bool:
    """Whether a quarter or more of them are."""
    return bool(np.quantile(images.shapes.max(axis=1) / images.shapes.min(axis=1), 0.75) > _NEARLY_SQUARE)


def advised[Choice](outcomes: Mapping[Choice, Outcome]) -> Choice:
    """The choices come simplest first."""
    best = max(outcomes.values(), key=lambda outcome: outcome.score)
    return next(choice for choice, outcome in outcomes.items() if not is_worse(outcome, best, LEAST_LOSS))
