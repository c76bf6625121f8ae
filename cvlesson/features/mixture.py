"""Several views of an image: side by side, each scaled to its share of the distance, or one at a time."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet, stacked
from cvlesson.features.extractor import Extractor, extract
from cvlesson.features.handcrafted import COLOUR, HOG, STROKES
from cvlesson.features.network.model import Model
from cvlesson.utils.arrays import Floats, Indices, floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import allocate
from cvlesson.utils.ridge import SPREAD_ROWS, Scaling, unit_spread

NETWORK = "network"
HANDCRAFTED = {"hog": HOG, "strokes": STROKES, "colour": COLOUR}
_VIEW_LENGTH = 0.5  # of a stack's centred vectors; choosing it for each view by held-out loss scored no better
_KEPT_ROWS = 4096


class Component(NamedTuple):
    kind: str  # network, a handcrafted kind, or one of the model's views
    extractor: Extractor
    scaling: Scaling


@dataclass(frozen=True, eq=False)
class Mixture:
    components: tuple[Component, ...]
    model: Model | None = None  # where a component is its network
    side: int = 0  # for the kind `network`, at which the quick one runs in place of the best; else of the larger pass

    @staticmethod
    def fit(train: ImageSet, weights: Mapping[str, float], model: Model | None = None, side: int = 0) -> Mixture:
        """Learns only each component's mean and spread."""
        total = sum(weights.values())
        if not total:
            raise InputError("every kind of feature has weight 0", "give one of them a weight above 0")
        sample = train.take(slice(None, None, len(train) // SPREAD_ROWS + 1))
        views = {kind: extractor_of(kind, model, side) for kind, weight in weights.items() if weight}
        scalings = (unit_spread(extract(view, sample), distance=weights[kind] / total) for kind, view in views.items())
        return Mixture(tuple(map(Component, views, views.values(), scalings)), model, side)

    @staticmethod
    def of_views(train: ImageSet, model: Model | None, *, size: int) -> Mixture:
        """Every view, for a stack to weigh."""
        sample = train.take(slice(None, None, len(train) // SPREAD_ROWS + 1))
        views = {**(model.views(size) if model else {}), **HANDCRAFTED}
        means = (floats(extract(view, sample).mean(axis=0, dtype=np.float64)) for view in views.values())
        scalings = (Scaling(mean, _VIEW_LENGTH, is_length=True) for mean in means)
        return Mixture(tuple(map(Component, views, views.values(), scalings)), model, size)

    def only(self, kinds: Collection[str]) -> Mixture:
        components = tuple(each for each in self.components if each.kind in kinds)
        return Mixture(components, self.model if set(kinds) - set(HANDCRAFTED) else None, self.side)

    def features(self, *sets: ImageSet) -> Floats | Views:
        """As its probe takes them."""
        return Views(self, *sets) if self.components[0].scaling.is_length else stacked(list(map(self, sets)))

    def __call__(self, images: ImageSet) -> Floats:
        ends = np.cumsum([len(component.scaling.mean) for component in self.components])
        features = allocate((len(images), int(ends[-1])), np.float32)
        for component, columns in zip(self.components, np.split(features, ends[:-1], axis=1), strict=True):
            component.scaling(extract(component.extractor, images), out=columns)
        return features

    def __str__(self) -> str:
        names = {NETWORK: self.model and self.model.name, "hog": "HOG"}
        return " + ".join(str(names.get(component.kind, component.kind)) for component in self.components)


class Views(Mapping[str, Floats]):
    """A mixture's features of some sets of images, in turn. Each view is extracted only when it is asked for."""

    def __init__(self, mixture: Mixture, *sets: ImageSet) -> None:
        self.mixture, self.sets, self._kept = mixture, sets, dict[str, Floats]()
        self.are_few = sum(map(len, sets)) <= _KEPT_ROWS

    def __getitem__(self, kind: str) -> Floats:
        if kind in self._kept:
            return self._kept[kind]
        _, extractor, scaling = next(each for each in self.mixture.components if each.kind == kind)
        features = stacked([extract(extractor, images) for images in self.sets])
        scaling(features, out=features)
        return self._kept.setdefault(kind, features) if self.are_few else features

    def __iter__(self) -> Iterator[str]:
        return (each.kind for each in self.mixture.components)

    def __len__(self) -> int:
        return len(self.mixture.components)

    def only(self, kinds: Collection[str]) -> Views:
        fewer = Views(self.mixture.only(kinds), *self.sets)
        fewer._kept = self._kept
        return fewer


def feature_rows(features: Any, rows: Indices) -> Any:
    """These ascending rows of an array of features, or of each view."""
    if isinstance(features, Views) and not features.are_few:
        starts = np.cumsum([0, *map(len, features.sets)])
        own = (rows[(start <= rows) & (rows < stop)] - start for start, stop in pairwise(starts))
        features = Views(features.mixture, *filter(len, map(ImageSet.take, features.sets, own)))
        return dict(features) if features.are_few else features
    return {kind: view[rows] for kind, view in features.items()} if isinstance(features, Mapping) else features[rows]


def extractor_of(kind: str, model: Model | None, side: int) -> Extractor:
    if kind in HANDCRAFTED:
        return HANDCRAFTED[kind]
    if model is None:
        hint = "name one, as with --model dinov2-small; auto takes none for images under 32 pixels"
        raise InputError("the probe pretrained needs a network, and none is in use", hint)
    if kind != NETWORK:
        return model.views(side)[kind]
    return model.quick_at(side) if side else model.best
