"""Transformed copies of images, and their labels.

A policy is applied in one way wherever it is used: `plan` says which images get which transforms, and `composed` runs
those in order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

import numpy as np

from cvlesson.data.image_set import Edit, ImageSet
from cvlesson.ops.apply import applied
from cvlesson.ops.registry import Call, Operation
from cvlesson.utils.arrays import Array, Images, Indices
from cvlesson.utils.random import Draws
from cvlesson.utils.value_range import ValueRange

RELABEL = ":relabel"

TrueLabels = Callable[[Call, ImageSet, int, int], Indices]  # of the copies that a seed and a copy number give


class Augmentation(NamedTuple):
    """A transform, and what it does about labels."""

    call: Call
    relabel: bool = False
    remap: tuple[tuple[int, int], ...] = ()  # a copy of the first class is labelled as the second
    excluded: tuple[int, ...] = ()  # classes that it leaves alone
    true_labels: TrueLabels | None = None  # where each copy's label is known; it overrules the two above
    probability: float | None = None  # its chance in a composed policy; None where it makes copies of its own

    def __str__(self) -> str:
        return f"{self.call}{RELABEL if self.relabel else ''}"

    @property
    def needs_label(self) -> bool:
        return bool(self.remap or self.excluded)

    def remapped(self, labels: Indices) -> Indices:
        changed = labels.copy()
        for old, new in self.remap:
            changed[labels == old] = new
        return changed


class Setup(NamedTuple):
    """Transforms that each add their own copies of the training images or, given probabilities, are composed."""

    text: str
    augmentations: tuple[Augmentation, ...]

    @staticmethod
    def of(augmentations: Sequence[Augmentation]) -> Setup:
        return Setup("+".join(map(str, augmentations)) or "none", tuple(augmentations))

    @property
    def is_composed(self) -> bool:
        return any(each.probability is not None for each in self.augmentations)


NO_SETUP = Setup.of(())


def is_random(call: Call) -> bool:
    return "draws" in call.operation.needs


def scaled(call: Call, factor: float) -> Call:
    """The call with its lengths in pixels brought to images `factor` times as large."""
    args = []
    for parameter, value in zip(call.operation.parameters, call.options.values(), strict=True):
        if parameter.param.pixels:
            value = int(value * factor) // 2 * 2 + 1 if parameter.param.odd else round(value * factor)
        args.append(value)
    return call if args == list(call.options.values()) else call._replace(args=tuple(args))


def transformed(call: Call, images: ImageSet, seed: int, copy: int = 0) -> ImageSet:
    """A copy of each image, made as it is read. A random transform's depends on the image, the seed and `copy`."""

    def apply(batch: Images, digests: Array) -> Images:
        return applied(call, batch, images.value_range, Draws.keyed(digests, seed, crc32(call.name.encode()), copy))

    return images.edited(Edit(call.key and (f"{call.key} {seed} {copy}" if is_random(call) else call.key), apply))


def plan(
    augmentations: Sequence[Augmentation], labels: Indices, draws: Draws, one_of: float | None = None
) -> tuple[Array, Indices]:
    """Whether each image gets each transform, and the labels afterwards. Each sees the label that the last one left.

    With `one_of`, as in version 1, that share of the images get one of the transforms that do not exclude their class.
    """
    chosen = np.zeros((len(labels), len(augmentations)), bool)
    if one_of is not None and augmentations:
        allowed = np.column_stack([~np.isin(labels, each.excluded) for each in augmentations])
        place = np.floor(draws.uniform(0, 1, 1) * allowed.sum(axis=1))
        chosen = allowed & (allowed.cumsum(axis=1) == place[:, None] + 1) & (draws.uniform(0, 1, 0) < one_of)[:, None]
    for number, each in enumerate(augmentations):
        if one_of is None:
            probability = 1.0 if each.probability is None else each.probability
            chosen[:, number] = (draws.uniform(0, 1, number) < probability) & ~np.isin(labels, each.excluded)
        labels = np.where(chosen[:, number], each.remapped(labels), labels)
    return chosen, labels


