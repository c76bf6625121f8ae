"""A pipeline of steps, and a recipe: those steps fitted, and ready for new images."""

import json
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import blake2b
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cvlesson.data.image_set import ANY_SIDE, Edit, ImageSet, stacked
from cvlesson.features.mixture import Mixture
from cvlesson.ops.apply import Stage
from cvlesson.ops.estimator import FrozenTransformer
from cvlesson.ops.registry import Call
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array, Images, Size, as_batch, flat, floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.value_range import BYTE, STANDARD, WORD, ValueRange, range_of
from cvlesson.utils.version import VERSION

FORMAT, FORMAT_VERSION = "cvlesson-recipe", 2
STAGE_ARRAYS = ("mean", "scale", "axes")

Given = ArrayLike | Sequence[ArrayLike]


class Pipeline(NamedTuple):
    text: str  # as the user spelled it
    calls: tuple[Call, ...]
    fitted: Recipe | None = None  # a saved fit of these calls, to use as it is

    @staticmethod
    def of(calls: Sequence[Call]) -> Pipeline:
        return Pipeline(",".join(map(str, calls)) or "raw", tuple(calls))

    @property
    def leading_resize(self) -> Call | None:
        return self.calls[0] if self.calls and self.calls[0].operation.resizes else None

    @property
    def flattens(self) -> bool:
        return any(call.operation.flattens for call in self.calls)

    @property
    def learns(self) -> bool:
        return any(call.operation.is_fitted for call in self.calls)

    def with_one_shape(self, default: Size | None) -> Pipeline:
        """Where the steps give large or mixed images no one size, with a letterbox as late as it can come."""
        if default is None or self.fitted:
            return self
        operations = [call.operation for call in self.calls]
        place = next((n for n, each in enumerate(operations) if each.is_fitted or each.flattens), len(operations))
        if any(operation.resizes for operation in operations[:place]):
            return self
        return Pipeline.of([*self.calls[:place], Call("step", "letterbox", (default,)), *self.calls[place:]])


