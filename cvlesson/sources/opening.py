"""Decides which reader a path goes to. Each is imported only when it is needed."""

import os
from pathlib import Path

import numpy as np

from cvlesson.core.errors import InputError
from cvlesson.sources import idx
from cvlesson.sources.columns import texts
from cvlesson.sources.files import IMAGE_ENDINGS, divided, paths_in, selector, starts_as_image, walk
from cvlesson.sources.folders import read_folder
from cvlesson.sources.listing import Listing, blaming, item_pixels
from cvlesson.sources.reading import Reading

_TABLE_ENDINGS = (".csv", ".tsv")
_MOST_ILLUSTRATIONS = 10  # with more image files than this, Parquet beside them is taken for metadata


def listing_of(path: Path, reading: Reading) -> Listing:
    with blaming(str(path), OSError):
        is_folder, is_file = path.is_dir(), path.is_file()
    if not is_folder and not is_file:
        raise InputError(f"there is no file or folder at {path}", "check the path given to --data")
    return _folder_listing(path, reading) if is_folder else _file_listing(path, reading)


def _file_listing(path: Path, reading: Reading) -> Listing:
    with blaming(path.name, OSError), path.open("rb") as file:
        head = file.read(16)
    name = path.name.lower()
    if not head:
        raise InputError(f"{path} is empty", "fetch or write it again")
    if starts_as_image(head) or name.endswith(IMAGE_ENDINGS):
        hint = "give a folder with a folder of images per class"
        return Listing(np.array([path.name]), item_pixels([str(path)]), label_hint=hint)
    if name.endswith(".npz"):
        from cvlesson.sources.npz import read_npz

        return read_npz(path, reading)
    if name.endswith(".parquet") or head.startswith(b"PAR1"):
        from cvlesson.sources.parquet import read_parquet

        return read_parquet(path, reading)
    if idx.is_idx(head) or head.startswith(idx.GZIP_MAGIC) or idx.is_idx_images(name):
        return idx.read_idx(path)
    if name.endswith((*_TABLE_ENDINGS, ".txt")):
        from cvlesson.sources.tables import read_table

        return read_table(path, reading)
    hint = "give a folder, or a CSV, TSV, NPZ, IDX or Parquet file; unpack an archive and save a spreadsheet as CSV"
    raise InputError(f"{path.name} is not a kind of data that can be read", hint)


def _folder_listing(root: Path, reading: Reading) -> Listing:
    if (listing := _through_tables(root, reading)) is not None:
        return listing
    tree = walk(root)
    if tree and (reading.include or reading.exclude):
        tree, _ = divided(tree, selector(reading))
        if not tree:
            raise InputError(f"--include and --exclude leave no file of {root}", "globs match paths relative to it")
    paths = paths_in(tree)
    shards = [path for path in paths if path.endswith(".parquet")]
    if shards and sum(path.lower().endswith(IMAGE_ENDINGS) for path in paths) <= _MOST_ILLUSTRATIONS:
        from cvlesson.sources.parquet import read_parquet_set

        return read_parquet_set(root, shards, reading)._replace(is_filtered=True)
    if sets := [root / path for path in paths if "idx" in path and idx.is_idx_images(path)]:
        return idx.read_idx_set(sets)._replace(is_filtered=True)
    column = reading.path_column or reading.label_column or reading.split_column
    if reading.need_labels and column not in (None, "none"):
        raise InputError(f"{root} holds no manifest with a column {column!r}", "give the manifest itself to --data")
    return read_folder(root, tree, reading)


def _through_tables(root: Path, reading: Reading) -> Listing | None:
    """A manifest at the top speaks for the folder, unless --exclude names it."""
    is_wanted = selector(reading._replace(include=()))
    with blaming(str(root), OSError):
        names = sorted(entry.name for entry in os.scandir(root) if entry.name.lower().endswith(_TABLE_ENDINGS))
        paths = [root / name for name in names if name[0] != "." and is_wanted(name) and (root / name).is_file()]
    if not paths:
        return None
    from cvlesson.sources.tables import read_folder_tables

    listing = read_folder_tables(paths, reading)
    if listing is None or listing.labels is not None or listing.parts is not None:
        return listing
    # A list of files without labels says less than their class folders do.
    return listing if len({path.rpartition("/")[0] for path in texts(listing.ids)}) < 2 else None
