"""Chapter 4: which transformed copies keep their labels, and what they add."""

from statistics import fmean

from cvlesson.lesson import glossary
from cvlesson.lesson.facts import Cells, Chapter, Facts, Suggestion
from cvlesson.render.blocks import Block, Table, Text

TITLE = "4. Augmentation: which changed copies keep their label?"
QUESTION = (
    "Labelled images are scarce, so augmentation adds transformed copies of the training images, under their old "
    "labels. A label is broken when the block in the copy no longer has that shape. Which transforms are safe, and "
    "do they help?"
)
NO_LIST = "No list of transforms suits every task: "
SPLIT_FIRST = (
    "Always split first, then augment: a copy made earlier can land in test while its original is in training, a "
    "leak that flatters the score."
)
GAIN_SHRINKS = "What copies add tends to shrink as the number of real labels grows."
LEAK = Suggestion("Augment before splitting, and see", "augment", {"experiment": "leak"})
SIZE = Suggestion("The gain from 40 labels to thousands", "augment", {"experiment": "size"})
PAGE = Suggestion("All of it as a page, with exercises", "report", {"out": "lesson.html"})


def chapter(facts: Facts) -> Chapter:
    evidence: list[Block] = []
    if facts.rows.get("broken"):
        evidence += [broken(facts), Text(why_labels_break(facts))]
    evidence += [Text(learner(facts)), slices(facts)]
    if cost := cost_of_broken_labels(facts):
        evidence.append(Text(cost))
    evidence.append(Text(f"{size_of_gain(facts)} {GAIN_SHRINKS}".strip()))
    if facts.repeated or facts.question.setups:
        title = "Change from no copies, on the validation images"
        evidence.append(facts.table("benefit", title=title, caption=glossary.INTERVAL))
    suggestions = [Suggestion("See a label break", "show", {"index": 0, "try": "rot90"}), LEAK, SIZE, PAGE]
    return Chapter(TITLE, QUESTION, evidence, conclusion(facts), suggestions)


def broken(facts: Facts) -> Table:
    brief = [row | {"effect": glossary.transform_meaning(row["transform"])} for row in facts.rows["broken"]]
    headers = {"broken": "labels broken", "effect": "what it does"}
    return facts.table("broken", title="", brief=brief, headers=headers, caption=facts.averaged)


def why_labels_break(facts: Facts) -> str:
    counts = {row["transform"]: row for row in facts.rows["broken"] if row["broken"]}
    sentences: list[str] = []
    for name, row in counts.items():
        count = f"{row['broken']:,}" if isinstance(row["broken"], int) else f"{row['broken']:.2f}"
        if name == "rot90":
            why = "A quarter turn swaps width and height, which is the label"
            sentences.insert(0, f"{why}, so rot90 breaks all {row['of']:,}.")
        elif name == "shift":
            sentences.append(f"shift breaks {count}, where it pushes part of a block over the edge.")
        else:
            sentences.append(f"{name} breaks {count}, by changing which side of the block is longer.")
    if not counts:
        return f"No label breaks here. {NO_LIST}mirroring, say, is harmless for a block, but turns a b into a d."
    harmless = "the same turn" if "rot90" in counts else "a quarter turn breaks this label, but"
    return f"{' '.join(sentences)} {NO_LIST}{harmless} would be harmless if the label were large or small."


def learner(facts: Facts) -> str:
    result, rows = facts.result("augment"), facts.rows["slices"]
    count = len(_slice_scores(rows[0]))
    steps = "norm, shrunk to 6 x 6" if result["repr"] == "norm,pool:2" else result["repr"]
    examples = f"just {rows[0]['examples']:,} labelled images"
    trained = f"{count} times, each on another set (a slice) of {examples}" if count > 1 else f"on {examples}"
    return (
        f"Only a procedure that learns from examples can gain from copies. {glossary.probe_meaning(result['probe'])} "
        f"It sees {steps}. It is trained {trained}."
    )


def slices(facts: Facts) -> Table:
    rows = facts.rows["slices"]
    several = len(_slice_scores(rows[0])) > 1
    brief = [row | {"average": _average(row)} if several else row for row in rows]
    headers = {"setup": "copies added"} | {name: name.replace("_", " ") for name in rows[0] if name != "setup"}
    title = f"{facts.metric.capitalize()} on the test images"
    return facts.table("slices", title=title, brief=brief, headers=headers, caption=facts.averaged)


def cost_of_broken_labels(facts: Facts) -> str:
    scores = averages(facts)
    if "rot90" not in scores:
        return ""
    none, kept = scores["none"], scores["rot90"]
    text = f"With rot90's wrong labels the score {glossary.movement(none, kept)}"
    if _is_below(kept, none):
        text += ": worse than no copies."
    else:
        text += ", though half of what it learned from is false."
    if "rot90:relabel" not in scores:
        return text
    corrected = scores["rot90:relabel"]
    if _is_below(none, corrected):
        return f"{text} The same copies with their labels corrected (rot90:relabel) help: {corrected:.4f}."
    return (
        f"{text} With their labels corrected (rot90:relabel) the same copies give {corrected:.4f}: no gain here, and "
        "more --repeats would show whether that is luck."
    )


def size_of_gain(facts: Facts) -> str:
    scores, rows = averages(facts), facts.rows["slices"]
    if len(scores) == 1:
        return ""
    gain = max(scores.values()) - scores["none"]
    gap = max(max(_slice_scores(row)) - min(_slice_scores(row)) for row in rows)
    if not _is_below(0, gain):
        return "No copies raise the score on test here."
    if facts.repeated or len(_slice_scores(rows[0])) == 1:
        return f"On test the best gain is {gain:.4f}."
    comparison = "so one run cannot rank the transforms" if gap >= gain / 2 else "by luck alone"
    return f"On test the best gain is {gain:.4f}, and slices differ by up to {gap:.4f}, {comparison}."


def conclusion(facts: Facts) -> str:
    chosen = facts.result("augment")["setup"]
    often = " most often" if facts.repeated else ""
    picked = "adding no copies" if chosen == "none" else chosen
    return (
        f"Use transforms that keep or correct labels. Validation{often} chose {picked}; the table shows test, which "
        f"had no say. {SPLIT_FIRST}"
    )


def _slice_scores(row: Cells) -> list[float]:
    return [cell for name, cell in row.items() if name.startswith("slice_")]


def _average(row: Cells) -> float:
    return fmean(_slice_scores(row))


def averages(facts: Facts) -> dict[str, float]:
    return {row["setup"]: _average(row) for row in facts.rows["slices"]}


def _is_below(score: float, other: float) -> bool:
    """In the digits that are printed."""
    return score < other and f"{score:.4f}" != f"{other:.4f}"
