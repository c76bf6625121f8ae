"""Splits images: stratified by class, with every group kept whole.

An image's place in the random order comes from its content and the seed. So the split depends on neither the order
of rows nor any name, and an added image moves only the few that stand at a boundary.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import SPLIT_NAMES, TEST, TRAIN, UNUSED, Array, Indices
from cvlesson.utils.errors import InputError, counted
from cvlesson.utils.random import Draws

_LEAST_GROUPS = 10  # in a held-out split, where there are small groups to fill it with


class Sizes(NamedTuple):
    """Of train, validation and test."""

    numbers: tuple[float, ...]
    are_counts: bool = False

    def __str__(self) -> str:
        return "/".join(f"{number if self.are_counts else 100 * number:.10g}" for number in self.numbers)

    @staticmethod
    def parse(text: str) -> Sizes:
        try:
            numbers = tuple(float(word.strip().removesuffix("%")) for word in re.split("[/:,]", text))
        except ValueError:
            numbers = ()
        hint = "give shares that add up to 1 or 100, such as 60/20/20, or whole counts, such as 160/80/160"
        if len(numbers) != 3 or not all(0 <= number < 1e15 for number in numbers):
            raise InputError(f"the split {text!r} is not three sizes: train/validation/test", hint)
        if not numbers[0] or not numbers[2]:
            raise InputError(f"the split {text} leaves no {'test' if numbers[0] else 'training'} images", hint)
        total = sum(numbers)
        if math.isclose(total, 1) or math.isclose(total, 100):
            return Sizes(tuple(number / total for number in numbers))
        if not all(number.is_integer() for number in numbers):
            raise InputError(f"the split {text} adds up to {total:g}", hint)
        return Sizes(numbers, are_counts=True)

    def counts(self, total: int) -> list[int]:
        """How many of `total` rows go to train, validation and test, and how many are left unused."""
        if self.are_counts:
            counts = [int(number) for number in self.numbers]
            if sum(counts) > total:
                cause = f"the split {self} needs {sum(counts):,} images, but there are {total:,}"
                raise InputError(cause, "give smaller counts, or shares that add up to 100")
        else:
            counts = np.diff(np.rint(np.cumsum([0, *self.numbers]) * total)).astype(int).tolist()
        for name, count, number in zip(SPLIT_NAMES, counts, self.numbers, strict=False):
            if number and not count:
                cause = f"the split {self} of {counted(total, 'image')} leaves {name} empty"
                raise InputError(cause, "use more images, or another --split")
        return [*counts, total - sum(counts)]


class TooFewGroups(InputError):
    """There are fewer sources than splits."""


def in_order(counts: Sequence[int]) -> Array:
    return np.repeat(np.arange(len(counts), dtype=np.int8), counts)


def split_at(images: ImageSet, sizes: Sizes, seed: int) -> Array:
    """A fresh split for each image. Shares divide the images that are in use; counts draw on them all."""
    in_use = np.ones(len(images), bool) if images.splits is None or sizes.are_counts else images.splits != UNUSED
    splits = np.full(len(images), UNUSED, np.int8)
    splits[in_use] = assign(images.take(in_use), sizes.counts(int(in_use.sum())), seed)
    return splits


def folds(images: ImageSet, count: int, seed: int) -> Array:
    """A fold for each image, for cross-validation. There are fewer folds where there are fewer groups."""
    groups = len(images) if images.groups is None else len(np.unique(images.groups))
    return assign(images, [len(images)] * min(count, groups), seed + 1)


def assign(images: ImageSet, counts: Sequence[int], seed: int) -> Array:
    """A split's number for each image. Splits get `counts` images exactly, or as nearly as whole groups allow."""
    groups = images.group_numbers()
    sizes = np.bincount(groups)
    wanted = [split for split, count in enumerate(counts) if count]
    if len(sizes) < len(wanted):
        cause = f"the {counted(len(images), 'image')} come from only {counted(len(sizes), 'source')}"
        hint = "add images of other sources, name the true ones with --group-by, or pass --group-by none"
        raise TooFewGroups(f"{cause}, too few for {len(wanted)} splits", hint)
    # A few large groups would fill validation or test, whose score would then rest on those few. They go to train.
    held_out = max(1, min(counts[split] for split in wanted[1:] or wanted))
    is_bulky = sizes > min(held_out, max(held_out / _LEAST_GROUPS, 4 * float(np.median(sizes))))
    labels = _main_labels(images.labels, groups)
    order = _stratified_order(labels, sizes, _group_priorities(images.digests, groups, seed) - is_bulky)
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    splits, start, used = np.empty(len(sizes), np.int8), 0, 0
    for place, split in enumerate(wanted):
        share = counts[split] / sum(counts[split:])
        stop = int(np.searchsorted(middles, used + share * (len(images) - used)))
        stop = min(max(stop, start + 1), len(sizes) - (len(wanted) - 1 - place))
        splits[order[start:stop]] = split
        start, used = stop, used + int(sizes[order[start:stop]].sum())
    if sizes.max() > 1:
        for split in (TRAIN, TEST):
            if split in wanted and counts[split] >= len(images.classes):
                _supply_missing_classes(splits, split, labels, order[np.argsort(sizes[order], kind="stable")])
    return splits[groups]


