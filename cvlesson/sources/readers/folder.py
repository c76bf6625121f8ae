"""Folders of image files: one per class, perhaps under one per split."""

import os
import re
from functools import partial
from pathlib import Path

import numpy as np

from cvlesson.core.data import TRAIN, UNUSED
from cvlesson.core.errors import a_few, counted
from cvlesson.core.results import Note
from cvlesson.sources.columns import plain, text_column
from cvlesson.sources.decoding.formats import HEIC_EXTENSIONS, UNREAD_FORMATS, is_image
from cvlesson.sources.file_tree import Tree, divided, paths_in
from cvlesson.sources.label_rules import UNLABELLED
from cvlesson.sources.listing import Listing
from cvlesson.sources.masks import masks_in
from cvlesson.sources.read_options import ReadOptions
from cvlesson.sources.split_names import kept_apart, split_named

NOT_IMAGES = "not images"
CONVERTED = "read from a converted copy"
MASKS = "masks of other images (--include '*' keeps them)"
_OUTSIDE = "outside the folders of the splits"
_WRAPPERS = ("images", "imgs", "data")
_DOWNLOAD_SHARD = re.compile(r"(.*[\W_])?(images[\W_]?(part)?|batch|fold|chunk|shard)[\W_]?\d+", re.IGNORECASE)

Steps = dict[str, list[str]]  # a folder's path -> the names along it that may yet be a split or a class


def read_folder(root: Path, tree: Tree, reading: ReadOptions) -> Listing:
    tree, others = divided(tree, partial(is_image, root))
    skipped, notes = {NOT_IMAGES: others}, []
    if originals := _converted_originals(tree):
        tree, skipped[CONVERTED] = divided(tree, lambda path: path not in originals)
    masks, kept = masks_in(root, paths_in(tree))
    if masks and not reading.include:
        tree, skipped[MASKS] = divided(tree, lambda path: path not in masks)
    if kept := sorted([*kept, *masks]) if reading.include else kept:
        text = f"Kept {counted(len(kept), 'file')} that may be masks: {a_few(kept)}. --exclude drops them."
        notes.append(Note("warning", "masks", text))

    wrapper, steps = _unwrapped({folder: folder.split("/")[:-1] for folder in tree})
    split_names = _take_splits(steps, needs_class_folders=reading.need_labels and reading.label_regex is None)
    numbers, other_splits = kept_apart({name: split_named(name) for name in split_names.values()})
    splits = {folder: numbers[name] for folder, name in split_names.items()}
    if splits and reading.need_labels:
        skipped[_OUTSIDE] = paths_in({folder: names for folder, names in tree.items() if folder not in splits})
        tree = {folder: names for folder, names in tree.items() if folder in splits}
    if wrapper and not splits and reading.label_regex is None:
        notes.append(Note("info", "layout", f"The classes are the folders inside {wrapper}."))

    ids, counts = paths_in(tree), [len(names) for names in tree.values()]
    classes = text_column(_classes({folder: steps[folder] for folder in tree}, splits))
    prefix = f"{root.absolute()}{os.sep}"
    return Listing(
        ids=np.array(ids, str),
        items=[prefix + path for path in ids],
        labels=classes.take(np.repeat(np.arange(len(tree)), counts)) if classes.names else None,
        splits=np.repeat([splits.get(folder, UNUSED) for folder in tree], counts).astype(np.int8) if splits else None,
        notes=(*notes, *other_splits),
        skipped=skipped,
        label_hint="put the images in a folder per class, or say where the label is with --label-regex",
        labels_from="typed",
    )


def _classes(steps: Steps, splits: dict[str, int]) -> list[str]:
    """Each folder's class. A split with one folder that training lacks, such as test/unknown, has no labels."""
    classes = {folder: names[0] if names else "" for folder, names in steps.items()}
    classes = {folder: "" if plain(name) in UNLABELLED else name for folder, name in classes.items()}
    if all(map(_DOWNLOAD_SHARD.fullmatch, filter(None, classes.values()))):  # images_part_1, images_part_2
        return [""] * len(classes)
    held = {
        split: {plain(classes[folder]) for folder in splits if splits[folder] == split} for split in {*splits.values()}
    }
    trained = held.get(TRAIN, set())
    blind = {split for split, names in held.items() if len(trained) > 1 and len(names) == 1 and not names & trained}
    return ["" if splits.get(folder) in blind else name for folder, name in classes.items()]


def _converted_originals(tree: Tree) -> set[str]:
    """a.heic or a.dng beside a.jpg."""
    originals = set()
    for folder, names in tree.items():
        if unread := {name for name in names if name.lower().endswith((*HEIC_EXTENSIONS, *UNREAD_FORMATS))}:
            stems = {name.rpartition(".")[0] for name in names if name not in unread}
            originals |= {folder + name for name in unread if name in stems or name.rpartition(".")[0] in stems}
    return originals


def _unwrapped(steps: Steps) -> tuple[str, Steps]:
    """Without the folders that hold everything, as an unpacked archive has."""
    wrapper = ""
    while len(tops := {names[0] for names in steps.values() if names}) == 1 and _are_nested(steps):
        wrapper += f"{tops.pop()}/"
        steps = {folder: names[1:] for folder, names in steps.items()}
    return wrapper, steps


def _are_nested(steps: Steps) -> bool:
    return sum(len(names) > 1 for names in steps.values()) > 1


def _take_splits(steps: Steps, needs_class_folders: bool) -> dict[str, str]:
    """The name of each folder's split, from above the classes or just below them. That name leaves `steps`."""
    for depth in (0, 1):
        names = {folder: own[depth] for folder, own in steps.items() if len(own) > depth}
        splits = {name: split_named(name) for name in set(names.values())}
        found = {folder: name for folder, name in names.items() if splits[name] is not None}
        # One such name alone is a class: trains, among cars and buses.
        if len(set(splits.values()) - {None}) < 2 or (depth == 1 and len(found) < len(names)):
            continue
        if needs_class_folders and depth == 0 and not _are_confirmed(steps, found, len(found) == len(names)):
            continue
        for top in set(found.values()) if depth == 0 else ():
            _drop_inner_wrapper([own for own in steps.values() if own[:1] == [top]])
        for folder in found:
            del steps[folder][depth]
        return found
    return {}


def _are_confirmed(steps: Steps, splits: dict[str, str], are_all: bool) -> bool:
    """Beside other folders, freight_train/ and pregnancy_test/ are classes, unless they hold the same classes."""
    inner = {(name, steps[folder][1]) for folder, name in splits.items() if len(steps[folder]) > 1}
    if are_all:
        return bool(inner) or TRAIN in map(split_named, splits.values())
    share_a_class = len({label for _, label in inner}) < len(inner)
    return share_a_class or any(name.lower() in ("train", "training") for name, _ in inner)


def _drop_inner_wrapper(paths: list[list[str]]) -> None:
    """Makes train/train/cat and train/images/cat into train/cat."""
    inner = {names[1] if len(names) > 1 else "" for names in paths}
    if len(inner) == 1 and inner.pop().lower() in (paths[0][0].lower(), *_WRAPPERS):
        for names in paths:
            del names[1]
