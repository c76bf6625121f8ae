"""Tables that list image files, with their labels and perhaps splits and groups."""

import operator
import os
import posixpath
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np

from cvlesson.readers.decoding.formats import is_image_name
from cvlesson.readers.files import FileLookup, folded
from cvlesson.readers.labels import ONE_CLASS_EACH, UNLABELLED
from cvlesson.readers.listing import Column, Listing, ReadOptions, error_context, first_named, plain, text_column
from cvlesson.readers.roles import ALL_SPLITS, roles_in, split_in, split_named
from cvlesson.readers.text_table import Cells, TextTable, whole, with_cells
from cvlesson.utils.arrays import TRAIN, Array
from cvlesson.utils.errors import InputError, Note, a_few, counted, unknown
from cvlesson.utils.quoting import SPLIT_COLUMNS

_PATHS = ("path", "file path", "image path", "img path", "file name", "file", "image", "img", "image name", "fname")
_PATHS_WITHOUT_EXTENSION = ("image id", "img id", "id", "name")
_TRIED_PATHS = 20
_MARKS = {"1": True, "true": True, "0": False, "false": False, "": False}
_MOST_CONFLICTING = 0.1  # the share of files with several labels that may be slips
_LEAST_CAPTIONS = 10  # fewer rows may all have different labels


class Header(NamedTuple):
    start: int  # the line after which the rows start
    names: Cells  # 1, 2, 3 and so on where the table has none
    path_name: str

    def first_paths(self, table: TextTable) -> Cells:
        index = self.names.index(self.path_name)
        return [row[index] for _, row in islice(table.rows(self.start), _TRIED_PATHS) if len(row) > index]


def find_header(table: TextTable, path_column: str | None, lookup: FileLookup) -> Header | None:
    top = list(table.top())
    first = next((index for index, (_, cells) in enumerate(top) if any(map(is_image_name, cells))), None)
    # The header is the last fit above the first file, since a title may hold the same words.
    above = top if first is None else top[:first][::-1]
    usual = [path_column] if path_column else [*_PATHS, *_PATHS_WITHOUT_EXTENSION]
    found = next((Header(line, cells, name) for line, cells in above if (name := first_named(usual, cells))), None)
    if path_column and top and not found:
        raise unknown("column", path_column, (above or top)[0][1])
    if path_column or not top or (found and first is None):
        return found
    if first is None:  # names without an extension, in the first column
        line, cells = top[0]
        has_header = not finds(table, cells[:1], lookup)
        found = Header(line, cells, cells[0]) if has_header else _unnamed_header(table, 0, cells, 0)
        paths = found.first_paths(table)
        # Any column of small numbers would lead to 1.png and 2.png.
        may_be_names = not "".join(paths).isdigit() or cells[0].lower().endswith("id") or says_labels(table.path.name)
        return found if may_be_names and finds(table, paths, lookup) else None
    row = top[first][1]
    files = [index for index, cell in enumerate(row) if is_image_name(cell)]
    if found and (found.names.index(found.path_name) in files or first_named(_PATHS, found.names)):
        return found
    line, cells = above[0] if above else (0, [])
    if sum(map(bool, cells)) >= sum(map(bool, row)) and len(cells) > files[0]:
        return Header(line, cells, cells[files[0]])
    return _unnamed_header(table, line, row, files[0])


def _unnamed_header(table: TextTable, start: int, row: Cells, path_index: int) -> Header:
    names = [str(index + 1) for index in range(len(row))]
    if len(row) == 2 and ALL_SPLITS.search(table.path.stem):
        names[1 - path_index] = table.path.stem
    return Header(start, names, names[path_index])


def finds(table: TextTable, cells: Cells, lookup: FileLookup) -> bool:
    """Whether most of these cells lead to files."""
    name = lookup.relative(table.path)
    try:
        paths = lookup.located(name, cells, [split_of(name) or TRAIN] * len(cells))
    except InputError:  # Class 1 is not cat/1.png, nor dog/1.png.
        return False
    return 2 * sum((lookup.root / path).is_file() for path in paths) > len(paths)


def split_of(name: str) -> int | None:
    """The split that a table is for, by its name or else its folder's: val_annotations.txt, train/metadata.csv."""
    folder, _, file = name.rpartition("/")
    if ALL_SPLITS.search(file):
        return None
    split = split_in(file)
    return split_named(folder.rpartition("/")[2]) if split is None else split


def says_labels(name: str) -> bool:
    """Whether a table's file name is that of a list of labels."""
    return split_in(name) is not None or re.fullmatch(r"(\w*labels?|list)\.\w+", name.lower()) is not None


def read_manifest(
    table: TextTable, header: Header, reading: ReadOptions, lookup: FileLookup, may_guess: bool = True
) -> Listing:
    """Its ids are paths from the lookup's root. With `may_guess`, a column of any name may give the labels."""
    name, names = lookup.relative(table.path), header.names
    rows = _rows(table, header)
    with error_context(name):
        roles = roles_in(names, reading)
        if twice := [column for column in (header.path_name, *roles) if column and names.count(column) > 1]:
            raise InputError(f"two columns are called {twice[0]}", "rename one")
        cells = {column: [row[index] for row in rows] for index, column in enumerate(names)}
        written = cells[header.path_name]
        if header.path_name not in (roles.label, roles.group):
            del cells[header.path_name]
        listing = with_cells(Listing(np.arange(len(rows)), []), table, roles, cells, reading)
        if may_guess and not roles.label and reading.label_regex is None:
            listing = _with_guessed_labels(listing, written, says_labels(table.path.name))
        paths = lookup.located(name, written, listing.in_split(split_of(name)).split_numbers().tolist())
        repeats = _repeats(name, paths, listing.labels if reading.need_labels else None)
        repeats += _namesakes(name, written, paths, is_saved_split=set(SPLIT_COLUMNS) <= set(names))
    root = f"{lookup.root}{os.sep}"
    return listing.noting(*repeats)._replace(
        ids=np.array(paths, str),
        items=[path if path[:1] == "/" or path[1:3] == ":/" else root + path for path in paths],
        splits=_splits_in_paths(paths) if listing.splits is None else listing.splits,
        columns={column: values for column, values in listing.columns.items() if not column.isdigit()},
    )


