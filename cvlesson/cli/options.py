"""The options that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import typer

from cvlesson.evaluation.dataset import DEFAULT_SEED
from cvlesson.readers.listing import ReadOptions
from cvlesson.reporting.checks import FINDING_TABLES
from cvlesson.reporting.gates import FAIL_ON

Format = Literal["table", "json", "csv", "markdown"]
_DATA, _SPLIT, _GATES, _OUTPUT = "Data", "Split", "Gates: checks that end with exit status 1, for CI", "Output"
_SIZES = "Sizes of train, validation and test, as shares or counts. Default: the data's own, else 60/20/20"
_MODELS = "auto (default), none, a timm name, a folder or an ONNX file"


def option(usage: str, text: str, panel: str | None = None, default: object = None) -> Any:
    """`usage` is as in `--data PATH`. A flag gets an empty metavar, in whose place Typer would print its type."""
    name, _, metavar = usage.partition(" ")
    default = default if metavar else False
    return typer.Option(default, name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


@dataclass(frozen=True, eq=False, repr=False)
class Options:
    repr: list[str] | None = option("--repr PIPELINE", "Preprocessing steps, such as blur:3,norm. Repeatable.")
    probe: list[str] | None = option("--probe NAME", "The classifier to train and score, such as linear. Repeatable.")
    try_: list[str] | None = option("--try TRANSFORM", "Augmentation, such as rotate:10 or hflip+vflip. Repeatable.")
    recipe: Path | None = option("--recipe FILE", "Take the preprocessing from this .npz file, which --save wrote.")

    data: Path | None = option("--data PATH", "Your images: a folder, archive, table or array file.", _DATA)
    include: list[str] | None = option("--include GLOB", "Read only these files, such as '*.png'.", _DATA)
    exclude: list[str] | None = option("--exclude GLOB", "Leave these files out, such as 'masks/*'.", _DATA)
    label_regex: str | None = option("--label-regex RE", "The label is its first group in an image's path.", _DATA)
    path_column: str | None = option("--path-column NAME", "A table's column of images.", _DATA)
    label_column: str | None = option("--label-column NAME", "A table's column of labels.", _DATA)
    split_column: str | None = option("--split-column NAME", "A table's column of splits, or none.", _DATA)
    encoding: str | None = option("--encoding NAME", "A table's text encoding, such as cp1251.", _DATA)
    skip_unreadable: bool = option("--skip-unreadable", "Go on without damaged files.", _DATA)
    decisions: list[Path] | None = option("--decisions FILE", "Apply the .csv of a review page. Repeatable.", _DATA)
    count: int | None = option("--count N", "Without --data, how many lesson images. Default: 400.", _DATA)
    model: str | None = option("--model NAME", f"The pretrained network. Give {_MODELS}.", _DATA)
    cache: str | None = option("--cache PATH", "Where features are kept, or none. Default: the user's cache.", _DATA)

    seed: int = option("--seed N", f"Fixes every random choice. Default: {DEFAULT_SEED}.", _SPLIT, DEFAULT_SEED)
    split: str | None = option("--split A/B/C", f"{_SIZES}; 40/20/40 for the lesson.", _SPLIT)
    group_by: str = option(
        "--group-by HOW", "Which images stay in one split. auto (alike ones), none, size or a column.", _SPLIT, "auto"
    )
    group_regex: str | None = option("--group-regex RE", "Paths with the same first group stay in one split.", _SPLIT)
    repeats: int = option("--repeats N", "Average over this many fresh splits, or fresh lessons.", _SPLIT, 1)
    metric: Literal["accuracy", "balanced"] | None = option(
        "--metric NAME", "accuracy or balanced. Default: balanced if class sizes differ threefold.", _SPLIT
    )
    save_split: Path | None = option("--save-split FILE", "Write each image's split and problems, as .csv.", _SPLIT)

    min_score: float | None = option("--min-score X", "Fail below this test score, from 0 to 1.", _GATES)
    fail_on: list[str] | None = option("--fail-on LIST", f"Fail on finding any of {', '.join(FAIL_ON)}.", _GATES)
    against: Path | None = option("--against FILE", "Fail on a clearly lower score than in this JSON result.", _GATES)

    format: Format = option("--format NAME", "table (default), json, csv or markdown.", _OUTPUT, "table")
    table: str | None = option("--table NAME", "Print only this table, whole.", _OUTPUT)
    details: bool = option("--details", "Print every table.", _OUTPUT)
    quiet: bool = option("--quiet", "Show no progress.", _OUTPUT)
    force: bool = option("--force", "Replace an existing output.", _OUTPUT)
    jobs: int | None = option("--jobs N", "Cores to use. Default: all.", _OUTPUT)
    cluster: str | None = option("--cluster ADDRESS", "Work on this Dask scheduler.", _OUTPUT)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these options that differ from their defaults."""
        return {name: value for name in names if (value := getattr(self, name)) != getattr(Options, name).default}


READING = (*(name for name in ReadOptions._fields if hasattr(Options, name)), "decisions")
SPLITTING = ("seed", "split", "metric", "repeats")
GATES = ("min_score", "fail_on", "against")
SCORING = ("min_score", "against", "repeats")

# Every table that some command gives, so that a mistyped --table is refused before the work starts.
TABLES = (
    *("data", "image", "pixel_values", "classes", "sizes", "channels", "skipped", "accuracy", "differences", "gates"),
    *("candidates", "gain", "views", "coverage", "predictions", "batch", "decisions", "result", "advice"),
    *("learning_curve", "per_class", "broken", "labels", "slices"),
    *("benefit", "policy", "confirmation", "left_out", "augmentation_gain", "leak"),
    *FINDING_TABLES,
)
