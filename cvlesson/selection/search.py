"""The automatic search: features, size, steps and probe, in stages of at most nine candidates, on validation alone."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from cvlesson.data.split import Fold
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.stats import is_worse
from cvlesson.ops.parsing import parse_pipelines, parse_probes
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.selection import advice
from cvlesson.selection.candidates import Scored, as_good_as_the_best, candidates, first_best, simplest, validated
from cvlesson.utils.arrays import Size

STAGE_SIZE = 9
MOST_FITTED, MOST_SCORED, MOST_CROSS_VALIDATED = 3000, 2000, 2000  # more is sampled to choose, never for the winner
_LEAST_SIDE = 8  # of images that have a shape for HOG to describe
_CLEAR_LEAD = 0.05  # of the network over pixel features, beyond which steps on the pixels are not tried

Steps = tuple[Call, ...]


def _probes(*texts: str) -> list[Call]:
    return [parse_probes(text)[0] for text in texts]


_KERNEL, _NEAREST, _CONV = _probes("kernel", "nearest", "conv")
_CONV_WITH_TONES, _CONV_WITH_COLOUR = _probes("conv:tones=0.5", "conv:colour=0.4")
_HANDCRAFTED = _probes("handcrafted", "handcrafted:hog=0:colour=1", "handcrafted:colour=1")
_NETWORK = _probes(
    "pretrained", "pretrained:hog=0.3", "pretrained:colour=0.3", "pretrained:hog=0.3:colour=0.3", "pretrained:hog=3"
)


class Search(NamedTuple):
    scored: list[Scored]
    winner: Scored
    baseline: Trial | None  # something simpler, to test the winner against; None where nothing is
    folds: tuple[Fold, ...]  # that it chose on


def uses_network(trial: Trial) -> bool:
    return trial.probe.name == "pretrained"


def search(dataset: Dataset, probes: Sequence[Call]) -> Search:
    """With no probes given, it picks the probe too."""
    stages = _Stages(dataset)
    if not probes:
        finalists = _features(stages)
        if not _network_leads_clearly(finalists):
            finalists += _steps_and_probes(stages, ())
    else:
        # Each step tried with a network would cost a pass over the images, so such probes get them as they are.
        on_pixels = [probe for probe in probes if not probe.operation.takes_originals]
        finalists = stages.run("features", [()], [probe for probe in probes if probe not in on_pixels])
        finalists += _steps_and_probes(stages, on_pixels) if on_pixels else []
    winner, scored = simplest(finalists), list(stages.scored.values())

    return Search(
        scored, winner, _baseline(stages, winner.trial, scored, is_probe_given=bool(probes)), stages.evaluator.choosing
    )


class _Stages:
    """Validates candidates, and remembers them all."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.evaluator = dataset.evaluator.within(MOST_FITTED, MOST_SCORED, MOST_CROSS_VALIDATED)
        self.scored: dict[Trial, Scored] = {}
        self.raw = Pipeline.of(()).with_one_shape(dataset.images.default_size)

    def run(self, name: str, options: Sequence[Steps], probes: Sequence[Call]) -> list[Scored]:
        trials = list(dict.fromkeys(candidates(self.dataset, [Pipeline.of(steps) for steps in options], probes)))
        return [self.scored.setdefault(each.trial, each) for each in validated(self.evaluator, trials, name)]


def _features(stages: _Stages) -> list[Scored]:
    """Extractors and their mixtures, on the images as they are."""
    dataset = stages.dataset
    has_shape = min(dataset.images.working_size) >= _LEAST_SIDE
    found = stages.run("features", [()], _NETWORK) if dataset.model else []
    if has_shape:
        found += stages.run("features", [()], _HANDCRAFTED)
        found += stages.run("features", [stages.raw.calls], [_CONV_WITH_COLOUR])
    if dataset.model and advice.detail_beats_the_best_network(dataset):
        found += stages.run("sizing", [()], _probes(f"pretrained:size={advice.SIDES[-1]}"))
    return found


def _network_leads_clearly(scored: Sequence[Scored]) -> bool:
    network = [each for each in scored if uses_network(each.trial)]
    pixels = [each for each in scored if not uses_network(each.trial)]
    if not (network and pixels):
        return False
    ahead, behind = first_best(network).outcome, first_best(pixels).outcome
    return is_worse(behind, ahead, min(_CLEAR_LEAD, 1 - ahead.score))


