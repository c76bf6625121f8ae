"""Fits steps and probes on training rows, sharing the work of trials that begin alike."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet, stacked
from cvlesson.evaluation.outcome import class_weights
from cvlesson.features.extractor import cached_pixels
from cvlesson.features.mixture import Mixture, Views
from cvlesson.features.network.model import Model
from cvlesson.ops.apply import Stage, needs_images
from cvlesson.ops.augmentation import NO_SETUP, Setup, copies_of
from cvlesson.ops.probes import fit_probe
from cvlesson.ops.recipe import Pipeline, Recipe, training_hashes
from cvlesson.ops.registry import Call, positional_names
from cvlesson.ops.stack import Stack
from cvlesson.utils.arrays import Array, Examples, Images, Indices
from cvlesson.utils.errors import InputError
from cvlesson.utils.pca import Sample
from cvlesson.utils.ridge import EXACT_ROWS
from cvlesson.utils.value_range import BYTE

Steps = tuple[Call | Recipe, ...]  # a saved recipe counts as one step

KEPT_BYTES = 128 << 20  # past this, arrays that the current trial does not need are dropped


class Trial(NamedTuple):
    """Steps, a probe and augmentations. Holds no data."""

    pipeline: Pipeline
    probe: Call
    setup: Setup = NO_SETUP
    copies: int = 1  # that the setup's random transforms make between them

    @property
    def threshold(self) -> float | None:
        """The value that validation picks for the probe, where it has one."""
        return next(iter(self.probe.options.values())) if self.probe.operation.candidates else None

    @property
    def probe_name(self) -> str:
        return self.probe.name if self.probe.operation.candidates else str(self.probe)

    @property
    def steps(self) -> int:
        """A leading resize is not counted, since every probe needs one in some form."""
        return len(self.pipeline.calls) - (self.pipeline.leading_resize is not None)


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
        self._latest: dict[Trial, Callable[[Any], Array]] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def learned(self, trial: Trial) -> Callable[[Any], Array]:
        """A map from features to each class's score. The latest are kept, since one of them may be handed over."""
        if (scorer := self._latest.get(trial)) is None:
            scorer = fit_probe(trial.probe, self.examples(trial)[0])
            self._latest = dict([*self._latest.items(), (trial, scorer)][-2:])
        return scorer

    def scores(self, trial: Trial, queries: ImageSet) -> Array:
        """Each query's score for each class. The queries' labels are not read."""
        return self.learned(trial)(self._features(trial, queries))

    def scores_in_folds(self, trial: Trial, folds: Array) -> Array:
        """Each training row's scores from a probe that saw neither its fold nor that fold's copies."""
        examples, origins = self.examples(trial)
        return trial.probe.run(train=examples).out_of_fold(folds[origins])[: len(self.train)]

    def preprocessed(self, pipeline: Pipeline) -> Images:
        """The training images after the pipeline."""
        steps = self._steps(pipeline)
        for length in range(max(1, self._head_length(steps)), len(steps) + 1):
            try:
                self._sample(steps[:length], self.train)
            except InputError as error:
                places = [f"step {n} of " for n, call in enumerate(pipeline.calls, 1) if call is steps[length - 1]]
                raise error.within("".join(places[:1]) + pipeline.text) from None
        return self._sample(steps, self.train).images

    def entering(self, pipeline: Pipeline, images: ImageSet) -> ImageSet:
        """The images that transforms work on: the originals, after the pipeline's resize if it starts with one."""
        whole = pipeline.with_one_shape(self.train.default_size)
        resize = pipeline.fitted.resize if pipeline.fitted else whole.leading_resize
        return self._lazily((resize,), images) if resize else images

    def recipe(self, pipeline: Pipeline) -> Recipe:
        if pipeline.fitted:
            return pipeline.fitted
        if pipeline.learns:
            self.preprocessed(pipeline)  # for its errors, which say which step failed
        whole, train = pipeline.with_one_shape(self.train.default_size), self.train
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
        recipe = replace(self.recipe(trial.pipeline), probe=str(trial.probe), file=None)
        mixture = trial.probe.operation.takes_originals and self.feature_map(trial)
        if not isinstance(mixture, Mixture):  # the probe takes what a saved recipe gives, its features included
            return recipe
        if not trial.pipeline.fitted:  # such a probe gets no default letterbox, and resizes for itself
            recipe = recipe.on_originals(len(self._trial_steps(trial)))
        scorer = self.learned(trial)
        recipe.mixture = mixture.only(scorer.weights) if isinstance(scorer, Stack) else mixture
        return recipe

    def feature_map(self, trial: Trial) -> Callable[[Any], Array]:
        """What the trial's probe makes of images before it learns."""
        saved = trial.pipeline.fitted
        if saved and saved.mixture and saved.probe == str(trial.probe) and trial.probe.operation.takes_originals:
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

    def _steps(self, pipeline: Pipeline) -> Steps:
        return (pipeline.fitted,) if pipeline.fitted else pipeline.with_one_shape(self.train.default_size).calls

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
            mixture, sets = self.feature_map(trial), [self._lazily(steps, each) for each in (images, *copies)]
            if not isinstance(mixture, Mixture):  # a user's own probe
                return stacked(list(map(mixture, sets)))
            features = mixture.features(*sets)
            is_kept = isinstance(features, Views) and not copies
            return self._fitted.setdefault((steps, mixture, images), features) if is_kept else features
        blocks = [self._sample(steps, images).images, *(self._lazily(steps, copy).pixels() for copy in copies)]
        if not operation.prepare:
            return stacked(blocks)
        feature_map = self.feature_map(trial)
        if sum(map(len, blocks)) > EXACT_ROWS:
            return _LazyFeatures(stacked(blocks), feature_map)
        key = (steps, images, self._feature_key(trial.probe))
        originals = self._once(self._arrays, key, lambda: Sample(feature_map(blocks[0]))).images
        return stacked([originals, *map(feature_map, blocks[1:])])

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
        labels = stacked([train.labels, *(copy.labels for copy, _ in copies)])
        origins = stacked([np.arange(len(train)), *(rows for _, rows in copies)])
        weights = np.ones(len(labels), np.float32)
        if added := len(labels) - len(train):  # copies weigh half, as in a training loop that transforms half
            weights[: len(train)], weights[len(train) :] = 0.5, 0.5 * len(train) / added
        weights = class_weights(labels, weights) if self.balanced else weights
        return Examples(values, labels, weights, len(train.classes), self.seed, train.group_numbers()[origins]), origins

    def _copied(self, trial: Trial) -> ImageSet:
        """The training images that copies are made of, in memory once they are resized."""
        first = self._trial_steps(trial)[:1]
        resize = first and (first[0].resize if isinstance(first[0], Recipe) else first[0])
        if not resize or not resize.operation.resizes:
            return self.train
        return self._lazily((resize,), self.train).loaded(self._sample((resize,), self.train).images)
