"""Keeps users' text text: in a command that they copy, and in a cell that a spreadsheet opens."""

import os
import re
import shlex
from collections.abc import Mapping
from subprocess import list2cmdline
from typing import Any


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def command_line(command: str, options: Mapping[str, Any]) -> str:
    """Options that are None or False are left out, and a list is repeated."""
    words = ["cvlesson", command]
    for name, value in options.items():
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is None or each is False:
                continue
            if name != "index":
                words.append(flag(name))
            if each is not True:
                words.append(str(each))
    return joined(words)


def joined(words: list[str]) -> str:
    return list2cmdline(words) if os.name == "nt" else shlex.join(words)


SPLIT_COLUMNS = ("path", "label", "split", "group", "issue")  # the header of a saved split
SPLIT_IMAGES = "_images"  # ends the name of the folder beside a saved split whose data has no image files

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_typed(cell: str) -> str:
    """A cell without the spaces around it, or the apostrophe that `inert` adds."""
    cell = cell.strip().rstrip("\0")
    return cell[1:].lstrip() if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell
