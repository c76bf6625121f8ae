"""What a person decides on the page: suspects, copies and leaks, or the classes of new images."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.checks.finding import Finding
from cvlesson.data.decisions import digest_texts
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Predicted
from cvlesson.export.images import relative_paths
from cvlesson.export.output import MARKER
from cvlesson.features.extractor import extract
from cvlesson.features.handcrafted import HOG
from cvlesson.ops.classifier import UNFAMILIAR
from cvlesson.readers.text_table import read_text_table
from cvlesson.render.blocks import Queue, Review
from cvlesson.reporting.evidence import thumbnails
from cvlesson.utils.arrays import SPLIT_NAMES, UNUSED, Array, table_rows
from cvlesson.utils.quoting import SPLIT_IMAGES, command_line

MOST = {"suspects": 500, "pairs": 100, "unsure": 300, "sure": 600}  # on one page; the next run brings the rest
_TYPICAL, _MOST_TYPICAL, _CANDIDATES = 3, 120, 8  # for a class; on a page; to choose each from
# Three names, so that the labels of new images never replace the decisions about the old ones.
DECISIONS, NEW_DECISIONS, GROWN = "decisions.csv", "new-decisions.csv", "labelled.csv"


def cleaning(dataset: Dataset, findings: Sequence[Finding], options: Mapping[str, Any]) -> Review | None:
    """`options` are those of the report, which the page says to run again."""
    found, images = {finding.code: finding for finding in findings}, dataset.images
    if not (review := found.get("review")) or review.images is None:
        return None
    rows = np.flatnonzero(images.is_in(review.images))
    queue = rows[review.values.get("queue", [])]
    suspects = [{**item, "row": row} for row, item in zip(queue.tolist(), review.tables.get("review", ()), strict=True)]
    named = {item.get(column) for item in suspects[: MOST["suspects"]] for column in ("label", "suggested")}
    count, rows = (
        max(1, min(_TYPICAL, _MOST_TYPICAL // max(1, len(named)))),
        np.setdiff1d(rows, queue[: len(rows) // 4]),
    )
    typical = {
        name: _central(dataset, rows[images.labels[rows] == label], count) if name in named else []
        for label, name in enumerate(images.classes)
    }
    command = dataset.command("report", **{"out": "report.html", **options, "decisions": DECISIONS, "force": True})
    queues = {"suspects": suspects, "pairs": _pairs(dataset, found["leak"])}
    return _review(dataset, queues, typical, DECISIONS, command)


def _central(dataset: Dataset, rows: Array, count: int) -> list[int]:
    """Of a sample of these rows, those nearest to its mean."""
    rows = rows[np.unique(dataset.images.digests[rows], return_index=True)[1][: count * _CANDIDATES]]
    if len(rows) > count:
        features = extract(dataset.model.best if dataset.model else HOG, dataset.images.take(rows))
        rows = rows[np.argsort(np.linalg.norm(features - features.mean(axis=0), axis=1), kind="stable")]
    return list(rows[:count].tolist())


def _pairs(dataset: Dataset, leak: Finding) -> list[dict[str, Any]]:
    """Leaked images, surest first, then other identical copies. A pair is decided once its `row` is reviewed."""
    if (grouping := dataset.grouping) is None:
        return []
    splits, reviewed, matches = dataset.split.as_it_lies, dataset.reviewed, leak.values["matches"]
    is_leaked, pairs, firsts = leak.values["is_leaked"], list[dict[str, Any]](), dict[int, int]()
    for match in ("exact", "named", "likely"):
        for row in np.flatnonzero(is_leaked & ~reviewed & (matches == match)).tolist():
            twin = grouping.closest_mate(row, splits < splits[row]) if len(pairs) < MOST["pairs"] else row
            pairs.append({"row": row, "twin": twin, "reason": match})
    order = np.argsort(splits, kind="stable")
    for row in order[((splits != UNUSED) & ~is_leaked & ~reviewed)[order]].tolist():
        if (twin := firsts.setdefault(grouping.copies[row], row)) != row:
            pairs.append({"row": row, "twin": twin, "reason": "exact"})
    return pairs


def labelling(dataset: Dataset, found: Predicted, options: Mapping[str, Any]) -> Review | None:
    """Beside a saved split, the download is that split with the new images in train: a data set that has grown."""
    images, classes, (probabilities, unfamiliarity, _) = found.images, found.recipe.classes_, found.predictions
    folder, files = Path(found.recipe.file or "").parent, list(map(dataset.images.path, range(len(dataset.images))))
    grows = all(files) and (folder / MARKER).is_file() and not (folder / f"split{SPLIT_IMAGES}").exists()
    old = _saved_split(folder) if grows and (folder / "split.csv").is_file() else []
    rows = np.flatnonzero(dataset.images.is_in(images))
    is_open = ~dataset.reviewed[rows] & ~found.is_seen & ~np.isin(digest_texts(images), [r["digest"] for r in old])

    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
    confidence, second = np.take_along_axis(probabilities, best, axis=1).T
    columns = {"row": rows, "suggested": classes[best[:, 0]], "other": classes[best[:, 1]], "confidence": confidence}
    items = table_rows(columns | {"reason": np.where(unfamiliarity >= UNFAMILIAR, "unfamiliar", "")})
    by_margin = np.argsort(confidence - second, kind="stable")
    unsure, sure = (by_margin[(wanted & is_open)[by_margin]].tolist() for wanted in (found.to_review, ~found.to_review))
    # The smallest margin of each pair of classes, then the second smallest of each, and so on.
    turns = defaultdict[frozenset[int], Iterator[int]](itertools.count)
    unsure.sort(key=lambda n: next(turns[frozenset(best[n])]))
    queues = {"unsure": [items[n] for n in unsure], "sure": [items[n] for n in sure]}
    surest, count = by_margin[~found.to_review[by_margin]][::-1], max(1, min(_TYPICAL, _MOST_TYPICAL // len(classes)))
    typical = {name: rows[surest[best[surest, 0] == n][:count]].tolist() for n, name in enumerate(classes.tolist())}

    out = f"{Path(dataset.options['data']).resolve().stem}-labelled"
    command = dataset.command("generate", **options, decisions=NEW_DECISIONS, out=out, force=True)
    review = _review(dataset, queues, typical, NEW_DECISIONS, command)
    if not (review and old):
        return review
    paths = [f"./{path}" for path in relative_paths(list(filter(None, files)), Path.cwd())]
    decided = {record["path"]: record for record in review.earlier if record.get("label") and "path" in record}
    known = {record["digest"] for record in old}
    old += [
        {**decided[name], "path": path, "split": decided[name].get("split") or "train"}
        for name, path in zip(dataset.images.ids.tolist(), paths, strict=True)
        if name in decided and decided[name].get("digest") not in known
    ]
    again = {"data": GROWN, **options, "out": "report.html", "save": folder, "force": True}
    joining = {row: {**image, "file": paths[row]} for row, image in review.images.items()}
    return review._replace(images=joining, earlier=old, file=GROWN, command=command_line("report", again))


def _saved_split(folder: Path) -> list[dict[str, str]]:
    """With paths from the working folder."""
    header, *rows = (cells for _, cells in read_text_table(folder / "split.csv", None).rows())
    blank = {"digest": "", "path": ""}
    records = [blank | dict(zip(header, cells, strict=False)) for cells in rows if "path" in header]
    paths = relative_paths([folder / record["path"] for record in records], Path.cwd())
    return [record | {"path": f"./{path}"} for record, path in zip(records, paths, strict=True)]


def _review(
    dataset: Dataset, queues: Mapping[str, list[Any]], typical: Mapping[str, list[int]], file: str, command: str
) -> Review | None:
    held = [Queue(kind, len(items), items[: MOST[kind]]) for kind, items in queues.items() if items]
    asked = [item[side] for queue in held for item in queue.items for side in ("row", "twin") if side in item]
    images, splits = dataset.images, np.array(SPLIT_NAMES)[dataset.split.as_it_lies]
    rows = np.flatnonzero(np.isin(images.digests, images.digests[asked]))  # identical copies need rows in the file too
    columns = {"digest": np.array(digest_texts(images)), "path": images.ids.astype(str), "split": splits}
    columns["label"] = np.array([*images.classes, ""], object)[images.labels]
    known = dict(zip(rows.tolist(), table_rows({name: each[rows] for name, each in columns.items()}), strict=True))
    key = sha256(bytes(Path(dataset.options.get("data", "")).resolve())).hexdigest()[:16]
    earlier = dataset.decisions.records(images) if dataset.decisions else []

    def draw(row: int, side: int) -> Array:
        return thumbnails(images, [row], side=side)[0].pixels

    return Review(held, known, typical, earlier, file, command, key, draw) if held else None
