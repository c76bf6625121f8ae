"""Every check, with the words for what it finds. A check's sentences are filled from its finding's values."""

from collections.abc import Callable, Mapping, Sequence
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


class Check(NamedTuple):
    """An entry of `CHECKS`, where its key is the code of its finding."""

    run: Callable[[Examination], Finding] | None  # None where a study makes the finding
    found: Words  # empty where the review queue speaks for it
    action: Words
    clear: Words = ""
    gaps: Mapping[str, str] = {}  # what each code says under "Not checked"
    tables: Sequence[Table] = ()  # the form of each that its finding has rows for
    pictures: Callable[[Finding], list[Gallery]] | None = evidence.flagged  # None where the page's review shows them
    gate: str = ""  # its name for --fail-on
    is_of_split: bool = False  # it runs with every command, and warns


def _leak_found(finding: Finding) -> str:
    values, images = finding.values, finding.images
    assert images is not None and images.splits is not None
    count, which = int(values["is_leaked"].sum()), " and ".join(SPLIT_NAMES[part] for part in values["leaking"])
    earlier = "train or validation" if values["leaking"][-1] == TEST and VALIDATION in images.splits else "train"
    share = "likely share" if "likely" in values["matches"][values["is_leaked"]] else "share"
    text = (
        f"{count:,} of {values['held']:,} {which} images ({count / values['held']:.1%}) {share} a source with {earlier}"
    )
    return text + (f" ({values['copies']:,} as exact copies)." if values["copies"] else ".")


def _no_leak(finding: Finding) -> str:
    values, grouping = finding.values, finding.values["grouping"]
    text = "" if grouping.one_source else f"No leak found. Checked: {', '.join(grouping.checked)}."
    if not values["groups"]:
        return text
    points = 100 * (values["score_ungrouped"] - values["score_grouped"])
    # Two sets of folds differ by about a point with no groups at all.
    effect = f" Ignoring them would add {points:.0f} points to a score." if points >= 2 else ""
    return f"{filled('{images:image} form {groups:group}, by {evidence}.', values)}{effect} {text}".strip()


def _shortcut_found(finding: Finding) -> str:
    worst, *others = (each for each in finding.values["found"] if each.verdict == "shortcut")
    name, also = finding.tables["shortcuts"][0]["class"], a_few([each.feature for each in others], 2)
    text = (
        f"The {worst.feature} gives away class {name}: alone it scores {worst.score:.0%} (chance {worst.chance:.0%})."
    )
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
    return (
        f"Flagged for review: {counted(finding.values['flagged'], 'image')} ({issues}). {_fault_count(finding)}".strip()
    )


def _fault_count(finding: Finding) -> str:
    values = finding.values
    if not values["high"]:
        return ""
    text = filled("Expect {low:,} to {high:fault} in all.", values)
    if values["high"] > 3 * values["low"] + 10:
        text += " The classifier is too weak to tell most of them from hard images."
    if values["test_cost"] >= 0.005:
        text += f" With right test labels, the score could be about {100 * values['test_cost']:.1f} points higher."
    return text


