"""Decides which reader a path goes to. Each is imported only when it is needed."""

from pathlib import Path

import numpy as np

from cvlesson.core.errors import InputError
from cvlesson.sources import idx
from cvlesson.sources.files import IMAGE_ENDINGS, divided, paths_in, selector, starts_as_image, walk
from cvlesson.sources.folders import read_folder
from cvlesson.sources.listing import Listing, blaming, item_pixels
from cvlesson.sources.reading import Reading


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
    if idx.is_idx(head) or head.startswith(idx.GZIP_MAGIC) or idx.is_idx_images(name):
        return idx.read_idx(path)
    raise InputError(f"{path.name} is not a kind of data that can be read", "give a folder, NPZ or IDX")


def _folder_listing(root: Path, reading: Reading) -> Listing:
    tree = walk(root)
    if tree and (reading.include or reading.exclude):
        tree, _ = divided(tree, selector(reading))
        if not tree:
            raise InputError(f"--include and --exclude leave no file of {root}", "globs match paths relative to it")
    if sets := [root / path for path in paths_in(tree) if "idx" in path and idx.is_idx_images(path)]:
        return idx.read_idx_set(sets)._replace(is_filtered=True)
    return read_folder(root, tree, reading)
