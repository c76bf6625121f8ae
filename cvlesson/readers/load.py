"""From a path or an array to an image set: pick the reader, check every image, and say what was left out."""

import shutil
import tarfile
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import accumulate, islice
from lzma import LZMAError
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.readers import limits
from cvlesson.readers.array_files import GZIP_MAGIC, IDX_IMAGES_NAME, IDX_MAGIC, read_idx, read_idx_set, read_npz
from cvlesson.readers.arrays import as_array, memory_listing, with_arrays
from cvlesson.readers.decoding.formats import HEAD_BYTES, MISSING, is_image_name, starts_as_image
from cvlesson.readers.file_store import FileStore, scan
from cvlesson.readers.files import FileLookup, selector, walk
from cvlesson.readers.folder import CONVERTED, NOT_IMAGES, read_folder
from cvlesson.readers.folder_tables import is_table_name, with_tables
from cvlesson.readers.labels import settled
from cvlesson.readers.listing import Column, Listing, ReadOptions, error_context, texts
from cvlesson.readers.manifest import find_header, read_manifest
from cvlesson.readers.roles import Roles, read_by_split
from cvlesson.readers.text_table import TABLE_EXTENSIONS, read_pixel_table, read_text_table
from cvlesson.utils.arrays import Array, Size
from cvlesson.utils.errors import InputError, Note, a_few, counted, missing_extra
from cvlesson.utils.imaging import SMALL_SIDE
from cvlesson.utils.value_range import BYTE, WORD, ValueRange

_DEFAULT_READING = ReadOptions()
ARCHIVE_EXTENSIONS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MOST_NAMED = 200  # unreadable files, for each cause
_DEFAULT_LONG_SIDE = 32  # of large images, where a result needs one shape and the pipeline gives none


class Loaded(NamedTuple):
    images: ImageSet
    notes: list[Note]
    types: Sequence[np.dtype[Any]]  # of the files' pixels
    skipped: dict[str, list[str]]  # reason -> relative paths


def load_path(path: Path, reading: ReadOptions = _DEFAULT_READING) -> Loaded:
    if not path.is_dir() and not path.is_file():
        raise InputError(f"there is no file or folder at {path}", "check the path given to --data")
    if path.is_file() and path.name.lower().endswith(ARCHIVE_EXTENSIONS):
        return _load_archive(path, reading)
    listing = _folder_listing(str(path), path, reading) if path.is_dir() else _file_listing(path, reading)
    return _loaded(str(path), listing, reading)


def _load_archive(path: Path, reading: ReadOptions) -> Loaded:
    """From a temporary folder, which is removed with the store, or on an error."""
    with ExitStack() as cleanup:
        # One level down, since a manifest's paths are also tried from the folder above.
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="cvlesson-")), "unpacked")
        folder.mkdir()
        with error_context(path.name, *_DAMAGE):
            (_unzip if path.suffix.lower() == ".zip" else _untar)(path, folder)
        loaded = _loaded(str(path), _folder_listing(str(path), folder, reading), reading)
        if isinstance(store := loaded.images.store, FileStore):
            store.are_paths_lasting = False
            weakref.finalize(store, cleanup.pop_all().close)
        return loaded


def load_arrays(
    images: Any, labels: Any = None, *, splits: Any = None, groups: Any = None, skip_unreadable: bool = False
) -> Loaded:
    """An array of images in any usual layout, or a list of images, read as an NPZ file's would be; or files' paths."""
    given = {"labels": labels, "splits": splits, "groups": groups}
    arrays = {name: as_array(name, values) for name, values in given.items() if values is not None}
    roles = Roles(*(name if name in arrays else None for name in given))
    listing = with_arrays(memory_listing(images), roles, arrays, _DEFAULT_READING)
    return _loaded("the data", listing, ReadOptions(skip_unreadable=skip_unreadable, need_labels=labels is not None))


def load_files(paths: Sequence[Path]) -> ImageSet:
    return load_arrays(list(paths)).images


