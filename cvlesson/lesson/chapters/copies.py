"""Chapter 4: which copies keep their labels, and what they add. Two slower experiments show what it only claims."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split
from cvlesson.data.splitting import Sizes
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import MAX_REPEATS, Dataset, run
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome
from cvlesson.lesson import glossary, presets
from cvlesson.lesson.facts import Cells, Chapter, Evidence, Facts, Suggestion
from cvlesson.ops.augmentation import NO_SETUP, Setup, copies_of
from cvlesson.render.blocks import Block, Table, Text
from cvlesson.reporting import wording
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION

QUESTION = (
    "Labelled images are scarce, so augmentation adds transformed copies of the training images, under their old "
    "labels. A label is broken when the block in the copy no longer has that shape. Which transforms are safe, and "
    "do they help?"
)
BREAK = Suggestion("See a label break", "show", {"index": 0, "try": "rot90"})
LEAK = Suggestion("See copies leak into test", "augment", {"experiment": "leak"})
SIZE = Suggestion("From 40 labels to 10,000", "augment", {"experiment": "size"})
PAGE = Suggestion("The page, with exercises", "report", {"out": "lesson.html"})
_WHY_IT_BREAKS = {
    "rot90": "a quarter turn swaps width and height, which is the label",
    "shift": "it pushes part of a block over the edge",
}
_TURNED = {"rot90": "rot90's wrong labels", "rot90:relabel": "those labels corrected (rot90:relabel)"}
_AGAINST_NONE = {1: "better than", 0: "the same as", -1: "worse than"}


def chapter(facts: Facts) -> Chapter:
    evidence: Evidence = {"broken": _broken(facts), "learner": [_learner(facts)], "slices": _slices(facts)}
    if facts.repeated or facts.question.setups:
        title = "Change from no copies, on the validation images"
        evidence["benefit"] = [facts.table("benefit", title=title, caption=glossary.INTERVAL)]
    chosen = facts.row("result", study="augment")["setup"]
    conclusion = (
        f"Use transforms that keep or correct labels. Validation{' most often' * facts.repeated} chose "
        f"{'no copies' if chosen == 'none' else chosen}, which need not be best on test. Always split first, then "
        "augment: a copy made earlier can land in test while its original is in training, a leak that flatters the "
        "score."
    )
    title = "4. Augmentation: which changed copies keep their label?"
    return Chapter(title, QUESTION, evidence, conclusion, [BREAK, LEAK, SIZE, PAGE])


def why_it_breaks(transform: str) -> str:
    return _WHY_IT_BREAKS.get(transform, "it changes which side of the block is longer")


def slice_scores(facts: Facts) -> dict[str, list[Any]]:
    """By setup."""
    return {row["setup"]: list(wording.without(row, "setup", "examples").values()) for row in facts.rows("slices")}


def _broken(facts: Facts) -> list[Block]:
    rows = facts.rows("broken")
    sentences = [
        f"{row['transform']} breaks {round(row['broken'], 2):,} of {row['of']:,}: {why_it_breaks(row['transform'])}."
        for row in rows
        if row["broken"]
    ]
    moral = (
        "No list of transforms suits every task: a turn would be harmless if the label were large or small, and a "
        "mirror, which is harmless here, would turn a b into a d."
    )
    brief = [row | {"effect": glossary.meaning("transform", row["transform"])} for row in rows]
    headers = {"broken": "labels broken", "effect": "what it does"}
    table = facts.table("broken", title="", brief=brief, headers=headers, caption=facts.averaged)
    return [table, Text(f"{' '.join(sentences) or 'No label breaks here.'} {moral}")]


def _learner(facts: Facts) -> Text:
    result = facts.row("result", study="augment")
    is_usual = result["repr"] == facts.dataset.presets.policy_pipeline
    steps = "each image after norm, shrunk to 6 x 6" if is_usual else result["repr"]
    return Text(
        f"Only a procedure that learns from examples can gain from copies. {glossary.probe_meaning(result['probe'])} "
        f"It sees {steps}. It is trained afresh on each slice, a set of just {facts.row('slices')['examples']:,} "
        "training images."
    )


def _slices(facts: Facts) -> list[Block]:
    rows, scores = facts.rows("slices"), slice_scores(facts)
    means = {setup: fmean(own) for setup, own in scores.items()}
    none, several = means["none"], len(scores["none"]) > 1
    sentences = [
        f"With {labels} the test score {glossary.movement(none, means[setup])}: "
        f"{_AGAINST_NONE[glossary.direction(none, means[setup])]} no copies here."
        for setup, labels in _TURNED.items()
        if setup in means
    ]
    if glossary.direction(none, max(means.values())):
        sentences.append(f"The best gain is {max(means.values()) - none:.4f}.")
    if not facts.repeated and (gap := max(max(own) - min(own) for own in scores.values())):
        sentences.append(f"By luck alone, slices differ by up to {gap:.4f}, so a smaller change may be luck too.")
    sentences.append("What copies add tends to shrink as the number of real labels grows.")
    brief = [row | {"average": means[row["setup"]]} if several else row for row in rows]
    headers = {name: name.replace("_", " ") for name in rows[0]} | {"setup": "copies added"}
    title = f"{facts.metric.capitalize()} on the test images"
    table = facts.table("slices", title=title, brief=brief, headers=headers, caption=facts.averaged)
    return [table, Text(" ".join(sentences))]


DATA_SETS = 10  # unless --repeats says otherwise: enough to bring a gain's standard error to about 0.005
LABEL_COUNTS = (40, 400, 2000, 10_000)
CURVE_TEST_IMAGES = 2000
RANK = Suggestion("Rank the transforms", "augment", {"repeats": 200})
_INFLATED = {"helps": "yes", "hurts": "no", "same": "no", "cannot-tell": "cannot-tell"}

Measured = list[tuple[Cells, dict[str, Outcome]]]  # for each row of a table: the cells that name it, and its outcomes


class Experiment(NamedTuple):
    """A study that gives a table's rows: each outcome's mean score, and a verdict on `new` against `old`."""

    outcomes: Callable[[Dataset, Trial, Sequence[Setup]], Measured]
    trial: Trial
    setups: Sequence[Setup]
    new: str
    old: str

    def measure(self, dataset: Dataset) -> Measured:
        return self.outcomes(dataset, self.trial, self.setups)

    def conclude(self, dataset: Dataset, repeats: Sequence[Measured]) -> list[Cells]:
        rows, differences = [], []
        for runs in zip(*repeats, strict=True):
            cells, first = runs[0]
            columns = {name: [outcomes[name] for _, outcomes in runs] for name in first}
            rows.append(cells | {name: stats.mean(each.score for each in own) for name, own in columns.items()})
            differences.append(stats.difference(columns[self.new], columns[self.old]))
        return [row | judged for row, judged in zip(rows, wording.judged(differences), strict=True)]


def leak(facts: Facts) -> Chapter:
    dataset = facts.dataset if facts.repeated else replace(facts.dataset, repeats=DATA_SETS)
    trial, setups = _asked(facts, ["hflip+vflip", "shift", "brightness"])
    (rows,) = run(dataset, [Experiment(_leaked, trial, setups, "augment_first", "fresh")])
    brief = [wording.without(row, "low", "high") | {"verdict": _INFLATED[row["verdict"]]} for row in rows]
    headers = {"setup": "copies", "split_first": "split first", "augment_first": "copy first"}
    headers |= {"fresh": "new images", "delta": "excess", "verdict": "inflated"}
    title = f"Test score, as the mean over {dataset.repeats:,} data sets"
    caption = "New images: the copy-first model, on images it has no copy of. Excess: copy first minus that."
    table = Table("leak", title, rows, caption, wording.SIGNED, brief, headers=headers)
    worst = max(rows, key=lambda row: (row["verdict"] == "helps", row["delta"]))
    finding = (
        f"Take the model that had {worst['setup']} copies made first. From new images to its own test images, its "
        f"score {glossary.movement(worst['fresh'], worst['augment_first'], worst['verdict'])}. The easier a copy is "
        "to recognize, the more a leak inflates the score. After norm, a brighter copy is the same as its original."
    )
    return Chapter(
        "Experiment: augmenting before the split",
        "What if the copies are made first, and the enlarged set is then split at random? A test image may then have "
        f"a copy of itself among the training images. {glossary.probe_meaning(str(trial.probe))}",
        {"table": [table], "finding": [Text(finding)]},
        "Split first, then augment the training images only. A leak improves the report, and not the model.",
        [SIZE, PAGE],
    )


def size(facts: Facts) -> Chapter:
    sizes = Sizes.parse(f"{LABEL_COUNTS[-1]}/0/{CURVE_TEST_IMAGES}")
    repeats = facts.dataset.repeats if facts.repeated else DATA_SETS
    dataset = presets.dataset(facts.dataset.seed, None, sizes, facts.dataset.metric, repeats)
    trial, setups = _asked(facts, ["hflip+vflip"])
    (rows,) = run(dataset, [Experiment(_by_size, trial, setups, "augmented", "none")])
    headers = {"setup": "copies", "labels": "images", "none": "without", "augmented": "with", "delta": "gain"}
    title = f"Score on {CURVE_TEST_IMAGES:,} test images, as the mean over {repeats:,} data sets"
    brief = [wording.without(row, "verdict") for row in rows]
    table = Table("augmentation_gain", title, rows, glossary.INTERVAL, wording.SIGNED, brief, headers=headers)
    few, many = ([row for row in rows if row["labels"] == count] for count in (LABEL_COUNTS[0], LABEL_COUNTS[-1]))
    findings = [
        f"With {row['labels']:,} labels and {row['setup']} copies, the score "
        f"{glossary.movement(row['none'], row['augmented'], row['verdict'])}."
        for row in (*few, *many)
    ]
    findings.append(f"With more real labels alone, it {glossary.movement(few[0]['none'], many[0]['none'])}.")
    return Chapter(
        "Experiment: from few labels to many",
        f"Do copies help as much with {LABEL_COUNTS[-1]:,} labelled images as with {LABEL_COUNTS[0]}? "
        f"{glossary.probe_meaning(str(trial.probe))}",
        {"table": [table], "finding": [Text(" ".join(findings))]},
        f"This run {'shows' if shrinks(rows) else 'does not show'} a gain that is clear with few labels and smaller "
        "with many. Copies with right labels fill gaps between the examples. A large set leaves few gaps, so their "
        "gain usually shrinks as the data grows.",
        [PAGE, RANK],
    )


def shrinks(rows: Sequence[Cells]) -> bool:
    """Whether each setup clearly helps with the fewest labels, and helps less with the most."""
    curves = batched(rows, len(LABEL_COUNTS), strict=True)
    return all(few["verdict"] == "helps" and few["delta"] > many["delta"] for few, *_, many in curves)


def _asked(facts: Facts, default_setups: Sequence[str]) -> tuple[Trial, list[Setup]]:
    """The procedure that chapter 4 used, and the student's setups or else these."""
    assert facts.augmented
    given = facts.question._replace(setups=[setup for setup in facts.question.setups if setup.augmentations])
    setups = []
    for setup in given.or_else([], [], default_setups).setups:
        exact = [a._replace(true_labels=presets.true_labels) if a.relabel else a for a in setup.augmentations]
        setups.append(setup._replace(augmentations=tuple(exact)))
    return facts.augmented._replace(setup=NO_SETUP), setups


