"""What is known of an image besides what it shows, and whether that predicts a label, out of fold and beyond chance."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from cvlesson.checks.measurements import Measurements
from cvlesson.data import splitting
from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import Array, Floats, Indices, floats
from cvlesson.utils.parallel import spread
from cvlesson.utils.random import generator
from cvlesson.utils.ridge import KernelRidge, dot, indicators, unit_spread

SIGNIFICANCE = 0.05
_FOLDS = 5
_GLARING_AUC = 0.9  # a feature that four in five of a class have, and no other image
# Each pair of images counts twice in a cross-validated score, once with each held out. That can double its variance.
_VARIANCE_INFLATION = 2


class Association(NamedTuple):
    """The arrays have one value for each class, which is set against all the others."""

    score: float  # balanced accuracy
    scores: Floats  # N×classes, out of fold
    auc: Array
    strength: Array  # the best that a threshold gives of Youden's J or Matthews' correlation: 0 is chance, 1 perfect
    noise: Array  # how far above 0.5 an AUC can lie by chance
    is_real: Array  # the AUC is beyond chance
    is_testable: Array  # the class has enough independent images for a glaring association to be significant


def association(
    matrices: Sequence[Array], labels: Indices, images: ImageSet, seed: int, tests: int = 1
) -> list[Association]:
    """One for each N×K matrix of features. Labels run from 0, and each of at least two classes has an image."""
    from scipy.special import ndtri

    targets = indicators(labels, int(labels.max()) + 1)
    counts = targets.sum(axis=0)
    members = [labels == label for label in range(len(counts))]
    groups = images.group_numbers()
    inside, outside = np.transpose([(_independent(groups[rows]), _independent(groups[~rows])) for rows in members])
    noise = np.sqrt(_VARIANCE_INFLATION * (inside + outside + 1) / (12 * inside * outside))  # Mann and Whitney's
    noise *= -ndtri(SIGNIFICANCE / (tests * (1 if len(counts) == 2 else len(counts))))  # Bonferroni's correction
    folds = splitting.folds(replace(images, labels=labels), _FOLDS, seed)

    def measured(features: Array) -> Association:
        # With no intercept, which would tell a fold's class shares by those of the other folds.
        scaled, scores = unit_spread(floats(features))(features), np.zeros_like(targets)
        if scaled.any() and np.ptp(folds):
            scores = KernelRidge(scaled, targets - targets.mean(axis=0), 1.0, kernel=dot).out_of_fold(folds).round(6)
        recalls = np.bincount(labels, (scores / counts).argmax(axis=1) == labels) / counts
        auc, strength = np.transpose([_separation(*pair) for pair in zip(scores.T, members, strict=True)])
        is_testable = (0.5 + noise < _GLARING_AUC) | (not varies(features))
        return Association(float(recalls.mean()), scores, auc, strength, noise, auc > 0.5 + noise, is_testable)

    return spread(measured, matrices)


def varies(features: Array) -> bool:
    return bool((features != features[0]).any())


def capped(labels: Indices, most: Array, seed: int) -> Indices:
    """Random rows, in their own order, with at most `most[label]` of each label."""
    order = np.lexsort((generator(seed).random(len(labels)), labels))
    places = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[places < most[labels[order]]])


def _separation(scores: Floats, members: Array) -> tuple[float, float]:
    """The AUC and the strength with which scores pick out the members."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # a threshold cannot part equal scores
    hits = np.cumsum(members[order])[ends]
    picked, total, size = (ends + 1) / len(scores), len(scores), members.sum()
    true_rate, false_rate = np.r_[0, hits / size], np.r_[0, (ends + 1 - hits) / (total - size)]
    youden = (true_rate - false_rate)[1:-1]
    share = size / total
    matthews = youden * np.sqrt(share * (1 - share) / (picked * (1 - picked))[:-1])
    return float(np.trapezoid(true_rate, false_rate)), float(np.maximum(youden, matthews).max(initial=0))


def _independent(groups: Indices) -> float:
    """Kish's effective sample size, taking the images of a group to be copies of one another."""
    sizes = np.bincount(groups)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


_STEPS = 8  # thresholds for each number
_MOST_CATEGORIES = 256
_LEAST_IN_CATEGORY = 8  # a rarer value names one subject, such as a lesion, more likely than a way of collecting
_GREY = 0.02  # channels that differ by less are a grey image, with JPEG's rounding
_LABEL_NAME = re.compile("label|class|categor|target", re.IGNORECASE)

_ID_NAME = re.compile(r"(^|[\W_])(id|index|idx|number|no|row)$", re.IGNORECASE)
_TIME_NAME = re.compile("time|date|taken|captur|creat|day", re.IGNORECASE)
_FIGURE = 3  # a subject on a plain ground differs from it at least this many times as much as the ground varies
_SHADE = 0.02  # smaller differences between backdrops are rounding

_LEAST_STAMPED_SIDE = 48  # smaller images have no room for print, and their subject reaches every region
_REGIONS = (
    *("top left corner", "top edge", "top right corner", "left edge", "", "right edge"),
    *("bottom left corner", "bottom edge", "bottom right corner"),
)


class Feature(NamedTuple):
    name: str
    matrix: Array  # N×K
    values: Array | None = None  # each image's, as text for people
    kind: Literal["file", "column", "border", "backdrop", "mark"] = "file"
    baseline: Array | None = None  # the subject, for a feature in the pixels: that tells nothing unless it tells more
    region: int | None = None  # of the nine, for a mark


