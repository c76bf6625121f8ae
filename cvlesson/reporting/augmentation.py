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
from cvlesson.ops.policy import Policy
from cvlesson.ops.registry import Call
from cvlesson.render.blocks import Block, Code, Gallery, Table
from cvlesson.reporting import wording
from cvlesson.reporting.evidence import thumbnails
from cvlesson.reporting.wording import Part
from cvlesson.selection.augmentation import Augmented, Benefit, Fault, Measurement
from cvlesson.selection.label_effects import LabelEffect
from cvlesson.utils.arrays import Row
from cvlesson.utils.errors import Note, a_few

SIDE, MOST_GALLERIES, MOST_CLASSES = 160, 4, 6  # so that a page stays small
_SLIGHT_HUE = 0.05  # of the circle; a turn this small leaves a colour its name
_OBSTACLES = {"features": "the images are rows of features", "chance": "the classifier does no better than chance"}
_OBJECTIONS = {
    "breaks": "{breaks}",
    "suspect": "may change the label of {suspect}",
    "unjudged": "most classes could not be checked for changed labels",
    "hurts": "raises the validation log loss",
    "upright": "these images have a right way up",
}


def augmentation_part(dataset: Dataset, result: Augmented) -> Part:
    study, repeats, found, _, policy = result
    is_standard = not (study.setups or study.policy)
    title = "The given policy" if study.policy else "Recommended policy" if is_standard else "Best policy on validation"
    advice: list[Block] = [_policy_table(policy, title), *([_left_out(found)] if is_standard else [])]
    if dataset.illustrated and policy.augmentations:
        advice.append(Code("The policy as torchvision code", as_code(policy, "torchvision"), detail=True))
    evidence: list[Block] = [_counts(found, repeats) if dataset.generate else _verdicts(found, is_standard)]
    evidence += _broken_examples(dataset, found) if dataset.illustrated else []
    evidence += [_slices(repeats, study.train_size)] if study.train_size else []
    evidence += _benefit(dataset, result, is_standard)

    setup, scored = found.trial.setup, wording.result_table(dataset, "augment", found.trial, result.headline)
    gain = wording.judged([stats.difference(result.headline, [repeat.test_none for repeat in repeats])])[0]
    title, brief = "The policy against no augmentation, on test", [gain] * bool(setup.augmentations)
    confirmation = Table("confirmation", title, [{"setup": setup.text} | gain], "", wording.SIGNED, brief)
    scored = scored._replace(
        title=f"A quick classifier with the policy, on test ({dataset.metric})",
        caption=f"This classifier only compares transforms: do not expect its score of your model. {scored.caption}",
        brief=[wording.without(row, "setup") for row in scored.brief or ()] if setup.is_composed else scored.brief,
    )
    # The transforms that a user names are a question about those, so their evidence leads.
    blocks = [*advice, *evidence] if is_standard else [*evidence, *advice]
    blocks += [table._replace(detail=is_standard) for table in (confirmation, scored)]
    notes = _warnings(found)
    notes += [] if study.train_size else wording.choosing_notes(dataset.split, found.folds, "Transforms were measured")
    notes += [] if found.trial.probe.operation.takes_originals else wording.resize_notes(dataset, study.pipelines)
    return Part("augmentation", blocks, _advice(result, gain, is_standard), notes)


def break_in_words(fault: Fault) -> str:
    call, effect, classes, needless = fault
    if needless:
        return f"{call} relabels {a_few([classes[label] for label in needless])}, which it was not seen to change"
    return f"{call} {_turns(effect, classes)}"


def _turns(effect: LabelEffect, classes: Sequence[str]) -> str:
    turns = [f"{classes[f.label]} into {classes[f.becomes or 0]}" for f in effect.findings if f.verdict == "becomes"]
    return f"turns {a_few(turns, 2)}" if turns else f"breaks {effect.broken_count:,} labels"


