"""Finds groups from the images alone: each image's nearest others, then communities of links too close for chance."""

from typing import NamedTuple

import numpy as np

from cvlesson.data.groups import WHOLE_CLASS, class_shares, components, dissolved, joined, sizes_of
from cvlesson.features.handcrafted import descriptions
from cvlesson.utils.arrays import Array, Floats, Indices, floats
from cvlesson.utils.imaging import unit_rows
from cvlesson.utils.neighbours import most_similar
from cvlesson.utils.parallel import gather, slices
from cvlesson.utils.pca import Projection, Sample, class_means

_NEIGHBOURS, _TONE_NEIGHBOURS = 100, 20

# Chosen on traffic signs, skin lesions and X-rays, by how often an image's nearest others share its subject.
_PIXEL_COMPONENTS, _NETWORK_COMPONENTS = 96, 256
_PIXEL_WEIGHTS, _NETWORK_WEIGHT = (1.0, 1.0, 1.0, 1.3), 1.2
_ROWS_PER_COMPONENT, _FEWEST_COMPONENTS = 4, 8  # with a component for each image, all would be equally far apart
_SHRINKAGE = 0.05  # of the mean variance: weaker components are noise, and are not amplified

_FITTED_ROWS = 4096
_CHUNK_ROWS = 4096


class Neighbours(NamedTuple):
    rows: Indices  # N×K, nearest first
    cosines: Floats
    by_tone: Indices  # the nearest by light and colour alone, which a fixed camera keeps whatever it shows


def pixel_views(appearance: Floats) -> list[Floats]:
    """The rows must be in a random order, since the first are taken for a sample."""
    parts = zip(descriptions(appearance), _PIXEL_WEIGHTS, strict=True)
    return [_whitened(part, _PIXEL_COMPONENTS, weight) for part, weight in parts]


def neighbours_of(pixels: list[Floats], network: Floats | None, labels: Indices) -> Neighbours:
    seen = [] if network is None else [_whitened(unit_rows(network), _NETWORK_COMPONENTS, _NETWORK_WEIGHT)]
    by_tone = _search(pixels[-1:], labels, _TONE_NEIGHBOURS)[0]
    return Neighbours(*_search([*pixels, *seen], labels, _NEIGHBOURS), by_tone)


