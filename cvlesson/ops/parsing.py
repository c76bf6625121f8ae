"""The pipeline language: a comma chains, a colon gives arguments, a slash lists candidates."""

import math
import re
from collections.abc import Sequence
from itertools import product

from cvlesson.ops.augmentation import NO_SETUP, RELABEL, Augmentation, Setup
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Argument, Call, Kind, Operation, find, operations
from cvlesson.utils.errors import InputError, counted, unknown

MAX_CANDIDATES = 1000
MAX_CHAIN = 32


def parse_pipelines(text: str) -> list[Pipeline]:
    """Every candidate that the text lists."""
    chains = _chains("step", text, ",")
    return [Pipeline(spelled, tuple(call for call in calls if call.name != "raw")) for spelled, calls in chains]


def parse_probes(text: str) -> list[Call]:
    if "," in text:
        raise InputError(f"{text!r} chains probes", "repeat --probe to use several")
    return [call for _, call in _alternatives("probe", _links(text, ",")[0])]


def parse_setups(text: str) -> list[Setup]:
    if text.strip().lower() == NO_SETUP.text:
        return [NO_SETUP]
    if "," in text:
        raise InputError(f"{text!r} has a comma", "join transforms with +, or repeat --try to compare them")
    relabels, chains = [link.endswith(RELABEL) for link in _links(text, "+")], _chains("transform", text, "+")
    return [Setup(spelled, tuple(map(Augmentation, calls, relabels))) for spelled, calls in chains]


def parse_call(kind: Kind, text: str) -> Call:
    (_, call), *others = _alternatives(kind, text)
    if others:
        raise InputError(f"{text!r} lists several candidates", "give one")
    return call


def check_count(count: int, what: str) -> None:
    if count > MAX_CANDIDATES:
        cause = f"{what} lists {count:,} candidates, over the limit of {MAX_CANDIDATES:,}"
        raise InputError(cause, "sweep one setting at a time, or list fewer values")


def _chains(kind: Kind, text: str, joint: str) -> list[tuple[str, list[Call]]]:
    """Each chain of calls that the text lists, with its spelling."""
    links, choices = _links(text, joint), []
    for number, link in enumerate(links, 1):
        bare = link.removesuffix(RELABEL) if kind == "transform" else link
        try:
            choices.append([(word + link[len(bare) :], call) for word, call in _alternatives(kind, bare)])
        except InputError as error:
            raise (error.within(f"{kind} {number} of {text}") if len(links) > 1 else error) from None
    found = _grid(choices, joint, text)
    return found if len(found) > 1 else [(text.strip(), found[0][1])]


def _links(text: str, joint: str) -> list[str]:
    links = ["".join(link.lower().split()) for link in text.split(joint)]
    if not all(links):
        raise InputError(f"{text!r} has an empty name", f"put one name on each side of every {joint!r}")
    if len(links) > MAX_CHAIN:
        raise InputError(f"a chain of {len(links):,} is over the limit of {MAX_CHAIN}", "use fewer")
    return links


def _grid[Value](choices: list[list[tuple[str, Value]]], joint: str, text: str) -> list[tuple[str, list[Value]]]:
    """Every way to pick one of each, as the joined words and their values."""
    check_count(math.prod(map(len, choices)), text if len(text) <= 60 else text[:57] + "...")
    return [(joint.join(word for word, _ in row), [value for _, value in row]) for row in product(*choices)]


def _alternatives(kind: Kind, link: str) -> list[tuple[str, Call]]:
    """Each call that the text lists, with its spelling."""
    found = []
    for alternative in _by_operation(kind, link):
        name, *slots = alternative.split(":")
        operation = find(kind, name.replace("_", "-"))
        try:
            found += _calls(operation, slots)
        except InputError as error:
            raise error.within(name) from None
        check_count(len(found), name)
    return found


def _by_operation(kind: Kind, link: str) -> list[str]:
    """A slash before a name starts another operation, unless the name is a choice; any other lists values."""
    first, *pieces = re.split(r"/(?=[a-z])", link)
    found = [first]
    for piece in pieces:
        name, colon, _ = found[-1].partition(":")
        parameters = operations(kind)[name].parameters if colon and name in operations(kind) else []
        if any(re.split("[:/]", piece)[0] in parameter.choices for parameter in parameters):
            found[-1] += f"/{piece}"
        else:
            found.append(piece)
    return found


def _calls(operation: Operation, slots: Sequence[str]) -> list[tuple[str, Call]]:
    """A slot is for the parameter that it names, or else for the one in its place."""
    parameters, hint = {each.name: each for each in operation.parameters}, f"write {operation.usage}"
    if len(slots) > len(parameters):
        raise InputError(f"it takes {counted(len(parameters), 'argument')}, not {len(slots)}", hint)
    listed: dict[str, list[tuple[str, Argument]]] = {}
    for place, slot in enumerate(slots):
        written, equals, words = slot.rpartition("=")
        name = written.replace("-", "_") if equals else operation.parameters[place].name
        if name not in parameters:
            raise unknown("argument", written, parameters)
        if not equals and any("=" in earlier for earlier in slots[:place]):
            raise InputError(f"the argument {slot!r} has no name, but follows one that has", hint)
        if name in listed:
            raise InputError(f"{name} is given twice", hint)
        listed[name] = [(f":{written}{equals}{word}", parameters[name].read(word)) for word in words.split("/")]
    bare, found = Call(operation.kind, operation.name), []
    count = max((list(parameters).index(name) + 1 for name in listed), default=0)
    for spelled, values in _grid(list(listed.values()), "", ":".join([bare.name, *slots])):
        options = bare.options | dict(zip(listed, values, strict=True))
        found.append((bare.name + spelled, bare._replace(args=tuple(options.values())[:count])))
    return found
