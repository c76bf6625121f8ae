"""Which images share a source, and does the split keep them together?"""

from dataclasses import replace

import numpy as np

from cvlesson.checks.grouping.grouper import Grouping, group
from cvlesson.checks.grouping.partitions import divided, sizes_of
from cvlesson.core.data import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALIDATION, Array, Indices
from cvlesson.core.errors import InputError, a_few, counted
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Block, Gallery, GateResult, Note, Problem, Row, Section, Table
from cvlesson.features.network.model import Model
from cvlesson.studies import leakage
from cvlesson.studies.dataset import Dataset, Findings
from cvlesson.studies.leakage import Scores, leaked
from cvlesson.studies.thumbnails import thumbnails

LEAK, CONFLICT, ONE_SOURCE = "leak", "conflict", "one-source"  # the codes of problems
_SHOWN_PAIRS, _PICTURE_SIDE = 8, 160
_MATCH_WORDS = {"exact": "identical", "named": "same source", "likely": "near-duplicate"}


def find_groups(images: ImageSet, model: Model | None, group_by: str) -> Grouping:
    """`images.groups` holds any groups that the user named, and `images.splits` the source's own split."""
    given_as = {"auto": None, "size": "image size"}.get(group_by, f"the column {group_by}")
    return group(images, model.best if model else None, given_as)


def leaks(dataset: Dataset) -> Findings:
    grouping = dataset.grouping
    assert grouping is not None
    images, splits = dataset.images, _as_it_lies(dataset)
    is_leaked, is_shared = leaked(grouping.groups, splits), sizes_of(grouping.groups) > 1
    scores = leakage.scores(dataset, grouping) if is_shared.any() else None
    gate, conflicts = leakage.gate(dataset, grouping, splits, scores), _conflicts(images, grouping.copies)
    blocks: list[Block] = [_overview(grouping, splits, scores), _duplicates(images, grouping, splits)]
    problems = [_leak(grouping, splits, gate)] if is_leaked.any() else []
    if dataset.illustrated and is_shared.any():
        blocks.append(_pairs(images, grouping, splits))
    if conflicts:
        blocks += _conflict_blocks(images, conflicts, dataset.illustrated)
        text = f"Identical copies of {counted(len(conflicts), 'image')} have different labels."
        problems.append(Problem(0.5, CONFLICT, text, "Keep one label for each (show --table conflicts)."))
    if grouping.one_source:
        names = a_few([images.classes[label] for label in grouping.one_source])
        text = f"Some classes look like shots of one source each, so their scores say nothing of new sources: {names}."
        is_most = np.isin(images.labels, grouping.one_source).mean() >= 0.5
        action = "Add other sources, or name the real ones with --group-by or --group-regex."
        problems.append(Problem(0.85 if is_most else 0.5, ONE_SOURCE, text, action))
        if is_most and gate.passed:
            detail = "classes that look like one source each lie on both sides of the split"
            gate = GateResult(LEAK, False, None, gate.limit, detail)

    summary = [_kept_together(grouping, scores)] if scores and not is_leaked.any() else []
    unchecked = []
    if grouping.nearest is None:
        unchecked.append("Near-duplicates: the images are too few or too small to compare.")
        if gate.passed and len(images) > 1:
            why = "the images are too few or too small to compare for near-duplicates"
            gate = GateResult(LEAK, None, None, gate.limit, why, "drop the gate")
    elif not is_leaked.any() and not grouping.one_source:
        summary.append(f"No leak found. Checked: {', '.join(grouping.checked)}.")
    if grouping.nearest is not None and sizes_of(grouping.named).max() == 1:
        unchecked.append("Photos of one subject that look unalike: nothing names their source (see --group-by).")
    is_source = np.isin(grouping.groups, grouping.groups[is_leaked]) & (splits != UNUSED)
    issues = dict.fromkeys(np.flatnonzero(is_source).tolist(), "leaks")
    issues |= dict.fromkeys(np.flatnonzero(is_leaked).tolist(), "leaked")
    issues |= {row: "conflicting-label" for rows in conflicts for row in rows.tolist()}
    notes = [Note("warning", problem.code, problem.text) for problem in problems]
    notes += [Note("info", "groups", f"Images were grouped by {grouping.evidence}.")] if scores else []
    return Findings(
        Section("Sources", blocks), summary, notes, problems=problems, unchecked=unchecked, gates=[gate], issues=issues
    )


