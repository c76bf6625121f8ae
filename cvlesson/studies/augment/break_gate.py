"""What `--fail-on break` finds."""

from collections.abc import Sequence

from cvlesson.core.errors import a_few
from cvlesson.core.results import GateResult
from cvlesson.ops.augmentation import Augmentation
from cvlesson.studies.label_checker import Effects, LabelEffect


def break_gate(asked: Sequence[Augmentation], effects: Effects, classes: Sequence[str]) -> GateResult:
    """Judges the transforms that the user named, or those of a given policy. A recommended one could never fail."""

    def refused(why: str, hint: str) -> GateResult:
        return GateResult("break", None, None, 0, why, hint)

    asked = [each for each in dict.fromkeys(asked) if not each.true_labels]
    if not asked:
        why = "no transform is named that could break a label, and a recommended policy leaves such transforms out"
        return refused(why, "name the transforms that you train with in --try, or give augment --policy FILE")
    faults = [fault for each in asked if (fault := fault_of(each, effects[each.call], classes))]
    if faults:
        return GateResult("break", False, len(faults), 0, "; ".join(faults))
    for each in asked:
        effect = effects[each.call]
        if blind := [f for f in effect.findings if f.label in effect.unjudged and f.label not in each.excluded]:
            which = "any class" if effect.is_unknown else a_few([classes[finding.label] for finding in blind])
            why = f"the audit cannot tell what {each.call} does to {which}: {blind[0].reason}"
            return refused(why, "add images, or drop the gate and look at the copies that augment --out writes")
    suspect = [classes[label] for label in sorted({label for each in asked for label in effects[each.call].suspect})]
    caveat = f", but copies of {a_few(suspect)} are suspect" if suspect else ""
    return GateResult("break", True, 0, 0, f"no break was found{caveat}")


def fault_of(augmentation: Augmentation, effect: LabelEffect, classes: Sequence[str]) -> str:
    """How its copies get wrong labels, or ""."""
    given, true = dict(augmentation.remap), dict(effect.remap)
    for label in effect.broken:
        is_repaired = label in true and given.get(label) == true[label]
        if not is_repaired and label not in augmentation.excluded:
            return f"{augmentation.call} {effect.in_words}"
    cleared = {finding.label for finding in effect.findings if finding.verdict == "no-break-found"}
    needless = [classes[old] for old, new in given.items() if old != new and old in cleared]
    return f"{augmentation.call} relabels {a_few(needless)}, which it was not seen to change" if needless else ""
