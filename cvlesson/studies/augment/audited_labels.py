"""The label checker for a user's images: the label audit, and a choice that trusts only what it cleared."""

from collections.abc import Mapping, Sequence

from cvlesson.checks.label_audit.subset import working_sample
from cvlesson.checks.label_audit.verdicts import Finding, audit
from cvlesson.core.errors import a_few
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Row, Table
from cvlesson.evaluation import stats
from cvlesson.evaluation.engine import Split
from cvlesson.ops.augmentation import NO_SETUP, Augmentation, Setup
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.studies.augment import workspace
from cvlesson.studies.label_checker import Effects, LabelEffect, Workspace
from cvlesson.studies.setup_scores import SetupScores

COMBINED = (2, 4)  # how many of the best transforms are tried together
NAMED_PROBABILITY = 0.5  # of a transform that the user named; it is measured with half the weight on its copies


class AuditedLabels:
    def workspace(
        self, images: ImageSet, split: Split, probes: Sequence[Call], train_size: int | None, slices: int
    ) -> Workspace:
        return workspace.sampled(images, split, probes, train_size, slices)

    def images(self, split: Split, pipeline: Pipeline) -> ImageSet:
        return working_sample(split.fitter.entering(pipeline, split.non_test), split.model, split.seed)[1]

    def assess(self, images: ImageSet, calls: Sequence[Call], split: Split) -> dict[Call, LabelEffect]:
        findings = audit(images, calls, split.model, split.seed) if calls else []
        return {call: _effect([each for each in findings if each.call == call], images) for call in calls}

    def choose(self, scores: SetupScores, setups: Sequence[Setup], effects: Effects) -> Setup:
        """The best of the setups that can be made sound, or of their best transforms composed."""
        sound = []
        for setup in setups:
            if all(effects[each.call].is_harmless or effects[each.call].is_exchange for each in setup.augmentations):
                repaired = [_sound(each, effects[each.call]) for each in setup.augmentations]
                sound.append(setup if tuple(repaired) == setup.augmentations else Setup.of(repaired))
        scores.measure(sound)
        helpful = sorted((setup for setup in sound if scores.merit(setup) > 0), key=scores.merit, reverse=True)
        by_name: dict[str, Augmentation] = {}
        for setup in helpful:
            for each in setup.augmentations:
                by_name.setdefault(each.call.name, each)
        mixes = [Setup.of(list(by_name.values())[:count]) for count in COMBINED if len(by_name) > count // 2]
        # Several transforms are composed in a policy, so that is how they are measured.
        options = [setup if len(setup.augmentations) == 1 else as_composed(setup) for setup in (*helpful, *mixes)]
        scores.measure(options)
        best = scores.best(options)
        return best if stats.beats_chance([scores.outcome(best)]) else NO_SETUP

    def table(self, images: ImageSet, names: Mapping[Call, str], repeats: Sequence[Effects]) -> Table:
        classes, effects = images.classes, repeats[0]
        rows: list[Row] = [
            {
                "transform": name,
                "class": classes[finding.label],
                "verdict": finding.verdict,
                "becomes": None if finding.becomes is None else classes[finding.becomes],
                "share": finding.share,
                "reason": finding.reason or None,
            }
            for call, name in names.items()
            for finding in effects[call].findings
        ]
        brief = [_line(name, effects[call].findings, classes) for call, name in names.items()]
        caption = "Shares are estimates. no-break-found does not mean safe: the audit sees only what its probes can."
        caption += " The audit is that of one split." if len(repeats) > 1 else ""
        columns = ("transform", "class", "verdict", "becomes", "share", "reason")
        return Table("labels", "What each transform does to labels", rows, caption, {"share": ".2f"}, brief, columns)


def as_composed(setup: Setup) -> Setup:
    """With probabilities, and with the transforms that need the label first, as a policy has them."""
    if setup.is_composed:
        return setup
    ordered = sorted(setup.augmentations, key=lambda each: not each.needs_label)
    return Setup(setup.text, tuple(each._replace(probability=NAMED_PROBABILITY) for each in ordered))


def _sound(augmentation: Augmentation, effect: LabelEffect) -> Augmentation:
    return effect.repaired(augmentation.call) if effect.remap else augmentation


def _effect(findings: Sequence[Finding], images: ImageSet) -> LabelEffect:
    def having(verdict: str) -> tuple[int, ...]:
        return tuple(each.label for each in findings if each.verdict == verdict and counts[each.label])

    classes, counts = images.classes, images.class_counts()
    turns = [(each.label, each.becomes) for each in findings if each.verdict == "becomes" and each.becomes is not None]
    remap = tuple((each.label, each.becomes) for each in findings if each.remappable and each.becomes is not None)
    words = "turns " + a_few([f"{classes[old]} into {classes[new]}" for old, new in turns], 2) if turns else ""
    return LabelEffect(having("becomes"), remap, having("suspect"), having("cannot-tell"), words, findings)


def _line(name: str, findings: Sequence[Finding], classes: Sequence[str]) -> Row:
    def having(verdict: str) -> list[Finding]:
        return [finding for finding in findings if finding.verdict == verdict]

    phrases = []
    if found := having("becomes"):
        phrases.append(a_few([f"{classes[f.label]} -> {classes[f.becomes or 0]} ({f.share:.0%})" for f in found], 10))
    if found := having("suspect"):
        phrases.append(("suspect: " if phrases else "") + a_few([classes[f.label] for f in found], 6))
    if found := having("cannot-tell"):
        is_all = len(found) == len(findings)
        which = f"any class ({found[0].reason})" if is_all else a_few([classes[f.label] for f in found], 4)
        phrases.append(f"cannot tell for {which}")
    worst = next(verdict for verdict in ("becomes", "suspect", "no-break-found", "cannot-tell") if having(verdict))
    return {"transform": name, "verdict": worst, "classes": "; ".join(phrases)}