def _table(name: str, title: str, columns: str, caption: str = "", **more: Any) -> Table:
    return Table(name, title, (), caption, dict.fromkeys(columns.split(), ".2f"), columns=columns.split(), **more)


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
        "The split that --save or --save-split writes is without the leak.",
        _no_leak,
        {
            "ungrouped": "Leaks and copies: --group-by none looks for neither.",
            "small": "Near-duplicates: the images are too few or too small to compare.",
            "unnamed": "Photos of one subject that look unalike: nothing names their source (see --group-by).",
        },
        [
            _table(
                "duplicates",
                "Images of each source",
                "id group split leaked match",
                "A match is exact (the same pixels), named (by a column, path or EXIF) or likely (by likeness).",
                detail=True,
            ),
            _table(
                "groups",
                "Images that share a source",
                "",
                "The scores are a quick classifier's, without the groups and with them.",
                detail=True,
            ),
        ],
        pictures=None,
        gate="leak",
        is_of_split=True,
    ),
    "conflict": Check(
        conflicts,
        "Identical copies of {count:image} have different labels.",
        "Keep one label for each.",
        tables=[_table("conflicts", "Conflicting labels", "ids classes")],
        is_of_split=True,
    ),
    "one-source": Check(
        one_source_classes,
        "Some classes look like shots of one source each, so their scores say nothing of new sources: {classes}.",
        "Add other sources, or name the real ones with --group-by or --group-regex.",
        gate="leak",
        is_of_split=True,
    ),
    "recipe-leak": Check(
        None,
        "The recipe was fitted on some of the test images, so its scores are not those of new ones.",
        "Use the seed and split that made it, or fit it anew.",
        gate="leak",
        is_of_split=True,
    ),
    "trained-on": Check(
        None,
        "The classifier saw {count:image} of this batch in training, so its predictions there say nothing of new ones.",
        "Leave them out.",
        gate="leak",
        is_of_split=True,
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
        [
            _table(
                "shortcuts",
                "What else tells the class",
                "feature score chance verdict class strength",
                "Score is the balanced accuracy from that feature alone. Strength, 0 to 1, is how well it picks out "
                f"the class that it gives away most; from {SHORTCUT_STRENGTH} it is a shortcut. A border with no "
                "more to tell than the subject is context.",
            )
        ],
        pictures=evidence.shortcut_examples,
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
            "drawn": "A shift between train and test: that takes a test set of the data's own.",
        },
        [
            _table(
                "shift",
                "What tells held-out images from training images",
                "feature auc verdict",
                f"AUC is 0.5 where the two cannot be told apart; from {SHIFT_AUC} it is a shift.",
                headers={"auc": "AUC"},
            )
        ],
        pictures=evidence.shifted_examples,
    ),
    "review": Check(
        review,
        _faults_found,
        "Keep, relabel or drop them on the page that report --out report.html writes.",
        lambda finding: f"No image is flagged for review. {_fault_count(finding)}".strip(),
        tables=[
            _table(
                "review",
                "Images to review",
                "id label reason suggested confidence",
                "Likeliest fault first. Confidence is the probability that the image needs another label or should go.",
            ),
            _table("faults", "How many faults to expect", "flagged queued expected low high test_cost", detail=True),
        ],
        gate="unreviewed",
    ),
    "quality": Check(
        quality,
        "",
        "",
        lambda finding: (
            f"No image stands out as {'' if 'blur' in finding.gaps else 'blurred, '}dark, washed out, tiny or blank."
        ),
        {
            "few": f"Bad images were not looked for: it takes {LEAST_IMAGES} to know what is usual.",
            "off-topic": "Off-topic images were not looked for: that takes a network (--model).",
            "blur": f"Blur was not measured: that takes images of {LEAST_BLUR_SIDE} pixels a side.",
        },
        [
            _table(
                "quality",
                "Bad images",
                "id issue value measure",
                "Each is far from the rest of this data set. Shadows, highlights and contrast run from 0 to 1.",
            )
        ],
        pictures=None,
    ),
    "mislabelled": Check(
        mislabels,
        "",
        "",
        "No label stands out as wrong, to a classifier that scores {probe_score:.0%}.",
        {
            "few": f"Labels were not checked: that takes two classes with {LEAST_SOURCES} unrelated images each.",
            "weak": "Labels were not checked: the classifier is too weak, at {probe_score:.0%} balanced accuracy.",
            "classes": "The labels of {unjudged:2} were not checked: there are too few images to learn them from.",
        },
        [
            _table(
                "mislabelled",
                "Likely wrong labels",
                "id label suggested confidence",
                "Confidence is the probability that the label is wrong.",
            ),
            _table(
                "label_noise", "How many labels are wrong", "judged flagged expected_wrong probe_score", detail=True
            ),
        ],
        pictures=None,
    ),
    "overlap": Check(
        overlaps,
        "The classifier cannot tell {pairs:2}.",
        "If people cannot either, merge the classes or define them more sharply.",
        gaps={"pixels": "Mix-ups of some classes were not checked: pixel features cannot tell {pairs:2}."},
        tables=[
            _table(
                "overlaps",
                "Classes that overlap",
                "class other confused",
                "Between the two alone, a guess confuses 0.5.",
            )
        ],
    ),
    "break": Check(
        None,
        lambda finding: (
            f"These transforms teach wrong labels: {'; '.join(map(break_in_words, finding.values['faults']))}."
        ),
        "Drop them, or correct the labels with :relabel.",
        lambda finding: (
            "No transform was seen to break a label"
            + (filled(", but copies of {suspect} are suspect.", finding.values) if finding.values["suspect"] else ".")
        ),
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
    check, is_found = CHECKS[finding.code], finding.status == "found"
    forms, blocks = {table.name: table for table in check.tables}, list[Block]()
    if illustrated and is_found and finding.images and check.pictures:
        blocks += [gallery._replace(problem=finding.code) for gallery in check.pictures(finding)]
    for name, rows in finding.tables.items():
        form = forms[name]
        is_detail = form.detail or in_passing or not (is_found and check.found)
        blocks.append(form._replace(rows=rows, detail=is_detail, problem=finding.code))
    unchecked = [said(check.gaps[gap], finding) for gap in finding.gaps]
    if not (is_found and check.found):
        return Part("checks", blocks, [said(check.clear, finding)] if finding.status == "clear" else [], (), unchecked)
    problem = Problem(finding.severity, finding.code, said(check.found, finding), said(check.action, finding))
    return Part(
        "checks", blocks, [problem], [Note("warning", finding.code, problem.text)] * check.is_of_split, unchecked
    )
