"""A pipeline of steps, and a recipe: those steps fitted, and ready for new images."""

import math
from collections.abc import Iterator, Sequence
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
from cvlesson.features.extractor import FeatureCache, using_cache
from cvlesson.features.mixture import Mixture
from cvlesson.ops.apply import Stage
from cvlesson.ops.classifier import Classifier, Predictions
from cvlesson.ops.estimator import FrozenTransformer
from cvlesson.ops.recipe_format import stored_arrays
from cvlesson.ops.registry import Call
from cvlesson.readers.load import load_files
from cvlesson.utils import imaging, progress
from cvlesson.utils.arrays import Array, Floats, Images, Size, as_batch, flat, floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import single_threaded_libraries, slices
from cvlesson.utils.value_range import BYTE, STANDARD, WORD, ValueRange, range_of

Given = ArrayLike | Sequence[ArrayLike]
Paths = str | PathLike[str] | Sequence[str | PathLike[str]]
FIT_STEPS = {"stretch": "resize", "crop": "centre-crop", "pad": "letterbox"}
_PREDICTED_ROWS, _HASHED_ROWS = 1024, 256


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
    """Everything from the file to the class: fitted steps, features and the classifier that was scored.

    It is a frozen scikit-learn transformer, and predicts as a scikit-learn classifier does.

    Example:
        >>> recipe = load_recipe("ready/recipe.npz")
        >>> recipe.predict(["new/1.jpg", "new/2.jpg"])
    """

    stages: tuple[Stage, ...]
    shape: tuple[int, ...]  # height and width at the first resize, or else of the input; and the input's channels
    levels: ValueRange
    eight_bit: bool  # whether the type of the source's pixels, and not their values, gave `levels`
    probe: str = ""  # what it was chosen with
    fitted_on: tuple[str, ...] = ()  # hashes of some training images, where a step learned from them
    any_size: bool = False  # whether the first steps run on the originals, before any resize
    planar_rows: bool = False  # whether a flat row holds one channel after another
    mixture: Mixture | None = None  # the features that follow the steps, where the probe extracts them
    classifier: Classifier | None = None  # from version 3
    flattens: bool = False
    file: str | None = None  # that it was read from

    def __str__(self) -> str:
        return self.pipeline.text

    def __repr__(self) -> str:
        return f"Recipe({self}, then {self.mixture})" if self.mixture else f"Recipe({self})"

    @cached_property
    def steps_only(self) -> Recipe:
        """The same recipe, stopping before any features are extracted."""
        return replace(self, mixture=None, classifier=None) if self.mixture or self.classifier else self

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
        batches = _batches(images)
        with using_cache(FeatureCache(None)):  # arrays that pass through leave nothing on the disk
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
            to_channels = partial(_to_channels, self.shape[2])
            images = images.edited(Edit(f"channels:{self.shape[2]}", to_channels, ANY_SIDE, False))
        for stage in stages:
            images = stage.lazily(images)
        if not self.mixture:
            return images
        features = images.loaded(self.mixture(images)[:, None, :, None])
        return features.edited(Edit(None, _flattened, None, False), STANDARD)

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

    @property
    def classes_(self) -> Array:
        return np.array(self._classifier.classes)

    def predict(self, images: Given | Paths, levels: tuple[float, float] | None = None) -> Array:
        """The name of each image's class. It takes what `predict_proba` does."""
        return self.classes_[self.predict_proba(images, levels).argmax(axis=1)]

    def predict_proba(self, images: Given | Paths, levels: tuple[float, float] | None = None) -> Floats:
        """Each image's probability of each of `classes_`. The largest is the probability of being right.

        Args:
            images: Image files, or what `transform` takes.
            levels: For arrays, the values of black and white, where their type does not tell them.

        Example:
            >>> load_recipe("recipe.npz").predict_proba("new/1.jpg").max()
        """
        listed: Any = list(images) if isinstance(images, Iterator) else images
        listed = [listed] if isinstance(listed, str | PathLike) else listed
        with single_threaded_libraries():
            if not len(listed):
                raise InputError("there is no image to predict", "give one or more")
            if isinstance(next(iter(listed)), str | PathLike):
                return self.predictions(self.checked(load_files([Path(path) for path in listed]))).probabilities
            with using_cache(FeatureCache(None)):
                sets = [self._as_set(batch, levels) for batch in _batches(listed)]
                return stacked([self.predictions(images).probabilities for images in sets])

    def checked(self, images: ImageSet) -> ImageSet:
        """Steps can scale another bit depth, but the classifier's confidence would not hold for it."""
        is_whole = self.levels.black == 0 and self.levels.white >= BYTE.white  # floats have no depth to compare
        if is_whole and images.store.dtype.kind != "f" and (images.value_range == BYTE) != self.eight_bit:
            whites = f"white is {images.value_range.white:,.0f} in these images, and was {self.levels.white:,.0f}"
            raise InputError(f"the bit depth differs: {whites} in training", "convert them, or train on them")
        return images

    def predictions(self, images: ImageSet) -> Predictions:
        """Of any number of images, a few at a time."""
        classifier, edited, found = self._classifier, self.steps_only.lazily(images), []
        made: Any = self.mixture.features if self.mixture and classifier.is_stack else self.mixture or ImageSet.pixels
        with progress.task("Predicting", len(images)) as advance:
            for chunk in map(edited.take, slices(len(images), _PREDICTED_ROWS)):
                found.append(classifier(made(chunk)))
                advance(len(chunk))
        return Predictions(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def _classifier(self) -> Classifier:
        if self.classifier is None:
            hint = "write one that predicts with sweep --save or report --save, on your labelled images"
            raise InputError(f"{self.file or 'the recipe'} holds no classifier; none did before version 0.3.0", hint)
        return self.classifier

    def save(self, file: str | PathLike[str] | IO[bytes]) -> None:
        """Writes one NPZ file, which `load_recipe` reads."""
        # Given a name, NumPy would add an extension to it.
        with Path(file).open("wb") if isinstance(file, str | PathLike) else nullcontext(file) as opened:
            np.savez(opened, **stored_arrays(self))

    def _as_set(self, given: Array, levels: tuple[float, float] | None) -> ImageSet:
        height, width, channels = self.shape
        if given.ndim == 2 and given.shape[1] == math.prod(self.shape):
            planes = given.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
            given = planes if self.planar_rows else given.reshape(-1, *self.shape)
        batch = as_batch(given[..., None] if given.shape[1:] == (height, width) and channels == 1 else given)
        return ImageSet.of(_to_levels(self.levels, levels, batch), value_range=self.levels, history="levels")


def _batches(images: Given) -> list[Array]:
    is_mixed = isinstance(images, list | tuple) and len({np.shape(image) for image in images}) > 1
    return [np.asarray(one)[None] for one in images] if is_mixed else [np.asarray(images)]  # type: ignore[union-attr]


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


def _flattened(images: Images, digests: Array) -> Images:
    return flat(images)


def training_hashes(recipe: Recipe, train: ImageSet) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_hashes(recipe, train.take(slice(None, None, len(train) // _HASHED_ROWS + 1)))))


def was_fitted_on_any(recipe: Recipe, images: ImageSet) -> bool:
    return bool(recipe.fitted_on) and not set(recipe.fitted_on).isdisjoint(_hashes(recipe, images))


def _hashes(recipe: Recipe, images: ImageSet) -> list[str]:
    """Of the pixels at the recipe's size."""
    resize = recipe.resize or Call("step", "letterbox", (Size(recipe.shape[1], recipe.shape[0]),))
    batches = Stage(resize, images.value_range).lazily(images).batches()
    return [blake2b(floats(image).data, digest_size=8).hexdigest() for _, batch in batches for image in batch]
