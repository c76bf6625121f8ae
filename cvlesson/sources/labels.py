"""Chooses a listing's rows and settles their labels and groups, in the same way for every reader."""

import re
import unicodedata

import numpy as np

from cvlesson.core.data import Array
from cvlesson.core.errors import InputError, Unlabelled, a_few, counted
from cvlesson.sources.columns import Column, text_column, texts
from cvlesson.sources.file_tree import selector
from cvlesson.sources.label_rules import as_meant, in_one_spelling
from cvlesson.sources.listing import Listing, error_context
from cvlesson.sources.read_options import ReadOptions
from cvlesson.sources.roles import GROUPINGS_WITHOUT_COLUMN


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
    if known.all() or not (reading.need_labels or is_captured):
        return listing
    if not known.any():
        raise Unlabelled(f"{name} has {counted(len(known), 'image')} but no labels", listing.label_hint)
    reason = "not matched by --label-regex" if is_captured else "no label"
    return listing.take(np.flatnonzero(known))._replace(skipped={**listing.skipped, reason: texts(listing.ids[~known])})


def _captured(option: str, regex: str, ids: Array) -> Column:
    """The first group that a regex finds in each id, or the whole match where it has no group."""
    try:
        pattern = re.compile(unicodedata.normalize("NFC", regex))
    except (re.error, OverflowError) as error:
        raise InputError(f"{option} {regex} is not a regular expression: {error}", "correct it") from None
    paths, group = [unicodedata.normalize("NFC", path) for path in texts(ids)], min(1, pattern.groups)
    column = text_column([(match and match[group]) or "" for match in map(pattern.search, paths)])
    if not column.names:
        raise InputError(f"{option} {regex} matches no image", f"it is searched in paths such as {a_few(paths[:2])}")
    return column


def checked_labels(name: str, listing: Listing) -> Column:
    """Labels to learn from: at least two classes, each with an image."""
    labels = listing.label_column().without_unused_names()
    if len(labels.names) < 2:
        hint = f"give data with two classes or more; {listing.label_hint}"
        raise InputError(f"{name} has only one class, {labels.names[0]!r}", hint)
    return labels
