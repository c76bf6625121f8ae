"""Finds the transforms that turn one class into another, from labelled images alone.

Copies that a probe reads as another class prove nothing, since odd images drift into some class or other. A drift
counts as a break only once it passes the round trip or the collision test.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from cvlesson.core import progress, ridge
from cvlesson.core.audit_probe import FOLDS, Likeness, Reader, Seen, learn
from cvlesson.core.augmenting import is_random, transformed
from cvlesson.core.data import Array, Floats, Images, Indices, Levels, Rows
from cvlesson.core.draws import generator
from cvlesson.core.errors import counted
from cvlesson.core.parallel import spread
from cvlesson.core.registry import Call

SAMPLE_ROWS = 1500  # shared evenly among the classes
ENOUGH_IMAGES = 24  # many classes get this many each, up to MAX_ROWS in all
MAX_ROWS = 5000
MIN_IMAGES = 10
MIN_SOURCES = 4

_MOST_COPIES = 8
_PAIR_ROWS = 160  # of each side, in a collision test
_LEAST_GAP = 0.25
_LEAST_SHARE = 0.08
_SURE = 3.0  # standard errors

Verdict = Literal["becomes", "suspect", "no-break-found", "cannot-tell"]


class Finding(NamedTuple):
    call: Call
    label: int
    verdict: Verdict
    becomes: int | None = None  # the class it turns into, or drifts toward
    share: float | None = None  # of the class's images
    remappable: bool = False  # practically the whole class turns into `becomes`
    reason: str = ""
    example: tuple[int, int] | None = None  # a row whose lone copy breaks, and a real row that the copy resembles


def audit(rows: Rows, calls: Sequence[Call], levels: Levels, seed: int) -> list[Finding]:
    """One finding for each call and class, in that order."""
    chosen, doubts = _sample(rows, seed)
    with progress.task("Auditing labels", len(calls)) as advance:
        probe = _Probe(rows, chosen, levels, seed) if len(chosen) else None

        def findings(call: Call) -> list[Finding]:
            found = {finding.label: finding for finding in _Copies(probe, call).findings()} if probe else {}
            advance(1)
            return [
                Finding(call, label, "cannot-tell", reason=doubt) if doubt else found[label]
                for label, doubt in enumerate(doubts)
            ]

        return [finding for found in spread(findings, calls) for finding in found]


def _sample(rows: Rows, seed: int) -> tuple[Indices, list[str]]:
    """The rows to use, sorted by class, and for each class why it cannot be judged, if so."""
    order = generator(seed, len(rows)).permutation(len(rows))
    sources = _sources(rows)
    members, doubts = [], []
    for label in range(len(rows.classes)):
        own = order[rows.labels[order] == label]
        # Every source gives one image before any gives a second.
        own = own[np.argsort(sources[own], kind="stable")]
        turn = np.arange(len(own)) - np.searchsorted(sources[own], sources[own])
        members.append(own[np.lexsort((generator(seed, label).random(len(own)), turn))])
        if len(own) < MIN_IMAGES:
            doubts.append(f"only {counted(len(own), 'image')}" if len(own) else "no images")
        else:
            distinct = int((turn == 0).sum())
            doubts.append(f"only {counted(distinct, 'group')} of images" if distinct < MIN_SOURCES else "")
    present = sum(len(own) > 0 for own in members)
    if present < 2 or present * MIN_IMAGES > MAX_ROWS or all(doubts):
        reason = "no other class" if present < 2 else f"over {MAX_ROWS // MIN_IMAGES} classes"
        return order[:0], [doubt or reason for doubt in doubts]
    each = min(max(SAMPLE_ROWS // present, ENOUGH_IMAGES), MAX_ROWS // present)
    return np.concatenate([own[:each] for own in members]), doubts


def _sources(rows: Rows) -> Indices:
    return np.arange(len(rows)) if rows.groups is None else rows.groups


class _Probe:
    """What the real images say. Its class numbers count only the classes that have images."""

    def __init__(self, rows: Rows, chosen: Indices, levels: Levels, seed: int) -> None:
        self.rows, self.images, self.levels, self.seed = chosen, rows.images[chosen], levels, seed
        self.classes, labels = np.unique(rows.labels[chosen], return_inverse=True)
        _, first, sources = np.unique(_sources(rows)[chosen], return_index=True, return_inverse=True)
        folds = (first.argsort().argsort() % FOLDS)[sources]
        self.likeness, self.real = learn(self.images, levels, labels, folds, sources)
        gram = self.likeness.between(self.real.views, self.real.views)
        self.reader = Reader.of(gram, labels, folds)
        self.read = self.reader.scores(gram, folds).argmax(axis=1)
        self.confusion = _confusion(labels, self.read)
        self.gaps = np.diag(self.confusion) - self.confusion  # [a, b]: how much more often b than a is read as b
        self.alike = _class_means(gram, self.real)
        self.apart = _distances(self.alike, self.alike, self.alike)

    def rival(self, a: int) -> int | None:
        """A class that the probe cannot tell from this one, if there is any."""
        gaps = np.where(np.arange(len(self.classes)) == a, np.inf, self.gaps[:, a])
        b = int(gaps.argmin())
        error = np.hypot(*(_mean_and_error(self.read == a, self.real, label)[1] for label in (a, b)))
        return b if gaps[b] < max(_LEAST_GAP, 2 * error) else None


class _Copies:
    """One transform's copies of the real images, and what became of each class."""

    def __init__(self, probe: _Probe, call: Call) -> None:
        self.probe, self.call = probe, call
        count = len(probe.images)
        copies = int(np.clip(SAMPLE_ROWS // count, 1, _MOST_COPIES)) if is_random(call) else 1
        images = np.concatenate([self._copy(probe.images, copy) for copy in range(copies)])
        originals = np.tile(np.arange(count), copies)
        self.seen = probe.real.take(originals)._replace(views=probe.likeness.views(images))
        self.first = self.seen.take(slice(count))
        self.kernel = probe.likeness.between(self.seen.views, probe.real.views)
        self.read = probe.reader.scores(self.kernel, self.seen.folds).argmax(axis=1)
        self.read_before = probe.read[originals]
        self.moves = (_confusion(self.seen.labels, self.read) - probe.confusion) / probe.gaps.clip(_LEAST_GAP)

    def _copy(self, images: Images, copy: int = 0) -> Images:
        return transformed(self.call, images, self.probe.levels, self.probe.seed, copy)

    def findings(self) -> list[Finding]:
        return [self._judge(a) for a in range(len(self.probe.classes))]

    def _judge(self, a: int) -> Finding:
        classes, moves = self.probe.classes.tolist(), self.moves[a]
        finding = Finding(self.call, classes[a], "no-break-found", share=0.0)
        drifts = [int(b) for b in np.argsort(-moves, kind="stable")[:4] if b != a and self._drifts(a, b)]
        if targets := [b for b in drifts if self._round_trips(a, b) or self._collides(a, b)]:
            b, share = targets[0], min(1.0, float(moves[targets].sum()))
            whole = len(targets) == 1 and self._is_whole(a, b)
            return Finding(self.call, classes[a], "becomes", classes[b], share, whole, example=self._example(a, b))
        if self.probe.rival(a) is not None:
            return Finding(self.call, classes[a], "cannot-tell", reason="the probe cannot tell it from other classes")
        if drifts and (share := min(1.0, float(moves[drifts].sum()))) >= 0.5 and not self._keeps_its_place(a):
            reason = "copies are misread, but do not pass for another class"
            return Finding(self.call, classes[a], "suspect", classes[drifts[0]], share, reason=reason)
        return finding

    def _change(self, a: int, b: int) -> tuple[float, float]:
        """How much more often copies of a are read as b than their originals are, and its standard error."""
        return _mean_and_error((self.read == b) * 1.0 - (self.read_before == b), self.seen, a)

    def _drifts(self, a: int, b: int) -> bool:
        if self.moves[a, b] < _LEAST_SHARE or self.probe.gaps[a, b] < _LEAST_GAP:
            return False
        change, error = self._change(a, b)
        return change > _SURE * error

    @cached_property
    def _gram(self) -> Floats:
        return self.probe.likeness.between(self.first.views, self.first.views)

    @cached_property
    def _apart(self) -> tuple[Array, Array]:
        """[a, b]: from copies of a to real b; and the same without what the transform does to all classes alike."""
        real = self.probe.real
        means = _class_means(self._gram, real), _class_means(self.kernel[: len(real.labels)], real), self.probe.alike
        centring = np.eye(len(self.moves)) - 1 / len(self.moves)
        return _distances(*means), _distances(*(centring @ mean @ centring for mean in means))

    @cached_property
    def _moves_back(self) -> Array:
        """[b, a]: how far real b passes for copies of a, to a probe that has seen only copies."""
        labels, folds = self.first.labels, self.first.folds
        reader = Reader.of(self._gram, labels, folds)
        kernel = self.kernel[: len(labels)].T
        own, real = (_confusion(labels, reader.scores(k, folds).argmax(axis=1)) for k in (self._gram, kernel))
        return (real - own) / (np.diag(own) - own).clip(_LEAST_GAP)

    def _round_trips(self, a: int, b: int) -> bool:
        """Copies of a lie among real b, and each passes for the other."""
        if self.moves[a, b] < 0.25:
            return False
        apart = self.probe.apart
        distance, aligned = (distances[a, b] for distances in self._apart)
        # A mirrored seven-segment 3 is near a 6, but so is a 5: copies must come nearer than real classes do.
        spacing = max(np.delete(apart[label], label).min() for label in (a, b))
        if not (distance < min(0.8 * apart[a, b], 0.87 * spacing) or min(distance, aligned) < 0.4 * apart[a, b]):
            return False
        both = self.moves[a, b], self._moves_back[b, a]
        return bool(min(both) >= 0.25 and sum(both) >= 1.1)

    def _collides(self, a: int, b: int) -> bool:
        """Even a probe trained on the copies takes some of them for b, or for copies of b, in every view."""
        real_a, real_b, copies_a, copies_b = (
            seen.take(np.flatnonzero(seen.labels == label)[:_PAIR_ROWS])
            for seen in (self.probe.real, self.seen)
            for label in (a, b)
        )
        views = self.probe.likeness.each_view()
        before = min(_overlap(view, real_a, real_b) for view in views)
        needed = _LEAST_SHARE + 2.5 * before
        if all(_overlap(view, copies_a, real_b) >= needed for view in views):
            return True
        # Where two classes merge, the one that changed more has lost what set it apart.
        changed = np.diag(self._apart[0])
        if changed[a] < changed[b] and self.moves[b, a] >= 0 and self._hops(a) < 0.8 * self._hops(b):
            return False
        return all(_overlap(view, copies_a, copies_b) >= needed for view in views)

    def _hops(self, a: int) -> float:
        own = self.first.labels == a
        pairs = zip(self.first.views, self.probe.real.views, strict=True)
        return float(self.probe.likeness.weights @ [np.linalg.norm(x[own] - y[own], axis=1).mean() for x, y in pairs])

    def _keeps_its_place(self, a: int) -> bool:
        aligned = self._apart[1][a]
        return bool(aligned[a] < 0.7 * np.delete(aligned, a).min())

    def _is_whole(self, a: int, b: int) -> bool:
        if is_random(self.call):
            return False
        move, gaps = self.moves[a, b], self.probe.gaps
        stays = ((self.read[self.seen.labels == a] == a).mean() - self.probe.confusion[b, a]) / max(gaps[b, a], 0.25)
        return bool(move >= 0.55 and stays <= 0.1 + 2 * self._change(a, a)[1] / gaps[a, b])

    def _example(self, a: int, b: int) -> tuple[int, int] | None:
        """A random transform draws by position in the batch, so each candidate is copied alone, as it is shown."""
        probe = self.probe
        sources, models = (np.flatnonzero((probe.real.labels == label) & (probe.read == label)) for label in (a, b))
        if not len(sources := sources[:64]):
            return None
        copies = np.concatenate([self._copy(probe.images[[source]]) for source in sources])
        kernel = probe.likeness.between(probe.likeness.views(copies), probe.real.views)
        scores = probe.reader.scores(kernel, probe.real.folds[sources])
        clarity = (scores[:, b] - np.delete(scores, b, axis=1).max(axis=1)).clip(0, 1)[:, None] * kernel[:, models]
        source, model = np.unravel_index(clarity.argmax(), clarity.shape)
        return (int(probe.rows[sources[source]]), int(probe.rows[models[model]])) if clarity.any() else None


def _confusion(labels: Indices, read: Indices) -> Array:
    """[a, b]: the share of a that is read as b."""
    classes = labels.max() + 1
    counts = np.bincount(labels * classes + read, minlength=classes**2).reshape(classes, classes)
    return counts / counts.sum(axis=1, keepdims=True)


def _mean_and_error(values: Array, seen: Seen, label: int) -> tuple[float, float]:
    """Over one class, counting each source once."""
    own = seen.labels == label
    _, sources = np.unique(seen.sources[own], return_inverse=True)
    means = np.bincount(sources, values[own]) / np.bincount(sources)
    return float(means.mean()), float(means.std() / np.sqrt(max(1, len(means) - 1)))


def _class_means(kernel: Floats, seen: Seen) -> Array:
    """The mean likeness of each pair of classes, over pairs of images from different sources."""
    members = ridge.indicators(seen.labels, seen.labels.max() + 1)
    strangers = (seen.sources[:, None] != seen.sources).astype(np.float32)
    return members.T @ (kernel * strangers) @ members / (members.T @ strangers @ members).clip(1)


def _distances(left: Array, across: Array, right: Array) -> Array:
    """The maximum mean discrepancy of each pair of classes, from their mean likenesses."""
    return np.sqrt((np.diag(left)[:, None] + np.diag(right) - 2 * across).clip(0))


def _overlap(likeness: Likeness, left: Seen, right: Seen) -> float:
    """2·(1 − AUC) of a probe trained to tell two sets apart: the share of one that is just like the other."""
    views = [np.concatenate(pair) for pair in zip(left.views, right.views, strict=True)]
    folds = np.concatenate([left.folds, right.folds])
    sides = (np.arange(len(folds)) >= len(left.folds)).astype(np.intp)
    gram = likeness.between(views, views)
    lean = np.diff(Reader.of(gram, sides, folds).scores(gram, folds))
    return float(1 + np.sign(lean[sides == 0] - lean[sides == 1].T).mean())
