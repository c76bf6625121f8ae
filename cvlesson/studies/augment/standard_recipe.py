"""A policy made as an expert makes one: a strong recipe, less what harms this data, plus the symmetries that hold.

A frozen probe sees harm well, but not the gain from regularizing, so a transform need not prove that it helps.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cvlesson.core.errors import a_few
from cvlesson.ops.augmentation import Augmentation, Setup
from cvlesson.ops.parsing import parse_call
from cvlesson.ops.registry import Call
from cvlesson.studies.label_checker import LabelEffect
from cvlesson.studies.setup_scores import SetupScores


class Ingredient(NamedTuple):
    transform: str
    probability: float
    milder: str | None = None  # tried where the transform itself does harm


MIRRORS = ("hflip", "vflip")
HALF_TURN, QUARTER_TURN = "rot180", "rot90"
ADDITIONS = ("vflip", HALF_TURN, QUARTER_TURN)  # no part of the usual recipes, since most photos have a way up
SYMMETRY_PROBABILITY = 0.5  # which makes every orientation that they can reach equally likely
RARE_PROBABILITY = 0.1
# In the order that they run. docs/augmentation.md says what else was tried.
REGULARIZERS = (
    Ingredient("resized-crop:0.55:1.25:0.15", 0.8, "resized-crop:0.9:1.1:0.04"),
    Ingredient("color-jitter:0.2:0.2:0.2:0.02", 0.8, "color-jitter:0.1:0.1:0:0"),
    Ingredient("erase:0.2", 0.3),
)

SIGNIFICANT = 2  # standard errors of the merit
# A loss of merit under this is ignored, however sure: near-identical copies give tiny losses with tinier errors.
LEAST_LOSS = 0.02
# A regularizer gains more in training than a frozen probe shows, so it may cost the probe this much.
# On six real sets, those that keep labels cost up to 0.03, and turns of traffic arrows from 0.08.
TOLERATED_LOSS = 0.04
# Turning gains the probe about 0.03 on TrashNet's photos from above, and under 0.01 on upright photos of flowers.
CLEAR_GAIN = 0.015


class LeftOut(NamedTuple):
    transform: str
    reason: str
    instead: str | None = None


class Recommendation(NamedTuple):
    setup: Setup
    left_out: tuple[LeftOut, ...] = ()


class Expert:
    """Judges transforms as they are asked about, each once."""

    def __init__(
        self, scores: SetupScores, assess: Callable[[Sequence[Call]], dict[Call, LabelEffect]], classes: Sequence[str]
    ) -> None:
        self.effects: dict[Call, LabelEffect] = {}
        self.setups: dict[str, Setup] = {}  # as measured, by transform
        self._scores, self._assess, self._classes = scores, assess, classes

    def recommend(self) -> Recommendation:
        self._measure([*MIRRORS, QUARTER_TURN, *(each.transform for each in REGULARIZERS)])
        milder = [each.milder for each in REGULARIZERS if each.milder and self._objection(each.transform)]
        half_turn = [HALF_TURN] if any(map(self._objection, MIRRORS)) else []  # two mirrors make one between them
        self._measure([*half_turn, *milder])

        objections = {name: self._objection(name) for name in (*MIRRORS, *half_turn, QUARTER_TURN)}
        if objections["vflip"] and objections[HALF_TURN]:
            objections[QUARTER_TURN] = objections[QUARTER_TURN] or "the images cannot be turned upside down"

        kept = {name: self._symmetry_probability(name) for name, objection in objections.items() if not objection}
        instead = {}
        for ingredient in REGULARIZERS:
            for name in filter(None, (ingredient.transform, ingredient.milder)):
                objections[name] = self._objection(name, is_mild=name == ingredient.milder)
                if not objections[name]:
                    kept[name], instead[ingredient.transform] = ingredient.probability, name
                    break

        names = sorted(kept, key=lambda name: not self._effect(name).remap)  # as a policy runs them
        return Recommendation(
            Setup.of([self.setups[name].augmentations[0]._replace(probability=kept[name]) for name in names]),
            tuple(LeftOut(name, reason, instead.get(name)) for name, reason in objections.items() if reason),
        )

    def _measure(self, names: Sequence[str]) -> None:
        """Together, since the audit's work on the originals is then shared."""
        fresh = {name: parse_call("transform", name) for name in names if name not in self.setups}
        self.effects |= self._assess(list(fresh.values()))
        for name, call in fresh.items():
            effect = self.effects[call]
            self.setups[name] = Setup.of([effect.repaired(call) if effect.is_exchange else Augmentation(call)])
        self._scores.measure([self.setups[name] for name in fresh])

    def _effect(self, name: str) -> LabelEffect:
        self._measure([name])
        return self.effects[self.setups[name].augmentations[0].call]

    def _symmetry_probability(self, name: str) -> float:
        """An orientation that real images never have keeps labels, but spends training on images that will not come."""
        occurs = self._effect(name).remap or self._scores.merit(self.setups[name]) >= CLEAR_GAIN
        return SYMMETRY_PROBABILITY if occurs or name not in ADDITIONS else RARE_PROBABILITY

    def _objection(self, name: str, is_mild: bool = False) -> str:
        """Why not to use it, or "". It is never given to some classes only, since its traces would give them away."""
        effect = self._effect(name)
        if effect.broken and not effect.is_exchange:
            return effect.in_words
        if effect.suspect:
            return f"may change the label of {a_few([self._classes[label] for label in effect.suspect])}"
        # A drift between overlapping classes comes and goes with the seed, so the measure of harm decides on it.
        seen = {each.label for each in effect.findings if each.verdict != "cannot-tell" or each.becomes is not None}
        if len(seen) < len(set(effect.unjudged) - seen) and not is_mild:
            return "the audit cannot tell whether it keeps labels"
        setup, least = self.setups[name], LEAST_LOSS if name in ADDITIONS else TOLERATED_LOSS
        hurts = -self._scores.merit(setup) > max(least, SIGNIFICANT * self._scores.standard_error(setup))
        return "measured to hurt the validation log-likelihood" if hurts else ""
