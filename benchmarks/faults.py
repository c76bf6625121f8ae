"""Faults that people found: cvlesson's review queue beside Cleanlab, which gets the same network's features.

usage: python benchmarks/faults.py FOLDER...

Each FOLDER has a folder per class. Beside it lies FOLDER.truth, a CSV file of `path`, the true `label`, and `source`,
which is not empty for junk. Needs the bench extra.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize
from timing import heading, row

import cvlesson
from cvlesson.features.extractor import extract


def by_cleanlab(dataset):
    """The ids, likeliest fault first, and the flagged ones."""
    images = dataset.images
    features = extract(dataset.model.best, images)
    features = normalize(features - features.mean(axis=0))
    shares = cross_val_predict(
        LogisticRegression(alpha=0.1, max_iter=500), features, images.labels, method="predict_proba"
    )
    order = np.argsort(get_label_quality_scores(images.labels, shares))
    return images.ids[order].tolist(), set(images.ids[find_label_issues(images.labels, shares, n_jobs=1)].tolist())


def scores(ranked, flagged, faults):
    hits = np.array([name in faults for name in ranked])
    precision = (hits.cumsum() / np.arange(1, len(hits) + 1))[hits].sum() / len(faults)
    return f"{precision:.3f}", hits[:50].sum(), f"{2 * len(flagged & faults) / (len(flagged) + len(faults)):.2f}"


def compare(folder):
    with folder.with_suffix(".truth").open() as file:
        truth = list(csv.DictReader(file))
    faults = {each["path"] for each in truth if each["source"] or not each["path"].startswith(f"{each['label']}/")}
    data = cvlesson.load(folder)
    tables = cvlesson.show(data).tables
    flagged = {each["id"] for name in ("mislabelled", "quality") for each in tables[name]}
    ours = scores([each["id"] for each in tables["review"]], flagged, faults)
    pairs = zip(ours, scores(*by_cleanlab(data.dataset), faults), strict=True)
    stated = "{low} to {high}".format(**tables["faults"][0])
    row(folder.name, f"{len(faults)} of {len(truth):,}", stated, *(f"{own} ({other})" for own, other in pairs))


if __name__ == "__main__":
    heading("Real faults (Cleanlab)", "Set", "Faults", "Stated", "Average precision", "Of the first 50", "F1")
    for name in sys.argv[1:]:
        compare(Path(name))
