"""Which images are bad? Each is judged against its own data set, so that X-rays are not all dark, nor icons tiny."""

from typing import NamedTuple

import numpy as np

from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.measurements import LEAST_BLUR_SIDE, SIDE, Measurements
from cvlesson.utils.arrays import Array, Floats, Indices, Row
from cvlesson.utils.parallel import gather

_FAR_OUT = 3  # interquartile ranges past a quartile: Tukey's outer fence
LEAST_IMAGES = 10  # a smaller set or class cannot show what is usual for it

_FLAT = 1.5 / 255  # one level of rounding; open water in satellite images has more
_VISIBLE_BLUR = 1.75  # pixels at SIDE; less in a smaller image, where a pixel is more of the subject
# Off-topic images are this many interquartile ranges past the upper quartile, and at least this cosine distance,
# from every class. In six sets of photos, scans and signs, at most 0.3% of the set's own images were both.
_OFF_TOPIC_FENCE, _OFF_TOPIC_DISTANCE = 2, 0.6
_VARIED_CLASS = 1.25  # they are also this many times as far as their class's median, which spares a class of "other"


class Fault(NamedTuple):
    issue: str
    measure: str  # what `values` are, in words
    values: Array
    excess: Array  # how many times past its limit each image is; over 1 is flagged


def quality(data: Examination) -> Finding:
    images, bad = data.images, data.shared(bad_images)
    table: list[Row] = [
        {
            "id": images.ids[row].item(),
            "issue": fault.issue,
            "value": float(fault.values[row]),
            "measure": fault.measure,
        }
        for row, fault in bad
    ]
    if len(images) < LEAST_IMAGES:
        return Finding("not checked", tables={"quality": table}, gaps=["few"])
    gaps = [] if data.dataset.model else ["off-topic"]
    gaps += ["blur"] if min(images.median_size) < LEAST_BLUR_SIDE else []
    return Finding("found" if bad else "clear", {}, {row: fault.issue for row, fault in bad}, {"quality": table}, gaps)


def bad_images(data: Examination) -> list[tuple[int, Fault]]:
    """Each flagged row with the first of its faults, worst first. Off-topic ones need a network."""
    images = data.images
    if len(images) < LEAST_IMAGES:
        return []
    faults = _pixel_faults(data.measured, images.shapes, images.labels)
    if data.dataset.model:
        faults.append(_off_topic(data.features, images.labels))
    excess = np.array([fault.excess for fault in faults])
    rows = np.flatnonzero((excess > 1).any(axis=0) & ~data.reviewed)
    rows = rows[np.argsort(-excess[:, rows].max(axis=0), kind="stable")]
    return [(int(row), faults[int((excess[:, row] > 1).argmax())]) for row in rows]


def _pixel_faults(measured: Measurements, shapes: Array, labels: Indices) -> list[Fault]:
    """In order of precedence: a tiny image is not also called blurred, nor a dark one washed out.

    Each factor is just past the worst thousandth of nine real sets, other than images that had the fault.
    """
    sides = np.sqrt(shapes.prod(axis=1))
    headroom = 1 - measured.shadows
    return [
        Fault("tiny", "side in pixels", sides, _shortfall(sides, labels, 3)),
        Fault("blank", "entropy in bits", measured.entropy, _shortfall(measured.entropy, labels, 5)),
        Fault("blank", "contrast", measured.contrast, _flatness(measured.contrast, labels)),
        Fault("dark", "highlights", measured.highlights, _shortfall(measured.highlights, labels, 3)),
        Fault("washed-out", "shadows", measured.shadows, _shortfall(headroom, labels, 2.5)),
        Fault("washed-out", "contrast", measured.contrast, _shortfall(measured.contrast, labels, 4)),
        Fault("blurred", "blur in pixels", measured.blur, _blur_excess(measured.blur, sides, labels)),
    ]


def _off_topic(features: Floats, labels: Indices) -> Fault:
    """An image that is near any class is at worst mislabelled."""
    from scipy.sparse import csr_array

    lengths = np.sqrt(np.vecdot(features, features)).clip(min=1e-12)
    classes = np.unique(labels, return_inverse=True)[1]
    centres = csr_array((1 / lengths, (classes, np.arange(len(labels))))) @ features
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(min=1e-12)
    distances = 1 - gather(lambda rows: (features[rows] @ centres.T).max(axis=1), len(labels), 4096) / lengths
    lower, upper = np.quantile(distances, [0.25, 0.75])
    limit = max(upper + _OFF_TOPIC_FENCE * (upper - lower), _OFF_TOPIC_DISTANCE)
    limits = np.maximum(limit, _VARIED_CLASS * _class_medians(distances, labels, 0))
    return Fault("off-topic", "cosine distance", distances, distances / limits)


def _shortfall(values: Array, labels: Indices, factor: float) -> Array:
    """The limit over each value, where more is better.

    A value must be far out for the set, and `factor` times below the median of both the set and its class.
    """
    values = np.maximum(values, 1e-4)
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
    usual = np.minimum(median, _class_medians(values, labels, median))
    return np.minimum(usual / factor, lower * (lower / upper) ** _FAR_OUT) / values


def _flatness(contrast: Array, labels: Indices) -> Array:
    """A frame of one colour is bad however many there are, unless its class is nothing else, as "empty" may be."""
    is_flat = contrast < _FLAT
    return 2.0 * (is_flat & ((np.bincount(labels, is_flat) < 0.9 * np.bincount(labels))[labels]))


def _blur_excess(blur: Array, sides: Array, labels: Indices) -> Array:
    """Like `_shortfall`, on a linear scale, since a sharp photo's blur is 0."""
    lower, median, upper = np.quantile(blur, [0.25, 0.5, 0.75])
    usual = np.maximum(median, _class_medians(blur, labels, median))
    visible = _VISIBLE_BLUR * min(1, np.median(sides) / SIDE) ** (1 / 3)
    return blur / np.maximum(2 * usual, max(visible, upper + _FAR_OUT * (upper - lower)))


def _class_medians(values: Array, labels: Indices, default: float) -> Array:
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    medians = values[np.lexsort((values, classes))][np.cumsum(counts) - counts + counts // 2]
    return np.where(counts >= LEAST_IMAGES, medians, default)[classes]
