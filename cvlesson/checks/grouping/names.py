"""Proposes groups from columns, folders, file names and EXIF tags, and accepts those that the images confirm."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cvlesson.checks.grouping.likeness import Neighbours
from cvlesson.data.groups import dissolved, divided, joined, numbered, sizes_of
from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import Array, Indices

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


def proposals(images: ImageSet) -> Iterator[Proposal]:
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
    trials: int  # neighbours looked at
    hits: int  # that share the proposed group
    expected: float  # hits, if groups were assigned at random within each class

    @property
    def kappa(self) -> float:
        return (self.hits - self.expected) / max(self.trials - self.expected, 1)

    @property
    def confirms(self) -> bool:
        is_beyond_noise = self.hits >= self.expected + _LEAST_DEVIATIONS * max(self.expected, 1) ** 0.5
        needed = np.interp(self.expected / max(self.trials, 1), _CHANCES, _LEAST_KAPPAS)
        return bool(is_beyond_noise and self.kappa >= needed)


class Compared(NamedTuple):
    """The distinct images that are not blank, in a random order."""

    rows: Indices
    near: Neighbours  # as places in `rows`
    alike: Indices  # its group by likeness alone


def confirmed(
    proposals: Iterable[Proposal], compared: Compared, labels: Indices, splits: Array | None
) -> list[Proposal]:
    """Best first."""
    rows, near, alike = compared
    known = np.arange(len(rows))
    tried, candidates = [labels], []
    for proposal in proposals:
        groups = proposal.groups
        if sizes_of(groups).max() == 1 or any(_are_same(groups, each) for each in tried):
            continue
        tried.append(groups)
        # The shots of a patient or a slide may have nothing in common but their tone.
        by_look, by_tone = (_agreement(groups[rows], known, each, labels[rows]) for each in (near.rows, near.by_tone))
        others = near.by_tone if by_tone.kappa > by_look.kappa and not by_look.confirms else near.rows
        for folders in (labels, splits) if proposal.is_from_path else ():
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
    return Agreement(len(one), int((groups[one] == groups[other]).sum()), float(chances.sum()))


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
