"""What the user is told of their input: the one error that bad input raises, and notes on how it was taken."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple


class InputError(ValueError):
    """Names the cause, and in `hint` the next move."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause}; {self.hint}" if self.hint else self.cause

    def within(self, context: str) -> InputError:
        return InputError(f"{context}: {self.cause}", self.hint)


class Unlabelled(InputError):
    """The data has images, but not one label."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """An error for a mistyped name, which suggests the nearest one."""
    from difflib import get_close_matches

    names = list(choices)
    close = get_close_matches(name, names, n=1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {a_few(names, 30)}"
    return InputError(f"unknown {kind} {name!r}", hint)


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(f"{purpose} needs the {extra} extra", f'in the cvlesson checkout, run: pip install ".[{extra}]"')


def a_few(names: Sequence[object], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def check_format(header: Mapping[str, object], name: str, version: int) -> None:
    """Refuse a stored file of another kind, or of a later version than this one reads."""
    if header["format"] != name:
        raise InputError(f"it is a {header['format']}, not a {name}", "check the file's name")
    if header["version"] not in range(1, version + 1):
        raise InputError(f"its format version is {header['version']}, and this cvlesson reads {version}", "upgrade")


class Note(NamedTuple):
    level: Literal["info", "warning"]
    code: str
    text: str
