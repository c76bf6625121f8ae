"""Gates turn findings into a pass or a failure, for CI. One that cannot fail, or can judge nothing, is refused."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from cvlesson.checks.finding import Finding
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Outcome
from cvlesson.render.blocks import Report, Section, Table, Topic
from cvlesson.reporting.baseline import Baseline, GateResult, read_baseline
from cvlesson.reporting.checks import CHECKS, said
from cvlesson.reporting.wording import without
from cvlesson.utils.arrays import Row
from cvlesson.utils.errors import InputError, Note, unknown

FAIL_ON = tuple(dict.fromkeys(check.gate for check in CHECKS.values() if check.gate))
_WORDS = {False: "Failed", True: "Passed", None: "Not judged"}


class Gates(NamedTuple):
    min_score: float | None = None
    fail_on: tuple[str, ...] = ()
    baseline: Baseline | None = None

    @staticmethod
    def parse(
        command: str,
        min_score: float | None = None,
        fail_on: str | Sequence[str] | None = None,
        against: str | PathLike[str] | None = None,
    ) -> Gates:
        texts = [fail_on] if isinstance(fail_on, str) else fail_on or ()
        wanted = tuple(dict.fromkeys(word.strip().lower() for text in texts for word in text.split(",")))
        if strange := [word for word in wanted if word not in FAIL_ON]:
            raise unknown("gate", strange[0], FAIL_ON)
        if "break" in wanted and command not in ("augment", "report"):
            raise InputError(f"{command} tries no transforms, so --fail-on break cannot fail", "use augment or report")
        if command == "predict" and set(wanted) - {"leak"}:
            raise InputError("predict checks no data, so of --fail-on it takes leak alone", "use show or report")
        if min_score is not None and not 0 <= min_score <= 1:
            raise InputError(f"--min-score {min_score:g} is not a score", "give 0 to 1, such as 0.9")
        if min_score == 0:
            raise InputError("--min-score 0 cannot fail", "give the least score that you accept, such as 0.9")
        return Gates(min_score, wanted, read_baseline(Path(against), command) if against else None)

    @property
    def judge_the_score(self) -> bool:
        return self.min_score is not None or self.baseline is not None

    def check_transforms(self, are_named: bool) -> None:
        if "break" in self.fail_on and not are_named:
            raise InputError(
                "--fail-on break cannot fail on the recommended policy, which leaves out what breaks labels",
                "name the transforms that you train with: --try hflip, or augment --policy FILE",
            )

    def check_grouping(self, group_by: str | None) -> None:
        if "leak" in self.fail_on and group_by == "none":
            raise InputError("--fail-on leak cannot fail with --group-by none, which checks nothing", "drop either")

    def check(self, dataset: Dataset) -> None:
        """Refuses, before the work starts, what cannot be judged on this data."""
        needs_network = self.judge_the_score or set(self.fail_on) - {"shortcut"}
        if needs_network and dataset.lacks_network:
            raise InputError(
                "the pretrained network could not be fetched, and the gates depend on it",
                "connect to huggingface.co once, or give --model FOLDER; --model none judges by pixels alone",
            )
        self.check_grouping(dataset.options.get("group_by"))
        if self.baseline:
            self.baseline.check_same_task(dataset)

    def judge(self, dataset: Dataset, findings: Sequence[Finding], headline: Sequence[Outcome]) -> list[GateResult]:
        results = []
        if self.judge_the_score and any(outcome.clean is None for outcome in headline):
            raise InputError(
                "every test image shares a source with a training image, so there is no score to judge",
                "make a clean split with --split 60/20/20, or add test images of other sources",
            )
        if self.min_score is not None:
            results.append(_minimum(headline, self.min_score))
        if self.baseline:
            results.append(self.baseline.gate(dataset, headline))
        results += [_found(name, findings) for name in self.fail_on]
        # A failure is an answer, whatever else could not be judged.
        unjudged = [result for result in results if result.passed is None]
        if unjudged and all(result.passed is not False for result in results):
            raise InputError(f"{unjudged[0].option} cannot be judged: {unjudged[0].detail}", unjudged[0].hint)
        return results


def _minimum(headline: Sequence[Outcome], minimum: float) -> GateResult:
    clean = [outcome.clean or outcome for outcome in headline]
    score, chance = stats.estimate(clean).value, clean[0].targets.chance
    which = "the test score" if headline[0].targets.leaked is None else "without leaked images, the test score"
    if score < minimum - 1e-12:
        detail = f"{which} {score:.4f} is {minimum - score:.4f} below {minimum:g}"
        return GateResult("min-score", False, score, minimum, detail)
    if not stats.beats_chance(headline):
        detail = f"{which} {score:.4f} is within noise of the {chance:.4f} that a constant prediction gets"
        hint = f"ask for a score well above {chance:.2f}, use --metric balanced, or add test images"
        return GateResult("min-score", None, score, minimum, detail, hint)
    return GateResult("min-score", True, score, minimum, f"{which} {score:.4f} reaches {minimum:g}")


def _found(name: str, findings: Sequence[Finding]) -> GateResult:
    """The worst of the findings that the gate stands for."""
    own = [finding for finding in findings if CHECKS[finding.code].gate == name]
    found = [finding for finding in own if finding.status == "found"]
    failed = [finding for finding in found if not finding.is_tolerated]
    finding = (failed or own)[0]
    check, value, limit = CHECKS[finding.code], finding.values.get("value"), finding.values.get("limit")
    if failed:
        return GateResult(name, False, value, limit, said(check.found, finding))
    if finding.status == "not checked":
        why = said(check.gaps[finding.gaps[0]], finding) if finding.gaps else "this run has nothing of that kind"
        return GateResult(name, None, None, limit, why.rstrip("."), "add images, or drop the gate")
    if found:
        slight = said(CHECKS[found[0].code].found, found[0])
        return GateResult(name, True, value, limit, f"{slight} That is too little to fail the gate.")
    return GateResult(name, True, value, limit, said(check.clear, finding))


def with_gates(report: Report, results: Sequence[GateResult]) -> Report:
    if not results:
        return report
    rows: list[Row] = [without(result._asdict(), "hint") for result in results]
    brief: list[Row] = [{"gate": each.gate, "result": _WORDS[each.passed], "detail": each.detail} for each in results]
    failures = [Note("warning", "gate", f"{each.option}: {each.detail}") for each in results if each.passed is False]
    if report.topics:
        options = {word: [each.option for each in results if each.passed is passed] for passed, word in _WORDS.items()}
        line = " ".join(f"{word}: {', '.join(own)}." for word, own in options.items() if own)
        report = report._replace(topics=[*report.topics, Topic("Gates", [line])], summary=[*report.summary, line])
    section = Section("Gates", [Table("gates", "Gates", rows, brief=brief)])
    return report._replace(sections=[*report.sections, section], notes=[*report.notes, *failures])
