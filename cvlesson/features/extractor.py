"""An extractor turns images into vectors, and learns nothing from the data. So each image's are computed once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cvlesson.data import workers
from cvlesson.data.image_set import ImageSet
from cvlesson.features.cache import current_cache
from cvlesson.utils import imaging, parallel, progress
from cvlesson.utils.arrays import Array, Floats, Images, Indices, Size, floats
from cvlesson.utils.value_range import ValueRange

_TASK_ROWS = 16  # decoded and computed as one task, where that is slow
_ROUND_ROWS = 512  # between two writes to the cache, which is all that an interrupted run loses
_TASKS_A_CORE = 8  # in a round, at least, so that many cores seldom wait for its end
_CACHED_VALUES = 64 * 64 * 3  # larger pixel arrays would crowd the features out of the cache


class Extractor(NamedTuple):
    name: str  # with every setting and a version: with the size, it is the key in the cache
    size: Size | None  # images are stretched to it first; None for their own size
    function: Callable[[Floats], Floats]  # N×H×W×C from 0 to 1, with 1 or 3 channels, to N×K; each row on its own
    least_side: int = 256  # at their own size, how far a JPEG may be reduced while it is decoded
    cheap: bool = False  # whether, for images in memory, computing takes less time than a look-up
    variant: str = ""  # what else its values depend on, for the cache alone
    columns: tuple[int, int | None] = (0, None)  # of the function's rows, where one pass gives several views
    crops: bool = False  # it sees the middle of the image, and not the whole stretched


def extract(extractor: Extractor, images: ImageSet) -> Floats:
    """Each image's features, from the cache where it has them."""
    images = images.resized(extractor.size, crops=extractor.crops) if extractor.size else images
    if extractor.cheap and extractor.size:  # they all share one thumbnail, so that a file is decoded once for them
        images = images.loaded(cached_pixels(images)) if images.is_worth_caching(is_cheap=True) else images
    work = partial(_features, extractor, images.value_range)
    if not images.is_worth_caching(is_cheap=extractor.cheap):
        return parallel.gather(
            lambda rows: work(images.take(rows)), len(images), min(images.chunk_rows, _ROUND_ROWS // 4)
        )
    return cached(images, extractor.name + extractor.variant, work, "Computing features", slice(*extractor.columns))


def cached_pixels(images: ImageSet) -> Images:
    """`images.pixels()`, without decoding the originals again where the result is small."""
    if not images.is_worth_caching(is_cheap=True) or images.image(0).size > _CACHED_VALUES:
        return images.pixels()
    return cached(images, "pixels", ImageSet.pixels, "Reading images")


def _features(extractor: Extractor, value_range: ValueRange, images: ImageSet) -> Floats:
    batches = [images.pixels()] if extractor.size else (batch for _, batch in images.batches(extractor.least_side))
    return floats(np.concatenate([extractor.function(imaging.to_unit(batch, value_range)) for batch in batches]))


def cached(
    images: ImageSet, name: str, work: Callable[[ImageSet], Array], title: str, columns: slice = slice(None)
) -> Array:
    def compute(missing: Indices) -> Iterator[tuple[Indices, Array]]:
        with progress.task(title, len(missing)) as advance, progress.listening(None):
            round_rows = max(_ROUND_ROWS, _TASKS_A_CORE * _TASK_ROWS * (workers.cluster_cores() or parallel.jobs()))
            for rows in (missing[chunk] for chunk in parallel.slices(len(missing), round_rows)):
                tasks = [images.take(rows[chunk]) for chunk in parallel.slices(len(rows), _TASK_ROWS)]
                if workers.on_cluster():
                    tasks = [task.portable() for task in tasks]
                yield rows, np.concatenate(workers.distribute(_run, work, tasks, title))
                advance(len(rows))

    if images.key is None:
        return np.concatenate(
            [block[:, columns] if block.ndim > 1 else block for _, block in compute(np.arange(len(images)))]
        )
    return current_cache().fetch(f"{images.key}|{name}", images.cache_keys, compute, columns)


def _run(work: Callable[[ImageSet], Array], images: ImageSet) -> Array:
    return work(images)
