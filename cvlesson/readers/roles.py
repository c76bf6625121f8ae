"""Which column or key holds the labels, splits, groups and ids, and which split a name stands for."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.readers.listing import NO_VALUE, Column, Listing, ReadOptions, first_named, joined, plain
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION, Array
from cvlesson.utils.errors import InputError, Note, a_few, counted, unknown

_SPELLINGS = {
    TRAIN: "train|training|trn",
    VALIDATION: "val|valid|validation|validate|dev|eval|publictest",
    TEST: "test|testing|tst|t10k|holdout|privatetest",
    UNUSED: "unused|unlabell?ed|extra|pred",
}
_ANY_SPELLING = re.compile("|".join(_SPELLINGS.values()), re.IGNORECASE)
TRAIN_AND_VALIDATION = re.compile(r"train[\W_]?val(id|idation)?", re.IGNORECASE)
ALL_SPLITS = re.compile(r"partition|train[\W_]*(val|test)\w*split", re.IGNORECASE)  # a file that assigns each image


def split_named(name: str) -> int | None:
    """For train, Training Set, seg_test, test1 and the like."""
    name = TRAIN_AND_VALIDATION.sub("train", unicodedata.normalize("NFKC", name).lower())
    for split, spellings in _SPELLINGS.items():
        if re.fullmatch(rf"(.*[\W_])?({spellings})([\W_]*(set|data|dataset|images|imgs|split))?\d*\W*", name):
            return split
    return None


def split_in(path: str) -> int | None:
    """The split that any word of a path stands for, the last such word first: train_list.txt, testLabels.csv."""
    words = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", TRAIN_AND_VALIDATION.sub("train", path))
    return next((split for split in map(split_named, reversed(words)) if split is not None), None)


def kept_apart(splits: Mapping[str, int | None]) -> tuple[dict[str, int], list[Note]]:
    """Beside `test`, `test_ood` is another set and not more of the same. It is unused, as is an unknown name."""
    # Names that differ only in their numbers are pieces of one set. A plain name goes before any other.
    bare = {name: re.sub(r"(set)?\d*$", "", plain(unicodedata.normalize("NFKC", name))) for name in splits}
    bare = {name: "" if _ANY_SPELLING.fullmatch(word) else word for name, word in bare.items()}
    first = {split: min(bare[name] for name in splits if splits[name] == split) for split in splits.values()}
    numbers = {name: UNUSED if split is None or bare[name] != first[split] else split for name, split in splits.items()}
    others = [name for name in splits if numbers[name] != splits[name]]
    text = f"Left unused, as neither train, validation nor test: {a_few(others)}."
    return numbers, [Note("warning", "other-splits", text)] if others else []


def read_by_split(paths: Sequence[str], kind: str, read: Callable[[str], Listing]) -> Listing:
    """One file alone, or one for each split with training first."""
    splits = [split_in(path) for path in paths]
    if len(paths) > 1 and (None in splits or len(set(splits)) < len(splits)):
        raise several(kind, paths)
    return joined([read(path).in_split(split) for split, path in sorted(zip(splits, paths, strict=True))])


def several(kind: str, paths: Sequence[str]) -> InputError:
    hint = "give one of them to --data, or leave the others out with --exclude"
    return InputError(f"there are several {kind}: {a_few(sorted(paths), 6)}", hint)


def splits_in_column(name: str, column: Column) -> Array | None:
    """Each row's split if the column holds splits, as names, as a flag or as numbers. An empty cell is unused."""
    values = [value.lower() for value in column.names[:20]]
    shares = column.counts() / max(1, len(column.codes))
    flag = re.match(r"is[\W_]?([a-z]+)|(train)[\W_]*test[\W_]*split", name.lower())
    marked = split_named(flag[1] or flag[2]) if flag else None
    splits: list[int | None]
    if marked is not None and values in (["0", "1"], ["false", "true"]) and (marked == TRAIN or shares[1] <= 0.5):
        splits = [TEST if marked == TRAIN else TRAIN, marked]
    elif re.search("split|partition", name.lower()) and values == ["0", "1", "2"] and shares[0] > 0.5:
        splits = [TRAIN, VALIDATION, TEST]  # folds would be of one size
    else:
        named = {value: split_named(value) for value in values}
        named |= {} if None in named.values() else kept_apart(named)[0]
        splits = [named[value] for value in values]
    if None in splits or len(splits) < len(column.names):
        return None
    return np.array([*splits, UNUSED], np.int8)[column.codes]


