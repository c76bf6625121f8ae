"""The table cells, captions and sentences that several parts of a report share."""

from collections.abc import Iterable, Mapping, Sequence
from string import Formatter
from typing import Any, Literal, NamedTuple

from cvlesson.data.split import Fold, Split
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.fitting import Trial
from cvlesson.evaluation.outcome import Outcome
from cvlesson.evaluation.stats import Difference
from cvlesson.ops.recipe import Pipeline
from cvlesson.render.blocks import Block, Chart, Problem, Table
from cvlesson.utils.arrays import Cell, Row
from cvlesson.utils.errors import Note, a_few, counted

SIGNED = dict.fromkeys(("delta", "low", "high"), "+.4f")

# In the order of a page. The first five have a heading of their own in the summary.
Heading = Literal[
    "predictions", "score", "decisions", "preprocessing", "augmentation", "data", "image", "representations", "checks"
]


class Part(NamedTuple):
    """What one finding or result adds to a report."""

    heading: Heading
    blocks: Sequence[Block]
    points: Sequence[str | Problem] = ()  # for the summary
    notes: Sequence[Note] = ()
    unchecked: Sequence[str] = ()


class _Formatter(Formatter):
    def format_field(self, value: Any, specification: str) -> str:
        if isinstance(value, list | tuple):
            return a_few(value, int(specification or 3))
        return counted(value, specification) if specification.isalpha() else format(value, specification)


def filled(template: str, values: Mapping[str, Any]) -> str:
    """As `str.format`, but a list gives its first few, and {count:image} gives "1 image" or "2 images"."""
    return _Formatter().vformat(template, (), values)


def judged(differences: Sequence[Difference]) -> list[Row]:
    """The cells of differences that share a table, and so a correction."""
    return [
        {"delta": found.delta, "low": found.low, "high": found.high, "verdict": verdict}
        for found, verdict in stats.judged(differences)
    ]


def without(row: Row, *columns: str) -> Row:
    return {name: cell for name, cell in row.items() if name not in columns}


def clean_score(outcome: Outcome) -> float | None:
    return outcome.clean.score if outcome.clean else None


def result_table(dataset: Dataset, study: str, trial: Trial, tests: Sequence[Outcome], **more: Cell) -> Table:
    value, low, high = stats.estimate(tests)
    row: Row = {"repr": trial.pipeline.text, "probe": trial.probe_name, "setup": trial.setup.text}
    row |= {"test": value, "low": low, "high": high}
    if dataset.split.leaked.any():
        row["test_clean"] = clean_score(tests[0])
    caption = f"The test images played no part in the choice. {coverage(dataset)}"
    shown = row if trial.probe.operation.candidates else row | {"probe": trial.probe.named}
    brief = [without(shown, "setup") if study == "sweep" else shown]

    full = row | {"threshold": trial.threshold, "study": study} | more
    return Table("result", f"Result on test ({metric_name(dataset.balanced)})", [full], caption, brief=brief)


def metric_name(balanced: bool) -> str:
    return "balanced accuracy" if balanced else "accuracy"


def coverage(dataset: Dataset) -> str:
    """What an interval covers, in plain words."""
    if dataset.repeats == 1:
        return "An interval shows how much other held-out images could change the figure."
    fresh = "data sets" if dataset.generate else "splits, allowing for the images that they share"
    return f"An interval is for the mean over {dataset.repeats:,} fresh {fresh}."


def verdict_caption(dataset: Dataset, against: str) -> str:
    return f"Against {against}. {coverage(dataset)} Verdicts allow for the number of comparisons."


def interval_chart(title: str, rows: Sequence[Row], *names: str) -> Chart:
    labels = [" · ".join(str(row[name]) for name in names) for row in rows]
    clear = [index for index, row in enumerate(rows) if row["verdict"] in ("helps", "hurts")]
    values = [(row["delta"], row["low"], row["high"]) for row in rows]
    caption = "Bars are 95% intervals. Filled points are beyond noise, allowing for the number of comparisons."
    return Chart("intervals", title, "difference in score", labels, values, clear, caption)


def change_in_words(row: Row, against: str) -> str:
    delta, low, high = (100 * float(row[name] or 0) for name in ("delta", "low", "high"))
    if row["verdict"] == "same":
        return f"it gives the same predictions as {against}"
    size = f"{abs(delta):.1f} points {'above' if delta >= 0 else 'below'} {against} ({low:+.1f} to {high:+.1f})"
    return f"it scores {size}, which is {'within' if row['verdict'] == 'cannot-tell' else 'beyond'} noise"


def choosing_notes(whole: Split, used: Sequence[Fold], what: str) -> list[Note]:
    """Says so where choices were made on other rows than all of train and validation."""
    (train, held), available = used[0], sum(map(len, whole.validation_fold))
    count = len(train) + len(held)
    rows = f"the {count:,}" if count >= available else f"a sample of {count:,}"
    code, how = ("cross-validation", f" by {len(used)}-fold cross-validation") if len(used) > 1 else ("sampled", "")
    return [Note("info", code, f"{what}{how} on {rows} non-test images.")] if how or count < available else []


def resize_notes(dataset: Dataset, pipelines: Iterable[Pipeline]) -> list[Note]:
    size = dataset.images.default_size
    if all(pipeline.with_one_shape(size) is pipeline for pipeline in pipelines):
        return []
    text = f"The images are large or of mixed sizes, so pipelines without a resize were given letterbox:{size}."
    return [Note("info", "letterbox", text)]
