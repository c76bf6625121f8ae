"""The one owner of which rows are train, validation, test and unused. Whatever is fitted, saved or gated asks it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.data.splitting import Sizes, folds, split_at
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION, Array, Indices
from cvlesson.utils.errors import InputError, counted

FOLDS = 5
Fold = tuple[Indices, Indices]  # rows to fit on, and rows to score


@dataclass(frozen=True, eq=False)
class Split:
    images: ImageSet  # with the split of each, and its group
    seed: int
    given: Array | None = None  # the source's own, unless the user has replaced it

    @staticmethod
    def of(images: ImageSet, sizes: Sizes, seed: int, *, replaces: bool) -> Split:
        """The source's own split if it has a test set, unless the user `replaces` it; otherwise a drawn one."""
        given = images.splits
        if has_test(given) and not replaces:
            return Split(images, seed, given)
        return Split(replace(images, splits=split_at(images, sizes, seed)), seed, None if has_test(given) else given)

    @property
    def parts(self) -> Array:
        assert self.images.splits is not None
        return self.images.splits

    @property
    def is_given(self) -> bool:
        return has_test(self.given)

    def with_parts(self, parts: Array) -> Split:
        return replace(self, images=replace(self.images, splits=parts))

    def pinned(self, pins: Array) -> Split:
        """With the images in the splits that were decided, where -1 is none. Others of their groups follow them."""
        groups = self.images.group_numbers()
        sides = np.full(groups.max() + 1, UNUSED)
        np.minimum.at(sides, groups[pins >= 0], pins[pins >= 0])
        pins = np.where((pins < 0) & (sides[groups] != UNUSED) & (self.parts != UNUSED), sides[groups], pins)
        given = np.full(len(pins), TRAIN) if self.given is None else self.given
        moves = pins >= 0 if self.is_given else pins == UNUSED
        return replace(self.with_parts(np.where(pins < 0, self.parts, pins)), given=np.where(moves, pins, given))

    def rows(self, *parts: int) -> Indices:
        return np.flatnonzero(self.parts == parts[0] if len(parts) == 1 else np.isin(self.parts, parts))

    def part(self, *parts: int) -> ImageSet:
        return self.images.take(self.rows(*parts))

    def shares_group(self, these: Indices, those: Indices) -> Array:
        groups = self.images.groups
        return np.zeros(len(these), bool) if groups is None else np.isin(groups[these], groups[those])

    @cached_property
    def leaked(self) -> Array:
        """Which test images have a source that is also in train or validation."""
        return self.shares_group(self.rows(TEST), self.rows(TRAIN, VALIDATION))

    @cached_property
    def validation_fold(self) -> Fold:
        """Where choices are made: on validation without what leaks into it, or else on a fifth of train."""
        train, held = self.rows(TRAIN), self.rows(VALIDATION)
        held = held[~self.shares_group(held, train)]
        return (train, held) if len(held) else self.cross_validation(train)[0]

    def cross_validation(self, pool: Indices) -> tuple[Fold, ...]:
        fold = folds(self.images.take(pool), FOLDS, self.seed)
        if not fold.any():
            cause = f"choosing needs images to set aside, but train has {counted(len(pool), 'image')} of one source"
            raise InputError(cause, "add images, or give --split some validation images")
        # The first fold holds an image of every class, so it is scored last, and not at all when one fold will do.
        return tuple((pool[fold != number], pool[fold == number]) for number in range(fold.max(), -1, -1))

    @property
    def as_it_lies(self) -> Array:
        """What the user trains on: the source's own split, even where it has no test set and so was not scored."""
        given = self.given
        return given if given is not None and len(np.unique(given[given <= TEST])) > 1 else self.parts

    def with_validation(self) -> Split:
        parts = self.parts.copy()
        if not (parts == VALIDATION).any():
            parts[self.validation_fold[1]] = VALIDATION
        return self.with_parts(parts)

    def repaired(self) -> Split:
        """The split to hand over: test stays whole, what leaks into it is unused, and there are validation images."""
        parts, rows = self.parts.copy(), np.arange(len(self.parts))
        parts[(parts < TEST) & self.shares_group(rows, self.rows(TEST))] = UNUSED
        offends = (parts == TRAIN) & self.shares_group(rows, rows[parts == VALIDATION])
        if 2 * offends.sum() < (parts == TRAIN).sum():
            parts[offends] = UNUSED
        else:  # drawing validation again costs no images
            parts[parts == VALIDATION] = TRAIN
        if len(np.unique(self.images.labels[parts == TRAIN])) < 2:
            cause = "nearly every training image shares a source with the source's test images, so none would be left"
            raise InputError(cause, "save a new split with --split 60/20/20")
        return self.with_parts(parts).with_validation()


def has_test(parts: Array | None) -> bool:
    return parts is not None and bool((parts == TEST).any() and (parts == TRAIN).any())
