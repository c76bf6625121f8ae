"""Can the class be told from something that should not tell it?"""

from typing import Literal, NamedTuple

import numpy as np

from cvlesson.checks.association import association, capped, column_features, file_features, pixel_features, varies
from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.measurements import REGION_EDGES, Measurements
from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import Array, Indices, Row

SHORTCUT_STRENGTH = 0.5  # halfway from chance to picking a class out perfectly
# Sky, grass and a tabletop reach both the border and the pixels inside it; a frame, padding or a stamp does not.
# The border of unmarked sets removed at most 27% of the inside's error, and one with a planted mark 39% or more.
_MARK_GAIN = 1 / 3
_MOST_IMAGES, _LEAST_PER_CLASS = 6000, 30  # plenty to find a strength of 0.5, whatever the size of the set
_EXAMPLES = 6
Verdict = Literal["shortcut", "context", "weak", "none", "cannot tell"]


class Shortcut(NamedTuple):
    feature: str
    score: float  # balanced accuracy from this feature alone
    chance: float
    verdict: Verdict
    label: int  # the class that it gives away most
    strength: float  # for that class
    untested: Indices  # the classes with too few groups to judge
    kind: str  # as in `Feature`
    region: int | None
    examples: list[tuple[int, str]]  # the clearest rows of that class, then of the others, with the feature's value


def shortcuts(data: Examination) -> Finding:
    names, has_several = data.images.classes, len(np.unique(data.images.labels)) > 1
    found = find_shortcuts(data.images, data.measured, data.dataset.seed) if has_several else []
    table: list[Row] = [
        {name: getattr(each, name) for name in ("feature", "score", "chance", "verdict")}
        | {"class": None if each.verdict in ("none", "cannot tell") else names[each.label], "strength": each.strength}
        for each in found
    ]
    strong, weak = ([each for each in found if each.verdict == verdict] for verdict in ("shortcut", "weak"))
    untested = [names[label] for label in max((each.untested for each in found), key=len, default=())]
    values = {"value": max((each.strength for each in strong or weak), default=0.0), "limit": SHORTCUT_STRENGTH}
    finding = Finding("clear", values | {"found": found, "untested": untested}, tables={"shortcuts": table})
    if strong:  # a model never sees a column, which only warns that the classes were collected differently
        return finding._replace(status="found", severity=0.85 if any(each.kind != "column" for each in strong) else 0.5)
    if not found or any(each.verdict == "cannot tell" for each in found):
        return finding._replace(status="not checked", gaps=["few"])
    return finding._replace(gaps=["classes"] if untested else [])


def find_shortcuts(images: ImageSet, measured: Measurements, seed: int) -> list[Shortcut]:
    """One for each feature, strongest first. The images have at least two classes among them."""
    rows = np.arange(len(images))
    if len(images) > _MOST_IMAGES:
        each = max(_LEAST_PER_CLASS, _MOST_IMAGES // len(np.unique(images.labels)))
        rows = capped(images.labels, np.full(len(images.classes), each), seed)
    images, measured = images.take(rows), measured.take(rows)
    present, labels = np.unique(images.labels, return_inverse=True)
    features = [*file_features(images, measured), *pixel_features(images, measured), *column_features(images)]
    tests = max(1, sum(varies(feature.matrix) for feature in features))
    associations = association([feature.matrix for feature in features], labels, images, seed, tests)

    judged = []
    for feature, found in zip(features, associations, strict=True):
        real, testable = found.is_real, found.is_testable
        strong = real & (found.strength >= SHORTCUT_STRENGTH)
        if feature.baseline is not None and strong.any():
            baseline = association([feature.baseline], labels, images, seed)[0].strength
            strong &= found.strength - baseline > np.maximum(_MARK_GAIN * (1 - baseline), found.noise)
        if feature.kind == "mark" and not strong.any():  # the border speaks for the margins
            continue
        label = int((found.strength + real + strong).argmax())
        verdict: Verdict = "none" if testable.any() else "cannot tell"
        if real.any():
            verdict = "shortcut" if strong.any() else "context" if feature.kind == "border" else "weak"
        examples = _examples(found.scores[:, label], labels == label)
        values = [""] * len(examples) if feature.values is None else feature.values[examples].astype(str).tolist()
        shown = list(zip(rows[examples].tolist(), values, strict=True))
        result = found.score, 1 / len(present), verdict, int(present[label]), float(found.strength[label])
        judged.append(Shortcut(feature.name, *result, present[~testable], feature.kind, feature.region, shown))
    if any(each.kind in ("border", "backdrop") and each.verdict == "shortcut" for each in judged):
        judged = [each for each in judged if each.kind != "mark"]  # a frame marks every region
    return sorted(judged, key=lambda shortcut: (shortcut.verdict != "shortcut", -shortcut.strength))


def seen_part(shortcut: Shortcut, height: int, width: int) -> Array:
    """Which pixels of an image the shortcut was found in."""
    down, across = (np.arange(height)[:, None] + 0.5) / height, (np.arange(width) + 0.5) / width
    if shortcut.region is not None:
        return 3 * np.digitize(down, REGION_EDGES[1:3]) + np.digitize(across, REGION_EDGES[1:3]) == shortcut.region
    is_margin = np.maximum(np.abs(down - 0.5), np.abs(across - 0.5)) > 0.4
    return is_margin | (shortcut.kind not in ("border", "backdrop"))


def _examples(scores: Array, members: Array) -> Indices:
    order = np.argsort(-scores, kind="stable")
    others = order[~members[order]]
    return np.concatenate([order[members[order]][:_EXAMPLES], others[len(others) // 2 :][:_EXAMPLES]])
