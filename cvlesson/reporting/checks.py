"""Every check, with the words for what it finds. A check's sentences are filled from its finding's values."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cvlesson.checks.finding import Examination, Finding
from cvlesson.checks.leaks import conflicts, leaks, one_source_classes
from cvlesson.checks.measurements import LEAST_BLUR_SIDE
from cvlesson.checks.mislabels import LEAST_SOURCES, mislabels, overlaps
from cvlesson.checks.quality import LEAST_IMAGES, quality
from cvlesson.checks.review import review
from cvlesson.checks.shift import SHIFT_AUC, shift
from cvlesson.checks.shortcuts import SHORTCUT_STRENGTH, shortcuts
from cvlesson.evaluation.dataset import Dataset
from cvlesson.render.blocks import Block, Gallery, Problem, Table
from cvlesson.reporting import evidence
from cvlesson.reporting.augmentation import break_in_words
from cvlesson.reporting.wording import Part, filled
from cvlesson.utils.arrays import SPLIT_NAMES, TEST, VALIDATION
from cvlesson.utils.errors import Note, a_few, counted

Words = str | Callable[[Finding], str]
_FOLD_NOISE = 2  # points; two sets of folds differ by about one with no groups at all


class Check(NamedTuple):
    """An entry of `CHECKS`, where its key is the code of its finding."""

    run: Callable[[Examination], Finding] | None  # None where a study makes the finding
    found: Words = ""  # empty where the review queue speaks for it
    action: Words = ""
    clear: Words = ""
    gaps: Mapping[str, str] = {}  # what each code says under "Not checked"
    pictures: Callable[[Finding], list[Gallery]] | None = evidence.flagged  # None where the page's review shows them
    gate: str = ""  # its name for --fail-on
    is_of_split: bool = False  # it runs with every command, and warns


def _leak_check(found: str, action: str, run: Callable[[Examination], Finding] | None = None) -> Check:
    return Check(run, found, action, gate="leak", is_of_split=True)


def _leak_found(finding: Finding) -> str:
    values, images = finding.values, finding.images
    assert images is not None and images.splits is not None
    count, which = int(values["is_leaked"].sum()), " and ".join(SPLIT_NAMES[part] for part in values["leaking"])
    earlier = "train or validation" if values["leaking"][-1] == TEST and VALIDATION in images.splits else "train"
    share = "likely share" if "likely" in values["matches"][values["is_leaked"]] else "share"
    leaked = f"{count:,} of {values['held']:,} {which} images ({count / values['held']:.1%})"
    copies = f" ({values['copies']:,} as exact copies)" if values["copies"] else ""
    return f"{leaked} {share} a source with {earlier}{copies}."


def _no_leak(finding: Finding) -> str:
    values, grouping = finding.values, finding.values["grouping"]
    text = "" if grouping.one_source else f"No leak found (by {', '.join(grouping.checked)})."
    if values["groups"]:
        text += filled(" {images:image} share a source with another, in {groups:group}.", values)
        if (points := 100 * (values["score_ungrouped"] - values["score_grouped"])) >= _FOLD_NOISE:
            text += f" A split that ignored the groups would score {points:.0f} points too high."
    return text.strip()


def _shortcut_found(finding: Finding) -> str:
    worst, *others = (each for each in finding.values["found"] if each.verdict == "shortcut")
    name, also = finding.tables["shortcuts"][0]["class"], a_few([each.feature for each in others], 2)
    score = f"{worst.score:.0%} (chance {worst.chance:.0%})"
    text = f"The {worst.feature} gives away class {name}: alone it scores {score}."
    return f"{text} See also {also}." if others else text


def _no_shortcut(finding: Finding) -> str:
    """The weaker verdicts pass the gate, but are no all-clear."""
    found = finding.values["found"]
    hints = [f"{each.feature} ({each.score:.0%})" for each in found if each.verdict in ("context", "weak")]
    if hints:
        return f"No strong shortcut. These alone beat chance ({found[0].chance:.0%}): {a_few(hints, 2)}."
    return "No shortcut: size, format, borders and the like do not give the class away."


def _faults_found(finding: Finding) -> str:
    issues = ", ".join(f"{count:,} {issue}" for issue, count in finding.values["issues"].most_common())
    flagged = counted(finding.values["flagged"], "image")
    return f"Flagged for review: {flagged} ({issues}).{_fault_count(finding.values)}"


def _fault_count(values: Mapping[str, Any]) -> str:
    if not values["high"]:
        return ""
    count = f"{values['low']:,} to {values['high']:,}" if 0 < values["low"] < values["high"] else "up to {high:,}"
    text = filled(f" Expect {count} in all to be mislabelled or bad.", values)
    if values["is_weak"] or values["high"] > 3 * values["low"] + 10:
        text += " There may be fewer: the classifier is too weak to tell faults from hard images."
    if values["test_cost"] >= 0.01:
        text += f" Wrong test labels may lower the score by {100 * values['test_cost']:.1f} points."
    return text


def _breaks_found(finding: Finding) -> str:
    return f"These transforms teach wrong labels: {'; '.join(map(break_in_words, finding.values['faults']))}."


def _no_break(finding: Finding) -> str:
    doubt = ", but copies of {suspect} are suspect" if finding.values["suspect"] else ""
    return filled(f"No transform was seen to break a label{doubt}.", finding.values)


def _no_bad_image(finding: Finding) -> str:
    return f"No image stands out as {'' if 'blur' in finding.gaps else 'blurred, '}dark, washed out, tiny or blank."


# The title and columns of each table that a finding may hold.
FINDING_TABLES = {
    "duplicates": ("Images of each source", "id group split leaked match"),
    "groups": ("Images that share a source", ""),
    "conflicts": ("Conflicting labels", "ids classes"),
    "shortcuts": ("What else tells the class", "feature score chance verdict class strength"),
    "shift": ("What tells held-out images from training images", "feature auc verdict"),
    "review": ("Images to review", "id label reason suggested confidence"),
    "faults": ("How many are mislabelled or bad", "flagged queued expected low high test_cost"),
    "quality": ("Bad images", "id issue value measure"),
    "mislabelled": ("Likely wrong labels", "id label suggested confidence"),
    "label_noise": ("How many labels are wrong", "judged flagged expected_wrong probe_score"),
    "overlaps": ("Classes that overlap", "class other confused"),
}
_CAPTIONS = {
    "duplicates": "A match is exact (the same pixels), named (by a column, path or EXIF) or likely (by likeness).",
    "groups": "The scores are a quick classifier's, on a split that ignores the groups and on one that keeps them.",
    "shortcuts": "Score is the balanced accuracy from that feature alone. Strength, 0 to 1, is how well it picks out "
    f"one class; from {SHORTCUT_STRENGTH} it is a shortcut. Context is a border that tells no more than the subject.",
    "shift": f"AUC is 0.5 where the two cannot be told apart; from {SHIFT_AUC} it is a shift.",
    "review": "Confidence is the probability that the image needs another label or should go.",
    "quality": "Each is far from the rest of this data set. Shadows, highlights and contrast run from 0 to 1.",
    "mislabelled": "Confidence is the probability that the label is wrong.",
    "overlaps": "Confused is the share of the two classes' images that is taken for the other. Guessing gives 0.5.",
}


_SHORTCUT_ACTIONS = {
    "file": "Collect every class the same way, or convert all the images alike.",
    "column": "Collect every class under each of its values. If it only restates the label, delete it.",
    "backdrop": "Photograph every class on the same backdrops.",
    **dict.fromkeys(("border", "mark"), "Crop away frames, padding and stamps, or give every class the same."),
}

CHECKS = {
    "leak": Check(
        leaks,
        _leak_found,
        "--save and --save-split write a split without the leak.",
        _no_leak,
        {
            "ungrouped": "Leaks and copies: --group-by none looks for neither.",
            "small": "Near-duplicates: the images are too few or too small to compare.",
            "unnamed": "Leaks between photos of one subject that look different: name the subjects with --group-by.",
        },
        pictures=None,
        gate="leak",
        is_of_split=True,
    ),
    "conflict": Check(
        conflicts, "Identical copies of {count:image} have different labels.", "Keep one label each.", is_of_split=True
    ),
    "one-source": _leak_check(
        "Some classes look like shots of one source each, so their scores say nothing of new sources: {classes}.",
        "Add other sources, or name the real ones with --group-by or --group-regex.",
        one_source_classes,
    ),
    "recipe-leak": _leak_check(
        "The recipe was fitted on some of the test images, so its scores are not those of new ones.",
        "Use the seed and split that made it, or fit it anew.",
    ),
    "trained-on": _leak_check(
        "The classifier was trained on {count:image} of this batch.", "To judge it, use only new images."
    ),
    "shortcut": Check(
        shortcuts,
        _shortcut_found,
        lambda finding: _SHORTCUT_ACTIONS[finding.values["found"][0].kind],
        _no_shortcut,
        {
            "few": "Shortcuts were not checked: too few unrelated images in each class.",
            "classes": "Shortcuts to {untested:2} were not checked: too few unrelated images.",
        },
        evidence.shortcut_examples,
        gate="shortcut",
    ),
    "shift": Check(
        shift,
        "A classifier tells {side} images from training images (AUC {worst.auc:.2f}), by {features}.",
        lambda finding: (
            "Compare scores with --metric balanced, which class shares do not move."
            if finding.values["is_of_classes"]
            else "If the held-out images are like those in use, add such images to train. If not, split again."
        ),
        "No shift was found between train and {side}.",
        {
            "few": "A shift between train and {side} was not checked: too few unrelated images.",
            "drawn": "A shift between train and test: the data came with no test set of its own.",
        },
        evidence.shifted_examples,
    ),
    "review": Check(
        review,
        _faults_found,
        "Open the report's page (--out) to keep, relabel or drop these and the less likely ones.",
        lambda finding: f"No image is flagged for review.{_fault_count(finding.values)}",
        gate="unreviewed",
    ),
    "quality": Check(
        quality,
        clear=_no_bad_image,
        gaps={
            "few": f"Bad images were not looked for: it takes {LEAST_IMAGES} to know what is usual.",
            "off-topic": "Off-topic images were not looked for: that takes a network (--model).",
            "blur": f"Blur was not measured: that takes images of {LEAST_BLUR_SIDE} pixels a side.",
        },
        pictures=None,
    ),
    "mislabelled": Check(
        mislabels,
        clear="No label stands out as wrong, to a classifier that scores {probe_score:.0%}.",
        gaps={
            "few": f"Labels were not checked: that takes two classes with {LEAST_SOURCES} unrelated images each.",
            "weak": "Labels were not checked: the classifier is too weak, at {probe_score:.0%} balanced accuracy.",
            "classes": "The labels of {unjudged:2} were not checked: there are too few images to learn them from.",
        },
        pictures=None,
    ),
    "overlap": Check(
        overlaps,
        "The classifier cannot tell {pairs:2}.",
        "If people cannot either, merge the classes or define them more sharply.",
        gaps={"pixels": "Mix-ups of some classes were not checked: pixel features cannot tell {pairs:2}."},
    ),
    "break": Check(
        None,
        _breaks_found,
        "Drop them, or correct the labels with :relabel.",
        _no_break,
        {"unjudged": "The audit cannot tell what {transform} does to {unjudged}: {reason}."},
        gate="break",
    ),
}


def examine(dataset: Dataset, wanted: Callable[[Check], bool]) -> list[Finding]:
    """Nothing is dropped or relabelled."""
    data = {with_unused: Examination(dataset, with_unused) for with_unused in (False, True)}
    return [
        data[check.is_of_split].shared(check.run)._replace(code=code, images=data[check.is_of_split].images)
        for code, check in CHECKS.items()
        if check.run and wanted(check)
    ]


def said(words: Words, finding: Finding) -> str:
    return filled(words, finding.values) if isinstance(words, str) else words(finding)


def part_of(finding: Finding, *, illustrated: bool, in_passing: bool) -> Part:
    """With `in_passing`, no overview of the data was asked for, so its tables wait for --details."""
    check, code, blocks = CHECKS[finding.code], finding.code, list[Block]()
    is_problem = finding.status == "found" and bool(check.found)
    if illustrated and is_problem and finding.images and check.pictures:
        blocks += [gallery._replace(problem=code) for gallery in check.pictures(finding)]
    for name, rows in finding.tables.items():
        title, header = FINDING_TABLES.get(name, (name.capitalize(), ""))
        is_detail = in_passing or not is_problem or name in ("duplicates", "groups", "faults")
        formats = dict.fromkeys(header.split(), ".2f")
        table = Table(name, title, rows, _CAPTIONS.get(name, ""), formats, columns=header.split())
        blocks.append(table._replace(detail=is_detail, problem=code))
    unchecked = [said(check.gaps[gap], finding) for gap in finding.gaps]
    if not is_problem:
        return Part("checks", blocks, [said(check.clear, finding)] if finding.status == "clear" else [], (), unchecked)
    problem = Problem(finding.severity, code, said(check.found, finding), said(check.action, finding))
    return Part("checks", blocks, [problem], [Note("warning", code, problem.text)] * check.is_of_split, unchecked)
