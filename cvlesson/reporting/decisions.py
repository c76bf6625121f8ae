"""What a person's decisions changed, and whether the classifier got better for them."""

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.render.blocks import Table
from cvlesson.reporting import wording
from cvlesson.reporting.wording import Part, filled
from cvlesson.selection.sweep import Choice
from cvlesson.utils.arrays import TEST, UNUSED, Row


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
    if choice and (is_changed | is_dropped).any():
        before, after = choice.without_decisions(dataset), choice.headline[0]
        row |= {"before": before.comparable.score, "after": after.comparable.score}
        row |= wording.judged([stats.difference([after], [before])])[0]
        change = wording.change_in_words(row, "one trained without them")
        points.append(f"On the same test images and labels, the classifier with your decisions: {change}.")
        if row["dropped_from_test"]:
            points.append("Both leave out the {dropped_from_test:image} dropped from test, so that is no gain.")
    table = Table("decisions", "What the decisions changed", [row], formats=wording.SIGNED, detail=True)
    return Part("decisions", [table], [filled(point, row) for point in points])
