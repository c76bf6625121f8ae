"""Finds the files that a table names, though it was written in another folder or on another machine."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

from cvlesson.core.errors import InputError, a_few
from cvlesson.sources.decoding.formats import is_image_name
from cvlesson.sources.file_tree import paths_in, walk
from cvlesson.sources.split_names import split_in

Index = dict[str, list[str]]  # the end of a path, with or without the file extension -> the files that end so

_NUMBER = "\0"  # starts the key of a name that is a number, whose leading zeros a spreadsheet drops


class FileLookup:
    """`images` are the relative paths below `root`. Without them, the folder is walked if a table needs it."""

    def __init__(self, root: Path, images: Sequence[str] | None = None) -> None:
        self.root, self._images = root.absolute(), images
        self._indices: dict[int, Index] = {}

    def located(self, table: str, cells: Sequence[str], splits: Sequence[int]) -> list[str]:
        """Paths from the root; a miss stays as written. `splits` tells train/1.png from test/1.png."""
        folder = posixpath.dirname(table)
        paths = [cell.replace("\\", "/").removeprefix("./") for cell in cells]
        found = _nearby(self.root / folder, paths)
        # Where some paths hold, a namesake elsewhere is another image.
        if not any(found):
            index = self._index(max((path.count("/") for path in paths), default=0))
            shared = len(shared_folders(paths))
            found = [_match(path, split, index, shared) for path, split in zip(paths, splits, strict=True)]
            above = [] if any(found) else _nearby(self.root / folder / "..", paths)  # as annotations/ beside images/
            found, folder = (above, posixpath.join(folder, "..")) if any(above) else (found, "")
        whole = [file or path for file, path in zip(found, paths, strict=True)]
        if folder:
            whole = [posixpath.normpath(posixpath.join(folder, path)) for path in whole]
        top = f"{self.root.as_posix()}/"
        return [path.removeprefix(top) for path in whole]

    def finds(self, table: str, cells: Sequence[str], split: int) -> bool:
        """Whether most of these cells lead to files."""
        try:
            paths = self.located(table, cells, [split] * len(cells))
        except InputError:  # Class 1 is not cat/1.png, nor dog/1.png.
            return False
        return 2 * sum(os.path.isfile(self.root / path) for path in paths) > len(paths)  # noqa: PTH113  (Path's can raise)

    def _index(self, depth: int) -> Index:
        """Of ends with up to `depth` folders in them."""
        if self._images is None:
            self._images = list(filter(is_image_name, paths_in(walk(self.root))))
        if depth not in self._indices:
            index = self._indices[depth] = defaultdict(list)
            for path in self._images:
                steps = folded(path).split("/")
                for end in ("/".join(steps[start:]) for start in range(max(0, len(steps) - depth - 1), len(steps))):
                    index[end].append(path)
                    index[stem := end.rpartition(".")[0]].append(path)
                    if stem.startswith("0") and stem.isdigit():
                        index[_NUMBER + stem.lstrip("0")].append(path)
        return self._indices[depth]


def shared_folders(paths: Sequence[str]) -> list[str]:
    """The folders that lead all of these paths."""
    levels = zip(*(folder.split("/")[:-1] for folder in {path[: path.rfind("/") + 1] for path in paths}), strict=False)
    return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]


def _nearby(folder: Path, paths: Sequence[str]) -> list[str | None]:
    """Each path from this folder as the disk spells it, or None."""

    @cache
    def names_in(parent: str) -> set[str]:
        try:
            return set(os.listdir(folder / parent))  # noqa: PTH208  (Path is slow per file)
        except OSError, ValueError:
            return set()

    @cache
    def folded_names_in(parent: str) -> dict[str, str]:
        return {folded(name): name for name in sorted(names_in(parent))}

    def respelled(path: str) -> str | None:
        spelled = ""
        for step in path.split("/"):
            is_exact = step in ("", ".", "..") or step in names_in(spelled)
            if (name := step if is_exact else folded_names_in(spelled).get(folded(step))) is None:
                return None
            spelled += f"{name}/"
        return spelled[:-1]

    cuts = ((path, path.rfind("/") + 1) for path in paths)
    found = [path if path[cut:] in names_in(path[:cut]) else respelled(path) for path, cut in cuts]
    # An id without its extension may chance to be the name of a folder.
    return found if any(path and not (folder / path).is_dir() for path in found) else [None] * len(paths)


def folded(path: str) -> str:
    """Windows and macOS ignore case, and macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", path).casefold()


def _split_above(path: str) -> int | None:
    return split_in(path.rpartition("/")[0])


def _match(path: str, split: int, index: Index, shared: int) -> str | None:
    """The one file with the longest end in common. Only the `shared` folders that lead every path may differ."""
    end = folded(path)
    for dropped in range(shared + 1):
        fits = index.get(end, [])
        if not fits and end.isdigit():
            fits = index.get(_NUMBER + end.lstrip("0"), [])
        if dropped and "/" not in end:  # By its bare name, test/1.png would be taken for train/1.png.
            fits = [fit for fit in fits if "/" not in fit or _split_above(fit) == _split_above(path)]
        if len(fits) > 1:
            fits = [fit for fit in fits if f"/{fit}".endswith(f"/{path}")] or fits
            fits = [fit for fit in fits if fit.count("/") == end.count("/")] or fits
            fits = [fit for fit in fits if _split_above(fit) == split] or fits
        if len(fits) > 1:
            raise InputError(f"{path} could be any of {a_few(fits)}", "write paths relative to the manifest's folder")
        if fits:
            return fits[0]
        end = end.partition("/")[2]
    return None
