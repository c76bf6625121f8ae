"""The pipeline language: a comma chains, a colon gives arguments, a slash lists candidates."""

import math
import re
from collections.abc import Sequence
from itertools import product

from cvlesson.ops.augmentation import NO_SETUP, RELABEL, Augmentation, Setup
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call, Kind, Operation, Parameter, find, operations
from cvlesson.utils.errors import InputError, counted, unknown

MAX_CANDIDATES = 1000
MAX_CHAIN = 32


def parse_pipelines(text: str) -> list[Pipeline]:
    """Every candidate that the text lists."""
    links = _links(text, ",")
    choices = []
    for number, link in enumerate(links, 1):
        try:
            choices.append(_alternatives("step", link))
        except InputError as error:
            raise (error.within(f"step {number} of {text}") if len(links) > 1 else error) from None
    found = [
        Pipeline(",".join(word for word, _ in chain), tuple(call for _, call in chain if call.name != "raw"))
        for chain in _grid(choices, text)
    ]
    return found if len(found) > 1 else [found[0]._replace(text=text.strip())]


def parse_probes(text: str) -> list[Call]:
    if "," in text:
        raise InputError(f"{text!r} chains probes", "repeat --probe to use several")
    return [call for _, call in _alternatives("probe", _links(text, ",")[0])]


def parse_setups(text: str) -> list[Setup]:
    if text.strip().lower() == NO_SETUP.text:
        return [NO_SETUP]
    if "," in text:
        raise InputError(f"{text!r} has a comma", "join transforms with +, or repeat --try to compare them")
    choices = []
    for link in _links(text, "+"):
        bare = link.removesuffix(RELABEL)
        suffix = link[len(bare) :]
        choices.append(
            [(word + suffix, Augmentation(call, bool(suffix))) for word, call in _alternatives("transform", bare)]
        )
    found = [
        Setup("+".join(word for word, _ in chain), tuple(move for _, move in chain)) for chain in _grid(choices, text)
    ]
    return found if len(found) > 1 else [found[0]._replace(text=text.strip())]


def parse_call(kind: Kind, text: str) -> Call:
    (_, call), *others = _alternatives(kind, text)
    if others:
        raise InputError(f"{text!r} lists several candidates", "give one")
    return call


def check_count(count: int, what: str) -> None:
    if count > MAX_CANDIDATES:
        raise InputError(
            f"{what} lists {count:,} candidates, over the limit of {MAX_CANDIDATES:,}",
            "sweep one setting at a time, or list fewer values",
        )


def _links(text: str, joint: str) -> list[str]:
    links = ["".join(link.lower().split()) for link in text.split(joint)]
    if not all(links):
        raise InputError(f"{text!r} has an empty name", f"put one name on each side of every {joint!r}")
    if len(links) > MAX_CHAIN:
        raise InputError(f"a chain of {len(links):,} is over the limit of {MAX_CHAIN}", "use fewer")
    return links


def _grid[Choice](choices: Sequence[Sequence[Choice]], text: str) -> list[tuple[Choice, ...]]:
    check_count(math.prod(map(len, choices)), text if len(text) <= 60 else text[:57] + "...")
    return list(product(*choices))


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
    parameters = _parameters_of(operation, slots)
    given = [slot.rpartition("=") for slot in slots]
    defaults = {parameter.name: parameter.default for parameter in operation.parameters}
    count = max((list(defaults).index(parameter.name) + 1 for parameter in parameters), default=0)
    found = []
    for words in _grid([values.split("/") for _, _, values in given], ":".join([operation.name, *slots])):
        options = defaults | {each.name: each.read(word) for each, word in zip(parameters, words, strict=True)}
        spelled = (name + equals + word for (name, equals, _), word in zip(given, words, strict=True))
        call = Call(operation.kind, operation.name, tuple(options.values())[:count])
        found.append((":".join([operation.name, *spelled]), call))
    return found


def _parameters_of(operation: Operation, slots: Sequence[str]) -> list[Parameter]:
    """The parameter that each slot is for: the one that it names, or else the one in its place."""
    by_name, hint = {parameter.name: parameter for parameter in operation.parameters}, f"write {operation.usage}"
    if len(slots) > len(by_name):
        raise InputError(f"it takes {counted(len(by_name), 'argument')}, not {len(slots)}", hint)
    found = []
    for place, slot in enumerate(slots):
        name, equals, _ = slot.rpartition("=")
        if equals and name.replace("-", "_") not in by_name:
            raise unknown("argument", name, by_name)
        if not equals and any("=" in earlier for earlier in slots[:place]):
            raise InputError(f"the argument {slot!r} has no name, but follows one that has", hint)
        parameter = by_name[name.replace("-", "_")] if equals else operation.parameters[place]
        if parameter in found:
            raise InputError(f"{parameter.name} is given twice", hint)
        found.append(parameter)
    return found
