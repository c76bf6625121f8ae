"""A recipe as a JSON header and plain arrays. Nothing is pickled, and reading makes only the types listed here."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import numpy as np

from cvlesson.features.patches import PatchFeatures
from cvlesson.ops.classifier import Calibration, Classifier
from cvlesson.ops.probes import LazyLearner, Reaches
from cvlesson.ops.registry import Call
from cvlesson.ops.stack import Stack
from cvlesson.utils.arrays import Array, Examples, Size
from cvlesson.utils.errors import InputError
from cvlesson.utils.ridge import Regression, Scaling
from cvlesson.utils.value_range import ValueRange
from cvlesson.utils.version import VERSION

FORMAT, FORMAT_VERSION = "cvlesson-recipe", 3
STAGE_ARRAYS = ("mean", "scale", "axes")
# A stored name and its fields are part of the format.
_FITS = (Classifier, Calibration, Stack, Regression, LazyLearner, Scaling, PatchFeatures, Reaches)
_KINDS: tuple[type, ...] = (*_FITS, Examples, Call, Size, ValueRange)
_TYPES = {kind.__name__: kind for kind in _KINDS}


def stored_arrays(recipe: Any) -> dict[str, Any]:
    header: dict[str, Any] = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": VERSION, "steps": []}
    for name in ("shape", "levels", "eight_bit", "probe", "fitted_on", "any_size", "planar_rows"):
        header[name] = getattr(recipe, name)
    arrays: dict[str, Any] = {}
    for number, stage in enumerate(recipe.stages):
        call, projection = stage.call, stage.projection
        header["steps"].append({"step": str(call.pinned), "turns_back": bool(projection and projection.turns_back)})
        learned = {f"{number}.{name}": getattr(projection, name, None) for name in STAGE_ARRAYS}
        arrays |= {name: array for name, array in learned.items() if array is not None}
    if mixture := recipe.mixture:
        model = mixture.model
        header["model"] = model and {"name": model.name, "digest": model.digest, "side": mixture.side}
        header["features"] = [
            {"kind": kind, "factor": own.factor, "is_length": own.is_length} for kind, _, own in mixture.components
        ]
        arrays |= {f"features.{kind}.mean": own.mean for kind, _, own in mixture.components}
    header["classifier"] = _encoded(recipe.classifier, arrays)
    return {"header": json.dumps(header), **arrays}


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):  # named by its content, so that one in two places is stored once
        name = f"classifier.{sha256(f'{value.dtype}{value.shape}'.encode() + value.tobytes()).hexdigest()[:16]}"
        arrays[name] = value
        return {"array": name}
    if type(value) in _KINDS:
        fields = {name: _encoded(getattr(value, name), arrays) for name in value.__match_args__}
        return {"type": type(value).__name__, "fields": fields}
    if isinstance(value, Mapping):
        return {"fields": {name: _encoded(each, arrays) for name, each in value.items()}}
    if callable(value):
        raise InputError(f"the function {value.__name__} cannot be stored in a recipe", "save recipe.steps_only")
    return [_encoded(each, arrays) for each in value] if isinstance(value, tuple) else value


def decoded(stored: Any, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(stored, dict):
        return tuple(decoded(each, arrays) for each in stored) if isinstance(stored, list) else stored
    if "array" in stored:
        return arrays[stored["array"]]
    fields = {name: decoded(each, arrays) for name, each in stored["fields"].items()}
    return _TYPES[stored["type"]](**fields) if "type" in stored else fields
