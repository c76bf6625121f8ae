"""Folders of image files: one per class, perhaps under one per split, and without the masks that lie among them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from cvlesson.readers.decoding.formats import HEIC_EXTENSIONS, UNREAD_FORMATS, is_image
from cvlesson.readers.files import folder_of
from cvlesson.readers.labels import UNLABELLED
from cvlesson.readers.listing import Listing, ReadOptions, plain, text_column
from cvlesson.readers.roles import kept_apart, split_named
from cvlesson.utils.arrays import TRAIN, UNUSED, Array
from cvlesson.utils.errors import InputError, Note, a_few, counted

NOT_IMAGES = "not images"
CONVERTED = "read from a converted copy"
MASKS = "masks of other images (--include '*' keeps them)"
_OUTSIDE = "outside the folders of the splits"
_WRAPPERS = ("images", "imgs", "data")
_DOWNLOAD_SHARD = re.compile(r"(.*[\W_])?(images[\W_]?(part)?|batch|fold|chunk|shard)[\W_]?\d+", re.IGNORECASE)

Steps = dict[str, list[str]]  # a folder's path -> the names along it that may yet be a split or a class


def read_folder(root: Path, paths: list[str], reading: ReadOptions) -> Listing:
    skipped, notes = {NOT_IMAGES: [path for path in paths if not is_image(root, path)]}, []
    paths = _without(paths, skipped[NOT_IMAGES])
    skipped[CONVERTED] = _converted_originals(paths)
    paths = _without(paths, skipped[CONVERTED])
    masks, kept = _masks_in(root, paths)
    if not reading.include:
        paths, skipped[MASKS] = _without(paths, masks), sorted(masks)
    if kept := sorted([*kept, *masks]) if reading.include else kept:
        text = f"Kept {counted(len(kept), 'file')} that may be masks: {a_few(kept)}. --exclude drops them."
        notes.append(Note("warning", "masks", text))

    wrapper, steps = _unwrapped({folder: folder.split("/")[:-1] for folder in dict.fromkeys(map(folder_of, paths))})
    split_names = _take_splits(steps, needs_class_folders=reading.need_labels and reading.label_regex is None)
    numbers, other_splits = kept_apart({name: split_named(name) for name in split_names.values()})
    splits = {folder: numbers[name] for folder, name in split_names.items()}
    if wrapper and not splits and reading.label_regex is None:
        notes.append(Note("info", "layout", f"The classes are the folders inside {wrapper}."))
    if splits and reading.need_labels:
        skipped[_OUTSIDE] = [path for path in paths if folder_of(path) not in splits]
        paths, steps = _without(paths, skipped[_OUTSIDE]), {folder: steps[folder] for folder in splits}

    folders, classes = list(map(folder_of, paths)), _classes(steps, splits)
    labels = text_column([classes[folder] for folder in folders])
    prefix = f"{root.absolute()}{os.sep}"
    return Listing(
        ids=np.array(paths, str),
        items=[prefix + path for path in paths],
        labels=labels if labels.names else None,
        splits=np.array([splits.get(folder, UNUSED) for folder in folders], np.int8) if splits else None,
        notes=(*notes, *other_splits),
        skipped=skipped,
        label_hint="put the images in a folder per class, or say where the label is with --label-regex",
        labels_from="typed",
    )


def _without(paths: list[str], others: Iterable[str]) -> list[str]:
    dropped = set(others)
    return [path for path in paths if path not in dropped]


def _classes(steps: Steps, splits: dict[str, int]) -> dict[str, str]:
    """Each folder's class. A split with one folder that training lacks, such as test/unknown, has no labels."""
    classes = {folder: names[0] if names else "" for folder, names in steps.items()}
    classes = {folder: "" if plain(name) in UNLABELLED else name for folder, name in classes.items()}
    if all(map(_DOWNLOAD_SHARD.fullmatch, filter(None, classes.values()))):  # images_part_1, images_part_2
        return dict.fromkeys(classes, "")
    held = defaultdict(set)
    for folder, split in splits.items():
        held[split].add(plain(classes[folder]))
    trained = held.get(TRAIN, set())
    blind = {split for split, names in held.items() if len(trained) > 1 and len(names) == 1 and not names & trained}
    return {folder: "" if splits.get(folder) in blind else name for folder, name in classes.items()}


def _converted_originals(paths: list[str]) -> list[str]:
    """a.heic or a.dng beside a.jpg."""
    unread = [path for path in paths if path.lower().endswith((*HEIC_EXTENSIONS, *UNREAD_FORMATS))]
    stems = {path.rpartition(".")[0] for path in _without(paths, unread)} if unread else set()
    return [path for path in unread if path in stems or path.rpartition(".")[0] in stems]


