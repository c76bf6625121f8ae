"""Parts become one report, with a summary that says what to do first."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

import numpy as np

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.render.blocks import Block, Problem, Report, Section, Topic
from cvlesson.reporting.augmentation import augmentation_part
from cvlesson.reporting.expectation import curve_part, score_part
from cvlesson.reporting.scores import comparison_part, sweep_part
from cvlesson.reporting.wording import Heading, Part
from cvlesson.selection.augmentation import Augmented
from cvlesson.selection.sweep import Choice, Comparison
from cvlesson.utils.arrays import SPLIT_NAMES
from cvlesson.utils.errors import counted

_HEADINGS = get_args(Heading)
_TITLES = {heading: heading.capitalize() for heading in _HEADINGS}
_TITLES |= {"score": "Score to expect", "decisions": "Your decisions", "image": "One image"}


def parts_of(dataset: Dataset, result: Part | Comparison | Choice | Augmented) -> list[Part]:
    match result:
        case Comparison():
            return [comparison_part(dataset, result)]
        case Choice():
            curve = [curve_part(dataset, result.curve, stats.estimate(result.headline).value)] if result.curve else []
            return [sweep_part(dataset, result), *([] if dataset.generate else [score_part(dataset, result)]), *curve]
        case Augmented():
            return [augmentation_part(dataset, result)]
    return [result]


def compose(command: str, dataset: Dataset | None, parts: Sequence[Part]) -> Report:
    """The caller fills in the title, the run, the main table and the next commands."""
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    blocks, sentences, problems = defaultdict[str, list[Block]](list), defaultdict[str, list[str]](list), []
    for part in parts:
        blocks[part.heading] += part.blocks
        sentences[part.heading] += [point for point in part.points if point and isinstance(point, str)]
        problems += [point for point in part.points if isinstance(point, Problem)]
    is_whole = command == "report" and dataset is not None and not dataset.generate
    order = sorted(blocks, key=_HEADINGS.index if is_whole else lambda heading: heading == "score")
    sections = [Section(_TITLES[heading], blocks[heading]) for heading in order]
    if dataset is None or (dataset.generate and command != "predict"):  # the lesson has its own story
        return Report(command, "", {}, [], sections, notes, "data")

    opening = [note.text for note in notes if note.code in ("no-network", "drift")]
    topics = [
        Topic("", [*opening, _size(dataset)] if is_whole else opening),
        Topic("Problems", sorted(problems, key=lambda problem: -problem.severity)),
        *(Topic(_TITLES[heading], sentences[heading]) for heading in _HEADINGS[:5]),
        Topic("Checked", sentences["checks"]),
        Topic("Not checked", list(dict.fromkeys(text for part in parts for text in part.unchecked))),
    ]
    topics = [topic for topic in topics if topic.points]
    summary = [sentence for topic in topics for sentence in topic.sentences]
    return Report(command, "", {}, summary, sections, notes, "data", topics=topics, summary_only=is_whole)


def _size(dataset: Dataset) -> str:
    counts = zip(SPLIT_NAMES, np.bincount(dataset.split.parts).tolist(), strict=False)
    splits = ", ".join(f"{count:,} {name}" for name, count in counts if count)
    return f"{counted(len(dataset.images), 'image')} in {counted(len(dataset.images.classes), 'class')}: {splits}."
