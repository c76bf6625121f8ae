"""Reads a saved recipe, of any released format version."""

import json
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from cvlesson.features.mixture import Component, Mixture, extractor_of
from cvlesson.features.network.model import load_model
from cvlesson.ops.apply import Stage
from cvlesson.ops.parsing import parse_call
from cvlesson.ops.recipe import Recipe
from cvlesson.ops.recipe_format import FORMAT, FORMAT_VERSION, STAGE_ARRAYS, decoded
from cvlesson.ops.registry import MAX_SIDE
from cvlesson.utils.arrays import floats
from cvlesson.utils.errors import InputError, check_format
from cvlesson.utils.pca import Projection
from cvlesson.utils.ridge import Scaling
from cvlesson.utils.value_range import ValueRange

MAX_BYTES = 4 << 30


def load_recipe(path: str | PathLike[str], model: str | PathLike[str] | None = None) -> Recipe:
    """Reads a recipe. No code from the file is run.

    Args:
        path: The file, or a folder that `report --save` wrote.
        model: Where the recipe's network is now, if it has one that has moved.

    Example:
        >>> load_recipe("ready").predict("new/1.jpg")
    """
    path = Path(path, "recipe.npz") if Path(path).is_dir() else path
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"it unpacks to over the limit of {MAX_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as stored:
            recipe = _recipe(json.loads(str(stored["header"])), stored, model)
        _try_out(recipe)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "write a recipe with sweep --save") from None
    except InputError as error:
        raise error.within(Path(path).name) from None
    except Exception as error:  # parts that do not fit can fail in any library
        raise InputError(f"{path} is not a recipe, or is damaged", "write one with sweep --save") from error
    recipe.file = str(path)
    return recipe


def _try_out(recipe: Recipe) -> None:
    """Arrays that do not fit together fail here, and not halfway through the user's images."""
    classifier, blank = recipe.classifier, np.zeros((1, *recipe.shape), np.float32)
    values: Any = (recipe if classifier is None else recipe.steps_only).transform(blank, recipe.levels)
    if classifier is None:
        return
    if recipe.mixture:  # a network need not run for this
        views = {kind: own(np.ones((1, len(own.mean)))) for kind, _, own in recipe.mixture.components}
        values = views if classifier.is_stack else np.hstack(list(views.values()))
    found = classifier(values)
    if found.probabilities.shape[1:] != recipe.classes_.shape or not np.isfinite(classifier.batch(found)).all():
        raise ValueError


def _recipe(header: dict[str, Any], stored: Any, model: str | PathLike[str] | None) -> Recipe:
    check_format(header, FORMAT, FORMAT_VERSION)
    height, width, channels = map(int, header["shape"])
    first = levels = ValueRange(*map(float, header["levels"]))
    if max(height, width) > MAX_SIDE or channels not in (1, 3) or not levels.span > 0:
        raise ValueError
    stages = []
    for number, entry in enumerate(header["steps"]):
        call, projection = parse_call("step", entry["step"]), None
        if call.operation.is_fitted:
            keys = [f"{number}.{name}" for name in STAGE_ARRAYS]
            mean, scale, axes = (floats(stored[key]) if key in stored else None for key in keys)
            if mean is None:
                raise ValueError
            projection = Projection(mean, scale, axes, bool(entry["turns_back"]))
        stages.append(Stage(call, levels, projection))
        levels = stages[-1].output_range
    facts = bool(header["eight_bit"]), str(header["probe"]), tuple(map(str, header.get("fitted_on", ())))
    later_facts = bool(header.get("any_size")), bool(header.get("planar_rows"))  # version 1 has neither
    mixture = _mixture(header, stored, model) if header.get("features") else None
    classifier = decoded(header.get("classifier"), stored)
    return Recipe(tuple(stages), (height, width, channels), first, *facts, *later_facts, mixture, classifier)


def _mixture(header: dict[str, Any], stored: Any, place: str | PathLike[str] | None) -> Mixture:
    model, side, named = None, 0, header["model"]
    if named:
        model = load_model(str(named["name"] if place in (None, "auto", "none") else place))
        side = int(named["side"])
        if model.digest != named["digest"]:
            cause = f"it needs the model {named['name']} with digest {named['digest'][:12]}"
            raise InputError(f"{cause}, and {model.name} has {model.digest[:12]}", "give --model the original weights")
    components = []
    for entry in header["features"]:
        kind = entry["kind"]
        scaling = Scaling(floats(stored[f"features.{kind}.mean"]), float(entry["factor"]), bool(entry.get("is_length")))
        components.append(Component(kind, extractor_of(kind, model, side), scaling))
    return Mixture(tuple(components), model, side)
