"""What the checks of a data set share. Each part is computed when it is first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvlesson.checks.measurements import Measurements, measure
from cvlesson.core.data import TRAIN, UNUSED, Array, Floats, Indices
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Gallery
from cvlesson.features.extractor import extract
from cvlesson.features.handcrafted import COLOUR, HOG
from cvlesson.studies.dataset import Dataset
from cvlesson.studies.thumbnails import thumbnails

PICTURES = 12  # in a strip


@dataclass(frozen=True)
class Examination:
    dataset: Dataset

    @cached_property
    def rows(self) -> Indices:
        """Those of the data set that have a label, and that the source does not mark unused."""
        given, labelled = self.dataset.given_splits, self.dataset.images.labels >= 0
        return np.flatnonzero(labelled if given is None else labelled & (given != UNUSED))

    @cached_property
    def images(self) -> ImageSet:
        return self.dataset.images.take(self.rows)

    @cached_property
    def given_splits(self) -> Array:
        given = self.dataset.given_splits
        return np.full(len(self.rows), TRAIN) if given is None else given[self.rows]

    @cached_property
    def measured(self) -> Measurements:
        return measure(self.images)

    @cached_property
    def features(self) -> Floats:
        return extract(self.dataset.model.best, self.images) if self.dataset.model else self.pixel_features()

    def pixel_features(self) -> Floats:
        edges = extract(HOG, self.images)
        if self.images.channels == 1:
            return edges
        return np.hstack([edges, extract(COLOUR, self.images) / 2])  # colour varies about twice as much as HOG

    def gallery(
        self,
        problem: str,
        title: str,
        strips: Sequence[tuple[str, Sequence[tuple[int, str]]]],
        lit: Callable[[int, int], Array] | None = None,
    ) -> list[Gallery]:
        """One gallery for a page, else none. Each strip has a name, and rows with their captions."""
        if not self.dataset.illustrated or not any(shown for _, shown in strips):
            return []
        drawn = [
            (name, [thumbnails(self.images, [row])[0]._replace(caption=text) for row, text in shown[:PICTURES]])
            for name, shown in strips
        ]
        for _, pictures in drawn if lit else ():
            for place, each in enumerate(pictures):
                assert lit
                faded = np.where(lit(*each.pixels.shape[:2])[..., None], each.pixels, each.pixels // 4 + 96)
                pictures[place] = each._replace(pixels=faded)
        return [Gallery(title, drawn, "What played no part is faded." if lit else "", problem=problem)]
