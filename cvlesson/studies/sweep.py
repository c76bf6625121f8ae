"""Which settings does validation choose, and what do they score on test?"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cvlesson.core.results import Block, Cell, Chart, Note, Row, Section, Table
from cvlesson.core.ridge import EXACT_ROWS, LANDMARKS
from cvlesson.evaluation import stats
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.ops.registry import Call
from cvlesson.studies import figures, wording
from cvlesson.studies.advice import input_advice
from cvlesson.studies.dataset import Dataset, Findings
from cvlesson.studies.learning_curve import learning_curve
from cvlesson.studies.search import search, uses_network
from cvlesson.studies.selection import Scored, candidates, first_best, validated

Place = tuple[str, str, int]  # a candidate across repeats: its steps, its probe, and which of its values

_WORTH_A_MENTION = 0.02  # the gain on validation from steps that the winner does not need


class Swept(NamedTuple):
    scored: dict[Place, Scored]
    chosen: Place
    test: Outcome
    baseline: Scored | None  # after a search, something simpler than the winner, on test
    notes: Sequence[Note] = ()


class Sweep(NamedTuple):
    pipelines: Sequence[Pipeline]  # none: the automatic search
    probes: Sequence[Call]  # none: the search picks the probe too

    def measure(self, dataset: Dataset) -> Swept:
        notes: Sequence[Note] = ()
        if self.pipelines:
            scored = validated(dataset.split, candidates(dataset, self.pipelines, self.probes))
            winner, baseline = first_best(scored), None
        else:
            scored, winner, baseline, notes = search(dataset, self.probes)
        tests = dataset.split.test([winner.trial, baseline] if baseline else [winner.trial])
        places = _places(scored)
        chosen = next(place for place, each in places.items() if each is winner)
        return Swept(places, chosen, tests[0], Scored(baseline, tests[1]) if baseline else None, notes)

    def present(self, dataset: Dataset, repeats: Sequence[Swept]) -> Findings:
        picks = Counter(repeat.chosen for repeat in repeats)
        # What is saved comes from the first split alone: the others train on its test images.
        chosen = picks.most_common(1)[0][0] if dataset.generate else repeats[0].chosen
        typical = next(repeat for repeat in repeats if repeat.chosen == chosen)
        trial, tests = typical.scored[chosen].trial, [repeat.test for repeat in repeats]
        is_search, has_learned = not self.pipelines, stats.beats_chance(tests)
        table = _candidates(dataset, repeats, chosen, picks)
        blocks: list[Block] = [table] if is_search else [table, _curve(table)]
        blocks.append(wording.result_table(dataset, "sweep", trial, tests))
        recipe = dataset.split.fitter.scored_recipe(trial)
        gain = _gain(trial, typical, repeats)
        if is_search:
            blocks.append(_gain_table(gain))
        if dataset.illustrated and _has_steps(trial):
            blocks += figures.pipeline_steps(dataset, trial.pipeline)

        summary, related = [_AT_CHANCE], []
        if has_learned or dataset.generate:
            summary = [_choice(trial, recipe, gain, is_search, len(picks) > 1 and bool(dataset.generate))]
        if has_learned and is_search:
            scored = list(typical.scored.values())
            summary += _network_worth(scored, typical.scored[chosen]) or _for_other_models(scored, trial)
            related = [learning_curve(dataset, trial, wording.mean(test.score for test in tests))]
            if dataset.model and not self.probes:
                advice = input_advice(dataset)
                summary = [*advice.summary, *summary]  # what a fine-tuner acts on comes first
                related.append(advice._replace(summary=()))
        notes = [*repeats[0].notes, *_landmark_notes(dataset, trial), *wording.refitting_notes(dataset, self.pipelines)]
        if not all(probe.operation.takes_originals for probe in self.probes):
            notes += wording.resize_notes(dataset, self.pipelines)
        return Findings(Section("Preprocessing", blocks), summary, notes, tests, recipe, related=related)


_AT_CHANCE = "No pipeline is recommended: on test the best was not clearly above chance. Add images, or check labels."


def _has_steps(trial: Trial) -> bool:
    return len(trial.pipeline.calls) > (trial.pipeline.leading_resize is not None)


def _gain(trial: Trial, typical: Swept, repeats: Sequence[Swept]) -> Row | None:
    """Over the repeats that made the same choice, against the same baseline."""
    if typical.baseline is None:
        return None
    pairs = [
        (repeat.test.comparable, repeat.baseline.outcome.comparable)
        for repeat in repeats
        if repeat.baseline and (repeat.chosen, repeat.baseline.trial) == (typical.chosen, typical.baseline.trial)
    ]
    row: Row = {"repr": trial.pipeline.text, "against": "raw"}
    row |= {"probe": wording.probe_name(trial), "against_probe": wording.probe_name(typical.baseline.trial)}
    return row | wording.judged([stats.difference(*zip(*pairs, strict=True))])[0]


def _gain_table(gain: Row | None) -> Table:
    is_of_steps = gain is not None and gain["probe"] == gain["against_probe"]
    caption = "Both with the chosen probe." if is_of_steps else "The chosen probe against a simpler one."
    columns = ("repr", "against", "probe", "against_probe", "delta", "low", "high", "verdict")
    rows = [gain] if gain else []
    brief = [wording.without(row, "probe", "against_probe") for row in rows] if is_of_steps else None
    return Table("gain", "Gain on test", rows, caption, wording.SIGNED, brief, columns, detail=not is_of_steps)


def _choice(trial: Trial, recipe: Recipe, gain: Row | None, is_search: bool, varies: bool) -> str:
    probe = f"the probe {trial.probe.named}"
    often = ", which validation chose most often" if varies else ""
    if recipe.mixture and is_search:
        return f"The best features were {recipe.mixture}, of the images as they are ({probe}){often}."
    if is_search and not (gain and gain["probe"] == gain["against_probe"]):
        return f"Use {trial.pipeline.text} with {probe}{often}: no step that was tried did clearly better."
    sentence = f"Use the pipeline {trial.pipeline.text} with {probe}{often}"
    if gain:
        return f"{sentence}: on test {wording.change_in_words(gain, 'the images as they are')}."
    return f"{sentence}."


def _network_worth(scored: Sequence[Scored], winner: Scored) -> list[str]:
    """The chosen candidate, against the best on the other side: with the network, or without."""
    scored = [winner, *(each for each in scored if uses_network(each.trial) != uses_network(winner.trial))]
    network = [each for each in scored if uses_network(each.trial)]
    pixels = [each for each in scored if not uses_network(each.trial)]
    if not (network and pixels):
        return []
    found, verdict = stats.judged([stats.difference([first_best(network).outcome], [first_best(pixels).outcome])])[0]
    change = f"{100 * found.delta:+.1f} points ({100 * found.low:+.1f} to {100 * found.high:+.1f})"
    if verdict == "helps":
        return [f"A pretrained network helps: {change} on validation, against the best pixel features."]
    if verdict == "hurts":
        return [f"The frozen network is behind pixel features: {change} on validation. Fine-tune every layer."]
    return [f"A frozen network does not clearly help: {change} against pixel features. Fine-tune every layer."]


def _for_other_models(scored: Sequence[Scored], winner: Trial) -> list[str]:
    """A probe that makes its own features says little to someone whose model does not."""
    plain = [each for each in scored if each.trial.probe.name == "kernel"]
    bare = [each.outcome.score for each in plain if not _has_steps(each.trial)]
    if winner.probe.operation.takes_flat or not bare:
        return []
    best = first_best(plain)
    if best.outcome.score < bare[0] + _WORTH_A_MENTION:
        return []
    gain = 100 * (best.outcome.score - bare[0])
    return [f"For a model without convolutions, {best.trial.pipeline.text} did best: {gain:+.1f} points on validation."]


def _landmark_notes(dataset: Dataset, trial: Trial) -> list[Note]:
    if len(dataset.split.fitter.train) <= EXACT_ROWS or not trial.probe.operation.in_folds:
        return []
    text = f"Past {EXACT_ROWS:,} training images, the probe's kernel is approximated by {LANDMARKS:,} landmarks."
    return [Note("info", "landmarks", text)]


def _places(scored: Sequence[Scored]) -> dict[Place, Scored]:
    seen: Counter[tuple[str, str]] = Counter()
    places = {}
    for each in scored:
        name = (each.trial.pipeline.text, wording.probe_name(each.trial))
        places[(*name, seen[name])] = each
        seen[name] += 1
    return places


def _candidates(dataset: Dataset, repeats: Sequence[Swept], chosen: Place, picks: Counter[Place]) -> Table:
    rows: list[Row] = []
    differences, spelled = {}, []
    for place in dict.fromkeys(place for repeat in repeats for place in repeat.scored):
        runs = [repeat.scored[place] for repeat in repeats if place in repeat.scored]
        levels = [level for level in (wording.threshold_of(each.trial) for each in runs) if level is not None]
        spelled.append(place[1] if levels else runs[0].trial.probe.named)
        row: Row = {"repr": place[0], "probe": place[1], "threshold": wording.mean(levels) if levels else None}
        row |= {"validation": wording.mean(each.outcome.score for each in runs), "chosen": place == chosen}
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
