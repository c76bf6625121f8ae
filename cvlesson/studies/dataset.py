"""The data under study, and how a study is run on it, once or repeatedly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from cvlesson.checks.grouping.grouper import Grouping
from cvlesson.core.data import Array, Size
from cvlesson.core.errors import InputError
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import GateResult, Note, Problem, Section
from cvlesson.core.shell import command_line
from cvlesson.core.workers import distribute
from cvlesson.evaluation import splitting
from cvlesson.evaluation.engine import Split
from cvlesson.evaluation.outcome import Outcome
from cvlesson.features.network.model import Model
from cvlesson.ops.policy import Fit, Policy
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.ops.registry import Call
from cvlesson.studies.label_checker import LabelChecker

DEFAULT_SEED = 20260218
MAX_REPEATS = 10_000
_REPEATS_WORTH_PROCESSES = 100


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
    label_checker: LabelChecker | None = None  # None: the label audit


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
    given_splits: Array | None = None  # the source's own, also where repeats or a missing test set it aside
    depth: str = "8-bit"
    skipped: Mapping[str, Sequence[str]] = field(default_factory=dict)  # files, by the reason
    options: Mapping[str, Any] = field(default_factory=dict)  # those of the command line that give this data and split
    generate: Callable[[int, Array], ImageSet] | None = None  # fresh images for a seed, already in a random order
    illustrated: bool = False  # whether studies add the pictures that only a page has room for

    def __post_init__(self) -> None:
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError(f"cannot repeat {self.repeats:,} times", f"give --repeats 1 to {MAX_REPEATS:,}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "split"}

    @property
    def splits(self) -> Array:
        assert self.images.splits is not None
        return self.images.splits

    @cached_property
    def split(self) -> Split:
        return Split(self.images, self.splits, self.seed, self.balanced, self.model, self.generate is not None)

    @property
    def metric(self) -> str:
        return "balanced" if self.balanced else "accuracy"

    def command(self, name: str, **options: Any) -> str:
        """A command line on the same data and split."""
        return command_line(name, {"index": None, **self.options, **options})

    def repeat(self, number: int) -> Dataset:
        """Fresh images where they can be made, else a fresh split."""
        if not number:
            return self
        if self.generate:
            seed = self.seed + number * len(self.images)  # nearer seeds would share images
            return replace(self, images=self.generate(seed, self.splits), seed=seed)
        splits = splitting.split_at(self.images, self.sizes, self.seed + number)
        return replace(self, images=replace(self.images, splits=splits), seed=self.seed + number)


class InputAdvice(NamedTuple):
    """How to bring the images to a network's input."""

    size: Size
    fit: Fit


class Findings(NamedTuple):
    section: Section
    summary: Sequence[str] = ()
    notes: Sequence[Note] = ()
    headline: Sequence[Outcome] = ()  # the test outcome that gates judge, for each repeat
    recipe: Recipe | None = None
    policy: Policy | None = None
    policy_pipeline: Pipeline | None = None  # what the policy was chosen with
    problems: Sequence[Problem] = ()
    unchecked: Sequence[str] = ()
    gates: Sequence[GateResult] = ()  # what --fail-on would find; only those that were asked for count
    issues: Mapping[int, str] = {}  # by row, for the saved split
    input: InputAdvice | None = None
    related: Sequence[Any] = ()  # further findings of the same study, which belong in other sections


class Study(Protocol):
    def measure(self, dataset: Dataset) -> Any:
        """The outcomes of one repeat."""

    def present(self, dataset: Dataset, repeats: Sequence[Any]) -> Findings: ...


def run(dataset: Dataset, studies: Sequence[Study]) -> list[Findings]:
    if dataset.repeats == 1:
        measured = [_measure((dataset, studies), 0)]
    else:
        # Generated images are tiny, so their many small calls hold the interpreter's lock.
        forks = dataset.generate is not None and dataset.repeats >= _REPEATS_WORTH_PROCESSES
        numbers, travels = range(dataset.repeats), dataset.split.travels
        measured = distribute(
            _measure, (dataset, studies), numbers, "Repeating", "processes" if forks else "serial", travels=travels
        )
    presented = [study.present(dataset, repeats) for study, *repeats in zip(studies, *measured, strict=True)]
    return [each for found in presented for each in (found, *found.related)]


def _measure(job: tuple[Dataset, Sequence[Study]], number: int) -> list[Any]:
    dataset, studies = job
    repeat = dataset.repeat(number)
    return [study.measure(repeat) for study in studies]
