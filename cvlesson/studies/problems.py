"""What is wrong with my data? Wrong labels, bad images, shortcuts, and a shift between train and test."""

from collections import Counter

import numpy as np

from cvlesson.checks import quality
from cvlesson.checks.measurements import LEAST_BLUR_SIDE
from cvlesson.checks.mislabels import LEAST_SOURCES, Mislabels, find_mislabels
from cvlesson.core.data import TEST
from cvlesson.core.errors import a_few, counted
from cvlesson.core.results import Block, Problem, Row, Section, Table
from cvlesson.studies import confounds
from cvlesson.studies.dataset import Dataset, Findings
from cvlesson.studies.examination import PICTURES, Examination

_SAVED_SPLIT = "the saved split (--save-split, or report --save)"


def find_problems(dataset: Dataset) -> list[Findings]:
    """Nothing is dropped or relabelled."""
    data = Examination(dataset)
    bad = quality.find_bad_images(data.images, data.measured, data.features if dataset.model else None)
    return [confounds.shortcuts(data), *confounds.shift(data), _bad_images(data, bad), _mislabels(data, bad)]


def find_shortcut_problems(dataset: Dataset) -> list[Findings]:
    """For the gate alone, which needs no network."""
    return [confounds.shortcuts(Examination(dataset))]


def _mislabels(data: Examination, bad: list[tuple[int, quality.Fault]]) -> Findings:
    images, names = data.images, data.images.classes
    found, ids = _mislabels_by_best_probe(data), images.ids.tolist()
    unclear = [row for row, _ in bad]  # a bad image confuses the probe, and is on a list already
    found.confidence[unclear] = found.flagged[unclear] = False
    flagged = np.flatnonzero(found.flagged)
    flagged = flagged[np.argsort(-found.confidence[flagged], kind="stable")].tolist()
    rows: list[Row] = [
        {
            "id": ids[row],
            "label": names[images.labels[row]],
            "suggested": names[found.suggested[row]],
            "confidence": float(found.confidence[row]),
        }
        for row in flagged
    ]
    caption = "Confidence is the probability that the label is wrong, by a probe that never saw the image or its group."
    columns = ("id", "label", "suggested", "confidence")
    blocks: list[Block] = [_flagged("mislabelled", "Likely wrong labels", rows, caption, columns)]
    shown = [
        (row, "labelled {label}, looks like {suggested}".format_map(cells))
        for row, cells in zip(flagged, rows, strict=True)
    ]
    blocks += data.gallery("mislabelled", "Likely wrong labels", [("", shown)])
    estimate = float(found.confidence.sum())
    blocks.append(_label_noise(found, estimate))
    problems, unchecked = [], _unjudged(data, found)
    if rows:
        text = f"{_share(len(rows), len(images), 'label')} may be wrong."
        if estimate > 1.25 * len(rows) + 2:
            text += f" With those that do not stand out, about {estimate:,.0f} are."
        action = f"Check them (--table mislabelled), and correct them in {_SAVED_SPLIT}."
        problems.append(Problem(min(0.7, 0.4 + 2 * estimate / len(images)), "mislabelled", text, action))
    if found.overlaps:
        pairs: list[Row] = [{"class": names[a], "other": names[b], "confused": share} for a, b, share in found.overlaps]
        named = a_few([f"{pair['class']} from {pair['other']}" for pair in pairs], 2)
        caption = "Between the two alone, a guess confuses 0.5. Their images are not flagged for each other."
        table = Table("overlaps", "Classes that overlap", pairs, caption, {"confused": ".2f"})
        if data.dataset.model:
            blocks.append(table._replace(problem="overlap"))
            action = "If people cannot either, merge the classes or define them more sharply."
            problems.append(Problem(0.35, "overlap", f"The best probe cannot tell {named}.", action))
        else:  # what pixel features confuse says little about the classes
            blocks.append(table._replace(detail=True))
            unchecked.append(f"Mix-ups of some classes were not checked: pixel features cannot tell {named}.")
    clean = not problems and not unchecked
    return Findings(
        Section("Labels", blocks),
        [f"No label stands out as wrong, to a probe that scores {found.accuracy:.0%}."] if clean else [],
        problems=problems,
        unchecked=unchecked,
        issues={int(data.rows[row]): "mislabelled" for row in flagged},
    )