def saved_splits(dataset: Dataset) -> Array:
    """The split to hand over: test stays whole, whatever leaks into it is unused, and there are validation images."""
    given, groups = dataset.given_splits, dataset.images.groups
    has_test = given is not None and (given == TEST).any() and (given == TRAIN).any()
    splits = np.array(given if has_test else dataset.splits)
    if groups is not None:
        splits[(splits < TEST) & np.isin(groups, groups[splits == TEST])] = UNUSED
        is_train = splits == TRAIN
        offends = is_train & np.isin(groups, groups[splits == VALIDATION])
        if 2 * offends.sum() < is_train.sum():
            splits[offends] = UNUSED
        else:  # drawing validation again costs no images
            splits[splits == VALIDATION] = TRAIN
    if len(np.unique(dataset.images.labels[splits == TRAIN])) < 2:
        raise InputError(
            "nearly every training image shares a source with the source's test images, so none would be left",
            "save a new split with --split 60/20/20",
        )
    if not (splits == VALIDATION).any():
        repaired = replace(dataset, images=replace(dataset.images, splits=splits.copy()))
        splits[repaired.split.choosing[0][1]] = VALIDATION
    return splits


def _as_it_lies(dataset: Dataset) -> Array:
    """The user trains on the source's own split, even where it was set aside for scoring."""
    given = dataset.given_splits
    return given if given is not None and len(np.unique(given[given <= TEST])) > 1 else dataset.splits


def _overview(grouping: Grouping, splits: Array, scores: Scores | None) -> Table:
    sizes, is_leaked = np.bincount(grouping.groups), leaked(grouping.groups, splits)
    counts: Row = {"groups": int((sizes > 1).sum()), "images": int(sizes[sizes > 1].sum()), "largest": int(sizes.max())}
    counts |= {f"leaked_{SPLIT_NAMES[split]}": int(is_leaked[splits == split].sum()) for split in (VALIDATION, TEST)}
    row: Row = {**counts, "exact_copies": int((sizes_of(grouping.copies) > 1).sum())}
    row["evidence"] = grouping.evidence or "none"
    row |= {"score_ungrouped": scores and scores.ungrouped, "score_grouped": scores and scores.grouped}
    caption = ""
    if scores:
        caption = (
            f"Grouped by {grouping.evidence}. A quick cross-validated probe scores {scores.ungrouped:.3f} without "
            f"the groups and {scores.grouped:.3f} with them. --group-by overrules them."
        )
    return Table("groups", "Images that share a source", [row], caption, brief=[counts], detail=scores is None)


def _duplicates(images: ImageSet, grouping: Grouping, splits: Array) -> Table:
    """Groups that leak come first."""
    groups, is_leaked = grouping.groups, leaked(grouping.groups, splits)
    order = np.lexsort((splits, groups, ~np.isin(groups, groups[is_leaked])))
    order = order[sizes_of(groups)[order] > 1]
    names = ("id", "group", "split", "leaked", "match")
    columns = images.ids, groups, np.array(SPLIT_NAMES)[splits], is_leaked, _matches(grouping, splits)
    cells = zip(*(column[order].tolist() for column in columns), strict=True)
    rows: list[Row] = [dict(zip(names, values, strict=True)) for values in cells]
    caption = "A match is exact (identical pixels), named (by a column, path or EXIF tag) or likely (by likeness)."
    return Table("duplicates", "Images of each source", rows, caption, columns=names, detail=True, problem=LEAK)


def _matches(grouping: Grouping, splits: Array) -> Array:
    """The surest tie of each image to its group; for a leaked image, to an earlier split."""
    is_leaked = leaked(grouping.groups, splits)
    ties = [np.where(is_leaked, leaked(by, splits), sizes_of(by) > 1) for by in (grouping.copies, grouping.named)]
    return np.select(ties, ["exact", "named"], "likely")


