"""The default policy: a strong set of transforms, less what harms this data, plus the symmetries that hold.

A frozen probe sees harm well, but not the gain from regularizing, so a transform need not prove that it helps.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.stats import is_worse
from cvlesson.ops.augmentation import NO_SETUP, Augmentation, Setup
from cvlesson.ops.parsing import parse_call
from cvlesson.ops.registry import Call
from cvlesson.selection.label_effects import Effects, LabelEffect, SetupScores
from cvlesson.utils import imaging
from cvlesson.utils.pca import class_means

# A loss of log-likelihood under this is ignored, however sure: near-copies give tiny losses with tinier errors.
LEAST_LOSS = 0.02
# A regularizer gains more in training than a frozen probe shows, so it may cost the probe this much.
# On six real sets, those that keep labels cost up to 0.03, and turns of traffic arrows from 0.08.
TOLERATED_LOSS = 0.04
# Turning gains the probe about 0.03 on TrashNet's photos from above, and under 0.01 on upright photos of flowers.
CLEAR_GAIN = 0.015
RARE_PROBABILITY = 0.1
VARIED_LIGHT = 0.2  # strong changes of tone cost on four sets up to 0.16, and paid on four from 0.25


class Candidate(NamedTuple):
    transform: str
    probability: float
    milder: str | None = None  # tried where the transform itself does harm
    least_gain: float = -inf  # below this it is rare, since it spends training on images that will not come
    tolerated_loss: float = TOLERATED_LOSS


# A probability of 0.5 makes every orientation equally likely. Most photos have a way up, so three must earn theirs.
HFLIP = Candidate("hflip", 0.5)
VFLIP, HALF_TURN, QUARTER_TURN = (
    Candidate(name, 0.5, least_gain=CLEAR_GAIN, tolerated_loss=LEAST_LOSS) for name in ("vflip", "rot180", "rot90")
)
GEOMETRY = (
    Candidate("resized-crop:0.55:1.25:0.15", 0.7, milder="resized-crop:0.9:1.1:0.04"),
    Candidate("rotate:15", 0.3, least_gain=CLEAR_GAIN),
)
MILD_JITTER = "color-jitter:0.1:0.1:0:0"
TONE_IN_EVEN_LIGHT = (Candidate("color-jitter:0.15:0.15:0.15:0.02", 0.8, milder=MILD_JITTER),)
TONE_IN_VARIED_LIGHT = (Candidate("color-jitter:0.4:0.4:0.2:0.02", 0.8, milder=MILD_JITTER), Candidate("retone", 0.5))
ERASING = Candidate("erase:0.2", 0.3, least_gain=-CLEAR_GAIN)


def light_variation(images: ImageSet) -> float:
    """The deviation of the images' brightness from their class's, over the mean brightness."""
    brightness = imaging.means(images.pixels()) - images.value_range.black
    of_class = class_means(brightness, images.labels)
    return float(np.std(brightness - of_class[images.labels]) / max(brightness.mean(), 1e-12))


class PolicyBuilder:
    """Judges the candidate transforms, and then the substitutes for those that fail."""

    def __init__(self, scores: SetupScores, assess: Callable[[Sequence[Call]], Effects]) -> None:
        self._scores, self._assess = scores, assess
        self.effects: dict[Call, LabelEffect] = {}
        self.setups: dict[str, Setup] = {}  # as measured, by transform
        self.left_out: dict[Call, str] = {}  # with the objection: breaks, suspect, unjudged, hurts or upright

    def recommend(self, images: ImageSet) -> Setup:
        tone = TONE_IN_VARIED_LIGHT if light_variation(images) >= VARIED_LIGHT else TONE_IN_EVEN_LIGHT
        others = (*GEOMETRY, *tone, ERASING)
        self._measure([each.transform for each in (HFLIP, VFLIP, QUARTER_TURN, *others)])
        # Two mirrors make a half turn between them.
        half_turn = [HALF_TURN] if self._objection(HFLIP) or self._objection(VFLIP) else []
        milder = [each.milder for each in others if each.milder and self._objection(each)]
        self._measure([*(each.transform for each in half_turn), *milder])

        kept = []
        for candidate in (HFLIP, VFLIP, *half_turn, QUARTER_TURN, *others):
            for name in filter(None, (candidate.transform, candidate.milder)):
                (each,) = self.setups[name].augmentations
                if not (objection := self._objection(candidate._replace(transform=name))):
                    occurs = each.remap or self._scores.gain(self.setups[name]) >= candidate.least_gain
                    kept.append(each._replace(probability=candidate.probability if occurs else RARE_PROBABILITY))
                    break
                self.left_out[each.call] = objection
        return Setup.of(sorted(kept, key=lambda each: not each.remap))  # as a policy runs them

    def _measure(self, names: Sequence[str]) -> None:
        """Together, since the audit's work on the originals is then shared."""
        effects = self._assess([parse_call("transform", name) for name in names])
        self.effects |= effects
        for name, (call, effect) in zip(names, effects.items(), strict=True):
            self.setups[name] = Setup.of([effect.repaired(call) if effect.is_exchange else Augmentation(call)])
        self._scores.measure([self.setups[name] for name in names])

    def _objection(self, candidate: Candidate) -> str:
        """Why not to use it, or "". It is never given to some classes only, since its traces would give them away."""
        setup = self.setups[candidate.transform]
        effect = self.effects[setup.augmentations[0].call]
        if effect.broken and not effect.is_exchange:
            return "breaks"
        if effect.suspect:
            return "suspect"
        # A drift that the audit cannot decide comes and goes with the seed, so the measure of harm decides on it.
        seen = {each.label for each in effect.findings if not each.is_blind}
        if len(seen) < len(set(effect.unjudged) - seen) and candidate.transform != candidate.milder:
            return "unjudged"
        outcomes = self._scores.outcome(setup), self._scores.outcome(NO_SETUP)
        if is_worse(*outcomes, candidate.tolerated_loss, by_likelihood=True):
            return "hurts"
        return "upright" if candidate == QUARTER_TURN and self._objection(VFLIP) and self._objection(HALF_TURN) else ""
