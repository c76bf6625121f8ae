"""A fitted probe that knows how far to trust itself."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvlesson.utils.arrays import Array, Floats, Images, flat, floats

UNFAMILIAR = 0.99  # from here an image is marked, which about one in a hundred of the training kind are
UNFAMILIAR_CONFIDENCE = 0.5  # at most
SURE = 0.8  # the confidence below which a person should look
_DRIFT = 0.5  # Cohen's medium effect, in the distance to the nearest training image


class Predictions(NamedTuple):
    probabilities: Floats  # N×classes; the largest is the probability that the prediction is right
    unfamiliarity: Array  # from 0 to 1
    distances: Array  # to the nearest training image, in deviations above those of held-out training images


class Batch(NamedTuple):
    accuracy: float  # to expect, and its range
    low: float
    high: float
    has_drifted: bool


class Calibration(NamedTuple):
    """The evidence about a prediction is its log-odds, and the distance to the nearest training image."""

    sharpness: float  # turns scores into log-probabilities
    means: Array  # of the evidence for held-out training images
    deviations: Array
    slopes: Array  # of a logistic regression on the evidence, for being right
    intercept: float
    novelty_deviation: float
    sources: int  # that it was measured on


@dataclass(frozen=True, eq=False)
class Classifier:
    classes: tuple[str, ...]
    features: Callable[[Images], Array] | None  # what the probe makes of the output of the steps, or of a mixture
    scorer: Callable[[Any], Array]
    references: Mapping[str, Floats]  # the features of some training images, for each view
    weights: Mapping[str, float]  # of each view's distance
    calibration: Calibration
    trained_on: Array  # digests

    @property
    def is_stack(self) -> bool:
        """Whether it takes its views one by one, and not side by side."""
        return "" not in self.weights

    def __call__(self, values: Any) -> Predictions:
        from scipy.special import expit, ndtr, softmax

        features = self.features(values) if self.features else values
        known, even = self.calibration, 1 / len(self.classes)
        shares = softmax(known.sharpness * self.scorer(features).astype(np.float64), axis=1)
        evidence = evidence_of(shares, distances(features, self.references, self.weights).min(axis=1))
        unusual = (evidence - known.means) / known.deviations
        unfamiliarity = ndtr((unusual[:, 1] - unusual[:, 0]) / known.novelty_deviation)
        most = np.where(unfamiliarity < UNFAMILIAR, 1, UNFAMILIAR_CONFIDENCE)
        confidence = np.minimum(expit(evidence @ known.slopes + known.intercept), most)
        # Mixing in even shares lowers the largest to the confidence, and keeps the order of the classes.
        kept = ((confidence - even) / (shares.max(axis=1) - even + 1e-9)).clip(0.01, 1)[:, None]
        return Predictions(floats(even + kept * (shares - even)), unfamiliarity, unusual[:, 1])

    def batch(self, predictions: Predictions) -> Batch:
        """The range is for the luck of these images and of the calibration, and reaches lower where they drift."""
        confidence, drift = predictions.probabilities.max(axis=1).astype(float), float(predictions.distances.mean())
        count, sources, accuracy = len(confidence), self.calibration.sources, float(confidence.mean())
        smoothed = (accuracy * sources + 1) / (sources + 2)
        variance = (confidence * (1 - confidence)).sum() / count**2 + smoothed * (1 - smoothed) / sources
        margin = 1.96 * math.sqrt(variance)
        has_drifted = drift > max(_DRIFT, 3 * math.sqrt(1 / count + 1 / sources))
        low = accuracy - margin - (1 - accuracy) * drift * has_drifted
        return Batch(accuracy, max(0.0, low), min(1.0, accuracy + margin), has_drifted)


def evidence_of(shares: Array, nearest: Array) -> Array:
    top = shares.max(axis=1).clip(max=1 - 1e-6)
    return np.stack([np.log(top / (1 - top)), nearest], axis=1)


def as_views(features: Any) -> Mapping[str, Array]:
    return features if isinstance(features, Mapping) else {"": np.nan_to_num(flat(floats(features)), neginf=0)}


def distances(features: Any, references: Mapping[str, Floats], weights: Mapping[str, float]) -> Array:
    """From each image to each reference: the views' squared distances, weighted and added."""
    views, total = as_views(features), np.zeros((), np.float32)
    for kind, weight in weights.items():
        these, those = (np.multiply(rows, weight**0.5, dtype=np.float32) for rows in (views[kind], references[kind]))
        total = total + np.vecdot(these, these)[:, None] + np.vecdot(those, those) - 2 * these @ those.T
    return total
