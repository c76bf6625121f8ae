"""Chapter 2: the same procedures on the same images, under several representations."""

from cvlesson.lesson import drawings, glossary, inspection
from cvlesson.lesson.chapters.close_up import WHY_MEANS_FAIL
from cvlesson.lesson.facts import Cells, Chapter, Facts, Suggestion
from cvlesson.render.blocks import Block, Gallery, Table, Text

TITLE = "2. Representations: does it matter how a pixel becomes a number?"
NEAR_BASELINE = 0.1  # a score within this of the baseline is called near it
CANNOT_TELL = "cannot-tell: picking other test images could move the score as much."
LUCK = Suggestion("Which changes were luck?", "normalize", {"repeats": 200})
NEXT = Suggestion("3. How was the threshold chosen?", "sweep")


def chapter(facts: Facts) -> Chapter:
    names, probes = _representations(facts), _probes(facts)
    evidence: list[Block] = [Text(procedures(facts)), scores(facts)]
    explained = set()
    if _has(facts, "norm", "threshold"):
        gallery, reason = dark_and_bright(facts)
        evidence += [_differences(facts) if facts.repeated else gallery]
        evidence.append(Text(f"{reason} {effect(facts, 'norm', 'threshold')}"))
        explained.add(("norm", "threshold"))
    elif len(names) > 1:
        evidence.append(_differences(facts))
    if _has(facts, "norm", "mean"):
        evidence.append(Text(" ".join(filter(None, [mean_image(facts), first_data_set(facts)]))))
        explained.add(("norm", "mean"))
    if scale_is_idle(facts):
        evidence.append(Text(scaling(facts)))
        explained |= {("scale", probe) for probe in probes}
    others = [(name, probe) for name in names[1:] for probe in probes if (name, probe) not in explained]
    if others:
        evidence.append(Text(" ".join(effect(facts, name, probe) for name, probe in others)))

    suggestions = [Suggestion("See the two mean images", "show", {"index": 0, "probe": "mean"}), NEXT]
    if not facts.repeated and len(names) > 1 and facts.can_be_typed:
        suggestions.insert(1, LUCK._replace(options={**facts.question.options, **LUCK.options}))
    return Chapter(TITLE, question(facts), evidence, conclusion(facts), suggestions)


def question(facts: Facts) -> str:
    known = [f"{name} {glossary.REPRESENTATIONS[name]}" for name in _representations(facts) if _is_known(name)]
    own = [name for name in _representations(facts) if not _is_known(name)]
    meanings = "; ".join(known + ([f"you asked for {glossary.listed(own)}"] if own else []))
    return f"The images stay the same, and only the way that a pixel becomes a number changes: {meanings}."


def procedures(facts: Facts) -> str:
    meanings = " ".join(map(glossary.probe_meaning, _probes(facts)))
    return (
        "A fixed procedure, or probe, then predicts whether each block is wide or tall. It may learn from the training "
        f"images, and is scored on others, the test images. {meanings}"
    )


def scores(facts: Facts) -> Table:
    """The accuracy table, with each verdict beside its score."""
    first, brief = _representations(facts)[0], []
    headers = {"repr": "repr", "chosen_threshold": "its threshold"}
    for row in facts.rows["accuracy"]:
        shown: Cells = {"repr": row["repr"]}
        for probe in _probes(facts):
            headers |= {probe: glossary.probe_name(probe), f"{probe}_verdict": f"vs {first}"}
            shown[probe] = row[probe]
            if len(facts.rows["accuracy"]) > 1:
                shown[f"{probe}_verdict"] = None if row["repr"] == first else _verdict(facts, row["repr"], probe)
            if f"{probe}_choice" in row:
                headers[f"{probe}_choice"] = "validation chose"
                shown[f"{probe}_choice"] = row[f"{probe}_choice"]
        if row["chosen_threshold"] is not None:
            shown["chosen_threshold"] = row["chosen_threshold"]
        brief.append(shown)
    doubtful = any(row["verdict"] == "cannot-tell" for row in facts.rows.get("differences", ()))
    caption = f"{facts.averaged} {CANNOT_TELL if doubtful else ''}".strip()
    share = "the share of test images predicted right" + (", averaged over the labels" * facts.dataset.balanced)
    title = f"{facts.metric.capitalize()}: {share} (baseline {facts.baseline:.4f})"
    return facts.table("accuracy", title=title, brief=brief, headers=headers, caption=caption)


def dark_and_bright(facts: Facts) -> tuple[Gallery, str]:
    """A dark and a bright training image as the threshold rule sees them, and what they show."""
    dataset, pair = facts.dataset, inspection.dark_to_bright(facts.dataset, 2)
    masks = inspection.masks_of(pair)
    pictures, thresholds, means = [], [], {}
    for name, digits in (("raw", ".0f"), ("norm", ".1f")):
        trial = inspection.tuned(dataset, inspection.pipeline(name), inspection.probe("threshold"))
        shown, threshold = inspection.represented(dataset, trial.pipeline, pair), inspection.threshold_of(trial)
        thresholds.append(f"{glossary.threshold_text(threshold)} on {name}")
        for row, word in enumerate(("dark", "bright")):
            block, rest = (float(shown.values[row][where].mean()) for where in (masks[row], ~masks[row]))
            means[name, word] = block, rest
            under = f"block {block:{digits}} on {rest:z{digits}}"
            pictures.append(drawings.lit(shown.picture(f"{word}, {name}", row), shown.lit(threshold)[row], under))
    title = f"A dark and a bright image, with the pixels lit at {' and at '.join(thresholds)}"

    caption = "Lit pixels are amber or #; a few suffice for a box. The numbers are means."

    (dark_block, _), (_, bright_background) = means["raw", "dark"], means["raw", "bright"]
    if round(dark_block) < round(bright_background):
        reason = (
            f"No one raw threshold suits both dark and bright images: one image's block (mean {dark_block:.0f}) can "
            f"be darker than another's background ({bright_background:.0f})."
        )
    else:
        reason = "A raw threshold that suits a dark image lights the background of a much brighter one."
    reason += " After norm, a threshold means the same in each: so many standard deviations above that image's mean."
    return Gallery(title, [("", pictures)], caption, exact=True), reason