def _steps_and_probes(stages: _Stages, probes: Sequence[Call]) -> list[Scored]:
    """Early stages use the quick `kernel` probe, or the user's first; the last compares probes."""
    images, scout = stages.dataset.images, probes[:1] or [_KERNEL]
    may_flatten = all(probe.operation.takes_flat for probe in probes)
    resize: Steps = ()
    height, width = images.shapes[0].tolist()
    if images.default_size:
        after = _steps("hog" if may_flatten else "norm")
        found = stages.run("sizing", [(call, *after) for call in resizes(images.default_size)], scout)
        resize = as_good_as_the_best(found)[0].trial.pipeline.calls[:1]  # the default resize comes first
        width, height = resize[0].options["size"]

    first = stages.run("steps", [resize + steps for steps in _first_steps(images.channels, may_flatten)], scout)
    core = simplest(first).trial.pipeline.calls[len(resize) :]
    refinements = [resize + steps for steps in _refinements(core, min(height, width), may_flatten)]
    calls = simplest(first + stages.run("refining", refinements, scout)).trial.pipeline.calls
    if probes:
        return stages.run("probe", [calls, resize], probes)

    plain = _probes("kernel", "nearest", "linear", *(["nearest:5"] if len(stages.evaluator.choosing[0][0]) > 5 else []))
    # `conv` makes its own features, so it takes the steps before any that flattens, or a plain blur.
    unflattened = tuple(takewhile(lambda call: not call.operation.flattens, calls))
    for_conv = [resize, resize + _steps("blur:3"), resize + _steps("blur:5"), unflattened]
    as_it_is, normalized = first[:2]
    finalists = [*stages.run("probe", [calls], plain), as_it_is, *stages.run("probe", for_conv, [_CONV])]
    if is_worse(normalized.outcome, as_it_is.outcome):  # brightness counts, and `conv` alone is blind to it
        finalists += stages.run("probe", [resize], [_CONV_WITH_TONES])
    return finalists


def _baseline(stages: _Stages, winner: Trial, scored: Sequence[Scored], *, is_probe_given: bool) -> Trial | None:
    """The winner without its steps; or, where it has none, with simpler features. Never the winner itself."""
    if not winner.probe.operation.takes_originals and winner.pipeline != stages.raw:
        values = [
            each for each in scored if each.trial.pipeline == stages.raw and each.trial.probe.operation.candidates
        ]
        return first_best(values).trial if values else Trial(stages.raw, winner.probe)
    if is_probe_given:
        return None
    handcrafted = [each for each in scored if each.trial.probe in _HANDCRAFTED]
    if uses_network(winner) and handcrafted:  # unlike pixels, these take little memory for any count of images
        return first_best(handcrafted).trial
    return Trial(stages.raw, _NEAREST if winner.probe == _KERNEL else _KERNEL)


def resizes(size: Size) -> list[Call]:
    """What the search tries on large or mixed images, the default first."""
    smaller, larger = (Size(*(max(1, round(side * factor)) for side in size)) for factor in (0.75, 1.5))
    square = Size(max(size), max(size))
    options = [("letterbox", size), ("resize", size), ("resize", square), ("letterbox", smaller), ("letterbox", larger)]
    return list(dict.fromkeys(Call("step", name, (target,)) for name, target in options))


def _steps(text: str) -> Steps:
    return parse_pipelines(text)[0].calls


def _first_steps(channels: int, may_flatten: bool) -> list[Steps]:
    texts = ["raw", "norm", "equalize", "otsu", "gradient", "blur:3,norm"]
    texts.append("gray,norm" if channels > 1 else "standardize")
    if may_flatten:
        texts += ["norm,whiten", "hog"]
    return [_steps(text) for text in texts]


def _refinements(core: Steps, side: int, may_flatten: bool) -> list[Steps]:
    """The steps so far with one more before or after them, or with another setting."""
    names = [call.name for call in core]
    found = [_steps(text) + core for text in ("deskew", "crop", "clahe", "median", "blur:3")]
    if names == ["hog"]:
        found += [_steps(f"hog:{cell}") for cell in (2 if side <= 16 else 8, 3, 6)]
    elif names[:1] == ["blur"]:
        found += [_steps(f"blur:{size}") + core[1:] for size in (5, 7)]
    else:
        found.append(_steps("blur:7") + core)
    if may_flatten and not Pipeline.of(core).flattens:
        found.append(core + _steps("pca"))
    return [steps for steps in found if len({call.name for call in steps}) == len(steps)][:STAGE_SIZE]
