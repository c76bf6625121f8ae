"""The data under study, and how a study is run on it, once or repeatedly."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from cvlesson.data import splitting
from cvlesson.data.decisions import Decisions
from cvlesson.data.groups import Grouping
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split
from cvlesson.data.workers import Spread, distribute
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.outcome import Outcome
from cvlesson.evaluation.resolution import MOST_FITTED, tried_sides
from cvlesson.features.network.model import Model
from cvlesson.ops.registry import Call
from cvlesson.utils.arrays import TRAIN, VALIDATION, Array
from cvlesson.utils.errors import InputError, Note
from cvlesson.utils.quoting import command_line

DEFAULT_SEED = 20260218
MAX_REPEATS = 10_000
_REPEATS_WORTH_PROCESSES = 100
_REBUILT = ("split", "evaluator", "whole_evaluator")  # after unpickling


class Presets(NamedTuple):
    """What each study does when it is not told."""

    shown: str
    compared: tuple[str, ...]
    compare_probes: tuple[str, ...]
    swept: tuple[str, ...]  # none: the automatic search
    sweep_probe: str
    thresholds: Mapping[tuple[Call, ...], tuple[float, ...]]  # candidates, by the steps that they follow
    policy_pipeline: str
    augment_probe: str
    setups: tuple[str, ...]  # none: the standard recipe
    audited: tuple[str, ...]  # none: the setups' own transforms
    train_size: int | None
    slices: int
    copies: int | None  # of a random transform; None: more where images are few
    label_checker: Any = None  # a `LabelChecker`; by default the label audit


@dataclass(frozen=True, eq=False)
class Dataset:
    images: ImageSet  # with their splits and groups
    presets: Presets
    seed: int
    sizes: splitting.Sizes
    balanced: bool
    repeats: int = 1
    notes: tuple[Note, ...] = ()
    model: Model | None = None
    grouping: Grouping | None = None  # how the groups were found; None where none were looked for
    given_splits: Array | None = None  # for `split` alone
    decisions: Decisions | None = None
    undecided: ImageSet | None = None  # with the labels that they came with, and the dropped ones in their splits
    lacks_network: bool = False  # it could not be fetched
    depth: str = "8-bit"
    skipped: Mapping[str, Sequence[str]] = field(default_factory=dict)  # files, by the reason
    options: Mapping[str, Any] = field(default_factory=dict)  # those of the command line that give this data and split
    generate: Callable[[int, Array], ImageSet] | None = None  # fresh images for a seed, already in a random order
    illustrated: bool = False  # whether studies add the pictures that only a page has room for

    def __post_init__(self) -> None:
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError(f"cannot repeat {self.repeats:,} times", f"give --repeats 1 to {MAX_REPEATS:,}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _REBUILT}

    @cached_property
    def split(self) -> Split:
        return Split(self.images, self.seed, self.given_splits)

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.split, self.balanced, self.model, independent=self.generate is not None)

    @cached_property
    def resolution(self) -> tuple[int, dict[int, Outcome]]:
        return tried_sides(self.evaluator)

    @cached_property
    def whole_evaluator(self) -> Evaluator:
        """Trains on the validation images too, for a classifier that makes no choice on them."""
        rows, parts = self.split.rows(TRAIN, VALIDATION), self.split.parts.copy()
        parts[rows] = VALIDATION
        parts[rows[splitting.sample(self.images.take(rows), MOST_FITTED, self.seed)]] = TRAIN
        return replace(self.evaluator, split=self.split.with_parts(parts))

    @property
    def metric(self) -> str:
        return "balanced" if self.balanced else "accuracy"

    @property
    def reviewed(self) -> Array:
        return self.decisions.cells["reviewed"] == "yes" if self.decisions else np.zeros(len(self.images), bool)

    def command(self, name: str, **options: Any) -> str:
        """A command line on the same data and split."""
        return command_line(name, {"index": None, **self.options, **options})

    def repeat(self, number: int) -> Dataset:
        """Fresh images where they can be made, else a fresh split."""
        if not number:
            return self
        if self.generate:
            seed = self.seed + number * len(self.images)  # nearer seeds would share images
            return replace(self, images=self.generate(seed, self.split.parts), seed=seed)
        splits = splitting.split_at(self.images, self.sizes, self.seed + number)
        return replace(self, images=replace(self.images, splits=splits), seed=self.seed + number)

    def typical[Result](self, repeats: Sequence[Result], choice: Callable[[Result], Hashable]) -> Result:
        """Of fresh data sets, one that made the commonest choice. Of fresh splits, the first: see `Study`."""
        choices = list(map(choice, repeats if self.generate else repeats[:1]))
        return repeats[choices.index(Counter(choices).most_common(1)[0][0])]


class Study(Protocol):
    def measure(self, dataset: Dataset) -> Any:
        """The outcomes of one repeat."""

    def conclude(self, dataset: Dataset, repeats: Sequence[Any]) -> Any:
        """Its result. Whatever is saved comes from the first repeat: the others train on its test images."""


def run(dataset: Dataset, studies: Sequence[Study]) -> list[Any]:
    job, numbers = (dataset, studies), range(dataset.repeats)
    if dataset.repeats == 1:
        measured = [_measure(job, 0)]
    else:
        # Generated images are tiny, so their many small calls hold the interpreter's lock.
        forks = dataset.generate is not None and dataset.repeats >= _REPEATS_WORTH_PROCESSES
        local: Spread = "processes" if forks else "serial"
        measured = distribute(_measure, job, numbers, "Repeating", local, travels=dataset.evaluator.travels)
    return [study.conclude(dataset, repeats) for study, *repeats in zip(studies, *measured, strict=True)]


def _measure(job: tuple[Dataset, Sequence[Study]], number: int) -> list[Any]:
    dataset, studies = job
    repeat = dataset.repeat(number)
    return [study.measure(repeat) for study in studies]
