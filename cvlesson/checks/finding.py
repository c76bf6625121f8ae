"""What a check is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from cvlesson.checks.measurements import Measurements, measure
from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.dataset import Dataset
from cvlesson.features.extractor import extract
from cvlesson.features.handcrafted import COLOUR, HOG
from cvlesson.utils.arrays import UNUSED, Array, Floats, Row


class Finding(NamedTuple):
    """The summary, the gates, the JSON and the page are all views of these."""

    status: Literal["found", "clear", "not checked"]
    values: Mapping[str, Any] = {}  # what its sentences are filled from; a gate shows `value` and `limit`
    rows: Mapping[int, str] = {}  # the flagged ones of `images`, worst first, each with its issue
    tables: Mapping[str, Sequence[Row]] = {}
    gaps: Sequence[str] = ()  # codes for what it could not check
    severity: float = 0.5  # from 0 to 1; the summary lists the worst first
    is_tolerated: bool = False  # found, but too slight to fail a gate
    code: str = ""  # this and the next are filled in by whoever runs the check
    images: ImageSet | None = None


@dataclass(frozen=True)
class Examination:
    """What the checks share. Each part is computed when it is first needed."""

    dataset: Dataset
    with_unused: bool = False
    _shared: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def images(self) -> ImageSet:
        """With their splits as the user trains on them, and without any that the user has set aside."""
        split = self.dataset.split
        images = replace(split.images, splits=split.as_it_lies)
        return images if self.with_unused or split.given is None else images.take(split.given != UNUSED)

    @property
    def splits(self) -> Array:
        assert self.images.splits is not None
        return self.images.splits

    @cached_property
    def reviewed(self) -> Array:
        return np.isin(self.images.indices, self.dataset.images.indices[self.dataset.reviewed])

    @cached_property
    def measured(self) -> Measurements:
        return measure(self.images)

    @cached_property
    def features(self) -> Floats:
        if self.dataset.model:
            return extract(self.dataset.model.best, self.images)
        edges = extract(HOG, self.images)
        if self.images.channels == 1:
            return edges
        return np.hstack([edges, extract(COLOUR, self.images) / 2])  # colour varies about twice as much as HOG

    def shared[Value](self, work: Callable[[Examination], Value]) -> Value:
        """The result of work that several checks need."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]
