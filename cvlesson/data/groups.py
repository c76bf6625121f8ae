"""Groups of images that share a source, given as one number for each image."""

from typing import NamedTuple

import numpy as np

from cvlesson.utils.arrays import Array, Indices

WHOLE_CLASS = 0.8  # a group with this share of a class leaves too little of it to both train and test on
_FEWEST_IN_CLASS = 6


def numbered(keys: Array) -> Indices:
    return np.unique(keys, return_inverse=True)[1]


def sizes_of(groups: Indices) -> Indices:
    """For each image, the size of its group."""
    return np.bincount(groups)[groups]


def dissolved(groups: Indices, rows: Array) -> Indices:
    """The groups, with each of the marked rows in one of its own."""
    return np.where(rows, groups.max() + 1 + np.arange(len(groups)), groups)


def divided(groups: Indices, by: Array) -> Indices:
    """The groups, each cut into one for every value of `by`."""
    return numbered(groups * (int(by.max()) + 1) + by)


def source_labels(groups: Indices, labels: Indices) -> Indices:
    """A class once for each group that has images of it."""
    return labels[np.unique(divided(groups, labels), return_index=True)[1]]


def class_shares(groups: Indices, labels: Indices) -> Array:
    """The share of each image's class that its group holds; 0 in a class so small that any group would fill it."""
    counts = sizes_of(labels)
    least = min(_FEWEST_IN_CLASS, max(2, np.median(counts)))
    return np.where(counts >= least, sizes_of(divided(groups, labels)) / counts, 0)


def joined(first: Indices, second: Indices) -> Indices:
    """The finest groups that keep those of both whole."""
    count = first.max() + 1
    return numbered(components(int(count + second.max()) + 1, first, count + second)[first])


def components(count: int, starts: Indices, ends: Indices) -> Indices:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(starts), bool), (starts, ends)), (count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


class Grouping(NamedTuple):
    groups: Indices
    named: Indices  # the groups that the user, a column, a path or EXIF tags gave
    copies: Indices  # identical images share a number, unless they are blank
    reasons: tuple[str, ...]  # the evidence that made groups
    checked: tuple[str, ...]  # the kinds of evidence that were looked at
    one_source: tuple[int, ...] = ()  # classes that look like one source each, and were not kept whole
    nearest: Indices | None = None  # each image's most similar other, where images were compared

    @property
    def evidence(self) -> str:
        return "; ".join(self.reasons)

    @property
    def is_named(self) -> bool:
        """Whether something names the sources of many of the images, and not just of a few copies."""
        return bool((sizes_of(self.named) > 1).mean() > 0.25)

    def closest_mate(self, row: int, among: Array) -> int:
        """The image of its group, and `among` these, that it is most surely tied to."""
        mates = np.flatnonzero((self.groups == self.groups[row]) & among)
        ranks = [by[mates] != by[row] for by in (self.named, self.copies)]
        if self.nearest is not None:
            ranks.insert(0, (self.nearest[row] != mates) & (self.nearest[mates] != row))
        return int(mates[np.lexsort(ranks)[0]])
