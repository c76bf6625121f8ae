"""Labels, groups and other columns as numbered text, whatever held them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvlesson.utils.arrays import Array, Indices
from cvlesson.utils.errors import InputError

Order = Callable[[str], Any] | None

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


class Column(NamedTuple):
    codes: Indices  # into `names`; -1 for an empty cell
    names: tuple[str, ...]

    def cells(self) -> list[str]:
        return np.array([*self.names, ""], object)[self.codes].tolist()

    def take(self, rows: Array) -> Column:
        """The row -1 gives an empty cell."""
        return Column(np.append(self.codes, -1)[rows], self.names)

    def renamed(self, rename: Callable[[str], str]) -> Column:
        """Names that become equal are one, and those that become empty are dropped."""
        return text_column([*map(rename, self.names), ""]).take(self.codes)

    def without(self, names: set[str]) -> Column:
        return self.renamed(lambda name: "" if name in names else name) if names else self

    def counts(self) -> Indices:
        """Of each name."""
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def matches(self, other: Column) -> bool:
        """Whether both divide the rows in the same way, under whatever names."""
        pairs = np.unique(self.codes * (len(other.names) + 1) + other.codes)
        return len(pairs) == len(np.unique(self.codes)) == len(np.unique(other.codes))

    def without_unused_names(self) -> Column:
        used = self.counts() > 0
        renumbered = np.append(np.cumsum(used) - 1, -1)
        return Column(renumbered[self.codes], tuple(name for name, kept in zip(self.names, used, strict=True) if kept))


def natural_order(name: str) -> tuple[bool, float, str, str]:
    """A sort key: numbers by value, then text, with the digits inside it by value too."""
    is_number = _NUMBER.fullmatch(name)
    return not is_number, float(name) if is_number else 0, re.sub(r"\d+", lambda run: run[0].zfill(20), name), name


def text_column(cells: Sequence[str], order: Order = natural_order) -> Column:
    """An `order` of None sorts as plain text, which is much quicker."""
    names = sorted(set(cells) - {""}, key=order)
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


def array_column(values: Array, order: Order = natural_order) -> Column:
    if values.dtype == object:
        return text_column(texts(values), order)
    distinct, inverse = np.unique(values, return_inverse=True)
    return text_column(texts(distinct), order).take(inverse)


def one_per_image(values: Array, count: int) -> Array:
    if len(values) != count:
        raise InputError(f"{len(values):,} values for {count:,} images", "give exactly one for each image")
    if values.size != count or values.dtype.kind == "V":
        raise InputError(f"each image has values of shape {values.shape[1:]}", "give one number or name for each")
    return values.reshape(count)


def joined_column(columns: Sequence[Column | None], counts: Sequence[int]) -> Column | None:
    """One after another, where each has `counts` rows. The order of the names is kept if all have the same."""
    names = {column.names for column in columns if column and column.names}
    if not names:
        return None
    filled = [column or Column(np.full(count, -1), ()) for column, count in zip(columns, counts, strict=True)]
    if len(names) == 1:
        return Column(np.concatenate([column.codes for column in filled]), names.pop())
    return text_column([cell for column in filled for cell in column.cells()])


def label_column(values: Array, count: int, classes: Sequence[str] | None = None) -> Column:
    """Labels given as names, numbers, one-hot rows, or indices into `classes`."""
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":
        if not (((values == 1).sum(axis=1) == 1) & ((values != 0).sum(axis=1) == 1)).all():
            raise InputError(f"each image has {values.shape[1]} labels that are not one-hot", "give one class an image")
        values = values.argmax(axis=1)
    column = array_column(one_per_image(values, count))
    is_numeric = values.dtype.kind in "iuf"
    if is_numeric and (fraction := next((name for name in column.names if "." in name), None)):
        raise InputError(f"the label {fraction} is not a whole number", "give classes, not measurements")
    return _in_order_of(classes, column, is_numeric) if classes else column


def _in_order_of(classes: Sequence[str], column: Column, is_numeric: bool) -> Column:
    """The index -1 means no label. Two indices are two classes, even under one name: ImageNet has two cranes."""
    codes = {str(index): index for index in range(-1, len(classes))}
    if is_numeric and codes.keys() >= set(column.names):
        repeats = Counter(classes)
        classes = [name if repeats[name] == 1 else f"{name} ({index})" for index, name in enumerate(classes)]
    else:
        classes = list(dict.fromkeys(classes))
        codes = {name: index for index, name in enumerate(classes)}
    if strays := [name for name in column.names if name not in codes]:
        raise InputError(f"the label {strays[-1]} is not among the {len(classes)} classes", "number classes from 0")
    return Column(np.array([*(codes[name] for name in column.names), -1], np.intp)[column.codes], tuple(classes))


def plain(name: str) -> str:
    """A column's or key's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def first_named(usual: Iterable[str], present: Sequence[str]) -> str | None:
    """The present name that matches the earliest usual one."""
    by_plain_name = {plain(name): name for name in reversed(present)}
    return next((by_plain_name[key] for name in usual if (key := plain(name)) in by_plain_name), None)


# A spreadsheet's error in any language, such as #N/A, #NV or #VALUE!, and what pandas and databases write for no value.
NO_VALUE = re.compile(r"#N/?[ABDV]|#[^\s#]{2,}[!?]|<NA>|\\N|N/A|n/a|NaN|nan|NULL|null")
