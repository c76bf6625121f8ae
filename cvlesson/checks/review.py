"""One queue of the images that a person should look at, whatever may be wrong with them."""

import numpy as np

from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.mislabels import _by_best_features
from cvlesson.checks.quality import bad_images
from cvlesson.utils.arrays import table_rows


def review(data: Examination) -> Finding:
    """Its values hold `queue`, the rows of its images in the table's order."""
    images, found = data.images, data.shared(_by_best_features)
    confidence, reasons = found.confidence.copy(), np.full(len(images), "mislabelled", object)
    for row, fault in data.shared(bad_images):
        confidence[row], reasons[row] = 0.8, fault.issue
    confidence[data.reviewed] = 0
    queue, names = np.argsort(-confidence, kind="stable")[: (confidence > 0.02).sum()], np.array(images.classes)
    columns = {"id": images.ids, "label": names[images.labels], "reason": reasons, "suggested": names[found.suggested]}
    table = table_rows({name: each[queue] for name, each in (columns | {"confidence": confidence}).items()})
    return Finding("found" if (confidence > 0.4).any() else "clear", {"queue": queue}, tables={"review": table})
