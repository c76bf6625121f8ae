"""Spares plain values Typer's validation, whose import of Pydantic would be a fifth of a lesson command's time."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args, get_origin

from typer.core import TyperCommand, TyperGroup


class QuickGroup(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        return _quick(super().get_help_option(ctx), None)


class QuickCommand(TyperCommand):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for parameter in self.params:
            _quick(parameter, get_args(self.callback.__annotations__[str(parameter.name)])[0])

    def get_help_option(self, ctx: Any) -> Any:
        return _quick(super().get_help_option(ctx), None)


def choices(declared: Any) -> tuple[str, ...]:
    """The values of a `Literal`, wherever it stands in a type."""
    inner = get_args(declared)
    return inner if get_origin(declared) is Literal else sum(map(choices, inner), ())


def _quick(parameter: Any, declared: Any) -> Any:
    parameter.process_value = partial(_processed, partial(type(parameter).process_value, parameter), declared)
    return parameter


def _processed(validate: Callable[[Any, Any], Any], declared: Any, context: Any, value: Any) -> Any:
    """Anything that is not plainly right goes to Typer, which also words the errors."""
    kinds = (declared, *get_args(declared))
    if value is None or type(value) in kinds or value in choices(declared):
        return value
    if isinstance(value, list | tuple) and list[str] in kinds:
        return list(value)
    if int in kinds and isinstance(value, str) and value.isdecimal() and len(value) < 99:
        return int(value)
    return validate(context, value)
