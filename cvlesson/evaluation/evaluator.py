"""The one evaluation loop: fit on train, choose on validation, read test last."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Fold, Split
from cvlesson.data.workers import Spread, distribute
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.evaluation.outcome import Outcome, Targets, pooled
from cvlesson.features.network.model import Model
from cvlesson.ops.augmentation import count_with_copies
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION, Indices
from cvlesson.utils.errors import InputError, counted
from cvlesson.utils.ridge import EXACT_ROWS

ENOUGH_HELD_OUT = 500  # with fewer validation rows than this, choices are cross-validated
# Trials get a thread each between these counts of pixel values: less is not worth one, and more is spread by chunks.
_LEAST_THREADED, _MOST_THREADED = 100_000, 12_000_000

Place = int | Literal["test", "all folds"]  # where a trial is scored; a number is one fold
Task = tuple[Place, Trial]


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Only `test` reads the test images, and it returns predictions, never anything fitted."""

    split: Split
    balanced: bool = False
    model: Model | None = None
    independent: bool = False  # whether repeats have images of their own
    folds: tuple[Fold, ...] = ()  # where choices are made, when not simply on validation
    _fitters: dict[Place, tuple[Fitter, ImageSet]] = field(default_factory=dict, init=False)
    _outcomes: dict[Task, Outcome] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self.split, self.balanced, self.model, self.independent, self.folds)

    @cached_property
    def fitter(self) -> Fitter:
        """Of all training images."""
        return Fitter(self.split.part(TRAIN), self.split.seed, self.balanced, self.model)

    @property
    def travels(self) -> bool:
        """Whether its trials can run on a cluster: they need neither files nor the feature cache."""
        return self.split.images.store.is_in_memory and self.model is None

    @property
    def choosing(self) -> tuple[Fold, ...]:
        return self.folds or (self.split.validation_fold,)

    def validate(self, trials: Sequence[Trial]) -> list[Outcome]:
        """Outcomes to choose by. They leave out any rare class, whose few images would decide by luck."""
        folds = range(len(self.choosing))
        plans: list[Sequence[Place]] = [["all folds"] if self._has_shortcut(trial) else folds for trial in trials]
        tasks = [(place, trial) for trial, plan in zip(trials, plans, strict=True) for place in plan]
        outcomes = iter(self._run(tasks, "Validating"))
        return [pooled([next(outcomes) for _ in plan]).comparable for plan in plans]

    def test(self, trials: Sequence[Trial]) -> list[Outcome]:
        return self._run([("test", trial) for trial in trials], "Testing")

    def within(self, fitted: int, scored: int, cross_validated: int) -> Evaluator:
        """The same split, choosing on stratified samples of at most these sizes.

        Where validation alone is scarce, it cross-validates on a sample of train and validation, if that size is not 0.
        """
        train, held = self.choosing[0]
        if cross_validated and len(held) < ENOUGH_HELD_OUT:
            pool = self._sample(self.split.rows(TRAIN, VALIDATION), cross_validated)
            return replace(self, folds=self.split.cross_validation(pool))
        return replace(self, folds=((self._sample(train, fitted), self._sample(held, scored)),))

    def slices(self, size: int, count: int, shuffle: bool) -> list[Evaluator]:
        """The same split, trained on each of `count` disjoint slices of its training rows.

        Where there are no validation images, the training rows left over stand in.
        """
        train = self.split.rows(TRAIN)
        if size * count > len(train):
            cause = f"{counted(count, 'slice')} of {size:,} need {size * count:,} training images, of {len(train):,}"
            raise InputError(cause, "give --split more training images, or augment a lower --train-size or --slices")
        if shuffle:
            train = train[splitting.shuffled(self.split.images.take(train), self.split.seed)]
        others = self.split.parts.copy()
        others[train] = UNUSED
        if not (self.split.parts == VALIDATION).any():
            others[train[size * count :]] = VALIDATION
        found = []
        for chosen in train[: size * count].reshape(count, size):
            splits = others.copy()
            splits[chosen] = TRAIN
            found.append(replace(self, split=self.split.with_parts(splits), folds=()))
        return found

    def _sample(self, rows: Indices, most: int) -> Indices:
        return rows[splitting.sample(self.split.images.take(rows), most, self.split.seed)]

    def _has_shortcut(self, trial: Trial) -> bool:
        """Whether one factorization gives every fold. Fitted steps need a fit for each."""
        refits = trial.pipeline.learns and not trial.pipeline.fitted
        if len(self.choosing) == 1 or refits or not trial.probe.operation.is_ridge:
            return False
        return count_with_copies(self._fitter_at("all folds")[1], trial.setup, trial.copies) <= EXACT_ROWS

    def _fitter_at(self, place: Place) -> tuple[Fitter, ImageSet]:
        """What is fitted there, and the images that it is scored on."""
        if place not in self._fitters:
            if place == "test":
                train, held = self.split.rows(TRAIN), self.split.rows(TEST)
            elif place == "all folds":
                train = held = np.concatenate([rows for _, rows in self.choosing])
            else:
                train, held = self.choosing[place]
            fitter = self.fitter
            if not np.array_equal(train, self.split.rows(TRAIN)):
                fitter = Fitter(self.split.images.take(train), self.split.seed, self.balanced, self.model)
            self._fitters.setdefault(place, (fitter, fitter.train if held is train else self.split.images.take(held)))
        return self._fitters[place]

    def _run(self, tasks: Sequence[Task], title: str) -> list[Outcome]:
        if fresh := [task for task in dict.fromkeys(tasks) if task not in self._outcomes]:
            outcomes = distribute(Evaluator._outcome, self, fresh, title, self._spread(fresh), travels=self.travels)
            self._outcomes.update(zip(fresh, outcomes, strict=True))
        return [self._outcomes[task] for task in tasks]

    def _spread(self, tasks: Sequence[Task]) -> Spread:
        fitters = [self._fitter_at(place) for place in {place for place, _ in tasks}]
        rows = max(len(fitter.train) + len(held) for fitter, held in fitters)
        probes = [trial.probe.operation for _, trial in tasks]
        if any(probe.takes_originals for probe in probes):  # their extractors use all cores
            return "serial"
        width, height = self.split.images.working_size
        is_medium = _LEAST_THREADED <= rows * width * height * self.split.images.channels < _MOST_THREADED
        return "threads" if is_medium or (rows <= EXACT_ROWS and any(p.is_ridge for p in probes)) else "serial"

    def _outcome(self, task: Task) -> Outcome:
        place, trial = task
        fitter, held = self._fitter_at(place)
        for other, _ in list(self._fitters.values()):
            if other is not fitter:
                other.forget()
        if place == "all folds":
            scores = fitter.scores_in_folds(trial, splitting.in_order([len(rows) for _, rows in self.choosing]))
        else:
            scores = fitter.scores(trial, held)
        fitted, scored = (len(fitter.train), len(held)) if place == "test" else map(len, self.choosing[0])
        leaked = self.split.leaked if place == "test" and self.split.leaked.any() else None
        targets = Targets(held.labels, held.groups, self.balanced, 0.0 if self.independent else scored / fitted, leaked)
        return Outcome.of(targets, scores)
