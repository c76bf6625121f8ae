"""Several extractors side by side, each scaled to its share of the distance between images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.features.extractor import Extractor, extract
from cvlesson.features.handcrafted import COLOUR, HOG
from cvlesson.features.network.model import Model
from cvlesson.utils.arrays import Floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import allocate
from cvlesson.utils.ridge import SPREAD_ROWS, Scaling, unit_spread

NETWORK = "network"
_HANDCRAFTED = {"hog": HOG, "colour": COLOUR}


class Component(NamedTuple):
    kind: str  # network, hog or colour
    extractor: Extractor
    scaling: Scaling


@dataclass(frozen=True, eq=False)
class Mixture:
    components: tuple[Component, ...]
    model: Model | None = None  # where a component is its network
    side: int = 0  # at which the quick network runs; 0 for the best one

    @staticmethod
    def fit(train: ImageSet, weights: Mapping[str, float], model: Model | None = None, side: int = 0) -> Mixture:
        """Learns only each component's mean and spread."""
        total = sum(weights.values())
        if not total:
            raise InputError("every kind of feature has weight 0", "give one of them a weight above 0")
        sample = train.take(slice(None, None, len(train) // SPREAD_ROWS + 1))
        extractors = {kind: extractor_of(kind, model, side) for kind, weight in weights.items() if weight}
        components = [
            Component(kind, extractor, unit_spread(extract(extractor, sample), weights[kind] / total))
            for kind, extractor in extractors.items()
        ]
        return Mixture(tuple(components), model, side)

    def __call__(self, images: ImageSet) -> Floats:
        ends = np.cumsum([len(component.scaling.mean) for component in self.components])
        features = allocate((len(images), int(ends[-1])), np.float32)
        for component, columns in zip(self.components, np.split(features, ends[:-1], axis=1), strict=True):
            component.scaling(extract(component.extractor, images), out=columns)
        return features

    def __str__(self) -> str:
        names = {NETWORK: self.model and self.model.name, "hog": "HOG"}
        return " + ".join(str(names.get(component.kind, component.kind)) for component in self.components)


def extractor_of(kind: str, model: Model | None, side: int) -> Extractor:
    if kind != NETWORK:
        return _HANDCRAFTED[kind]
    if model is None:
        hint = "name one, as with --model dinov2-small; auto takes none for images under 32 pixels"
        raise InputError("the probe pretrained needs a network, and none is in use", hint)
    return model.quick_at(side) if side else model.best