def composed(
    calls: Sequence[Call], chosen: Array, images: Images, value_range: ValueRange, draws_of: Callable[..., Draws]
) -> Images:
    """The batch after its chosen transforms, as floats. `draws_of` takes some rows, and numbers that pick a stream."""
    done = images.astype(np.result_type(images.dtype, np.float32))
    for number, call in enumerate(calls):
        if len(rows := np.flatnonzero(chosen[:, number])):
            done[rows] = applied(call, done[rows], value_range, draws_of(rows, crc32(call.name.encode()), number))
    return done


class Composition(Call):
    """Augmentations that keep labels, in `args`, as one random transform."""

    args: tuple[Augmentation, ...]  # type: ignore[assignment]

    def __str__(self) -> str:
        return self.name

    @property
    def operation(self) -> Operation:
        def apply(images: Images, value_range: ValueRange, draws: Draws) -> Images:
            chosen, _ = plan(self.args, np.zeros(len(images), np.intp), draws)
            return composed(calls, chosen, images, value_range, lambda rows, *n: Draws.keyed(draws.keys[rows], *n))

        calls = [each.call for each in self.args]
        return Operation("transform", self.name, apply, moves=any(call.operation.moves for call in calls))

    @property
    def key(self) -> None:
        return None


def composed_copy(
    augmentations: Sequence[Augmentation],
    images: ImageSet,
    seed: int,
    copy: int,
    calls_at: Callable[[int], Sequence[Call]] | None = None,
) -> ImageSet:
    """A copy of each image through all the transforms. `calls_at` gives their strengths for a longer side."""
    chosen, labels = plan(augmentations, images.labels, Draws.keyed(images.digests, seed, copy))
    # An edit knows an image by its digest alone, so equal images under two labels share the plan of one.
    rows = dict(zip(images.digests.tolist(), range(len(images)), strict=True))

    def apply(batch: Images, digests: Array) -> Images:
        def draws_of(some: Indices, *streams: int) -> Draws:
            return Draws.keyed(digests[some], seed, copy, *streams)

        own_rows = [rows[digest] for digest in digests.tolist()]
        own_calls = calls_at(max(batch.shape[1:3])) if calls_at else [each.call for each in augmentations]
        return composed(own_calls, chosen[own_rows], batch, images.value_range, draws_of)

    has_key = not calls_at and all(each.call.key and not each.excluded for each in augmentations)
    key = f"{[(each.call.key, each.probability) for each in augmentations]} {seed} {copy}" if has_key else None
    return replace(images.edited(Edit(key, apply)), labels=labels, boxes=None)


def copies_of(images: ImageSet, setup: Setup, seed: int, copies: int) -> Iterator[tuple[ImageSet, Indices]]:
    """Each set of copies with its own labels, and the rows that it came from."""
    if setup.is_composed:
        for copy in range(copies):
            yield composed_copy(setup.augmentations, images, seed, copy), np.arange(len(images))
        return
    for each in setup.augmentations:
        origins = reached(each, images)
        chosen = images.take(origins) if len(origins) < len(images) else images
        for copy in range(_copies(each, setup, copies) if len(origins) else 0):
            exact = each.true_labels
            labels = exact(each.call, chosen, seed, copy) if exact else each.remapped(chosen.labels)
            yield replace(transformed(each.call, chosen, seed, copy), labels=labels, boxes=None), origins


def count_with_copies(images: ImageSet, setup: Setup, copies: int) -> int:
    if setup.is_composed:
        return len(images) * (1 + copies)
    return len(images) + sum(len(reached(each, images)) * _copies(each, setup, copies) for each in setup.augmentations)


def reached(augmentation: Augmentation, images: ImageSet) -> Indices:
    """The rows that it makes copies of."""
    return np.flatnonzero(~np.isin(images.labels, () if augmentation.true_labels else augmentation.excluded))


def _copies(augmentation: Augmentation, setup: Setup, copies: int) -> int:
    return -(-copies // len(setup.augmentations)) if is_random(augmentation.call) else 1
