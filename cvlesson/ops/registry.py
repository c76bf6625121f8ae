"""One definition per operation: its signature and docstring feed the parser, help, completion and docs."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints, overload

from cvlesson.utils.arrays import Size
from cvlesson.utils.errors import InputError, unknown
from cvlesson.utils.value_range import ValueRange

Kind = Literal["step", "transform", "probe"]
Argument = int | float | str | Size | None

MAX_SIDE = 4096
OPTIONS: dict[Kind, str] = {"step": "--repr", "transform": "--try", "probe": "--probe"}

_OPERATIONS: dict[Kind, dict[str, Operation]] = {"step": {}, "transform": {}, "probe": {}}
# The positional parameters that each kind of operation may ask for; docs/extending.md explains them.
_SUPPLIED: dict[Kind, tuple[str, ...]] = {
    "step": ("images", "value_range", "train", "out"),
    "transform": ("images", "value_range", "draws", "out"),
    "probe": ("train", "queries"),
}


class Param(NamedTuple):
    """Describes a keyword-only argument, inside its `Annotated` type."""

    help: str = ""
    min: float = -math.inf
    max: float = math.inf
    odd: bool = False
    pixels: bool = False  # a length, which a policy scales to the images that it is applied to

    def allows(self, number: float) -> bool:
        return self.min <= number <= self.max and abs(number) != math.inf and not (self.odd and number % 2 == 0)


class Parameter(NamedTuple):
    name: str
    type: type
    default: Argument
    param: Param
    choices: tuple[str, ...] = ()

    def read(self, text: str) -> Argument:
        if text in self.choices:
            return text
        with suppress(ValueError):
            numbers = [int(side) for side in text.split("x", 1)] if self.type is Size else [self.type(text)]
            if not self.choices and all(map(self.param.allows, numbers)):
                return Size(numbers[0], numbers[-1]) if self.type is Size else numbers[0]
        raise InputError(f"{self.name} cannot be {text!r}", f"give {self.accepts}")

    @property
    def accepts(self) -> str:
        if self.choices:
            return " or ".join(self.choices)
        noun = {Size: "N or WxH, each", int: "a whole number", float: "a number"}[self.type]
        bounds = f" from {self.param.min:g} to {self.param.max:g}" if self.param.max < math.inf else ""
        return ("an odd number" if self.param.odd else noun) + bounds


@dataclass(frozen=True, eq=False)
class Operation:
    """A function of a batch, and the traits that its decorator gave it."""

    kind: Kind
    name: str
    function: Callable[..., Any]
    output_range: ValueRange | Callable[[ValueRange], ValueRange] | None = None  # where it is not the input's
    resizes: bool = False  # a step that gives every image one size
    flattens: bool = False  # a step that gives N×K features
    takes_flat: bool = False  # a step or probe that also accepts N×K features
    moves: bool = False  # a transform that moves pixels, and so boxes too
    prepare: Callable[..., Any] | None = None  # makes a probe's map from images to features, from train, seed or model
    takes_originals: bool = False  # a probe whose `prepare` and map take an `ImageSet`, with no default resize
    is_ridge: bool = False  # a probe that returns a `KernelRidge`, whose one factorization scores every fold
    candidates: Callable[..., list[float]] | None = None  # of a probe's first argument, from the training images

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").split("\n")[0]

    @cached_property
    def needs(self) -> tuple[str, ...]:
        return positional_names(self.function)

    @property
    def is_fitted(self) -> bool:
        return "train" in self.needs

    @cached_property
    def is_built_in(self) -> bool:
        return (self.function.__module__ or "").startswith("cvlesson.")

    @cached_property
    def parameters(self) -> list[Parameter]:
        hints = get_type_hints(self.function, include_extras=True)
        defaults = self.function.__kwdefaults__ or {}
        return [_parameter(name, hints.get(name, type(default)), default) for name, default in defaults.items()]

    @property
    def usage(self) -> str:
        """The name with its defaults, as one would type it."""
        words = [p.name.upper() if p.default is None else spell(p.default) for p in self.parameters]
        if len(words) > 1:
            words = [f"{parameter.name}={word}" for parameter, word in zip(self.parameters, words, strict=True)]
        return ":".join([self.name, *words])


class Call(NamedTuple):
    """An operation with checked arguments. It prints as text that parses back."""

    kind: Kind
    name: str
    args: tuple[Argument, ...] = ()  # the first few, in order

    def __str__(self) -> str:
        return self.named if None in self.args else ":".join([self.name, *map(spell, self.args)])

    @property
    def named(self) -> str:
        """For people: where the operation has several arguments, those that are not the defaults, by name."""
        parameters = self.operation.parameters
        if len(parameters) < 2:
            return str(self)
        changed = (f"{p.name}={spell(arg)}" for p, arg in zip(parameters, self.args, strict=False) if arg != p.default)
        return ":".join([self.name, *changed])

    @property
    def operation(self) -> Operation:
        return _OPERATIONS[self.kind].get(self.name) or find(self.kind, self.name)

    @property
    def options(self) -> dict[str, Any]:
        """Every keyword argument, defaults included."""
        defaults = self.operation.function.__kwdefaults__ or {}
        return defaults | dict(zip(defaults, self.args, strict=False))

    @property
    def pinned(self) -> Call:
        """With its defaults written out, so that a file keeps its meaning if they change."""
        args = list(self.options.values())
        while args and args[-1] is None:
            args.pop()
        return self._replace(args=tuple(args))

    @property
    def key(self) -> str | None:
        """Its name in the cache. A user's own operation has none, since its code may change."""
        return f"{self.kind} {self.pinned}" if self.operation.is_built_in else None

    def run(self, **supplies: Any) -> Any:
        return self.operation.function(*[supplies[name] for name in self.operation.needs], **self.options)


