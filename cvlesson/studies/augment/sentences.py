"""What the study of transforms says in a summary."""

from collections.abc import Sequence

from cvlesson.core.errors import a_few
from cvlesson.core.results import Note, Row
from cvlesson.ops.augmentation import Augmentation
from cvlesson.ops.policy import Policy
from cvlesson.studies import wording
from cvlesson.studies.augment.break_gate import fault_of
from cvlesson.studies.augment.measurement import Measurement


def advice(found: Measurement, policy: Policy, confirmed: Row, benefit: Sequence[Row], is_given: bool) -> list[str]:
    if found.obstacle:
        return [f"No policy is recommended: {found.obstacle}, so no transform can be checked."]
    if is_given:
        return _of_given(found, confirmed) + _doubts(found, benefit)
    if policy.evidence:
        return _of_standard(found, policy, confirmed)
    return _of_named(found, policy, confirmed) + _doubts(found, benefit)


def _of_given(found: Measurement, confirmed: Row) -> list[str]:
    faults = [fault_of(each, found.effects[each.call], found.checked.classes) for each in found.asked]
    said = [f"The policy teaches wrong labels: {'; '.join(filter(None, faults))}."] if any(faults) else []
    return [*said, f"A probe was trained with the policy: on test {_change(confirmed)}."]


def _of_standard(found: Measurement, policy: Policy, confirmed: Row) -> list[str]:
    used = [each.call.name + (" (relabelling)" if each.remap else "") for each in policy.augmentations]
    said = [f"Train with {', '.join(used)}."]
    kept = {each.call.name for each in policy.augmentations if not each.remap}  # a milder form may hold
    broken = [call.name for call, effect in found.effects.items() if effect.broken and call.name not in kept]
    breaking = list(dict.fromkeys(broken))
    left_out = [entry.transform.split(":")[0] for entry in found.recommendation.left_out]
    care = [f"Never use {' or '.join(breaking)} with labels kept: classes turn into others."] if breaking else []
    care += [f"Left out or weakened: {a_few(list(dict.fromkeys(left_out)), 4)}."] if left_out else []
    said.append(" ".join(care) or "None was seen to change a label. For code: augment --export torchvision.")
    delta, low, high = (100 * float(confirmed[name] or 0) for name in ("delta", "low", "high"))
    change = f"With them a quick probe scores {delta:+.1f} points on test ({low:+.1f} to {high:+.1f})"
    endings = {"helps": ".", "hurts": ", so compare a training run with and without them."}
    return [*said, change + endings.get(str(confirmed["verdict"]), "; only training can show their full gain.")]


def _of_named(found: Measurement, policy: Policy, confirmed: Row) -> list[str]:
    used = ", ".join(_described(each, policy.classes) for each in policy.augmentations)
    nothing = "Add no transform: none that keeps labels was seen to help."
    said = [f"Add {used}: on test {_change(confirmed)}." if used else nothing]
    effects = {name: found.effects[call] for call, name in found.names.items()}
    breaks = [f"{name} {effect.in_words}" for name, effect in effects.items() if effect.broken]
    return said + ([f"Avoid these with their labels kept: {'; '.join(breaks)}."] if breaks else [])


def _change(confirmed: Row) -> str:
    return wording.change_in_words(confirmed, "no augmentation")


def unchecked(found: Measurement) -> list[str]:
    unknown = [name for call, name in found.names.items() if found.effects[call].is_unknown]
    if unknown:
        reason = next(effect.findings[0].reason for effect in found.effects.values() if effect.is_unknown)
        which = "transforms" if len(unknown) == len(found.names) > 1 else a_few(unknown)
        return [f"The effect of {which} on labels: {reason}."]
    used = [*found.asked, *found.recommendation.setup.augmentations]
    unjudged = sorted({label for each in used for label in found.effects[each.call].unjudged})
    names = a_few([found.checked.classes[label] for label in unjudged])
    return [f"The effect of transforms on the label {names}: --table labels says why."] if unjudged else []


def warnings(found: Measurement) -> list[Note]:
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


def _described(augmentation: Augmentation, classes: Sequence[str]) -> str:
    relabelled = a_few([classes[old] for old, _ in augmentation.remap])
    return augmentation.call.named + (f" (relabelling {relabelled})" if relabelled else "")


def _doubts(found: Measurement, benefit: Sequence[Row]) -> list[str]:
    said = []
    effects = {name: found.effects[call] for call, name in found.names.items()}
    suspect = [name for name, effect in effects.items() if effect.suspect and not effect.broken]
    if suspect:
        said.append(f"Look before using {a_few(suspect, 5)}: copies of some classes are often misread.")
    hurting = [str(row["setup"]) for row in benefit if row["verdict"] == "hurts"]
    if hurting:
        said.append(f"These lowered the validation score beyond noise: {a_few(hurting, 5)}.")
    return said
