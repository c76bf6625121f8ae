"""One call for each command that answers a question."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from cvlesson.api.answer import Answer, headline_of, run_record, with_gates
from cvlesson.api.loading import Data, Location, working
from cvlesson.core.errors import InputError
from cvlesson.core.results import Section
from cvlesson.lesson import story
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import Recipe
from cvlesson.studies import baseline
from cvlesson.studies.augment.study import with_advised_input
from cvlesson.studies.dataset import Dataset, Findings, Study, run
from cvlesson.studies.description import Description
from cvlesson.studies.figures import structure
from cvlesson.studies.gates import Gates
from cvlesson.studies.groups import find_groups, leaks
from cvlesson.studies.overview import overview
from cvlesson.studies.pictures import show_image
from cvlesson.studies.preparation import has_test
from cvlesson.studies.problems import find_problems, find_shortcut_problems
from cvlesson.studies.questions import Question
from cvlesson.studies.report import compose

Texts = str | Sequence[str]
Representations = str | Recipe | Sequence[str | Recipe]


class Settings(TypedDict, total=False):
    """The keywords that every call takes."""

    jobs: int | None
    cluster: str | None
    min_score: float | None
    fail_on: Texts | None
    against: Location | None


def show(
    data: Data,
    index: int | None = None,
    representations: Representations = (),
    transforms: Texts = (),
    *,
    probes: Texts = (),
    values: bool = False,
    **settings: Unpack[Settings],
) -> Answer:
    """What is in the data and what is wrong with it; or one image at each step, as `cvlesson show` does."""
    question = Question.parse(representations, probes, transforms)
    if question.probes and not data.is_lesson:
        raise InputError("show draws a probe at work only on the lesson", "drop --probe, or score it with sweep")
    if index is None and (question != Question.parse() or values):
        index = 0
    options = {"index": index, "values": values}
    if index is None:
        return _answer("show", "classes", data, question, options, [], _overview, settings)

    def one_image(dataset: Dataset) -> list[Findings]:
        pipelines = question.or_else([dataset.presets.shown]).pipelines
        return [show_image(dataset, index, pipelines, question.setups, values=values)]

    return _answer("show", "image", data, question, options, [], one_image, settings)


def compare(
    data: Data, representations: Representations = (), probes: Texts = (), **settings: Unpack[Settings]
) -> Answer:
    """Score representations on test, as `cvlesson normalize` does."""
    question = Question.parse(representations, probes)
    studies = [question.comparison(data.dataset.presets)]
    return _answer("normalize", "accuracy", data, question, {}, studies, None, settings)


def search(
    data: Data, representations: Representations = (), probes: Texts = (), **settings: Unpack[Settings]
) -> Answer:
    """Choose among candidates on validation, or search without any, as `cvlesson sweep` does."""
    question = Question.parse(representations, probes)
    return _answer("sweep", "candidates", data, question, {}, [question.sweep(data.dataset.presets)], None, settings)


def augment(
    data: Data,
    transforms: Texts = (),
    *,
    representation: Representations = (),
    probe: Texts = (),
    train_size: int | None = None,
    slices: int | None = None,
    policy: Policy | None = None,
    experiment: str | None = None,
    **settings: Unpack[Settings],
) -> Answer:
    """Audit transforms and recommend a policy, or score the given one, as `cvlesson augment` does."""
    question = Question.parse(representation, probe, transforms)
    if experiment and not data.is_lesson:
        raise InputError("the experiments belong to the lesson", "drop --experiment, or --data")
    if policy and question.setups:
        raise InputError("--policy is scored as it is, so --try has no place beside it", "drop one of them")
    study = question.augmentation(data.dataset.presets, train_size, slices, policy)
    options = {"train_size": train_size, "slices": slices, "experiment": experiment}
    return _answer("augment", "benefit", data, question, options, [study], None, settings)


def report(
    data: Data,
    transforms: Texts = (),
    *,
    recipe: Recipe | None = None,
    pictures: bool = True,
    **settings: Unpack[Settings],
) -> Answer:
    """Everything at once, as `cvlesson report` does. Without `pictures` it is quicker, and makes no good page."""
    question, presets = Question.parse(recipe or (), (), transforms), data.dataset.presets
    data = replace(data, dataset=replace(data.dataset, illustrated=pictures and not data.is_lesson))
    studies: list[Study] = [question.sweep(presets), question.augmentation(presets)]

    def first_image(dataset: Dataset) -> list[Findings]:
        return [show_image(dataset, 0, question.or_else([presets.shown]).pipelines, ())]

    def checks(dataset: Dataset) -> list[Findings]:
        return [*_overview(dataset), *([structure(dataset)] if dataset.illustrated else [])]

    if data.is_lesson:
        studies.insert(0, Question.parse().comparison(presets))
    return _answer("report", "result", data, question, {}, studies, first_image if data.is_lesson else checks, settings)


def _overview(dataset: Dataset) -> list[Findings]:
    return [overview(dataset), *([] if dataset.generate else find_problems(dataset))]


def _answer(
    command: str,
    main: str,
    data: Data,
    question: Question,
    options: Mapping[str, Any],
    studies: Sequence[Study],
    look: Callable[[Dataset], list[Findings]] | None,
    settings: Settings,
) -> Answer:
    """`studies` are measured in every repeat; `look` gives the findings that need no repeats."""
    if strange := set(settings) - Settings.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {strange.pop()!r}")
    dataset = data.dataset
    gates = Gates.parse(command, settings.get("min_score"), settings.get("fail_on"), settings.get("against"))
    if gates.judge_the_score and not studies:
        raise InputError(f"{command} scores nothing, so no gate can judge a score", "use sweep or report")
    gates.check_transforms(bool(question.setups) or any(getattr(study, "policy", None) for study in studies))
    gates.check(dataset)
    with working(data.cache, settings.get("jobs"), settings.get("cluster")):
        described, *measured = run(dataset, [Description(), *studies])
        findings = [described, *_leaks(dataset, gates), *(look(dataset) if look else ()), *with_advised_input(measured)]
        if "shortcut" in gates.fail_on and not any(each.gate == "shortcut" for f in findings for each in f.gates):
            findings += find_shortcut_problems(dataset)
        headline = headline_of(findings)
        if has_test(dataset.given_splits):  # the split that its user trains on is the first repeat's
            headline = headline[:1]
        results = gates.judge(dataset, findings, headline)
        record = run_record(dataset, command, {**options, **question.options})
        if headline:
            record["score"] = baseline.score_record(dataset, headline)
        name = Path(record["data"]).resolve().name if "data" in dataset.options else "the lesson"
        whole = compose(command, dataset, findings)
        notes = [*whole.notes, *(gates.baseline.changes(record) if gates.baseline else ())]
        whole = whole._replace(title=f"cvlesson {command}: {name}", run=record, main=main, notes=notes)
        whole = whole._replace(next_commands=_next_commands(command, dataset, question, findings))
        if data.is_lesson:
            whole = story.told(whole, dataset, question, options)
    return Answer(with_gates(whole, results), data, findings, results)


def _leaks(dataset: Dataset, gates: Gates) -> list[Findings]:
    if dataset.grouping is None and "leak" in gates.fail_on:  # generated images are not grouped unasked
        grouping = find_groups(dataset.images, None, "auto")
        dataset = replace(dataset, images=replace(dataset.images, groups=grouping.groups), grouping=grouping)
    if dataset.grouping is None and not dataset.generate and dataset.options.get("group_by") == "none":
        return [Findings(Section("Sources", []), unchecked=["Leaks and copies: --group-by none looks for neither."])]
    return [] if dataset.grouping is None else [leaks(dataset)]


def _next_commands(command: str, dataset: Dataset, question: Question, findings: Sequence[Findings]) -> list[str]:
    if command == "report":
        return [
            dataset.command("report", try_=question.options["try"], recipe=question.options["recipe"], save="ready")
        ]
    return [dataset.command("report", out="report.html")] if any(found.problems for found in findings) else []