def _loaded(name: str, listing: Listing, reading: ReadOptions) -> Loaded:
    listing = settled(name, listing, reading)
    try:
        store, failed, types = scan(listing)
    except MemoryError:
        raise InputError("the data does not fit in memory", "read fewer or smaller images") from None
    if failed:
        listing = _without_unreadable(listing, failed, reading)
    assert store is not None
    if reading.need_labels and not reading.keeps_unlabelled:
        listing = listing._replace(labels=listing.label_column().without_unused_names())
        if len(names := listing.label_column().names) < 2:
            hint = f"give data with two classes or more; {listing.label_hint}"
            raise InputError(f"{name} has only one class, {names[0]!r}", hint)
    if reading.group_by == "size":
        sizes, codes = np.unique(store.shapes, axis=0, return_inverse=True)
        listing = listing._replace(groups=Column(codes.ravel(), tuple(map(str, sizes.tolist()))))
    rows, splits = np.arange(len(listing.ids)), listing.splits
    labels, classes = listing.label_column()
    known_range = BYTE if store.dtype == np.uint8 else WORD if store.dtype == np.uint16 and len(types) > 1 else None
    images = ImageSet(
        store,
        rows,
        labels,
        classes,
        listing.ids,
        known_range or ValueRange.of(store.extremes(rows)),
        splits=splits if splits is not None and (splits != splits[0]).any() else None,
        groups=listing.groups.without_unused_names().codes if listing.groups else None,
        columns={key: np.array(column.cells(), object) for key, column in listing.columns.items()},
        default_size=_default_size(store.shapes),
        planar_rows=bool(listing.flat and listing.flat.channels_first),
    )
    skipped = {reason: ids for reason, ids in listing.skipped.items() if ids}
    return Loaded(images, [*listing.notes, *_notes(listing, skipped, types)], types, skipped)


def _without_unreadable(listing: Listing, failed: Mapping[int, str], reading: ReadOptions) -> Listing:
    faults = defaultdict(list)  # why -> ids
    for row, why in sorted(failed.items()):
        faults[why].append(str(listing.ids[row]))
    kept = np.setdiff1d(np.arange(len(listing.ids)), list(failed))
    if reading.skip_unreadable and len(kept):
        unreadable = {f"unreadable ({why})": ids for why, ids in faults.items()}
        return listing.take(kept)._replace(skipped={**listing.skipped, **unreadable})
    way_on = "or go on without them with --skip-unreadable" if len(kept) else "since no image is left"
    hint = f"repair, convert or remove them, {way_on}"
    if not "".join(faults.get(MISSING, ())).isascii():
        hint += "; if the names are garbled, give the table's --encoding, or save it as UTF-8"
    named = "; ".join(f"{a_few(ids, _MOST_NAMED)} ({why})" for why, ids in faults.items())
    raise InputError(f"{counted(len(failed), 'image')} cannot be read: {named}", hint)


def _notes(listing: Listing, skipped: Mapping[str, list[str]], types: Sequence[np.dtype[Any]]) -> Iterator[Note]:
    for reason, ids in skipped.items():
        text = f"Skipped {counted(len(ids), 'file' if reason == NOT_IMAGES else 'image')}, {reason}: {a_few(ids)}."
        yield Note("info" if reason in (NOT_IMAGES, CONVERTED) else "warning", "skipped", text)
    if listing.groups and (alone := texts(listing.ids[listing.groups.codes < 0])):
        text = f"No group is given for {counted(len(alone), 'image')}, so only likeness can group them: {a_few(alone)}."
        yield Note("warning", "ungrouped", text)
    if {dtype.char for dtype in types} == {"B", "H"}:
        yield Note("warning", "depth", "8-bit images lie among 16-bit ones, and are scaled to 0..65535.")


