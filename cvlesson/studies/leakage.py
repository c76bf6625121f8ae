"""Which held-out images share a source with an earlier split, and what sharing a source does to a score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvlesson.checks.grouping.grouper import Grouping
from cvlesson.checks.grouping.partitions import numbered
from cvlesson.core import ridge
from cvlesson.core.data import SPLIT_NAMES, TEST, UNUSED, VALIDATION, Array, Floats, Indices
from cvlesson.core.errors import counted
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import GateResult
from cvlesson.evaluation import splitting
from cvlesson.features.appearance import APPEARANCE, descriptions
from cvlesson.features.extractor import extract
from cvlesson.studies.dataset import Dataset

TOLERANCE = 0.005  # of the score; the sampling error of 10,000 test images is about as large
_LEAST_ERROR = 0.1  # assumed of any model, so that an easy task cannot excuse more than 5% of leaked images
_SCORED_ROWS, _LEAST_FROM_A_GROUP, _FOLDS = 1500, 20, 5  # about a fifth of a second


class Scores(NamedTuple):
    """Cross-validated, by one quick probe."""

    ungrouped: float
    grouped: float


def leaked(groups: Indices, splits: Array) -> Array:
    """Whether each image is held out, yet has a source that an earlier split has too."""
    earliest = np.full(groups.max() + 1, UNUSED)
    np.minimum.at(earliest, groups, splits)
    return (splits > earliest[groups]) & (splits <= TEST)


def scores(dataset: Dataset, grouping: Grouping) -> Scores:
    """With folds that ignore the groups, and with folds that keep them whole."""
    used = np.flatnonzero(dataset.splits != UNUSED)
    images = dataset.images.take(used[_whole_groups(dataset.images.take(used), grouping.groups[used])])
    views = [extract(dataset.model.best, images)] if dataset.model else descriptions(extract(APPEARANCE, images))
    features = np.hstack([ridge.unit_spread(view, 1 / len(views))(view) for view in views])
    return Scores(*(_score(features, each, dataset) for each in (replace(images, groups=None), images)))


def gate(dataset: Dataset, grouping: Grouping, splits: Array, found: Scores | None) -> GateResult:
    """A model that memorizes gets every leaked image right, where it would have erred at its usual rate."""
    is_leaked = leaked(grouping.groups, splits)
    is_copy = is_leaked & leaked(grouping.copies, splits)
    error = max(1 - found.grouped if found else 0, _LEAST_ERROR)
    share = max(
        _mean(is_leaked[splits == split], dataset.images.labels[splits == split], dataset.balanced)
        for split in (VALIDATION, TEST)
    )
    effect = share * error
    if not is_leaked.any():
        return GateResult("leak", True, 0.0, TOLERANCE, "no source was found on both sides of the split")
    counts = np.bincount(splits[is_leaked]).tolist()
    which = " and ".join(counted(count, f"{SPLIT_NAMES[split]} image") for split, count in enumerate(counts) if count)
    detail = f"{which} leaked, worth about {100 * effect:.2f} points of score where {100 * TOLERANCE:g} are tolerated"
    if is_copy.any():
        detail += f"; exact copies are never tolerated, and it found {is_copy.sum():,}"
    return GateResult("leak", effect <= TOLERANCE and not is_copy.any(), effect, TOLERANCE, detail)


def _whole_groups(images: ImageSet, groups: Indices) -> Indices:
    """A bounded sample that keeps images with their mates, in order of content."""
    order = np.lexsort((images.labels, images.digests))
    _, firsts, numbers = np.unique(groups[order], return_index=True, return_inverse=True)
    arrival = numbered(firsts[numbers])
    by_group = np.argsort(arrival, kind="stable")
    places = np.arange(len(order)) - np.searchsorted(arrival[by_group], arrival[by_group])
    return order[by_group[places < max(_LEAST_FROM_A_GROUP, _SCORED_ROWS // len(firsts))]][:_SCORED_ROWS]


def _score(features: Floats, images: ImageSet, dataset: Dataset) -> float:
    labels = numbered(images.labels)
    folds = splitting.folds(images, _FOLDS, dataset.seed)
    predictions = ridge.out_of_fold_scores(features, labels, int(labels.max()) + 1, folds).argmax(axis=1)
    return _mean(predictions == labels, labels, dataset.balanced)


def _mean(values: Array, labels: Indices, balanced: bool) -> float:
    if not len(values):
        return 0.0
    return float(np.average(values, weights=1 / np.bincount(labels)[labels] if balanced else None))
