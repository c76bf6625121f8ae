"""What a comparison and a sweep say: their tables, and the advice on preprocessing."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.stats import is_worse
from cvlesson.ops.stack import Stack
from cvlesson.render.blocks import Block, Table
from cvlesson.reporting import wording
from cvlesson.reporting.expectation import new_sources
from cvlesson.reporting.wording import Part
from cvlesson.selection.advice import LEAST_LOSS, InputAdvice
from cvlesson.selection.sweep import Choice, Comparison
from cvlesson.utils.arrays import TRAIN, Row
from cvlesson.utils.errors import Note
from cvlesson.utils.ridge import EXACT_ROWS, LANDMARKS

_FIT_WORDS = {"stretch": "stretched to fit", "crop": "centre-cropped", "pad": "padded"}
_SEEN_BY = {"hog": "edges", "strokes": "line shapes", "colour": "colour", "mobilenet": "a second network, MobileNet"}
_VERSUS = {"helps": "better", "hurts": "worse", "cannot-tell": "within noise"}


def comparison_part(dataset: Dataset, study: Comparison) -> Part:
    rows = [_accuracy_row(dataset, study, name) for name in study.representations]
    has_threshold = any(row["chosen_threshold"] is not None for row in rows)
    brief = None if has_threshold else [wording.without(row, "chosen_threshold") for row in rows]
    title = f"Test {wording.metric_name(dataset.balanced)} of each classifier"
    caption = "These scores compare pipelines. For the score to expect of a model, run sweep or report."
    first = next(iter(study.representations))
    outcomes = {cell: [each.outcome for each in own] for cell, own in study.tested.items()}
    pairs = [cell for cell in outcomes if cell[0] != first]
    judged = wording.judged([stats.difference(outcomes[name, probe], outcomes[first, probe]) for name, probe in pairs])
    differences: list[Row] = [{"repr": n, "probe": p, **row} for (n, p), row in zip(pairs, judged, strict=True)]
    blocks: list[Block] = [
        Table("accuracy", title, rows, caption, {"chosen_threshold": ".2f"}, brief),
        Table("differences", "Differences", differences, wording.verdict_caption(dataset, first), wording.SIGNED),
    ]
    if differences:
        blocks.append(wording.interval_chart(f"Each representation against {first}", differences, "repr", "probe"))
    return Part("representations", blocks, notes=wording.resize_notes(dataset, chain(*study.representations.values())))


def _accuracy_row(dataset: Dataset, study: Comparison, name: str) -> Row:
    row: Row = {"repr": name, "chosen_threshold": None}
    for probe, calls in study.probes.items():
        trials, outcomes, _ = zip(*study.tested[name, probe], strict=True)
        row[probe] = stats.mean(outcome.score for outcome in outcomes)
        if trials[0].threshold is not None:
            row["chosen_threshold"] = stats.mean(trial.threshold for trial in trials)
        if dataset.split.leaked.any():
            row[f"{probe}_clean"] = wording.clean_score(outcomes[0])
        if len(calls) > 1 or any(len(listed) > 1 for listed in study.representations.values()):
            picks = Counter(f"{t.pipeline.text} {t.probe}" if len(calls) > 1 else t.pipeline.text for t in trials)
            row[f"{probe}_choice"] = picks.most_common(1)[0][0]
    return row


def sweep_part(dataset: Dataset, choice: Choice) -> Part:
    study, trial, gain = choice.study, choice.trial, _gain(choice)
    result = wording.result_table(dataset, "sweep", trial, choice.headline, new_sources=new_sources(dataset, choice))
    blocks, unchecked = [_candidates(choice), result], []
    blocks += [] if study.pipelines else [gain]
    blocks += [_views(choice)] if trial.probe.name == "stack" and not dataset.generate else []
    points = [_choice(choice, gain.rows)]
    if choice.advice:
        blocks.append(_advice_table(choice.advice))
        points += _advice(choice.advice)
    elif dataset.model and not study.probes:
        unchecked = ["Input size, cropping and colour for fine-tuning: there was too little to compare them on."]
    notes = wording.choosing_notes(dataset.split, choice.shown.folds, "The search chose") if choice.shown.folds else []
    if len(dataset.split.rows(TRAIN)) > EXACT_ROWS and trial.probe.operation.is_ridge:
        text = f"Past {EXACT_ROWS:,} training images, the kernel is approximated from {LANDMARKS:,} of them (Nyström)."
        notes.append(Note("info", "landmarks", text))
    if not all(probe.operation.takes_originals for probe in study.probes):
        notes += wording.resize_notes(dataset, study.pipelines)
    return Part("preprocessing", blocks, points, notes, unchecked)


def _gain(choice: Choice) -> Table:
    """Over the repeats that made the same choice, against the same baseline."""
    shown, trial = choice.shown, choice.trial
    columns = ("repr", "against", "probe", "against_probe", "delta", "low", "high", "verdict")
    table = Table("gain", "Gain on test over a simpler choice", [], formats=wording.SIGNED, columns=columns)
    if shown.baseline is None:
        return table
    pairs = [
        (repeat.test, repeat.baseline.outcome)
        for repeat in choice.repeats
        if repeat.baseline and (repeat.chosen, repeat.baseline.trial) == (shown.chosen, shown.baseline.trial)
    ]
    row: Row = {"repr": trial.pipeline.text, "against": "raw", "probe": trial.probe_name}
    row["against_probe"] = shown.baseline.trial.probe_name
    row |= wording.judged([stats.difference(*zip(*pairs, strict=True))])[0]
    if row["probe"] != row["against_probe"]:
        return table._replace(rows=[row], detail=True)
    return table._replace(rows=[row], brief=[wording.without(row, "probe", "against_probe")])


def _choice(choice: Choice, gains: Sequence[Row]) -> str:
    trial, baseline = choice.trial, choice.shown.baseline
    if not stats.beats_chance(choice.headline):
        return "No pipeline is recommended: on test the best was not clearly above chance. Add images, or check labels."
    if trial.probe.name == "stack" and not trial.steps:
        shares = Counter[str]()
        for row in _views(choice).rows:
            shares[str(row["sees"]).partition(" at ")[0]] += round(100 * float(row["weight"] or 0))
        relies = ", ".join(f"{sees} {share}%" for sees, share in shares.most_common(3))
        return f"The classifier takes the images as they are, and relies most on: {relies}."
    sentence = f"Use the pipeline {trial.pipeline.text} with the classifier {trial.probe.named}"
    if baseline and baseline.trial.probe.name == trial.probe.name:
        return f"{sentence}: on test {wording.change_in_words(gains[0], 'the images as they are')}."
    return f"{sentence}."


def _views(choice: Choice) -> Table:
    stack, rows = choice.fitter.learned(choice.trial), list[Row]()
    assert isinstance(stack, Stack)
    for view, weight in Counter(stack.weights).most_common():
        name, _, side = view.partition("@")
        sees = _SEEN_BY.get(name, "the pretrained network") + f" at {side} pixels" * bool(side)
        rows.append({"view": view, "sees": sees, "weight": weight / sum(stack.weights.values())})
    caption = "One model is fitted to each, and they vote. The sets overlap, so a low weight is no reason to drop one."
    headers = {"view": "features", "sees": "from"}
    return Table("views", "The classifier's sets of features", rows, caption, {"weight": ".0%"}, headers=headers)


def _advice_table(advice: InputAdvice) -> Table:
    rows: list[Row] = []
    for question, (best, outcomes) in advice.tried.items():
        for choice, outcome in outcomes.items() if len(outcomes) > 1 else ():
            cells = dict(zip(("delta", "low", "high"), stats.difference([outcome], [outcomes[best]]), strict=False))
            row: Row = {"question": question, "choice": str(choice), "score": outcome.score, "advised": choice == best}
            rows.append(row | (dict.fromkeys(cells) if choice == best else cells))
    caption = f"A frozen network, cross-validated on {advice.images:,} non-test images. Compare within a setting only."
    headers = {"question": "setting", "choice": "value"}
    return Table("advice", "Input for fine-tuning", rows, caption, wording.SIGNED, headers=headers)


def _advice(advice: InputAdvice) -> list[str]:
    how = f", {_FIT_WORDS[advice.fit]}" if len(advice.tried["fit"][1]) > 1 else ""
    points = [f"To fine-tune a network, give it {advice.size.width}x{advice.size.height} pixels{how}."]
    colours = advice.tried["colour"][1]
    if "grey" in colours and is_worse(colours["grey"], colours["colour"], LEAST_LOSS):
        loss = stats.difference([colours["grey"]], [colours["colour"]])
        points.append(f"Do not convert its images to grey: that cost a frozen network {-100 * loss.delta:.1f} points.")
    return points


def _candidates(choice: Choice) -> Table:
    repeats, chosen, picks = choice.repeats, choice.shown.chosen, Counter(each.chosen for each in choice.repeats)
    rows: list[Row] = []
    differences, spelled = {}, []
    for place in dict.fromkeys(place for repeat in repeats for place in repeat.scored):
        runs = [repeat.scored[place] for repeat in repeats if place in repeat.scored]
        levels = [each.trial.threshold for each in runs if each.trial.threshold is not None]
        spelled.append(place[1] if levels else runs[0].trial.probe.named)
        row: Row = {"repr": place[0], "probe": place[1], "threshold": stats.mean(levels) if levels else None}
        row |= {"validation": stats.mean(each.outcome.score for each in runs), "chosen": place == chosen}
        row |= {"stage": runs[0].stage} if runs[0].stage else {}
        row |= {"chosen_share": picks[place] / len(repeats)} if len(repeats) > 1 else {}
        rows.append(row | dict.fromkeys(("delta", "low", "high", "verdict")))
        both = [repeat.scored for repeat in repeats if place in repeat.scored and chosen in repeat.scored]
        if both and place != chosen:
            differences[len(rows) - 1] = stats.difference(*([r[p].outcome for r in both] for p in (place, chosen)))
    for index, judged in zip(differences, wording.judged(list(differences.values())), strict=True):
        rows[index] |= judged
    unused = ["threshold"] if all(row["threshold"] is None for row in rows) else []
    hidden = ["low", "high", "delta", "stage", *unused]
    brief = [
        wording.without(row, *hidden, "verdict")
        | {"probe": probe, "vs chosen": _VERSUS.get(str(row["verdict"]), row["verdict"])}
        for row, probe in zip(rows, spelled, strict=True)
    ]
    if "stage" in rows[0]:  # a search has more rows than are shown
        brief.sort(key=lambda row: (not row["chosen"], -float(row["validation"] or 0)))
    return Table("candidates", "Candidates on validation", rows, "", {"threshold": ".2f", "chosen_share": ".2f"}, brief)
