"""The seven commands. Each checks its outputs, calls the API, writes, and prints the answer."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from cvlesson import api
from cvlesson.api import writing
from cvlesson.cli.options import SPLITTING, Probes, Reprs, SavedSplit, Tries, option
from cvlesson.cli.session import Session
from cvlesson.export.code import as_code
from cvlesson.export.output import FOLDER, Output
from cvlesson.lesson.presets import CLASSES
from cvlesson.utils.arrays import TEST
from cvlesson.utils.errors import InputError
from cvlesson.utils.quoting import command_line, joined

IMAGE_FORMS = (".npz", ".csv", FOLDER)
ImagesOut = Annotated[
    Path | None, option("--out", "PATH", "Write the images: .npz, .csv, or a folder with a manifest.")
]


def generate(session: Session, out: ImagesOut = None, save_split: SavedSplit = None) -> None:
    """Make the lesson's images. With --data, write yours as they are split.

    cvlesson generate --count 1000 --out blocks.npz
    """
    options, output = session.options, session.output(out, "--out", *IMAGE_FORMS)
    split_file = session.output(save_split, "--save-split", ".csv")
    with session.outputs.writing():
        if options.data or split_file:
            answer = writing.write_data(output, session.load())
            _write(answer, split_file)
            report = answer.report
        else:
            given = options.given((*SPLITTING, "count"))
            report = writing.write_lesson(output, options.seed, options.count, options.split, given)
        shown = session.shown(report)
    session.finish(shown)


def show(
    session: Session,
    index: Annotated[int | None, typer.Argument(metavar="INDEX", help="An image, from 0.", show_default=False)] = None,
    repr: Reprs = None,
    try_: Tries = None,
    probe: Annotated[list[str] | None, option("--probe", "PROBE", "Draw this probe at work on the lesson.")] = None,
    values: Annotated[bool, option("--values", None, "Print the pixel values.")] = False,
    ascii: Annotated[bool, option("--ascii", None, "Draw with characters, as when piped.")] = False,
    out: Annotated[Path | None, option("--out", "PATH", "Write the pictures as a PNG.")] = None,
    save_split: SavedSplit = None,
) -> None:
    """Find leaks, wrong labels, bad images and shortcuts; with INDEX, draw one image at each step.

    cvlesson show --data photos/ --save-split split.csv
    """
    outputs = session.output(out, "--out", ".png"), session.output(save_split, "--save-split", ".csv")
    question = session.parse(repr, probe, try_)
    is_one_image = index is not None or values or question.pipelines or question.setups
    data = session.load_any() if is_one_image and not save_split else session.load()
    representations = session.representations(repr)
    answer = api.show(data, index, representations, try_ or (), probes=probe or (), values=values, **session.settings)
    _finish(session, answer, *outputs, ascii_only=ascii)


def normalize(
    session: Session, repr: Reprs = None, probe: Probes = None, out: ImagesOut = None, save_split: SavedSplit = None
) -> None:
    """Compare representations on test; with --out, write one's images.

    cvlesson normalize --data photos/ --repr raw --repr blur:7,otsu
    """
    output, split_file = session.output(out, "--out", *IMAGE_FORMS), session.output(save_split, "--save-split", ".csv")
    question = session.parse(repr, probe)
    if not output:
        answer = api.compare(session.load(), session.representations(repr), probe or (), **session.settings)
        _finish(session, answer, split_file)
        return
    session.refuse("--out, which scores nothing", "min_score", "against", "repeats", "fail_on")
    writing.only_pipeline(question)
    applies_recipe = session.recipe and session.options.data
    if applies_recipe:
        session.refuse("applying a recipe, which makes no split", "split")
        if split_file:
            raise InputError("--save-split does not go with applying a recipe, which makes no split", "drop it")
    with session.outputs.writing():
        answer = writing.write_data(output, session.load_unlabelled() if applies_recipe else session.load(), question)
        _write(answer, split_file)
        shown = session.shown(answer.report)
    session.finish(shown)


def sweep(
    session: Session,
    repr: Reprs = None,
    probe: Probes = None,
    save: Annotated[Path | None, option("--save", "FILE", "Write the classifier, as .npz or .onnx.")] = None,
    save_split: SavedSplit = None,
) -> None:
    """Let validation choose a pipeline, then read test. With --data alone, search.

    cvlesson sweep --data photos/ --save recipe.npz
    """
    outputs = session.output(save, "--save", ".npz", ".onnx"), session.output(save_split, "--save-split", ".csv")
    session.parse(repr, probe)
    _finish(
        session, api.search(session.load(), session.representations(repr), probe or (), **session.settings), *outputs
    )


def augment(
    session: Session,
    try_: Tries = None,
    repr: Reprs = None,
    probe: Probes = None,
    policy: Annotated[Path | None, option("--policy", "FILE", "Score or export this policy, with no search.")] = None,
    train_size: Annotated[int | None, option("--train-size", "N", "Train on slices of this many images.")] = None,
    slices: Annotated[int | None, option("--slices", "N", "How many such slices.")] = None,
    experiment: Annotated[
        Literal["leak", "size"] | None,
        option("--experiment", "NAME", "On the lesson. leak: augment before the split. size: more and more labels."),
    ] = None,
    save: Annotated[
        Path | None, option("--save", "FILE", "Write the policy as .json, or with --export its code as .py.")
    ] = None,
    export: Annotated[
        Literal["albumentations", "torchvision"] | None,
        option("--export", "LIBRARY", "Give the policy as albumentations or torchvision code."),
    ] = None,
    out: Annotated[Path | None, option("--out", "PATH", "Write the training images and the policy's copies.")] = None,
    save_split: SavedSplit = None,
) -> None:
    """Find which transforms break labels and which help, and recommend a policy.

    cvlesson augment --data photos/ --export torchvision --save transforms.py
    """
    if policy:
        session.outputs.inputs.append(policy.resolve())
    images_out = session.output(out, "--out", *IMAGE_FORMS)
    saved = session.output(save, "--save", ".json", *([".py"] if export else []))
    split_file = session.output(save_split, "--save-split", ".csv")
    session.parse(repr, probe, try_)
    session.gates.check_transforms(bool(try_ or policy))
    given = api.load_policy(policy) if policy else None
    if given and export and not session.options.data and not (out or save_split or session.settings):
        _export_alone(session, as_code(given, export), saved)
        return
    answer = api.augment(
        session.load(),
        try_ or (),
        representation=session.representations(repr),
        probe=probe or (),
        train_size=train_size,
        slices=slices,
        policy=given,
        experiment=experiment,
        **session.settings,
    )
    answer = _naming(answer, "--policy", policy)
    assert answer.policy
    code = as_code(answer.policy, export) if export else None
    with session.outputs.writing():
        if images_out:
            writing.write_augmented(images_out, answer)
        if saved and saved.suffix == ".py":
            saved.draft.write_text(str(code), encoding="utf-8")
            code = None
        else:
            _write(answer, saved)
        _write(answer, split_file)
        shown = session.shown(answer.report)
    session.finish(shown, passed=answer.passed, code=code)


def report(
    session: Session,
    try_: Tries = None,
    out: Annotated[Path | None, option("--out", "PATH", "Also write the report, as .html or .md.")] = None,
    save: Annotated[
        Path | None, option("--save", "PATH", "Write the classifier, split, policy and train.py to this folder.")
    ] = None,
    save_split: SavedSplit = None,
) -> None:
    """Check the data, train a classifier, choose augmentation, and say what to do.

    cvlesson report --data photos/ --out report.html --save ready/
    """
    folder, page = session.output(save, "--save", FOLDER), session.output(out, "--out", ".html", ".md")
    split_file = session.output(save_split, "--save-split", ".csv")
    session.parse(None, None, try_)
    session.gates.check_transforms(bool(try_))
    pictures = page is not None and page.suffix == ".html"
    answer = api.report(session.load(), try_ or (), recipe=session.recipe, pictures=pictures, **session.settings)
    if session.options.data and (save or out):
        dataset, asked = answer.data.dataset, {**answer.options, "out": out if pictures else "report.html"}
        # The repair comes first, if there is no page for it yet. By then this run's outputs are there to replace.
        steps = [dataset.command("report", **asked, save=save or "ready", force=True)]
        if save:
            example = dataset.split.part(TEST).path(0)
            data = os.path.relpath(example) if example else save / "split.csv"
            steps = steps if answer.report.problems and not pictures else []
            steps.append(command_line("predict", {"index": save, "data": data, "model": session.options.model}))
        asked |= {"save": save, "save_split": save_split, "cache": session.options.cache, **session.settings}
        answer = replace(answer, report=answer.report._replace(next_commands=steps), options=asked)
    if session.options.details:
        answer = replace(answer, report=answer.report._replace(summary_only=False))
    _finish(session, answer, folder, page, split_file)


def predict(
    session: Session,
    source: Annotated[Path, typer.Argument(metavar="RECIPE", help="A recipe, or the folder of report --save.")],
    out: Annotated[Path | None, option("--out", "PATH", "Also write a page to label on, as .html, or .md.")] = None,
) -> None:
    """Classify new images, say which to look at, and what accuracy to expect.

    cvlesson predict ready/ --data new/ --out new.html
    """
    page, options = session.output(out, "--out", ".html", ".md"), session.options
    recipe = api.load_recipe(source, options.model)
    if tuple(recipe.classes_) != CLASSES and not options.data:  # an older recipe is refused here too
        raise InputError("predict needs images to classify", "name them with --data PATH")
    if options.data:
        session.refuse("predicting, which makes no split", "split")
    data = session.load_unlabelled(skip_unreadable=True) if options.data else session.load()
    answer = _naming(api.predict(recipe, data, metric=options.metric, **session.settings), "--model", options.model)
    _finish(session, replace(answer, options=options.given(("model", "cache"))), page)


def _naming(answer: api.Answer, name: str, value: Path | str | None) -> api.Answer:
    """With an option that only the command knows in the line that reproduces it."""
    run = {**answer.report.run, "command": f"{answer.report.run['command']} {joined([name, str(value)])}"}
    return replace(answer, report=answer.report._replace(run=run)) if value else answer


def _write(answer: api.Answer, *outputs: Output | None) -> None:
    for output in outputs:
        if output:
            answer.write(output)


def _finish(session: Session, answer: api.Answer, *outputs: Output | None, ascii_only: bool = False) -> None:
    shown = session.shown(answer.report)
    with session.outputs.writing():
        _write(answer, *outputs)
    session.finish(shown, passed=answer.passed, ascii_only=ascii_only)


def _export_alone(session: Session, code: str, saved: Output | None) -> None:
    """A saved policy needs no data to become code."""
    if saved is None:
        typer.echo(code, nl=False)
        return
    if saved.suffix != ".py":
        raise InputError(f"the code cannot be written to {saved.path}", "name a .py file")
    with session.outputs.writing():
        saved.draft.write_text(code, encoding="utf-8")