def _search(views: list[Floats], labels: Indices, count: int) -> tuple[Indices, Floats]:
    """Sharing a class is no sign of sharing a subject, so each class's mean is taken away."""
    vectors, counts = unit_rows(np.hstack(views)), np.bincount(labels)
    # The mean of a tiny class is little more than its own images, which must not cancel out.
    means = floats(class_means(vectors, labels) * ((counts - 1) / (counts + 1))[:, None])
    for rows in slices(len(vectors), _CHUNK_ROWS):
        vectors[rows] = unit_rows(vectors[rows] - means[labels[rows]])
    return most_similar(vectors, min(count, len(vectors) // 2))


def _whitened(features: Floats, components: int, weight: float) -> Floats:
    """Whitening weakens what many images share. Rows get a length that grows with how much they can tell apart."""
    components = min(components, max(_FEWEST_COMPONENTS, len(features) // _ROWS_PER_COMPONENT))
    sample = Sample(features[:_FITTED_ROWS])
    variances, axes = sample.spectrum
    floor = _SHRINKAGE * variances.mean() + 1e-15
    variances, axes = variances[:components], floats(axes[:, :components])
    project = Projection(sample.mean, floats(1 / np.sqrt(variances + floor)), axes)
    length = weight * float(np.sqrt((variances / (variances + floor)).sum()))
    return gather(lambda rows: length * unit_rows(project(features[rows])), len(features), _CHUNK_ROWS)


# A link's surprisal is -log of how many unrelated images would lie as close. The constants were chosen on real
# traffic signs, lesions, X-rays, flowers, clothes and digits; docs/performance.md has the figures.
_LINKS = 20  # of each image
_UNRELATED_FROM = 0.4  # of the neighbours; those past it stand for unrelated images
_LEAST_SPREAD = 0.03  # 1 over the most dimensions that photos were seen to fill
_CLEAR = 8  # at most a quarter of independent images had a link with this surprisal
_REPEATED_SHARES = (0.25, 0.5)  # of images with a clear link; between these the threshold falls from strict to loose
_FAINT, _UNEXPLAINED_SHARES = 2, (0.03, 0.15)  # re-shots of distinct pictures leave under 1%, real groups over 20%
_STRICT, _LOOSE = 12, -1
_OVERRULING = 48  # the strict threshold where names or a column say that two subjects differ: near-copies only
_NAMED_SHARE = 0.25  # of images in named groups; with fewer, the names mark only some copies
_LEAST_BOND = 0.03  # of the weight of a community's links, that must lead to another for the two to merge
_CLOSED = 0.95  # of a connected component's links, the share that must stay in it
_FEWEST_CAMERAS = 12  # fewer components by tone may be just the colours that a background comes in
SAME_PICTURE = 0.9  # a cosine that only copies and frames of a still scene reached

_NEAR_COPY = 0.97


def communities(near: Neighbours, labels: Indices, named: Indices, is_vouched_for: Array | bool = True) -> Indices:
    """A number for each image. Links within a `named` group are known already, and count for nothing.

    It takes a near-copy to overrule the names, but only for the images that they vouch for.
    """
    others, distances = near.rows[:, :_LINKS], np.log(np.maximum(1 - near.cosines, 1e-4))
    first = max(1, round(_UNRELATED_FROM * distances.shape[1]))
    surprisals = np.where(named[others] == named[:, None], -np.inf, _surprisals(others, distances, first))
    is_named = bool((sizes_of(named) > 1).mean() > _NAMED_SHARE)
    overruling, usual = (_threshold(others, surprisals, strict) for strict in (_OVERRULING, _STRICT))
    thresholds = np.where(np.full(len(others), is_named) & is_vouched_for, overruling, usual)
    while True:  # a community that has spread over most of a class is made again from stricter links
        found = _merged(others, surprisals - thresholds[:, None])
        has_spread = np.isin(found, found[class_shares(found, labels) > 0.5]) & (thresholds < _STRICT)
        if not has_spread.any():
            break
        thresholds[has_spread] += _CLEAR / 2
    isolation = _isolation(found, near.rows[:, : 2 * _LINKS], distances[:, : 2 * _LINKS])
    found = dissolved(found, isolation[found] < thresholds / 2)
    if not is_named:
        return _with_closed_components(found, near, labels)
    # In a small set no link can be surprising enough to overrule a name, not even a copy's.
    copied = np.flatnonzero((near.cosines[:, 0] > _NEAR_COPY) & np.isfinite(surprisals[:, 0]))
    return joined(found, components(len(found), copied, others[copied, 0]))


def _threshold(others: Indices, surprisals: Array, strict: float) -> float:
    """A faint link is likely true where many images repeat a subject, and the clear links leave much unexplained."""
    clear = _merged(others, surprisals - _CLEAR)
    repeated = (surprisals.max(axis=1) > _CLEAR).mean()
    unexplained = ((surprisals > _FAINT) & (clear[others] != clear[:, None])).any(axis=1).mean()
    return max(
        float(np.interp(repeated, _REPEATED_SHARES, (strict, _LOOSE))),
        float(np.interp(unexplained, _UNEXPLAINED_SHARES, (_CLEAR, _LOOSE))),
    )


def _surprisals(others: Indices, distances: Array, first: int) -> Array:
    """Near an image, the count of others grows as a power of the distance. Its far neighbours give the exponent."""
    reach = distances[:, first - 1]
    spread = np.maximum((distances[:, -1] - reach) / np.log(distances.shape[1] / first), _LEAST_SPREAD)
    gaps = reach[:, None] + reach[others] - 2 * distances[:, :_LINKS]
    return gaps / (spread[:, None] + spread[others]) - np.log(first)


def _merged(others: Indices, margins: Array) -> Indices:
    """Merges the communities that are each other's best match, until only thin bridges are left between any two."""
    from scipy.sparse import csr_array, triu

    count, (starts, ranks) = len(others), np.nonzero(margins > 0)
    links = csr_array((np.minimum(margins[starts, ranks], _CLEAR), (starts, others[starts, ranks])), (count, count))
    links = triu(links.maximum(links.T)).tocoo()
    volumes = np.bincount(links.row, links.data, count) + np.bincount(links.col, links.data, count)
    groups = np.arange(count)
    while True:
        one, other, weights = links.row, links.col, links.data
        is_bond = weights > _LEAST_BOND * np.minimum(volumes[one], volumes[other])
        if not is_bond.any():
            return groups
        strengths = is_bond * weights / (volumes[one] * volumes[other])
        best = np.zeros(len(volumes))
        np.maximum.at(best, one, strengths)
        np.maximum.at(best, other, strengths)
        is_mutual = is_bond & (strengths == best[one]) & (strengths == best[other])
        merged = components(len(volumes), one[is_mutual], other[is_mutual])
        groups, volumes = merged[groups], np.bincount(merged, volumes)
        pairs = np.sort(merged[np.stack([one, other])], axis=0)
        crosses = pairs[0] != pairs[1]
        links = csr_array((weights[crosses], tuple(pairs[:, crosses])), (len(volumes),) * 2).tocoo()


def _isolation(groups: Indices, others: Indices, distances: Array) -> Array:
    """Each group's mean surprisal against the nearest images outside it. Mere look-alikes shade off into the rest."""
    is_outside = groups[others] != groups[:, None]
    outsiders, first = is_outside.sum(axis=1), is_outside.argmax(axis=1)
    spread = ((distances[:, -1:] - distances) * is_outside).sum(axis=1) / np.maximum(outsiders - 1, 1)
    gaps = np.where(outsiders > 0, distances[np.arange(len(groups)), first] - distances[:, 0], np.inf)
    return np.bincount(groups, np.minimum(gaps / np.maximum(spread, _LEAST_SPREAD), _OVERRULING)) / np.bincount(groups)


def _with_closed_components(groups: Indices, near: Neighbours, labels: Indices) -> Indices:
    """A long video or a fixed camera leaves no unrelated image among the neighbours, but no link leaves it either."""
    parts, cameras = _closed_components(near.rows[:, :_LINKS], labels), _closed_components(near.by_tone, labels)
    if (np.bincount(cameras) > 1).sum() >= _FEWEST_CAMERAS:
        parts = joined(parts, cameras)
    sizes = np.bincount(parts)
    is_group = sizes > 1
    if is_group[parts].mean() < 0.5:  # then a component may be just an odd kind of image
        is_group &= np.bincount(parts, near.cosines[:, 0]) > SAME_PICTURE * sizes
    homes = np.where(is_group[parts], parts, -1)
    # Components are not joined to each other, since communities of large groups follow what the frames show.
    touched = np.full(groups.max() + 1, -1)
    np.maximum.at(touched, groups, homes)
    homes = np.where(homes < 0, touched[groups], homes)
    return np.where(homes < 0, len(sizes) + groups, homes)


def _closed_components(others: Indices, labels: Indices) -> Indices:
    """Sets of images whose neighbours are nearly all each other, and that are not classes."""
    rows, closest = np.arange(len(others)), others[:, : _LINKS // 2]
    is_link = (closest[closest] == rows[:, None, None]).any(axis=2)
    is_link[:, 0] = True  # a noisy frame is nobody's neighbour, but belongs with its nearest
    starts, ranks = np.nonzero(is_link)
    parts = components(len(rows), starts, closest[starts, ranks])
    sizes = np.bincount(parts)
    reach = np.minimum(sizes - 1, others.shape[1])
    stays = (parts[others] == parts[:, None]) & (np.arange(others.shape[1]) < reach[parts, None])
    is_closed = np.bincount(parts, stays.sum(axis=1)) >= _CLOSED * sizes * reach
    is_kept = is_closed & (sizes >= closest.shape[1]) & (2 * sizes <= len(rows))
    is_kept[parts[class_shares(parts, labels) >= WHOLE_CLASS]] = False
    return dissolved(parts, ~is_kept[parts])
