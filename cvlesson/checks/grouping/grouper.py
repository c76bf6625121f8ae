"""Decides which images show one subject, from every kind of evidence. docs/grouping.md explains the method."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from cvlesson.checks.grouping.likeness import SAME_PICTURE, Neighbours, communities, neighbours_of, pixel_views
from cvlesson.data.groups import WHOLE_CLASS, Grouping, class_shares, dissolved, divided, joined, numbered, sizes_of
from cvlesson.data.image_set import ImageSet, digests_of
from cvlesson.features.extractor import Extractor, cached, extract
from cvlesson.features.handcrafted import APPEARANCE, shading
from cvlesson.utils import progress
from cvlesson.utils.arrays import Array, Floats, Indices
from cvlesson.utils.imaging import SMALL_SIDE, unit_rows
from cvlesson.utils.pca import class_means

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
        return Grouping(by_first_appearance(groups), named, copies, tuple(reasons), ("exact copies", *names))

    labels, appearance = images.labels[rows], appearance[rows]
    is_one_picture, pixels = coherence(appearance, labels) > _ONE_PICTURE, pixel_views(appearance)
    del appearance  # a third of a gigabyte for 100,000 images
    seen = extract(network, images.take(rows)) if network else None
    with progress.task("Comparing images", 1):
        near = neighbours_of(pixels, seen, labels)
    copies = joined(copies, _for_all(_same_pixels(images.take(rows), near), rows, len(images)))
    is_comparable = bool(np.median(images.shapes.prod(axis=1)) >= _FEWEST_PIXELS)
    alike = communities(near, labels, np.arange(len(rows))) if is_comparable else np.arange(len(rows))
    is_vouched_for, checked = given >= 0, list(names)
    if not given_as:
        has_names, headers = images.ids.dtype.kind == "U", images.take(slice(1)).metadata()
        checked += compress(("columns", "names", "EXIF"), (images.columns, has_names, headers))
        for proposal in _confirmed(images, rows, near, alike):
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
    checked = ["exact copies", *[likeness] * is_comparable, *checked]
    one_source = () if given_as or sizes_of(named).max() > 1 else one_source
    found = Grouping(by_first_appearance(groups), named, copies, tuple(reasons), tuple(checked), one_source)
    return found._replace(nearest=nearest) if is_comparable else found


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


def by_first_appearance(groups: Array) -> Indices:

    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    return numbered(firsts[numbers])


def coherence(appearance: Floats, labels: Indices) -> Array:
    """For each class, the mean cosine between its images' shading: near 1 where they are all one picture."""
    shades, counts = shading(appearance), np.bincount(labels)
    means = class_means(unit_rows(shades - shades.mean(axis=0)), labels)
    return (counts * np.vecdot(means, means) - 1) / np.maximum(counts - 1, 1)


_MOST_WORDS = 8  # of a file name; the rest would only cost time
_PAUSES = {"10 seconds": 10, "5 minutes": 300}  # that end a burst, and a visit to one subject
_MISSING = {"", "-", "?", "-1", "na", "n/a", "nan", "none", "null", "unknown"}
_TRAITS = {"age"}  # among a few patients each has another age, so that only its name tells it from an id
_WORD = re.compile(r"[^\W_]+")


class Proposal(NamedTuple):
    evidence: str  # as in "grouped by the column patient"
    groups: Indices
    is_from_path: bool = False  # numbers in paths often start anew in each class or split
    is_doubtful: bool = False  # a word from the middle of a name is as often a frame number or a point of view


def _proposals(images: ImageSet) -> Iterator[Proposal]:
    """Groups by columns, folders, file names and EXIF tags, for the images to confirm."""
    for name in sorted(images.columns):
        if name.lower() not in _TRAITS:
            yield Proposal(f"the column {name}", _by_value(images.columns[name]))
    if images.ids.dtype.kind == "U":
        yield from _from_paths([path.split("/") for path in images.ids.tolist()])
    if metadata := images.metadata():
        yield from _from_exif(metadata["camera"], metadata["time"])


def _by_value(values: Array | Sequence[str]) -> Indices:
    """Images without a value share nothing."""
    distinct, groups = np.unique(values, return_inverse=True)
    return dissolved(groups, np.array([value.lower() in _MISSING for value in distinct.tolist()])[groups])


