"""Finds files: those below a folder, and those that a table names, though it was written elsewhere."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import cache, cached_property
from glob import escape
from itertools import takewhile
from pathlib import Path

from cvlesson.readers.decoding.formats import is_image_name
from cvlesson.readers.listing import ReadOptions, error_context, natural_order
from cvlesson.readers.roles import split_in
from cvlesson.utils.errors import InputError, a_few

_SYSTEM_FILES = frozenset(
    ("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "icon\r", "lost+found")
)


def walk(root: Path) -> list[str]:
    """The relative path of every file but hidden and system ones, in a fixed order.

    A link to a folder is followed once, and never upwards.
    """
    paths: list[str] = []
    followed: set[tuple[Path, str]] = set()
    waiting = [("", frozenset(root.resolve().parents))]
    while waiting:
        folder, above = waiting.pop()
        if (real := (root / folder).resolve()) in above:
            continue
        with error_context(str(root / folder), OSError), os.scandir(root / folder) as scan:
            entries = [entry for entry in scan if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_FILES]
            paths += sorted(folder + entry.name for entry in entries if _is_file(entry))
            folders = [entry for entry in entries if not _is_file(entry) and entry.is_dir()]
        fresh = sorted((entry.name for entry in folders if (real, entry.name) not in followed), key=natural_order)
        waiting += [(f"{folder}{name}/", above | {real}) for name in reversed(fresh)]
        followed |= {(real, entry.name) for entry in folders if entry.is_symlink()}
    return paths


def _is_file(entry: os.DirEntry[str]) -> bool:
    """A broken link is a file, to be named as unreadable; a pipe or device is not."""
    return (entry.is_symlink() and not Path(entry).exists()) or entry.is_file()


def selector(reading: ReadOptions) -> Callable[[str], bool]:
    """Tests a relative path against --include and --exclude."""
    included, excluded = _matcher(reading.include), _matcher(reading.exclude)
    return lambda path: (not reading.include or included(path)) and not (reading.exclude and excluded(path))


def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """A glob may match the whole path, its end from any folder on, or any folder that holds it."""
    globs = tuple(unicodedata.normalize("NFC", glob) for glob in globs)  # macOS may store an accent apart
    tidy = [glob.replace("\\", "/").removeprefix("./").replace("**/", "*").strip("/") for glob in globs]
    # A name with brackets in it also matches itself.
    spellings = {*tidy, *(escape(glob) for glob in tidy)}
    forms = [f"{before}{glob}{after}" for glob in spellings for before in ("", "*/") for after in ("", "/*")]
    pattern = re.compile("|".join(map(translate, forms)))
    return lambda path: pattern.match(unicodedata.normalize("NFC", path)) is not None


Index = dict[str, list[str]]  # the end of a path, with or without the file extension -> the files that end so

_NUMBER = "\0"  # starts the key of a name that is a number, whose leading zeros a spreadsheet drops


class FileLookup:
    """`images` are the relative paths below `root`. Without them, the folder is walked if a table needs it."""

    def __init__(self, root: Path, images: Sequence[str] | None = None) -> None:
        self.root, self._images = root.absolute(), images

    def relative(self, path: Path) -> str:
        return path.absolute().relative_to(self.root).as_posix()

    def located(self, table: str, cells: Sequence[str], splits: Sequence[int]) -> list[str]:
        """Paths from the root; a miss stays as written. `splits` tells train/1.png from test/1.png."""
        folder = posixpath.dirname(table)
        paths = [cell.replace("\\", "/").removeprefix("./") for cell in cells]
        found = _nearby(self.root / folder, paths)
        # Where some paths hold, a namesake elsewhere is another image.
        if not any(found):
            shared = len(shared_folders(paths))
            found = [_match(path, split, self._index, shared) for path, split in zip(paths, splits, strict=True)]
            above = [] if any(found) else _nearby(self.root / folder / "..", paths)  # as annotations/ beside images/
            found, folder = (above, posixpath.join(folder, "..")) if any(above) else (found, "")
        whole = [file or path for file, path in zip(found, paths, strict=True)]
        if folder:
            whole = [posixpath.normpath(posixpath.join(folder, path)) for path in whole]
        top = f"{self.root.as_posix()}/"
        return [path.removeprefix(top) for path in whole]

    @cached_property
    def _index(self) -> Index:
        index = defaultdict(list)
        for path in filter(is_image_name, walk(self.root)) if self._images is None else self._images:
            steps = folded(path).split("/")
            for end in ("/".join(steps[start:]) for start in range(len(steps))):
                index[end].append(path)
                index[stem := end.rpartition(".")[0]].append(path)
                if stem.startswith("0") and stem.isdigit():
                    index[_NUMBER + stem.lstrip("0")].append(path)
        return index


def folder_of(path: str) -> str:
    """Empty, or ending in a slash."""
    return path[: path.rfind("/") + 1]


def shared_folders(paths: Sequence[str]) -> list[str]:
    """The folders that lead all of these paths."""
    levels = zip(*(folder.split("/")[:-1] for folder in set(map(folder_of, paths))), strict=False)
    return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]


def _nearby(folder: Path, paths: Sequence[str]) -> list[str | None]:
    """Each path from this folder as the disk spells it, or None."""

    @cache
    def names_in(parent: str) -> dict[str, str]:
        """Each name, under itself and its folded form."""
        try:
            names = sorted(os.listdir(folder / parent))  # noqa: PTH208  (Path is slow per file)
        except OSError, ValueError:
            names = []
        return {folded(name): name for name in names} | {name: name for name in ("", ".", "..", *names)}

    def respelled(path: str) -> str | None:
        spelled = ""
        for step in path.split("/"):
            names = names_in(spelled)
            if (name := names.get(step if step in names else folded(step))) is None:
                return None
            spelled += f"{name}/"
        return spelled[:-1]

    cuts = ((path, path.rfind("/") + 1) for path in paths)
    found = [path if names_in(path[:cut]).get(path[cut:]) == path[cut:] else respelled(path) for path, cut in cuts]
    # An id without its extension may chance to be the name of a folder.
    return found if any(path and not (folder / path).is_dir() for path in found) else [None] * len(paths)


def folded(path: str) -> str:
    """Windows and macOS ignore case, and macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", path).casefold()


def _match(path: str, split: int, index: Index, shared: int) -> str | None:
    """The one file with the longest end in common. Only the `shared` folders that lead every path may differ."""
    end = folded(path)
    for dropped in range(shared + 1):
        fits = index.get(end, [])
        if not fits and end.isdigit():
            fits = index.get(_NUMBER + end.lstrip("0"), [])
        if dropped and "/" not in end:  # By its bare name, test/1.png would be taken for train/1.png.
            fits = [fit for fit in fits if "/" not in fit or split_in(folder_of(fit)) == split_in(folder_of(path))]
        if len(fits) > 1:
            fits = [fit for fit in fits if f"/{fit}".endswith(f"/{path}")] or fits
            fits = [fit for fit in fits if fit.count("/") == end.count("/")] or fits
            fits = [fit for fit in fits if split_in(folder_of(fit)) == split] or fits
        if len(fits) > 1:
            raise InputError(f"{path} could be any of {a_few(fits)}", "write paths relative to the manifest's folder")
        if fits:
            return fits[0]
        end = end.partition("/")[2]
    return None
