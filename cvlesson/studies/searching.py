"""The automatic search: sizing, steps and probe, in stages of at most nine candidates, on validation alone."""

from collections.abc import Sequence
from typing import NamedTuple

from cvlesson.core import stats
from cvlesson.core.errors import counted
from cvlesson.core.fitting import Trial
from cvlesson.core.registry import Call, Size
from cvlesson.core.results import Note
from cvlesson.core.spec import Pipeline, parse_call, parse_pipelines
from cvlesson.studies.choosing import Scored, candidates, first_best, validated
from cvlesson.studies.subject import Subject

STAGE_SIZE = 9
MOST_FITTED = MOST_SCORED = 3000  # larger data is sampled while choosing; the winner is fitted on all of it
KERNEL, CONV = Call("probe", "kernel"), Call("probe", "conv")

Steps = tuple[Call, ...]


class Search(NamedTuple):
    scored: list[Scored]
    winner: Scored
    baseline: Trial
    notes: list[Note]


def sizings(default: Call | None) -> list[Call]:
    """The sizings that the search tries on large or mixed images; they are made while files are decoded."""
    if default is None:
        return []
    size: Size = default.options["size"]
    smaller, larger = (Size(*(max(1, round(side * factor)) for side in size)) for factor in (0.75, 1.5))
    calls = [("resize", size), ("letterbox", smaller), ("letterbox", larger), ("resize", Size(max(size), max(size)))]
    return list(dict.fromkeys([default, *(Call("step", name, (target,)) for name, target in calls)]))


def search(subject: Subject, probes: Sequence[Call]) -> Search:
    crossed = subject.split.crossed()
    split = crossed.sampled(MOST_FITTED, MOST_SCORED)
    scored: dict[Trial, Scored] = {}

    def stage(name: str, options: Sequence[tuple[Steps, Sequence[Call]]]) -> Scored:
        trials = [trial for steps, calls in options for trial in candidates(subject, [Pipeline.of(steps)], calls)]
        fresh = [trial for trial in dict.fromkeys(trials) if trial not in scored]
        scored.update((each.trial, each) for each in validated(split, fresh, name))
        return _simplest_of_the_best([scored[trial] for trial in trials])

    rows = subject.rows
    scout = probes[:1] or [KERNEL]
    wants_images = not all(probe.operation.takes_flat for probe in probes)
    lead: Steps = ()
    shape = rows.images.shape[1:]
    if views := [call for call in sizings(rows.sizing) if call in rows.sized]:
        # A view that equals an earlier one, as a letterbox of square images equals their resize, adds nothing.
        distinct = {rows.sized[call][subject.parts == 0][:256].tobytes(): call for call in reversed(views)}
        options = [
            ((call, *_steps("norm" if wants_images else "hog")), scout) for call in views if call in distinct.values()
        ]
        lead = stage("sizing", options).trial.pipeline.calls[:1]
        shape = rows.sized[lead[0]].shape[1:]
    best = stage("steps", [(lead + steps, scout) for steps in _first_steps(shape, wants_images)])
    core = best.trial.pipeline.calls[len(lead) :]
    refined = [(lead + steps, scout) for steps in _refinements(core, shape, wants_images)]
    best = stage("refining", [(lead + core, scout), *refined])
    finalists: list[tuple[Steps, Sequence[Call]]] = [
        (best.trial.pipeline.calls, probes or _plain_probes(split_size(split)))
    ]
    if not probes:
        finalists += [(lead + steps, [CONV]) for steps in _conv_steps(best.trial.pipeline.calls[len(lead) :], shape)]
    winner = stage("probe", finalists)
    raw = Pipeline.of([rows.sizing] if rows.sizing else [])
    like_winner = [
        each for each in scored.values() if each.trial.pipeline == raw and each.trial.probe.name == "threshold"
    ]
    baseline = first_best(like_winner).trial if like_winner else Trial(raw, winner.trial.probe)
    return Search(list(scored.values()), winner, baseline, _notes(subject, crossed.folds, split is not crossed))


def split_size(split: object) -> int:
    return min(len(train) for train, _ in split.choosing)  # type: ignore[attr-defined]


def _simplest_of_the_best(scored: Sequence[Scored]) -> Scored:
    """Of the candidates that cannot be told from the best, one with the fewest steps."""
    best = first_best(scored)
    close = [each for each in scored if stats.difference([each.outcome], [best.outcome]).p >= 2 * stats.ALPHA]
    fewest = min(len(each.trial.pipeline.calls) for each in close)
    return first_best([each for each in close if len(each.trial.pipeline.calls) == fewest])


def _steps(text: str) -> Steps:
    return parse_pipelines(text)[0].calls


def _first_steps(shape: tuple[int, ...], wants_images: bool) -> list[Steps]:
    texts = ["raw", "norm", "equalize", "otsu", "gradient", "blur:3,norm"]
    texts.append("gray,norm" if shape[2] > 1 else "standardize")
    if not wants_images:
        texts += ["norm,whiten", "hog"]
    return [_steps(text) for text in texts]


def _refinements(core: Steps, shape: tuple[int, ...], wants_images: bool) -> list[Steps]:
    names = [call.name for call in core]
    found = [_steps(text) + core for text in ("deskew", "crop", "clahe", "median", "blur:3", "blur:7")]
    if "hog" in names:
        found[-1:] = [_steps(f"hog:{cell}") for cell in (2 if min(shape[:2]) <= 16 else 8, 3, 6)]
    elif "whiten" not in names and not wants_images:
        found += [core + _steps(text) for text in ("pca", "zca:0.01")]
    return [steps for steps in found if len({call.name for call in steps}) == len(steps)][: STAGE_SIZE - 1]


def _conv_steps(best: Steps, shape: tuple[int, ...]) -> list[Steps]:
    """`conv` makes its own features, so it takes the winner's steps only up to the first that flattens."""
    kept = [call.name in ("hog", "pca", "whiten", "zca") for call in best]
    return list(dict.fromkeys([(), best[: kept.index(True)] if any(kept) else best]))


def _plain_probes(rows: int) -> list[Call]:
    return [parse_call("probe", text) for text in ("kernel", "nearest", *(["nearest:5"] * (rows >= 5)), "linear")]


def _notes(subject: Subject, folds: Sequence[object], sampled: bool) -> list[Note]:
    notes = []
    if folds:
        text = f"Validation images are few, so the search cross-validated on {counted(len(folds), 'fold')} of the non-test images."
        notes.append(Note("info", "cross-validation", text))
    if sampled:
        text = (
            f"The search chose on a sample of at most {MOST_FITTED:,} training and {MOST_SCORED:,} validation images; "
            "its choice was then fitted on all of train."
        )
        notes.append(Note("info", "sampled", text))
    return notes
