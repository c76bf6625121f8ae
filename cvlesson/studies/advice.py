"""What should a network that is fine-tuned on these images be given: what size, what shape, and colour or not?

Each choice is tried with the quick network, frozen, by cross-validation on a sample of the non-test images.
"""

from collections.abc import Mapping

import numpy as np

from cvlesson.core import ridge
from cvlesson.core.data import Size
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Row, Section, Table
from cvlesson.evaluation import splitting, stats
from cvlesson.evaluation.engine import FOLDS
from cvlesson.evaluation.fitting import class_weights
from cvlesson.evaluation.outcome import Outcome, Targets
from cvlesson.features.extractor import Extractor, extract
from cvlesson.features.network.model import Model
from cvlesson.ops.apply import Stage
from cvlesson.ops.policy import Fit
from cvlesson.ops.probes.feature_probes import MIXTURE_PENALTY
from cvlesson.ops.registry import Call
from cvlesson.studies import wording
from cvlesson.studies.dataset import Dataset, Findings, InputAdvice
from cvlesson.studies.shortlist import is_behind

SIDES = (56, 112, 168, 224)  # multiples of 14, which DINOv2's patches need
_SAMPLE, _SAMPLE_A_CLASS, _LARGEST_SAMPLE = 400, 8, 1600  # 400 take about 25 ms each for all the choices together
_MOST_FOR_A_SECOND_PASS = 20_000  # images; a pass of the quick network at 224 pixels then takes 3 core-minutes
_LEAST_LOSS = 0.01  # less is not worth a slower or more complex input, however sure it is
_NEARLY_SQUARE = 1.1  # below this aspect ratio, stretching, cropping and padding give much the same image
_FIT_STEPS: dict[Fit, str] = {"crop": "centre-crop", "pad": "letterbox"}
_FIT_WORDS = {"stretch": "stretched to fit", "crop": "centre-cropped", "pad": "padded"}


class _Sample:
    def __init__(self, dataset: Dataset) -> None:
        images, self._balanced = dataset.split.non_test, dataset.balanced
        count = min(max(_SAMPLE, _SAMPLE_A_CLASS * len(images.classes)), _LARGEST_SAMPLE)
        self.images = images.take(splitting.sample(images, count, dataset.seed))
        self.folds = splitting.folds(self.images, FOLDS, dataset.seed)

    def outcome(self, extractor: Extractor, *steps: Call) -> Outcome:
        images = self.images
        for step in steps:
            images = Stage(step, images.value_range).lazily(images)
        features, labels = extract(extractor, images), images.labels
        weights = class_weights(labels, np.ones(len(labels), np.float32)) if self._balanced else None
        scaled = ridge.unit_spread(features)(features)
        scores = ridge.out_of_fold_scores(scaled, labels, len(images.classes), self.folds, weights, MIXTURE_PENALTY)
        return Outcome.of(Targets(labels, images.groups, self._balanced), scores).comparable


def detail_beats_the_best_network(dataset: Dataset) -> bool:
    """Whether the quick network at the largest size sees enough more to be worth a pass over all the images."""
    model = dataset.model
    assert model and model.best.size
    if not model.takes_any_size or min(model.best.size) >= SIDES[-1] or len(dataset.images) > _MOST_FOR_A_SECOND_PASS:
        return False
    sample = _Sample(dataset)
    if not sample.folds.any():
        return False
    return _loses(sample.outcome(model.best), sample.outcome(model.quick_at(SIDES[-1])))


