"""What a comparison and a sweep say: their tables, and the advice on preprocessing."""

from collections import Counter
from itertools import chain

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.stats import is_worse
from cvlesson.ops.stack import Stack
from cvlesson.render.blocks import Block, Chart, Table
from cvlesson.reporting import wording
from cvlesson.reporting.expectation import new_sources
from cvlesson.reporting.pictures import pipeline_steps
from cvlesson.reporting.wording import Part
from cvlesson.selection.advice import LEAST_LOSS, InputAdvice
from cvlesson.selection.search import first_best
from cvlesson.selection.sweep import Choice, Comparison, Swept
from cvlesson.utils.arrays import TRAIN, Cell, Row
from cvlesson.utils.errors import Note
from cvlesson.utils.ridge import EXACT_ROWS, LANDMARKS

_FIT_WORDS = {"stretch": "stretched to fit", "crop": "centre-cropped", "pad": "padded"}

_SEEN_BY = {"hog": "edges", "strokes": "strokes", "colour": "colour", "mobilenet": "MobileNet"}
_WORTH_A_MENTION = 0.02  # the gain on validation from steps that the winner does not need


def comparison_part(dataset: Dataset, study: Comparison) -> Part:
    rows = [_accuracy_row(dataset, study, name) for name in study.representations]
    has_threshold = any(row["chosen_threshold"] is not None for row in rows)
    brief = None if has_threshold else [wording.without(row, "chosen_threshold") for row in rows]
    title = f"Test {'balanced ' * dataset.balanced}accuracy of each classifier"
    first = next(iter(study.representations))
    outcomes = {cell: [each.outcome for each in own] for cell, own in study.tested.items()}
    pairs = [cell for cell in outcomes if cell[0] != first]
    judged = wording.judged([stats.difference(outcomes[name, probe], outcomes[first, probe]) for name, probe in pairs])
    differences: list[Row] = [{"repr": n, "probe": p, **row} for (n, p), row in zip(pairs, judged, strict=True)]
    blocks: list[Block] = [
        Table("accuracy", title, rows, "", {"chosen_threshold": ".2f"}, brief),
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
    table, unchecked = _candidates(choice), []
    blocks: list[Block] = [table, _curve(table)] if study.pipelines else [table]
    blocks.append(
        wording.result_table(dataset, "sweep", trial, choice.headline, new_sources=new_sources(dataset, choice))
    )
    blocks += [] if study.pipelines else [_gain_table(gain)]
    blocks += pipeline_steps(dataset, trial.pipeline) if dataset.illustrated and trial.steps else []
    blocks += [_views(choice)] if trial.probe.name == "stack" and not dataset.generate else []
    points = ["No pipeline is recommended: on test the best was not clearly above chance. Add images, or check labels."]
    if stats.beats_chance(choice.headline):
        points = [_choice(choice, gain), *([] if study.pipelines else _beside_the_winner(choice.shown))]
    if choice.advice:
        blocks.append(_advice_table(choice.advice))
        points += _advice(choice.advice)
    elif dataset.model and not study.probes:
        unchecked = ["Input size, cropping and colour for fine-tuning: there was too little to compare them on."]
    notes = wording.choosing_notes(dataset.split, choice.shown.folds, "The search chose") if choice.shown.folds else []
    if len(dataset.split.rows(TRAIN)) > EXACT_ROWS and trial.probe.operation.is_ridge:
        text = (
            f"Past {EXACT_ROWS:,} training images, the kernel is approximated from a sample of {LANDMARKS:,} (Nyström)."
        )
        notes.append(Note("info", "landmarks", text))
    if not all(probe.operation.takes_originals for probe in study.probes):
        notes += wording.resize_notes(dataset, study.pipelines)
    return Part("preprocessing", blocks, points, notes, unchecked)


def _gain(choice: Choice) -> Row | None:
    """Over the repeats that made the same choice, against the same baseline."""
    shown, trial = choice.shown, choice.trial
    if shown.baseline is None:
        return None
    pairs = [
        (repeat.test, repeat.baseline.outcome)
        for repeat in choice.repeats
        if repeat.baseline and (repeat.chosen, repeat.baseline.trial) == (shown.chosen, shown.baseline.trial)
    ]
    row: Row = {"repr": trial.pipeline.text, "against": "raw", "probe": trial.probe_name}
    row["against_probe"] = shown.baseline.trial.probe_name
    return row | wording.judged([stats.difference(*zip(*pairs, strict=True))])[0]


def _choice(choice: Choice, gain: Row | None) -> str:
    trial, baseline = choice.trial, choice.shown.baseline
    if trial.probe.name == "stack" and not trial.steps:
        shares = Counter[str]()
        for row in _views(choice).rows:
            shares[_sees(str(row["view"]))] += row["weight"]  # type: ignore[assignment, operator]
        *first, last = (f"{share:.0%} on {sees}" for sees, share in shares.most_common() if share >= 0.1)
        return f"The classifier relies {', '.join(first)}{' and ' * bool(first)}{last}."
    sentence = f"Use the pipeline {trial.pipeline.text} with the classifier {trial.probe.named}"
    if gain and baseline and baseline.trial.probe.name == trial.probe.name:
        return f"{sentence}: on test {wording.change_in_words(gain, 'the images as they are')}."
    return f"{sentence}." if choice.study.pipelines else f"{sentence}: no step that was tried did clearly better."


def _sees(view: str) -> str:
    return _SEEN_BY.get(view.partition("@")[0], "the pretrained network")


def _views(choice: Choice) -> Table:
    stack = choice.fitter.learned(choice.trial)
    assert isinstance(stack, Stack)
    rows: list[Row] = []
    for view, weight in sorted(stack.weights.items(), key=lambda item: -item[1]):
        sees = _sees(view) + f" at {view.partition('@')[2]} pixels" * ("@" in view)
        rows.append({"view": view, "sees": sees, "weight": weight / sum(stack.weights.values())})
    caption = "Each view has a classifier of its own. The weights are those that predict held-out images best."
    return Table("views", "What the classifier relies on", rows, caption, {"weight": ".0%"})


def _beside_the_winner(swept: Swept) -> list[str]:
    """A classifier that makes its own features says little to someone whose model does not."""
    plain = [each for each in swept.scored.values() if each.trial.probe.name == "kernel"]
    bare = [each.outcome for each in plain if not each.trial.steps]
    makes_features = not swept.scored[swept.chosen].trial.probe.operation.takes_flat
    if makes_features and bare and is_worse(bare[0], first_best(plain).outcome, _WORTH_A_MENTION):
        return [f"For a model without convolutions, {first_best(plain).trial.pipeline.text} did best on validation."]
    return []


def _advice_table(advice: InputAdvice) -> Table:
    rows: list[Row] = []
    for question, (best, outcomes) in advice.tried.items():
        for choice, outcome in outcomes.items() if len(outcomes) > 1 else ():
            cells = dict(zip(("delta", "low", "high"), stats.difference([outcome], [outcomes[best]]), strict=False))
            row: Row = {"question": question, "choice": str(choice), "score": outcome.score, "advised": choice == best}
            rows.append(row | (dict.fromkeys(cells) if choice == best else cells))
    caption = (
        f"With the network frozen, by cross-validation on {advice.images:,} non-test images; read the differences, "
        "not the scores. Each is against the advised choice."
    )
    headers = {"question": "setting", "choice": "value"}
    return Table("advice", "Input for fine-tuning", rows, caption, wording.SIGNED, headers=headers)


def _advice(advice: InputAdvice) -> list[str]:
    how = f", {_FIT_WORDS[advice.fit]}" if len(advice.tried["fit"][1]) > 1 else ""
    points = [f"To fine-tune a network, give it {advice.size.width}x{advice.size.height} pixels{how}."]
    colours = advice.tried["colour"][1]
    if "grey" in colours and is_worse(colours["grey"], colours["colour"], LEAST_LOSS):
        loss = stats.difference([colours["grey"]], [colours["colour"]])
        points.append(f"Keep the colour: without it the score changes by {wording.points(loss)}.")
    return points


def _gain_table(gain: Row | None) -> Table:
    is_of_steps = gain is not None and gain["probe"] == gain["against_probe"]
    caption = "Both with the chosen probe." if is_of_steps else "The chosen probe against a simpler one."
    columns = ("repr", "against", "probe", "against_probe", "delta", "low", "high", "verdict")
    rows = [gain] if gain else []
    brief = [wording.without(row, "probe", "against_probe") for row in rows] if is_of_steps else None
    return Table("gain", "Gain on test", rows, caption, wording.SIGNED, brief, columns, detail=not is_of_steps)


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


_VERSUS = {"helps": "better", "hurts": "worse"}


def _curve(table: Table) -> Chart:
    def spelled(cell: Cell) -> str:
        return f"{cell:.2f}" if isinstance(cell, float) else str(cell or "")

    shown = table.brief or table.rows
    varying = [name for name in ("repr", "probe", "threshold") if len({row.get(name) for row in shown}) > 1]
    labels = [" · ".join(spelled(row[name]) for name in varying or ["repr"]) for row in shown]
    marked = [index for index, row in enumerate(table.rows) if row["chosen"]]
    scores = [row["validation"] for row in table.rows]
    return Chart("curve", "The sweep", "validation score", labels, scores, marked, "The ringed point was chosen.")
