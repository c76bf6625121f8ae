"""One queue of the images that a person should look at, whatever may be wrong with them."""

import math
from collections import Counter

import numpy as np

from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.leaks import conflicts
from cvlesson.checks.mislabels import doubts, mislabels, suggestions
from cvlesson.checks.quality import bad_images
from cvlesson.evaluation.outcome import Targets
from cvlesson.utils.arrays import TEST, Row, table_rows

LEAST_CONFIDENCE = 0.01  # past one fault in a hundred looks, the queue ends
_SPREAD = 3  # the top of the range over its bottom, which is about how real sets' counts differ from the expected one
_TOP, _WEAK_TOP = 1.7, 1.25  # over the expected count; a weak classifier's own errors swell that
_WEAK_ACCURACY = 0.85
_FINE_AT_LIMIT = 0.75  # the share of images that are fine, just past a limit of the quality check


def review(data: Examination) -> Finding:
    """Its values hold `queue`, the rows of its images in the table's order."""
    images, found = data.images, data.shared(doubts)
    confidence, flagged = found.confidence.copy(), dict(data.shared(mislabels).rows)
    for row, fault in data.shared(bad_images):
        confidence[row], flagged[row] = 1 - (1 - confidence[row]) * _FINE_AT_LIMIT / fault.excess[row], fault.issue
    for rows in conflicts(data).values.get("pictures", ()):  # at most one of their labels is right
        shares = found.shares[rows].mean(axis=0, dtype=float) + 1e-6
        wrong = 1 - shares[images.labels[rows]] / shares[np.unique(images.labels[rows])].sum()
        confidence[rows] = np.maximum(confidence[rows], wrong)
        flagged |= dict.fromkeys(rows[wrong >= 1 / 2].tolist(), "conflicting-label")
    confidence[data.reviewed] = 0
    flagged = {row: issue for row, issue in flagged.items() if not data.reviewed[row]}

    queue = np.argsort(-confidence, kind="stable")[: (confidence >= LEAST_CONFIDENCE).sum()]
    reasons, names = np.array([flagged.get(row, "unclear") for row in range(len(images))]), np.array(images.classes)
    suggested = np.where(found.judged, names[suggestions(found, images.labels)].astype(object), None)
    columns = {"id": images.ids, "label": names[images.labels], "reason": reasons, "suggested": suggested}
    table = table_rows({name: each[queue] for name, each in (columns | {"confidence": confidence}).items()})

    expected, is_test = float(confidence[queue].sum()), data.splits == TEST
    is_weak = (found.accuracy or 0) < _WEAK_ACCURACY
    high = min(math.ceil(expected * (_WEAK_TOP if is_weak else _TOP)), len(images))
    low = min(math.ceil(high / _SPREAD), len(flagged))
    # A suspect label that the classifier contradicts is counted against it.
    blamed = (found.confidence * ~data.reviewed * (found.shares.argmax(axis=1) != images.labels))[is_test]
    cost = Targets(images.labels[is_test], None, data.dataset.balanced).mean(blamed) if blamed.any() else 0.0
    count: Row = {"flagged": len(flagged), "queued": len(queue), "expected": expected, "low": low, "high": high}
    count |= {"test_cost": cost} if found.judged.any() else dict.fromkeys(("expected", "low", "high", "test_cost"))
    values = {**count, "queue": queue, "issues": Counter(flagged.values()), "value": len(flagged), "limit": 0}
    values["is_weak"] = is_weak
    return Finding(
        "found" if flagged else "clear" if found.judged.any() else "not checked",
        values,
        tables={"review": table, "faults": [count]},
        severity=min(0.7, 0.3 + 2 * expected / len(images)),
    )