def _mislabels_by_best_probe(data: Examination) -> Mislabels:
    """A network is blind to some things that pixel features see, such as which way an arrow points."""
    test, seed = data.dataset.splits[data.rows] == TEST, data.dataset.seed
    found = find_mislabels(data.images, data.features, test, seed)
    if data.dataset.model and found.accuracy is not None and (found.overlaps or not found.judged.any()):
        other = find_mislabels(data.images, data.pixel_features(), test, seed)
        return other if (other.accuracy or 0) > found.accuracy else found
    return found


def _label_noise(found: Mislabels, estimate: float) -> Table:
    judged = int(found.judged.sum())
    row: Row = {"judged": judged, "flagged": int(found.flagged.sum()), "expected_wrong": estimate if judged else None}
    row["probe_score"] = found.accuracy
    caption = "The expected number adds up every image's confidence. The probe's score is its balanced accuracy."
    formats = {"expected_wrong": ",.1f", "probe_score": ".2f"}
    return Table("label_noise", "How many labels are wrong", [row], caption, formats, detail=True)


def _unjudged(data: Examination, found: Mislabels) -> list[str]:
    if found.judged.all():
        return []
    if found.accuracy is None:
        return [f"Labels were not checked: that takes two classes with {LEAST_SOURCES} unrelated images each."]
    if not found.judged.any():
        way = "" if data.dataset.model else " A pretrained network (--model) may do better."
        return [f"Labels were not checked: the probe is too weak, at {found.accuracy:.0%} balanced accuracy.{way}"]
    classes = [data.images.classes[label] for label in np.unique(data.images.labels[~found.judged])]
    count = counted(int((~found.judged).sum()), "image")
    return [f"The labels of {count} were not checked: there are too few to learn {a_few(classes, 2)} from."]


def _bad_images(data: Examination, bad: list[tuple[int, quality.Fault]]) -> Findings:
    ids = data.images.ids.tolist()
    rows: list[Row] = [
        {
            "id": ids[row],
            "issue": fault.issue,
            "value": float(fault.values[row]),
            "measure": fault.measure,
        }
        for row, fault in bad
    ]
    caption = "Each is far from the rest of this data set. Shadows, highlights and contrast run from 0 to 1."
    table = _flagged("quality", "Bad images", rows, caption, ("id", "issue", "value", "measure"))
    # A gallery has room for the worst few of every kind.
    kinds: Counter[str] = Counter()
    ranked = []
    for row, fault in bad:
        kinds[fault.issue] += 1
        ranked.append((kinds[fault.issue], row, fault.issue))
    shown = sorted(((row, issue) for _, row, issue in sorted(ranked)[:PICTURES]), key=lambda picture: picture[1])
    problems = []
    if bad:
        listed = ", ".join(f"{count:,} {issue}" for issue, count in kinds.most_common())
        text = f"{_share(len(bad), len(data.images), 'image')} may be bad: {listed}."
        action = f"Look at them (--table quality), and delete their rows from {_SAVED_SPLIT}."
        problems.append(Problem(min(0.3, 0.1 + 4 * len(bad) / len(data.images)), "quality", text, action))
    judged = len(data.images) >= quality.LEAST_IMAGES
    unchecked = [] if data.dataset.model else ["Off-topic images were not looked for: that takes a network (--model)."]
    sees_blur = bool(np.median(data.images.shapes.min(axis=1)) >= LEAST_BLUR_SIDE)
    if not sees_blur:
        unchecked.append(f"Blur was not measured: that takes images of {LEAST_BLUR_SIDE} pixels a side.")
    if not judged:
        unchecked = [f"Bad images were not looked for: it takes {quality.LEAST_IMAGES} to know what is usual."]
    return Findings(
        Section("Image quality", [table, *data.gallery("quality", "Bad images", [("", shown)])]),
        [f"No image stands out as {'blurred, ' * sees_blur}dark, washed out, tiny or blank."] * (judged and not bad),
        problems=problems,
        unchecked=unchecked,
        issues={int(data.rows[row]): fault.issue for row, fault in bad},
    )


def _flagged(name: str, title: str, rows: list[Row], caption: str, columns: tuple[str, ...]) -> Table:
    formats = dict.fromkeys(("confidence", "value"), ".2f")
    return Table(name, title, rows, caption, formats, columns=columns, detail=not rows, problem=name if rows else "")


def _share(count: int, total: int, noun: str) -> str:
    return f"{count:,} of {counted(total, noun)} ({count / total:.1%})"
