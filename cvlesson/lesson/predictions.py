"""The four chapters as the page tells them: each result waits for the student's prediction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cvlesson.lesson import drawings, experiments, frames, glossary, inspection
from cvlesson.lesson.blocks import CLASSES
from cvlesson.lesson.chapters import choosing, close_up, copies, representations, task
from cvlesson.lesson.exercises import PixelGrid
from cvlesson.lesson.facts import Facts
from cvlesson.render.blocks import Block, Gallery, Picture, Table, Text

BOX_ZOOM = 8  # so that a box is a thin line
_MOVES = ("It clearly rises", "It changes no more than picking other test images might change it", "It clearly falls")
_BY_VERDICT = {"helps": 0, "same": 1, "cannot-tell": 1, "hurts": 2}
_ORDERS = ("Higher", "The same", "Lower")


class Prediction(NamedTuple):
    question: str
    choices: Sequence[str]
    answer: int  # which choice the run bears out
    result: Sequence[Block]


class PageChapter(NamedTuple):
    anchor: str
    title: str
    parts: Sequence[Block | Prediction | PixelGrid]
    conclusion: str


def the_task(facts: Facts) -> PageChapter:
    image = inspection.image_at(facts.dataset, 0)
    raw, norm = (inspection.represented(facts.dataset, inspection.pipeline(name), image) for name in ("raw", "norm"))
    mask = inspection.masks_of(image)[0]
    block = drawings.block("the true block", mask, drawings.shape_text(mask))
    result: list[Block] = [
        Text(task.where_the_block_is(facts, 0)),
        _gallery(raw.picture("raw"), norm.picture("norm"), block),
        Text(f"{task.normalizing(facts, 0)} {task.REPRESENTATION}"),
    ]
    examples = inspection.dark_to_bright(facts.dataset, 6)
    shown = inspection.represented(facts.dataset, inspection.pipeline("raw"), examples)
    parts: list[Any] = [
        Text(task.QUESTION),
        _gallery(raw.picture("image 0")),
        PixelGrid.of("The same image, as a program gets it", image.image(0)),
        Text(task.PIXELS),
        Prediction("Is the block in image 0 tall or wide?", ("Tall", "Wide"), int(image.labels[0]), result),
        Text(task.lighting(facts.data, False)),
        _gallery(*(shown.picture(CLASSES[label], row) for row, label in enumerate(examples.labels))),
        Text(f"{task.splitting(facts.data)} Accuracy is the share of images that are predicted right."),
    ]
    return PageChapter("task", task.TITLE, parts, task.conclusion(facts))


def the_representations(facts: Facts) -> PageChapter:
    dataset, scores = facts.dataset, {row["repr"]: row for row in facts.rows["accuracy"]}
    verdicts = {(row["repr"], row["probe"]): _BY_VERDICT[row["verdict"]] for row in facts.rows["differences"]}
    rule = inspection.tuned(dataset, inspection.pipeline("raw"), inspection.probe("threshold"))
    gallery, reason = representations.dark_and_bright(facts)
    means = _gallery(*close_up.class_means(dataset, inspection.pipeline("norm")))
    scaled = representations.effect(facts, "scale", "threshold")
    parts: list[Any] = [
        Text(representations.question(facts)),
        Text(representations.procedures(facts)),
        _gallery(
            *close_up.rule_at_work(dataset, inspection.image_at(dataset, 0), rule, BOX_ZOOM),
            title="The threshold rule on image 0",
        ),
        Prediction(
            f"On raw, the threshold rule scores {scores['raw']['threshold']:.4f}. Now divide every pixel by 255 "
            "(scale), and choose the threshold again. What happens to the score?",
            _MOVES,
            verdicts["scale", "threshold"],
            [Text(f"{scaled} {representations.scaling(facts)}" if representations.scale_is_idle(facts) else scaled)],
        ),
        Prediction(
            "Now use norm, which subtracts each image's own mean and divides by its standard deviation. What happens "
            "to the threshold rule's score?",
            _MOVES,
            verdicts["norm", "threshold"],
            [Text(representations.effect(facts, "norm", "threshold")), gallery, Text(reason)],
        ),
        Prediction(
            f"The mean image scores {scores['raw']['mean']:.4f} on raw, and the baseline is {facts.baseline:.4f}. "
            "What does norm do to its score?",
            _MOVES,
            verdicts["norm", "mean"],
            [
                Text(representations.mean_image(facts)),
                means._replace(title="The two mean images under norm, with their contrast raised"),
                representations.scores(facts),
            ],
        ),
        _luck(facts, scores["raw"]["mean"], scores["norm"]["mean"]),
    ]
    return PageChapter("representations", representations.TITLE, parts, representations.conclusion(facts))


def the_choice(facts: Facts) -> PageChapter:
    rows = facts.rows["candidates"]
    place = next(number for number, row in enumerate(rows) if row["chosen"])
    lowest, highest = (glossary.threshold_text(row["threshold"]) for row in (rows[0], rows[-1]))
    parts: list[Any] = [
        Text(choosing.introduction(facts)),
        Prediction(
            f"{len(rows)} thresholds, from {lowest} to {highest}, are tried on the validation images. Which one wins?",
            ("The lowest", "One in between", "The highest"),
            (place > 0) + (place == len(rows) - 1),
            [choosing.candidates(facts, bars=False), Text(choosing.TOO_LOW_OR_HIGH)],
        ),
        Prediction(
            "Which score would you report, as what to expect on new images?",
            (
                "The best validation score",
                "The test score of the threshold that validation chose",
                "The best test score of all the thresholds",
            ),
            1,
            [Text(choosing.choice(facts)), Text(choosing.who_knew(facts))],
        ),
    ]
    return PageChapter("choosing", choosing.TITLE, parts, choosing.conclusion(facts))


def the_copies(facts: Facts) -> PageChapter:
    dataset, broken, averages = facts.dataset, facts.rows["broken"], copies.averages(facts)
    worst = max(broken, key=lambda row: row["broken"])
    turned, _ = close_up.before_and_after(
        dataset, inspection.image_at(dataset, 0), inspection.transform(worst["transform"])
    )
    leak, size = experiments.leak(facts), experiments.size(facts)
    leaks, curve = (next(b.rows for b in each.evidence if isinstance(b, Table)) for each in (leak, size))
    parts: list[Any] = [
        Text(copies.QUESTION),
        Prediction(
            "Which transform breaks the most labels?",
            [f"{row['transform']}: {glossary.transform_meaning(row['transform'])}" for row in broken],
            broken.index(worst),
            [_gallery(*turned), copies.broken(facts), Text(copies.why_labels_break(facts))],
        ),
        Text(copies.learner(facts)),
        Prediction(
            f"With no copies it scores {averages['none']:.4f}. Add a turned copy of every image, under its old label, "
            "so that it has twice the examples. How does it score now?",
            _ORDERS,
            _order(averages["rot90"], averages["none"]),
            [copies.slices(facts), Text(copies.cost_of_broken_labels(facts)), Text(copies.size_of_gain(facts))],
        ),
        Prediction(
            f"Mirrored copies keep their labels. How does their gain with {curve[-1]['labels']:,} labelled images "
            f"compare with their gain with {curve[0]['labels']}?",
            _ORDERS,
            _order(curve[-1]["delta"], curve[0]["delta"]),
            [*size.evidence, Text(size.conclusion)],
        ),
        Prediction(
            "Someone adds a brighter copy of every image first, and then splits the enlarged set at random. How does "
            "their test score compare with what their model scores on new images?",
            _ORDERS,
            _BY_VERDICT[next(str(row["verdict"]) for row in leaks if row["setup"] == "brightness")],
            [*leak.evidence, Text(leak.conclusion)],
        ),
    ]
    return PageChapter("augmentation", copies.TITLE, parts, copies.conclusion(facts))


def _luck(facts: Facts, before: float, after: float) -> Prediction:
    mean, threshold = found = frames.changes(facts.dataset)
    count = len(mean.values)
    answer = (mean.falls < 0.8 * count) + (mean.falls < 0.2 * count)
    moral = "One data set can show a change that the next one reverses, so repeat before you believe it."
    if after < before and mean.values.mean() >= 0:
        moral = f"So the mean image's fall was luck. {moral}"
    return Prediction(
        f"Under norm the mean image {glossary.movement(before, after)} here. Make {count} fresh data sets in the same "
        "way. In how many of them does it fall?",
        ("In nearly all (80% or more)", "In some, and not in others", "In few (under 20%)"),
        answer,
        [Text(f"{mean.in_words} {threshold.in_words} {moral}"), *frames.histograms(found)],
    )


def _order(value: Any, other: Any) -> int:
    """Which of _ORDERS holds, in the digits that are printed."""
    if f"{value:.4f}" == f"{other:.4f}":
        return 1
    return 0 if value > other else 2


def _gallery(*pictures: Picture, title: str = "") -> Gallery:
    return Gallery(title, [("", pictures)])
