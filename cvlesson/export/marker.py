"""The hidden file that records what cvlesson wrote in a folder, so that --force deletes nothing else."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from cvlesson.core.errors import InputError

MARKER = ".cvlesson"
SCRATCH_PREFIX = ".cvlesson-"
# The system makes these by itself, when a folder is viewed, a script is run or a disk is formatted.
_SYSTEM_FILES = (".DS_Store", "Thumbs.db", "__pycache__", "lost+found")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without system files and the drafts of a run."""
    paths = sorted(folder.iterdir())
    return [path for path in paths if path.name not in _SYSTEM_FILES and not path.name.startswith(SCRATCH_PREFIX)]


def write_marker(folder: Path) -> None:
    files = {path.relative_to(folder).as_posix(): _digest(path) for path in _below(folder) if path.is_file()}
    (folder / MARKER).write_text(json.dumps({"format": "cvlesson-folder", "version": 1, "files": files}), "ascii")


def check_unchanged(folder: Path) -> None:
    """Refuses a folder that holds anything but what its marker records."""
    marker, hint = folder / MARKER, "delete it yourself if you no longer need it, or name a new or empty folder"
    if marker.is_file() and not marker.stat().st_size:
        raise InputError(f"{folder} was written by cvlesson 0.1.0, which kept no record to find your changes by", hint)
    try:
        files = dict(json.loads(marker.read_bytes())["files"])
    except OSError, ValueError, KeyError, TypeError:
        files = {}
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents}
    for path in _below(folder):
        name = path.relative_to(folder).as_posix()
        if path == marker or (path.is_dir() and not path.is_symlink() and name in folders):
            continue
        if name not in files or path.is_symlink() or not path.is_file():
            raise InputError(f"{folder} holds {name}, which cvlesson did not write", hint)
        if _digest(path) != files[name]:
            raise InputError(f"{folder} holds {name}, which was changed after cvlesson wrote it", hint)


def _below(folder: Path) -> Iterator[Path]:
    """Each folder comes after its contents, so that a message names a file where there is one."""
    for path in entries(folder):
        if path.is_dir() and not path.is_symlink():
            yield from _below(path)
        yield path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
