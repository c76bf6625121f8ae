"""Unpacks zip and tar archives. Nothing is written until the list of members has passed the limits."""

import shutil
import tarfile
import zlib
from collections.abc import Iterable
from itertools import accumulate
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from cvlesson.readers import limits
from cvlesson.readers.listing import error_context
from cvlesson.utils.errors import InputError

ARCHIVE_EXTENSIONS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_ERRORS = (OSError, EOFError, ValueError, KeyError, RuntimeError, zlib.error, LZMAError, BadZipFile, tarfile.TarError)
_OWN_UNPACKING = "unpack it yourself, and give the folder"


def unpack(path: Path, folder: Path) -> None:
    with error_context(path.name, *_ERRORS):
        (_unzip if path.suffix.lower() == ".zip" else _untar)(path, folder)


def _unzip(path: Path, folder: Path) -> None:
    try:
        archive = ZipFile(path, metadata_encoding="utf-8")  # macOS writes UTF-8 names without saying so
    except UnicodeDecodeError:
        archive = ZipFile(path)
    with archive:
        _check_sizes((member.file_size for member in archive.filelist), folder)
        for member in archive.filelist:
            if member.flag_bits & 1:
                raise InputError("it is encrypted", _OWN_UNPACKING)
            member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
        archive.extractall(folder, archive.filelist)


def _untar(path: Path, folder: Path) -> None:
    with tarfile.open(path) as archive:
        _check_sizes((member.size for member in archive), folder)
        # tarfile takes a damaged header for the end, and stops before a compressed stream's checksum.
        archive.fileobj.seek(archive.offset)
        if not archive.fileobj.read(1 << 20).startswith(bytes(tarfile.BLOCKSIZE)):
            raise EOFError("it is cut short or damaged")
        archive.extractall(folder, filter="data")


def _check_sizes(sizes: Iterable[int], folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    for count, total in enumerate(accumulate(sizes), 1):
        if count > limits.MAX_MEMBERS or total > limits.MAX_UNPACKED_BYTES:
            cause = f"it is over the limit of {limits.MAX_MEMBERS:,} members or {limits.MAX_UNPACKED_BYTES >> 30} GiB"
            raise InputError(cause, _OWN_UNPACKING)
        if total > free:
            raise InputError(
                f"it unpacks to over the {free / 2**30:,.1f} GiB that are free", "set TMPDIR to a larger disk"
            )
