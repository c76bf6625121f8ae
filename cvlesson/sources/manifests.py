"""Tables that list image files, with their labels and perhaps parts and groups."""

import os
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from cvlesson.core.errors import InputError, a_few, counted, unknown
from cvlesson.core.results import Note
from cvlesson.sources.columns import first_named
from cvlesson.sources.files import IMAGE_ENDINGS, paths_in, walk
from cvlesson.sources.listing import Listing, blaming, item_pixels
from cvlesson.sources.reading import Reading
from cvlesson.sources.roles import roles_in
from cvlesson.sources.sheets import Cells, Sheet, with_cells

_PATHS = ("path", "file path", "image path", "img path", "file name", "file", "image", "img", "image name", "fname")
_PATHS_WITHOUT_ENDING = ("image id", "img id", "id", "name")
_TRIED_PATHS = 20

Header = tuple[int, Cells, str]  # the line after which the rows start, the columns' names, that of the paths


def find_header(sheet: Sheet, reading: Reading) -> Header | None:
    top = list(sheet.top())
    first = next((index for index, (_, cells) in enumerate(top) if any(map(_is_image_name, cells))), None)
    # The header is the last fit above the first file, since a title may hold the same words.
    above = top if first is None else top[:first][::-1]
    usual = [reading.path_column] if reading.path_column else [*_PATHS, *_PATHS_WITHOUT_ENDING]
    found = next(((line, cells, name) for line, cells in above if (name := first_named(usual, cells))), None)
    if reading.path_column and top and not found:
        raise unknown("column", reading.path_column, (above or top)[0][1])
    if reading.path_column or first is None:
        return found
    row = top[first][1]
    files = [index for index, cell in enumerate(row) if _is_image_name(cell)]
    if found and (found[1].index(found[2]) in files or first_named(_PATHS, found[1])):
        return found
    if above and _filled(above[0][1]) >= _filled(row) and len(above[0][1]) > files[0]:
        return above[0][0], above[0][1], above[0][1][files[0]]
    return (above[0][0] if above else 0), [str(index + 1) for index in range(len(row))], str(files[0] + 1)


def names_files(sheet: Sheet, header: Header) -> bool:
    """Whether the column of paths holds paths of images, and not, say, the ids of classes."""
    start, names, path_name = header
    index = names.index(path_name)
    cells = [row[index] for _, row in islice(sheet.rows(start), _TRIED_PATHS) if len(row) > index]
    return any(map(_is_image_name, cells)) or _located(sheet.path.parent, cells) != cells


def read_manifest(sheet: Sheet, header: Header, reading: Reading) -> Listing:
    start, names, path_name = header
    notes = []
    with blaming(sheet.path.name):
        roles = roles_in(names, reading)
        if roles.label is None:
            others = [name for name in names if name and name not in (path_name, *roles)]
            if len(others) == 1:
                roles = roles._replace(label=others[0])
                notes.append(Note("info", "layout", f"The labels are read from column {others[0]}."))
        if twice := [name for name in (path_name, *roles) if name and names.count(name) > 1]:
            raise InputError(f"two columns are called {twice[0]}", "rename one")
    rows = _rows(sheet, start, names, names.index(path_name), roles.label is not None)
    cells = {name: [row[names.index(name)] for row in rows] for name in (path_name, *roles) if name is not None}
    folder = sheet.path.parent
    paths = _located(folder, [cell.replace("\\", "/").removeprefix("./") for cell in cells[path_name]])
    files = [os.path.join(folder, path) for path in paths]  # noqa: PTH118  (Path is slow per file)
    if repeated := [path for path, count in Counter(paths).items() if count > 1]:
        text = f"{sheet.path.name} lists {counted(len(repeated), 'file')} more than once: {a_few(repeated)}."
        notes.append(Note("warning", "repeated", text))
    with blaming(sheet.path.name):
        return with_cells(Listing(np.array(paths, str), item_pixels(files), notes=tuple(notes)), roles, cells, names)


def _rows(sheet: Sheet, start: int, names: Cells, path_index: int, is_labelled: bool) -> list[Cells]:
    rows, folded = [], [name.casefold() for name in names]
    for line, cells in sheet.rows(start):
        if any(cells[len(names) :]):
            cause = f"{sheet.path.name}, line {line}: {len(cells)} cells under {len(names)} columns"
            raise InputError(cause, f"put quotes around a cell that holds {sheet.separator!r}")
        cells += [""] * (len(names) - len(cells))
        path = cells[path_index]
        if path.casefold() == folded[path_index]:  # the header again, where files were joined
            continue
        is_remark = _filled(cells) == 1 and bool(cells[0]) and is_labelled and not _is_image_name(cells[0])
        if is_remark and (not path or " " in path or path.startswith("#")):
            continue
        if not path:
            cause = f"{sheet.path.name}, line {line}: no file is named beside {a_few([c for c in cells if c])}"
            raise InputError(cause, "fill in the path, or delete the row")
        rows.append(cells)
    return rows


def _located(folder: Path, paths: list[str]) -> list[str]:
    """Paths are relative to the manifest. Where they lead nowhere, they may be the ends of paths, or bare stems."""
    tried = paths[:: 1 + len(paths) // _TRIED_PATHS]
    if not paths or any(os.path.isfile(folder / path) for path in tried):  # noqa: PTH113  (Path's can raise)
        return paths
    by_name: dict[str, list[str]] = {}
    for found in filter(_is_image_name, paths_in(walk(folder))):
        name = found.rpartition("/")[2]
        for key in (name, name.rpartition(".")[0]):
            by_name.setdefault(key, []).append(found)
    return [_only_match(path, by_name.get(path.rpartition("/")[2], [])) for path in paths]


def _only_match(path: str, namesakes: list[str]) -> str:
    """The one file whose path ends with this one, or that this one ends with."""
    fits = [
        found
        for found in namesakes
        if f"/{path}".endswith(f"/{found}")
        or any(f"/{form}".endswith(f"/{path}") for form in (found, found.rpartition(".")[0]))
    ]
    if len(fits) > 1:
        raise InputError(f"{path} could be any of {a_few(fits)}", "write paths relative to the manifest's folder")
    return fits[0] if fits else path


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_ENDINGS)


def _filled(cells: Cells) -> int:
    return sum(map(bool, cells))