def spell(value: Argument) -> str:
    return repr(value).removesuffix(".0").replace("e+", "e") if isinstance(value, float) else str(value)


def positional_names(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.getfullargspec(function).args)


def _parameter(name: str, hint: Any, default: Argument) -> Parameter:
    declared, param = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, Param())
    if get_origin(declared) is Literal:
        return Parameter(name, str, default, param, get_args(declared))
    kind = (get_args(declared) or [declared])[0]  # of `float | None`
    if kind not in (int, float, Size):
        raise InputError(f"the argument {name} is neither a number nor a choice", "make it an int, float or Literal")
    return Parameter(name, kind, default, param)


@dataclass
class Registrar:
    """A decorator, bare or with traits, that adds a function to the pipeline language under its own name."""

    kind: Kind

    @overload
    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...

    @overload
    def __call__[Function: Callable[..., Any]](self, /, **traits: Any) -> Callable[[Function], Function]: ...

    def __call__(self, function: Callable[..., Any] | None = None, /, **traits: Any) -> Any:
        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            name = function.__name__.replace("_", "-").lower()
            operation, known = Operation(self.kind, name, function, **traits), _OPERATIONS[self.kind]
            if name in known and known[name].is_built_in:
                raise InputError(f"there is a built-in {self.kind} called {name}", "give yours another name")
            if strange := [word for word in operation.needs if word not in _SUPPLIED[self.kind]]:
                hint = f"a {self.kind} is given {', '.join(_SUPPLIED[self.kind])}; put your own arguments after a *"
                raise InputError(f"nothing supplies the parameter {strange[0]} of {name}", hint)
            known[name] = operation
            return function

        return register if function is None else register(function)


step, transform, probe = Registrar("step"), Registrar("transform"), Registrar("probe")


def operations(kind: Kind) -> dict[str, Operation]:
    return _OPERATIONS[kind]


def find(kind: Kind, name: str) -> Operation:
    if name in _OPERATIONS[kind]:
        return _OPERATIONS[kind][name]
    for other, option in OPTIONS.items():
        if name in _OPERATIONS[other]:
            raise InputError(f"{name} is a {other}, not a {kind}", f"give it to {option}")
    raise unknown(kind, name, _OPERATIONS[kind])
