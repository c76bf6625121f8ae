"""Decides which images show one subject, from every kind of evidence. docs/grouping.md explains the method."""

import numpy as np

from cvlesson.checks.grouping.likeness import (
    SAME_PICTURE,
    Neighbours,
    coherence,
    communities,
    neighbours_of,
    network_view,
    pixel_views,
)
from cvlesson.checks.grouping.names import Compared, confirmed, proposals
from cvlesson.data.groups import WHOLE_CLASS, Grouping, class_shares, dissolved, divided, joined, numbered, sizes_of
from cvlesson.data.image_set import ImageSet, digests_of
from cvlesson.features.extractor import Extractor, cached, extract
from cvlesson.features.handcrafted import APPEARANCE
from cvlesson.utils import progress
from cvlesson.utils.arrays import Array, Indices
from cvlesson.utils.imaging import SMALL_SIDE

_FEWEST_IMAGES = 6  # with fewer, nothing shows how far apart unrelated images lie
_FEWEST_PIXELS = 16  # smaller images resemble each other by accident
_MOST_BRIDGED = 3  # a picture found in more named groups is a placeholder or a title card
_ONE_PICTURE = 0.97  # a class's coherence; clothes and digits stay under 0.8
_BULK = 0.4  # of the set: with larger groups there would be fewer than three to split


def group(images: ImageSet, network: Extractor | None, given_as: str | None = None) -> Grouping:
    """Groups in `images.groups` add to the evidence. Where `given_as` says who chose them, no names are sought."""
    given = np.full(len(images), -1) if images.groups is None else images.groups
    named, names = numbered(dissolved(given, given < 0)), [given_as or "the given groups"] * bool((given >= 0).any())
    # From here on the images are in order of content, so that neither names nor the order of rows matter.
    copies, appearance = _copies(images), extract(APPEARANCE, images)
    order = np.lexsort((images.labels, images.digests))
    firsts = order[np.sort(np.unique(copies[order], return_index=True)[1])]
    rows = firsts[np.count_nonzero(appearance, axis=1)[firsts] > 0]
    if len(rows) < _FEWEST_IMAGES:
        groups = joined(named, _without_bridges(copies, named))
        reasons = [*names, *(["exact copies"] if groups.max() < named.max() else [])]
        return Grouping(_in_order(groups), named, copies, tuple(reasons), ("exact copies", *names))

    labels, appearance = images.labels[rows], appearance[rows]
    is_one_picture, pixels = coherence(appearance, labels) > _ONE_PICTURE, pixel_views(appearance)
    del appearance  # a third of a gigabyte for 100,000 images
    seen = network_view(extract(network, images.take(rows))) if network else None
    with progress.task("Comparing images", 1):
        near = neighbours_of(pixels, seen, labels)
    copies = joined(copies, _for_all(_same_pixels(images.take(rows), near), rows, len(images)))
    is_comparable = bool(np.median(images.shapes.prod(axis=1)) >= _FEWEST_PIXELS)
    alike = communities(near, labels, np.arange(len(rows))) if is_comparable else np.arange(len(rows))
    is_vouched_for, checked = given >= 0, _checked(images, names, seeks_names=not given_as)
    if not given_as:
        for proposal in confirmed(proposals(images), Compared(rows, near, alike), images.labels, images.splits):
            if (wider := joined(named, proposal.groups)).max() < named.max():
                named, names, is_vouched_for = wider, [*names, proposal.evidence], np.ones(len(images), bool)
    if names and is_comparable:
        alike = _without_bridges(communities(near, labels, named[rows], is_vouched_for[rows]), named[rows])
    alike, one_source = _without_whole_classes(alike, labels, is_one_picture)
    certain = joined(named, _without_bridges(copies, named))
    groups = joined(certain, _for_all(alike, rows, len(images)))

    likeness = "network and pixel likeness" if network else "pixel likeness"
    reasons = [*names, *["exact copies"] * bool(certain.max() < named.max())]
    reasons += [likeness] * bool(groups.max() < certain.max())
    nearest = np.arange(len(images))
    nearest[rows] = rows[near.rows[:, 0]]
    checked = ("exact copies", *[likeness] * is_comparable, *checked)
    one_source = () if given_as or sizes_of(named).max() > 1 else one_source
    return Grouping(
        _in_order(groups), named, copies, tuple(reasons), checked, one_source, nearest if is_comparable else None
    )


def _copies(images: ImageSet) -> Indices:
    """Blank frames are alike whatever their subject."""
    copies = numbered(images.digests)
    _, firsts, counts = np.unique(copies, return_index=True, return_counts=True)
    is_blank = np.zeros(len(firsts), bool)
    if (counts > 1).any():
        is_blank[counts > 1] = ~extract(APPEARANCE, images.take(firsts[counts > 1])).any(axis=1)
    return numbered(dissolved(copies, is_blank[copies]))


def _same_pixels(images: ImageSet, near: Neighbours) -> Indices:
    """A large JPEG's digest is of its bytes, so a retagged copy shows only when both are decoded in full."""
    is_close = (near.cosines[:, 0] > SAME_PICTURE) & (images.shapes == images.shapes[near.rows[:, 0]]).all(axis=1)
    digests, rows = images.digests.copy(), np.union1d(np.flatnonzero(is_close), near.rows[is_close, 0])
    if len(rows) and images.shapes.max() > SMALL_SIDE:
        digests[rows] = cached(images.take(rows), "digests", _pixel_digests, "Comparing copies")
    return numbered(digests)


def _pixel_digests(images: ImageSet) -> Array:
    return np.concatenate([digests_of(batch) for _, batch in images.batches()])


def _without_bridges(found: Indices, named: Indices) -> Indices:
    """A picture that turns up in many named groups would chain them all into one."""
    shared = np.flatnonzero(sizes_of(named) > 1)
    one_of_each = shared[np.unique(divided(found, named)[shared], return_index=True)[1]]
    return dissolved(found, np.bincount(found[one_of_each], minlength=found.max() + 1)[found] > _MOST_BRIDGED)


def _without_whole_classes(alike: Indices, labels: Indices, is_one_picture: Array) -> tuple[Indices, tuple[int, ...]]:
    """Likeness never takes a class out of training or test. Also gives the classes that it would have."""
    pictures = dissolved(labels, ~is_one_picture[labels])
    is_whole = np.maximum(class_shares(alike, labels), class_shares(pictures, labels)) >= WHOLE_CLASS
    is_whole |= sizes_of(alike) > max(_BULK * len(alike), _FEWEST_IMAGES)
    return dissolved(alike, is_whole), tuple(np.unique(labels[is_whole]).tolist())


def _for_all(groups: Indices, rows: Indices, count: int) -> Indices:
    """Groups of some rows, with every other row alone."""
    found = groups.max() + 1 + np.arange(count)
    found[rows] = groups
    return found


def _in_order(groups: Array) -> Indices:
    """Numbered by first appearance."""
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    return numbered(firsts[numbers])


def _checked(images: ImageSet, given: list[str], *, seeks_names: bool) -> tuple[str, ...]:
    are_files = bool(images.take(slice(1)).metadata())
    kinds = {"columns": bool(images.columns), "names": images.ids.dtype.kind == "U", "EXIF": are_files}
    return (*given, *(kind for kind, is_there in kinds.items() if is_there and seeks_names))
