"""Settles a listing's rows, labels and groups, in the same way for every reader. A label changes only on evidence."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from functools import partial

import numpy as np

from cvlesson.readers.files import selector, shared_folders
from cvlesson.readers.listing import NO_VALUE, Column, Listing, ReadOptions, error_context, plain, text_column, texts
from cvlesson.readers.roles import GROUPINGS_WITHOUT_COLUMN
from cvlesson.utils.arrays import TRAIN, Array
from cvlesson.utils.errors import InputError, Note, Unlabelled, a_few, counted


def settled(name: str, listing: Listing, reading: ReadOptions) -> Listing:
    """The rows to decode, with the labels and groups that the options give them."""
    if not len(listing.ids):
        raise InputError(f"{name} holds no images", "check that it was written in full")
    if not listing.is_filtered and (reading.include or reading.exclude):
        listing = listing.take(np.flatnonzero(list(map(selector(reading), texts(listing.ids)))))
        if not len(listing.ids):
            raise InputError(f"--include and --exclude leave no image of {name}", "globs match paths, or ids")
    listing = _labelled(name, listing, reading)
    if reading.split_column == "none":
        listing = listing._replace(splits=None)
    if reading.group_regex is not None:
        if reading.group_by != "auto":
            raise InputError("--group-regex and --group-by both say how to group", "give one of them")
        return listing._replace(groups=_captured("--group-regex", reading.group_regex, listing.ids))
    if listing.groups is None and reading.group_by not in GROUPINGS_WITHOUT_COLUMN:
        hint = "give auto, none or size, or take groups from paths with --group-regex"
        raise InputError(f"{name} has no column {reading.group_by!r} to group by", hint)
    return listing


def _labelled(name: str, listing: Listing, reading: ReadOptions) -> Listing:
    is_captured = reading.label_regex is not None
    if reading.label_regex is not None:
        labels = _captured("--label-regex", reading.label_regex, listing.ids)
        listing = listing._replace(labels=labels, labels_from="typed")
    with error_context(name):
        if not is_captured and listing.labels_from != "class list":
            listing = as_meant(listing)
        if listing.labels_from in ("typed", "guess"):
            listing = in_one_spelling(listing)
    known = listing.label_column().codes >= 0
    if known.all() or not (reading.need_labels or is_captured) or (reading.keeps_unlabelled and not is_captured):
        return listing
    if not known.any():
        raise Unlabelled(f"{name} has {counted(len(known), 'image')} but no labels", listing.label_hint)
    reason = "not matched by --label-regex" if is_captured else "no label"
    return listing.take(np.flatnonzero(known))._replace(skipped={**listing.skipped, reason: texts(listing.ids[~known])})


def _captured(option: str, regex: str, ids: Array) -> Column:
    """The first group that a regex finds in each id, or the whole match where it has no group."""
    try:
        pattern = re.compile(_composed(regex))
    except (re.error, OverflowError) as error:
        raise InputError(f"{option} {regex} is not a regular expression: {error}", "correct it") from None
    paths, group = list(map(_composed, texts(ids))), min(1, pattern.groups)
    column = text_column([(match and match[group]) or "" for match in map(pattern.search, paths)])
    if not column.names:
        raise InputError(f"{option} {regex} matches no image", f"it is searched in paths such as {a_few(paths[:2])}")
    return column


ONE_CLASS_EACH = "give each image one class, or name a column of classes with --label-column"

UNLABELLED = ("unlabeled", "unlabelled")
_DOUBTFUL = ("NA", "None", "-1", "?", "-")  # sodium, no finding, a negative grade, two characters
_LIST_OF_WORDS = re.compile(r"""\[(['"]).*\1,? \1.*\1\]""")  # as Python and NumPy print one
_RARE_SHARE = 0.25  # of the commonest spelling's count; a slip of the finger is rarer than that
_LEAST_WORD = 3  # letters; in shorter labels case often has a meaning, as in Co and CO
_LEAST_ALPHABET = 10
_LEAST_COMPOUND_SHARE = 0.2  # of the classes; ImageNet has a tiger and a tiger cat, but few such pairs
_composed = partial(unicodedata.normalize, "NFC")


def as_meant(listing: Listing) -> Listing:
    """The listing without labels that mean none. Several labels in a cell are refused."""
    labels = listing.label_column()
    codes, firsts = np.unique(labels.codes, return_index=True)
    examples = {labels.names[code]: str(listing.ids[row]) for code, row in zip(codes, firsts, strict=True) if code >= 0}
    # A label that names the folder of its image is a class, whatever it looks like.
    names = [name for name, path in examples.items() if not _names_folder(name, path)]
    missing = set(filter(NO_VALUE.fullmatch, names))
    _refuse_several([name for name in names if name not in missing])
    if "NA" in names and all(re.fullmatch(r"-?\d+|NA", name) for name in set(names) - missing):
        missing.add("NA")  # as R writes it among numbers
    if "-1" in names:
        is_marked, splits = labels.codes == labels.names.index("-1"), listing.split_numbers()
        marked_splits = splits[is_marked]
        if is_marked.all() or (TRAIN not in marked_splits and is_marked[np.isin(splits, marked_splits)].all()):
            missing.add("-1")  # a test set whose labels are withheld
    if doubtful := [name for name in _DOUBTFUL if name in names and name not in missing and names != ["-1", "1"]]:
        text = f"Read as a class: {a_few(doubtful)}. If that stands for no label, leave it empty, or write NaN."
        listing = listing.noting(Note("warning", "label-or-missing", text))
    return listing._replace(labels=labels.without(missing))


def _names_folder(label: str, path: str) -> bool:
    """A written folder has _ for what a file name cannot hold, and ~2 after a name that is taken."""
    return any(plain(re.sub(r"~\d+$", "", folder)) == plain(label) != "" for folder in path.split("/")[:-1])


def _refuse_several(names: list[str]) -> None:
    """A label is several where its pieces occur alone, or in another order. `tench, Tinca tinca` is one."""

    def pieces(name: str, separator: str) -> tuple[str, ...]:
        return tuple(piece.strip("[]'\" ") for piece in re.split(separator, name))

    alone = {name.strip("[]'\" ") for name in names}
    orders = Counter(frozenset(own) for own in {pieces(name, "[|;,]") for name in names})

    def are_alone(name: str, separator: str) -> list[bool]:
        own = set(pieces(name, separator))
        return [piece in alone for piece in own] if len(own) > 1 else [False]

    several = [
        name
        for name in names
        if any(are_alone(name, "[|;]"))
        or all(are_alone(name, r",|(?<!\d)[+&/]"))  # not the grade 3+4, nor the coin 1/2
        or orders[frozenset(pieces(name, "[|;,]"))] > 1
        or _LIST_OF_WORDS.fullmatch(name)
    ]
    spaced = [name for name in names if all(are_alone(name, r"\s+"))]
    if len(spaced) >= max(2, _LEAST_COMPOUND_SHARE * len(names)):
        several += spaced
    if several:
        hint = f"{ONE_CLASS_EACH}; if each combination is a class, join its words with _"
        raise InputError(f"some images have several labels: {a_few([repr(name) for name in several])}", hint)


def in_one_spelling(listing: Listing) -> Listing:
    """Labels that differ only in Unicode form, spacing, a full stop or case become one, stay apart, or are refused."""
    labels = listing.label_column().without_unused_names()
    families = defaultdict(list)
    for code in np.argsort(-labels.counts(), kind="stable").tolist():
        families[_normal(labels.names[code]).casefold()].append(code)
    is_alphabet = sum(len(name) == 1 for name in labels.names) >= _LEAST_ALPHABET
    spelled = {
        labels.names[variant]: labels.names[usual]
        for key, (usual, *variants) in families.items()
        for variant in variants
        if not (is_alphabet and len(key) == 1) and _are_one_class(listing, labels, usual, variant)
    }
    if not spelled:
        return listing
    changes = [f"{old} as {new}" for old, new in spelled.items() if _composed(old) != _composed(new)]
    note = Note("warning", "label-spelling", f"Labels written in several ways are read as one: {a_few(changes)}.")
    listing = listing._replace(labels=labels.renamed(lambda name: spelled.get(name, name)))
    return listing.noting(note) if changes else listing


def _are_one_class(listing: Listing, labels: Column, usual: int, variant: int) -> bool:
    names, rows = [labels.names[usual], labels.names[variant]], [labels.codes == usual, labels.codes == variant]
    if _composed(names[0]).split() == _composed(names[1]).split():
        return True
    splits = listing.split_numbers()
    shared = np.intersect1d(splits[rows[0]], splits[rows[1]])
    among = splits == shared[0] if len(shared) else np.ones(len(splits), bool)
    folders = [_own_folder(texts(listing.ids[own & among]), texts(listing.ids[~own & among])) for own in rows]
    if all(folders) and (len(shared) or posixpath.dirname(folders[0]) == posixpath.dirname(folders[1])):
        return False  # they were set apart on purpose
    usual_count, variant_count = (int(own.sum()) for own in rows)
    is_rare = variant_count <= _RARE_SHARE * usual_count or variant_count == 1 < usual_count
    case_may_matter = len(_normal(names[0])) < _LEAST_WORD and _normal(names[0]) != _normal(names[1])
    # Spellings that never meet in a split were typed by two people: train/cat and test/Cat.
    if (is_rare or not len(shared)) and not case_may_matter:
        return True
    cause = f"the labels {a_few(names)} differ only in case or form, and could be one class or two"
    raise InputError(cause, f"spell them alike if they are one; else rename one, such as {names[1]}_")


def _normal(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).removesuffix(".") or name


def _own_folder(paths: list[str], others: list[str]) -> str:
    """The folder that holds all of these paths and none of the others, or nothing."""
    folder = "/".join(shared_folders(paths))
    return "" if any(path.startswith(f"{folder}/") for path in others) else folder
