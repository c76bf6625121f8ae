"""Finds the files below a folder, and chooses among them."""

import os
import re
import unicodedata
from collections.abc import Callable
from fnmatch import translate
from glob import escape
from pathlib import Path

from cvlesson.sources.columns import natural_order
from cvlesson.sources.listing import error_context
from cvlesson.sources.read_options import ReadOptions

Tree = dict[str, list[str]]  # a folder's relative path, empty or ending in a slash -> the names of its files

_SYSTEM_FILES = frozenset(
    ("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "icon\r", "lost+found")
)


def walk(root: Path) -> Tree:
    """Every file but hidden and system ones, in a fixed order. A link is followed once, and never upwards."""
    tree: Tree = {}
    followed: set[tuple[Path, str]] = set()
    with error_context(str(root), OSError):
        waiting = [("", frozenset(root.resolve().parents))]
    while waiting:
        folder, above = waiting.pop()
        with error_context(str(root / folder), OSError):
            real = (root / folder).resolve()
            if real in above:
                continue
            names, folders = _entries(root / folder)
            links = {(real, name) for name in folders if (root / folder / name).is_symlink()}
        if names:
            tree[folder] = sorted(names)
        fresh = sorted((name for name in folders if (real, name) not in followed), key=natural_order, reverse=True)
        waiting += [(f"{folder}{name}/", above | {real}) for name in fresh]
        followed |= links
    return tree


def _entries(folder: Path) -> tuple[list[str], list[str]]:
    """Its files and folders. A broken link is a file, to be named as unreadable; a pipe or device is neither."""
    names, folders = [], []
    with os.scandir(folder) as scan:
        for entry in scan:
            if entry.name[0] == "." or entry.name.lower() in _SYSTEM_FILES:
                continue
            if not entry.is_symlink() and entry.is_file():
                names.append(entry.name)
            elif (target := Path(entry)).is_dir():
                folders.append(entry.name)
            elif target.is_file() or not target.exists():
                names.append(entry.name)
    return names, folders


def paths_in(tree: Tree) -> list[str]:
    return [folder + name for folder, names in tree.items() for name in names]


def divided(tree: Tree, test: Callable[[str], bool]) -> tuple[Tree, list[str]]:
    """The files whose relative paths pass a test, and the paths of the others."""
    passed: Tree = {}
    others = []
    for folder, names in tree.items():
        if kept := [name for name in names if test(folder + name)]:
            passed[folder] = kept
        if len(kept) < len(names):
            others += [folder + name for name in sorted(set(names) - set(kept))]
    return passed, others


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
