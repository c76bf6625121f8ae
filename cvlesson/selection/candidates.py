"""Lists of candidates, and the rule that picks among them."""

from collections.abc import Sequence
from typing import NamedTuple

from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.evaluator import Evaluator
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome
from cvlesson.evaluation.stats import is_worse
from cvlesson.ops.parsing import check_count
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call


class Scored(NamedTuple):
    trial: Trial
    outcome: Outcome
    stage: str = ""


def candidates(dataset: Dataset, pipelines: Sequence[Pipeline], probes: Sequence[Call]) -> list[Trial]:
    """Every pipeline with every probe; a bare probe that proposes candidates stands for each of them."""
    check_count(len(pipelines) * len(probes), "the sweep")
    return [Trial(p, call) for p in pipelines for probe in probes for call in _spelled_out(dataset, p, probe)]


def validated(evaluator: Evaluator, trials: Sequence[Trial], stage: str = "") -> list[Scored]:
    return [Scored(trial, outcome, stage) for trial, outcome in zip(trials, evaluator.validate(trials), strict=True)]


def first_best(scored: Sequence[Scored]) -> Scored:
    return max(scored, key=lambda each: round(each.outcome.score, 12))


def tuned(
    dataset: Dataset, pipelines: Sequence[Pipeline], probes: Sequence[Call], on: Evaluator | None = None
) -> Trial:
    """The only candidate, or else the first that is best on validation."""
    trials = candidates(dataset, pipelines, probes)
    return first_best(validated(on or dataset.evaluator, trials)).trial if len(trials) > 1 else trials[0]


def as_good_as_the_best(scored: Sequence[Scored]) -> list[Scored]:
    best = first_best(scored).outcome
    return [each for each in scored if not is_worse(each.outcome, best)]


def simplest(scored: Sequence[Scored]) -> Scored:
    """A winner must win beyond noise: of those that cannot be told from the best, the best with the fewest steps."""
    close = as_good_as_the_best(scored)
    return first_best([each for each in close if each.trial.steps == min(other.trial.steps for other in close)])


def _spelled_out(dataset: Dataset, pipeline: Pipeline, probe: Call) -> list[Call]:
    propose = probe.operation.candidates
    if propose is None or probe.args:
        return [probe]
    values = dataset.presets.thresholds.get(pipeline.calls) or propose(dataset.evaluator.fitter.preprocessed(pipeline))
    return [probe._replace(args=(value,)) for value in values]
