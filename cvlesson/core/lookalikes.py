"""Finds each image's closest others, whatever their exposure and small shifts.

An image is reduced to its slowest Fourier waves. A shift only turns their phases, so their amplitudes find
candidates wherever they lie, and one matrix product then tries every small shift on each candidate.
"""

from typing import NamedTuple

import numpy as np

from cvlesson.core import kernels, progress
from cvlesson.core.data import Array, Floats, Images, Indices, flat, floats
from cvlesson.core.eigen import Projection, Sample, whitening
from cvlesson.core.parallel import gather, rows_per_chunk, slices, spread
from cvlesson.core.steps.intensity import norm

NEIGHBOURS = 24

_CYCLES = 8  # of the fastest wave, across the image; finer detail is mostly noise and JPEG blocks
_STEADY_CYCLES = 3  # up to here a small shift hardly turns a phase
_WHITENING = 0.75  # 0 leaves the outline that a whole class shares in charge; 1 gives noise an equal say
_SHIFTS = np.linspace(-1 / 14, 1 / 14, 9)  # as shares of the side: up to 2 pixels of 28, by halves
_CANDIDATES = 41  # well over NEIGHBOURS, since a neighbour that the sketches miss looks like a gap
_SKETCH_SIZE = 64
_SAMPLE_SIZE = 2048
_CELL_SIZE = 400
_CELLS_PER_IMAGE = 4
_LARGEST_SEARCH = 5000


class Closest(NamedTuple):
    """Each image's neighbours, nearest first. A distance is 1 − correlation: 0 for copies, near 1 for strangers."""

    others: Array
    distances: Floats
    amplitude_distances: Floats  # blind to position; the least of this neighbour's and all farther candidates'


def closest(images: Images, rows: Indices) -> Closest:
    """The neighbours of `images[rows]` among themselves, as places in `rows`. No such image may be flat."""
    waves = _waves(*images.shape[1:3])
    spectra = _spectra(images, rows, waves)
    turns = _phasors(_SHIFTS, _SHIFTS, waves)
    return _aligned(spectra, turns, _candidates(_sketches(spectra, waves)))


def has_pattern(images: Images) -> Array:
    """Whether each image is more than one shade."""
    return gather(lambda rows: kernels.value_range(_grey(images[rows]))[1] > 0, len(images), rows_per_chunk(images))


def _grey(images: Images) -> Images:
    if not np.can_cast(images.dtype, np.float32):
        # float32 would lose a faint pattern on a high level, and overflow on a vast one.
        images = np.subtract(images, images.min(axis=(1, 2, 3), keepdims=True), dtype=np.float64)
        images = floats(images / np.maximum(images.max(axis=(1, 2, 3), keepdims=True), np.finfo(float).tiny))
    return kernels.luma(images)


def _waves(height: int, width: int) -> Indices:
    """Cycles down and across, one of each opposite pair, that an image of this size can hold."""
    down, across = np.mgrid[-_CYCLES : _CYCLES + 1, : _CYCLES + 1].reshape(2, -1)
    kept = ((across > 0) | (down > 0)) & (np.hypot(down, across) <= _CYCLES)
    kept &= (2 * np.abs(down) <= height) & (2 * across <= width)
    return np.stack([down[kept], across[kept]], axis=1)


def _phasors(down: Array, across: Array, waves: Indices) -> Floats:
    """Each wave's cosine and sine, side by side, at each point of a grid given in shares of the side."""
    vertical = np.exp(2j * np.pi * np.outer(down, waves[:, 0])).astype(np.complex64)
    horizontal = np.exp(2j * np.pi * np.outer(across, waves[:, 1])).astype(np.complex64)
    return (vertical[:, None] * horizontal).reshape(-1, len(waves)).view(np.float32)


def _unit(values: Floats) -> Floats:
    return values / np.maximum(np.sqrt(np.vecdot(values, values)), 1e-20)[:, None]


