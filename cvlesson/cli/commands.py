"""The seven commands. Each names its outputs, calls the API, and has the session write and print the answer."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import typer

from cvlesson import api
from cvlesson.api.answer import all_images, write_lesson
from cvlesson.api.calls import with_next_commands
from cvlesson.cli.options import SPLITTING, option
from cvlesson.cli.session import Session
from cvlesson.export.code import as_code
from cvlesson.export.output import FOLDER, IMAGE_FORMS
from cvlesson.lesson.presets import CLASSES
from cvlesson.utils.errors import InputError, Unlabelled
from cvlesson.utils.quoting import joined

_IMAGES_OUT = option("--out PATH", "Write the images: .npz, .csv, or a folder with a manifest.")


def generate(session: Session, out: Path | None = _IMAGES_OUT) -> None:
    """Make the lesson's images. With --data, write yours as they are split.

    Example: cvlesson generate --count 1000 --out blocks.npz
    """
    options, output = session.options, session.output(out, "--out", *IMAGE_FORMS)
    if options.data or options.save_split:
        session.finish(all_images(session.load(), output))
        return
    with session.outputs.writing():
        shown = session.shown(write_lesson(output, options.given(*SPLITTING, "count")))
    session.print(shown)


def show(
    session: Session,
    index: int | None = typer.Argument(None, metavar="INDEX", help="An image's number, from 0.", show_default=False),
    probe: list[str] | None = option("--probe NAME", "Draw this classifier at work. Only for the lesson."),
    values: bool = option("--values", "Print the image's pixel values."),
    ascii: bool = option("--ascii", "Draw with characters, as when piped."),
    out: Path | None = option("--out PATH", "Write the pictures, as .png."),
) -> None:
    """Find leaks, wrong labels, bad images and shortcuts; with INDEX, draw one image at each step.

    Example: cvlesson show --data photos/ --save-split split.csv
    """
    session.output(out, "--out", ".png")
    representations, transforms = session.representations, session.transforms
    try:
        data = session.load()
    except Unlabelled:
        is_one_image = index is not None or values or representations or transforms
        if not is_one_image or session.options.save_split:
            raise
        session.refuse("images without labels", "split", "fail_on")
        data = session.load_unlabelled()
    answer = api.show(data, index, representations, transforms, probes=probe or (), values=values, **session.settings)
    session.finish(answer, ascii_only=ascii)


def normalize(session: Session, out: Path | None = _IMAGES_OUT) -> None:
    """Compare ways to preprocess by their test scores; with --out, write the images after one.

    Example: cvlesson normalize --data photos/ --repr raw --repr blur:7,otsu
    """
    output, count = session.output(out, "--out", *IMAGE_FORMS), len(session.question.pipelines)
    if not output:
        session.finish(api.compare(session.load(), session.representations, session.probes, **session.settings))
        return
    session.refuse("--out, which scores nothing", "min_score", "against", "repeats", "fail_on")
    if count != 1:
        raise InputError(f"--out writes one representation, not {count}", "give one --repr or --recipe")
    if applies_recipe := session.recipe and session.options.data:
        session.refuse("applying a recipe, which makes no split", "split", "save_split")
    data = session.load_unlabelled() if applies_recipe else session.load()
    session.finish(all_images(data, output, session.question))


def sweep(session: Session, save: Path | None = option("--save FILE", "Write the classifier: .npz or .onnx.")) -> None:
    """Choose the best preprocessing and classifier, then score them on the test images.

    Example: cvlesson sweep --data photos/ --save recipe.npz
    """
    session.output(save, "--save", ".npz", ".onnx")
    session.finish(api.search(session.load(), session.representations, session.probes, **session.settings))


def augment(
    session: Session,
    policy: Path | None = option("--policy FILE", "Score or export this saved policy, with no search."),
    train_size: int | None = option("--train-size N", "Train on slices of only this many images."),
    slices: int | None = option("--slices N", "How many such slices."),
    experiment: Literal["leak", "size"] | None = option(
        "--experiment NAME", "Only for the lesson. leak: augment before the split. size: more and more labels."
    ),
    save: Path | None = option("--save FILE", "Write the policy as .json, or with --export its code as .py."),
    export: Literal["albumentations", "torchvision"] | None = option(
        "--export LIBRARY", "Give the policy as albumentations or torchvision code."
    ),
    out: Path | None = option("--out PATH", "Write the training images and augmented copies: .npz, .csv or a folder."),
) -> None:
    """Find which augmentations break labels and which help, and recommend a set of them: a policy.

    Example: cvlesson augment --data photos/ --export torchvision --save transforms.py
    """
    if policy:
        session.outputs.inputs.append(policy.resolve())
    session.output(out, "--out", *IMAGE_FORMS)
    saved = session.output(save, "--save", ".json", *([".py"] if export else []))
    session.gates.check_transforms(bool(session.transforms or policy))
    given = api.load_policy(policy) if policy else None
    if given and export and not (out or session.settings or session.options.given("data", "save_split")):
        if not saved:  # a saved policy needs no data to become code
            typer.echo(as_code(given, export), nl=False)
        elif saved.suffix != ".py":
            raise InputError(f"the code cannot be written to {save}", "name a .py file")
        else:
            with session.outputs.writing():
                saved.draft.write_text(as_code(given, export), encoding="utf-8")
        return
    asked = {"representation": session.representations, "probe": session.probes, **session.settings}
    asked |= {"train_size": train_size, "slices": slices, "policy": given, "experiment": experiment}
    answer = _naming(api.augment(session.load(), session.transforms, **asked), "--policy", policy)
    session.finish(answer, code=as_code(answer.policy, export) if answer.policy and export else None)


def report(
    session: Session,
    out: Path | None = option("--out PATH", "Write the report: .html, to review flagged images on, or .md."),
    save: Path | None = option("--save PATH", "Write a folder for predict: the classifier, split and training code."),
) -> None:
    """Check the data, train a classifier, choose augmentation, and say what to do.

    Example: cvlesson report --data photos/ --out report.html --save ready/
    """
    session.output(save, "--save", FOLDER)
    page = session.output(out, "--out", ".html", ".md")
    session.gates.check_transforms(bool(session.transforms))
    pictures = page is not None and page.suffix == ".html"
    data = session.load()
    answer = api.report(data, session.transforms, recipe=session.recipe, pictures=pictures, **session.settings)
    answer = with_next_commands(answer, out if pictures else None, save)
    if session.options.details:
        answer = replace(answer, report=answer.report._replace(summary_only=False))
    again = {**answer.options, "out": out, "save": save, **session.options.given("save_split", "cache")}
    session.finish(replace(answer, options=again | session.settings))


def predict(
    session: Session,
    source: Path = typer.Argument(metavar="RECIPE", help="The folder of report --save, or the .npz of sweep --save."),
    out: Path | None = option("--out PATH", "Write the result: .html, to correct the classes on, or .md."),
) -> None:
    """Classify new images, say which to look at, and what accuracy to expect.

    Example: cvlesson predict ready/ --data new/ --out new.html
    """
    session.output(out, "--out", ".html", ".md")
    options, recipe = session.options, api.load_recipe(source, session.options.model)
    if tuple(recipe.classes_) != CLASSES and not options.data:  # an older recipe is refused here too
        raise InputError("predict needs images to classify", "name them with --data PATH")
    if options.data:
        session.refuse("predicting, which makes no split", "split")
    data = session.load_unlabelled(skip_unreadable=True) if options.data else session.load()
    answer = _naming(api.predict(recipe, data, metric=options.metric, **session.settings), "--model", options.model)
    session.finish(replace(answer, options=options.given("model", "cache")))


def _naming(answer: api.Answer, name: str, value: Path | str | None) -> api.Answer:
    """With an option that only the command knows in the line that reproduces it."""
    run = {**answer.report.run, "command": f"{answer.report.run['command']} {joined([name, str(value)])}"}
    return replace(answer, report=answer.report._replace(run=run)) if value else answer
