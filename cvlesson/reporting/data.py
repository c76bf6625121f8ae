"""What is in the data: the table `data`, which every command carries, and the overview."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.render.blocks import Gallery, Table
from cvlesson.reporting.evidence import thumbnails
from cvlesson.reporting.wording import Part
from cvlesson.utils.arrays import SPLIT_NAMES, TEST, UNUSED, Row
from cvlesson.utils.errors import a_few

SAMPLES, SAMPLED_CLASSES = 4, 12
COMMON_SIZES = 5
SAMPLE_SIDE = 160  # pixels; these give an impression, and are evidence of nothing


class Tally:
    """Counts images as they pass, so that a stream can be described without being kept."""

    def __init__(self) -> None:
        self._count = 0
        self._form: Row = {}
        self._splits = np.zeros(len(SPLIT_NAMES), int)
        self._test_labels: Any = 0
        self._means: list[float] = []

    def add(self, images: ImageSet) -> ImageSet:
        self._count += len(images)
        size = images.working_size
        self._form = {"classes": len(images.classes), "height": size[1], "width": size[0], "channels": images.channels}
        if images.default_size:
            self._form |= {"original_height": images.median_size.height, "original_width": images.median_size.width}
        means = images.store.moments(images.indices)[:, :, 0].mean(axis=1)
        self._means += [float(means.min()), float(means.max())]
        if images.splits is not None:
            self._splits += np.bincount(images.splits, minlength=len(SPLIT_NAMES))
            labels = images.labels[(images.splits == TEST) & (images.labels >= 0)]
            self._test_labels = self._test_labels + np.bincount(labels, minlength=len(images.classes) or 1)
        return images

    @property
    def row(self) -> Row:
        tested = int(np.sum(self._test_labels))
        return {
            "images": self._count,
            **self._form,
            **dict(zip(SPLIT_NAMES[:UNUSED], self._splits.tolist(), strict=False)),
            "mean_min": min(self._means),
            "mean_max": max(self._means),
            "majority": int(np.max(self._test_labels)) / tested if tested else None,
        }


class Description(NamedTuple):
    def measure(self, dataset: Dataset) -> Row:
        tally = Tally()
        tally.add(dataset.images)
        return tally.row

    def conclude(self, dataset: Dataset, repeats: Sequence[Row]) -> Part:
        tested_classes = len(np.unique(dataset.split.part(TEST).labels))
        baseline = 1 / tested_classes if dataset.balanced and tested_classes else None
        return described(repeats, baseline)._replace(notes=dataset.notes)


def described(repeats: Sequence[Row], balanced_baseline: float | None = None) -> Part:
    """People are shown the majority baseline of the metric in use; the column `majority` is always an accuracy."""
    known: dict[str, Any] = {name: [each[name] for each in repeats if each[name] is not None] for name in repeats[0]}
    row: dict[str, Any] = {name: stats.mean(values) if values else None for name, values in known.items()}
    digits = ".1f" if max(abs(row["mean_min"]), abs(row["mean_max"])) >= 4 else ".3f"
    width, height = (row.get(f"original_{side}", row[side]) for side in ("width", "height"))
    brief: Row = {
        "images": row["images"],
        "classes": row["classes"],
        "median size" if "original_width" in row else "size": f"{width}x{height}x{row['channels']}",
        "train/val/test": "/".join(f"{row[name]:.0f}" for name in SPLIT_NAMES[:UNUSED]),
        "image means": f"{row['mean_min']:{digits}}..{row['mean_max']:{digits}}",
        "majority": balanced_baseline or row["majority"],
    }
    return Part("data", [Table("data", "Data", [row], brief=[brief])])


def overview(dataset: Dataset) -> Part:
    tables = [_classes(dataset), _sizes(dataset), _channels(dataset), *skipped_tables(dataset)]
    return Part("data", [*tables, _samples(dataset)])


def skipped_tables(dataset: Dataset) -> list[Table]:
    skipped = dataset.skipped.items()
    rows: list[Row] = [{"reason": why, "files": len(names), "such_as": a_few(names)} for why, names in skipped if names]
    return [Table("skipped", "Skipped files", rows)] if rows else []


def _samples(dataset: Dataset) -> Gallery:
    train, strips = dataset.evaluator.fitter.train, []
    for label, name in enumerate(train.classes[:SAMPLED_CLASSES]):
        members = np.flatnonzero(train.labels == label)
        chosen = members[np.linspace(0, len(members) - 1, min(SAMPLES, len(members))).astype(int)]
        strips.append((name, thumbnails(train, chosen, [""] * len(chosen), side=SAMPLE_SIDE)))
    caption = f"The first {len(strips)} of {len(train.classes):,} classes." if len(strips) < len(train.classes) else ""
    # Photos say nothing at a terminal's resolution.
    return Gallery("Training images of each class", strips, caption, sketch=train.default_size is None)


def _classes(dataset: Dataset) -> Table:
    images = dataset.images
    counts = np.zeros((len(images.classes), len(SPLIT_NAMES)), int)
    np.add.at(counts, (images.labels, dataset.split.parts), 1)
    rows: list[Row] = [
        {"class": name, "images": sum(row), **dict(zip(SPLIT_NAMES[:UNUSED], row, strict=False))}
        for name, row in zip(images.classes, counts.tolist(), strict=True)
    ]
    return Table("classes", "Classes", rows)


def _sizes(dataset: Dataset) -> Table:
    shapes, counts = np.unique(dataset.images.shapes, axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")
    rows: list[Row] = [
        {"width": width, "height": height, "depth": dataset.depth, "images": count}
        for (height, width), count in zip(shapes[commonest].tolist(), counts[commonest].tolist(), strict=True)
    ]
    caption = f"The {COMMON_SIZES} commonest of {len(rows):,} sizes." if len(rows) > COMMON_SIZES else ""
    return Table("sizes", "Original sizes", rows, caption, brief=rows[:COMMON_SIZES])


def _channels(dataset: Dataset) -> Table:
    train = dataset.evaluator.fitter.train
    mean, square = train.store.moments(train.indices).mean(axis=0).T
    black, white = train.value_range
    means = ((mean - black) / (white - black)).tolist()
    deviations = (np.sqrt((square - mean**2).clip(min=0)) / (white - black)).tolist()
    names = ("red", "green", "blue") if len(means) > 1 else ("grey",)
    rows: list[Row] = [{"channel": n, "mean": m, "std": d} for n, m, d in zip(names, means, deviations, strict=True)]
    code = f"Normalize(mean={[round(m, 4) for m in means]}, std={[round(d, 4) for d in deviations]})"
    caption = f"Scaled from {black:g}..{white:g} to 0..1. To train a network from scratch, use {code}"
    return Table("channels", "Pixel values of the training images", rows, caption)
