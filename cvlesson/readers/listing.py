"""What a caller asks of a reader, and what it returns: all that is known of the images before their pixels are read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

import numpy as np

from cvlesson.readers.columns import Column, joined_column
from cvlesson.utils.arrays import TRAIN, Array, Images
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
