"""Decides, for each transform and class, whether the copies still belong to that class.

Copies that a probe takes for another class prove nothing, since odd images fall into some class or other. They have
become that class only if they also collide with it, make a round trip, or scatter both ways.

The thresholds were chosen on the generated tasks and the real sets that docs/performance.md lists as tuned on.
"""

from collections.abc import Sequence
from functools import partial
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from cvlesson.checks.label_audit.descriptors import MAX_ROWS, SAMPLE_ROWS, working_sample
from cvlesson.checks.label_audit.evidence import LEAST_RECALL, Effect, Originals, Pair
from cvlesson.data.image_set import ImageSet
from cvlesson.features.network.model import Model
from cvlesson.ops.augmentation import is_random
from cvlesson.ops.registry import Call
from cvlesson.utils import progress
from cvlesson.utils.arrays import Indices
from cvlesson.utils.errors import counted
from cvlesson.utils.parallel import jobs, spread, using_jobs

MIN_IMAGES, MIN_GROUPS = 10, 2  # of a class; cross-validation needs a group to train on and one to hold out
MIN_SEPARATION = 0.4  # an AUC of 0.7, from which the probe tells two classes apart
SIGNIFICANT = 2.5  # standard errors
ABOVE_CHANCE = 3.5  # for the probe as a whole; more, since its views were weighed on the same images

MIN_SHARE = 0.08  # three images of 32: the least drift that is looked into
MOST_TARGETS = 3  # the classes that are looked into, for each class
SOME, HALF, MOST, ALL = 0.35, 0.5, 0.6, 0.85  # shares of a class; "all" allows for the probe's own mistakes
OVERLAP, LARGE_OVERLAP = 0.05, 0.2  # lost separation; the larger is above what turns cost hard classes of photos
OVERLAP_RATIO = 5  # how far a break must exceed the overlap of the real classes, and the drift may exceed a collision
NEAR, NEAR_CENTRED = 0.85, 0.65  # just beyond handwritten 6 and 9 under a half turn, and a slanted meter's

AuditVerdict = Literal["becomes", "suspect", "no-break-found", "cannot-tell"]


class ClassVerdict(NamedTuple):
    call: Call
    label: int
    verdict: AuditVerdict
    becomes: int | None = None  # the class that it turns into, or drifts toward
    share: float | None = None  # of the class's images
    remappable: bool = False  # practically the whole class turns into `becomes`
    reason: str = ""
    example: tuple[int, int, int] | None = None  # a row, a real row that its copy resembles, and the copy's number

    @property
    def is_blind(self) -> bool:
        """The class cannot be judged under any transform, as opposed to a drift that cannot be decided."""
        return self.verdict == "cannot-tell" and self.becomes is None


def audit(images: ImageSet, calls: Sequence[Call], model: Model | None, seed: int) -> list[ClassVerdict]:
    """One finding for each call and class, in that order."""
    too_small = [_too_small(images, label) for label in range(len(images.classes))]
    labels = np.flatnonzero([not reason for reason in too_small])
    found: dict[tuple[Call, int], ClassVerdict] = {}
    if calls and 2 <= len(labels) <= MAX_ROWS // MIN_IMAGES:
        rows, sample = working_sample(images, model, seed)
        judged = np.flatnonzero(np.isin(sample.labels, labels))
        with progress.task("Auditing labels", len(calls)) as advance, progress.listening(None):
            judge = _Judge(Originals(sample.take(judged), model, seed), rows[judged])

            def findings(call: Call) -> list[ClassVerdict]:
                results = judge.findings(call)
                advance(1)
                return results

            # Each transform in progress holds several kernels, which for many classes are large.
            with using_jobs(min(jobs(), 2) if len(judged) > SAMPLE_ROWS else jobs()):
                found = {(each.call, each.label): each for results in spread(findings, calls) for each in results}
    otherwise = "no other class to compare it with" if len(labels) < 2 else f"over {MAX_ROWS // MIN_IMAGES} classes"
    return [
        found.get((call, label), ClassVerdict(call, label, "cannot-tell", reason=reason or otherwise))
        for call in calls
        for label, reason in enumerate(too_small)
    ]


def _clear_overlap(pair: Pair) -> float:
    """An overlap far beyond that of the real classes."""
    return OVERLAP_RATIO * (1 - pair.separation)


def _collides(pair: Pair) -> bool:
    """Even a probe trained on the copies confuses them with b, in proportion to the drift and far more than before."""
    needed = max(OVERLAP, pair.forward / OVERLAP_RATIO, _clear_overlap(pair))
    return pair.forward_z >= SIGNIFICANT and pair.lost >= needed


def _makes_round_trip(pair: Pair) -> bool:
    """Copies of a pass for b, real b passes for copies of a, and the two lie together.

    Two directions that agree stand in for significance, which a class with three groups could never reach.
    """
    if pair.both_ways >= MOST and (pair.lost >= OVERLAP or (pair.is_nearest and pair.distance <= NEAR)):
        return True
    # A fixed background that moves too keeps all copies away from the real images, though the classes trade places.
    return pair.both_ways >= ALL and pair.centred_distance <= NEAR_CENTRED


