"""Finds each image's closest others, whatever their exposure and small shifts."""

import numpy as np

from cvlesson.core.data import Array, Floats, Images, Indices, flat, floats
from cvlesson.core.eigen import Projection, Sample, whitening
from cvlesson.core.neighbours import nearest_rows
from cvlesson.core.parallel import gather, rows_per_chunk, slices, spread
from cvlesson.core.steps.intensity import norm

CYCLES = 10
TAPER = 0.15
POWER = 0.5
FLOOR = 0.0
REACH = 1 / 14
STEPS = 4
LOW = 2.5
LOWW = 0.5
MPOW = 0.5
SKETCH = 64
SAMPLE = 4096
CELL = 400
HOMES = 3


def waves(height, width):
    down, across = np.mgrid[-CYCLES : CYCLES + 1, : CYCLES + 1].reshape(2, -1)
    kept = ((across > 0) | (down > 0)) & (np.hypot(down, across) <= CYCLES)
    kept &= (2 * np.abs(down) <= height) & (2 * across <= width)
    return np.stack([down[kept], across[kept]], axis=1)


def _window(side):
    at = (np.arange(side) + 0.5) / side
    return np.sin(np.pi / 2 * np.minimum(np.minimum(at, 1 - at) / TAPER, 1)) ** 2


def spectra(images, rows):
    height, width, channels = images.shape[1:]
    cycles = waves(height, width)
    places = np.mgrid[:height, :width].reshape(2, -1).T / (height, width)
    window = np.outer(_window(height), _window(width)).reshape(-1, 1)
    basis = window * np.exp(-2j * np.pi * places @ cycles.T)
    basis -= window * basis.sum(axis=0) / window.sum()
    basis = basis.astype(np.complex64).view(np.float32)

    def transform(chosen):
        return (flat(norm(floats(images[chosen]) @ np.ones(channels, np.float32))) @ basis).view(np.complex64)

    power = np.square(np.abs(transform(rows[:: -(-len(rows) // 1024)]))).mean(axis=0)
    weights = floats((power + FLOOR * np.median(power) + 1e-6 * power.max() + 1e-20) ** (-POWER / 2))

    def unit(part):
        values = (transform(rows[part]) * weights).view(np.float32)
        values /= np.maximum(np.sqrt(np.vecdot(values, values)), 1e-20)[:, None]
        return values.view(np.complex64)

    return gather(unit, len(rows), 256), cycles


def sketches(spectra, cycles):
    slow = np.hypot(*cycles.T) <= LOW

    def steady(part):
        return np.hstack([np.abs(part), LOWW * np.ascontiguousarray(part[:, slow]).view(np.float32)])

    sample = Sample(steady(spectra[:: -(-len(spectra) // SAMPLE)]))
    variances, axes = sample.spectrum
    project = Projection(sample.mean, whitening(variances[:SKETCH], 1e-3) ** MPOW, axes[:, :SKETCH])

    def unit(rows):
        values = project(steady(spectra[rows]))
        return values / np.maximum(np.sqrt(np.vecdot(values, values)), 1e-20)[:, None]

    return gather(unit, len(spectra), 512)


def candidates(sketches, count):
    total = len(sketches)
    if total <= 12 * CELL:
        return nearest_rows(sketches, sketches, count)
    cells = total // CELL
    sample = sketches[:: CELL // 40]
    centres = sample[np.linspace(0, len(sample) - 1, cells).astype(np.intp)]
    for _ in range(4):
        np.add.at(centres, nearest_rows(centres, sample)[:, 0], sample)
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-20)
    homes = nearest_rows(centres, sketches, HOMES)
    order = np.argsort(homes.ravel(), kind="stable")
    found = np.repeat(np.arange(total)[:, None], count, axis=1)

    def search(entries):
        members, own = entries // HOMES, entries[entries % HOMES == 0] // HOMES
        if len(own):
            near = nearest_rows(sketches[members], sketches[own], min(count, len(members)))
            found[own, : near.shape[1]] = members[near]

    spread(search, np.split(order, np.cumsum(np.bincount(homes.ravel()))[:-1]))
    return found


def distances(spectra, cycles, others):
    moves = np.mgrid[-STEPS : STEPS + 1, -STEPS : STEPS + 1].reshape(2, -1) * (REACH / STEPS)
    turns = np.exp(2j * np.pi * moves.T @ cycles.T).astype(np.complex64).view(np.float32)

    def block(rows):
        cross = spectra[others[rows]]
        cross *= spectra[rows, None].conj()
        return 1 - (turns @ cross.view(np.float32).reshape(-1, turns.shape[1]).T).max(axis=0).reshape(len(cross), -1)

    return gather(block, len(others), 16)


def closest(images, rows, count):
    s, cycles = spectra(images, rows)
    others = candidates(sketches(s, cycles), min(count + 1, len(rows)))
    d = distances(s, cycles, others)
    d[(others == np.arange(len(rows))[:, None])] = np.inf
    order = d.argsort(axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(others, order, 1), np.take_along_axis(d, order, 1).clip(1e-4, 1)
