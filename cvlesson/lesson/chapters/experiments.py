"""Two slower experiments that show what chapter 4 only claims: copies leak, and their gain shrinks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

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
from cvlesson.lesson.chapters import copies
from cvlesson.lesson.facts import Cells, Chapter, Facts, Suggestion
from cvlesson.ops.augmentation import NO_SETUP, Setup, copies_of
from cvlesson.render.blocks import Table, Text
from cvlesson.reporting import wording
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION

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
        [copies.SIZE, copies.PAGE],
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
        [copies.PAGE, RANK],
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
