"""Reads tables of decisions, and finds the image that each row is about."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from cvlesson.data.decisions import COLUMNS, Decisions, digest_texts
from cvlesson.data.image_set import ImageSet
from cvlesson.readers.files import folded
from cvlesson.readers.listing import NO_VALUE, first_named
from cvlesson.readers.roles import split_named
from cvlesson.readers.text_table import read_text_table, whole
from cvlesson.utils.arrays import SPLIT_NAMES, UNUSED
from cvlesson.utils.errors import InputError, a_few

_PATHS = ("path", "id", "file", "file name", "image")
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "x"), "yes") | dict.fromkeys(("no", "n", "false", "0"), "no")


def read_decisions(files: Sequence[Path], images: ImageSet, encoding: str | None) -> Decisions:
    """A later row wins, and so does a later file."""
    cells, unmatched = {name: np.full(len(images), "", object) for name in COLUMNS}, []
    spellings = _spellings(images.classes)
    for file in files:
        records = _records(file, encoding, images.classes)
        for record, rows in zip(records, _matched(records, images, file.parent), strict=True):
            unmatched += [] if rows else [record]
            if (label := record.get("label")) and label not in images.classes:
                record["label"] = spellings.setdefault(_key(label), label) or label
            for name in filter(record.get, COLUMNS):
                cells[name][rows] = record[name]
    return Decisions(cells, unmatched)


def _key(label: str) -> str:
    """A spreadsheet drops leading zeros, and people type in any case."""
    return label.lstrip("0") if label.isdecimal() else " ".join(folded(label).split())


def _spellings(classes: Sequence[str]) -> dict[str, str]:
    keys = Counter(map(_key, classes))
    return {_key(name): name if keys[_key(name)] == 1 else "" for name in classes}


def _records(file: Path, encoding: str | None, classes: Sequence[str]) -> list[dict[str, str]]:
    table = read_text_table(file, encoding)
    start, header = next((row for row in table.top() if first_named(("digest", *_PATHS), row[1])), (0, []))
    usual = {"digest": ["digest"], "path": _PATHS} | {name: [name] for name in COLUMNS}
    places = {name: header.index(found) for name, words in usual.items() if (found := first_named(words, header))}
    if not places.keys() & COLUMNS:
        hint = f"give it a column called digest or path, and any of {a_few(COLUMNS, 4)}"
        raise InputError(f"{file.name} holds no decisions", hint)
    records = []
    for line, cells in table.rows(start):
        where = f"{file.name}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header", "put quotes around such a cell")
        record = {name: whole(cells[place]) for name, place in places.items() if place < len(cells)}
        known = {"label": record["label"]} if record.get("label") in classes else {}  # a class may be called NaN
        record = {name: cell for name, cell in record.items() if cell and not NO_VALUE.fullmatch(cell)} | known
        if cells == header or not record.keys() & COLUMNS:
            continue
        if split := record.get("split"):
            number = UNUSED if split.lower() in ("drop", "dropped") else split_named(split)
            if number is None:
                raise InputError(f"{where}: {split!r} is not a split", f"write {a_few(SPLIT_NAMES, 4)}")
            record["split"] = SPLIT_NAMES[number]
        if answer := record.get("reviewed"):
            if answer.lower() not in _ANSWERS:
                raise InputError(f"{where}: reviewed cannot be {answer!r}", "write yes or no")
            record["reviewed"] = _ANSWERS[answer.lower()]
        records.append(record)
    return records


def _matched(records: Sequence[Mapping[str, str]], images: ImageSet, folder: Path) -> list[list[int]]:
    """By digest, or without one by path: from the data, or from the table. Paths tell identical copies apart."""
    by_digest, by_path = defaultdict(list), defaultdict(list)
    for row, (digest, name) in enumerate(zip(digest_texts(images), images.ids.tolist(), strict=True)):
        by_digest[digest].append(row)
        for path in {folded(str(name)), folded(os.path.realpath(images.path(row) or str(name)))}:
            by_path[path].append(row)

    def at_path(record: Mapping[str, str]) -> list[int]:
        path = record.get("path", "").replace("\\", "/").removeprefix("./")
        ways = (path, os.path.realpath(folder / path), os.path.realpath(path)) if path else ()
        return next(filter(None, map(by_path.get, map(folded, ways))), [])

    copies = [by_digest[record["digest"].lower()] if "digest" in record else at_path(record) for record in records]
    found = [
        own if len(own) < 2 else sorted({*own} & {*at_path(record)})
        for record, own in zip(records, copies, strict=True)
    ]
    # Renamed copies share out the rows that are left, so that dropping one of two still keeps the other.
    taken, rows_of = set(chain(*found)), Counter(record.get("digest") for record in records)
    for record, own, rows in zip(records, copies, found, strict=True):
        if not rows:
            rows += [row for row in own if row not in taken][: 1 if rows_of[record.get("digest")] > 1 else None]
            taken.update(rows)
    return found
