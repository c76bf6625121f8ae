"""Parts become one report, with a summary that says what to do first."""

from collections.abc import Sequence

import numpy as np

from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.render.blocks import Problem, Report, Section, Topic
from cvlesson.reporting.augmentation import augmentation_part
from cvlesson.reporting.expectation import curve_part, score_part
from cvlesson.reporting.scores import comparison_part, sweep_part
from cvlesson.reporting.wording import Heading, Part
from cvlesson.selection.augmentation import Augmented
from cvlesson.selection.sweep import Choice, Comparison
from cvlesson.utils.arrays import SPLIT_NAMES, UNUSED
from cvlesson.utils.errors import counted

# In the order of a page. The first five have a heading of their own in the summary.
TITLES: dict[Heading, str] = {
    "predictions": "Predictions",
    "score": "Score to expect",
    "decisions": "Your decisions",
    "preprocessing": "Preprocessing",
    "augmentation": "Augmentation",
    "data": "Data",
    "image": "One image",
    "representations": "Representations",
    "checks": "Checks",
    "structure": "Structure of the training images",
}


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
    is_lesson, order = (
        dataset is None or dataset.generate is not None,
        list(dict.fromkeys(part.heading for part in parts)),
    )
    order.sort(key=list(TITLES).index if command == "report" and not is_lesson else lambda heading: heading == "score")
    sections = [
        Section(
            TITLES[heading],
            [b for part in parts if part.heading == heading for b in part.blocks],
            folded=heading == "structure",
        )
        for heading in order
    ]
    if dataset is None or (is_lesson and command != "predict"):  # which has its own story
        return Report(command, "", {}, [], sections, notes, "data")

    def said(heading: Heading) -> list[str]:
        return [
            each for part in parts if part.heading == heading for each in part.points if each and isinstance(each, str)
        ]

    opening = [note.text for note in notes if note.code in ("no-network", "drift")]
    if command == "report":
        counts = np.bincount(dataset.split.parts, minlength=UNUSED + 1).tolist()
        splits = ", ".join(f"{count:,} {name}" for name, count in zip(SPLIT_NAMES, counts, strict=True) if count)
        opening.append(
            f"{counted(len(dataset.images), 'image')} in {counted(len(dataset.images.classes), 'class')}: {splits}."
        )
    problems = [point for part in parts for point in part.points if isinstance(point, Problem)]
    topics = [
        Topic("", opening),
        Topic("Problems", sorted(problems, key=lambda problem: -problem.severity)),
        *(Topic(TITLES[heading], said(heading)) for heading in list(TITLES)[:5]),
        Topic("Checked", said("checks")),
        Topic("Not checked", list(dict.fromkeys(text for part in parts for text in part.unchecked))),
    ]
    topics = [topic for topic in topics if topic.points]
    summary = [sentence for topic in topics for sentence in topic.sentences]
    return Report(command, "", {}, summary, sections, notes, "data", topics=topics, summary_only=command == "report")
