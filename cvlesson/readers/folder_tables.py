"""Lays the tables and lists in a folder over what its folders say. One that is not used is named in a warning."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from cvlesson.readers.decoding.formats import is_image_name
from cvlesson.readers.files import FileLookup, selector
from cvlesson.readers.folder import MASKS
from cvlesson.readers.listing import Listing, ReadOptions, error_context, first_named, joined, natural_order
from cvlesson.readers.manifest import Header, find_header, finds, read_manifest, says_labels, split_of
from cvlesson.readers.roles import ALL_SPLITS, TRAIN_AND_VALIDATION, roles_in, several, split_named
from cvlesson.readers.text_table import INDEX, TABLE_EXTENSIONS, TextTable, as_csv, read_text_table
from cvlesson.utils.arrays import TRAIN, Indices
from cvlesson.utils.errors import InputError, Note, a_few
from cvlesson.utils.quoting import SPLIT_COLUMNS, SPLIT_IMAGES

_NAMED_AS_TABLE = re.compile(r"(label|split|train|test|annot|meta)[^/]*\.(csv|tsv|xlsx?|ods|mat|jsonl?|parquet)$")
_SCANNED_EXTENSIONS = (*TABLE_EXTENSIONS, ".json", ".xml", ".yaml", ".yml", ".lst", ".list")
_TRIED_LINES = 200
_SCANNED_BYTES = 1 << 16
_LEAST_NAMED = 3  # a readme may give one or two images as examples


def is_table_name(path: str) -> bool:
    name = posixpath.basename(path).lower()
    return name.endswith(TABLE_EXTENSIONS) and "submission" not in name


def with_tables(root: Path, paths: Sequence[str], folder: Listing, reading: ReadOptions) -> Listing:
    """`folder` is what the folders alone say, and `paths` are all files, before --include and --exclude."""
    masks, is_wanted = set(folder.skipped.get(MASKS, ())), selector(reading._replace(include=()))
    images = [path for path in paths if is_image_name(path)]
    files = [path for path in sorted({*paths} - {*images}) if is_wanted(path) and "submission" not in path.lower()]
    images = [path for path in images if path not in masks]
    image_names = set(map(posixpath.basename, images)) if files else set()
    stems = {name.rpartition(".")[0] for name in image_names}
    # 1.txt beside 1.jpg holds that image's boxes or caption.
    files = [path for path in files if Path(path).stem not in stems or Path(path).stem.isalpha()]
    tables = _Tables(FileLookup(root, images), images, folder, reading)
    found = tables.read(list(filter(is_table_name, files)))
    listing, used = _overlaid_with(folder, found, tables.main)
    files = [path for path in files if path not in tables.decisions]

    names = image_names | {stem for stem in stems if not stem.isdigit()}
    unused = [
        path
        for path in files
        if path not in used
        and (path in tables.naming or _NAMED_AS_TABLE.search(path.lower()) or _mentions(root / path, names))
    ]
    if unused:
        text = f"Not used, though it may label or split the images: {a_few(unused, 6)}. --data takes a table itself."
        listing = listing.noting(Note("warning", "unused-table", text))
    if not used:
        passed = a_few([path for path in files if path in unused or is_table_name(path)])
        hint = f"{listing.label_hint}; no labels for these files were found in {passed}"
        return listing._replace(label_hint=hint) if passed else listing
    is_accounted = {*listing.ids.tolist(), *used}
    skipped = {**folder.skipped, f"not listed in {a_few(used)}": folder.ids.tolist()}
    return listing._replace(
        notes=(Note("info", "layout", f"The folder is read through {a_few(used, 6)}."), *listing.notes),
        skipped={reason: [path for path in own if path not in is_accounted] for reason, own in skipped.items()},
    )


class _Tables:
    """Reads the tables that name the images."""

    def __init__(self, lookup: FileLookup, images: Sequence[str], folder: Listing, reading: ReadOptions) -> None:
        self._lookup, self._images, self._folder, self._reading = lookup, images, folder, reading
        self.naming: set[str] = set()  # those that name the images, used or not
        self.main: set[str] = set()  # those at the top or in a split's folder, which may overrule class folders
        self.decisions: set[str] = set()  # as the review page downloads them; only --decisions reads those

    def read(self, names: Sequence[str]) -> dict[str, Listing]:
        parents = {posixpath.dirname(path) + "/" for path in self._images} if names else set()
        headed: dict[str, Header] = {}
        for name in names:
            place, file = posixpath.split(name)
            below = [not place or parent.startswith(f"{place}/") for parent in parents]
            is_at_top = all(below) or (any(below) and split_named(posixpath.basename(place)) is not None)
            if is_at_top and (says_labels(file) or not file.lower().endswith(".txt")):
                self.main.add(name)
            # A table inside one class's folder cannot speak for the set.
            if is_at_top or not any(below):
                with self._passing_over(name):
                    if header := self._header(name):
                        headed[name] = header
        headed = {name: header for name, header in headed.items() if not self._is_result(name, header, len(headed) - 1)}
        columns = [column for header in headed.values() for column in header.names]
        asked = self._reading.path_column or self._reading.label_column or self._reading.split_column
        if not headed and self._reading.need_labels and asked not in (None, "none"):
            raise InputError(f"the folder holds no manifest with a column {asked!r}", "give the manifest to --data")
        if headed:
            with error_context(a_few(list(headed))):
                roles_in(columns, self._reading)
        listings = {}
        for name, header in headed.items():
            with self._passing_over(name):
                listings[name] = self._listing(name, self._table(name), header)
        return listings

    @contextmanager
    def _passing_over(self, name: str) -> Iterator[None]:
        """A fault in a main table ends the run. Any other table is left to the warning."""
        try:
            yield
        except InputError as error:
            if name in self.main and (name in self.naming or not self._reading.path_column):
                raise InputError(error.cause, f"{error.hint}; or pass it over with --exclude") from None

    def _table(self, name: str, most_lines: int | None = None) -> TextTable:
        """A file that assigns the splits may name the images by their ids in the index beside it."""
        table = read_text_table(self._lookup.root / name, self._reading.encoding, most_lines)
        index = table.path.with_name(INDEX)
        if not ALL_SPLITS.search(table.path.name) or not index.is_file():
            return table
        paths = {cells[0]: cells[-1] for _, cells in read_text_table(index, self._reading.encoding).rows()}
        return TextTable(table.path, as_csv([paths.get(cells[0], cells[0]), *cells[1:]] for _, cells in table.rows()))

    def _header(self, name: str) -> Header | None:
        """None for a table that does not name the images."""
        table = self._table(name, _TRIED_LINES)
        header = find_header(table, self._reading.path_column, self._lookup)
        if header and header.names[0] == "digest" and "reviewed" in header.names:
            self.decisions.add(name)
        if header is None or name in self.decisions:
            return None
        cells = header.first_paths(table)
        if not (name in self.main and any(map(is_image_name, cells))) and not finds(table, cells, self._lookup):
            return None
        self.naming.add(name)
        return header

    def _is_result(self, name: str, header: Header, others: int) -> bool:
        """A saved split would hide later changes to the folder, so it is read only where the folder rests on it."""
        own_images = posixpath.splitext(name)[0] + SPLIT_IMAGES
        if not set(SPLIT_COLUMNS) <= set(header.names) or all(path.startswith(own_images) for path in self._images):
            return False
        return bool(others or self._reading.label_regex or len(self._folder.label_column().names) > 1)

    def _listing(self, name: str, table: TextTable, header: Header) -> Listing:
        reading, may_guess = self._reading, self._reading.label_column is None
        # An option's column may be in another table: test.csv has no labels.
        for option, default in (("label_column", None), ("split_column", None), ("group_by", "auto")):
            value = getattr(reading, option)
            if value not in (None, "none") and not first_named([value], header.names):
                reading = reading._replace(**{option: default})  # type: ignore[arg-type]
        read = partial(read_manifest, table, header, reading, self._lookup)
        try:
            listing = read(may_guess=may_guess)
        except InputError:
            if len(self._folder.label_column().names) < 2 or says_labels(table.path.name):
                raise
            listing = read(may_guess=False)  # beside class folders, columns of 0 and 1 need not be classes
        if not may_guess or listing.labels is None:
            return listing if reading.label_column else listing._replace(labels=None)
        classes = self._folder.label_column().take(_rows_in(self._folder, listing)).without_unused_names()
        is_sure = listing.labels_from != "guess" or says_labels(table.path.name) or classes.matches(listing.labels)
        if len(classes.names) < 2 or (name in self.main and is_sure):
            return listing
        notes = []
        if not classes.matches(listing.labels):
            text = f"The labels are the folders' names, though {name} differs. --label-column takes a column of it."
            notes.append(Note("warning", "label-column", text))
        return read(may_guess=False)._replace(labels=None).noting(*notes)


def _mentions(path: Path, image_names: set[str]) -> bool:
    """Whether a text that was not understood starts by naming some of the images."""
    if not path.name.lower().endswith(_SCANNED_EXTENSIONS) or not path.is_file():
        return False
    with error_context(path.name, OSError), path.open("rb") as file:
        words = re.findall(r"[\w.-]+", file.read(_SCANNED_BYTES).decode(errors="replace"))
    return len(image_names.intersection(words)) >= _LEAST_NAMED


def _overlaid_with(folder: Listing, found: Mapping[str, Listing], main: set[str]) -> tuple[Listing, list[str]]:
    """The folder under its tables, and the names of those that were used."""
    rivals: dict[int | str, list[str]] = defaultdict(list)
    for name, table in found.items():
        split = split_of(name)
        whole = "labels" if table.labels else "splits" if table.splits is not None else "columns"
        rivals[whole if split is None else split].append(name)
    of_splits = {split: _best(names, found, main) for split, names in rivals.items() if isinstance(split, int)}
    if TRAIN in of_splits and found[of_splits[TRAIN]].labels:
        rivals.pop("labels", None)
    listing, used = folder, list[str]()
    layers: list[dict[str, int | None]]
    layers = [{_best(rivals[kind], found, main): None} for kind in ("labels", "splits") if kind in rivals]
    layers.append({of_splits[split]: split for split in sorted(of_splits)})
    for layer in filter(None, layers):
        overlaid = _overlaid(listing, joined([found[name].in_split(split) for name, split in layer.items()]))
        if overlaid is not None:
            listing, used = overlaid, [*used, *layer]
    for name in rivals["columns"]:
        table = found[name]
        if not len(listing.ids):  # the images lie outside the folder
            listing, used = table, [*used, name]
        elif (table.columns or table.groups) and len(set(table.ids.tolist())) == len(table.ids):
            hint = listing.label_hint if used else table.label_hint
            listing, used = _completed(listing, table).noting(*table.notes)._replace(label_hint=hint), [*used, name]
        elif posixpath.basename(name) == INDEX and set(table.ids.tolist()) >= set(listing.ids.tolist()):
            used.append(name)
    return listing, used


def _best(names: list[str], found: Mapping[str, Listing], main: set[str]) -> str:
    """Of numbered lists, such as train1.txt to train10.txt, the first. Other rivals with labels are refused."""

    def rank(name: str) -> tuple[bool, ...]:
        table, is_union = found[name], TRAIN_AND_VALIDATION.search(name) is not None
        return table.labels is None, name not in main, name.endswith(".txt"), table.labels_from == "guess", is_union

    best = min(names, key=lambda name: (rank(name), natural_order(name)))
    tied = [name for name in names if rank(name) == rank(best)]
    if found[best].labels and len({re.sub(r"\d+", "", name) if name.endswith(".txt") else name for name in tied}) > 1:
        raise several("manifests", tied)
    return best


def _overlaid(base: Listing, top: Listing) -> Listing | None:
    """The rows of `top`, and those of `base` in splits that it has none of. None if `top` labels other classes."""
    notes = [note for note in base.notes if note.code != "layout" or top.labels is None]
    top = _completed(top, base).noting(*notes)
    is_left = ~np.isin(base.split_numbers(), top.split_numbers()) & (_rows_in(top, base) < 0)
    rest = base.take(np.flatnonzero(is_left))._replace(notes=())
    if not len(rest.ids):
        return top
    classes, has_train = rest.label_column().without_unused_names(), TRAIN in top.split_numbers()
    if top.labels and classes.names and set(classes.names).isdisjoint(top.labels.names):
        return top if has_train else None
    return joined([top, rest._replace(labels=classes)] if has_train else [rest._replace(labels=classes), top])


def _completed(listing: Listing, other: Listing) -> Listing:
    """With the labels, splits, groups and columns that it lacks and `other` has for the same files."""
    rows = _rows_in(other, listing)
    if listing.labels is None and other.labels is not None:
        labels = other.labels.take(rows).without_unused_names()
        listing = listing._replace(labels=labels if len(labels.names) > 1 else None)  # images/ is no class
    if listing.splits is None and other.splits is not None:
        listing = listing._replace(splits=np.append(other.splits, np.int8(TRAIN))[rows])
    columns = {name: column.take(rows) for name, column in other.columns.items()}
    groups = listing.groups or (other.groups and other.groups.take(rows))
    return listing._replace(groups=groups, columns={**columns, **listing.columns})


def _rows_in(other: Listing, listing: Listing) -> Indices:
    """For each file of `listing`, its row in `other`, or -1."""
    rows = {path: row for row, path in enumerate(other.ids.tolist())}
    return np.array([rows.get(path, -1) for path in listing.ids.tolist()], np.intp)