def _default_size(shapes: Array) -> Size | None:
    """None for small images of one size. Else the median image's size if that is small, or its aspect ratio."""
    if (shapes == shapes[0]).all() and (shapes.max() <= SMALL_SIDE or shapes[0, 0] == 1):  # 1×K holds features
        return None
    height, width = np.sort(shapes, axis=0)[len(shapes) // 2].tolist()
    if max(height, width) <= SMALL_SIDE:
        return Size(width, height)
    aspect = float(np.sort(shapes[:, 1] / shapes[:, 0])[len(shapes) // 2])
    return Size(*(max(1, round(_DEFAULT_LONG_SIDE * min(1, ratio))) for ratio in (aspect, 1 / aspect)))


_MOST_STRAY_IMAGES = 10  # with more image files than this, Parquet files and pixel tables are not the data
_CONVERSION_HINTS = {
    ARCHIVE_EXTENSIONS: "give {} itself, or unpack it",
    (".bz2", ".xz", ".zst", ".7z", ".rar"): "unpack {}, and give the folder",
    (".csv.gz", ".tsv.gz"): "unpack {}, and give the table",
    (".xlsx", ".xls", ".ods", ".numbers"): "save {} as CSV in UTF-8",
    (".npy", ".mat", ".h5", ".hdf5", ".pt", ".pkl", ".pickle", ".p", "_batch", "_batch_1"): (
        "load {} in Python, and save its arrays with numpy.savez(path, images=..., labels=...)"
    ),
}


def _file_listing(path: Path, reading: ReadOptions) -> Listing:
    with error_context(path.name, OSError), path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    name = path.name.lower()
    if not head:
        raise InputError(f"{path} is empty", "fetch or write it again")
    if name.endswith(TABLE_EXTENSIONS):
        return _table_listing(path, reading)
    if starts_as_image(head) or is_image_name(name):
        hint = "give a folder with a folder of images per class"
        return Listing(np.array([path.name]), [str(path.absolute())], label_hint=hint)
    if name.endswith(".npz"):
        return read_npz(path, reading)
    if name.endswith(".parquet") or head.startswith(b"PAR1"):
        return _parquet_listing(path.parent, [path.name], reading)
    move = _next_move(path.name)
    if not move and (IDX_MAGIC.match(head) or head.startswith(GZIP_MAGIC) or IDX_IMAGES_NAME.fullmatch(name)):
        return read_idx(path)
    hint = move or "give a folder, a zip or tar archive, or a CSV, TSV, JSON Lines, NPZ, IDX or Parquet file"
    raise InputError(f"{path.name} is not a kind of data that can be read", hint)


def _next_move(name: str) -> str | None:
    return next((move.format(name) for ends, move in _CONVERSION_HINTS.items() if name.lower().endswith(ends)), None)


def _table_listing(path: Path, reading: ReadOptions) -> Listing:
    table, lookup = read_text_table(path, reading.encoding), FileLookup(path.parent)
    if listing := read_pixel_table(table, reading):
        return listing
    if header := find_header(table, reading.path_column, lookup):
        return read_manifest(table, header, reading, lookup)
    first = next((f"; its first row is {a_few(cells, 6)[:200]}" for _, cells in table.top()), "")
    cause = f"{path.name} has no column of image paths, and none of pixels{first}"
    raise InputError(cause, "call the column path, or name it with --path-column")


def _folder_listing(name: str, root: Path, reading: ReadOptions) -> Listing:
    whole = walk(root)
    paths = list(filter(selector(reading), whole))
    if sets := [path for path in paths if "idx" in path and IDX_IMAGES_NAME.fullmatch(path)]:
        return read_idx_set(root, sets)._replace(is_filtered=True)
    images = (path for path in paths if is_image_name(path))
    if next(islice(images, _MOST_STRAY_IMAGES, None), None) is None:
        if shards := [path for path in paths if path.endswith(".parquet")]:
            return _parquet_listing(root, shards, reading)._replace(is_filtered=True)
        names = [path for path in paths if is_table_name(path) and path.lower().endswith((".csv", ".tsv"))]
        tables = {path: read_pixel_table(read_text_table(root / path, reading.encoding), reading) for path in names}
        if found := {path: table for path, table in tables.items() if table}:
            return read_by_split(list(found), "pixel tables", found.__getitem__)._replace(is_filtered=True)
    listing = with_tables(root, whole, read_folder(root, paths, reading), reading)
    if len(listing.ids):
        return listing
    if whole and not paths:
        raise InputError(f"--include and --exclude leave no file of {name}", "globs match paths relative to it")
    moves = (f"give {path} itself" if path.endswith(".npz") else _next_move(path) for path in paths)
    hint = next(filter(None, moves), "give a folder of JPEG, PNG, TIFF, BMP, GIF or WebP files")
    raise InputError(f"{name} holds no images{f', only {a_few(paths)}' if paths else ''}", hint)


def _parquet_listing(root: Path, paths: list[str], reading: ReadOptions) -> Listing:
    try:
        from cvlesson.readers.parquet import read_parquet
    except ImportError:
        raise missing_extra("reading Parquet", "parquet") from None
    return read_parquet(root, paths, reading)


_DAMAGE = (OSError, EOFError, ValueError, KeyError, RuntimeError, zlib.error, LZMAError, BadZipFile, tarfile.TarError)
_OWN_UNPACKING = "unpack it yourself, and give the folder"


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
    """Nothing is unpacked until the list of members has passed the limits."""
    free = shutil.disk_usage(folder).free
    for count, total in enumerate(accumulate(sizes), 1):
        if count > limits.MAX_MEMBERS or total > limits.MAX_UNPACKED_BYTES:
            cause = f"it is over the limit of {limits.MAX_MEMBERS:,} members or {limits.MAX_UNPACKED_BYTES >> 30} GiB"
            raise InputError(cause, _OWN_UNPACKING)
        if total > free:
            cause = f"it unpacks to over the {free / 2**30:,.1f} GiB that are free"
            raise InputError(cause, "set TMPDIR to a larger disk")
