"""Arithmetic on groups, given as one number for each image."""

import numpy as np

from cvlesson.core.data import Array, Indices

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
    numbers: Indices = connected_components(links, directed=False)[1].astype(np.intp)
    return numbers