def _from_paths(paths: Sequence[list[str]]) -> Iterator[Proposal]:
    yield Proposal("the folder", _by_value(["/".join(path[:-1]) for path in paths]))
    for up in range(2, min(max(map(len, paths)), _MOST_WORDS) + 1):
        folders = [path[-up] if len(path) >= up else "" for path in paths]
        yield Proposal("the name of a folder", _by_value(folders), is_from_path=True)

    stems = [path[-1].rpartition(".")[0] or path[-1] for path in paths]
    names = [_WORD.findall(stem) for stem in stems]
    longest = min(max(map(len, names)), _MOST_WORDS)

    def part(what: str, values: Sequence[str], *, is_doubtful: bool = False) -> Proposal:
        return Proposal(f"the file name {what}", _by_value(values), True, is_doubtful)

    for count in range(1, longest):
        words = "word" if count == 1 else f"{count} words"
        yield part(f"without its last {words}", [" ".join(name[:-count]) for name in names])
        yield part(f"in its first {words}", [" ".join(name[:count]) for name in names])
    yield part("without its last digits", [stem.rstrip("0123456789") for stem in stems])
    for place in range(1, longest):
        yield part(f"in word {place + 1}", ["".join(name[place : place + 1]) for name in names], is_doubtful=True)


def _from_exif(cameras: Array, times: Array) -> Iterator[Proposal]:
    yield Proposal("the EXIF camera", _by_value(cameras))
    devices = numbered(cameras)
    order = np.lexsort((times, devices))
    for pause, seconds in _PAUSES.items():
        continues = (np.diff(times[order]) <= seconds) & (np.diff(devices[order]) == 0)  # never with a missing time
        groups = np.empty(len(order), np.intp)
        groups[order] = np.cumsum(np.append(False, ~continues))
        yield Proposal(f"EXIF times with no pause of {pause}", groups)


_TESTED_ROWS = 3000  # enough to tell a rate within two points
_LARGEST_SHARE = 0.2  # a value that more images have is a trait, or a stock name such as IMG
_FEWEST_GROUPS = 6  # counted by size; a side, a sex or a scanner has fewer values
# The kappa needed, by the chance rate: a few large groups do more harm when wrong, and share a look more easily.
# True ids reached 0.4 or more; age and body site under 0.05; stock names of X-rays 0.28, at a chance of 0.09.
_CHANCES, _LEAST_KAPPAS = (0, 0.125), (0.1, 0.5)
_LEAST_DEVIATIONS = 6  # Poisson; high, since dozens of proposals are tried and neighbours come in pairs
_COINCIDING = 0.6  # of an image's proposed mates, that likeness had found by itself
_CLOSEST = 10  # neighbours; in a small set, more would take in most strangers
_SAME_ACROSS = (0.05, 0.3)  # of the usual rate, that mates in other folders must reach: more where they are few


class Agreement(NamedTuple):
    kappa: float  # of neighbours sharing the proposed group, against groups assigned at random within each class
    confirms: bool


def _confirmed(images: ImageSet, rows: Indices, near: Neighbours, alike: Indices) -> list[Proposal]:
    """Best first. `near` and `alike`, the groups by likeness alone, are of `rows`, which are in a random order."""
    labels, known = images.labels, np.arange(len(rows))
    tried, candidates = [labels], []
    for proposal in _proposals(images):
        groups = proposal.groups
        if sizes_of(groups).max() == 1 or any(_are_same(groups, each) for each in tried):
            continue
        tried.append(groups)
        # The shots of a patient or a slide may have nothing in common but their tone.
        by_look, by_tone = (_agreement(groups[rows], known, each, labels[rows]) for each in (near.rows, near.by_tone))
        others = near.by_tone if by_tone.kappa > by_look.kappa and not by_look.confirms else near.rows
        for folders in (labels, images.splits) if proposal.is_from_path else ():
            if folders is not None and _restarts(groups[rows], folders[rows], others[:, :_CLOSEST]):
                groups = divided(groups, folders)
        is_common = sizes_of(groups) > _LARGEST_SHARE * len(groups)
        groups = numbered(dissolved(groups, is_common))
        if is_common.mean() < 0.5 and _is_varied(groups):
            found = _agreement(groups[rows], known, others, labels[rows])
            if found.confirms:
                candidates.append((proposal.is_doubtful, -found.kappa, proposal._replace(groups=groups), others))

    accepted: list[Proposal] = []
    for is_doubtful, _, proposal, others in sorted(candidates, key=lambda candidate: candidate[:2]):
        groups = proposal.groups[rows]
        # The shots of one patient share an age too. So a proposal must hold beyond the groups found without it.
        holds = _agreement(groups, joined(known, alike), others, labels[rows]).confirms
        if accepted:
            is_wider = proposal.is_from_path and 2 * joined(known, groups).max() < known.max()
            is_wanted = (holds or is_wider) and not is_doubtful
        else:
            is_wanted = holds or proposal.is_from_path or _coincides(groups, alike)
        if is_wanted and _is_varied(joined(known, groups)):
            accepted.append(proposal)
            known = joined(known, groups)
    return accepted