def _unwrapped(steps: Steps) -> tuple[str, Steps]:
    """Without the folders that hold everything, as an unpacked archive has."""
    wrapper = ""
    while len(tops := {names[0] for names in steps.values() if names}) == 1:
        if sum(len(names) > 1 for names in steps.values()) < 2:  # it is the only class
            break
        wrapper += f"{tops.pop()}/"
        steps = {folder: names[1:] for folder, names in steps.items()}
    return wrapper, steps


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


_WORD = r"(?:masks?|seg(?:mentations?|maps?)?|gt|labels?|anno(?:tations?)?|ground_?truth|trimaps?)"
_AFFIX = re.compile(rf"[-_. ]{_WORD}(?:[-_ ]?\d+)?$|^{_WORD}[-_. ]", re.IGNORECASE)
_FOLDER = re.compile(rf"(?<![a-z]){_WORD}(?![a-z])|segmentation", re.IGNORECASE)
_ONLY_MASKS = re.compile(r"(^|/)(masks|annotations|ground_?truth)(/|$)", re.IGNORECASE)  # mask/ may be a class
_SAMPLED_PAIRS = 3  # of each folder and way of naming
_SAMPLED_SIDE = 256
_MOST_VALUES = 32  # a mask has a value for each class in it; VOC has 22
_PLAIN_SHARE = 0.9  # of a mask that has soft edges, or was saved as JPEG
_RINGING = 0.1  # the share of the contrast by which JPEG blurs black and white


def _masks_in(root: Path, paths: Sequence[str]) -> tuple[set[str], list[str]]:
    """The masks, and the files that are named like masks though their pixels do not confirm it."""
    if len({path.rpartition(".")[2] for path in paths}) == 1 and not re.search(_WORD, "/".join(paths).lower()):
        return set(), []
    photos = defaultdict(list)  # by name without the extension
    kinds = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        stem, _, extension = name.rpartition(".")
        photo_stem = _AFFIX.sub("", stem)
        kinds[folder, extension.lower(), photo_stem != stem].append((path, photo_stem))
        if photo_stem == stem:
            photos[stem].append(path)
    masks, unconfirmed = set(), []
    for (folder, _, has_affix), files in kinds.items():
        is_named = has_affix or _FOLDER.search(folder) is not None
        twinned = [(path, stem) for path, stem in files if len(photos.get(stem, ())) > (0 if has_affix else 1)]
        sample = twinned[:: max(1, len(twinned) // _SAMPLED_PAIRS)][:_SAMPLED_PAIRS]
        votes = [_is_mask_of(root, path, _twin(path, stem, photos[stem], is_named)) for path, stem in sample]
        if 2 * sum(votes) > len(votes):
            masks |= {path for path, _ in (files if is_named and 2 * len(twinned) > len(files) else twinned)}
        elif has_affix:
            unconfirmed += [path for path, _ in twinned]
        elif _ONLY_MASKS.search(folder):
            unconfirmed += [path for path, _ in files]
    return masks, unconfirmed


def _twin(path: str, stem: str, namesakes: list[str], is_named: bool) -> str | None:
    """The likeliest photo. Classes often number their files alike, so a bare number in another folder is no sign."""
    folder, steps = path.rpartition("/")[0], set(path.split("/"))

    def may_be_photo(other: str) -> bool:
        if is_named:
            return other != path
        is_beside = other.rpartition("/")[0] == folder
        return other.rpartition(".")[2] != path.rpartition(".")[2] and (is_beside or not stem.isdigit())

    def likelihood(other: str) -> tuple[bool, int]:
        return other.startswith(f"{folder}/") or not _FOLDER.search(other), len(steps.intersection(other.split("/")))

    return max(filter(may_be_photo, namesakes), key=likelihood, default=None)


def _is_mask_of(root: Path, path: str, photo_path: str | None) -> bool:
    if photo_path is None:
        return False
    from cvlesson.readers.decoding.decoder import decode, quietly

    try:
        with quietly:
            mask, photo = (decode(str(root / name), _SAMPLED_SIDE).pixels for name in (path, photo_path))
    except InputError:
        return False
    if abs(mask.shape[0] * photo.shape[1] / (mask.shape[1] * photo.shape[0]) - 1) > 0.02:
        return False
    mask_values, photo_values = (len(np.unique(image[:, :, 0])) for image in (mask, photo))
    if mask_values <= _MOST_VALUES and 2 * mask_values < photo_values:
        return True
    return _plain_share(mask[:, :, 0]) >= _PLAIN_SHARE > _plain_share(photo[:, :, 0])


def _plain_share(image: Array) -> float:
    """Of the pixels that equal their neighbour or, where more, that are nearly black or white."""
    margin = _RINGING * (float(image.max()) - float(image.min()))
    is_extreme = (image <= image.min() + margin) | (image >= image.max() - margin)
    return max(float((image == np.roll(image, 1, axis=1)).mean()), float(is_extreme.mean()))
