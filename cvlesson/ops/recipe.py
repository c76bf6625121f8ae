"""A pipeline of steps, and a recipe: those steps fitted, and ready for new images."""

import json
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cvlesson.core import imaging
from cvlesson.core.data import Array, Images, Size, as_batch, flat, floats
from cvlesson.core.errors import InputError
from cvlesson.core.image_set import ANY_SIDE, Edit, ImageSet
from cvlesson.core.value_range import BYTE, STANDARD, WORD, ValueRange, range_of
from cvlesson.core.version import VERSION
from cvlesson.features.mixture import Mixture
from cvlesson.ops.apply import Stage, least_side
from cvlesson.ops.estimator import FrozenTransformer
from cvlesson.ops.registry import Call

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
        """Apply every step to N×H×W[×C] images, or to a list of images of any sizes. Flat rows give flat rows."""
        is_mixed = isinstance(images, list | tuple) and len({np.shape(image) for image in images}) > 1
        batches = [np.asarray(one)[None] for one in images] if is_mixed else [np.asarray(images)]  # type: ignore[union-attr]
        done = [self._features(self._preprocess(self._batch(batch), levels)) for batch in batches]
        values = np.concatenate(done) if is_mixed else done[0]
        is_flat = self.flattens or self.mixture or batches[0].ndim == 2
        return self._as_output(flat(values)) if is_flat else values

    def lazily(self, images: ImageSet, *, own_range: bool = True) -> ImageSet:
        """The set with every step applied as it is read. Without `own_range`, each image's type gives its range.

        Features are extracted at once, so that they come from the cache and match those that were scored.
        """
        if self.mixture:
            rows = self.mixture(self.steps_only.lazily(images, own_range=own_range))
            return images.loaded(rows[:, None, :, None]).edited(Edit(None, _flattened, None, False), STANDARD)
        self.check_depth(images)
        has_own_range = images.value_range == self.levels and (own_range or self.levels == BYTE)
        if self.any_size and has_own_range and images.channels == self.shape[2]:
            for stage in self.stages:  # with nothing to conform, the steps keep their keys in the cache
                images = stage.lazily(images)
            return images
        known = own_range and (self.eight_bit or images.value_range == BYTE)
        edit = partial(_preprocess, self, images.value_range if known else None)
        side = least_side(self.resize) if self.resize else None if self.stages else ANY_SIDE
        return images.edited(Edit(None, edit, side, False), self.output_range)

    def check_depth(self, images: ImageSet) -> None:
        """A file of 16 bits does not say how many of them are used, so a set must fill about as many as before."""
        if images.store.dtype.char != "H" or images.edits or images.history != "":
            return
        white = WORD.white if self.eight_bit else self.levels.white
        brightest = images.store.extremes(images.indices)[:, 1]
        if np.median(brightest) > white or (self.levels != images.value_range and brightest.max() <= white / 16):
            cause = f"the images' values reach {brightest.max():,}, where the recipe takes {white:,.0f} for white"
            raise InputError(f"{cause}: their bit depth differs", "convert them, or make a recipe on such images")

    def conform(self, images: Images, levels: tuple[float, float] | None = None) -> Images:
        """Images at this recipe's size, channels and value range."""
        if levels or images.dtype == np.uint8:
            ranges = np.array([levels or BYTE])
        else:
            ranges = np.array([range_of(image, self.levels) for image in images])
        if self.resize and (self.pipeline.leading_resize or images.shape[1:3] != self.shape[:2]):
            images = Stage(self.resize, self.levels)(images)
        if images.shape[3] != self.shape[2]:
            images = imaging.luma(images) if self.shape[2] == 1 else images.repeat(3, axis=3)
        if (ranges == self.levels).all():
            return images
        black, white = ranges.T[:, :, None, None, None]
        return (floats(images) - floats(black)) * floats(self.levels.span / (white - black)) + self.levels.black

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

    def _batch(self, given: Array) -> Images:
        height, width, channels = self.shape
        if given.ndim == 2 and given.shape[1] == math.prod(self.shape):
            planes = given.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
            return as_batch(planes if self.planar_rows else given.reshape(-1, *self.shape))
        return as_batch(given[..., None] if given.shape[1:] == (height, width) and channels == 1 else given)

    def _preprocess(self, images: Images, levels: tuple[float, float] | None) -> Images:
        values = self.conform(images, levels)
        for stage in self.stages[1:] if self.pipeline.leading_resize else self.stages:
            values = stage(values)
        return values

    def _features(self, images: Images) -> Images:
        if not self.mixture:
            return images
        # With no history the set has no key, so arrays that pass through leave nothing in the cache.
        return self.mixture(ImageSet.of(images, value_range=self.steps_only.output_range, history=None))


def _described(mixture: Mixture) -> dict[str, Any]:
    model = mixture.model and {"name": mixture.model.name, "digest": mixture.model.digest, "side": mixture.side}
    features = [
        {"kind": each.kind, "extractor": each.extractor.name, "factor": each.scaling.factor}
        for each in mixture.components
    ]
    return {"model": model, "features": features}


def _flattened(images: Images, digests: Array) -> Images:
    return flat(images)


def _preprocess(recipe: Recipe, value_range: ValueRange | None, images: Images, digests: Array) -> Images:
    return recipe._preprocess(images, value_range)