LABELS = ("label", "labels", "class", "class name", "label name", "category", "target", "targets", "y", "class id")
GROUPINGS_WITHOUT_COLUMN = ("auto", "none", "size")
_SPLITS = ("split", "splits", "parts", "part", "subset", "set", "partition", "usage")
_GROUPS = ("group", "groups")


class Roles(NamedTuple):
    label: str | None = None
    split: str | None = None
    group: str | None = None
    id: str | None = None


def named(asked: str | None, usual: Sequence[str], present: Sequence[str], kind: str = "column") -> str | None:
    """The name that was asked for, which must be present, or else the first usual one."""
    if asked is None:
        return first_named(usual, present)
    found = asked if asked in present else first_named([asked], present)
    if found is None:
        raise unknown(kind, asked, present)
    return found


def roles_in(present: Sequence[str], reading: ReadOptions, kind: str = "column") -> Roles:
    """By the options and the usual names. `present` leaves out the images, so a y beside an x is a coordinate."""
    labels = [name for name in LABELS if name != "y" or not first_named(["x"], present)]
    group = None if reading.group_by in GROUPINGS_WITHOUT_COLUMN else reading.group_by
    return Roles(
        label=named(reading.label_column, labels, present, kind),
        split=None if reading.split_column == "none" else named(reading.split_column, _SPLITS, present, kind),
        group=named(group, _GROUPS if reading.group_by == "auto" else (), present, kind),
        id=first_named(("ids", "id"), present),
    )


def with_columns(listing: Listing, roles: Roles, columns: Mapping[str, Column], reading: ReadOptions) -> Listing:
    """A listing that has its labels already, with the splits, groups and other columns of a table."""
    columns = {name: column.without(set(filter(NO_VALUE.fullmatch, column.names))) for name, column in columns.items()}
    ignored = (roles.label, roles.group, roles.id, first_named(_GROUPS, list(columns)), "issue")
    others = {name: column for name, column in columns.items() if name not in ignored}
    if roles.split and roles.split in columns:
        listing = _with_named_splits(listing, roles.split, columns[roles.split], reading.split_column is not None)
    for name, column in list(others.items()):
        splits = splits_in_column(name, column)
        is_split = splits is not None and TRAIN in splits and len(column.names) > 1
        if is_split and listing.splits is None:
            listing = listing._replace(splits=splits)
        if is_split or (name == roles.split and listing.splits is not None):
            del others[name]
    rivals = [name for name in others if first_named(LABELS, [name]) and name.lower() != "y"]
    for name in [name for name in rivals if listing.labels and listing.labels.matches(others[name])]:
        del others[name]  # the same classes under other names
        rivals.remove(name)
    if listing.labels and rivals and reading.label_column is None:
        text = f"The labels are read from column {roles.label}, not {a_few(rivals)}. --label-column chooses."
        listing = listing.noting(Note("warning", "label-column", text))
    groups = columns[roles.group] if roles.group else None
    return listing._replace(groups=groups if groups and groups.names else None, columns=others)


def _with_named_splits(listing: Listing, name: str, column: Column, was_asked: bool) -> Listing:
    splits = splits_in_column(name, column)
    if splits is None:
        strays = [value for value in column.names if split_named(value) is None]
        if was_asked or first_named(_SPLITS[:2], [name]) or len(strays) < len(column.names):
            hint = "write train, validation or test, or ignore these with --split-column none"
            raise InputError(f"column {name}: {(strays or column.names)[0]!r} is not a split", hint)
        return listing  # such as a part of the body, or a set of cards
    by_name = {value: split_named(value) for value in column.names}
    if None not in by_name.values():
        listing = listing.noting(*kept_apart(by_name)[1])
    empty = int((column.codes < 0).sum())
    if 0 < empty < len(splits):
        text = f"No split is given for {counted(empty, 'row')}, left unused."
        listing = listing.noting(Note("warning", "no-part", text))
    return listing._replace(splits=splits)
