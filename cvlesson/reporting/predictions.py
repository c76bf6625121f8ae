"""What `predict` says: a class for each image, the accuracy to expect of the batch, and the score of any labels."""

import numpy as np

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Predicted
from cvlesson.ops.classifier import UNFAMILIAR
from cvlesson.render.blocks import Table
from cvlesson.reporting import wording
from cvlesson.reporting.data import skipped_tables
from cvlesson.reporting.wording import Part
from cvlesson.utils.arrays import Row, table_rows
from cvlesson.utils.errors import Note, a_few, counted

# Each is said unless its count is zero.
_SENTENCES = {
    "images": "Expect an accuracy of {expected_accuracy:.2f} ({low:.2f} to {high:.2f}) on {images:image}.",
    "to_review": "Review the {to_review:image} that the classifier is unsure of.",
    "unfamiliar": "It finds {unfamiliar:image} unlike its training images, and so perhaps of no known class.",
}


def predictions_part(dataset: Dataset, found: Predicted) -> Part:
    images, classes, batch = found.images, found.recipe.classes_, found.batch
    probabilities, unfamiliarity, _ = found.predictions
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
    columns = {"id": images.ids, "predicted": classes[best[:, 0]], "confidence": probabilities.max(axis=1)}
    columns |= {"runner_up": classes[best[:, 1]], "unfamiliarity": unfamiliarity, "review": found.to_review}
    if found.outcome:
        columns["label"] = np.array([*images.classes, None], object)[images.labels]
    rows, formats = table_rows(columns), dict.fromkeys(("confidence", "unfamiliarity"), ".2f")
    least_sure = (rows[row] for row in np.argsort(columns["confidence"], kind="stable"))
    brief = [wording.without(row, "runner_up", "unfamiliarity", "label") for row in least_sure]
    caption = "Least sure first. Confidence is the probability that the class is right."
    counts: Row = {"images": len(images), "expected_accuracy": batch.accuracy, "low": batch.low, "high": batch.high}
    counts |= {"to_review": int(found.to_review.sum()), "unfamiliar": int((unfamiliarity >= UNFAMILIAR).sum())}
    counts["drifted"] = batch.has_drifted
    table = Table("predictions", "Predictions", rows, caption, formats, brief)
    blocks = [table, Table("batch", "The batch", [counts], detail=True), *skipped_tables(dataset)]
    points = [wording.filled(text, counts) for name, text in _SENTENCES.items() if counts[name]]

    notes, unknown = list(dataset.notes), sorted({images.classes[n] for n in images.labels[found.truth < 0] if n >= 0})
    if batch.has_drifted:
        text = "These images have drifted from those that the classifier was trained on. Label some, and train again."
        notes.append(Note("warning", "drift", text))
    if unknown:
        text = f"The classifier knows no class called {a_few(unknown)}, so such images are not scored."
        notes.append(Note("warning" if found.outcome else "info", "unknown-class", text))
    if outcome := found.outcome:
        row: Row = dict(zip(("test", "low", "high"), stats.estimate([outcome]), strict=True))
        row |= {"test_clean": wording.clean_score(outcome), "images": len(outcome.predicted), "study": "predict"}
        blocks.append(Table("result", "Score of the labelled images", [row], detail=True))
        if clean := outcome.clean:
            score = "{:.3f} ({:.3f} to {:.3f})".format(*stats.estimate([clean]))
            metric, scored = wording.metric_name(clean.targets.balanced), counted(len(clean.hits), "labelled image")
            points.append(f"On the {scored} that it was not trained on, its {metric} is {score}.")
    return Part("predictions", blocks, points, notes)
