"""Builds the Typer application, and holds the one error boundary."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Container
from typing import Any

import typer

from cvlesson.api.loading import working
from cvlesson.cli import commands, session
from cvlesson.cli.options import SCORING, Options, option
from cvlesson.cli.session import Session, showing_progress
from cvlesson.ops.registry import Kind, operations
from cvlesson.utils.errors import InputError
from cvlesson.utils.version import VERSION

KINDS: dict[str, Kind] = {"repr": "step", "try_": "transform", "probe": "probe"}
_LISTS = {"repr": "Steps, for --repr", "try_": "Transforms, for --try", "probe": "Classifiers, for --probe"}
# Each command, and the shared options that it has no use for.
COMMANDS: dict[Callable[..., None], tuple[str, ...]] = {
    commands.generate: (*SCORING, *KINDS, "recipe", "fail_on"),
    commands.show: (*SCORING, "probe"),
    commands.normalize: ("try_",),
    commands.sweep: ("try_",),
    commands.augment: (),
    commands.report: ("repr", "probe"),
    commands.predict: (*KINDS, "recipe", "repeats", "group_by", "group_regex", "save_split"),
}
CRASHED = 3  # the exit status of a fault in cvlesson itself, since Python's 1 is that of a failed gate
_NO_MEMORY = InputError("there is not enough memory for this", "use fewer or smaller images, or --jobs 1")

WELCOME = """\
New here? The lesson asks how a program can tell a wide block from a tall one,
in four short chapters. Each ends with the command to run next.

  cvlesson show 0       1. The task, and an image as numbers
  cvlesson normalize    2. Why it matters how a pixel becomes a number
  cvlesson sweep        3. How to choose a setting without fooling yourself
  cvlesson augment      4. Which changed copies of an image keep its label

  cvlesson report --out lesson.html    All of it, as an interactive page
  cvlesson report --data photos/       Check your own labelled images
  cvlesson --help                      Every command and option"""


def _print_help(context: typer.Context, is_asked: bool) -> None:
    if is_asked:
        typer.echo(context.get_help())
        raise typer.Exit


# In place of Typer's own, beside which it prints <bool>.
_HELP = typer.Option(False, "--help", "-h", metavar="", help="Show this help.", callback=_print_help, is_eager=True)


def run(words: list[str]) -> None:
    if words[:1] == ["show"] and len(words) > 1 and words[1].lstrip("-").isdigit():
        words = ["show", *words[2:], "--", words[1]]  # or a negative index would be taken for an option
    if os.environ.get("NO_COLOR"):
        os.environ.pop("GITHUB_ACTIONS", None)  # for which Typer would colour its help all the same
    session.prepare()
    try:
        build()(words, prog_name="cvlesson")
    except Exception:
        traceback.print_exc()
        sys.exit(CRASHED)


def build() -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, context_settings=settings)
    app.callback(epilog=_listing(KINDS), invoke_without_command=True)(_top)
    for command in COMMANDS:
        wired = _wired(command)
        app.command(command.__name__, help=command.__doc__, epilog=_listing(wired.__annotations__))(wired)
    return app


def _top(context: typer.Context, version: bool = option("--version", "Print the version."), help: bool = _HELP) -> None:
    """Find what is wrong with labelled images, train a classifier on them, and classify new ones.

    With your own images, start with report and go on to predict. With no --data, the commands are a lesson.

    Example: cvlesson report --data photos/
    """
    if version or context.invoked_subcommand is None:
        print(f"cvlesson {VERSION}" if version else WELCOME)
        raise typer.Exit


def _listing(options: Container[str]) -> str:
    return "\n\n".join(f"{_LISTS[name]}: {', '.join(operations(KINDS[name]))}" for name in KINDS if name in options)


def _wired(command: Callable[..., None]) -> Callable[..., None]:
    """The command with the shared options added to its signature, inside the error boundary."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(Options).parameters
    taken = [parameter for name, parameter in shared.items() if name not in COMMANDS[command]]
    parameters = [*own, *taken, inspect.signature(_top).parameters["help"]]

    def wired(**values: Any) -> None:
        arguments = [values.pop(parameter.name) for parameter in own]
        options = Options(**{name: values.get(name, each.default.default) for name, each in shared.items()})
        try:
            with showing_progress(not options.quiet), working(jobs=options.jobs):
                command(Session(command.__name__, options), *arguments)
        except (InputError, MemoryError) as error:
            refusal = error if isinstance(error, InputError) else _NO_MEMORY
            session.say("error:", refusal.cause)
            if refusal.hint:
                session.say("hint:", refusal.hint)
            raise typer.Exit(2) from None

    wired.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wired.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wired
