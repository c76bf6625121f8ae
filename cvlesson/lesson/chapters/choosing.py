"""Chapter 3: settings are chosen on validation, and test is read once."""

from cvlesson.lesson import glossary
from cvlesson.lesson.chapters import task
from cvlesson.lesson.facts import Cells, Chapter, Evidence, Facts, Suggestion
from cvlesson.render.blocks import Table, Text

BAR = 30  # characters for a score of 1
TOO_LOW_OR_HIGH = (
    "Too low a threshold lights the background as well, so the box grows past the block. Too high a threshold misses "
    "part of the block, or all of it."
)
NEXT = Suggestion("4. Can changed copies help?", "augment")
_AGAINST_CHOSEN = {"hurts": "worse", "helps": "better", "same": "the same", "cannot-tell": "too close to tell"}


def chapter(facts: Facts, bars: bool = True) -> Chapter:
    rows, result = facts.rows("candidates"), facts.row("result", study="sweep")
    varying = [name for name in ("repr", "probe", "threshold") if len({row[name] for row in rows}) > 1] or ["repr"]
    opening = "Each candidate is a representation and a classifier. Which should be used?"
    evidence: Evidence = {"candidates": [_candidates(facts, varying, bars)], "choice": [_choice(facts, result)]}
    if varying == ["threshold"]:
        opening = f"{glossary.PROBES['threshold']} Which threshold should it use on {result['repr']}?"
        evidence["candidates"].append(Text(TOO_LOW_OR_HIGH))
    if result["probe"] == "threshold":
        credit = (
            f"That {result['test']:.4f} belongs to a rule written by someone who knew the task: that the label is the "
            "shape of one bright box. The rule learned nothing but its threshold, and would be useless for telling "
            "cats from dogs."
        )
        evidence["choice"].append(Text(credit))
    other = "norm" if result["repr"] == "raw" else "raw"
    return Chapter(
        "3. Choosing a setting: how, without fooling yourself?",
        f"{opening} A choice is flattered by the images that it was made on. {task.splitting(facts.row('data'))}",
        evidence,
        f"Choose on validation, then read test once, and report that: {result['test']:.4f}. Going back to choose "
        "again after seeing it would turn test into a second validation set, with nothing left to check on.",
        [Suggestion(f"Try the thresholds for {other}", "sweep", {"repr": other}), NEXT],
    )


def _candidates(facts: Facts, varying: list[str], bars: bool) -> Table:
    brief = []
    for row in facts.rows("candidates"):
        shown = {name: row[name] for name in (*varying, "validation", "chosen_share") if name in row}
        if bars and varying == ["threshold"]:
            shown["bar"] = "#" * round(BAR * row["validation"])
        brief.append(shown | {"verdict": "chosen" if row["chosen"] else _AGAINST_CHOSEN.get(row["verdict"])})
    headers = {"validation": facts.metric, "bar": " ", "chosen_share": "won", "verdict": "vs the chosen one"}
    title = f"{facts.metric.capitalize()} (the share of right predictions) on the validation images"
    caption = f"{facts.averaged} won: the share of them that chose it." if facts.repeated else ""
    return facts.table("candidates", title=title, brief=brief, headers=glossary.HEADERS | headers, caption=caption)


def _choice(facts: Facts, result: Cells) -> Text:
    chosen = facts.row("candidates", chosen=True)
    at = "" if chosen["threshold"] is None else f" at {glossary.threshold_text(chosen['threshold'])}"
    name = f"{chosen['repr']} with the {glossary.probe_name(chosen['probe'])}{at}"
    often, once = "most often; each data set made its own choice", "the first candidate with the best score"
    how = often if facts.repeated else once
    return Text(
        f"Validation chooses {name}, {how}. Do not report its {chosen['validation']:.4f} there, since the best of "
        f"several tries is partly luck. On the {facts.row('data')['test']:,} test images, which played no part in the "
        f"choice, it scores {result['test']:.4f}. Other test images would give another figure: its true {facts.metric} "
        f"very likely lies from {result['low']:.4f} to {result['high']:.4f} (a 95% interval)."
    )
