"""Gives the data that every call works on."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from cvlesson.api.preparation import prepare, unsplit
from cvlesson.data import workers
from cvlesson.data.decisions import Decisions
from cvlesson.data.image_set import ImageSet
from cvlesson.data.splitting import Sizes
from cvlesson.evaluation.dataset import DEFAULT_SEED, Dataset
from cvlesson.features.extractor import FeatureCache, cache_folder, using_cache
from cvlesson.lesson import presets
from cvlesson.ops.apply import Stage
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.readers.decisions import read_decisions
from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import Loaded, load_arrays, load_files, load_path
from cvlesson.utils import parallel
from cvlesson.utils.arrays import SPLIT_NAMES, Array, Images
from cvlesson.utils.errors import InputError, unknown

Metric = Literal["accuracy", "balanced"]
Location = str | PathLike[str]
_DEFAULTS = {**ReadOptions._field_defaults, "seed": DEFAULT_SEED, "repeats": 1}  # of the other options, None


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """Labelled images and their split. Make one with `load` or `load_lesson`."""

    dataset: Dataset
    cache: FeatureCache | None = None

    def __repr__(self) -> str:
        return f"Data({len(self.dataset.images):,} images, {len(self.classes):,} classes)"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.dataset.images.classes

    @property
    def is_lesson(self) -> bool:
        return self.dataset.generate is not None

    def part(self, name: str, size: Recipe | None = None) -> tuple[Images | list[Array], Array]:
        """The images and label indices of `train`, `validation` or `test`; large ones at the size of a recipe.

        A recipe whose steps start on the originals gets those: as a list, if their sizes differ.
        """
        images = self._images_of(name)
        resize = size.resize if size else Pipeline.of(()).with_one_shape(images.default_size).leading_resize
        if images.default_size and resize:
            images = Stage(resize, images.value_range).lazily(images)
        elif (images.shapes != images.shapes[:1]).any():
            return [image for _, batch in images.batches() for image in batch], images.labels
        return images.pixels(), images.labels

    def ids(self, name: str) -> Array:
        """Where the images of a split came from: paths relative to the data, or row numbers."""
        return self._images_of(name).ids

    def _images_of(self, name: str) -> ImageSet:
        if name not in SPLIT_NAMES[:3]:
            raise unknown("split", name, SPLIT_NAMES[:3])
        split = self.dataset.split
        return (split if "split" in self.dataset.options else split.with_validation()).part(SPLIT_NAMES.index(name))


def load(
    source: Location | ArrayLike | Sequence[ArrayLike] | Sequence[Location],
    labels: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    decisions: Location | Sequence[Location] = (),
    seed: int = DEFAULT_SEED,
    split: str | Sequence[float] | None = None,
    metric: Metric | None = None,
    repeats: int = 1,
    model: Location | None = None,
    cache: Location | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    **reading_options: Any,
) -> Data:
    """Reads labelled images as `--data` does, then groups and splits them.

    Args:
        source: A folder, archive or table; or, with `labels`, an array of images or a list of their files.
        groups: With `labels`, the source of each image.
        decisions: Tables of a person's decisions, to lay over the data. A later one wins.
        split: Train, validation and test, as shares or counts.
        **reading_options: The command's options that say how to read, such as `exclude` and `group_by`.

    Example:
        >>> data = load("photos/", decisions="decisions.csv")
    """
    (sizes, splitting), reading = _splitting(seed, split, metric, repeats), _reading(reading_options)
    path = Path(source) if isinstance(source, str | PathLike) else None
    if (path is None) == (labels is None) or (path and groups is not None):
        cause = "labels and groups go with arrays, and only with arrays"
        raise InputError(cause, "call load(path) or load(images, labels)")
    if not path and (reading.group_by not in ("auto", "none") or reading.group_regex):
        raise InputError("arrays have no columns or paths to group by", "pass groups=, with one value an image")
    model_name = os.fspath(model or os.environ.get("CVLESSON_MODEL") or "auto")
    features = FeatureCache(cache_folder(cache))
    with working(features, jobs, cluster):
        loaded, decided = _read(source, labels, groups, reading._replace(keeps_unlabelled=bool(decisions)), decisions)
        dataset = prepare(loaded, decided, model_name, reading.group_by, int(seed), sizes, metric, int(repeats))
    options = _given(data=path or "ARRAYS", **reading._asdict(), decisions=decisions or None, model=model, **splitting)
    return Data(replace(dataset, options=options), features)


def load_unlabelled(
    source: Any, decisions: Sequence[Path] = (), seed: int = DEFAULT_SEED, cache: str | None = None, **options: Any
) -> Data:
    """Any images, neither grouped nor split: to look at, or to put through a recipe."""
    reading, name = _reading(options), Path(source) if isinstance(source, str | PathLike) else "ARRAYS"
    with working():
        dataset = unsplit(*_read(source, None, None, reading._replace(need_labels=False), decisions), seed)
    options = _given(data=name, **reading._asdict(), decisions=decisions or None, seed=seed)
    return Data(replace(dataset, options=options), FeatureCache(cache_folder(cache)))


def _read(
    source: Any, labels: Any, groups: Any, reading: ReadOptions, decisions: Location | Sequence[Location]
) -> tuple[Loaded, Decisions | None]:
    if isinstance(source, str | PathLike):
        loaded = load_path(Path(source), reading)
    else:
        loaded = load_arrays(source, labels, groups=groups, skip_unreadable=reading.skip_unreadable)
    return loaded, read_decisions(_paths(decisions), loaded.images, reading.encoding) if decisions else None


def _paths(given: Location | Sequence[Location]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | PathLike) else list(map(Path, given))


def load_lesson(
    *,
    seed: int = DEFAULT_SEED,
    count: int | None = None,
    split: str | Sequence[float] | None = None,
    metric: Metric | None = None,
    repeats: int = 1,
) -> Data:
    """The lesson's generated images, with the lesson's defaults for every study.

    Args:
        count: How many images; by default 400.
        repeats: Averages every result over this many fresh data sets.

    Example:
        >>> compare(load_lesson(seed=5)).print()
    """
    sizes, splitting = _splitting(seed, split, metric, repeats)
    dataset = presets.dataset(int(seed), count and int(count), sizes, metric, int(repeats))
    return Data(replace(dataset, options=_given(count=count, **splitting)))


def read_images(paths: Location | Sequence[Location], recipe: Recipe) -> Images:
    """Decodes image files as the recipe's own were decoded, and transforms them.

    Args:
        paths: One file, or several.

    Example:
        >>> features = read_images(["1.jpg", "2.jpg"], load_recipe("recipe.npz"))
    """
    with working():
        values = recipe.lazily(load_files(_paths(paths))).pixels()
    return values.reshape(len(values), -1) if recipe.flattens else values


@contextmanager
def working(cache: FeatureCache | None = None, jobs: int | None = None, cluster: str | None = None) -> Iterator[None]:
    if jobs is not None and jobs < 1:
        raise InputError(f"cannot work on {jobs} cores", "give --jobs 1 or more")
    cores = parallel.using_jobs(jobs or parallel.jobs())
    with cores, parallel.single_threaded_libraries(), workers.using_cluster(cluster), using_cache(cache):
        yield


def _reading(options: dict[str, Any]) -> ReadOptions:
    if strange := [name for name in options if name not in ReadOptions._fields]:
        raise unknown("option", strange[0], ReadOptions._fields)
    for name in {"include", "exclude"} & set(options):
        globs = options[name] or ()
        options = options | {name: (globs,) if isinstance(globs, str) else tuple(globs)}
    return ReadOptions(**options)


def _given(**options: Any) -> dict[str, Any]:
    """Those that a command needs for the same data and split."""
    return {name: value for name, value in options.items() if value != _DEFAULTS.get(name)}


def _splitting(seed: int, split: Any, metric: str | None, repeats: int) -> tuple[Sizes | None, dict[str, Any]]:
    """The sizes, and these options as the command takes them."""
    if metric not in (None, "accuracy", "balanced"):
        raise unknown("metric", str(metric), ("accuracy", "balanced"))
    split = split if split is None or isinstance(split, str) else "/".join(map(str, split))
    sizes = None if split is None else Sizes.parse(split)
    return sizes, {"seed": seed, "split": split, "metric": metric, "repeats": repeats}
