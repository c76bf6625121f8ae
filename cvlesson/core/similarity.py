"""Groups the images that come from one source."""

from hashlib import sha256

import numpy as np

from cvlesson.core.data import Images, Indices
from cvlesson.core.likeness import closest


def identical(images: Images) -> Indices:
    """A number for each image, in order of first appearance; images with equal pixels share one."""
    numbers: dict[bytes, int] = {}
    signed_zeros = images.dtype.kind == "f"
    digests = (sha256((image + 0 if signed_zeros else image).tobytes()).digest() for image in images)
    return np.fromiter((numbers.setdefault(digest, len(numbers)) for digest in digests), np.intp, len(images))


def find_groups(images: Images) -> Indices:
    """A number for each image, in order of first appearance; copies and re-shots of one source share one."""
    copies = identical(images)
    rows = np.unique(copies, return_index=True)[1]
    if len(rows) < 4 or images.shape[1] * images.shape[2] < 16:
        return copies
    others, distances = closest(images, rows, 32)
    gaps = distances[:, 1:] > 3 * distances[:, :-1]
    first, rank = np.nonzero(np.logical_or.accumulate(gaps[:, ::-1], axis=1)[:, ::-1])
    if not len(first):
        return copies
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, others[first, rank])), shape=(len(rows),) * 2)
    return connected_components(graph, directed=False)[1].astype(np.intp)[copies]