def _scatters(pair: Pair) -> bool:
    """A random transform sends copies of two distinct classes into each other. Odd images drift one way only."""
    needed = max(MIN_SHARE, _clear_overlap(pair))
    return pair.forward_z >= SIGNIFICANT and min(pair.forward, pair.opposite) >= needed


class _Judge:
    """Applies the rules. Its class numbers a and b count only the classes that are large enough."""

    def __init__(self, real: Originals, rows: Indices) -> None:
        self.real, self.rows, self.labels = real, rows.tolist(), np.unique(real.images.labels).tolist()
        z = real.skill_z()
        # Stouffer's sum, in which each pair of classes is evidence only once.
        self.above_chance = z.mean() * np.sqrt(len(z) / 2) >= ABOVE_CHANCE
        self.is_learnt = (z >= SIGNIFICANT) & (np.diag(real.confusion) >= LEAST_RECALL)
        # Bonferroni's correction: a drift one way has a chance in every class to pass for a break.
        self.sure_z = -NormalDist().inv_cdf(NormalDist().cdf(-SIGNIFICANT) * 2 / len(z))

    def findings(self, call: Call) -> list[ClassVerdict]:
        if not self.above_chance:
            reason = "the classifier does no better than chance"
            return [ClassVerdict(call, label, "cannot-tell", reason=reason) for label in self.labels]
        effect = Effect(self.real, call)
        return [self._finding(effect, a) for a in range(len(self.labels))]

    def _finding(self, effect: Effect, a: int) -> ClassVerdict:
        verdict, drifts = partial(ClassVerdict, effect.call, self.labels[a]), effect.forward[a]
        likeliest = np.argsort(-drifts, kind="stable")[:MOST_TARGETS].tolist()
        pairs = {b: effect.pair(a, b) for b in likeliest if b != a and drifts[b] >= MIN_SHARE}
        pairs = {b: pair for b, pair in pairs.items() if pair.separation >= MIN_SEPARATION}

        can_scatter = is_random(effect.call)
        two_way = [b for b, pair in pairs.items() if _makes_round_trip(pair) or (can_scatter and _scatters(pair))]
        targets = [b for b, pair in pairs.items() if b in two_way or _collides(pair)]
        if two_way or any(pairs[b].forward_z >= self.sure_z for b in targets):
            b, pair = targets[0], pairs[targets[0]]
            # By rank, since a probe seldom predicts a rare class as often as it should.
            moves_wholly = pair.moved >= ALL and (pair.forward >= ALL or pair.both_ways >= MOST)
            whole = moves_wholly and len(targets) == 1 and not can_scatter
            share = pair.moved if whole else min(float(drifts[targets].sum()), 1.0)
            row, real_row, copy = effect.example(a, b)
            return verdict("becomes", self.labels[b], share, whole, example=(self.rows[row], self.rows[real_row], copy))

        if not (self.is_learnt[a] or targets):
            return verdict("cannot-tell", reason="the classifier does not recognize the class")
        for b, pair in pairs.items():  # some way toward a collision or a round trip
            half_trip = pair.both_ways >= SOME and pair.separation >= ALL
            if b in targets or (pair.forward_z >= SIGNIFICANT and (pair.lost >= LARGE_OVERLAP or half_trip)):
                return verdict("suspect", self.labels[b], pair.forward, reason="some images resemble another class")
        misread, toward = float(effect.misread[a].clip(0, 1)), self.labels[drifts.argmax()]
        has_orientation = effect.call.operation.moves and misread >= ALL  # as an arrow or a letter has
        # Copies that are merely unfamiliar can be learnt, and keep their place among the other classes' copies.
        is_misread = misread >= HALF and (effect.unlearnable[a] >= SOME or not effect.keeps_place(a))
        if has_orientation or (is_misread and self.real.confusion[a, a] >= HALF):
            return verdict("suspect", toward, misread, reason="images become misclassified, but match no other class")
        if is_misread:
            return verdict("cannot-tell", toward, reason="most of the original images are misclassified too")

        separations = np.where(np.arange(len(self.labels)) == a, 1, self.real.separations[a])
        if separations.min() < MIN_SEPARATION:
            other = self.real.images.classes[self.labels[separations.argmin()]]
            return verdict("cannot-tell", reason=f"the classifier confuses the class with {other}")
        for b, pair in pairs.items():
            # Between classes that overlap this much already, no collision could pass its test.
            if pair.forward_z >= SIGNIFICANT and pair.separation < _clear_overlap(pair):
                return verdict("cannot-tell", self.labels[b], reason="images shift toward a class that it overlaps")
        return verdict("no-break-found", share=0.0)


def _too_small(images: ImageSet, label: int) -> str:
    """Why the class cannot be judged, or ""."""
    own = np.flatnonzero(images.labels == label)
    if len(own) < MIN_IMAGES:
        return f"only {counted(len(own), 'image')}" if len(own) else "no images"
    has_sources = images.groups is None or len(np.unique(images.groups[own])) >= MIN_GROUPS
    return "" if has_sources else "all its images come from one source"
