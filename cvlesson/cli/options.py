"""The options that commands share."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from cvlesson.evaluation.dataset import DEFAULT_SEED
from cvlesson.readers.listing import ReadOptions
from cvlesson.reporting.checks import FINDING_TABLES
from cvlesson.reporting.gates import FAIL_ON


def option(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    """A flag has no metavar, in whose place Typer would print its type."""
    return typer.Option(name, metavar=metavar or "", help=text, rich_help_panel=panel, show_default=False)


Reprs = Annotated[list[str] | None, option("--repr", "PIPELINE", "Steps, such as blur:3/5,norm. Repeatable.")]
Probes = Annotated[list[str] | None, option("--probe", "PROBE", "The classifier that measures. Repeatable.")]
Tries = Annotated[list[str] | None, option("--try", "TRANSFORM", "Such as rotate:10 or hflip+vflip. Repeatable.")]
SavedSplit = Annotated[Path | None, option("--save-split", "FILE", "Write the split in use, as .csv.", "Split")]


@dataclass(frozen=True, eq=False, repr=False)
class Options:
    data: Annotated[
        Path | None, option("--data", "PATH", "A folder, archive, table or array file. Default: the lesson.", "Data")
    ] = None
    include: Annotated[list[str] | None, option("--include", "GLOB", "Read only these files.", "Data")] = None
    exclude: Annotated[list[str] | None, option("--exclude", "GLOB", "Leave these files out.", "Data")] = None
    label_regex: Annotated[
        str | None, option("--label-regex", "RE", "Its first group, in the relative path, is the label.", "Data")
    ] = None
    path_column: Annotated[str | None, option("--path-column", "NAME", "A table's images.", "Data")] = None
    label_column: Annotated[str | None, option("--label-column", "NAME", "A table's labels.", "Data")] = None
    split_column: Annotated[str | None, option("--split-column", "NAME", "A table's splits.", "Data")] = None
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "A table's text encoding, such as cp1251.", "Data")
    ] = None
    skip_unreadable: Annotated[bool, option("--skip-unreadable", None, "Go on without damaged files.", "Data")] = False
    decisions: Annotated[
        list[Path] | None, option("--decisions", "FILE", "Labels, drops and splits to lay over it. Repeatable.", "Data")
    ] = None
    count: Annotated[int | None, option("--count", "N", "How many lesson images. Default: 400.", "Data")] = None
    recipe: Annotated[Path | None, option("--recipe", "FILE", "Use a saved, fitted pipeline.")] = None
    model: Annotated[
        str | None,
        option(
            "--model", "NAME", "The pretrained network. auto (default), none, a timm name, a folder or ONNX.", "Data"
        ),
    ] = None
    cache: Annotated[
        str | None, option("--cache", "PATH", "Where features are kept, or none. Default: the user's cache.", "Data")
    ] = None

    seed: Annotated[int, option("--seed", "N", f"Default: {DEFAULT_SEED}.", "Split")] = DEFAULT_SEED
    split: Annotated[
        str | None,
        option("--split", "A/B/C", "Train, validation and test, as shares or counts. Default: the source's own, "
               "else 60/20/20; 40/20/40 for the lesson.", "Split"),
    ] = None  # fmt: skip
    group_by: Annotated[
        str, option("--group-by", "HOW", "What stays on one side: auto (default), none, size or a column.", "Split")
    ] = "auto"
    group_regex: Annotated[
        str | None, option("--group-regex", "RE", "Its first group names an image's source.", "Split")
    ] = None
    repeats: Annotated[int, option("--repeats", "N", "Average over fresh splits, or fresh lessons.", "Split")] = 1
    metric: Annotated[
        Literal["accuracy", "balanced"] | None,
        option("--metric", "NAME", "accuracy or balanced. Default: balanced if classes differ threefold.", "Split"),
    ] = None

    min_score: Annotated[float | None, option("--min-score", "X", "Fail below this test score.", "Gates")] = None
    fail_on: Annotated[list[str] | None, option("--fail-on", "LIST", f"Any of {', '.join(FAIL_ON)}.", "Gates")] = None
    against: Annotated[
        Path | None, option("--against", "FILE", "Fail if the score fell, beyond noise, since this JSON.", "Gates")
    ] = None

    format: Annotated[
        Literal["table", "json", "csv", "markdown"],
        option("--format", "NAME", "table (default), json, csv or markdown.", "Output"),
    ] = "table"
    table: Annotated[str | None, option("--table", "NAME", "Print only this table.", "Output")] = None
    details: Annotated[bool, option("--details", None, "Print every table.", "Output")] = False
    quiet: Annotated[bool, option("--quiet", None, "Show no progress.", "Output")] = False
    force: Annotated[bool, option("--force", None, "Replace an existing output.", "Output")] = False
    jobs: Annotated[int | None, option("--jobs", "N", "Cores to use. Default: all.", "Output")] = None
    cluster: Annotated[str | None, option("--cluster", "ADDRESS", "Work on this Dask scheduler.", "Output")] = None

    def given(self, names: Collection[str]) -> dict[str, Any]:
        """Those of these options that differ from their defaults."""
        return {name: value for name in names if (value := getattr(self, name)) != getattr(Options, name)}


READING = tuple(name for name in ReadOptions._fields if hasattr(Options, name)) + ("decisions",)  # noqa: RUF005
SPLITTING = ("seed", "split", "metric", "repeats")
GATES = ("min_score", "fail_on", "against")
SCORING = ("min_score", "against", "repeats")

# Every table that some command gives, so that a mistyped --table is refused before the work starts.
TABLES = (
    *("data", "image", "pixel_values", "classes", "sizes", "channels", "skipped", "accuracy", "differences", "gates"),
    *(
        "candidates",
        "gain",
        "views",
        "coverage",
        "predictions",
        "batch",
        "decisions",
        "result",
        "advice",
        "learning_curve",
        "per_class",
        "broken",
        "labels",
        "slices",
    ),
    *("benefit", "policy", "confirmation", "left_out", "augmentation_gain", "leak"),
    *FINDING_TABLES,
)
