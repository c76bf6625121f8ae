"""Outputs are checked before the work starts, and appear together, whole, or not at all."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from zipfile import ZipFile, is_zipfile

from cvlesson.utils.errors import InputError
from cvlesson.utils.quoting import SPLIT_COLUMNS

FOLDER = ""  # among an output's allowed suffixes
MARKER = ".cvlesson"
SCRATCH_PREFIX = ".cvlesson-"
IMAGE_FORMS = (".npz", ".csv", FOLDER)
# The system makes these by itself, when a folder is viewed, a script is run or a disk is formatted.
_SYSTEM_FILES = (".DS_Store", "Thumbs.db", "__pycache__", "lost+found")


class Output:
    """A file or folder to write. `Outputs.add` makes one."""

    def __init__(self, path: Path, option: str, outputs: Outputs) -> None:
        self.path, self.outputs, self.target = path, outputs, Path(os.path.realpath(path))
        is_file = re.fullmatch(r"\.[A-Za-z]+", path.suffix) and not path.is_dir()
        self.suffix = path.suffix.lower() if is_file else FOLDER  # ready-v1.2 is a folder
        self.holds_images = option == "--out" and self.suffix in IMAGE_FORMS
        # A folder that the user works in, whose files stay when it is written again.
        self.is_shared = option == "--save" and (self.target / MARKER).is_file()
        # On the target's own disk, so that publishing is a rename. An existing folder may be a mount point.
        self.place = self.target if self.target.is_dir() else self.target.parent
        self.scratch = self.place / f"{SCRATCH_PREFIX}{os.urandom(6).hex()}"
        self.container = next((other for other in outputs.added if other.target == self.target.parent), None)

    @cached_property
    def draft(self) -> Path:
        """The file to write, or the folder to create, inside `Outputs.writing` and after its container's."""
        if not self.container:
            (self.scratch / "old").mkdir(parents=True)
            return self.scratch / f"draft{self.suffix}"
        if (self.container.draft / self.target.name).exists():
            raise _named_twice(self.path)
        return self.container.draft / self.target.name

    def check_outside_data(self) -> None:
        """For an output that holds images, which the next run would read as part of the data."""
        if any(self.target.is_relative_to(source) for source in self.outputs.inputs):
            raise InputError(f"{self.path} lies inside the data, where it would be read as data", "write it elsewhere")

    def replaces(self, source: Path) -> bool:
        target = self.target
        if self.is_shared and source == target / "split.csv":  # if it was edited, it is kept
            return False
        holds_it = source.is_relative_to(target) or (target.exists() and target.samefile(source))
        return holds_it or (target.is_relative_to(source) and target.is_file() and may_be_data(target))

    def check_writable(self) -> None:
        if not self.place.is_dir():
            raise InputError(f"the folder {self.path.parent} does not exist", "create it, or name another place")
        if self.target.is_symlink():  # it was resolved, so the links form a loop
            raise InputError(f"cannot write {self.path}: it is a link to itself", "name another place")
        if not os.access(self.place, os.W_OK):
            raise InputError(f"cannot write in {self.place}", "name another place")

    def check_replaceable(self) -> None:
        target = self.target
        if not target.exists() or (target.is_dir() and not entries(target)):
            return
        if not self.outputs.force:
            raise InputError(f"{self.path} already exists", "pass --force to replace it, or name another")
        if target.is_dir():
            if not self.is_shared and (change := next(_changes(target), None)):
                hint = "delete it yourself if you no longer need it, or name a new or empty folder"
                raise InputError(f"{self.path} holds {change}, which cvlesson did not write as it is now", hint)
        elif self.suffix == FOLDER or not target.is_file():
            raise InputError(f"{self.path} is a file that cvlesson did not write", "name another place")


