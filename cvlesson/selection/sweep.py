"""The two studies of representations: comparing them on test, and letting validation choose one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from cvlesson.data.split import Fold
from cvlesson.evaluation import stats
from cvlesson.evaluation.calibration import calibrated
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.outcome import Outcome
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.ops.registry import Call
from cvlesson.selection.advice import InputAdvice, LearningCurve, input_advice, learning_curve
from cvlesson.selection.search import Scored, candidates, first_best, search, tuned, validated
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION

Place = tuple[str, str, int]  # a candidate across repeats: its steps, its probe, and which of its values


class Comparison(NamedTuple):
    """Representations and probes by the text that named them; where a text lists several, validation picks one."""

    representations: Mapping[str, Sequence[Pipeline]]
    probes: Mapping[str, Sequence[Call]]
    tested: Mapping[tuple[str, str], Sequence[Scored]] = {}  # once concluded: each cell in every repeat

    @property
    def headline(self) -> list[Outcome]:
        cells = [[each.outcome for each in cell] for cell in self.tested.values()]
        return max(cells, key=lambda outcomes: sum((each.clean or each).score for each in outcomes))

    def measure(self, dataset: Dataset) -> list[Scored]:
        trials = [tuned(dataset, *cell) for cell in product(self.representations.values(), self.probes.values())]
        return list(map(Scored, trials, dataset.evaluator.test(trials)))

    def conclude(self, dataset: Dataset, repeats: Sequence[list[Scored]]) -> Comparison:
        cells = zip(product(self.representations, self.probes), zip(*repeats, strict=True), strict=True)
        return self._replace(tested=dict(cells))


class Swept(NamedTuple):
    scored: dict[Place, Scored]
    chosen: Place
    test: Outcome
    baseline: Scored | None  # after a search, something simpler than the winner, on test
    folds: tuple[Fold, ...]


@dataclass(frozen=True, eq=False)
class Choice:
    study: Sweep
    repeats: Sequence[Swept]
    shown: Swept
    fitter: Fitter
    curve: LearningCurve | None = None
    advice: InputAdvice | None = None

    @property
    def trial(self) -> Trial:
        return self.shown.scored[self.shown.chosen].trial

    @property
    def headline(self) -> list[Outcome]:
        return [repeat.test for repeat in self.repeats]

    @cached_property
    def calibrated(self) -> tuple[Recipe, float]:
        """The very classifier that was scored, and what new sources may cost it."""
        classifier, loss = calibrated(self.fitter, self.trial)
        return replace(self.fitter.scored_recipe(self.trial), classifier=classifier), loss

    def without_decisions(self, dataset: Dataset) -> Outcome:
        """Of the same kind of classifier, trained on the images as they came, on the same test images and labels."""
        split, old = dataset.split, dataset.undecided
        assert old and old.splits is not None
        rows, trained = np.arange(len(old)), old.is_in(self.fitter.train)
        last = VALIDATION if trained[split.rows(VALIDATION)].any() else TRAIN
        dropped = (split.parts == UNUSED) & (old.splits <= last) & ~split.shares_group(rows, split.rows(TEST))
        train = replace(old, value_range=dataset.images.value_range).take((trained | dropped) & (old.labels >= 0))
        if len(np.unique(train.labels)) < 2:  # the decisions gave the first labels
            return self.headline[0]._replace(predicted=np.full(len(split.rows(TEST)), -1))
        scores = Fitter(train, dataset.seed, dataset.balanced, dataset.model).scores(self.trial, split.part(TEST))
        return self.headline[0]._replace(predicted=scores.argmax(axis=1))


class Sweep(NamedTuple):
    pipelines: Sequence[Pipeline]  # none: the automatic search
    probes: Sequence[Call]  # none: the search picks the probe too

    def measure(self, dataset: Dataset) -> Swept:
        if self.pipelines:
            scored = validated(dataset.evaluator, candidates(dataset, self.pipelines, self.probes))
            winner, baseline, folds = first_best(scored), None, dataset.evaluator.choosing
        else:
            scored, winner, baseline, folds = search(dataset, self.probes)
        tests = self._evaluator(dataset).test([winner.trial, baseline] if baseline else [winner.trial])
        places: dict[Place, Scored] = {}
        for each in scored:
            name = (each.trial.pipeline.text, each.trial.probe_name)
            places[(*name, sum(place[:2] == name for place in places))] = each
        chosen = next(place for place, each in places.items() if each is winner)
        return Swept(places, chosen, tests[0], Scored(baseline, tests[1]) if baseline else None, folds)

    def conclude(self, dataset: Dataset, repeats: Sequence[Swept]) -> Choice:
        shown = dataset.typical(repeats, lambda repeat: repeat.chosen)
        choice = Choice(self, repeats, shown, self._evaluator(dataset).fitter)
        if self.pipelines or not stats.beats_chance(choice.headline):
            return choice
        advice = input_advice(dataset) if dataset.model and not self.probes else None
        return replace(choice, curve=learning_curve(choice.fitter, choice.trial), advice=advice)

    def _evaluator(self, dataset: Dataset) -> Evaluator:
        """That fits the winner. The stack learns from the validation images too, and again when given as a recipe."""
        is_whole = dataset.model is not None and not (self.pipelines or self.probes)
        if len(self.pipelines) == 1 and (saved := self.pipelines[0].fitted) and saved.classifier:
            is_whole = bool(np.isin(dataset.split.part(VALIDATION).digests, saved.classifier.trained_on).all())
        return dataset.whole_evaluator if is_whole else dataset.evaluator