def _advice(result: Augmented, gain: Row, is_standard: bool) -> list[str]:
    def name(call: Call) -> str:
        return call.name if is_standard else call.named

    study, _, found, benefits, policy = result
    if found.obstacle:
        return [f"No augmentation is recommended: {_OBSTACLES[found.obstacle]}, so no transform can be checked."]
    used = ", ".join(name(each.call) + " (with relabelling)" * bool(each.remap) for each in policy.augmentations)
    change = f"on test {wording.change_in_words(gain, 'no augmentation')}"
    if study.policy:
        said = [f"A quick classifier was trained with the policy: {change}."]
    elif not used:
        said = ["No augmentation is recommended: no transform that keeps labels was seen to help."]
    elif is_standard:
        said = [f"To train a network, augment with {used}."]
        if gain["verdict"] == "hurts":
            said.append(f"Also try a run without them, since they hurt a quick classifier: {change}.")
    elif gain["verdict"] == "helps":
        said = [f"Augment with {used}: {change}."]
    else:
        said = [f"No gain is confirmed for {used}, the best on validation: {change}."]
    # A report may also say to keep the colour, which these would seem to contradict.
    distorting = a_few([name(each.call) for each in policy.augmentations if _distorts_colour(each.call)])
    if distorting and found.checked.channels > 1 and not study.policy:
        said.append(f"{distorting} changes the colours of only some training images, and did no harm on validation.")

    # A milder form may keep labels, and a break by a transform that the user named is listed as a problem.
    unsaid = {name(each.call) for each in (*policy.augmentations, *found.asked) if not each.relabel}
    broken = sorted({name(call) for call, effect in found.effects.items() if effect.broken} - unsaid)
    said += [f"Never use {' or '.join(broken)} with unchanged labels: images turn into another class."] * bool(broken)
    if is_standard:  # the table of what was left out says the rest
        return said
    effects = {text: found.effects[call] for call, text in found.names.items()}
    suspect = [text for text, effect in effects.items() if effect.suspect and not effect.broken]
    explained = [text for text, effect in effects.items() if effect.broken]
    hurting = [each.setup for each in benefits if each.verdict == "hurts" and each.setup not in explained]
    said += [f"Look at the output of {a_few(suspect, 5)} before use: some images may change class."] * bool(suspect)
    return said + [f"Avoid {a_few(hurting, 5)}: the validation score fell beyond noise."] * bool(hurting)


def _distorts_colour(call: Call) -> bool:
    return call.name in ("retone", "grayscale", "invert") or call.options.get("hue", 0) > _SLIGHT_HUE


def _policy_table(policy: Policy, title: str) -> Table:
    columns, rows = ("transform", "probability", "spare", "remap", "evidence"), []
    for entry in policy.entries():
        remap = ", ".join(f"{old} -> {new}" for old, new in entry["remap"].items())
        entry |= {"spare": ", ".join(entry["spare"]) or None, "remap": remap or None}
        rows.append({name: entry.get(name) for name in columns})
    empty = [name for name in columns if all(row[name] is None for row in rows)]
    named = [each.call.named for each in policy.augmentations]
    brief = [wording.without(row, *empty) | {"transform": name} for row, name in zip(rows, named, strict=True)]
    caption = "They run in this order, each with its own probability." * (len(rows) > 1)
    if policy.probability is not None:
        caption = f"{policy.probability:.0%} of the training images get one of these, picked at random."
    headers = {"spare": "excluded", "remap": "Relabels"}
    return Table("policy", title, rows, caption, {"probability": ".2f"}, brief, columns, headers)


def _left_out(found: Measurement) -> Table:
    rows: list[Row] = []
    milder = {each.call.name: str(each.call) for each in found.trial.setup.augmentations}
    for call, objection in found.left_out.items():
        effect, classes = found.effects[call], found.checked.classes
        values = {"breaks": _turns(effect, classes), "suspect": [classes[label] for label in effect.suspect]}
        reason = wording.filled(_OBJECTIONS[objection], values)
        rows.append({"transform": str(call), "reason": reason, "instead": milder.get(call.name)})
    return Table("left_out", "Left out of the policy", rows, columns=("transform", "reason", "instead"))


def _counts(found: Measurement, repeats: Sequence[Measurement]) -> Table:
    rows: list[Row] = []
    for call, name in found.names.items():
        count = stats.mean(each.effects[call].broken_count for each in repeats)
        rows.append({"transform": name, "broken": count, "of": len(found.checked)})
    return Table("broken", "Training labels that a transform breaks", rows, "", {"broken": ".2f"})


