"""Writes what follows from the commands and the registry: completions/ and docs/operations.md.

usage: python scripts/generate.py
"""

from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

import typer.main
from jinja2 import Environment, FileSystemLoader

from cvlesson.cli.app import KINDS, build
from cvlesson.cli.options import TABLES
from cvlesson.ops.registry import operations
from cvlesson.reporting.gates import FAIL_ON

HERE = Path(__file__).parent
TARGETS = {
    "bash.jinja": "completions/cvlesson.bash",
    "zsh.jinja": "completions/_cvlesson",
    "fish.jinja": "completions/cvlesson.fish",
    "operations.jinja": "docs/operations.md",
}
WORDS = {name: list(operations(kind)) for name, kind in KINDS.items()}
WORDS |= {
    "fail_on": list(FAIL_ON),
    "group_by": ["auto", "none", "size"],
    "table": list(TABLES),
    "model": ["auto", "none"],
}


class Option(NamedTuple):
    flag: str
    help: str
    takes: str  # nothing, a path, words or text
    words: list[str]


def choices(declared: Any) -> tuple[str, ...]:
    """The values of a `Literal`, wherever it stands in a type."""
    inner = get_args(declared)
    return inner if get_origin(declared) is Literal else sum(map(choices, inner), ())


def described(parameter: Any) -> Option:
    words = WORDS.get(parameter.name) or list(choices(ANNOTATIONS[parameter.name]))
    takes = "words" if words else {"": "nothing", "PATH": "path", "FILE": "path"}.get(parameter.metavar, "text")
    return Option(parameter.opts[0], parameter.help.split(". ")[0].rstrip("."), takes, words)


def is_own_option(parameter: Any) -> bool:
    """The templates add --help themselves."""
    return parameter.opts[0].startswith("-") and parameter.name != "help"


APP = build()
ANNOTATIONS = {name: kind for info in APP.registered_commands for name, kind in info.callback.__annotations__.items()}


def files() -> dict[Path, str]:
    group: Any = typer.main.get_command(APP)
    commands = {
        name: (command.help.split("\n")[0].rstrip("."), [described(p) for p in command.params if is_own_option(p)])
        for name, command in group.commands.items()
    }
    options = {option.flag: option for _, own in commands.values() for option in own}
    environment = Environment(
        loader=FileSystemLoader(HERE / "templates"),
        trim_blocks=True,
        keep_trailing_newline=True,
        comment_start_string="{##",  # a shell's ${#name} is no comment
    )
    environment.filters["quoted"] = lambda text: "'" + text.replace("'", "'\\''") + "'"
    values = {"commands": commands, "options": list(options.values()), "operations": operations}
    return {HERE.parent / target: environment.get_template(name).render(values) for name, target in TARGETS.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
