"""Fits steps and probes on training rows, sharing the work of trials that begin alike."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvlesson.core.data import Array, Examples, Floats, Images, Indices, floats
from cvlesson.core.errors import InputError
from cvlesson.core.image_set import ImageSet
from cvlesson.core.pca import Sample
from cvlesson.core.ridge import EXACT_ROWS, indicators
from cvlesson.core.value_range import BYTE
from cvlesson.features.extractor import cached_pixels
from cvlesson.features.mixture import Mixture
from cvlesson.features.network.model import Model
from cvlesson.ops.apply import Stage, needs_images
from cvlesson.ops.augmentation import NO_SETUP, Setup, copies_of
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.ops.registry import Call, positional_names
from cvlesson.ops.training_hashes import training_hashes

Steps = tuple[Call | Recipe, ...]  # a saved recipe counts as one step

KEPT_BYTES = 128 << 20  # past this, arrays that the current trial does not need are dropped


class Trial(NamedTuple):
    """Steps, a probe and augmentations. Holds no data."""

    pipeline: Pipeline
    probe: Call
    setup: Setup = NO_SETUP
    copies: int = 1  # that the setup's random transforms make between them


class _LazyFeatures:
    """Features too many to hold, made for whichever rows are asked for."""

    def __init__(self, images: Images, make: Callable[[Images], Array]) -> None:
        self._images, self._make = images, make

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, rows: slice | Array) -> Array:
        return self._make(self._images[rows])


class Fitter:
    """Everything that is learned, from one set of training rows."""

    def __init__(self, train: ImageSet, seed: int, balanced: bool, model: Model | None = None) -> None:
        self.train, self.seed, self.balanced, self.model = train, seed, balanced, model
        self._fitted: dict[Hashable, Any] = {}  # stages and feature maps, which are small
        self._arrays: dict[Hashable, Sample] = {}  # by steps, then images, then any feature map
        self._locks: dict[Hashable, threading.Lock] = {}

    def scores(self, trial: Trial, queries: ImageSet) -> Array:
        """Each query's score for each class. The queries' labels are not read."""
        return class_scores(trial.probe, self.examples(trial)[0], self._features(trial, queries))

    def scores_in_folds(self, trial: Trial, folds: Array) -> Array:
        """Each training row's scores from a probe that saw neither its fold nor that fold's copies."""
        examples, origins = self.examples(trial)
        in_folds = trial.probe.operation.in_folds
        assert in_folds is not None
        return in_folds(examples, folds[origins], **trial.probe.options)[: len(self.train)]

    def preprocessed(self, pipeline: Pipeline) -> Images:
        """The training images after the pipeline."""
        steps = self._steps(pipeline)
        if (steps, self.train) not in self._arrays:
            self._name_failing_step(pipeline, steps)
        return self._sample(steps, self.train).images

    def entering(self, pipeline: Pipeline, images: ImageSet) -> ImageSet:
        """The images that transforms work on: the originals, after the pipeline's resize if it starts with one."""
        resize = pipeline.fitted.resize if pipeline.fitted else self._whole(pipeline).leading_resize
        return self._lazily((resize,), images) if resize else images

    def recipe(self, pipeline: Pipeline) -> Recipe:
        if pipeline.fitted:
            return pipeline.fitted
        if pipeline.learns:
            self.preprocessed(pipeline)  # for its errors, which say which step failed
        whole, train = self._whole(pipeline), self.train
        stages = tuple(self._stage(whole.calls[: number + 1]) for number in range(len(whole.calls)))
        head = whole.calls[: self._head_length(whole.calls)] or whole.calls[: whole.leading_resize is not None]
        width, height = head[-1].options["size"] if head else train.shapes[0, ::-1].tolist()
        recipe = Recipe(stages, (height, width, train.channels), train.value_range, train.value_range == BYTE)
        recipe.any_size, recipe.planar_rows = len(head) > 1, train.planar_rows
        if pipeline.learns:
            recipe.fitted_on = training_hashes(recipe, train)
        return recipe

    def scored_recipe(self, trial: Trial) -> Recipe:
        """The trial's steps, and the features of a probe that extracts them from the originals."""
        recipe = replace(self.recipe(trial.pipeline), probe=str(trial.probe))
        if not trial.probe.operation.takes_originals:
            return recipe
        mixture = self.feature_map(trial)
        if not isinstance(mixture, Mixture):  # a user's own probe
            return recipe
        if not trial.pipeline.fitted:  # such a probe gets no default letterbox, and resizes for itself
            recipe.stages = recipe.stages[: len(self._trial_steps(trial))]
            recipe.any_size = recipe.pipeline.leading_resize is None
        recipe.mixture = mixture
        return recipe

    def feature_map(self, trial: Trial) -> Callable[[Any], Array]:
        """What the trial's probe makes of images before it learns."""
        saved = trial.pipeline.fitted
        if saved and saved.mixture and saved.probe == str(trial.probe):
            return saved.mixture
        steps, (prepare, options) = self._trial_steps(trial), self._feature_key(trial.probe)

        def fit() -> Callable[[Any], Array]:
            takes_originals = trial.probe.operation.takes_originals
            train = self._lazily(steps, self.train) if takes_originals else self._sample(steps, self.train).images
            supplies = {"train": train, "seed": self.seed, "model": self.model}
            return prepare(*(supplies[name] for name in positional_names(prepare)), **dict(options))

        return self._once(self._fitted, (steps, prepare, options), fit)

    def forget(self, needed: Steps | None = None) -> None:
        """Where memory is short, keeps only the arrays that lie on the way to these steps."""
        held: list[tuple[Any, Sample]] = list(self._arrays.items())
        if sum(sample.images.nbytes for _, sample in held) > KEPT_BYTES:
            self._arrays = {key: kept for key, kept in held if needed is not None and key[0] == needed[: len(key[0])]}

    def _whole(self, pipeline: Pipeline) -> Pipeline:
        return pipeline.with_one_shape(self.train.default_size)

    def _steps(self, pipeline: Pipeline) -> Steps:
        return (pipeline.fitted,) if pipeline.fitted else self._whole(pipeline).calls

    def _trial_steps(self, trial: Trial) -> Steps:
        pipeline = trial.pipeline
        if pipeline.fitted and trial.probe.operation.takes_originals:
            return (pipeline.fitted.steps_only,)
        needs_no_shape = trial.probe.operation.takes_originals and not pipeline.learns
        return pipeline.calls if needs_no_shape else self._steps(pipeline)

    def _head_length(self, steps: Steps) -> int:
        """How many of the steps run on each original as it is read, before the images can share an array."""
        if steps and isinstance(steps[0], Recipe):
            return 1
        resizes = [isinstance(step, Call) and step.operation.resizes for step in steps]
        return resizes.index(True) + 1 if self.train.default_size and True in resizes else 0

    def _name_failing_step(self, pipeline: Pipeline, steps: Steps) -> None:
        typed = [word.split(":")[0].strip().lower() for word in pipeline.text.split(",")]
        for length in range(max(1, self._head_length(steps)), len(steps) + 1):
            try:
                self._sample(steps[:length], self.train)
            except InputError as error:
                name = getattr(steps[length - 1], "name", None)
                raise error.within(
                    f"step {typed.index(name) + 1} of {pipeline.text}" if name in typed else pipeline.text
                ) from None

    def _once[Value](self, store: dict[Hashable, Value], key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in store:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in store:
                    store[key] = make()
        return store[key]

    def _stage(self, steps: Steps) -> Stage:
        """The last step, fitted on what those before it make of the training images."""

        def fit() -> Stage:
            *_, call = steps
            assert isinstance(call, Call)
            value_range = self._stage(steps[:-1]).output_range if len(steps) > 1 else self.train.value_range
            projection = call.run(train=self._sample(steps[:-1], self.train)) if call.operation.is_fitted else None
            return Stage(call, value_range, projection)

        return self._once(self._fitted, steps, fit)

    def _lazily(self, steps: Steps, images: ImageSet) -> ImageSet:
        for length, step in enumerate(steps, 1):
            images = (step if isinstance(step, Recipe) else self._stage(steps[:length])).lazily(images)
        return images

    def _sample(self, steps: Steps, images: ImageSet) -> Sample:
        """The images after these steps, kept for other trials."""

        def make() -> Sample:
            if len(steps) <= self._head_length(steps):
                return Sample(cached_pixels(self._lazily(steps, images)))
            return Sample(self._stage(steps)(self._sample(steps[:-1], images).images))

        return self._once(self._arrays, (steps, images), make)

    def _through(self, steps: Steps, images: ImageSet) -> Images:
        """As `_sample`, for copies, which no other trial will want."""
        head = self._head_length(steps)
        values = self._lazily(steps[:head], images).pixels()
        for length in range(head, len(steps)):
            values = self._stage(steps[: length + 1])(values)
        return values

    @staticmethod
    def _feature_key(probe: Call) -> tuple[Any, tuple[tuple[str, Any], ...]]:
        """Only the arguments that shape the features, so that probes that differ in the others share them."""
        prepare = probe.operation.prepare
        assert prepare is not None
        return prepare, tuple(item for item in probe.options.items() if item[0] in prepare.__annotations__)

    def _features(self, trial: Trial, images: ImageSet, copies: Sequence[ImageSet] = ()) -> Any:
        """What the probe learns from or is asked about: one row for each image, then for each copy."""
        steps, operation = self._trial_steps(trial), trial.probe.operation
        if operation.takes_originals:
            blocks = [self.feature_map(trial)(self._lazily(steps, each)) for each in (images, *copies)]
            return _joined(blocks)
        blocks = [self._sample(steps, images).images, *(self._through(steps, copy) for copy in copies)]
        if not operation.prepare:
            return _joined(blocks)
        feature_map = self.feature_map(trial)
        if sum(map(len, blocks)) > EXACT_ROWS:
            return _LazyFeatures(_joined(blocks), feature_map)
        key = (steps, images, self._feature_key(trial.probe))
        originals = self._once(self._arrays, key, lambda: Sample(feature_map(blocks[0]))).images
        return _joined([originals, *map(feature_map, blocks[1:])])

    def examples(self, trial: Trial) -> tuple[Examples, Indices]:
        """The training rows and their copies, and the row that each came from."""
        pipeline, operation, train = trial.pipeline, trial.probe.operation, self.train
        self.forget(needed=self._trial_steps(trial))
        is_flat = pipeline.flattens if operation.takes_originals else self.preprocessed(pipeline).ndim == 2
        if is_flat and not operation.takes_flat:
            raise needs_images(trial.probe).within(pipeline.text)
        copies = []
        if trial.setup != NO_SETUP:
            copies = list(copies_of(self._copied(trial), trial.setup, self.seed, trial.copies))
        values = self._features(trial, train, [copy for copy, _ in copies])
        labels = _joined([train.labels, *(copy.labels for copy, _ in copies)])
        origins = _joined([np.arange(len(train)), *(rows for _, rows in copies)])
        return Examples(values, labels, self._weights(labels), len(train.classes), self.seed), origins

    def _copied(self, trial: Trial) -> ImageSet:
        """The training images that copies are made of, in memory once they are resized."""
        first = self._trial_steps(trial)[:1]
        resize = first and (first[0].resize if isinstance(first[0], Recipe) else first[0])
        if not resize or not resize.operation.resizes:
            return self.train
        return self._lazily((resize,), self.train).loaded(self._sample((resize,), self.train).images)

    def _weights(self, labels: Indices) -> Floats:
        """Originals and copies weigh half each, as in a training loop that transforms half its images."""
        originals = len(self.train)
        weights = np.ones(len(labels), np.float32)
        if len(labels) > originals:
            weights[:originals] = 0.5
            weights[originals:] = 0.5 * originals / (len(labels) - originals)
        return class_weights(labels, weights) if self.balanced else weights


def class_scores(probe: Call, train: Examples, queries: Any) -> Array:
    scores = np.asarray(probe.run(train=train, queries=queries))
    if scores.shape == (len(queries),):  # a user's own probe may return its predictions
        return indicators(scores, train.classes).astype(np.uint8)
    if scores.shape != (len(queries), train.classes):
        cause = f"{probe.name} returned shape {scores.shape} for {len(queries)} images"
        raise InputError(cause, "return one label for each, or one score for each class")
    return scores


def class_weights(labels: Indices, weights: Floats) -> Floats:
    """The same total weight, shared equally among the classes."""
    totals = np.bincount(labels, weights)
    return floats(weights * round(totals.sum()) / np.count_nonzero(totals) / totals[labels])


def _joined(blocks: Sequence[Array]) -> Array:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
