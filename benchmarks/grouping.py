"""Measures grouping: how far its score lies from that of the true sources, and its time and memory at scale.

python benchmarks/grouping.py [FOLDER ...] [--model none] [--scale 100000]

Beside each FOLDER lies FOLDER.truth, a CSV file with the columns path and source.
"""

import argparse
import csv
import resource
import time
from pathlib import Path

import cv2
import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.cluster import pair_confusion_matrix
from sklearn.model_selection import GroupKFold, cross_val_predict
from timing import heading

import cvlesson
from cvlesson.checks.grouping.grouper import group
from cvlesson.data.image_set import ImageSet
from cvlesson.features.extractor import Extractor, extract
from cvlesson.features.network.model import load_model
from cvlesson.utils.arrays import Size


def score(kernel, labels, groups):
    """Accuracy in points, over three random assignments of the groups to five folds."""
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    probe, hits = KernelRidge(alpha=0.1, kernel="precomputed"), []
    for seed in range(3):
        folds = GroupKFold(5, shuffle=True, random_state=seed)
        hits.append(cross_val_predict(probe, kernel, targets, groups=groups, cv=folds).argmax(axis=1) == labels)
    return 100 * np.mean(hits)


def pairs(sources, groups):
    """The share of one source's pairs that were joined, and the share of joined pairs that are of one source."""
    (_, wrong), (missed, found) = pair_confusion_matrix(sources, groups)
    return f"{found / (found + missed):.2f} / {found / max(found + wrong, 1):.2f}" if found + missed else "none"


def real_sets(folders, model):
    columns = "Set", "Images", "Ungrouped", "Grouped", "By source", "Pairs: recall / precision", "Evidence"
    heading("Scores of a fixed probe on MobileNet features", *columns)
    judge = load_model("auto").quick
    for folder in folders:
        dataset = cvlesson.load(folder, model=model).dataset
        images = dataset.images
        with folder.with_suffix(".truth").open(encoding="utf-8", newline="") as file:
            truth = {row["path"]: row["source"] for row in csv.DictReader(file)}
        sources = np.unique([truth[path] for path in images.ids.tolist()], return_inverse=True)[1]
        features = extract(judge, images)
        features = features - features.mean(axis=0)
        features /= np.linalg.norm(features, axis=1, keepdims=True)
        kernel = np.exp(features @ features.T - 1)
        scores = [f"{score(kernel, images.labels, by):.1f}" for by in (np.arange(len(images)), images.groups, sources)]
        cells = folder.name, f"{len(images):,}", *scores, pairs(sources, images.groups), dataset.grouping.evidence
        print(f"| {' | '.join(cells)} |", flush=True)


def at_scale(count):
    """Four noisy shots of each generated picture. A random projection as wide as MobileNet stands in for a network."""
    rng = np.random.default_rng(0)
    sources = rng.permutation(count) // 4
    pixels = np.empty((count, 32, 32, 3), np.uint8)
    for row, coarse in enumerate(rng.integers(30, 220, (sources.max() + 1, 8, 8, 3), np.uint8)[sources]):
        pixels[row] = cv2.resize(coarse, (32, 32)) + rng.integers(0, 30, (32, 32, 3), np.uint8)
    names = np.array([f"{source % 10}/img_{row % 97}_{row}.png" for row, source in enumerate(sources.tolist())])
    weights = rng.normal(size=(8 * 8 * 3, 960)).astype(np.float32)
    network = Extractor("stand-in", Size(8, 8), lambda batch: batch.reshape(len(batch), -1) @ weights, cheap=True)

    start, cpu = time.perf_counter(), time.process_time()
    groups = group(ImageSet.of(pixels, sources % 10, ids=names), network).groups
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    heading("At scale", "Images", "Seconds", "CPU seconds", "Peak GB, images included", "Pairs: recall / precision")
    print(f"| {count:,} | {seconds:.0f} | {cpu:.0f} | {peak:.2f} | {pairs(sources, groups)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--scale", type=int, default=100_000, help="0 skips it")
    arguments = parser.parse_args()
    if arguments.scale:
        at_scale(arguments.scale)  # first, so that the peak is its own
    if arguments.folders:
        real_sets(arguments.folders, arguments.model)
