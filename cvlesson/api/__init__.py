"""The Python API. The commands call it, so both give the same numbers."""

from cvlesson.api.answer import Answer
from cvlesson.api.calls import augment, compare, predict, report, search, show
from cvlesson.api.loading import Data, load, load_lesson, read_images
from cvlesson.api.training import NetworkImages
from cvlesson.ops.policy import Policy, load_policy
from cvlesson.ops.recipe import Recipe
from cvlesson.ops.recipe_file import load_recipe
from cvlesson.ops.registry import Param, probe, step, transform
from cvlesson.utils.errors import InputError

__all__ = [
    "Answer",
    "Data",
    "InputError",
    "NetworkImages",
    "Param",
    "Policy",
    "Recipe",
    "augment",
    "compare",
    "load",
    "load_lesson",
    "load_policy",
    "load_recipe",
    "predict",
    "probe",
    "read_images",
    "report",
    "search",
    "show",
    "step",
    "transform",
]
