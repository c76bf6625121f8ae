"""What the study of transforms says: what each does to labels and to the score, and which to use."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from cvlesson.checks.label_audit.verdicts import AuditVerdict, ClassVerdict
from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.export.code import as_code
from cvlesson.ops.augmentation import scaled, transformed
from cvlesson.ops.parsing import parse_call
from cvlesson.ops.policy import Policy
from cvlesson.render.blocks import Block, Code, Gallery, Table
from cvlesson.reporting import wording
from cvlesson.reporting.evidence import thumbnails
from cvlesson.reporting.wording import Part
from cvlesson.selection.augmentation import Augmented, Fault, Measurement
from cvlesson.selection.label_effects import LabelEffect
from cvlesson.utils.arrays import Row
from cvlesson.utils.errors import Note, a_few


def _policy_table(shown: Policy, is_given: bool) -> Table:
    classes, rows = shown.classes, []
    for number, each in enumerate(shown.augmentations):
        row: Row = {
            "transform": str(each.call.pinned),
            "probability": each.probability,
            "spare": ", ".join(classes[label] for label in each.excluded) or None,
            "remap": ", ".join(f"{classes[old]} -> {classes[new]}" for old, new in each.remap) or None,
            "evidence": shown.evidence[number] or None if shown.evidence else None,
        }
        rows.append(row)
    columns = ("transform", "probability", "spare", "remap", "evidence")
    empty = [name for name in columns if all(row[name] is None for row in rows)]
    named = [each.call.named for each in shown.augmentations]
    brief = [wording.without(row, *empty) | {"transform": name} for row, name in zip(rows, named, strict=True)]
    if shown.probability is None:
        caption = "They run in this order, each with its own probability." if len(rows) > 1 else ""
    else:
        caption = f"{shown.probability:.0%} of the training images get one of these, picked at random."
    title = "The given policy" if is_given else "Recommended policy"
    headers = {"spare": "excluded", "remap": "Relabels"}
    return Table("policy", title, rows, caption, {"probability": ".2f"}, brief, columns, headers)


SIDE, MOST_GALLERIES, MOST_CLASSES = 160, 4, 6  # so that a page stays small
_OBSTACLES = {"features": "the images are rows of features", "chance": "the classifier does no better than chance"}
_OBJECTIONS = {
    "breaks": "{breaks}",
    "suspect": "may change the label of {suspect}",
    "unjudged": "the audit cannot tell whether it keeps labels",
    "hurts": "measured to hurt the validation log-likelihood",
    "upright": "the images cannot be turned upside down",
}


def augmentation_part(dataset: Dataset, result: Augmented) -> Part:
    study, repeats, shown, _, policy = result
    is_standard = not (study.setups or study.policy)
    confirmed = wording.judged([stats.difference(result.headline, [repeat.test_none for repeat in repeats])])[0]
    advice: list[Block] = [_policy_table(policy, is_given=study.policy is not None)]
    advice += [_left_out(shown)] if is_standard else []
    if dataset.illustrated and policy.augmentations:
        advice.append(Code("The policy as torchvision code", as_code(policy, "torchvision"), detail=True))
    evidence: list[Block] = [
        _counts(shown, repeats) if dataset.generate else _verdicts(shown)._replace(detail=is_standard)
    ]
    evidence += _broken_examples(dataset, shown) if dataset.illustrated else []
    evidence += [_slices(repeats, study.train_size)] if study.train_size else []
    evidence += _benefit(dataset, result, is_standard)

    setup, scored = shown.trial.setup, wording.result_table(dataset, "augment", shown.trial, result.headline)
    title = "The policy against no augmentation, on test"
    confirmation = Table(
        "confirmation",
        title,
        [{"setup": setup.text} | confirmed],
        "",
        wording.SIGNED,
        [confirmed] * bool(setup.augmentations),
    )
    scored = scored._replace(
        title=f"A quick classifier with the policy, on test ({dataset.metric})",
        caption=f"It serves to compare transforms, so its score is not the one to expect of a model. {scored.caption}",
        brief=[wording.without(row, "setup") for row in scored.brief or ()] if setup.is_composed else scored.brief,
    )
    # The transforms that a user names are a question about those, so their evidence leads.
    blocks = [*advice, *evidence] if is_standard else [*evidence, *advice]
    blocks += [table._replace(detail=is_standard) for table in (confirmation, scored)]
    notes = _warnings(shown)
    notes += [] if study.train_size else wording.choosing_notes(dataset.split, shown.folds, "Transforms were measured")
    notes += [] if shown.trial.probe.operation.takes_originals else wording.resize_notes(dataset, study.pipelines)
    return Part("augmentation", blocks, _advice(result, confirmed), notes)


def break_in_words(fault: Fault) -> str:
    call, effect, classes, needless = fault
    if needless:
        return f"{call} relabels {a_few([classes[label] for label in needless])}, which it was not seen to change"
    return f"{call} {_turns(effect, classes)}"


def _turns(effect: LabelEffect, classes: Sequence[str]) -> str:
    turns = [f"{classes[f.label]} into {classes[f.becomes or 0]}" for f in effect.findings if f.verdict == "becomes"]
    return f"turns {a_few(turns, 2)}" if turns else f"breaks {effect.broken_count:,} labels"


def _advice(result: Augmented, confirmed: Row) -> list[str]:
    found, policy = result.shown, result.policy
    if found.obstacle:
        return [f"No policy is recommended: {_OBSTACLES[found.obstacle]}, so no transform can be checked."]
    used = [
        (each.call.named if result.study.setups else each.call.name) + " (relabelling)" * bool(each.remap)
        for each in policy.augmentations
    ]
    change = f"on test {wording.change_in_words(confirmed, 'no augmentation')}"
    if result.study.policy:
        said = [f"A quick classifier was trained with the policy: {change}."]
    elif result.study.setups:
        said = [
            f"Add {', '.join(used)}: {change}."
            if used
            else "Add no transform: none that keeps labels was seen to help."
        ]
    else:
        said = [f"To fine-tune a network, train with {', '.join(used)}."]
        if confirmed["verdict"] == "hurts":
            said.append(f"That hurts a quick classifier, so compare a run without them: {change}.")
        kept = {each.call.name for each in policy.augmentations if not each.remap}  # a milder form may hold
        broken = list(
            {call.name: None for call, effect in found.effects.items() if effect.broken and call.name not in kept}
        )
        return said + [f"Never use {' or '.join(broken)} with labels kept: classes turn into others."] * bool(broken)
    suspect = [
        name for call, name in found.names.items() if found.effects[call].suspect and not found.effects[call].broken
    ]
    if repaired := [each.call.named for each in found.asked if each.relabel and found.effects[each.call].broken]:
        said.append(f"Use {a_few(repaired)} only with relabelling: classes turn into others.")
    hurting = [each.setup for each in result.benefits if each.verdict == "hurts"]
    said += [f"Look before using {a_few(suspect, 5)}: copies of some classes are often misread."] * bool(suspect)
    return said + [f"These lowered the validation score beyond noise: {a_few(hurting, 5)}."] * bool(hurting)


def _left_out(found: Measurement) -> Table:
    rows: list[Row] = []
    for transform, objection, instead in found.recommendation.left_out:
        effect, classes = found.effects[parse_call("transform", transform)], found.checked.classes
        values = {"breaks": _turns(effect, classes), "suspect": [classes[label] for label in effect.suspect]}
        rows.append(
            {"transform": transform, "reason": wording.filled(_OBJECTIONS[objection], values), "instead": instead}
        )
    return Table("left_out", "Left out of the policy", rows, columns=("transform", "reason", "instead"))


def _counts(shown: Measurement, repeats: Sequence[Measurement]) -> Table:
    rows: list[Row] = [
        {
            "transform": name,
            "broken": stats.mean(each.effects[call].broken_count for each in repeats),
            "of": len(shown.checked),
        }
        for call, name in shown.names.items()
    ]
    return Table("broken", "Training labels that a transform breaks", rows, "", {"broken": ".2f"})


def _verdicts(found: Measurement) -> Table:
    classes, columns = found.checked.classes, ("transform", "class", "verdict", "becomes", "share", "reason")
    cells = [
        (
            name,
            classes[f.label],
            f.verdict,
            None if f.becomes is None else classes[f.becomes],
            f.share,
            f.reason or None,
        )
        for call, name in found.names.items()
        for f in found.effects[call].findings
    ]
    rows: list[Row] = [dict(zip(columns, each, strict=True)) for each in cells]
    brief = [_line(name, found.effects[call].findings, classes) for call, name in found.names.items()]
    caption = "Shares are estimates. no-break-found does not mean safe: the audit sees only what its classifier can."
    return Table("labels", "What each transform does to labels", rows, caption, {"share": ".2f"}, brief, columns)


def _line(name: str, findings: Sequence[ClassVerdict], classes: Sequence[str]) -> Row:
    having = {verdict: [f for f in findings if f.verdict == verdict] for verdict in get_args(AuditVerdict)}
    phrases = [
        a_few([f"{classes[f.label]} -> {classes[f.becomes or 0]} ({f.share:.0%})" for f in having["becomes"]], 10)
    ]
    if having["suspect"]:
        phrases.append("suspect: " * bool(phrases[0]) + a_few([classes[f.label] for f in having["suspect"]], 6))
    if blind := having["cannot-tell"]:
        which = f"any class ({blind[0].reason})" if blind == findings else a_few([classes[f.label] for f in blind], 4)
        phrases.append(f"cannot tell for {which}")
    return {"transform": name, "verdict": next(filter(having.get, having)), "classes": "; ".join(filter(None, phrases))}


def _slices(repeats: Sequence[Measurement], size: int) -> Table:
    rows: list[Row] = []
    for name, (examples, _) in repeats[0].sliced.items():
        scores = zip(*(repeat.sliced[name][1] for repeat in repeats if name in repeat.sliced), strict=True)
        means = {f"slice_{number}": stats.mean(own) for number, own in enumerate(scores, 1)}
        rows.append({"setup": name, "examples": examples, **means})
    return Table("slices", f"Test scores from slices of {size:,} training images", rows)


def _benefit(dataset: Dataset, result: Augmented, is_standard: bool) -> list[Block]:
    ranked = sorted(result.benefits, key=lambda each: -round(each.likelihood_gain, 12))
    columns = ("setup", "rank", "delta", "low", "high", "verdict", "merit")
    rows: list[Row] = [
        dict(zip(columns, (b.setup, ranked.index(b) + 1, *b.difference[:3], b.verdict, b.likelihood_gain), strict=True))
        for b in result.benefits
    ]
    caption = wording.verdict_caption(dataset, "no augmentation, on validation")
    if result.shown.none.margins is not None:
        caption += " Ranked by log-likelihood, which is less noisy than the score."
    brief = [wording.without(rows[result.benefits.index(each)], "merit") for each in ranked]
    table = Table("benefit", "Benefit", rows, caption, wording.SIGNED, brief, columns, detail=is_standard)
    return [table, wording.interval_chart("Each setup against no augmentation", brief, "setup")] if rows else [table]


def _broken_examples(dataset: Dataset, found: Measurement) -> list[Gallery]:
    audited, galleries = found.checked, []

    def original(row: int) -> ImageSet:
        """The audited row from its file, at a size to look at. Its random draws follow its digest."""
        image = dataset.images.take(np.flatnonzero(dataset.images.ids == audited.ids[row])[:1])
        return image.resized(image.median_size.within(SIDE))

    for call, name in found.names.items():
        strips = []
        examples = [each.example for each in found.effects[call].findings if each.example]
        for row, real_row, copy in examples[:MOST_CLASSES]:
            before, (old, new) = original(row), (audited.classes[audited.labels[each]] for each in (row, real_row))
            after = transformed(
                scaled(call, max(before.image(0).shape[:2]) / audited.shapes[row].max()), before, dataset.seed, copy
            )
            shown = ((before, old), (after, f"after {name}"), (original(real_row), f"a real {new}"))
            strips.append(("", [thumbnails(image, [0], [label], side=SIDE)[0] for image, label in shown]))
        caption = "An image, its transformed copy, and a real image of the class that the copy passes for."
        galleries += [Gallery(f"What {name} does to labels", strips, caption)] if strips else []
    return galleries[:MOST_GALLERIES]


def _warnings(found: Measurement) -> list[Note]:
    notes = []
    asked = list(dict.fromkeys(found.asked))
    idle = [each for each in asked if each.relabel and not (each.needs_label or each.true_labels)]
    if idle:
        text = f"The audit found no class that turns wholly into another, so no label changes under {a_few(idle)}."
        notes.append(Note("warning", "no-relabel", text))
    partial = [each for each in asked if each.excluded or (each.relabel and found.effects[each.call].excluded)]
    if partial:
        text = (
            f"A policy with {a_few([each.call for each in partial])} would have to leave some classes out, and the "
            "traces of a transform can give away the classes that get it. No recommended policy does that."
        )
        notes.append(Note("warning", "some-classes", text))
    return notes
