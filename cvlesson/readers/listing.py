"""What a caller asks of a reader, and what it returns: the images' labels, groups and other columns, before pixels."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from cvlesson.utils.arrays import TRAIN, Array, Images, Indices
from cvlesson.utils.errors import InputError, Note


class ReadOptions(NamedTuple):
    """Which images to read, and where their labels, splits and groups are."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    label_regex: str | None = None
    skip_unreadable: bool = False
    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_by: str = "auto"  # auto, none, size, or a column or key
    group_regex: str | None = None
    encoding: str | None = None  # of tables; None tells UTF-8, UTF-16 and Windows-1252 apart
    keeps_unlabelled: bool = False  # even where labels are needed, since decisions may give them one
    need_labels: bool = True  # False accepts unlabelled images and a single class


Item = str | bytes | Array  # a file's path, a file's contents, or H×W×C pixels
LazyItem = Item | Callable[[], Item]  # a function fetches an image that lies inside a large file


class Listing(NamedTuple):
    ids: Array
    items: Sequence[LazyItem] | Array  # where there are `arrays`, ascending row numbers in those
    arrays: tuple[Callable[[], Iterator[Images]], ...] = ()  # each gives batches of one shape, from its file
    flat: Layout | None = None  # how rows of values were made into images
    labels: Column | None = None
    splits: Array | None = None
    groups: Column | None = None
    columns: Mapping[str, Column] = {}  # the table's other columns
    notes: tuple[Note, ...] = ()
    skipped: Mapping[str, list[str]] = {}
    label_hint: str = "give each image a label"
    # Typed labels may have slips, and a guessed column may not hold labels at all. A list of classes is exact.
    labels_from: Literal["typed", "guess", "array", "class list"] = "array"
    is_filtered: bool = False  # the reader has applied --include and --exclude to its files

    def take(self, rows: Array) -> Listing:
        return self._replace(
            ids=self.ids[rows],
            items=self.items[rows] if isinstance(self.items, np.ndarray) else [self.items[row] for row in rows],
            labels=self.labels and self.labels.take(rows),
            splits=None if self.splits is None else self.splits[rows],
            groups=self.groups and self.groups.take(rows),
            columns={name: column.take(rows) for name, column in self.columns.items()},
        )

    def noting(self, *notes: Note) -> Listing:
        return self._replace(notes=(*self.notes, *notes))

    def in_split(self, split: int | None) -> Listing:
        """With every row in this split, unless the rows have their own."""
        if split is None or self.splits is not None:
            return self
        return self._replace(splits=np.full(len(self.ids), split, np.int8))

    def label_column(self) -> Column:
        return self.labels or Column(np.full(len(self.ids), -1, np.intp), ())

    def split_numbers(self) -> Array:
        return np.full(len(self.ids), TRAIN, np.int8) if self.splits is None else self.splits


@contextmanager
def error_context(name: str, *library_errors: type[BaseException]) -> Iterator[None]:
    """Names the file or key in any error, and turns the given errors of a library into bad input."""
    try:
        yield
    except InputError as error:
        raise error.within(name) from None
    except MemoryError:
        raise
    except library_errors as error:
        why = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{name} cannot be read: {why}", "check the file, or fetch or write it again") from None


def fetched(item: LazyItem) -> Item:
    return item() if callable(item) else item


def joined(listings: Sequence[Listing]) -> Listing:
    """One listing after another. Where any has splits, the rows of those without are training rows."""
    if len(listings) == 1:
        return listings[0]
    arrays = tuple(array for listing in listings for array in listing.arrays)
    layouts = list(dict.fromkeys(listing.flat for listing in listings if listing.flat))
    if len(layouts) > 1:
        cause = f"the splits' rows differ: some look like {layouts[0]}, and others like {layouts[1]}"
        raise InputError(cause, "save the images in an NPZ file, as N×H×W×C")
    counts = [len(listing.ids) for listing in listings]
    rows = np.arange(sum(counts))
    are_numbered = all(listing.ids.dtype.kind in "iu" for listing in listings)
    has_splits = any(listing.splits is not None for listing in listings)
    names = dict.fromkeys(name for listing in listings for name in listing.columns)
    columns = {name: joined_column([listing.columns.get(name) for listing in listings], counts) for name in names}
    return listings[0]._replace(
        ids=rows if are_numbered else np.concatenate([listing.ids.astype(str) for listing in listings]),
        items=rows if arrays else [item for listing in listings for item in listing.items],
        arrays=arrays,
        flat=next(iter(layouts), None),
        labels=joined_column([listing.labels for listing in listings], counts),
        splits=np.concatenate([listing.split_numbers() for listing in listings]) if has_splits else None,
        groups=joined_column([listing.groups for listing in listings], counts),
        columns={name: column for name, column in columns.items() if column},
        notes=tuple(dict.fromkeys(note for listing in listings for note in listing.notes)),
    )


class Layout(NamedTuple):
    height: int
    width: int
    channels: int
    channels_first: bool = False

    def __str__(self) -> str:
        if self.height == 1:
            return "features, since they show no picture"
        order = "a channel at a time" if self.channels_first else "each pixel's channels side by side"
        return f"{self.width}x{self.height} " + ("grey images" if self.channels == 1 else f"colour images, {order}")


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


def label_column(values: Array, count: int, classes: Sequence[str]) -> Column:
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
