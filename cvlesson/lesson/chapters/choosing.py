"""Chapter 3: settings are chosen on validation, and test is read once."""

from cvlesson.lesson import glossary
from cvlesson.lesson.chapters import task
from cvlesson.lesson.facts import Cells, Chapter, Facts, Suggestion
from cvlesson.render.blocks import Block, Table, Text

TITLE = "3. Choosing a setting: how, without fooling yourself?"
BAR = 30  # characters for a score of 1
TOO_LOW_OR_HIGH = (
    "Too low a threshold lights the background as well, so the box grows past the block. Too high a threshold misses "
    "part of the block, or all of it."
)
NEXT = Suggestion("4. Can changed copies stand in for more labels?", "augment")
_AGAINST_CHOSEN = {"hurts": "worse", "helps": "better", "same": "the same", "cannot-tell": "within luck of it"}


def chapter(facts: Facts) -> Chapter:
    evidence: list[Block] = [candidates(facts)]
    if _varies_threshold_only(facts):
        evidence.append(Text(TOO_LOW_OR_HIGH))
    evidence.append(Text(choice(facts)))
    if credit := who_knew(facts):
        evidence.append(Text(credit))
    other = "norm" if facts.result("sweep")["repr"] == "raw" else "raw"
    suggestions = [Suggestion(f"Try the thresholds for {other}", "sweep", {"repr": other}), NEXT]
    return Chapter(TITLE, introduction(facts), evidence, conclusion(facts), suggestions)


def introduction(facts: Facts) -> str:
    if _varies_threshold_only(facts):
        opening = f"{glossary.PROBES['threshold']} Which threshold should it use on {facts.result('sweep')['repr']}?"
    else:
        opening = "Each candidate is a representation (repr) and a procedure (probe). Which should be used?"
    return f"{opening} A choice always looks good on the images that it was made on. {task.splitting(facts.data)}"


def candidates(facts: Facts, bars: bool = True) -> Table:
    rows, brief = facts.rows["candidates"], []
    varying = [name for name in ("repr", "probe", "threshold") if len({row[name] for row in rows}) > 1] or ["repr"]
    for row in rows:
        shown: Cells = {name: row[name] for name in (*varying, "validation")}
        if bars and _varies_threshold_only(facts):
            shown["bar"] = "#" * round(BAR * row["validation"])
        if facts.repeated:
            shown["chosen_share"] = row["chosen_share"]
        shown["verdict"] = "chosen" if row["chosen"] else _AGAINST_CHOSEN.get(row["verdict"])
        brief.append(shown)
    headers = {"validation": facts.metric, "bar": " ", "chosen_share": "won", "verdict": "vs the chosen one"}
    title = f"{facts.metric.capitalize()} (the share of right predictions) on the validation images"
    caption = f"{facts.averaged} won: the share of them that chose it." if facts.repeated else ""
    return facts.table("candidates", title=title, brief=brief, headers=headers, caption=caption)


def choice(facts: Facts) -> str:
    rows, result = facts.rows["candidates"], facts.result("sweep")
    chosen = next(row for row in rows if row["chosen"])
    if len(rows) == 1:
        picked = f"With one candidate there is nothing to choose. It scores {chosen['validation']:.4f} on validation."
    elif facts.repeated:
        picked = f"Validation chose {_name(facts, chosen)} most often, but each data set made its own choice."
    else:
        ties = sum(row["validation"] == chosen["validation"] for row in rows)
        best = "the best score" if ties == 1 else "the first to reach the best score"
        picked = (
            f"Validation chooses {_name(facts, chosen)}, with {chosen['validation']:.4f}, {best}. But the best of "
            f"{len(rows):,} tries is partly luck, so a validation score is not one to report."
        )
    if facts.repeated:
        spread = f"The mean of {facts.dataset.repeats:,} test scores is {result['test']:.4f}, and the long-run mean"
    else:
        spread = (
            f"On the {facts.data['test']:,} test images, which had no say, it scores {result['test']:.4f}. Other test "
            f"images would give another figure: its true {facts.metric}"
        )
    return f"{picked} {spread} very likely lies from {result['low']:.4f} to {result['high']:.4f} (a 95% interval)."


def who_knew(facts: Facts) -> str:
    result = facts.result("sweep")
    if result["probe"] != "threshold":
        return ""
    return (
        f"That {result['test']:.4f} belongs to a rule written by someone who knew the task: that the label is the "
        "shape of one bright box. The rule learned nothing but its threshold, and would be useless for telling cats "
        "from dogs."
    )


def conclusion(facts: Facts) -> str:
    return (
        f"Choose on validation, then read test once, and report that: {facts.result('sweep')['test']:.4f}. Going back "
        "to choose again after seeing it would turn test into a second validation set, with nothing left to check on."
    )


def _varies_threshold_only(facts: Facts) -> bool:
    rows = facts.rows["candidates"]
    return len(rows) > 1 and {(row["repr"], row["probe"]) for row in rows} == {(rows[0]["repr"], "threshold")}


def _name(facts: Facts, row: Cells) -> str:
    if _varies_threshold_only(facts):
        return f"the threshold {glossary.threshold_text(row['threshold'])}"
    at = "" if row["threshold"] is None else f" at {glossary.threshold_text(row['threshold'])}"
    return f"{row['repr']} with the {glossary.probe_name(row['probe'])}{at}"
