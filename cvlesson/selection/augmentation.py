"""Which transforms break labels, which help, and which to use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cvlesson.checks.finding import Finding
from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Fold
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome, pooled
from cvlesson.features.network.model import Model
from cvlesson.features.network.runtime import USUAL_SIDE
from cvlesson.ops.augmentation import NO_SETUP, Augmentation, Composition, Setup, count_with_copies
from cvlesson.ops.policy import HELPS, STANDARD, NetworkInput, Policy
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.selection.label_effects import Effects, LabelChecker, LabelEffect, SetupScores, as_composed
from cvlesson.selection.search import tuned
from cvlesson.selection.standard_policy import PolicyBuilder
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Size

# A random transform makes about this many copies in all, and at most 16 of each image. A network's cost more.
COPIED_ROWS, NETWORK_COPIED_ROWS, MOST_COPIES = 3000, 400, 16
LEAST_SIDE = 4  # thinner images are rows of features, which the standard transforms make no sense of
MOST_SCRATCH_SIDE = 128  # for a network that is trained from scratch
_STATISTICS_ROWS = 200  # enough for a mean and a deviation to about 0.01


class Measurement(NamedTuple):
    """What one repeat found."""

    names: dict[Call, str]  # the transforms whose effect on labels is listed, as they were spelled
    effects: Effects
    checked: ImageSet  # the images whose labels were checked
    asked: Sequence[Augmentation]  # what the user named, in --try or a policy
    validated: dict[str, Outcome]  # by setup
    sliced: dict[str, tuple[int, list[float]]]  # by setup: its count of examples, and each slice's test score
    left_out: dict[Call, str]  # of the standard policy, with the objection to each
    trial: Trial  # the recommendation, as it was scored on test
    size: Size  # of the images that were transformed
    none: Outcome  # on validation
    test: Outcome
    test_none: Outcome
    folds: tuple[Fold, ...]
    obstacle: str = ""  # why nothing could be recommended: features or chance


class Benefit(NamedTuple):
    setup: str
    rank: int  # by merit
    delta: float  # in score, against no augmentation, on validation
    low: float
    high: float
    verdict: str
    merit: float  # the gain in log-likelihood


class Augmented(NamedTuple):
    study: AugmentStudy
    repeats: Sequence[Measurement]
    shown: Measurement
    benefits: Sequence[Benefit]
    policy: Policy

    @property
    def headline(self) -> list[Outcome]:
        return [repeat.test for repeat in self.repeats]


class AugmentStudy(NamedTuple):
    pipelines: Sequence[Pipeline]  # where these list several candidates, validation picks one without augmentation
    probes: Sequence[Call]
    setups: Sequence[Setup]  # none: the standard recipe, or the given policy
    audited: dict[Call, str]  # the transforms whose effect on labels is listed, as the user spelled them
    named: bool  # whether the user named the setups
    train_size: int | None
    slices: int
    policy: Policy | None = None

    def measure(self, dataset: Dataset) -> Measurement:
        checker: LabelChecker = dataset.presets.label_checker or LabelChecker()
        whole, slices = checker.workspace(dataset.evaluator, self.probes, self.train_size, self.slices)
        base = tuned(dataset, self.pipelines, self.probes, slices[0])
        rows, least = (NETWORK_COPIED_ROWS, 1) if base.probe.operation.takes_originals else (COPIED_ROWS, 2)
        copies = dataset.presets.copies or min(MOST_COPIES, max(least, rows // len(slices[0].choosing[0][0])))
        scores = SetupScores(base._replace(copies=copies), slices, {})
        scores.measure([])
        at_chance = "" if stats.beats_chance([scores.outcome(NO_SETUP)]) else "chance"
        checked = checker.images(whole, scores.base.pipeline)
        size = Size(*whole.fitter.entering(scores.base.pipeline, whole.fitter.train).image(0).shape[1::-1])
        obstacle, left_out = "", {}
        if self.policy:
            chosen = self.policy.as_setup(checked.classes, max(size))
            asked = chosen.augmentations
            setups = [Setup.of([each._replace(probability=None)]) for each in asked]
            # Transforms that each keep a label may change it together, as several small turns do.
            plain = tuple(each for each in asked if not each.needs_label and each.probability is not None)
            if len(plain) > 1:
                asked = (*asked, Augmentation(Composition("transform", "the whole policy", plain)))  # type: ignore[arg-type]
            effects = checker.assess(checked, list(dict.fromkeys(each.call for each in asked)), whole)
            scores.measure(setups)
        elif self.setups:
            listed = [each.call for setup in self.setups for each in setup.augmentations]
            effects = checker.assess(checked, list(dict.fromkeys([*self.audited, *listed])), whole)
            setups = [
                Setup(text, tuple(effects[each.call].repaired(each.call) if each.relabel else each for each in own))
                for text, own in self.setups
            ]
            # What `:relabel` cannot repair is left out of the copies, but is still a break.
            asked = tuple(each._replace(excluded=()) for setup in setups for each in setup.augmentations if self.named)
            scores.measure(setups)
            chosen = checker.choose(scores, setups, effects)
            obstacle = "" if chosen.augmentations else at_chance
        else:
            obstacle = "features" if min(size) < LEAST_SIDE else at_chance
            builder = PolicyBuilder(scores, lambda calls: checker.assess(checked, calls, whole))
            chosen = NO_SETUP if obstacle else builder.recommend(checked)
            asked, effects, setups, left_out = (), builder.effects, list(builder.setups.values()), builder.left_out

        names = self.audited if self.setups and not self.policy else {call: str(call) for call in effects}
        trial = scores.base._replace(setup=chosen)
        sliced = list({each.augmentations: each for each in (NO_SETUP, *setups)}.values()) if self.train_size else []
        trials = [scores.base, trial, *(scores.base._replace(setup=setup) for setup in sliced)]
        tests = list(zip(*(each.test(trials) for each in slices), strict=True))
        by_slice = {
            setup.text: (count_with_copies(slices[0].fitter.train, setup, copies), [each.score for each in found])
            for setup, found in zip(sliced, tests[2:], strict=True)
        }
        validated = {setup.text: scores.outcome(setup) for setup in setups}
        outcomes = scores.outcome(NO_SETUP), pooled(tests[1], same_rows=True), pooled(tests[0], same_rows=True)
        found = (names, effects, checked, asked, validated, by_slice, left_out, trial, size)
        return Measurement(*found, *outcomes, slices[0].choosing, obstacle)

    def conclude(self, dataset: Dataset, repeats: Sequence[Measurement]) -> Augmented:
        shown, nones = dataset.typical(repeats, lambda repeat: repeat.trial), [repeat.none for repeat in repeats]
        names = [name for name in repeats[0].validated if all(name in repeat.validated for repeat in repeats)]
        outcomes = [[repeat.validated[name] for repeat in repeats] for name in names]
        judged = stats.judged([stats.difference(own, nones) for own in outcomes])
        gains = [stats.mean(gain for gain, _ in map(stats.likelihood_gain, own, nones)) for own in outcomes]
        ranked = sorted(names, key=lambda name: -round(gains[names.index(name)], 12))
        benefits = [
            Benefit(name, ranked.index(name) + 1, *difference[:3], verdict, gain)
            for name, (difference, verdict), gain in zip(names, judged, gains, strict=True)
        ]
        return Augmented(self, repeats, shown, benefits, self._policy(dataset, shown, benefits))

    def _policy(self, dataset: Dataset, found: Measurement, benefits: Sequence[Benefit]) -> Policy:
        train = dataset.evaluator.fitter.train
        stored = self.policy.network_input if self.policy else None
        network_input = stored or _network_input(train, dataset.model, dataset.seed)
        if self.policy:
            return self.policy._replace(network_input=network_input)
        # Exact labels can follow each copy, where a policy can only remap whole classes.
        chosen = as_composed(found.trial.setup).augmentations
        augmentations = tuple(each._replace(true_labels=None) for each in chosen if not each.excluded)
        helping = {each.setup for each in benefits if each.verdict == "helps"}
        evidence = () if self.setups else tuple(HELPS if str(each) in helping else STANDARD for each in augmentations)
        return Policy(augmentations, train.classes, found.size, train.value_range, None, network_input, evidence)


class Fault(NamedTuple):
    """A transform whose copies get wrong labels."""

    call: Call
    effect: LabelEffect
    classes: Sequence[str]
    needless: Sequence[int] = ()  # classes that it relabels, though it was not seen to change them


def breaks(found: Measurement) -> Finding:
    """Judges the transforms that the user named, or those of a given policy. A recommended one could never fail."""
    asked = [each for each in dict.fromkeys(found.asked) if not each.true_labels]
    classes, faults = found.checked.classes, []
    for each in asked:
        effect, given = found.effects[each.call], dict(each.remap)
        repaired = {old for old, new in effect.remap if given.get(old) == new}
        cleared = {verdict.label for verdict in effect.findings if verdict.verdict == "no-break-found"}
        if set(effect.broken) - repaired - set(each.excluded):
            faults.append(Fault(each.call, effect, classes))
        elif needless := [old for old, new in given.items() if old != new and old in cleared]:
            faults.append(Fault(each.call, effect, classes, needless))
    suspect = [classes[label] for label in sorted({n for each in asked for n in found.effects[each.call].suspect})]
    values: dict[str, Any] = {"value": len(faults), "limit": 0, "faults": faults, "suspect": suspect}
    finding = Finding("found" if faults else "clear" if asked else "not checked", values, severity=0.9, code="break")
    for each in asked or found.trial.setup.augmentations:
        effect = found.effects[each.call]
        if blind := [one for one in effect.findings if one.label in effect.unjudged and one.label not in each.excluded]:
            unjudged = [classes[one.label] for one in blind]
            values |= {"transform": each.call.name, "unjudged": unjudged, "reason": blind[0].reason}
            return finding._replace(status="found" if faults else "not checked", gaps=["unjudged"])
    return finding


def _network_input(train: ImageSet, model: Model | None, seed: int) -> NetworkInput:
    """The network's own size and normalization where one is used, else the data's."""
    size, (black, white) = train.median_size.within(MOST_SCRATCH_SIDE), train.value_range
    pixels = train.take(splitting.sample(train, _STATISTICS_ROWS, seed)).resized(size).pixels()
    pixels = (pixels.astype(np.float32) - black) / (white - black)
    fill = round(float(np.median(imaging.medians(pixels).mean(axis=3)).clip(0, 1)), 2)
    if model is None:
        mean, std = pixels.mean(axis=(0, 1, 2), dtype=float), pixels.std(axis=(0, 1, 2), dtype=float).clip(1e-3)
        return NetworkInput(size, tuple(mean.round(3).tolist()), tuple(std.round(3).tolist()), fill)
    size = model.best.size or size
    if model.takes_any_size and max(size) < USUAL_SIDE <= max(train.median_size):
        size = Size(USUAL_SIDE, USUAL_SIDE)  # it was made small only to be quick on a CPU
    return NetworkInput(size, tuple(model.mean), tuple(model.std), fill)
