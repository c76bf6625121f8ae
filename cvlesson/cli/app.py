"""Builds the Typer application, and holds the one error boundary."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer

from cvlesson.cli import commands, session
from cvlesson.cli.options import SCORING, Options, option
from cvlesson.cli.session import Session, showing_progress
from cvlesson.ops.registry import Kind, operations
from cvlesson.utils import parallel
from cvlesson.utils.errors import InputError
from cvlesson.utils.version import VERSION

# Each command, and the shared options that it has no use for.
COMMANDS: dict[Callable[..., None], tuple[str, ...]] = {
    commands.generate: (*SCORING, "recipe", "fail_on"),
    commands.show: SCORING,
    commands.normalize: (),
    commands.sweep: (),
    commands.augment: (),
    commands.report: (),
    commands.predict: ("recipe", "repeats", "group_by", "group_regex"),
}
KINDS: dict[str, Kind] = {"repr": "step", "try_": "transform", "probe": "probe"}
CRASHED = 3  # the exit status of a fault in cvlesson itself, since Python's 1 is that of a failed gate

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
Help = Annotated[
    bool, typer.Option("--help", "-h", metavar="", help="Show this help.", callback=_print_help, is_eager=True)
]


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
    app = typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback(epilog=_listing(*KINDS.values()), invoke_without_command=True)(_top)
    for command in COMMANDS:
        purpose, example = inspect.cleandoc(command.__doc__ or "").split("\n\n")
        kinds = [kind for name, kind in KINDS.items() if name in command.__annotations__]
        app.command(command.__name__, help=f"{purpose}\n\nExample: {example}", epilog=_listing(*kinds))(_wired(command))
    return app


def _top(
    context: typer.Context,
    version: Annotated[bool, option("--version", None, "Print the version.")] = False,
    help: Help = False,
) -> None:
    """What is wrong with labelled images, which split to trust, and which preprocessing and augmentation to use.

    With no --data, every command is a chapter of a lesson on generated images.

    Example: cvlesson report --data photos/
    """
    if version or context.invoked_subcommand is None:
        print(f"cvlesson {VERSION}" if version else WELCOME)
        raise typer.Exit


def _listing(*kinds: Kind) -> str:
    return "\n\n".join(f"{kind.title()}s: {', '.join(operations(kind))}" for kind in kinds)


def _wired(command: Callable[..., None]) -> Callable[..., None]:
    """The command with the shared options added to its signature, inside the error boundary."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = [p for name, p in inspect.signature(Options).parameters.items() if name not in COMMANDS[command]]

    own.append(inspect.signature(_top).parameters["help"])

    def wired(help: bool, **values: Any) -> None:
        options = Options(**{parameter.name: values.pop(parameter.name) for parameter in shared})
        try:
            session = Session(command.__name__, options)
            with showing_progress(not options.quiet), parallel.using_jobs(options.jobs):
                command(session, **values)
        except InputError as error:
            _refuse(error)
        except MemoryError:
            _refuse(InputError("there is not enough memory for this", "use fewer or smaller images, or --jobs 1"))

    wired.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    wired.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    return wired


def _refuse(error: InputError) -> NoReturn:
    session.say("error:", error.cause)
    if error.hint:
        session.say("hint:", error.hint)
    raise typer.Exit(2)
