"""Finds the files that a manifest names, though it was written in another folder or on another machine."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from cvlesson.core.errors import InputError, a_few
from cvlesson.sources.columns import part_in
from cvlesson.sources.files import walk
from cvlesson.sources.formats import is_image_name

Index = dict[str, list[str]]  # the end of a path, with or without the file's ending -> the files that end so


def located(folder: Path, cells: Sequence[str], parts: Sequence[int]) -> list[str]:
    """Paths relative to the manifest's folder. `parts` tells train/1.png from test/1.png. A miss stays as written."""
    paths = [cell.replace("\\", "/").removeprefix("./") for cell in cells]
    near = _nearby(folder, paths)
    # Where some paths hold, a namesake elsewhere is another image.
    if any(near):
        return [found or path for found, path in zip(near, paths, strict=True)]
    index = _index(folder, max((path.count("/") for path in paths), default=0))
    shared = posixpath.commonprefix(paths).count("/")
    moved = [_match(path, part, index, shared) for path, part in zip(paths, parts, strict=True)]
    if moved == paths and any(above := _nearby(folder / "..", paths)):  # as annotations/ beside images/
        return [f"../{found or path}" for found, path in zip(above, paths, strict=True)]
    return moved


def _nearby(folder: Path, paths: Sequence[str]) -> list[str | None]:
    """Each path from this folder as the disk spells it, or None."""

    @cache
    def names_in(parent: str) -> set[str]:
        try:
            return set(os.listdir(folder / parent))  # noqa: PTH208  (Path is slow per file)
        except (OSError, ValueError):
            return set()

    @cache
    def folded_names_in(parent: str) -> dict[str, str]:
        return {_folded(name): name for name in sorted(names_in(parent))}

    def respelled(path: str) -> str | None:
        spelled = ""
        for step in path.split("/"):
            is_exact = step in ("", ".", "..") or step in names_in(spelled)
            if (name := step if is_exact else folded_names_in(spelled).get(_folded(step))) is None:
                return None
            spelled += f"{name}/"
        return spelled[:-1]

    cuts = ((path, path.rfind("/") + 1) for path in paths)
    found = [path if path[cut:] in names_in(path[:cut]) else respelled(path) for path, cut in cuts]
    # An id without its ending may chance to be the name of a folder.
    return found if any(path and not (folder / path).is_dir() for path in found) else [None] * len(paths)


def _folded(path: str) -> str:
    """Windows and macOS ignore case, and macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", path).casefold()


def _part_above(path: str) -> int | None:
    return part_in(path.rpartition("/")[0])


def _index(folder: Path, depth: int) -> Index:
    """Of ends with up to `depth` folders in them."""
    index = defaultdict(list)
    for parent, names in walk(folder).items():
        steps = _folded(parent).split("/")
        starts = ["/".join(steps[start:]) for start in range(len(steps))][-depth - 1 :]
        for name in filter(is_image_name, names):
            path, folded = parent + name, _folded(name)
            for start in starts:
                index[start + folded].append(path)
                index[start + folded.rpartition(".")[0]].append(path)
    return index


def _match(path: str, part: int, index: Index, shared: int) -> str:
    """The one file with the longest end in common. Only the `shared` folders that lead every path may differ."""
    end = _folded(path)
    for dropped in range(shared + 1):
        fits = index.get(end, [])
        if dropped and "/" not in end:  # By its bare name, test/1.png would be taken for train/1.png.
            fits = [fit for fit in fits if "/" not in fit or _part_above(fit) == _part_above(path)]
        if len(fits) > 1:
            fits = [fit for fit in fits if f"/{fit}".endswith(f"/{path}")] or fits
            fits = [fit for fit in fits if fit.count("/") == end.count("/")] or fits
            fits = [fit for fit in fits if _part_above(fit) == part] or fits
        if len(fits) > 1:
            raise InputError(f"{path} could be any of {a_few(fits)}", "write paths relative to the manifest's folder")
        if fits:
            return fits[0]
        end = end.partition("/")[2]
    return path