def _rows(table: TextTable, header: Header) -> list[Cells]:
    rows, width, path_index = [], len(header.names), header.names.index(header.path_name)
    for line, cells in table.rows(header.start):
        if any(cells[width:]):
            cause = f"{table.path.name}, line {line}: {len(cells)} cells under {width} columns"
            raise InputError(cause, f"put quotes around a cell that holds {table.separator!r}")
        cells += [""] * (width - len(cells))
        path = cells[path_index]
        if path.casefold() == header.path_name.casefold() and not path.isdigit():  # where files were joined
            continue
        is_remark = width > 1 and not any(cells[1:]) and not is_image_name(cells[0])
        if is_remark and (not path or " " in path or path.startswith("#")):
            continue
        if not path:
            cause = f"{table.path.name}, line {line}: no file is named beside {a_few(list(filter(None, cells)))}"
            raise InputError(cause, "fill in the path, or delete the row")
        rows.append(cells)
    return rows


def _with_guessed_labels(listing: Listing, paths: Cells, is_list_of_labels: bool) -> Listing:
    """Where no column has a usual name: a column per class, the only other one, or the first of a plain list."""
    names, columns = list(listing.columns), list(listing.columns.values())
    marks = [[_MARKS.get(whole(value).lower()) for value in (*column.names[:9], "")] for column in columns]
    if len(columns) > 1 and all(None not in own and len(own) <= 9 for own in marks):
        marked = np.array([np.array(own)[column.codes] for own, column in zip(marks, columns, strict=True)])
        if several := [paths[row] for row in np.flatnonzero(marked.sum(axis=0) > 1)]:
            raise InputError(f"several classes are marked for {a_few(several)}", ONE_CLASS_EACH)
        classes = np.array(["" if plain(name) in UNLABELLED else name for name in names])
        labels = text_column(np.where(marked.any(axis=0), classes[marked.argmax(axis=0)], "").tolist())
    elif len(columns) == 1 or (is_list_of_labels and names[:1] == ["2"]):
        several = [paths[row] for row in np.flatnonzero(columns[1].codes >= 0)] if names[1:2] == ["3"] else []
        if 0 < len(several) < len(paths):
            raise InputError(f"some images have several labels: {a_few(several)}", ONE_CLASS_EACH)
        names, labels = names[:1], columns[0].renamed(whole)
        if len(paths) >= _LEAST_CAPTIONS and len(labels.names) > 0.9 * len(paths):  # captions, ids or measurements
            return listing
        # Among several numbers the first may be the edge of a box. Those have stray values, and classes do not.
        if len(columns) > 1 and labels.names[:1] and labels.names[0].isdigit() and 1 in np.bincount(labels.codes + 1):
            return listing
    else:
        return listing
    note = Note("info", "layout", f"The labels are read from column{'s' * (len(names) > 1)} {a_few(names)}.")
    return listing.noting(note)._replace(labels=labels, labels_from="guess", columns={})


def _repeats(name: str, paths: Cells, labels: Column | None) -> list[Note]:
    files = Counter(paths)
    if len(files) == len(paths):
        return []
    label_counts = Counter(path for path, _ in set(zip(paths, labels.codes.tolist(), strict=True))) if labels else {}
    conflicting = sorted(path for path, count in label_counts.items() if count > 1)
    if len(conflicting) > _MOST_CONFLICTING * len(files):
        cause = f"{counted(len(conflicting), 'image')} have several labels, as in a list of boxes: {a_few(conflicting)}"
        raise InputError(cause, ONE_CLASS_EACH)
    repeated = [path for path, count in files.items() if count > 1]
    text = f"{name} lists {counted(len(repeated), 'file')} more than once: {a_few(repeated)}."
    return [Note("warning", "repeated", text)]


def _namesakes(name: str, written: Cells, paths: Cells, *, is_saved_split: bool) -> list[Note]:
    """Files that were found under another folder than the table gives may be other images of the same names."""
    moves = {
        (posixpath.dirname(old.replace("\\", "/")), posixpath.dirname(new))
        for old, new in zip(written, paths, strict=True)
    }
    for old, new in sorted(moves):
        ends = ([step for step in folded(folder).split("/") if step.strip(".")][::-1] for folder in (old, new))
        if any(map(operator.ne, *ends)):
            if is_saved_split:
                raise InputError(f"its folder {old} is gone, and {new} may hold other images", "correct the paths")
            return [Note("warning", "moved", f"{name} names {old}, which is gone, so its files were read from {new}.")]
    return []


def _splits_in_paths(paths: Cells) -> Array | None:
    """The source's own split, where every file lies below a folder such as train or test."""
    codes, folders = text_column([path.rpartition("/")[0] + "/" for path in paths])
    for steps in zip(*(folder.split("/") for folder in folders), strict=False):
        splits = [split_named(step) for step in steps]
        if None not in splits and TRAIN in splits and len(set(splits)) > 1:
            return np.array(splits, np.int8)[codes]
    return None
