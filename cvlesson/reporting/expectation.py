"""What score should I expect, and which classes hold it back?"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Outcome, pooled
from cvlesson.render.blocks import Chart, Table
from cvlesson.reporting.evidence import thumbnails
from cvlesson.reporting.wording import Part
from cvlesson.selection.advice import LearningCurve, doubling_gain
from cvlesson.selection.sweep import Choice
from cvlesson.utils.arrays import TEST, Array, Row
from cvlesson.utils.errors import counted
from cvlesson.utils.random import generator

MOST_CONFUSED = 16  # classes in a confusion matrix; more cannot be read on a phone
_MISTAKES, _MISTAKE_SIDE = 100, 224  # pictures behind its cells: about 600 kB

_COVERED_ROWS = 4000  # enough to tell a share within two points

_FARTHEST = 4  # times the curve's last point, beyond which nothing is projected
_LEEWAY = 2  # on eight real sets, about nine in ten true gains lay within this factor of the projection


def score_part(dataset: Dataset, swept: Choice) -> Part:
    """Every figure comes from the sweep's test predictions, without leaked images where any others are left."""

    tests = [outcome.clean or outcome for outcome in swept.headline]
    whole = pooled(tests)
    classes, truth, predicted = dataset.images.classes, whole.targets.truth, whole.predicted
    rows = _per_class(classes, truth, predicted)
    summary = [_score(dataset, tests), *_leak(swept.headline), *_of_new_sources(dataset, swept), _baseline(tests)]
    coverage = _coverage(dataset, swept)
    shares = [f"{row['share']:.0%}" for row in coverage.rows]
    summary += [f"The classifier alone can label {shares[1]} of the images at 95% accuracy, and {shares[2]} at 99%."]
    summary += _weakest(rows, dataset.repeats)

    caption = (
        "Weakest first. Recall is the share of a class that was found; precision, of its predictions that were right."
    )
    if len(truth) < sum(len(outcome.predicted) for outcome in swept.headline):
        caption += " Leaked images are left out."
    if dataset.repeats > 1:
        caption += f" Images are counted over {dataset.repeats:,} splits."
    brief = sorted(rows, key=_weakness)
    headers = {"images": "test images", "most_taken_for": "most often mistaken for"}
    formats = dict.fromkeys(("recall", "precision"), ".2f")
    table = Table("per_class", "Each class on test", rows, caption, formats, brief, headers=headers)
    return Part("score", [table, coverage, _confusion_matrix(dataset, swept, truth, predicted)], summary)


def _score(dataset: Dataset, tests: Sequence[Outcome]) -> str:
    value, low, high = stats.estimate(tests)
    metric = "Balanced accuracy" if dataset.balanced else "Accuracy"
    basis = f"over {dataset.repeats:,} splits" if len(tests) > 1 else f"on {counted(len(tests[0].hits), 'test image')}"
    return f"{metric} {value:.3f} (95% interval {low:.3f} to {high:.3f}) {basis}."


def new_sources(dataset: Dataset, choice: Choice) -> float | None:
    """The score to fear on new scenes, patients or cameras; None where the sources are named, or made up."""
    if dataset.generate or (dataset.grouping and dataset.grouping.is_named):
        return None
    score = stats.estimate([outcome.clean or outcome for outcome in choice.headline]).value
    return max(0.0, score - choice.calibrated[1])


def _of_new_sources(dataset: Dataset, choice: Choice) -> list[str]:
    if (score := new_sources(dataset, choice)) is None:
        return []
    return [
        "That is for new images of the same scenes, subjects and cameras, since nothing names their sources. "
        f"For new sources it may be {score:.3f}: that is with clusters of like images held out."
    ]


def _coverage(dataset: Dataset, choice: Choice) -> Table:
    test, leaked = dataset.split.part(TEST), dataset.split.leaked
    test = test if leaked.all() else test.take(~leaked)
    test = test.take(np.sort(generator(dataset.seed).permutation(len(test))[:_COVERED_ROWS]))
    probabilities = choice.calibrated[0].predictions(test).probabilities
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    accuracies = np.cumsum(probabilities.argmax(axis=1)[order] == test.labels[order]) / np.arange(1, len(test) + 1)
    rows: list[Row] = []
    for wanted in (0.9, 0.95, 0.99):
        count = int(np.flatnonzero(accuracies >= wanted).max(initial=-1)) + 1
        least = float(probabilities[order[count - 1]].max()) if count else None
        rows.append({"accuracy": wanted, "share": count / len(test), "confidence": least})
    caption = "The share of test images, surest first, that reaches each accuracy, and the least confidence among them."
    return Table("coverage", "What can be left to the classifier", rows, caption, dict.fromkeys(rows[0], ".2f"))


def _leak(tests: Sequence[Outcome]) -> list[str]:
    leaked = tests[0].targets.leaked
    if leaked is None or not leaked.any():
        return []
    if leaked.all():
        return ["Every test image shares a source with a training image, so this says nothing of new sources."]
    score = stats.mean(outcome.score for outcome in tests)
    return [f"That leaves out {counted(int(leaked.sum()), 'leaked test image')}; with them it is {score:.3f}."]


