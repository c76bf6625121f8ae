"""Chapter 2: the same procedures on the same images, under several representations."""

from cvlesson.lesson import glossary, inspection
from cvlesson.lesson.facts import Cells, Chapter, Evidence, Facts, Suggestion
from cvlesson.lesson.presets import masks_of
from cvlesson.render.blocks import Block, Table, Text

CLEAR = ("helps", "hurts")
NEAR_BASELINE = 0.1  # a score within this of the baseline is called near it
LUCK = Suggestion("Do the changes hold up?", "normalize", {"repeats": 200})
MEANS = Suggestion("See the two mean images", "show", {"index": 0, "probe": "mean"})
NEXT = Suggestion("3. Choosing the threshold", "sweep")


def chapter(facts: Facts) -> Chapter:
    study = facts.question.comparison(facts.dataset.presets)
    names, probes, differences = list(study.representations), list(study.probes), facts.rows("differences")
    meanings = [f"{name} {glossary.REPRESENTATIONS.get(name, 'runs the steps that it names')}" for name in names]
    question = f"The images stay the same. Only the way that a pixel becomes a number changes: {'; '.join(meanings)}."
    procedures = (
        "A fixed procedure, the classifier, then predicts whether each block is wide or tall. It may learn from the "
        f"training images, and is scored on others, the test images. {' '.join(map(glossary.probe_meaning, probes))}"
    )
    evidence: Evidence = {"procedures": [Text(procedures)], "scores": [_scores(facts, names[0], probes)]}
    if differences and (facts.repeated or facts.question.representations):
        table = facts.table("differences", caption=glossary.INTERVAL, headers=glossary.HEADERS)
        evidence["differences"] = [table._replace(title=f"Change from {names[0]}")]

    scaled = [row for row in differences if row["repr"] == "scale"]
    is_idle = names[0] == "raw" and {row["verdict"] for row in scaled} == {"same"}
    for row in sorted(differences, key=lambda row: -abs(row["delta"])):
        if not (is_idle and row in scaled):
            evidence[f"{row['repr']} {row['probe']}"] = _effect(facts, names[0], row)
    if is_idle:
        evidence["scale"] = [_scaling(facts)]

    can_repeat = differences and not facts.repeated and facts.can_be_typed
    luck = [LUCK._replace(options={**facts.question.options, **LUCK.options})] if can_repeat else []
    title = "2. Representations: does it matter how a pixel becomes a number?"
    return Chapter(title, question, evidence, conclusion(facts, names[0]), [MEANS, *luck, NEXT])


def _scores(facts: Facts, first: str, probes: list[str]) -> Table:
    """The accuracy table, with each verdict beside its score."""
    verdicts = {(row["repr"], row["probe"]): row["verdict"] for row in facts.rows("differences")}
    brief, headers = [], glossary.HEADERS | {"chosen_threshold": "threshold"}
    for row in facts.rows("accuracy"):
        shown: Cells = {"repr": row["repr"]}
        for probe in probes:
            verdict, choice = f"{probe}_verdict", f"{probe}_choice"
            headers |= {probe: glossary.probe_name(probe), verdict: f"vs {first}", choice: "validation chose"}
            shown |= {probe: row[probe], verdict: verdicts.get((row["repr"], probe)), choice: row.get(choice)}
        brief.append(shown | {"chosen_threshold": row["chosen_threshold"]})
    filled = [name for name in brief[0] if any(row[name] is not None for row in brief)]
    brief = [{name: row[name] for name in filled} for row in brief]
    doubt = " cannot-tell: the change may be luck."
    caption = facts.averaged + (doubt if "cannot-tell" in verdicts.values() else "")
    share = "the share of test images predicted right" + (", averaged over the labels" * facts.dataset.balanced)
    title = f"{facts.metric.capitalize()}: {share} (baseline {facts.baseline:.4f})"
    return facts.table("accuracy", title=title, brief=brief, headers=headers, caption=caption.strip())


def _effect(facts: Facts, first: str, difference: Cells) -> list[Block]:
    """One row of the differences in words, and for the lesson's own two the reason."""
    name, probe = difference["repr"], difference["probe"]
    before, after = (facts.row("accuracy", repr=each)[probe] for each in (first, name))
    moved = glossary.movement(before, after, difference["verdict"])
    said = f"From {first} to {name}, the {glossary.probe_name(probe)}'s score {moved}."
    if (first, name, probe) == ("raw", "norm", "threshold"):
        reason = (
            "No one raw threshold suits both dark and bright images: a dark image's block can be darker than a bright "
            "one's background. After norm, a threshold means the same in each: so many standard deviations above "
            "that image's mean."
        )
        return [*([] if facts.repeated else [_dark_and_bright(facts)]), Text(f"{reason} {said}")]
    if (first, name, probe) == ("raw", "norm", "mean"):
        if difference["verdict"] in CLEAR and not facts.repeated:  # the verdict allows for other test images only
            said += " Other training images can erase or reverse that change."
        elif max(abs(score - facts.baseline) for score in (before, after)) < NEAR_BASELINE:
            said += " Both scores are near the baseline."
        said += f" {glossary.WHY_MEANS_FAIL} norm evens out the light, but cannot bring the shape back."
    return [Text(said)]


def _dark_and_bright(facts: Facts) -> Block:
    """A dark and a bright training image as the threshold rule sees them."""
    pair = inspection.dark_to_bright(facts.dataset, 2)
    pictures, thresholds = [], []
    for name, digits in (("raw", ".0f"), ("norm", ".1f")):
        shown = inspection.represented(facts.dataset, name, pair)
        threshold = inspection.chosen_threshold(facts.dataset, name)
        thresholds.append(f"{glossary.threshold_text(threshold)} on {name}")
        for row, (word, mask) in enumerate(zip(("dark", "bright"), masks_of(pair), strict=True)):
            under = f"block {shown.values[row][mask].mean():{digits}} on {shown.values[row][~mask].mean():z{digits}}"
            pictures.append(inspection.lit(shown.picture(f"{word}, {name}", row), shown.lit(threshold)[row], under))
    title = f"A dark and a bright image, with the pixels lit at {' and at '.join(thresholds)}"
    caption = "Lit pixels are amber or #; a few suffice for a box. Numbers are mean values."
    return inspection.gallery(*pictures, title=title, caption=caption)


def _scaling(facts: Facts) -> Text:
    raw, scaled = (facts.row("accuracy", repr=name)["chosen_threshold"] for name in ("raw", "scale"))
    example = f" ({glossary.threshold_text(raw)} becomes {glossary.threshold_text(scaled)})" if raw else ""
    return Text(
        "scale changes no prediction. It is a change of units, like centimetres to metres: every pixel, distance and "
        f"threshold shrinks alike{example}."
    )


def conclusion(facts: Facts, first: str) -> str:
    if not facts.rows("differences"):
        return f"There is nothing to compare {first} with. Give --repr twice to compare two representations."
    clear = [row for row in facts.rows("differences") if row["verdict"] in CLEAR]
    scope = f"On average over {facts.dataset.repeats:,} data sets" if facts.repeated else "On this data set"
    if not clear:
        return f"{scope}, no change from {first} is clear. More data sets (--repeats) may still show one."
    largest = max(clear, key=lambda row: abs(row["delta"]))
    size = f"{'gains' if largest['delta'] > 0 else 'loses'} {abs(largest['delta']):.4f}"
    return (
        f"{scope}, the {glossary.probe_name(largest['probe'])} {size} under {largest['repr']}. The images and "
        "the procedure are the same, so all of that comes from the representation."
    )