def input_advice(dataset: Dataset) -> Findings:
    model, sample = dataset.model, _Sample(dataset)
    assert model and model.quick.size
    usual, section = model.quick.size, Section("Preprocessing", [])
    if not sample.folds.any():
        return Findings(section, unchecked=["Input size, cropping and colour: too few sources to compare them on."])
    plain = sample.outcome(model.quick)
    if not stats.beats_chance([plain]):
        text = "Input size, cropping and colour: on a sample, the frozen network did no better than chance."
        return Findings(section, unchecked=[text])

    sizes = _sizes(sample, model) if model.takes_any_size else {}
    fits: dict[Fit, Outcome] = {"stretch": plain}
    if _are_oblong(sample.images):
        fits |= {fit: sample.outcome(model.quick, Call("step", name, (usual,))) for fit, name in _FIT_STEPS.items()}
    colours = {}
    if sample.images.channels > 1:
        grey = sample.outcome(model.quick, Call("step", "resize", (usual,)), Call("step", "gray"))
        colours = {"colour": plain, "grey": grey}

    fit = _first_as_good_as_the_best(fits)
    size = Size(*[_first_as_good_as_the_best(sizes)] * 2) if sizes else model.best.size or usual
    rows = _rows("size", sizes) + _rows("fit", fits) + _rows("colour", colours)
    caption = (
        f"With the quick network, frozen, by cross-validation on {len(sample.images):,} non-test images; read the "
        "differences, not the scores. Each is against the advised choice: the first that is not clearly behind."
    )
    formats, headers = wording.SIGNED, {"question": "setting", "choice": "value"}
    table = Table("advice", "Input for fine-tuning", rows, caption, formats, headers=headers)
    summary = [_input_sentence(size, sizes, fit, fits), *([_colour_sentence(colours)] if colours else [])]
    return Findings(section._replace(blocks=[table] if rows else []), summary, input=InputAdvice(size, fit))


def _sizes(sample: _Sample, model: Model) -> dict[int, Outcome]:
    small, usual, between, large = SIDES
    found = {side: sample.outcome(model.quick_at(side)) for side in (small, usual, large)}
    if _loses(found[usual], found[large]):
        found[between] = sample.outcome(model.quick_at(between))
    return dict(sorted(found.items()))


def _are_oblong(images: ImageSet) -> bool:
    """Whether a quarter or more of them are."""
    return bool(np.quantile(images.shapes.max(axis=1) / images.shapes.min(axis=1), 0.75) > _NEARLY_SQUARE)


def _loses(outcome: Outcome, best: Outcome) -> bool:
    return best.score - outcome.score >= _LEAST_LOSS and is_behind(outcome, best)


def _first_as_good_as_the_best[Choice](outcomes: Mapping[Choice, Outcome]) -> Choice:
    """The choices come simplest first."""
    best = max(outcomes.values(), key=lambda outcome: outcome.score)
    return next(choice for choice, outcome in outcomes.items() if not _loses(outcome, best))


def _rows[Choice](question: str, outcomes: Mapping[Choice, Outcome]) -> list[Row]:
    if len(outcomes) < 2:
        return []
    advised = _first_as_good_as_the_best(outcomes)
    rows: list[Row] = []
    for choice, outcome in outcomes.items():
        row: Row = {"question": question, "choice": str(choice), "score": outcome.score, "advised": choice == advised}
        found = stats.difference([outcome], [outcomes[advised]])
        cells = {"delta": found.delta, "low": found.low, "high": found.high}
        rows.append(row | (dict.fromkeys(cells) if choice == advised else cells))
    return rows


def _input_sentence(size: Size, sizes: Mapping[int, Outcome], fit: Fit, fits: Mapping[Fit, Outcome]) -> str:
    reasons, no_better = [], []
    if sizes and size.width == SIDES[-1]:
        reasons.append("smaller inputs scored lower, and larger ones were not tried")
    elif sizes:
        no_better.append(f"inputs of up to {SIDES[-1]}")
    if fit != "stretch":
        reasons.append(f"stretching lost {100 * (fits[fit].score - fits['stretch'].score):.1f} points")
    elif len(fits) > 1:
        no_better.append("cropping and padding")
    if no_better:
        reasons.append(f"{', '.join(no_better)} gained nothing clear")
    how = f", {_FIT_WORDS[fit]}" if len(fits) > 1 else ""
    why = "; ".join(reasons) or "the network takes no other size"
    return f"Fine-tune on {size.width}x{size.height} pixels{how}: {why}."


def _colour_sentence(colours: Mapping[str, Outcome]) -> str:
    found = stats.difference([colours["grey"]], [colours["colour"]])
    if found.high < 0:
        return f"Colour matters: grey images lose {-100 * found.delta:.1f} points."
    change = f"{100 * found.delta:+.1f} points ({100 * found.low:+.1f} to {100 * found.high:+.1f})"
    if found.low > 0:
        return f"Colour is not needed: for the frozen network, grey images change the score by {change}."
    return f"Colour was not shown to matter: without it the score changes by {change}."
