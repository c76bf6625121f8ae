"""What differs between the classes, or between train and test, and should not."""

from functools import partial

import numpy as np

from cvlesson.checks.shift import CLASS_SHARES, SHIFT_AUC, find_shifts
from cvlesson.checks.shortcuts import SHORTCUT_STRENGTH, Shortcut, find_shortcuts, seen_part
from cvlesson.core.data import SPLIT_NAMES, TEST, TRAIN, VALIDATION
from cvlesson.core.errors import a_few
from cvlesson.core.results import Block, GateResult, Problem, Row, Section, Table
from cvlesson.studies.dataset import Findings
from cvlesson.studies.examination import Examination

_SHORTCUT_CAPTION = (
    "Score is the balanced accuracy from that feature alone. Strength, from 0 to 1, is how well it picks out the class "
    f"that it gives away most; from {SHORTCUT_STRENGTH} it is a shortcut. A border that tells no more than the pixels "
    "inside it is context."
)


def shortcuts(data: Examination) -> Findings:
    names = data.images.classes
    several = len(np.unique(data.images.labels)) > 1
    found = find_shortcuts(data.images, data.measured, data.dataset.seed) if several else []
    strong = [shortcut for shortcut in found if shortcut.verdict == "shortcut"]
    rows: list[Row] = [
        {
            "feature": shortcut.feature,
            "score": shortcut.score,
            "chance": shortcut.chance,
            "verdict": shortcut.verdict,
            "class": None if shortcut.verdict in ("none", "cannot tell") else names[shortcut.label],
            "strength": shortcut.strength,
        }
        for shortcut in found
    ]
    table = Table(
        "shortcuts",
        "What else tells the class",
        rows,
        _SHORTCUT_CAPTION,
        formats=dict.fromkeys(("score", "chance", "strength"), ".2f"),
        columns=("feature", "score", "chance", "verdict", "class", "strength"),
        detail=not strong,
        problem="shortcut" if strong else "",
    )
    if strong:
        return _shortcut_found(data, table, strong)
    section = Section("Shortcuts", [table])
    if not found or any(shortcut.verdict == "cannot tell" for shortcut in found):
        why = "too few unrelated images in each class"
        gate = GateResult("shortcut", None, None, SHORTCUT_STRENGTH, why, "add images, or leave this gate out")
        return Findings(section, unchecked=[f"Shortcuts were not checked: {why}."], gates=[gate])
    untested = [names[label] for label in max((shortcut.untested for shortcut in found), key=len)]
    strength = max((shortcut.strength for shortcut in found if shortcut.verdict == "weak"), default=0.0)
    detail = f"none in {a_few([shortcut.feature for shortcut in found], 8)}"
    if untested:
        detail += f"; too few images to test {a_few(untested)}"
    unchecked = f"Shortcuts to {a_few(untested, 2)} were not checked: too few unrelated images."
    return Findings(
        section,
        [] if untested else [_none_strong(found)],
        unchecked=[unchecked] if untested else [],
        gates=[GateResult("shortcut", True, strength, SHORTCUT_STRENGTH, detail)],
    )


def _none_strong(found: list[Shortcut]) -> str:
    """The weaker verdicts pass the gate, but are no all-clear."""
    hints = [
        f"{'the background' if each.verdict == 'context' else each.feature} ({each.score:.0%})"
        for each in found
        if each.verdict in ("context", "weak")
    ]
    if not hints:
        return "No shortcut: size, format, borders and the like do not give the class away."
    return f"No strong shortcut. These alone beat chance ({found[0].chance:.0%}): {a_few(hints, 2)}."


def _shortcut_found(data: Examination, table: Table, strong: list[Shortcut]) -> Findings:
    worst = strong[0]
    name = data.images.classes[worst.label]
    detail = f"{worst.feature} gives away class {name}: alone it scores {worst.score:.0%} (chance {worst.chance:.0%})"
    if len(strong) > 1:
        detail += f". See also {a_few([shortcut.feature for shortcut in strong[1:]], 2)}"
    if worst.kind == "backdrop":
        action = "Photograph every class on the same backdrops."
    elif worst.kind in ("border", "mark"):
        action = "Crop away frames, padding and stamps, or give every class the same."
    elif worst.kind == "column":
        action = "Collect every class under each of its values. If it only restates the label, delete it."
    else:
        action = "Collect every class the same way, or convert all the images alike."
    own = [(row, value) for row, value in worst.examples if data.images.labels[row] == worst.label]
    others = [example for example in worst.examples if example not in own]
    gallery = data.gallery(
        "shortcut", f"Shortcut: {worst.feature}", [(name, own), ("other classes", others)], partial(seen_part, worst)
    )
    # A model never sees a column, which only warns that the classes were collected differently.
    visible = any(shortcut.kind != "column" for shortcut in strong)
    return Findings(
        Section("Shortcuts", [table, *gallery]),
        problems=[Problem(0.85 if visible else 0.5, "shortcut", f"The {detail}.", action)],
        gates=[GateResult("shortcut", False, worst.strength, SHORTCUT_STRENGTH, f"the {detail}")],
    )


def shift(data: Examination) -> list[Findings]:
    """Against the source's own test set, or else its validation set. Nothing where it has neither."""
    given = data.given_splits
    split = TEST if (given == TEST).any() else VALIDATION
    if not (given == split).any() or not (given == TRAIN).any():
        return []
    side = SPLIT_NAMES[split]
    found = find_shifts(data.images, given == TRAIN, given == split, data.measured, data.features, data.dataset.seed)
    shifted = [one for one in found if one.verdict == "shift"]
    table = Table(
        "shift",
        f"What tells {side} images from training images",
        [{"feature": one.feature, "auc": one.auc, "verdict": one.verdict} for one in found],
        f"AUC is 0.5 where the two cannot be told apart; from {SHIFT_AUC} it is a shift.",
        formats={"auc": ".2f"},
        headers={"auc": "AUC"},
        detail=not shifted,
        problem="shift" if shifted else "",
    )
    blocks: list[Block] = [table]
    if not shifted:
        if any(one.verdict == "cannot tell" for one in found):
            unchecked = f"A shift between train and {side} was not checked: too few unrelated images."
            return [Findings(Section("Shift", blocks), unchecked=[unchecked])]
        return [Findings(Section("Shift", blocks), [f"No shift was found between train and {side}."])]
    worst = shifted[0]
    features = a_few([one.feature for one in shifted])
    text = f"A classifier tells {side} images from training images (AUC {worst.auc:.2f}), by {features}."
    action = f"If the {side} images are like those in use, add such images to train. If not, split again."
    if [one.feature for one in shifted] == [CLASS_SHARES]:
        action = "Compare scores with --metric balanced, which class shares do not move."
    strips = [("train", [(row, "") for row in worst.training]), (side, [(row, "") for row in worst.held_out])]
    blocks += data.gallery("shift", f"Shift between train and {side}", strips)
    return [Findings(Section("Shift", blocks), problems=[Problem(0.55, "shift", text, action)])]