class Outputs:
    """All that one run writes. `inputs` are the files and folders that it reads."""

    def __init__(self, force: bool, inputs: Iterable[Path]) -> None:
        self.force = force
        self.inputs = [Path(os.path.realpath(path)) for path in inputs if path.exists()]
        self.added: list[Output] = []
        self._keeps_scratch = False

    def add(self, path: Path, option: str, suffixes: Sequence[str]) -> Output:
        """Checks an output at once. A file may lie in a folder that was added before it."""
        output = Output(path, option, self)
        if output.suffix not in suffixes:
            forms = " or ".join(f"a {suffix} file" if suffix else "a folder" for suffix in suffixes)
            raise InputError(f"{option} cannot write {path}", f"name {forms}")
        if any(other.target == output.target for other in self.added):
            raise _named_twice(path)
        with _as_bad_input([output], "name another place"):
            if any(map(output.replaces, self.inputs)):
                raise replaces_input(path)
            if output.holds_images or output.suffix == ".png":
                output.check_outside_data()
            if not output.container:
                output.check_writable()
            output.check_replaceable()
        self.added.append(output)
        return output

    def guard(self, paths: Iterable[Path | None]) -> None:
        """Refuses outputs that would replace one of these images, which a manifest may name anywhere."""
        existing = [output for output in self.added if output.target.exists()]
        for real in map(Path.resolve, filter(None, paths)) if existing else ():
            for output in existing:
                if real.is_relative_to(output.target):
                    raise replaces_input(output.path)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Publishes the drafts that were written inside, once all has gone well."""
        try:
            with _as_bad_input(self.added, "nothing was changed; free some space, or name another place"):
                yield
                self._publish()
        finally:
            for output in () if self._keeps_scratch else self.added:
                shutil.rmtree(output.scratch, ignore_errors=True)

    def _publish(self) -> None:
        written = [output for output in self.added if output.scratch.exists()]
        for output in written:
            if output.suffix == FOLDER:
                _write_marker(output.draft)
            output.check_replaceable()  # again, since the work may have taken hours
        moves = [move for output in written for move in _moves(output)]
        started = 0
        try:
            for source, destination in moves:
                started += 1
                source.rename(destination)
        except BaseException:
            self._keeps_scratch = True  # should a move back fail too, the scratch folders hold the old outputs
            for source, destination in reversed(moves[:started]):
                if not source.exists():
                    destination.rename(source)
            self._keeps_scratch = False
            raise


def may_be_data(file: Path) -> bool:
    """Inside the data, a recipe or a saved split may replace only another of its kind."""
    if is_zipfile(file):
        with ZipFile(file) as archive:
            return "header.npy" not in archive.namelist()
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return file.suffix.lower() in IMAGE_FORMS and not text.readline(100).startswith(",".join(SPLIT_COLUMNS))


def _moves(output: Output) -> list[tuple[Path, Path]]:
    """From and to. An existing folder is filled, not replaced: it keeps its permissions, and a shell may be in it."""
    draft, target = output.draft, output.target
    old = draft.with_name("old")
    if target.is_dir():
        theirs = {name.partition("/")[0] for name in _changes(target)} if output.is_shared else set()
        outgoing = [(path, old / path.name) for path in entries(target) if path.name not in theirs]
        for path in (target / name for name in sorted(theirs) if (draft / name).exists()):
            names = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
            outgoing.append((path, next(name for name in names if not name.exists(follow_symlinks=False))))
        return [*outgoing, *((path, target / path.name) for path in draft.iterdir())]
    if target.exists():
        shutil.copymode(target, draft)
        return [(target, old / target.name), (draft, target)]
    return [(draft, target)]


@contextmanager
def _as_bad_input(outputs: Sequence[Output], hint: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        names = " and ".join(str(output.path) for output in outputs)
        raise InputError(f"cannot write {names}: {error.strerror or error}", hint) from None


def replaces_input(path: Path) -> InputError:
    return InputError(f"writing {path} would replace the input", "name another place; --force does not allow this")


def _named_twice(path: Path) -> InputError:
    return InputError(f"two outputs are both called {path}", "give each a name of its own")


def _write_marker(folder: Path) -> None:
    files = {path.relative_to(folder).as_posix(): _digest(path) for path in _below(folder) if path.is_file()}
    (folder / MARKER).write_text(json.dumps({"format": "cvlesson-folder", "version": 1, "files": files}), "ascii")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without system files and the drafts of a run."""
    paths = sorted(folder.iterdir())
    return [path for path in paths if path.name not in _SYSTEM_FILES and not path.name.startswith(SCRATCH_PREFIX)]


def _changes(folder: Path) -> Iterator[str]:
    """Whatever it holds that its marker does not record, or not as it is now. Version 0.1.0 left an empty marker."""
    marker = folder / MARKER
    try:
        files = dict(json.loads(marker.read_bytes())["files"])
    except OSError, ValueError, KeyError, TypeError:
        files = {}
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents}
    for path in _below(folder):
        name = path.relative_to(folder).as_posix()
        if path == marker or (path.is_dir() and not path.is_symlink() and name in folders):
            continue
        if name not in files or path.is_symlink() or not path.is_file() or _digest(path) != files[name]:
            yield name


def _below(folder: Path) -> Iterator[Path]:
    """Each folder comes after its contents, so that a message names a file where there is one."""
    for path in entries(folder):
        if path.is_dir() and not path.is_symlink():
            yield from _below(path)
        yield path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
