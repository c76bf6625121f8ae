"""Two slower experiments that show what chapter 4 only claims: copies leak, and their gain shrinks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split
from cvlesson.data.splitting import Sizes
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import MAX_REPEATS, Dataset, Study, run
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome
from cvlesson.lesson import glossary, presets
from cvlesson.lesson.chapters import copies
from cvlesson.lesson.facts import Cells, Chapter, Facts, Suggestion
from cvlesson.lesson.presets import true_labels
from cvlesson.ops.augmentation import NO_SETUP, Setup, copies_of
from cvlesson.render.blocks import Block, Table, Text
from cvlesson.report import wording
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED, VALIDATION, Row

DATA_SETS = 10  # unless --repeats says otherwise: enough to bring a gain's standard error to about 0.005
LEAKED_SETUPS = ("hflip+vflip", "shift", "brightness")
LABEL_COUNTS = (40, 400, 2000, 10_000)
CURVE_SETUPS = ("hflip+vflip",)
CURVE_TEST_IMAGES = 2000


class LeakScores(NamedTuple):
    split_first: Outcome
    augment_first: Outcome
    fresh: Outcome  # the model that was augmented first, on images that it has no copy of


class Leak(NamedTuple):
    """Scores each setup with the copies made after the split, and before it."""

    trial: Trial
    setups: Sequence[Setup]

    def measure(self, dataset: Dataset) -> list[LeakScores]:
        fresh = dataset.repeat(MAX_REPEATS).images  # further on than any repeat, so none of its images is in one
        proper = dataset.evaluator.test([self.trial._replace(setup=setup) for setup in self.setups])
        scores = []
        for setup, split_first in zip(self.setups, proper, strict=True):
            leaky = _split_after_copying(dataset, setup, fresh)
            scores.append(LeakScores(split_first, leaky.test([self.trial])[0], leaky.validate([self.trial])[0]))
        return scores

    def conclude(self, dataset: Dataset, repeats: Sequence[list[LeakScores]]) -> Table:
        rows: list[Row] = []
        differences = []
        for setup, *runs in zip(self.setups, *repeats, strict=True):
            means = {name: stats.mean(getattr(each, name).score for each in runs) for name in LeakScores._fields}
            rows.append({"setup": setup.text, **means})
            differences.append(stats.difference([each.augment_first for each in runs], [each.fresh for each in runs]))
        rows = [row | judged for row, judged in zip(rows, wording.judged(differences), strict=True)]
        words = {"helps": "yes", "hurts": "no", "same": "no", "cannot-tell": "cannot-tell"}
        brief = [wording.without(row, "low", "high") | {"verdict": words[str(row["verdict"])]} for row in rows]
        headers = {"setup": "copies", "split_first": "split first", "augment_first": "copy first"}
        headers |= {"fresh": "new images", "delta": "excess", "verdict": "inflated"}
        title = f"Test score, as the mean over {dataset.repeats:,} data sets"
        caption = "New images: the copy-first model, on images it has no copy of. Excess: copy first minus that."
        return Table("leak", title, rows, caption, wording.SIGNED, brief, headers=headers)


class GainBySize(NamedTuple):
    """Scores each setup against no copies, from few labels to many."""

    trial: Trial
    setups: Sequence[Setup]

    def measure(self, dataset: Dataset) -> list[list[Outcome]]:
        trials = [self.trial._replace(setup=setup) for setup in (NO_SETUP, *self.setups)]
        return [dataset.evaluator.slices(count, 1, shuffle=False)[0].test(trials) for count in LABEL_COUNTS]

    def conclude(self, dataset: Dataset, repeats: Sequence[list[list[Outcome]]]) -> Table:
        rows: list[Row] = []
        differences = []
        for number, setup in enumerate(self.setups, 1):
            for count, *runs in zip(LABEL_COUNTS, *repeats, strict=True):
                plain, augmented = [each[0] for each in runs], [each[number] for each in runs]
                row: Row = {"setup": setup.text, "labels": count, "none": stats.mean(each.score for each in plain)}
                rows.append(row | {"augmented": stats.mean(each.score for each in augmented)})
                differences.append(stats.difference(augmented, plain))
        rows = [row | judged for row, judged in zip(rows, wording.judged(differences), strict=True)]
        headers = {"setup": "copies", "labels": "images", "none": "without", "augmented": "with", "delta": "gain"}
        title = f"Score on {CURVE_TEST_IMAGES:,} test images, as the mean over {dataset.repeats:,} data sets"
        brief = [wording.without(row, "verdict") for row in rows]
        return Table("augmentation_gain", title, rows, glossary.INTERVAL, wording.SIGNED, brief, headers=headers)


def leak(facts: Facts) -> Chapter:
    trial, setups = _asked(facts, LEAKED_SETUPS)
    table = _measured(facts.dataset, Leak(trial, setups))
    rows: list[Cells] = list(table.rows)
    question = (
        "What if the copies are made first, and the enlarged set is then split at random? A test image may then have "
        f"a copy of itself among the training images. {glossary.probe_meaning(str(trial.probe))}"
    )
    flattered = [row for row in rows if row["verdict"] == "helps"]
    others = [row["setup"] for row in rows if row["verdict"] != "helps"]
    if flattered:
        worst = max(flattered, key=lambda row: row["delta"])
        finding = (
            f"With {worst['setup']} copies made first, test reports {worst['augment_first']:.4f}, but the same model "
            f"scores {worst['fresh']:.4f} on new images. It recognized images that it had already seen."
        )
        if worst["setup"] == "brightness" and trial.pipeline.text.startswith("norm"):
            finding += " After norm, a brighter copy is the same as its original."
    else:
        finding = "No excess is clearly more than luck here; more --repeats would measure it more closely."
    if flattered and others:
        finding += (
            f" For {glossary.listed(others)} no excess is clear, but a procedure that is better at matching a copy "
            "with its original could gain from those too."
        )
    conclusion = "Split first, then augment the training images only. A leak improves the report, and not the model."
    return Chapter(
        "Experiment: augmenting before the split", question, [table, Text(finding)], conclusion, _NEXT_OF_LEAK
    )


def size(facts: Facts) -> Chapter:
    trial, setups = _asked(facts, CURVE_SETUPS)
    dataset, sizes = facts.dataset, Sizes.parse(f"{LABEL_COUNTS[-1]}/0/{CURVE_TEST_IMAGES}")
    larger = presets.dataset(dataset.seed, None, sizes, dataset.metric, dataset.repeats)
    table = _measured(larger, GainBySize(trial, setups))
    rows: list[Cells] = list(table.rows)
    question = (
        f"Do copies help as much with {LABEL_COUNTS[-1]:,} labelled images as with {LABEL_COUNTS[0]}? "
        f"{glossary.probe_meaning(str(trial.probe))}"
    )
    ends = list(zip(rows[:: len(LABEL_COUNTS)], rows[len(LABEL_COUNTS) - 1 :: len(LABEL_COUNTS)], strict=True))
    findings = [
        f"{few['setup']} changes the score by {few['delta']:+.4f} with {few['labels']} labels, and by "
        f"{many['delta']:+.4f} with {many['labels']:,}."
        for few, many in ends
    ]
    few, many = ends[0]
    findings.append(f"With real labels alone, it {glossary.movement(few['none'], many['none'])}.")
    if all(few["delta"] > max(0, many["delta"]) for few, many in ends):
        clear = all(few["delta"] - many["delta"] > math.hypot(_margin(few), _margin(many)) for few, many in ends)
        doubt = "" if clear else ", though here by no more than luck could explain"
        conclusion = (
            f"The gain shrinks as the data grows{doubt}. Copies fill gaps between the examples, and a large set "
            "leaves few gaps to fill. Augmentation is worth most when labels are scarce."
        )
    else:
        conclusion = (
            "This run shows no gain that shrinks. Copies with right labels fill gaps between the examples, which "
            "usually helps most when labels are scarce; more --repeats would measure it more closely."
        )
    evidence: list[Block] = [table, Text(" ".join(findings))]
    return Chapter("Experiment: from few labels to many", question, evidence, conclusion, _NEXT_OF_SIZE)


CHAPTERS = {"leak": leak, "size": size}
_NEXT_OF_LEAK = (copies.SIZE, copies.PAGE)
_NEXT_OF_SIZE = (copies.PAGE, Suggestion("Rank the transforms over many data sets", "augment", {"repeats": 200}))


def _asked(facts: Facts, default_setups: Sequence[str]) -> tuple[Trial, list[Setup]]:
    """The procedure that chapter 4 used, and the student's setups or else these."""
    assert facts.augmented
    given = facts.question._replace(setups=[setup for setup in facts.question.setups if setup.augmentations])
    setups = []
    for setup in given.or_else([], [], default_setups).setups:
        exact = [each._replace(true_labels=true_labels) if each.relabel else each for each in setup.augmentations]
        setups.append(setup._replace(augmentations=tuple(exact)))
    return facts.augmented._replace(setup=NO_SETUP), setups


def _margin(row: Cells) -> float:
    return (row["high"] - row["low"]) / 2


def _measured(dataset: Dataset, study: Study) -> Table:
    return run(dataset if dataset.repeats > 1 else replace(dataset, repeats=DATA_SETS), [study])[0]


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
