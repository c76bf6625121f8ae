"""What score should I expect, which classes hold it back, and what do more labels or my decisions add?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Outcome, pooled
from cvlesson.render.blocks import Chart, Table
from cvlesson.reporting.evidence import thumbnails
from cvlesson.reporting.wording import SIGNED, Part, change_in_words, filled, judged, metric_name
from cvlesson.selection.advice import LearningCurve, doubling_gain
from cvlesson.selection.sweep import Choice
from cvlesson.utils.arrays import TEST, UNUSED, Array, Row
from cvlesson.utils.errors import counted
from cvlesson.utils.random import generator

MOST_CONFUSED = 16  # classes in a confusion matrix; more cannot be read on a phone
_MISTAKES, _MISTAKE_SIDE = 100, 224  # pictures behind its cells: about 600 kB
_COVERED_ROWS = 4000  # enough to tell a share within two points
_FARTHEST = 4  # times the curve's last point, beyond which nothing is projected
_LEEWAY = 2  # on eight real sets, about nine in ten true gains lay within this factor of the projection


def score_part(dataset: Dataset, choice: Choice) -> Part:
    """Every figure comes from the sweep's test predictions, without leaked images where any others are left."""
    tests = [outcome.clean or outcome for outcome in choice.headline]
    whole = pooled(tests)
    classes, coverage = _per_class(dataset, whole), _coverage(dataset, choice)
    summary, weakest = list(_score(dataset, choice, tests)), (classes.brief or ())[0]
    telling = [row for row in coverage.rows[1:] if row["share"] not in (0, 1)]
    summary += [filled("It can label the surest {share:.0%} of images at {accuracy:.0%} accuracy.", r) for r in telling]
    tested = "" if dataset.repeats > 1 else " on {images:image}"
    text = "Weakest class: {class}, recall {recall:.2f}" + tested + ", most often mistaken for {most_taken_for}."
    summary.append("No class had an error on test." if weakest["most_taken_for"] is None else filled(text, weakest))
    matrix = _confusion_matrix(dataset, choice, whole.targets.truth, whole.predicted)
    return Part("score", [classes, coverage, matrix], summary)


def _score(dataset: Dataset, choice: Choice, tests: Sequence[Outcome]) -> Iterator[str]:
    value, low, high = stats.estimate(tests)
    metric, leaked = metric_name(dataset.balanced).capitalize(), choice.headline[0].targets.leaked
    basis = f"over {dataset.repeats:,} splits" if len(tests) > 1 else f"on {counted(len(tests[0].hits), 'test image')}"
    yield f"{metric} {value:.3f} (95% interval {low:.3f} to {high:.3f}) {basis}."
    if leaked is not None and leaked.all():
        yield "Every test image shares a source with a training image, so this says nothing of new sources."
    elif leaked is not None and leaked.any():
        score = stats.mean(outcome.score for outcome in choice.headline)
        yield f"That leaves out {counted(int(leaked.sum()), 'leaked test image')}; with them it is {score:.3f}."
    if (feared := new_sources(dataset, choice)) is not None:
        yield f"That is for the same scenes, subjects and cameras. For others it may be {feared:.3f}."
    chance = stats.mean(outcome.targets.chance for outcome in tests)
    doubt = "" if stats.beats_chance(tests) else " The classifier is not clearly above chance."
    yield f"Always guessing the commonest class scores {chance:.3f} (the majority baseline).{doubt}"


def new_sources(dataset: Dataset, choice: Choice) -> float | None:
    """The score to fear on new scenes, patients or cameras; None where the sources are named, or made up."""
    if dataset.generate or (dataset.grouping and dataset.grouping.is_named):
        return None
    score = stats.estimate([outcome.clean or outcome for outcome in choice.headline]).value
    return max(0.0, score - choice.calibrated[1])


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
    caption = "Accept predictions of at least this confidence, and this share of the images is labelled so accurately."
    return Table("coverage", "What can be left to the classifier", rows, caption, dict.fromkeys(rows[0], ".2f"))


