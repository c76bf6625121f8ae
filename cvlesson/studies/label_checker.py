"""What a transform does to labels, and the two ways of finding out: counting exactly, or auditing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from cvlesson.checks.label_audit.verdicts import Finding
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Note, Table
from cvlesson.evaluation.engine import Split
from cvlesson.ops.augmentation import Augmentation, Setup, TrueLabels
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.studies.setup_scores import SetupScores


class LabelEffect(NamedTuple):
    """What one transform does to labels."""

    broken: tuple[int, ...]  # classes of which a clear part turns into another
    remap: tuple[tuple[int, int], ...]  # those that turn wholly into another
    suspect: tuple[int, ...] = ()
    unjudged: tuple[int, ...] = ()  # classes that have images, but of which nothing can be said
    in_words: str = ""  # the break
    findings: Sequence[Finding] = ()
    broken_count: int = 0  # where labels are counted
    true_labels: TrueLabels | None = None

    @property
    def is_harmless(self) -> bool:
        return not (self.broken or self.suspect)

    @property
    def is_unknown(self) -> bool:
        return bool(self.findings) and all(finding.verdict == "cannot-tell" for finding in self.findings)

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


class Workspace(NamedTuple):
    """The images that a study of transforms works on."""

    whole: Split
    splits: list[Split]  # that setups are scored on: one, or one for each slice
    notes: Sequence[Note] = ()


class LabelChecker(Protocol):
    def workspace(
        self, images: ImageSet, split: Split, probes: Sequence[Call], train_size: int | None, slices: int
    ) -> Workspace: ...

    def images(self, split: Split, pipeline: Pipeline) -> ImageSet:
        """Those whose labels are checked."""

    def assess(self, images: ImageSet, calls: Sequence[Call], split: Split) -> dict[Call, LabelEffect]: ...

    def choose(self, scores: SetupScores, setups: Sequence[Setup], effects: Effects) -> Setup:
        """What to train with, given these measured setups."""

    def table(self, images: ImageSet, names: Mapping[Call, str], repeats: Sequence[Effects]) -> Table: ...
