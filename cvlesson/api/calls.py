"""One call for each command that answers a question."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from cvlesson.api.answer import Answer, titled, write_augmented
from cvlesson.api.loading import Data, Location, Metric, load_unlabelled, working
from cvlesson.checks.finding import Finding
from cvlesson.checks.grouping.grouper import group
from cvlesson.checks.leaks import recipe_leak
from cvlesson.evaluation.dataset import Dataset, Study, run
from cvlesson.evaluation.outcome import Predicted
from cvlesson.lesson import story
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import Recipe
from cvlesson.ops.recipe_file import load_recipe
from cvlesson.reporting.checks import examine, part_of
from cvlesson.reporting.compose import compose, parts_of
from cvlesson.reporting.data import Description, overview
from cvlesson.reporting.expectation import decisions_part
from cvlesson.reporting.gates import Gates, with_gates
from cvlesson.reporting.predictions import predictions_part
from cvlesson.reporting.stages import show_image
from cvlesson.reporting.wording import Part
from cvlesson.selection.augmentation import Augmented, breaks
from cvlesson.selection.question import Question
from cvlesson.selection.sweep import Choice
from cvlesson.utils.arrays import TEST, UNUSED, as_batch
from cvlesson.utils.errors import InputError
from cvlesson.utils.quoting import command_line

Texts = str | Sequence[str]
Representations = str | Recipe | Sequence[str | Recipe]
Look = Callable[[Dataset], Part]  # needs no repeats
_MAIN = {"show": "classes", "normalize": "accuracy", "sweep": "candidates", "augment": "benefit", "report": "result"}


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
        return _answer("show", data, question, [], [overview], settings)
    pipelines, index = question.or_else([data.dataset.presets.shown]).pipelines, index or 0
    look = partial(show_image, index=index, pipelines=pipelines, setups=question.setups, values=values)
    return _answer("show", data, question, [], [look], settings, index=index, values=values)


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
    return _answer("normalize", data, question, [question.comparison(data.dataset.presets)], [], settings)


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
    return _answer("sweep", data, question, [question.sweep(data.dataset.presets)], [], settings)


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
    return _answer("augment", data, question, [study], [], settings, **options)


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
    return _answer("report", data, question, studies, looks, settings)


def predict(
    recipe: Recipe | Location, data: Any, *, metric: Metric | None = None, **settings: Unpack[Settings]
) -> Answer:
    """Classes for new images, and which of them to look at, as `cvlesson predict` gives.

    Args:
        recipe: A recipe, its file, or the folder that `report --save` wrote.
        data: A path as `--data` takes it, images, a list of their files, or `Data`. Any labels are scored.
        metric: Of that score; by default accuracy.

    Example:
        >>> predict("ready", "new/").tables["predictions"]
    """
    recipe, gates = recipe if isinstance(recipe, Recipe) else load_recipe(recipe), _gates("predict", settings)
    classes = tuple(recipe.classes_.tolist())
    data = as_batch(data) if getattr(data, "ndim", 0) == 3 else data  # one colour image is no batch of thin ones
    data = data if isinstance(data, Data) else load_unlabelled(data, skip_unreadable=True)
    dataset, balanced = data.dataset, metric == "balanced"
    wanted = dataset.split.parts == TEST if data.is_lesson else np.ones(len(dataset.images), bool)
    wanted &= dataset.decisions.parts != UNUSED if dataset.decisions else True
    if not wanted.any():
        raise InputError("the decisions drop every image", "give other images")
    images = dataset.images.take(wanted)
    with working(data.cache, settings.get("jobs"), settings.get("cluster")):
        found = Predicted.of(recipe, images, dataset.reviewed[wanted], balanced=balanced)

    # The gates see the labelled images as a test set.
    scored = replace(images, labels=found.truth, classes=classes, splits=np.where(found.truth < 0, UNUSED, TEST))
    tested = replace(dataset, images=scored, balanced=balanced, model=recipe.mixture and recipe.mixture.model)
    headline = [found.outcome] if found.outcome else []
    if gates.judge_the_score and not headline:
        raise InputError("the images have no labels, so no gate can judge a score", "label them, or drop the gate")
    gates.check(tested)
    seen = Finding("found" if found.is_seen.any() else "clear", {"count": int(found.is_seen.sum())}, code="trained-on")
    verdicts = gates.judge(tested, [seen], headline)
    parts = [predictions_part(dataset, found), part_of(seen, illustrated=False, in_passing=True)]
    options = {"index": recipe.file or "RECIPE", "metric": metric, "skip_unreadable": None}
    whole = titled(compose("predict", dataset, parts), tested, options, "predictions", headline)
    return Answer(with_gates(whole, verdicts), data, [seen], predicted=found)


def _answer(
    command: str, data: Data, question: Question, studies: list[Study], looks: list[Look], settings: Settings,
    **options: Any,
) -> Answer:  # fmt: skip
    dataset, examines, gates = data.dataset, overview in looks, _gates(command, settings)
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
        main = "image" if "index" in options else _MAIN[command]
        whole = titled(whole, dataset, {**options, **question.options}, main, headline)
        whole = whole._replace(notes=[*whole.notes, *(gates.baseline.changes(whole.run) if gates.baseline else ())])
        if data.is_lesson:
            whole = story.told(whole, dataset, question, options, augmented and augmented.shown.trial)
    policy = augmented.policy if augmented else None
    write = partial(write_augmented, dataset, augmented.policy, augmented.shown.trial.pipeline) if augmented else None
    asked = question.options if command == "report" else {}
    answer = Answer(with_gates(whole, verdicts), data, findings, choice, policy, write, options=asked)
    return with_next_commands(answer) if command == "report" or whole.problems else answer


def with_next_commands(answer: Answer, page: Path | None = None, saved: Path | None = None) -> Answer:
    """The way on from what was written: to a page on which to review what is flagged, then to predictions."""
    if answer.data.is_lesson:  # its chapters say what comes next
        return answer
    # A folder that is there already may hold this run's recipe, or someone's work.
    names = (Path("ready" if number == 1 else f"ready-{number}") for number in count(1))
    dataset, folder, steps = answer.data.dataset, saved or next(name for name in names if not name.exists()), []
    if not saved or (not page and (answer.report.problems or any(each.rows for each in answer.findings))):
        force = bool(page or saved) or Path("report.html").exists()
        steps.append(dataset.command("report", **answer.options, out=page or "report.html", save=folder, force=force))
    if answer.report.command == "report":
        example = dataset.split.part(TEST).path(0)
        data = os.path.relpath(example) if example else folder / "split.csv"
        steps.append(command_line("predict", {"index": folder, "data": data, "model": dataset.options.get("model")}))
    return replace(answer, report=answer.report._replace(next_commands=steps))


def _findings(dataset: Dataset, gates: Gates, *, examines: bool) -> list[Finding]:
    """Generated images are checked only for a gate."""
    if dataset.generate and "leak" in gates.fail_on:
        grouping = group(dataset.images, None)
        dataset = replace(dataset, images=replace(dataset.images, groups=grouping.groups), grouping=grouping)
    unasked = not dataset.generate and bool(dataset.images.labels.max() >= 0)
    return examine(dataset, lambda check: check.gate in gates.fail_on or (unasked and (examines or check.is_of_split)))


def _gates(command: str, settings: Settings) -> Gates:
    if strange := set(settings) - Settings.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {strange.pop()!r}")
    return Gates.parse(command, settings.get("min_score"), settings.get("fail_on"), settings.get("against"))
