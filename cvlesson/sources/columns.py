"""Labels, parts and groups as numbered text, whatever held them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.core.data import TEST, TRAIN, UNUSED, VALIDATION, Array, Indices
from cvlesson.core.errors import InputError

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_LOT = re.compile(r"(.*[\W_])?(images[\W_]?(part)?|batch|fold|chunk|shard)[\W_]?\d+", re.IGNORECASE)
_PART_SPELLINGS = {
    TRAIN: "train|training|trn",
    VALIDATION: "val|valid|validation|validate|dev|eval|publictest",
    TEST: "test|testing|tst|t10k|holdout|privatetest",
    UNUSED: "unused|unlabell?ed|extra|pred",
}


class Column(NamedTuple):
    codes: Indices  # into `names`; -1 for an empty cell
    names: tuple[str, ...]

    def cells(self) -> list[str]:
        return np.array([*self.names, ""], object)[self.codes].tolist()

    def take(self, rows: Array) -> "Column":
        return Column(self.codes[rows], self.names)

    def renamed(self, rename: Callable[[str], str]) -> "Column":
        """Names that become equal are one, and those that become empty are dropped."""
        return text_column([*map(rename, self.names), ""]).take(self.codes)

    def without_unused_names(self) -> "Column":
        used = np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(used) - 1, -1)
        return Column(renumbered[self.codes], tuple(name for name, kept in zip(self.names, used, strict=True) if kept))


def natural_order(name: str) -> tuple[bool, float, str, str]:
    """A sort key: numbers by value, then text, with the digits inside it by value too."""
    is_number = _NUMBER.fullmatch(name)
    return not is_number, float(name) if is_number else 0, re.sub(r"\d+", lambda run: run[0].zfill(20), name), name


def text_column(cells: Sequence[str]) -> Column:
    names = sorted(set(cells) - {""}, key=natural_order)
    codes = {name: code for code, name in enumerate(names)} | {"": -1}
    return Column(np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)), tuple(names))


def texts(values: Array) -> list[str]:
    """Values as a person would write them: 3.0 is 3, and a missing value is empty."""
    return [_text(value) for value in values.tolist()]


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def array_column(values: Array) -> Column:
    if values.dtype == object:
        return text_column(texts(values))
    distinct, inverse = np.unique(values, return_inverse=True)
    return text_column(texts(distinct)).take(inverse)


def one_per_image(values: Array, count: int) -> Array:
    if values.ndim == 0 or len(values) != count:
        found = len(values) if values.ndim else 1
        raise InputError(f"{found:,} values for {count:,} images", "give exactly one for each image")
    if values.size != count or values.dtype.kind == "V":
        raise InputError(f"each image has values of shape {values.shape[1:]}", "give one number or name for each")
    return values.reshape(count)


def label_column(values: Array, count: int, classes: Sequence[str] | None = None) -> Column:
    """Labels given as names, numbers, one-hot rows, or indices into `classes`. The number -1 means unlabelled."""
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":
        if not (((values == 1).sum(axis=1) == 1) & ((values != 0).sum(axis=1) == 1)).all():
            raise InputError(f"each image has {values.shape[1]} labels that are not one-hot", "give one class an image")
        values = values.argmax(axis=1)
    values = one_per_image(values, count)
    column = array_column(values)
    is_numeric = values.dtype.kind in "iuf"
    if is_numeric and (fraction := next((name for name in column.names if "." in name), None)):
        raise InputError(f"the label {fraction} is not a whole number", "give classes, not measurements")
    if classes is not None and len(classes):
        return _in_order_of(classes, column, is_numeric)
    if is_numeric and "-1" in column.names and column.names != ("-1", "1"):
        return column.renamed(lambda name: "" if name == "-1" else name)
    return column


def _in_order_of(classes: Sequence[str], column: Column, is_numeric: bool) -> Column:
    names = tuple(dict.fromkeys(classes))
    by_name = {name: code for code, name in enumerate(names)}
    by_index = {str(index): by_name[name] for index, name in enumerate(classes)} | {"-1": -1}
    codes = by_index if is_numeric and by_index.keys() >= set(column.names) else by_name
    if strays := [name for name in column.names if name not in codes and not (is_numeric and name in by_index)]:
        raise InputError(f"the label {strays[-1]} is not among the {len(classes)} classes", "number classes from 0")
    if not codes.keys() >= set(column.names):
        raise InputError("some labels are class names and others are indices", "give indices into the classes")
    return Column(np.array([*(codes[name] for name in column.names), -1], np.intp)[column.codes], names)


def part_named(name: str) -> int | None:
    """The part that a folder, file or cell stands for: train, Training Set, seg_test, test1 and the like."""
    name = unicodedata.normalize("NFKC", name).lower()
    for part, spellings in _PART_SPELLINGS.items():
        if re.fullmatch(rf"(.*[\W_])?({spellings})([\W_]*(set|data|dataset|images|imgs|split))?\d*\W*", name):
            return part
    return None


def part_in(name: str) -> int | None:
    """The part that any word of a file's path stands for, the last such word first."""
    words = reversed(re.split(r"[\W_]+", name))
    return next((part for word in words if (part := part_named(word)) is not None), None)


def says_unlabelled(name: str) -> bool:
    return name.lower() in ("unlabeled", "unlabelled")


def are_lots(folders: Iterable[str]) -> bool:
    """Whether these folders only divide a download, as images_part_1 and images_part_2 do."""
    return all(map(_LOT.fullmatch, folders))


def parts_of(column: Column) -> Array:
    """Part numbers from their names; an empty cell is unused."""
    parts = [part_named(name) for name in column.names]
    if None in parts:
        hint = "write train, validation or test, or ignore these with --split-column none"
        raise InputError(f"{column.names[parts.index(None)]!r} is not a part", hint)
    return np.array([*parts, UNUSED], np.int8)[column.codes]


def plain(name: str) -> str:
    """A column's or key's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def first_named(usual: Iterable[str], present: Sequence[str]) -> str | None:
    """The present name that matches the earliest usual one."""
    by_plain_name = {plain(name): name for name in reversed(present)}
    return next((by_plain_name[key] for name in usual if (key := plain(name)) in by_plain_name), None)