def effect(facts: Facts, name: str, probe: str) -> str:
    first = _representations(facts)[0]
    moved = glossary.change(_score(facts, first, probe), _score(facts, name, probe), _verdict(facts, name, probe))
    return f"From {first} to {name}, the {glossary.probe_name(probe)} {moved}."


def mean_image(facts: Facts) -> str:
    distance = max(abs(_score(facts, name, "mean") - facts.baseline) for name in ("raw", "norm"))
    near = " So it stays near the baseline." if distance < NEAR_BASELINE else ""
    return f"{effect(facts, 'norm', 'mean')} {WHY_MEANS_FAIL} norm evens out the light, but cannot undo that.{near}"


def first_data_set(facts: Facts) -> str:
    """With --repeats: whether the mean image's change on the first data set alone held up."""
    if not facts.repeated:
        return ""
    trials = [
        inspection.tuned(facts.dataset, inspection.pipeline(n), inspection.probe("mean")) for n in ("raw", "norm")
    ]
    before, after = (outcome.score for outcome in facts.dataset.evaluator.test(trials))
    alone = f"On the first data set alone it {glossary.movement(before, after)}"
    overall = _difference(facts, "norm", "mean")
    if overall["low"] <= after - before <= overall["high"]:
        return f"{alone}."
    if after < before and overall["verdict"] != "hurts":
        return f"{alone}: that fall was luck."
    if after > before and overall["verdict"] != "helps":
        return f"{alone}: that rise was luck."
    return f"{alone}: luck moves a single result that far from the average."


def scaling(facts: Facts) -> str:
    example = ""
    thresholds = {row["repr"]: row["chosen_threshold"] for row in facts.rows["accuracy"]}
    if thresholds["raw"] is not None:
        raw, scaled = (glossary.threshold_text(thresholds[name]) for name in ("raw", "scale"))
        example = f" ({raw} becomes {scaled})"
    return (
        "scale changes no prediction. It is a change of units, like centimetres to metres: every pixel, distance and "
        f"threshold shrinks alike{example}."
    )


def conclusion(facts: Facts) -> str:
    names, probes = _representations(facts), _probes(facts)
    if len(names) == 1:
        best = max(probes, key=lambda probe: _score(facts, names[0], probe))
        return (
            f"On {names[0]} the {glossary.probe_name(best)} scores {_score(facts, names[0], best):.4f}, against a "
            f"baseline of {facts.baseline:.4f}. Give --repr twice to compare two representations."
        )
    clear = [row for row in facts.rows["differences"] if row["verdict"] in ("helps", "hurts")]
    if not clear:
        return (
            f"No representation differs from {names[0]} by more than luck here. More images (--count) or more data "
            "sets (--repeats) can show a smaller difference."
        )
    largest = max(clear, key=lambda row: abs(row["delta"]))
    size = f"{'gain' if largest['delta'] > 0 else 'loss'} of {abs(largest['delta']):.4f}"
    return (
        f"The images and the {glossary.probe_name(largest['probe'])} did not change, so its whole {size} under "
        f"{largest['repr']} comes from the representation."
    )


def _differences(facts: Facts) -> Table:
    return facts.table("differences", title=f"Change from {_representations(facts)[0]}", caption=glossary.INTERVAL)


def _representations(facts: Facts) -> list[str]:
    return [row["repr"] for row in facts.rows["accuracy"]]


def _probes(facts: Facts) -> list[str]:
    columns = list(facts.rows["accuracy"][0])
    return [name for name in columns if name not in ("repr", "chosen_threshold") and not name.endswith("_choice")]


def _is_known(name: str) -> bool:
    return name in glossary.REPRESENTATIONS


def _has(facts: Facts, name: str, probe: str) -> bool:
    """Whether the table compares this representation with raw, under this probe."""
    names = _representations(facts)
    return names[0] == "raw" and name in names and probe in _probes(facts)


def scale_is_idle(facts: Facts) -> bool:
    return all(_has(facts, "scale", probe) and _verdict(facts, "scale", probe) == "same" for probe in _probes(facts))


def _score(facts: Facts, name: str, probe: str) -> float:
    return next(row[probe] for row in facts.rows["accuracy"] if row["repr"] == name)


def _difference(facts: Facts, name: str, probe: str) -> Cells:
    return next(row for row in facts.rows["differences"] if (row["repr"], row["probe"]) == (name, probe))


def _verdict(facts: Facts, name: str, probe: str) -> str:
    return _difference(facts, name, probe)["verdict"]