def _by_size(dataset: Dataset, trial: Trial, setups: Sequence[Setup]) -> Measured:
    """Each setup against no copies, from few labels to many."""
    trials = [trial._replace(setup=setup) for setup in (NO_SETUP, *setups)]
    tested = {count: dataset.evaluator.slices(count, 1, shuffle=False)[0].test(trials) for count in LABEL_COUNTS}
    return [
        ({"setup": setup.text, "labels": count}, {"none": outcomes[0], "augmented": outcomes[number]})
        for number, setup in enumerate(setups, 1)
        for count, outcomes in tested.items()
    ]


def _leaked(dataset: Dataset, trial: Trial, setups: Sequence[Setup]) -> Measured:
    """Each setup with the copies made after the split, and before it; the latter also on images it has no copy of."""
    fresh = dataset.repeat(MAX_REPEATS).images  # further on than any repeat, so none of its images is in one
    measured = []
    for setup in setups:
        proper = dataset.evaluator.test([trial._replace(setup=setup)])[0]
        leaky = _split_after_copying(dataset, setup, fresh)
        outcomes = {"split_first": proper, "augment_first": leaky.test([trial])[0], "fresh": leaky.validate([trial])[0]}
        measured.append(({"setup": setup.text}, outcomes))
    return measured


def _split_after_copying(dataset: Dataset, setup: Setup, fresh: ImageSet) -> Evaluator:
    """The mistake: every image is copied, then all are split at random. The fresh images stand as validation."""
    images = dataset.images
    made = [images, *(copy for copy, _ in copies_of(images, setup, dataset.seed, 1))]
    splits = np.where(np.isin(dataset.split.parts, (TRAIN, TEST)), dataset.split.parts, UNUSED)
    splits = np.random.default_rng(dataset.seed % 2**64).permutation(np.tile(splits, len(made)))
    splits = np.concatenate([splits, np.full(len(fresh), VALIDATION)])
    pixels = np.concatenate([each.pixels() for each in (*made, fresh)])
    labels = np.concatenate([each.labels for each in (*made, fresh)])
    pooled = ImageSet.of(pixels, labels, images.classes, value_range=images.value_range, splits=splits)
    return Evaluator(Split(pooled, dataset.seed), dataset.balanced, independent=True)