def _thinned(values: Array, count: int) -> Array:
    """At most `count` rows, evenly spaced."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).astype(np.intp)]


def _spectra(images: Images, rows: Indices, waves: Indices) -> Array:
    """Complex rows of length 1, in which a wave counts for less the stronger it is across the set."""
    height, width = images.shape[1:3]
    basis = _phasors(np.arange(height) / height, np.arange(width) / width, waves)

    def transform(part: slice) -> Array:
        return (flat(norm(_grey(images[rows[part]]))) @ basis).view(np.complex64)

    spectra = gather(transform, len(rows), 256)
    power = np.square(np.abs(_thinned(spectra, _SAMPLE_SIZE))).mean(axis=0)
    weights = np.maximum(power, 1e-4 * power.max() + 1e-6) ** (-_WHITENING / 2)
    fineness = norm(np.square(waves).sum(axis=1)[None])[0]

    def weigh(part: slice) -> None:
        amplitudes = np.abs(spectra[part]) * weights
        # Blur fades waves by the square of their frequency. Levelling that slope lets a rescaled copy match.
        slopes = amplitudes @ fineness / np.maximum(amplitudes.sum(axis=1), 1e-20)
        levelled = spectra[part] * (weights * np.exp(np.outer(-slopes, fineness)))
        spectra[part] = _unit(levelled.view(np.float32)).view(np.complex64)

    spread(weigh, slices(len(rows), 512))
    return spectra


def _sketches(spectra: Array, waves: Indices) -> Floats:
    """Short rows of length 1, made from the parts of the spectra that a small shift leaves alone."""
    steady = np.flatnonzero(np.hypot(*waves.T) <= _STEADY_CYCLES)

    def features(part: Array) -> Floats:
        return np.hstack([np.abs(part), part.take(steady, axis=1).view(np.float32)])

    sample = Sample(features(_thinned(spectra, _SAMPLE_SIZE)))
    variances, axes = sample.spectrum
    project = Projection(sample.mean, np.sqrt(whitening(variances[:_SKETCH_SIZE], 1e-3)), axes[:, :_SKETCH_SIZE])
    return gather(lambda rows: _unit(project(features(spectra[rows]))), len(spectra), 512)


def _most_alike(store: Floats, queries: Floats, count: int = 1) -> Indices:
    """`nearest_rows` for rows of length 1, without the exactness that candidates do not need and that costs dear."""

    def block(rows: slice) -> Indices:
        cosines = queries[rows] @ store.T
        each = np.arange(len(cosines))
        found = np.empty((len(cosines), count), np.intp)
        for rank in range(count):
            found[:, rank] = best = cosines.argmax(axis=1)
            cosines[each, best] = -np.inf
        return found

    return gather(block, len(queries), 128)


def _candidates(sketches: Floats) -> Array:
    """The rows with the nearest sketches. A row stands in for any that its cell is too small to supply."""
    total = len(sketches)
    if total <= _LARGEST_SEARCH:
        return _most_alike(sketches, sketches, min(_CANDIDATES, total))
    found = np.repeat(np.arange(total, dtype=np.int32)[:, None], _CANDIDATES, axis=1)

    def search(cell: tuple[Indices, Indices]) -> None:
        members, residents = cell
        near = _most_alike(sketches[members], sketches[residents], min(_CANDIDATES, len(members)))
        found[residents, : near.shape[1]] = members[near]

    spread(search, _cells(sketches))
    return found


def _cells(sketches: Floats) -> list[tuple[Indices, Indices]]:
    """Overlapping k-means cells: the members of each, and those of them that are nearest to it of all cells."""
    count = len(sketches) // _CELL_SIZE
    sample = _thinned(sketches, 40 * count)
    centres = _thinned(sample, count)
    for _ in range(4):
        np.add.at(centres, _most_alike(centres, sample)[:, 0], sample)
        centres = _unit(centres)
    homes = _most_alike(centres, sketches, _CELLS_PER_IMAGE).ravel()
    cells = []
    for entries in np.split(np.argsort(homes, kind="stable"), np.cumsum(np.bincount(homes))[:-1]):
        # A crowd of look-alikes lands in one cell, and is cut into slabs so that the work stays linear.
        entries = entries[np.argsort(sketches[entries // _CELLS_PER_IMAGE, 0], kind="stable")]
        for slab in np.array_split(entries, len(entries) // _LARGEST_SEARCH + 1):
            members, choice = np.divmod(slab, _CELLS_PER_IMAGE)
            if (choice == 0).any():
                cells.append((members, members[choice == 0]))
    return cells


def _aligned(spectra: Array, turns: Floats, candidates: Array) -> Closest:
    """The nearest of the candidates, each at the shift that suits it best."""
    ones = np.ones(spectra.shape[1], np.float32)
    shape = len(spectra), min(NEIGHBOURS, candidates.shape[1] - 1)
    found = Closest(np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(shape, np.float32))

    def correlate(rows: Indices) -> Floats:
        cross = spectra.take(candidates[rows], axis=0)
        cross *= spectra[rows, None].conj()
        pairs = cross.reshape(-1, len(ones))
        return np.stack([(turns @ pairs.view(np.float32).T).max(axis=0), np.abs(pairs) @ ones])

    def fill(part: slice) -> None:
        rows = np.arange(part.start, part.stop)
        both = 1 - np.hstack([correlate(rows[few]) for few in slices(len(rows), 16)]).reshape(2, len(rows), -1)
        both[:, candidates[part] == rows[:, None]] = np.inf
        order = both[0].argsort(axis=1, kind="stable")
        distances, amplitude_distances = np.take_along_axis(both, order[None], axis=2)
        onward = np.minimum.accumulate(amplitude_distances[:, ::-1], axis=1)[:, ::-1]
        others = np.take_along_axis(candidates[part], order, axis=1)
        for whole, columns in zip(found, (others, distances, onward), strict=True):
            whole[part] = columns[:, : shape[1]]
        advance(len(rows))

    with progress.task("Comparing images", len(spectra)) as advance:
        spread(fill, slices(len(spectra), 256))
    return found
