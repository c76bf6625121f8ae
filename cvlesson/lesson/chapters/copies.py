"""Chapter 4: which transformed copies keep their labels, and what they add."""

from statistics import fmean

from cvlesson.lesson import glossary
from cvlesson.lesson.facts import Chapter, Evidence, Facts, Suggestion
from cvlesson.render.blocks import Block, Text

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


def slice_scores(facts: Facts) -> dict[str, list[float]]:
    """By setup."""
    return {
        row["setup"]: [cell for name, cell in row.items() if name not in ("setup", "examples")]
        for row in facts.rows("slices")
    }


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
    steps = (
        "each image after norm, shrunk to 6 x 6"
        if result["repr"] == facts.dataset.presets.policy_pipeline
        else result["repr"]
    )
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