def _per_class(dataset: Dataset, outcome: Outcome) -> Table:
    classes, truth, predicted = dataset.images.classes, outcome.targets.truth, outcome.predicted
    guessed, rows = np.bincount(predicted, minlength=len(classes)).tolist(), list[dict[str, Any]]()
    for label in np.unique(truth):
        own = predicted[truth == label]
        errors, right = own[own != label], int((own == label).sum())
        row = {"class": classes[label], "images": len(own), "recall": right / len(own)}
        row["precision"] = right / guessed[label] if guessed[label] else None
        rows.append(row | {"most_taken_for": classes[np.bincount(errors).argmax()] if len(errors) else None})
    caption = "Recall is the share of a class that was found. Precision is the share of its predictions that is right."
    caption += f" Images are counted over {dataset.repeats:,} splits." * (dataset.repeats > 1)
    brief = sorted(rows, key=lambda row: (row["recall"], -row["images"]))
    headers = {"images": "test images", "most_taken_for": "most often mistaken for"}
    formats = dict.fromkeys(("recall", "precision"), ".2f")
    return Table("per_class", "Each class on test", rows, caption, formats, brief, headers=headers)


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
        return Part("score", [], unchecked=["What more labelled images would add: there are too few to tell."])
    estimates = [stats.estimate([outcome]) for outcome in outcomes]
    pairs = zip(sizes, estimates, strict=True)
    rows: list[Row] = [{"images": size, "score": value, "low": low, "high": high} for size, (value, low, high) in pairs]
    caption, headers = "By cross-validation within the training images.", {"images": "training images"}
    table = Table("learning_curve", "Score by training images", rows, caption, headers=headers, detail=True)
    axis = metric_name(dataset.balanced)
    chart = Chart("band", "Learning curve", axis, (), estimates, (), caption, positions=sizes, across="training images")

    gain = 100 * doubling_gain(sizes, [1 - outcome.score for outcome in outcomes], count)
    high = min(gain * _LEEWAY, 100 * (1 - test_score))
    low = min(gain / _LEEWAY, high / _LEEWAY**2)
    amount = "less than a point" if high < 1 else f"roughly {low:.0f} to {counted(int(high), 'point')}"
    sentence = f"Twice as many labelled images would add {amount}."
    if count > _FARTHEST * sizes[-1]:
        last = f"{100 * (outcomes[-1].score - outcomes[-2].score):+.1f} points"
        sentence = f"Going from {sizes[-2]:,} to {sizes[-1]:,} training images gave {last}; later doublings give less."
    return Part("score", [chart, table], [sentence])


def decisions_part(dataset: Dataset, choice: Choice | None) -> Part:
    old, parts = dataset.undecided, dataset.split.parts
    assert old and dataset.decisions
    is_dropped = (parts == UNUSED) & (old.splits != UNUSED)
    is_changed = (old.labels != dataset.images.labels) & (parts != UNUSED)
    marks = {"relabelled": is_changed & (old.labels >= 0), "labelled": is_changed & (old.labels < 0)}
    marks |= {"dropped": is_dropped, "dropped_from_test": is_dropped & (old.splits == TEST)}
    row: Row = {name: int(marked.sum()) for name, marked in marks.items()}
    row |= {"reviewed": int(dataset.reviewed.sum()), "unmatched": len(dataset.decisions.unmatched)}
    row |= dict.fromkeys(("before", "after", "delta", "low", "high", "verdict"))
    points = ["{reviewed:,} reviewed, {relabelled:,} relabelled, {labelled:,} newly labelled, {dropped:,} dropped."]
    if (is_changed & (parts == TEST)).any():
        points.append("Test labels changed, which moves the score whatever the classifier does.")
    if choice and (is_changed | is_dropped).any():
        before, after = choice.without_decisions(dataset), choice.headline[0]
        row |= {"before": before.comparable.score, "after": after.comparable.score}
        row |= judged([stats.difference([after], [before])])[0]
        change = change_in_words(row, "one trained without them")
        points.append(f"A classifier was trained with your decisions. On the same test images {change}.")
        if row["dropped_from_test"]:
            points.append("Neither was scored on the {dropped_from_test:image} that you dropped from test.")
    table = Table("decisions", "What the decisions changed", [row], formats=SIGNED, detail=True)
    return Part("decisions", [table], [filled(point, row) for point in points])
