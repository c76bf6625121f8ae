"""One call for each command that answers a question."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack

from cvlesson.api.answer import Answer, titled
from cvlesson.api.loading import Data, Location, working
from cvlesson.checks.finding import Finding
from cvlesson.checks.grouping.grouper import group
from cvlesson.checks.leaks import recipe_leak
from cvlesson.evaluation.dataset import Dataset, Study, run
from cvlesson.lesson import story
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import Recipe
from cvlesson.reporting.checks import examine, part_of
from cvlesson.reporting.compose import compose, parts_of
from cvlesson.reporting.data import Description, overview
from cvlesson.reporting.expectation import decisions_part
from cvlesson.reporting.gates import Gates, with_gates
from cvlesson.reporting.stages import show_image
from cvlesson.reporting.wording import Part
from cvlesson.selection.augmentation import Augmented, breaks
from cvlesson.selection.question import Question
from cvlesson.selection.sweep import Choice
from cvlesson.utils.errors import InputError
from cvlesson.utils.quoting import writing

Texts = str | Sequence[str]
Representations = str | Recipe | Sequence[str | Recipe]

Look = Callable[[Dataset], Part]  # needs no repeats
_MAIN_TABLES = {
    "show": "classes",
    "normalize": "accuracy",
    "sweep": "candidates",
    "augment": "benefit",
    "report": "result",
}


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
    """What is in the data and what is wrong with it; or one image at each step, as `cvlesson show` does.

    Args:
        index: The image to draw, through `representations` and `transforms`; with `values`, as numbers too.
        probes: On the lesson, the classifiers to draw at work.

    Example:
        >>> show(load("photos/")).tables["mislabelled"]
    """
    question = Question.parse(representations, probes, transforms)
    if question.probes and not data.is_lesson:
        raise InputError("show draws a probe at work only on the lesson", "drop --probe, or score it with sweep")
    if index is None and question == Question.parse() and not values:
        return _answer("show", data, question, {}, [], settings, [overview])
    pipelines, index = question.or_else([data.dataset.presets.shown]).pipelines, index or 0
    look = partial(show_image, index=index, pipelines=pipelines, setups=question.setups, values=values)
    return _answer("show", data, question, {"index": index, "values": values}, [], settings, [look])


def compare(
    data: Data, representations: Representations = (), probes: Texts = (), **settings: Unpack[Settings]
) -> Answer:
    """Scores representations on test, as `cvlesson normalize` does.

    Args:
        representations: Pipelines or recipes. Each is compared with the first.
        probes: The classifiers that measure them.

    Example:
        >>> compare(load_lesson(), ["raw", "norm"], "nearest").tables["differences"]
    """
    question = Question.parse(representations, probes)
    studies = [question.comparison(data.dataset.presets)]
    return _answer("normalize", data, question, {}, studies, settings)


def search(
    data: Data, representations: Representations = (), probes: Texts = (), **settings: Unpack[Settings]
) -> Answer:
    """Chooses a classifier without the test images, then scores it on them, as `cvlesson sweep` does.

    Args:
        representations: Candidate pipelines; with none, the automatic search.
        probes: Candidate classifiers.

    Example:
        >>> search(load("photos/")).recipe.save("recipe.npz")
    """
    question = Question.parse(representations, probes)
    return _answer("sweep", data, question, {}, [question.sweep(data.dataset.presets)], settings)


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
    """Audits transforms and recommends a policy, or scores the given one, as `cvlesson augment` does.

    Args:
        transforms: Those to try; with none, a standard set. `representation` and `probe` measure them.
        train_size: Trains on `slices` disjoint sets of this many images.
        experiment: On the lesson, `leak` or `size`.

    Example:
        >>> augment(load("photos/"), ["hflip", "rotate:10"]).policy.save("policy.json")
    """
    question = Question.parse(representation, probe, transforms)
    if experiment and not data.is_lesson:
        raise InputError("the experiments belong to the lesson", "drop --experiment, or --data")
    if policy and question.setups:
        raise InputError("--policy is scored as it is, so --try has no place beside it", "drop one of them")
    study = question.augmentation(data.dataset.presets, train_size, slices, policy)
    options = {"train_size": train_size, "slices": slices, "experiment": experiment}
    return _answer("augment", data, question, options, [study], settings)


def report(
    data: Data,
    transforms: Texts = (),
    *,
    recipe: Recipe | None = None,
    pictures: bool = True,
    **settings: Unpack[Settings],
) -> Answer:
    """Checks the data, and chooses a classifier and a policy, as `cvlesson report` does.

    Args:
        transforms: Those to try; with none, a standard set.
        recipe: Is scored in place of the search.
        pictures: Without them it is quicker, and makes no good page.

    Example:
        >>> report(load("photos/"), fail_on="leak").save("ready")
    """
    question, presets = Question.parse(recipe or (), (), transforms), data.dataset.presets
    data = replace(data, dataset=replace(data.dataset, illustrated=pictures and not data.is_lesson))
    studies: list[Study] = [question.sweep(presets), question.augmentation(presets)]
    looks: list[Look] = [overview]
    if data.is_lesson:
        studies.insert(0, Question.parse().comparison(presets))
        looks = [partial(show_image, index=0, pipelines=question.or_else([presets.shown]).pipelines, setups=())]
    return _answer("report", data, question, {}, studies, settings, looks)


def _answer(
    command: str, data: Data, question: Question, options: Mapping[str, Any], studies: Sequence[Study],
    settings: Settings, looks: Sequence[Look] = (),
) -> Answer:  # fmt: skip
    dataset, examines, gates = data.dataset, overview in looks, gates_of(command, settings)
    if gates.judge_the_score and not studies:
        raise InputError(f"{command} scores nothing, so no gate can judge a score", "use sweep or report")
    gates.check_transforms(bool(question.setups) or any(getattr(study, "policy", None) for study in studies))
    gates.check(dataset)

    with working(data.cache, settings.get("jobs"), settings.get("cluster")):
        described, *results = run(dataset, [Description(), *studies])
        choice = next((each for each in results if isinstance(each, Choice)), None)
        augmented = next((each for each in results if isinstance(each, Augmented)), None)
        if augmented and choice and choice.advice:  # the policy and its code take the advised input
            advised = augmented.policy.input_or_default._replace(size=choice.advice.size, fit=choice.advice.fit)
            results[-1] = augmented = augmented._replace(policy=augmented.policy._replace(network_input=advised))
        findings = _findings(dataset, gates, examines=examines)
        findings += [recipe_leak(dataset, each.fitted) for each in question.pipelines if each.fitted and studies]
        findings += [breaks(augmented.shown)] if augmented else []
        parts = [described, *(look(dataset) for look in looks)]
        parts += [decisions_part(dataset, choice)] if dataset.decisions and dataset.undecided else []
        parts += [part_of(each, illustrated=dataset.illustrated, in_passing=not examines) for each in findings]
        whole = compose(command, dataset, [*parts, *(part for each in results for part in parts_of(dataset, each))])

        # Gates judge the sweep's score where there is one, and a source's own split, which is the first repeat's.
        headline = (choice or results[0]).headline[: 1 if dataset.split.is_given else None] if results else []
        verdicts = gates.judge(dataset, findings, headline)
        main = "image" if "index" in options else _MAIN_TABLES[command]
        whole = titled(whole, dataset, {**options, **question.options}, main, headline)
        whole = whole._replace(notes=[*whole.notes, *(gates.baseline.changes(whole.run) if gates.baseline else ())])
        asked = question.options if command == "report" else {}
        if data.is_lesson:
            whole = story.told(whole, dataset, question, options, augmented and augmented.shown.trial)
        elif command == "report" or whole.problems:
            whole = whole._replace(
                next_commands=[dataset.command("report", **asked, **writing(out="report.html", save="ready"))]
            )
    policy, pipeline = (augmented.policy, augmented.shown.trial.pipeline) if augmented else (None, None)
    return Answer(with_gates(whole, verdicts), data, findings, verdicts, choice, policy, pipeline, options=asked)


def _findings(dataset: Dataset, gates: Gates, *, examines: bool) -> list[Finding]:
    """Generated images are checked only for a gate."""
    if dataset.generate and "leak" in gates.fail_on:
        grouping = group(dataset.images, None)
        dataset = replace(dataset, images=replace(dataset.images, groups=grouping.groups), grouping=grouping)
    unasked = not dataset.generate and bool(dataset.images.labels.max() >= 0)
    return examine(dataset, lambda check: check.gate in gates.fail_on or (unasked and (examines or check.is_of_split)))


def gates_of(command: str, settings: Settings) -> Gates:
    if strange := set(settings) - Settings.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {strange.pop()!r}")
    return Gates.parse(command, settings.get("min_score"), settings.get("fail_on"), settings.get("against"))
