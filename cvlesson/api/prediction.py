"""The call that classifies new images."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from cvlesson.api.answer import Answer, titled
from cvlesson.api.calls import Settings, gates_of
from cvlesson.api.loading import Data, Location, Metric, load_unlabelled, working
from cvlesson.checks.finding import Finding
from cvlesson.evaluation.outcome import Predicted
from cvlesson.ops.recipe import Recipe
from cvlesson.ops.recipe_file import load_recipe
from cvlesson.reporting.checks import part_of
from cvlesson.reporting.compose import compose
from cvlesson.reporting.gates import with_gates
from cvlesson.reporting.predictions import predictions_part
from cvlesson.utils.arrays import TEST, UNUSED, as_batch
from cvlesson.utils.errors import InputError


def predict(
    recipe: Recipe | Location, data: Any, *, metric: Metric | None = None, **settings: Unpack[Settings]
) -> Answer:
    """Classes for new images, and which of them to look at, as `cvlesson predict` gives.

    Args:
        recipe: A recipe, its file, or the folder that `report --save` wrote.
        data: A path as `--data` takes it, images, a list of their files, or `Data`. Any labels are scored.
        metric: Of that score; by default accuracy.

    Example:
        >>> predict("ready", "new/").tables["predictions"]
    """
    recipe, gates = recipe if isinstance(recipe, Recipe) else load_recipe(recipe), gates_of("predict", settings)
    classes = tuple(recipe.classes_.tolist())
    data = as_batch(data) if getattr(data, "ndim", 0) == 3 else data  # one colour image is no batch of thin ones
    data = data if isinstance(data, Data) else load_unlabelled(data, skip_unreadable=True)
    dataset, given = data.dataset, data.dataset.split.given
    wanted = dataset.split.parts == TEST if data.is_lesson else np.ones(len(dataset.images), bool)
    wanted &= dataset.decisions.parts != UNUSED if dataset.decisions and given is not None else True
    if not wanted.any():
        raise InputError("the decisions drop every image", "give other images")
    images = dataset.images.take(wanted)
    with working(data.cache, settings.get("jobs"), settings.get("cluster")):
        found = Predicted.of(recipe, images, dataset.reviewed[wanted], balanced=metric == "balanced")

    # The gates see the labelled images as a test set.
    scored = replace(images, labels=found.truth, classes=classes, splits=np.where(found.truth < 0, UNUSED, TEST))
    tested = replace(
        dataset, images=scored, balanced=metric == "balanced", model=recipe.mixture and recipe.mixture.model
    )
    headline = [found.outcome] if found.outcome else []
    if gates.judge_the_score and not headline:
        raise InputError("the images have no labels, so no gate can judge a score", "label them, or drop the gate")
    gates.check(tested)
    seen = Finding("found" if found.is_seen.any() else "clear", {"count": int(found.is_seen.sum())}, code="trained-on")
    verdicts = gates.judge(tested, [seen], headline)
    parts = [predictions_part(dataset, found), part_of(seen, illustrated=False, in_passing=True)]
    options = {"index": recipe.file or "RECIPE", "metric": metric, "skip_unreadable": None}
    whole = titled(compose("predict", dataset, parts), tested, options, "predictions", headline)
    return Answer(with_gates(whole, verdicts), data, [seen], verdicts, predicted=found)