def _leak(grouping: Grouping, splits: Array, gate: GateResult) -> Problem:
    is_leaked = leaked(grouping.groups, splits)
    copies = int((is_leaked & leaked(grouping.copies, splits)).sum())
    leaking = [split for split in (VALIDATION, TEST) if is_leaked[splits == split].any()]
    count, held = int(is_leaked.sum()), int(np.isin(splits, leaking).sum())
    which = " and ".join(SPLIT_NAMES[split] for split in leaking)
    earlier = "train or validation" if leaking[-1] == TEST and (splits == VALIDATION).any() else "train"
    share = "likely share" if (_matches(grouping, splits)[is_leaked] == "likely").any() else "share"
    text = f"{count:,} of {held:,} {which} images ({count / held:.1%}) {share} a source with {earlier}"
    text += f" ({copies:,} as exact copies)." if copies else "."
    action = "Check show --table duplicates; --save-split FILE.csv writes a split without the leak."
    return Problem(0.25 if gate.passed else 0.95, LEAK, text, action)


def _kept_together(grouping: Grouping, scores: Scores) -> str:
    sizes, points = np.bincount(grouping.groups), 100 * (scores.ungrouped - scores.grouped)
    found = f"{counted(int(sizes[sizes > 1].sum()), 'image')} form {counted(int((sizes > 1).sum()), 'group')}"
    # Two sets of folds differ by about a point with no groups at all.
    effect = f" Ignoring them would add {points:.0f} points to a score." if points >= 2 else ""
    return f"{found}, by {grouping.evidence}.{effect}"


def _pairs(images: ImageSet, grouping: Grouping, splits: Array) -> Gallery:
    """Leaked pairs where there are any, from the surest to the least sure; else pairs that were kept together."""
    groups, is_leaked, matches = grouping.groups, leaked(grouping.groups, splits), _matches(grouping, splits)
    rows = np.flatnonzero(is_leaked if is_leaked.any() else sizes_of(groups) > 1)
    rows = rows[np.argsort(images.digests[rows], kind="stable")]
    rows = rows[np.unique(groups[rows], return_index=True)[1]]
    rows = rows[np.lexsort((images.digests[rows], matches[rows] == "likely", matches[rows] != "exact"))]
    strips, most = [], _SHOWN_PAIRS if is_leaked.any() else _SHOWN_PAIRS // 2
    for row in rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)].tolist():
        mates = np.flatnonzero((groups == groups[row]) & (splits < splits[row] if is_leaked[row] else True))
        pair = _closest_mate(grouping, row, mates[mates != row]), row
        labels = [f"{SPLIT_NAMES[splits[each]]}\n{images.ids[each]}" for each in pair]
        strips.append((_MATCH_WORDS[matches[row]], thumbnails(images, pair, labels, side=_PICTURE_SIDE)))
    if is_leaked.any():
        return Gallery("Leaked pairs", strips, "A sample, from the surest to the least sure.", problem=LEAK)
    return Gallery("Pairs from one source, kept on one side", strips)


def _closest_mate(grouping: Grouping, row: int, mates: Indices) -> int:
    ranks = [by[mates] != by[row] for by in (grouping.named, grouping.copies)]
    if grouping.nearest is not None:
        ranks.insert(0, (grouping.nearest[row] != mates) & (grouping.nearest[mates] != row))
    return int(mates[np.lexsort(ranks)[0]])


def _conflicts(images: ImageSet, copies: Indices) -> list[Indices]:
    """The rows of each picture that has several labels."""
    rows = np.flatnonzero(sizes_of(divided(copies, images.labels)) < sizes_of(copies))
    rows = rows[np.argsort(copies[rows], kind="stable")]
    return sorted(np.split(rows, np.flatnonzero(np.diff(copies[rows])) + 1), key=min) if len(rows) else []


def _conflict_blocks(images: ImageSet, conflicts: list[Indices], illustrated: bool) -> list[Block]:
    classes = np.array(images.classes)
    listed: list[Row] = [
        {"ids": a_few(images.ids[rows].tolist()), "classes": a_few(classes[np.unique(images.labels[rows])].tolist())}
        for rows in conflicts
    ]
    blocks: list[Block] = [Table("conflicts", "Conflicting labels", listed, problem=CONFLICT)]
    if illustrated:
        strips = []
        for rows in conflicts[:_SHOWN_PAIRS]:
            pair = rows[np.unique(images.labels[rows], return_index=True)[1][:2]]
            labels = [f"{classes[images.labels[row]]}\n{images.ids[row]}" for row in pair]
            strips.append(("", thumbnails(images, pair, labels, side=_PICTURE_SIDE)))
        blocks.append(Gallery("Identical images with different labels", strips, problem=CONFLICT))
    return blocks