def _baseline(tests: Sequence[Outcome]) -> str:
    chance = stats.mean(outcome.targets.chance for outcome in tests)
    sentence = f"Majority baseline (always one class): {chance:.3f}."
    return sentence if stats.beats_chance(tests) else f"{sentence} The score is not clearly above it."


def _weakest(rows: Sequence[Row], repeats: int) -> list[str]:
    row = min(rows, key=_weakness)
    if row["most_taken_for"] is None:
        return ["No class had an error on test."]
    tested = "" if repeats > 1 else f" on {counted(int(row['images'] or 0), 'image')}"
    mistake = f"most often mistaken for {row['most_taken_for']}"
    return [f"Weakest class: {row['class']}, recall {row['recall']:.2f}{tested}, {mistake}."]


def _weakness(row: Row) -> tuple[float, int]:
    """Of equal recalls, the one that rests on more images comes first."""
    return float(row["recall"] or 0), -int(row["images"] or 0)


def _per_class(classes: Sequence[str], truth: Array, predicted: Array) -> list[Row]:
    guessed = np.bincount(predicted, minlength=len(classes))
    rows: list[Row] = []
    for label in np.unique(truth):
        predictions = predicted[truth == label]
        errors = predictions[predictions != label]
        right = len(predictions) - len(errors)
        rows.append(
            {
                "class": classes[label],
                "images": len(predictions),
                "recall": right / len(predictions),
                "precision": right / int(guessed[label]) if guessed[label] else None,
                "most_taken_for": classes[int(np.bincount(errors).argmax())] if len(errors) else None,
            }
        )
    return rows


def _confusion_matrix(dataset: Dataset, choice: Choice, truth: Array, predicted: Array) -> Chart:
    classes, test, first = dataset.images.classes, dataset.split.part(TEST), choice.headline[0]
    shown, caption = np.arange(len(classes)), "Counts of test images. The diagonal holds the right predictions."
    if len(classes) > MOST_CONFUSED:
        # Classes are taken in pairs, commonest mistake first, so that their errors fall inside the matrix.
        mistakes, counts = np.unique(np.stack([truth, predicted], 1)[truth != predicted], axis=0, return_counts=True)
        ranked = dict.fromkeys([*mistakes[np.argsort(-counts, kind="stable")].ravel().tolist(), *shown.tolist()])
        shown = np.array(list(ranked)[:MOST_CONFUSED])
        caption += f" Of {len(classes):,} classes, these {MOST_CONFUSED} are mistaken for each other most often."
    matrix = [np.bincount(predicted[truth == label], minlength=len(classes))[shown].tolist() for label in shown]
    places, cells = {label: place for place, label in enumerate(shown.tolist())}, defaultdict(list)
    is_pictured = ~first.hits & (~dataset.split.leaked | dataset.split.leaked.all()) & dataset.illustrated
    for row in np.flatnonzero(is_pictured & np.isin(test.labels, shown) & np.isin(first.predicted, shown)).tolist():
        cells[places[test.labels[row]], places[first.predicted[row]]].append(row)
    most = max(n for n in range(1, _MISTAKES + 1) if n == 1 or sum(min(n, len(c)) for c in cells.values()) <= _MISTAKES)
    pictures = {cell: thumbnails(test, rows[:most], side=_MISTAKE_SIDE) for cell, rows in sorted(cells.items())}
    labels = [classes[label] for label in places]
    return Chart("matrix", "Confusion matrix", "predicted class", labels, matrix, caption=caption, cells=pictures)


def curve_part(dataset: Dataset, curve: LearningCurve, test_score: float) -> Part:
    sizes, outcomes, count = curve
    if not outcomes:
        return Part("score", [], unchecked=["What more labels would bring: too few images for a curve."])
    estimates = [stats.estimate([outcome]) for outcome in outcomes]
    rows: list[Row] = [
        {"images": size, "score": value, "low": low, "high": high}
        for size, (value, low, high) in zip(sizes, estimates, strict=True)
    ]
    caption, headers = "By cross-validation within the training images.", {"images": "training images"}
    table = Table("learning_curve", "Score by training images", rows, caption, headers=headers, detail=True)
    chart = Chart(
        "band",
        "Learning curve",
        f"{'balanced ' * dataset.balanced}accuracy",
        (),
        estimates,
        (),
        caption,
        sizes,
        "training images",
    )

    gain = 100 * doubling_gain(sizes, [1 - outcome.score for outcome in outcomes], count)
    high = min(gain * _LEEWAY, 100 * (1 - test_score))
    low = min(gain / _LEEWAY, high / _LEEWAY**2)
    amount = "less than a point" if high < 1 else f"roughly {low:.0f} to {counted(int(high), 'point')}"
    sentence = f"Twice the labels would add {amount}, by the learning curve."
    if count > _FARTHEST * sizes[-1]:
        last = f"{100 * (outcomes[-1].score - outcomes[-2].score):+.1f} points"
        sentence = (
            f"On a sample, going from {sizes[-2]:,} to {sizes[-1]:,} labels gave {last}; later doublings give less."
        )
    return Part("score", [chart, table], [sentence])