@dataclass(eq=False)  # not frozen, since scikit-learn sets attributes on the steps of a pipeline
class Recipe(FrozenTransformer):
    """Fitted steps, and the form of image that they were fitted on. Also a frozen scikit-learn transformer."""

    stages: tuple[Stage, ...]
    shape: tuple[int, ...]  # height and width at the first resize, or else of the input; and the input's channels
    levels: ValueRange
    eight_bit: bool  # whether the type of the source's pixels, and not their values, gave `levels`
    probe: str = ""  # what it was chosen with
    fitted_on: tuple[str, ...] = ()  # hashes of some training images, where a step learned from them
    any_size: bool = False  # whether the first steps run on the originals, before any resize
    planar_rows: bool = False  # whether a flat row holds one channel after another
    mixture: Mixture | None = None  # the features that follow the steps, where the probe extracts them
    flattens: bool = False
    file: str | None = None  # that it was read from

    def __str__(self) -> str:
        return self.pipeline.text

    def __repr__(self) -> str:
        return f"Recipe({self}, then {self.mixture})" if self.mixture else f"Recipe({self})"

    @cached_property
    def steps_only(self) -> Recipe:
        """The same recipe, stopping before any features are extracted."""
        return replace(self, mixture=None) if self.mixture else self

    def on_originals(self, count: int) -> Recipe:
        """Its first steps alone, which leave the images their own sizes unless one of them is a resize."""
        stages = self.stages[:count]
        return replace(self, stages=stages, any_size=not (stages and stages[0].call.operation.resizes))

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline.of([stage.call for stage in self.stages])._replace(fitted=self)

    @property
    def resize(self) -> Call | None:
        """What new images go through before anything else."""
        if self.any_size:
            return None
        return self.pipeline.leading_resize or Call("step", "letterbox", (Size(self.shape[1], self.shape[0]),))

    @property
    def output_range(self) -> ValueRange:
        if self.mixture:
            return STANDARD
        return self.stages[-1].output_range if self.stages else self.levels

    def transform(self, images: Given, levels: tuple[float, float] | None = None) -> Images:
        """Applies every step, and extracts the features if it has any.

        Args:
            images: N×H×W[×C], N×C×H×W, or a list of images of any sizes. Flat rows give flat rows.
            levels: The values of black and white, where the images' type does not tell them.

        Example:
            >>> load_recipe("recipe.npz").transform(photos).shape
        """
        is_mixed = isinstance(images, list | tuple) and len({np.shape(image) for image in images}) > 1
        batches = [np.asarray(one)[None] for one in images] if is_mixed else [np.asarray(images)]  # type: ignore[union-attr]
        values = stacked([self.lazily(self._as_set(batch, levels)).pixels() for batch in batches])
        is_flat = self.flattens or self.mixture or batches[0].ndim == 2
        return self._as_output(flat(values)) if is_flat else values

    def lazily(self, images: ImageSet) -> ImageSet:
        """The one way through a recipe: value range, size, channels, steps and features.

        Steps run as the images are read. Features are extracted at once, so that they come from the cache.
        """
        self._check_depth(images)
        if images.value_range != self.levels:
            to_levels = partial(_to_levels, self.levels, BYTE if images.value_range == BYTE else None)
            images = images.edited(Edit("levels", to_levels, ANY_SIDE, False), self.levels)
        stages = list(self.stages)
        if self.resize and self.pipeline.leading_resize:
            images = stages.pop(0).lazily(images)
        elif self.resize and (images.shapes != self.shape[:2]).any():
            images = Stage(self.resize, self.levels).lazily(images)
        if images.channels != self.shape[2]:
            images = images.edited(
                Edit(f"channels:{self.shape[2]}", partial(_to_channels, self.shape[2]), ANY_SIDE, False)
            )
        for stage in stages:
            images = stage.lazily(images)
        if not self.mixture:
            return images
        return images.loaded(self.mixture(images)[:, None, :, None]).edited(
            Edit(None, _flattened, None, False), STANDARD
        )

    def _check_depth(self, images: ImageSet) -> None:
        """A file of 16 bits does not say how many of them are used, so a set must fill about as many as before."""
        if images.store.dtype.char != "H" or images.edits or images.history != "" or not len(images):
            return
        white = WORD.white if self.eight_bit else self.levels.white
        brightest = images.store.extremes(images.indices)[:, 1]
        are_all_dark = len(images) > 2 and self.levels != images.value_range and brightest.max() <= white / 16
        if np.median(brightest) > white or are_all_dark:
            cause = f"the images' values reach {brightest.max():,}, where the recipe takes {white:,.0f} for white"
            raise InputError(f"{cause}: their bit depth differs", "convert them, or make a recipe on such images")

    def flat(self) -> Recipe:
        """The same recipe, giving one flat row an image, as scikit-learn's estimators expect."""
        return replace(self, flattens=True)

    def save(self, file: str | PathLike[str] | IO[bytes]) -> None:
        """One NPZ file: a JSON header, and the arrays of the fitted steps."""
        header: dict[str, Any] = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": VERSION, "steps": []}
        for name in ("shape", "levels", "eight_bit", "probe", "fitted_on", "any_size", "planar_rows"):
            header[name] = getattr(self, name)
        arrays: dict[str, Any] = {}
        for number, stage in enumerate(self.stages):
            call, projection = stage.call, stage.projection
            header["steps"].append({"step": str(call.pinned), "turns_back": bool(projection and projection.turns_back)})
            for name in STAGE_ARRAYS:
                if (array := getattr(projection, name, None)) is not None:
                    arrays[f"{number}.{name}"] = array
        if self.mixture:
            header |= _described(self.mixture)
            arrays |= {f"features.{each.kind}.mean": each.scaling.mean for each in self.mixture.components}
        # Given a name, NumPy would add an extension to it.
        with Path(file).open("wb") if isinstance(file, str | PathLike) else nullcontext(file) as opened:
            np.savez(opened, header=json.dumps(header), **arrays)

    def _as_set(self, given: Array, levels: tuple[float, float] | None) -> ImageSet:
        """With no history the set has no key, so arrays that pass through leave nothing in the cache."""
        height, width, channels = self.shape
        if given.ndim == 2 and given.shape[1] == math.prod(self.shape):
            planes = given.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
            given = planes if self.planar_rows else given.reshape(-1, *self.shape)
        batch = as_batch(given[..., None] if given.shape[1:] == (height, width) and channels == 1 else given)
        return ImageSet.of(_to_levels(self.levels, levels, batch), value_range=self.levels, history=None)


def _described(mixture: Mixture) -> dict[str, Any]:
    model = mixture.model and {"name": mixture.model.name, "digest": mixture.model.digest, "side": mixture.side}
    features = [
        {"kind": each.kind, "extractor": each.extractor.name, "factor": each.scaling.factor}
        for each in mixture.components
    ]
    return {"model": model, "features": features}


def _flattened(images: Images, digests: Array) -> Images:
    return flat(images)


def _to_levels(target: ValueRange, known: tuple[float, float] | None, images: Images, digests: object = None) -> Images:
    """Where their range is not known, each image's is judged alone."""
    known = known or (BYTE if images.dtype == np.uint8 else None)
    ranges = np.array([known] if known else [range_of(image, target) for image in images])
    if (ranges == target).all():
        return images
    black, white = ranges.T[:, :, None, None, None]
    return (floats(images) - floats(black)) * floats(target.span / (white - black)) + target.black


def _to_channels(channels: int, images: Images, digests: Array) -> Images:
    return imaging.luma(images) if channels == 1 else images.repeat(3, axis=3)


_MOST = 256


def training_hashes(recipe: Recipe, train: ImageSet) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_hashes(recipe, train.take(slice(None, None, len(train) // _MOST + 1)))))


def was_fitted_on_any(recipe: Recipe, images: ImageSet) -> bool:
    return bool(recipe.fitted_on) and not set(recipe.fitted_on).isdisjoint(_hashes(recipe, images))


def _hashes(recipe: Recipe, images: ImageSet) -> list[str]:
    """Of the pixels at the recipe's size."""
    resize = recipe.resize or Call("step", "letterbox", (Size(recipe.shape[1], recipe.shape[0]),))
    batches = Stage(resize, images.value_range).lazily(images).batches()
    return [blake2b(floats(image).data, digest_size=8).hexdigest() for _, batch in batches for image in batch]
