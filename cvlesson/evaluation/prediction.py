"""What a recipe makes of a batch of new images, beside whatever labels they have."""

from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.outcome import Outcome, Targets
from cvlesson.ops.classifier import SURE, Batch, Predictions
from cvlesson.ops.recipe import Recipe
from cvlesson.utils.arrays import Array, Indices


class Predicted(NamedTuple):
    recipe: Recipe
    images: ImageSet
    predictions: Predictions
    batch: Batch
    to_review: Array
    is_seen: Array  # in training
    truth: Indices  # into the recipe's classes; -1 without a label, or with one that it does not know
    outcome: Outcome | None  # of those with a label, where the ones that it has seen count as leaked

    @staticmethod
    def of(recipe: Recipe, images: ImageSet, reviewed: Array, *, balanced: bool) -> Predicted:
        predictions, classifier = recipe.predictions(recipe.checked(images)), recipe.classifier
        assert classifier
        numbers = {name: number for number, name in enumerate(classifier.classes)}
        truth = np.array([*(numbers.get(name, -1) for name in images.classes), -1])[images.labels]
        is_seen, known = np.isin(images.digests, classifier.trained_on), truth >= 0
        targets = Targets(truth[known], None, balanced, leaked=is_seen[known] if is_seen[known].any() else None)
        outcome = Outcome.of(targets, predictions.probabilities[known]) if known.any() else None
        to_review = (predictions.probabilities.max(axis=1) < SURE) & ~reviewed
        return Predicted(recipe, images, predictions, classifier.batch(predictions), to_review, is_seen, truth, outcome)
