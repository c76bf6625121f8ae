"""Does the split keep the images of one source together, and what would sharing a source do to a score?"""

from dataclasses import replace
from typing import Any

import numpy as np

from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.grouping.grouper import by_first_appearance
from cvlesson.data import splitting
from cvlesson.data.groups import dissolved, divided, sizes_of
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import FOLDS
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Targets, cross_validated
from cvlesson.features.extractor import extract
from cvlesson.features.handcrafted import APPEARANCE, descriptions
from cvlesson.ops.recipe import Recipe, was_fitted_on_any
from cvlesson.utils.arrays import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALIDATION, Array, Indices, Row, table_rows
from cvlesson.utils.errors import a_few
from cvlesson.utils.ridge import unit_spread

TOLERANCE = 0.005  # of the score; the sampling error of 10,000 test images is about as large
_LEAST_ERROR = 0.1  # assumed of any model, so that an easy task cannot excuse more than 5% of leaked images
_SCORED_ROWS, _LEAST_FROM_A_GROUP = 1500, 20  # about a fifth of a second


def leaks(data: Examination) -> Finding:
    """A model that memorizes gets every leaked image right, where it would have erred at its usual rate."""
    grouping, images, splits = data.dataset.grouping, data.images, data.splits
    if grouping is None:
        return Finding("not checked", gaps=["ungrouped"])
    groups, sizes = grouping.groups, np.bincount(grouping.groups)
    is_leaked, is_shared = leaked(groups, splits), sizes_of(groups) > 1
    ungrouped, grouped = _scores(data.dataset, groups) if is_shared.any() else (None, None)
    # The surest tie of each image to its group; for a leaked image, to an earlier split.
    ties = [np.where(is_leaked, leaked(by, splits), sizes_of(by) > 1) for by in (grouping.copies, grouping.named)]
    matches = np.select(ties, ["exact", "named"], "likely")

    overview: Row = {"groups": int((sizes > 1).sum()), "images": int(is_shared.sum()), "largest": int(sizes.max())}
    overview |= {f"leaked_{SPLIT_NAMES[part]}": int(is_leaked[splits == part].sum()) for part in (VALIDATION, TEST)}
    overview |= {"exact_copies": int((sizes_of(grouping.copies) > 1).sum()), "evidence": grouping.evidence or "none"}
    overview |= {"score_ungrouped": ungrouped, "score_grouped": grouped}
    is_source = np.isin(groups, groups[is_leaked])
    order = np.lexsort((splits, groups, ~is_source))
    split_names = np.array(SPLIT_NAMES)[splits]
    columns = {"id": images.ids, "group": groups, "split": split_names, "leaked": is_leaked, "match": matches}
    duplicates = table_rows({name: column[order[is_shared[order]]] for name, column in columns.items()})

    leaking = [part for part in (VALIDATION, TEST) if is_leaked[splits == part].any()]
    sides = [splits == part for part in leaking]
    shares = [Targets(images.labels[side], None, data.dataset.balanced).mean(is_leaked[side]) for side in sides]
    effect, copies = max(shares, default=0) * max(1 - (grouped or 1), _LEAST_ERROR), int((is_leaked & ties[0]).sum())
    values: dict[str, Any] = {**overview, "value": effect, "limit": TOLERANCE, "grouping": grouping, "matches": matches}
    values |= {"is_leaked": is_leaked, "leaking": leaking, "held": int(np.sum(sides)), "copies": copies}
    gaps = ["small"] if grouping.nearest is None else ["unnamed"] if sizes_of(grouping.named).max() == 1 else []
    flagged = np.flatnonzero(is_source & (splits != UNUSED)).tolist()
    rows = {row: "leaked" if is_leaked[row] else "leaks" for row in flagged}

    is_slight = effect <= TOLERANCE and not copies
    tables = {"groups": [overview], "duplicates": duplicates}
    if leaking:
        return Finding("found", values, rows, tables, gaps, 0.25 if is_slight else 0.95, is_slight)
    return Finding("not checked" if grouping.nearest is None else "clear", values, rows, tables, gaps)


def one_source_classes(data: Examination) -> Finding:
    labels = data.dataset.grouping.one_source if data.dataset.grouping else ()
    is_most = np.isin(data.images.labels, labels).mean() >= 0.5
    values = {"classes": [data.images.classes[label] for label in labels], "limit": TOLERANCE}
    return Finding("found" if labels else "clear", values, severity=0.85 if is_most else 0.5, is_tolerated=not is_most)


def conflicts(data: Examination) -> Finding:
    """Identical pictures under several labels."""
    if data.dataset.grouping is None:
        return Finding("not checked")
    images, copies = data.images, data.dataset.grouping.copies
    copies = dissolved(copies[data.dataset.images.is_in(images)], data.splits == UNUSED)
    rows = np.flatnonzero(sizes_of(divided(copies, images.labels)) < sizes_of(copies))
    if not len(rows):
        return Finding("clear")
    rows = rows[np.argsort(copies[rows], kind="stable")]
    pictures = sorted(np.split(rows, np.flatnonzero(np.diff(copies[rows])) + 1), key=min)
    table: list[Row] = []
    for own in pictures:
        names = [images.classes[label] for label in np.unique(images.labels[own])]
        table.append({"ids": a_few(images.ids[own].tolist()), "classes": a_few(names)})
    values = {"count": len(pictures), "pictures": pictures}
    return Finding("found", values, dict.fromkeys(rows.tolist(), "conflicting-label"), {"conflicts": table})


def recipe_leak(dataset: Dataset, recipe: Recipe) -> Finding:
    """Whether a saved recipe is scored on images that it was fitted on."""
    resplits = dataset.repeats > 1 and not dataset.generate
    seen = was_fitted_on_any(recipe, dataset.split.part(*((TRAIN, VALIDATION, TEST) if resplits else (TEST,))))
    return Finding("found" if seen else "clear", severity=0.95, code="recipe-leak")


def leaked(groups: Indices, splits: Array) -> Array:
    """Whether each image is held out, yet has a source that an earlier split has too."""
    earliest = np.full(groups.max() + 1, UNUSED)
    np.minimum.at(earliest, groups, splits)
    return (splits > earliest[groups]) & (splits <= TEST)


def _scores(dataset: Dataset, groups: Indices) -> list[float]:
    """Of a quick classifier, with folds that ignore the groups, and with folds that keep them whole."""
    used = dataset.split.rows(TRAIN, VALIDATION, TEST)
    images = dataset.images.take(used[_whole_groups(dataset.images.take(used), groups[used])])
    views = [extract(dataset.model.best, images)] if dataset.model else descriptions(extract(APPEARANCE, images))
    features = np.hstack([unit_spread(view, distance=1 / len(views))(view) for view in views])
    ways = (splitting.folds(each, FOLDS, dataset.seed) for each in (replace(images, groups=None), images))
    return [cross_validated(images, features, folds, balanced=dataset.balanced, penalty=0.01).score for folds in ways]


def _whole_groups(images: ImageSet, groups: Indices) -> Indices:
    """A bounded sample that keeps images with their mates, in order of content."""
    order = np.lexsort((images.labels, images.digests))
    arrival = by_first_appearance(groups[order])
    by_group = np.argsort(arrival, kind="stable")
    places = np.arange(len(order)) - np.searchsorted(arrival[by_group], arrival[by_group])
    return order[by_group[places < max(_LEAST_FROM_A_GROUP, _SCORED_ROWS // len(set(groups)))]][:_SCORED_ROWS]
