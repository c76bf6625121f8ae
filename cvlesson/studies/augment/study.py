"""Which transforms break labels, which help, and which to use."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvlesson.core.data import Size
from cvlesson.core.image_set import ImageSet
from cvlesson.core.results import Block, Code, Row, Section
from cvlesson.evaluation import stats
from cvlesson.evaluation.engine import Split
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome, pooled
from cvlesson.export.code import as_code
from cvlesson.ops.augmentation import NO_SETUP, Augmentation, Composition, Setup, count_with_copies
from cvlesson.ops.policy import HELPS, STANDARD, Policy
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call
from cvlesson.studies import wording
from cvlesson.studies.augment import broken_examples, policy_tables, saved_policy, sentences
from cvlesson.studies.augment.audited_labels import AuditedLabels, as_composed
from cvlesson.studies.augment.break_gate import break_gate
from cvlesson.studies.augment.measurement import Gain, Measurement, Slice
from cvlesson.studies.augment.standard_recipe import Expert, Recommendation
from cvlesson.studies.dataset import Dataset, Findings
from cvlesson.studies.label_checker import Effects, LabelChecker
from cvlesson.studies.selection import candidates, first_best, validated
from cvlesson.studies.setup_scores import SetupScores

# A random transform makes about this many copies in all, and at most 16 of each image. A network's cost more.
COPIED_ROWS, NETWORK_COPIED_ROWS, MOST_COPIES = 3000, 400, 16
LEAST_SIDE = 4  # thinner images are rows of features, which the standard transforms make no sense of


class AugmentStudy(NamedTuple):
    pipelines: Sequence[Pipeline]  # where these list several candidates, validation picks one without augmentation
    probes: Sequence[Call]
    setups: Sequence[Setup]  # none: the standard recipe, or the given policy
    audited: dict[Call, str]  # the transforms whose effect on labels is listed, as the user spelled them
    named: bool  # whether the user named the setups
    train_size: int | None
    slices: int
    policy: Policy | None = None

    def measure(self, dataset: Dataset) -> Measurement:
        checker = _checker(dataset)
        whole, splits, notes = checker.workspace(
            dataset.images, dataset.split, self.probes, self.train_size, self.slices
        )
        scores = SetupScores(self._base(dataset, splits[0]), splits, {})
        scores.measure([])
        checked = checker.images(whole, scores.base.pipeline)
        size = Size(*whole.fitter.entering(scores.base.pipeline, whole.fitter.train).image(0).shape[1::-1])
        obstacle, effects, names, setups = "", {}, self.audited, []
        if self.policy:
            given = saved_policy.as_setup(self.policy, checked.classes, max(size))
            asked, recommendation = given.augmentations, Recommendation(given)
            names = {each.call: str(each.call) for each in asked}
            setups = [Setup.of([each._replace(probability=None)]) for each in asked]
            # Transforms that each keep a label may change it together, as several small turns do.
            plain = tuple(each for each in asked if not each.needs_label and each.probability is not None)
            if len(plain) > 1:
                asked = (*asked, Augmentation(Composition("transform", "the whole policy", plain)))  # type: ignore[arg-type]
                names[asked[-1].call] = str(asked[-1].call)
            effects = checker.assess(checked, list(names), whole)
            scores.measure(setups)
        elif self.setups:
            listed = [each for setup in self.setups for each in setup.augmentations]
            effects = checker.assess(checked, list(dict.fromkeys([*names, *(each.call for each in listed)])), whole)
            setups = [_relabelled(setup, effects) for setup in self.setups]
            # What `:relabel` cannot repair is left out of the copies, but is still a break.
            asked = tuple(each._replace(excluded=()) for setup in setups for each in setup.augmentations if self.named)
            scores.measure(setups)
            recommendation = Recommendation(checker.choose(scores, setups, effects))
            obstacle = "" if recommendation.setup.augmentations else _at_chance(scores)
        else:
            asked, recommendation = (), Recommendation(NO_SETUP)
            obstacle = "the images are rows of features" if min(size) < LEAST_SIDE else _at_chance(scores)
            if not obstacle:
                expert = Expert(scores, lambda calls: checker.assess(checked, calls, whole), checked)
                recommendation, effects, setups = expert.recommend(), expert.effects, list(expert.setups.values())
                names = {call: str(call) for call in effects}

        trial = scores.base._replace(setup=recommendation.setup)
        sliced = list({each.augmentations: each for each in (NO_SETUP, *setups)}.values()) if self.train_size else []
        tests = _tested(splits, [scores.base, trial, *(scores.base._replace(setup=setup) for setup in sliced)])
        slices = {
            setup.text: Slice(count_with_copies(splits[0].fitter.train, setup, trial.copies), [o.score for o in found])
            for setup, found in zip(sliced, tests[2:], strict=True)
        }
        return Measurement(
            names=names,
            effects=effects,
            checked=checked,
            asked=asked,
            none=scores.outcome(NO_SETUP),
            gains={setup.text: Gain(scores.outcome(setup), scores.merit(setup)) for setup in setups},
            slices=slices,
            recommendation=recommendation,
            trial=trial,
            size=size,
            test=pooled(tests[1], same_rows=True),
            test_none=pooled(tests[0], same_rows=True),
            notes=notes,
            obstacle=obstacle,
        )

    def present(self, dataset: Dataset, repeats: Sequence[Measurement]) -> Findings:
        # What is saved comes from the first split alone: the others train on its test images.
        commonest = Counter(repeat.trial for repeat in repeats[: None if dataset.generate else 1]).most_common(1)[0][0]
        shown = next(repeat for repeat in repeats if repeat.trial == commonest)
        is_standard, tests = not (self.setups or self.policy), [repeat.test for repeat in repeats]
        confirmed = wording.judged([stats.difference(tests, [repeat.test_none for repeat in repeats])])[0]

        benefit = policy_tables.benefit(dataset, repeats)._replace(detail=is_standard)
        policy = self._policy(dataset, shown, benefit.rows)

        advice: list[Block] = [policy_tables.policy(policy, is_given=self.policy is not None)]
        if is_standard:
            advice.append(policy_tables.left_out(shown.recommendation.left_out))
        if dataset.illustrated and policy.augmentations:
            advice.append(_code(policy))
        effects = [shown.effects, *(repeat.effects for repeat in repeats if repeat is not shown)]
        labels = _checker(dataset).table(shown.checked, shown.names, effects)
        evidence: list[Block] = [labels._replace(detail=is_standard)]
        if dataset.illustrated:
            evidence += broken_examples.galleries(dataset.images, shown, dataset.seed)
        if self.train_size:
            evidence.append(policy_tables.slices(repeats, self.train_size))
        evidence += [benefit, *([policy_tables.benefit_chart(benefit, is_standard)] if benefit.rows else [])]
        # The transforms that a user names are a question about those, so their evidence leads.
        blocks = [*advice, *evidence] if is_standard else [*evidence, *advice]
        blocks.append(policy_tables.confirmation(shown.trial.setup, confirmed)._replace(detail=is_standard))
        blocks.append(policy_tables.result(dataset, shown.trial, tests)._replace(detail=is_standard))

        summary = sentences.advice(shown, policy, confirmed, benefit.rows, is_given=self.policy is not None)
        if any(repeat.trial != commonest for repeat in repeats):
            when = "most often" if dataset.generate else "on the first split"
            summary.append(f"That was chosen {when}; the test scores are of choosing anew in each repeat.")
        notes = [*shown.notes, *sentences.warnings(shown), *wording.refitting_notes(dataset, self.pipelines)]
        if not shown.trial.probe.operation.takes_originals:
            notes += wording.resize_notes(dataset, self.pipelines)
        return Findings(
            Section("Augmentation", blocks),
            summary,
            notes,
            headline=tests,
            policy=policy,
            policy_pipeline=shown.trial.pipeline,
            unchecked=sentences.unchecked(shown),
            gates=[break_gate(shown.asked, shown.effects, dataset.images.classes)],
        )

    def _base(self, dataset: Dataset, split: Split) -> Trial:
        """The pipeline and probe that every setup is scored with."""
        trials = candidates(dataset, self.pipelines, self.probes)
        base = first_best(validated(split, trials)).trial if len(trials) > 1 else trials[0]
        rows, least = (NETWORK_COPIED_ROWS, 1) if base.probe.operation.takes_originals else (COPIED_ROWS, 2)
        copies = min(MOST_COPIES, max(least, rows // len(split.choosing[0][0])))
        return base._replace(copies=dataset.presets.copies or copies)

    def _policy(self, dataset: Dataset, found: Measurement, benefit: Sequence[Row]) -> Policy:
        train = dataset.split.fitter.train
        if self.policy and self.policy.network_input:
            return self.policy
        network_input = saved_policy.network_input(train, dataset.model, dataset.seed)
        if self.policy:
            return self.policy._replace(network_input=network_input)
        # Exact labels can follow each copy, where a policy can only remap whole classes.
        chosen = as_composed(found.recommendation.setup).augmentations
        augmentations = tuple(each._replace(true_labels=None) for each in chosen if not each.excluded)
        helping = {row["setup"] for row in benefit if row["verdict"] == "helps"}
        evidence = () if self.setups else tuple(HELPS if str(each) in helping else STANDARD for each in augmentations)
        return Policy(augmentations, train.classes, found.size, train.value_range, None, network_input, evidence)


def with_advised_input(findings: Sequence[Findings]) -> list[Findings]:
    """Where a sweep has advised an input, the policy and its code take that."""
    advice = next((found.input for found in findings if found.input), None)

    def advised(found: Findings) -> Findings:
        if not (advice and found.policy and found.policy.network_input):
            return found
        policy = found.policy._replace(network_input=found.policy.network_input._replace(**advice._asdict()))
        blocks = [_code(policy) if isinstance(block, Code) else block for block in found.section.blocks]
        return found._replace(policy=policy, section=found.section._replace(blocks=blocks))

    return [advised(found) for found in findings]


def augmented_images(train: ImageSet, policy: Policy, seed: int) -> Iterator[ImageSet]:
    """The training images, then a set of copies for each of the policy's transforms."""
    groups = np.arange(len(train)) if train.groups is None else train.groups
    train = replace(train, ids=train.ids.astype(str), groups=groups, boxes=None)
    yield train
    own = saved_policy.as_setup(policy, train.classes, max(policy.size)).augmentations
    yield from policy._replace(augmentations=own, classes=train.classes).copies(train, seed)


def _code(policy: Policy) -> Code:
    return Code("The policy as torchvision code", as_code(policy, "torchvision"), detail=True)


def _checker(dataset: Dataset) -> LabelChecker:
    return dataset.presets.label_checker or AuditedLabels()


def _at_chance(scores: SetupScores) -> str:
    return "" if stats.beats_chance([scores.outcome(NO_SETUP)]) else "the probe does no better than chance"


def _relabelled(setup: Setup, effects: Effects) -> Setup:
    """With corrected labels, for the transforms that ask for them."""
    repaired = (effects[each.call].repaired(each.call) if each.relabel else each for each in setup.augmentations)
    return Setup(setup.text, tuple(repaired))


def _tested(splits: Sequence[Split], trials: Sequence[Trial]) -> list[tuple[Outcome, ...]]:
    """For each trial, its outcome from each training set."""
    return list(zip(*(split.test(trials) for split in splits), strict=True))
