"""Picks among candidates on validation. The automatic search gives photos the stack, and others steps and a probe."""

from collections.abc import Sequence
from itertools import product, takewhile
from typing import NamedTuple

from cvlesson.data.split import Fold
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome
from cvlesson.evaluation.resolution import stack_trial
from cvlesson.evaluation.stats import is_worse
from cvlesson.ops.parsing import check_count, parse_pipelines, parse_probes
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.utils.arrays import Size

STAGE_SIZE = 9
MOST_FITTED, MOST_SCORED, MOST_CROSS_VALIDATED = 3000, 2000, 2000  # more is sampled to choose, never for the winner
_LEAST_SIDE = 8  # of images that have a shape for HOG to describe

_NOT_PORTABLE = {"otsu", "equalize", "clahe", "median", "hog", "crop", "deskew"}

Steps = tuple[Call, ...]
_KERNEL, _NEAREST, _CONV, _HANDCRAFTED = (Call("probe", name) for name in ("kernel", "nearest", "conv", "handcrafted"))


class Scored(NamedTuple):
    trial: Trial
    outcome: Outcome
    stage: str = ""


def search(dataset: Dataset, probes: Sequence[Call]) -> tuple[list[Scored], Scored, Trial | None, tuple[Fold, ...]]:
    """All that it tried, the winner, anything simpler to test that against, and the folds that it chose on."""
    if dataset.model and not probes:
        side, outcomes = dataset.resolution
        sizes = {each: Scored(stack_trial(each), outcome, "sizing") for each, outcome in outcomes.items()}
        return list(sizes.values()), sizes[side], Trial(Pipeline.of(()), _HANDCRAFTED), ()
    stages = _Stages(dataset, is_free=bool(probes))
    # Each step tried with a network would cost a pass over the images, so such probes get them as they are.
    on_pixels = [probe for probe in probes if not probe.operation.takes_originals]
    has_shape = min(dataset.images.working_size) >= _LEAST_SIDE
    on_originals = [each for each in probes or [stack_trial(0).probe] * has_shape if each not in on_pixels]
    finalists = stages.run("features", [()], on_originals)
    winner = simplest(finalists + (_steps_and_probes(stages, on_pixels) if on_pixels or not probes else []))
    scored, trial = list(stages.scored.values()), winner.trial
    baseline = None if probes else Trial(stages.raw, _NEAREST if trial.probe == _KERNEL else _KERNEL)
    if not trial.probe.operation.takes_originals and trial.pipeline != stages.raw:  # the winner without its steps
        plain = [each for each in scored if each.trial.pipeline == stages.raw and each.trial.threshold is not None]
        baseline = first_best(plain).trial if plain else Trial(stages.raw, trial.probe)
    return scored, winner, baseline, stages.evaluator.choosing


class _Stages:
    """Validates candidates, and remembers them all. Unless `is_free`, it tries only what an ONNX file can hold."""

    def __init__(self, dataset: Dataset, *, is_free: bool) -> None:
        self.dataset, self._is_free = dataset, is_free
        self.evaluator = dataset.evaluator.within(MOST_FITTED, MOST_SCORED, MOST_CROSS_VALIDATED)
        self.scored: dict[Trial, Scored] = {}
        self.raw = Pipeline.of(()).with_one_shape(dataset.images.default_size)

    def run(self, name: str, options: Sequence[Steps], probes: Sequence[Call]) -> list[Scored]:
        options = [steps for steps in options if self._is_free or not {call.name for call in steps} & _NOT_PORTABLE]
        trials = list(dict.fromkeys(candidates(self.dataset, [Pipeline.of(steps) for steps in options], probes)))
        return [self.scored.setdefault(each.trial, each) for each in validated(self.evaluator, trials, name)]