def shuffled(images: ImageSet, seed: int) -> Indices:
    """A random order that starts with one image of each class, and whose every stretch holds them in proportion."""
    priorities = Draws.keyed(images.digests, seed, 1).uniform(0, 1)
    return _stratified_order(images.labels, np.ones(len(images), np.intp), priorities)


def sample(images: ImageSet, most: int, seed: int) -> Indices:
    """At most `most` rows, stratified, in their own order."""
    return np.arange(len(images)) if len(images) <= most else np.sort(shuffled(images, seed)[:most])


def _group_priorities(digests: Array, groups: Indices, seed: int) -> Array:
    """From 0 to 1. A group goes by its least digest, which an added image seldom changes; all of them break ties."""
    least, total = np.full(groups.max() + 1, 2**64 - 1, np.uint64), np.zeros(groups.max() + 1, np.uint64)
    np.minimum.at(least, groups, digests)
    np.add.at(total, groups, digests)
    return Draws.keyed(least, seed).uniform(0, 1 - 1e-9) + Draws.keyed(total, seed).uniform(0, 1e-9, slot=1)


def _stratified_order(labels: Indices, sizes: Indices, priorities: Array) -> Indices:
    """Items by priority within each class, with the classes interleaved in proportion to their sizes."""
    by_class = np.lexsort((priorities, labels))
    classes, weights = labels[by_class] - labels.min(), sizes[by_class]
    totals = np.bincount(classes, weights)
    before = np.cumsum(weights) - weights - (np.cumsum(totals) - totals)[classes]
    places = np.where(before > 0, (before + weights / 2) / totals[classes], 0)
    return by_class[np.lexsort((priorities[by_class], places))]


def _supply_missing_classes(splits: Array, split: int, labels: Indices, smallest_first: Indices) -> None:
    """Gives the split a group of each class that it lacks, from the split that has most of them."""
    for label in np.setdiff1d(labels, labels[splits == split]):
        own = smallest_first[labels[smallest_first] == label]
        available = np.bincount(splits[own])
        available[TRAIN] -= 1  # which keeps one
        donor = available.argmax()
        if available[donor] > 0 and (splits == donor).sum() > 1:
            splits[own[splits[own] == donor][0]] = split


def _main_labels(labels: Indices, groups: Indices) -> Indices:
    """Each group's most frequent label."""
    classes = int(labels.max()) + 1
    pairs, counts = np.unique(groups * classes + labels, return_counts=True)
    ranked = pairs[np.lexsort((counts, pairs // classes))]
    return ranked[np.append(np.diff(ranked // classes) > 0, True)] % classes
