"""What a transform does to labels and to the score, and the checker that audits both on a sample of a user's images."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from cvlesson.checks.label_audit.descriptors import working_sample
from cvlesson.checks.label_audit.verdicts import ClassVerdict, audit
from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split
from cvlesson.evaluation import stats
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome, pooled
from cvlesson.ops.augmentation import NO_SETUP, Augmentation, Setup, TrueLabels
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.utils.arrays import TEST, TRAIN, VALIDATION, Indices

COMBINED = (2, 4)  # how many of the best transforms are tried together
NAMED_PROBABILITY = 0.5  # of a transform that the user named; it is measured with half the weight on its copies
MOST_FITTED, MOST_SCORED, MOST_CROSS_VALIDATED = 2000, 2500, 1000  # seconds a transform, for the patch probe


class LabelEffect(NamedTuple):
    """What one transform does to labels."""

    broken: tuple[int, ...]  # classes of which a clear part turns into another
    remap: tuple[tuple[int, int], ...]  # those that turn wholly into another
    suspect: tuple[int, ...] = ()
    unjudged: tuple[int, ...] = ()  # classes that have images, but of which nothing can be said
    findings: Sequence[ClassVerdict] = ()
    broken_count: int = 0  # where labels are counted
    true_labels: TrueLabels | None = None

    @property
    def excluded(self) -> tuple[int, ...]:
        """The classes that relabelling does not put right. Beside a break, one that is unjudged may break too."""
        doubtful = {*self.broken, *self.suspect, *(self.unjudged if self.broken else ())}
        return tuple(sorted(doubtful - dict(self.remap).keys()))

    @property
    def is_exchange(self) -> bool:
        """Whether classes only trade places, so that with relabelling it suits every class."""
        remap = dict(self.remap)
        return bool(remap) and not self.excluded and set(remap) == set(remap.values())

    def repaired(self, call: Call) -> Augmentation:
        return Augmentation(call, True, self.remap, self.excluded, self.true_labels)


Effects = Mapping[Call, LabelEffect]
Workspace = tuple[Evaluator, list[Evaluator]]  # all that a study works on, and the slices that setups are scored on


class SetupScores(NamedTuple):
    """Validation outcomes of setups, each measured once, on one or more training sets."""

    base: Trial
    slices: Sequence[Evaluator]
    outcomes: dict[tuple[Augmentation, ...], Outcome]

    def measure(self, setups: Sequence[Setup]) -> None:
        fresh = {each.augmentations: each for each in (NO_SETUP, *setups) if each.augmentations not in self.outcomes}
        trials = [self.base._replace(setup=setup) for setup in fresh.values()]
        for key, *outcomes in zip(fresh, *(each.validate(trials) for each in self.slices), strict=True):
            self.outcomes[key] = pooled(outcomes, same_rows=True)

    def outcome(self, setup: Setup) -> Outcome:
        return self.outcomes[setup.augmentations]

    def gain(self, setup: Setup) -> float:
        return stats.likelihood_gain(self.outcome(setup), self.outcome(NO_SETUP))[0]

    def best(self, setups: Sequence[Setup]) -> Setup:
        """The first that gains most, if it beats no augmentation."""
        return max([NO_SETUP, *setups], key=lambda setup: round(self.gain(setup), 12))


class LabelChecker:
    """Estimates what transforms do to labels, by the audit. The lesson has one of its own, which counts."""

    def workspace(self, whole: Evaluator, probes: Sequence[Call], train_size: int | None, slices: int) -> Workspace:
        """Bounds the cost of trying transforms, by sampling."""
        if whole.model and any(probe.operation.takes_originals for probe in probes):
            whole = _in_memory(whole, (train_size or 0) * slices)
        size = train_size or max(MOST_FITTED, 4 * len(whole.split.images.classes))
        sliced = whole.slices(size, slices, shuffle=True) if train_size or size < len(whole.fitter.train) else [whole]
        # A slice's own size must hold for its validation too, so slices never cross-validate over more rows.
        return whole, [each.within(size, MOST_SCORED, 0 if train_size else MOST_CROSS_VALIDATED) for each in sliced]

    def images(self, whole: Evaluator, pipeline: Pipeline) -> ImageSet:
        """Those whose labels are checked."""
        entering = whole.fitter.entering(pipeline, whole.split.part(TRAIN, VALIDATION))
        return working_sample(entering, whole.model, whole.split.seed)[1]

    def assess(self, images: ImageSet, calls: Sequence[Call], whole: Evaluator) -> dict[Call, LabelEffect]:
        findings = audit(images, calls, whole.model, whole.split.seed)
        return {call: _effect([each for each in findings if each.call == call], images) for call in calls}

    def choose(self, scores: SetupScores, setups: Sequence[Setup], effects: Effects) -> Setup:
        """The best of the setups that can be made sound, or of their best transforms composed."""
        sound = []
        for setup in setups:
            own = [(each, effects[each.call]) for each in setup.augmentations]
            if all(effect.is_exchange or not (effect.broken or effect.suspect) for _, effect in own):
                repaired = tuple(effect.repaired(each.call) if effect.remap else each for each, effect in own)
                sound.append(setup if repaired == setup.augmentations else Setup.of(repaired))
        scores.measure(sound)
        helpful = sorted((setup for setup in sound if scores.gain(setup) > 0), key=scores.gain, reverse=True)
        by_name: dict[str, Augmentation] = {}
        for each in chain.from_iterable(setup.augmentations for setup in helpful):
            by_name.setdefault(each.call.name, each)
        mixes = [Setup.of(list(by_name.values())[:count]) for count in COMBINED if len(by_name) > count // 2]
        # Several transforms are composed in a policy, so that is how they are measured.
        options = [setup if len(setup.augmentations) == 1 else as_composed(setup) for setup in (*helpful, *mixes)]
        scores.measure(options)
        best = scores.best(options)
        return best if stats.beats_chance([scores.outcome(best)]) else NO_SETUP


def as_composed(setup: Setup) -> Setup:
    """With probabilities, and with the transforms that need the label first, as a policy has them."""
    if setup.is_composed:
        return setup
    ordered = sorted(setup.augmentations, key=lambda each: not each.needs_label)
    return Setup(setup.text, tuple(each._replace(probability=NAMED_PROBABILITY) for each in ordered))


def _effect(findings: Sequence[ClassVerdict], images: ImageSet) -> LabelEffect:
    def having(verdict: str) -> tuple[int, ...]:
        return tuple(each.label for each in findings if each.verdict == verdict and each.label in images.labels)

    remap = tuple((each.label, each.becomes) for each in findings if each.remappable and each.becomes is not None)
    return LabelEffect(having("becomes"), remap, having("suspect"), having("cannot-tell"), findings)


def _in_memory(whole: Evaluator, least_train: int) -> Evaluator:
    """The audit's sample and some test images, small, under the quick network. The two then share their copies."""
    split, images = whole.split, whole.split.images

    def some(part: int, most: int) -> Indices:
        return split.rows(part)[splitting.sample(split.part(part), most, split.seed)]

    assert whole.model is not None
    audited, sample = working_sample(split.part(TRAIN, VALIDATION), whole.model, split.seed)
    audited, size, others = split.rows(TRAIN, VALIDATION)[audited], sample.median_size, some(TEST, MOST_SCORED)
    if least_train:
        others = np.union1d(others, np.setdiff1d(some(TRAIN, least_train), audited))
    pixels = np.concatenate([sample.pixels(), images.take(others).resized(size).pixels()])
    small = images.take(np.concatenate([audited, others])).resized(size).loaded(pixels)
    return Evaluator(Split(small, split.seed), whole.balanced, whole.model._replace(best=whole.model.quick))