def _agreement(groups: Indices, known: Indices, others: Indices, labels: Indices) -> Agreement:
    """Each image has as many of its neighbours looked at as it has mates. Mates in its `known` group do not count."""
    together = sizes_of(divided(groups, known))
    mates = sizes_of(groups) - together
    rows = np.flatnonzero(mates)[:_TESTED_ROWS]
    is_new = known[others[rows]] != known[rows, None]
    asking, ranks = np.nonzero(is_new & (is_new.cumsum(axis=1) <= mates[rows, None]))
    one, other = rows[asking], others[rows[asking], ranks]
    classes = labels.max() + 1
    cells, wanted = np.sort(groups * classes + labels), groups[one] * classes + labels[other]
    in_class = np.searchsorted(cells, wanted, "right") - np.searchsorted(cells, wanted)
    is_own_class = labels[one] == labels[other]
    left_out = is_own_class * sizes_of(divided(divided(groups, known), labels))[one]
    chances = (in_class - left_out) / np.maximum(np.bincount(labels)[labels[other]] - left_out, 1)
    hits, expected = int((groups[one] == groups[other]).sum()), float(chances.sum())
    kappa = (hits - expected) / max(len(one) - expected, 1)
    needed = np.interp(expected / max(len(one), 1), _CHANCES, _LEAST_KAPPAS)
    return Agreement(kappa, bool(kappa >= needed and hits >= expected + _LEAST_DEVIATIONS * max(expected, 1) ** 0.5))


def _restarts(groups: Indices, folders: Array, others: Indices) -> bool:
    """Whether one value stands for different subjects in different folders, as track 1 does in every class."""
    inside = sizes_of(divided(groups, folders))
    mates_inside, mates_across = inside - 1, sizes_of(groups) - inside
    rows = np.flatnonzero(mates_across)[:_TESTED_ROWS]
    is_mate = groups[others[rows]] == groups[rows, None]
    is_across = folders[others[rows]] != folders[rows, None]
    pairs_across = max(int(mates_across[rows].sum()), 1)
    chance = is_across.sum() / max(int((len(groups) - sizes_of(numbered(folders))[rows]).sum()), 1)
    usual = (is_mate & ~is_across).sum() / max(int(mates_inside[rows].sum()), 1) - chance
    noise = 3 * np.sqrt(chance / max(len(np.unique(groups[rows])), 1))  # two subjects are alike as wholes
    least = np.clip(noise, _SAME_ACROSS[0] * usual, _SAME_ACROSS[1] * usual)
    return bool((is_mate & is_across).sum() / pairs_across - chance < least)


def _are_same(first: Indices, second: Indices) -> bool:
    sizes = sizes_of(first)
    return np.array_equal(sizes, sizes_of(second)) and np.array_equal(sizes, sizes_of(divided(first, second)))


def _is_varied(groups: Indices) -> bool:
    return bool(len(groups) >= _FEWEST_GROUPS * sizes_of(groups).mean())


def _coincides(groups: Indices, alike: Indices) -> bool:
    mates, found = sizes_of(groups) - 1, sizes_of(divided(groups, alike)) - 1
    return bool((found[mates > 0] / mates[mates > 0]).mean() >= _COINCIDING)