def _steps_and_probes(stages: _Stages, probes: Sequence[Call]) -> list[Scored]:
    """Early stages use the quick `kernel` probe, or the user's first; the last compares probes."""
    images, scout = stages.dataset.images, probes[:1] or [_KERNEL]
    may_flatten = all(probe.operation.takes_flat for probe in probes)
    resize: Steps = ()
    height, width = images.shapes[0].tolist()
    if images.default_size:
        after = _steps("hog" if probes and may_flatten else "norm")
        found = stages.run("sizing", [(call, *after) for call in _resizes(images.default_size)], scout)
        resize = as_good_as_the_best(found)[0].trial.pipeline.calls[:1]  # the default resize comes first
        width, height = resize[0].options["size"]

    first = stages.run("steps", [resize + steps for steps in _first_steps(images.channels, may_flatten)], scout)
    core = simplest(first).trial.pipeline.calls[len(resize) :]
    refinements = [resize + steps for steps in _refinements(core, min(height, width), may_flatten)]
    calls = simplest(first + stages.run("refining", refinements, scout)).trial.pipeline.calls
    if probes:
        return stages.run("probe", [calls, resize], probes)

    plain = [_KERNEL, _NEAREST, Call("probe", "linear")]
    plain += [Call("probe", "nearest", (5,))] if len(stages.evaluator.choosing[0][0]) > 5 else []
    # `conv` makes its own features, so it takes the steps before any that flattens, or a plain blur.
    unflattened = tuple(takewhile(lambda call: not call.operation.flattens, calls))
    for_conv = [resize, resize + _steps("blur:3"), resize + _steps("blur:5"), unflattened]
    as_it_is, normalized = first[:2]
    finalists = [*stages.run("probe", [calls], plain), as_it_is, *stages.run("probe", for_conv, [_CONV])]
    if is_worse(normalized.outcome, as_it_is.outcome):  # brightness counts, and `conv` alone is blind to it
        finalists += stages.run("probe", [resize], parse_probes("conv:tones=0.5"))
    return finalists


def _resizes(size: Size) -> list[Call]:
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
    return [_steps(text) for text in texts + ["norm,whiten", "hog"] * may_flatten]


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


def candidates(dataset: Dataset, pipelines: Sequence[Pipeline], probes: Sequence[Call]) -> list[Trial]:
    """Every pipeline with every probe; a bare probe that proposes candidates stands for each of them."""
    check_count(len(pipelines) * len(probes), "the sweep")
    trials, fitter = [], dataset.evaluator.fitter
    for pipeline, probe in product(pipelines, probes):
        if probe.args or not (propose := probe.operation.candidates):
            trials.append(Trial(pipeline, probe))
        else:
            values = dataset.presets.thresholds.get(pipeline.calls) or propose(fitter.preprocessed(pipeline))
            trials += [Trial(pipeline, probe._replace(args=(value,))) for value in values]
    return trials


def validated(evaluator: Evaluator, trials: Sequence[Trial], stage: str = "") -> list[Scored]:
    return [Scored(trial, outcome, stage) for trial, outcome in zip(trials, evaluator.validate(trials), strict=True)]


def first_best(scored: Sequence[Scored]) -> Scored:
    return max(scored, key=lambda each: round(each.outcome.score, 12))


def tuned(
    dataset: Dataset, pipelines: Sequence[Pipeline], probes: Sequence[Call], on: Evaluator | None = None
) -> Trial:
    """The only candidate, or else the first that is best on validation."""
    trials = candidates(dataset, pipelines, probes)
    return first_best(validated(on or dataset.evaluator, trials)).trial if len(trials) > 1 else trials[0]


def as_good_as_the_best(scored: Sequence[Scored]) -> list[Scored]:
    best = first_best(scored).outcome
    return [each for each in scored if not is_worse(each.outcome, best)]


def simplest(scored: Sequence[Scored]) -> Scored:
    """A winner must win beyond noise: of those that cannot be told from the best, the best with the fewest steps."""
    close = as_good_as_the_best(scored)
    return first_best([each for each in close if each.trial.steps == min(other.trial.steps for other in close)])