def _verdicts(found: Measurement, is_detail: bool) -> Table:
    classes, columns = found.checked.classes, ("transform", "class", "verdict", "becomes", "share", "reason")
    rows: list[Row] = []
    for call, name in found.names.items():
        for each in found.effects[call].findings:
            becomes = None if each.becomes is None else classes[each.becomes]
            cells = name, classes[each.label], each.verdict, becomes, each.share, each.reason or None
            rows.append(dict(zip(columns, cells, strict=True)))
    brief = [_line(name, found.effects[call].findings, classes) for call, name in found.names.items()]
    title = "What each transform does to labels"
    caption = "Percentages estimate how much of a class changes. no-break-found is no proof: a classifier can miss one."
    return Table("labels", title, rows, caption, {"share": ".2f"}, brief, columns, detail=is_detail)


def _line(name: str, findings: Sequence[ClassVerdict], classes: Sequence[str]) -> Row:
    having = {verdict: [f for f in findings if f.verdict == verdict] for verdict in get_args(AuditVerdict)}
    turns = [f"{classes[f.label]} -> {classes[f.becomes or 0]} ({f.share:.0%})" for f in having["becomes"]]
    phrases = [a_few(turns, 10)] if turns else []
    if having["suspect"]:
        phrases.append("suspect: " * bool(turns) + a_few([classes[f.label] for f in having["suspect"]], 6))
    if blind := having["cannot-tell"]:
        which = f"any class ({blind[0].reason})" if blind == findings else a_few([classes[f.label] for f in blind], 4)
        phrases.append(f"cannot tell for {which}")
    return {"transform": name, "verdict": next(filter(having.get, having)), "classes": "; ".join(phrases)}


def _slices(repeats: Sequence[Measurement], size: int) -> Table:
    rows: list[Row] = []
    for name, (examples, _) in repeats[0].sliced.items():
        scores = zip(*(repeat.sliced[name][1] for repeat in repeats if name in repeat.sliced), strict=True)
        means = {f"slice_{number}": stats.mean(own) for number, own in enumerate(scores, 1)}
        rows.append({"setup": name, "examples": examples, **means})
    return Table("slices", f"Test scores from slices of {size:,} training images", rows)


def _benefit(dataset: Dataset, result: Augmented, is_detail: bool) -> list[Block]:
    caption = wording.verdict_caption(dataset, "no augmentation, on validation")
    if result.shown.none.margins is not None:
        caption += " Ranked by log loss, which is less noisy than the score."
    rows = [each._asdict() for each in result.benefits]
    brief = [wording.without(row, "merit") for row in sorted(rows, key=lambda row: row["rank"])]
    table = Table("benefit", "Benefit", rows, caption, wording.SIGNED, brief, Benefit._fields, detail=is_detail)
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
            factor = max(before.image(0).shape[:2]) / audited.shapes[row].max()
            after = transformed(scaled(call, factor), before, dataset.seed, copy)
            shown = ((before, old), (after, f"after {name}"), (original(real_row), f"a real {new}"))
            strips.append(("", [thumbnails(image, [0], [label], side=SIDE)[0] for image, label in shown]))
        caption = "An image, the same image transformed, and a real image of the class that it then looks like."
        galleries += [Gallery(f"What {name} does to labels", strips, caption)] if strips else []
    return galleries[:MOST_GALLERIES]


def _warnings(found: Measurement) -> list[Note]:
    notes, asked = [], dict.fromkeys(found.asked)
    if idle := [each for each in asked if each.relabel and not (each.needs_label or each.true_labels)]:
        text = f"No label changes under {a_few(idle)}: no class was seen to turn wholly into another."
        notes.append(Note("warning", "no-relabel", text))
    if some := [each.call for each in asked if each.excluded or (each.relabel and found.effects[each.call].excluded)]:
        text = f"Applying {a_few(some)} to only some classes is not recommended: its artefacts can give the class away."
        notes.append(Note("warning", "some-classes", text))
    return notes