def file_features(images: ImageSet, measured: Measurements) -> list[Feature]:
    """Size and colour mode; for image files, also the format and any JPEG quality or camera."""
    heights, widths = images.shapes.T
    sizes = np.array([f"{width}×{height}" for height, width in images.shapes.tolist()])
    dimensions = steps(np.stack([heights, widths, heights * widths, widths / heights], axis=1))
    features = [Feature("size and aspect", np.hstack([dimensions, categories(sizes)]), sizes)]
    headers = images.metadata()
    modes = np.where(measured.colour < _GREY, "grey", "colour")
    if headers:
        modes = np.strings.add(np.strings.add(modes, " as "), headers["mode"])
        features.append(Feature("file format", categories(headers["format"]), headers["format"]))
        quality = headers["jpeg_quality"]
        if not np.isnan(quality).all():
            # The format has its own feature, so other files count as the usual JPEG.
            filled = np.nan_to_num(quality, nan=np.nanquantile(quality, 0.5, method="lower"))
            words = np.array(["not a JPEG" if np.isnan(value) else f"JPEG quality {value:.0f}" for value in quality])
            features.append(Feature("compression", np.hstack([steps(filled), categories(filled)]), words))
        if (headers["camera"] != "").any():
            features.append(Feature("camera", categories(headers["camera"]), headers["camera"]))
    return [*features, Feature("colour mode", categories(modes), modes)]


def column_features(images: ImageSet) -> list[Feature]:
    """The table's other columns, less those that number the rows or restate the label."""
    features = []
    for name, texts in images.columns.items():
        numbers = _numbers(texts)
        if not _restates_label(name, texts, images) and not _numbers_the_rows(name, numbers):
            matrix = categories(texts) if numbers is None else np.hstack([steps(numbers), categories(texts)])
            features.append(Feature(f"column {name}", matrix, texts, "column"))
    return features


def pixel_features(images: ImageSet, measured: Measurements) -> list[Feature]:
    """The border, a plain backdrop, and a mark in any of the eight regions around the middle."""
    regions = [steps(region) for region in measured.regions.swapaxes(0, 1)]
    has_backdrop = measured.figure > _FIGURE
    inside = np.hstack([steps(measured.inside), regions[4]])
    features = [Feature("border", steps(measured.border), kind="border", baseline=inside)]
    if has_backdrop.mean() > 0.5:
        # The corners' colours: a subject may touch the sides. Other images count as having the usual backdrop.
        corners = measured.border.reshape(len(has_backdrop), 8, -1)[:, 4:, :-1]
        colours = np.rint(np.median(corners, axis=1) / _SHADE)
        colours[~has_backdrop] = np.median(colours[has_backdrop], axis=0)
        features.append(Feature("backdrop", steps(colours), kind="backdrop"))
    for place, name in enumerate(_REGIONS if np.median(images.shapes.min(axis=1)) >= _LEAST_STAMPED_SIDE else ()):
        # A stamp may reach into the next region, so only those further off stand for the subject.
        apart = [n for n in range(9) if n == 4 or abs(n // 3 - place // 3) + abs(n % 3 - place % 3) > 1]
        if name:
            features.append(Feature(name, regions[place], None, "mark", np.hstack([regions[n] for n in apart]), place))
    return features


def _restates_label(name: str, texts: Array, images: ImageSet) -> bool:
    """Also where some labels were corrected since."""
    if (texts == np.array(images.classes, object)[images.labels]).mean() > 0.5:
        return True
    distinct, codes = np.unique(texts, return_inverse=True)
    if not _LABEL_NAME.search(name) or len(distinct) > len(images.classes) + 1:
        return False
    agreeing = sum(int(np.bincount(images.labels[codes == code]).max()) for code in range(len(distinct)))
    return agreeing >= 0.9 * len(texts)


def _numbers_the_rows(name: str, numbers: Array | None) -> bool:
    """Capture times are distinct whole numbers too, but lie far apart."""
    if numbers is None or numbers.ndim > 1 or len(np.unique(numbers)) < len(numbers) or (numbers % 1).any():
        return False
    return bool(_ID_NAME.search(name) or (np.ptp(numbers) < 10 * len(numbers) and not _TIME_NAME.search(name)))


def steps(numbers: Array) -> Array:
    """Each column as indicators of passing its quantiles, so that a linear model can fit any shape. NaN is missing."""
    columns = []
    for column in numbers.reshape(len(numbers), -1).T:
        missing = ~np.isfinite(column)
        if missing.any():
            columns.append(missing[:, None])
        if not missing.all():
            cuts = np.quantile(column[~missing], np.arange(_STEPS + 1) / (_STEPS + 1), method="lower")
            columns.append(column[:, None] > np.unique(cuts))
    return np.hstack(columns)


def categories(values: Array) -> Array:
    """Indicators of the commonest values."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return codes[:, None] == common[counts[common] >= _LEAST_IN_CATEGORY]


def _numbers(texts: Array) -> Array | None:
    """Numbers as they are. Dates and times in order, once with the day before the month and once after it."""
    with suppress(ValueError):
        return np.array([float(text or "nan") for text in texts.tolist()])
    moments = np.full((len(texts), 6), np.nan)
    for row, text in enumerate(texts.tolist()):
        if text and not re.fullmatch(r"\d+([-/.:])\d+(\1\d+)?([T ,]+\d+:\d+.*)?", text):
            return None
        fields = [*map(int, re.findall(r"\d+", text)), 0, 0, 0, 0] if text else [np.nan] * 6
        moments[row] = [fields[2], *fields[:2], *fields[3:6]] if fields[2] > 999 else fields[:6]
    weights = 60.0 ** np.arange(5, -1, -1)
    return np.stack([moments @ weights, moments[:, [0, 2, 1, 3, 4, 5]] @ weights], axis=1)
