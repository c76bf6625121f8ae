"""Decides whether labels that look alike are one class typed in two ways, or two classes."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from cvlesson.core.data import Array
from cvlesson.core.errors import InputError, a_few
from cvlesson.core.results import Note
from cvlesson.sources.columns import Column, texts

_LEAST_WORD = 3  # letters; in shorter labels case often has a meaning, as in Co and CO
_LEAST_ALPHABET = 10


def in_one_spelling(labels: Column, ids: Array) -> tuple[Column, list[Note]]:
    """Labels that differ in Unicode form, spacing, a full stop or a word's case take their commonest spelling."""
    if len(set(map(_folded, labels.names))) == len(labels.names):
        return labels, []
    labels = labels.without_unused_names()
    families = defaultdict(list)
    for code in np.argsort(-np.bincount(labels.codes + 1)[1:], kind="stable"):
        families[_folded(labels.names[code])].append(labels.names[code])
    is_alphabet = sum(len(name) == 1 for name in labels.names) >= _LEAST_ALPHABET
    parents = _parents_by_folder(ids)
    spelled = {}
    for key, family in families.items():
        forms = list(dict.fromkeys(map(_normal, family)))
        places = [parent for form in forms for parent in parents[form]]
        are_apart = len(set(places)) < len(places) or (is_alphabet and len(key) == 1)
        if len(forms) > 1 and not are_apart and not all(map(_is_word, forms)):
            cause = f"the labels {a_few(forms)} differ only in case, and could be one class or several"
            raise InputError(cause, f"spell them alike if they are one; else rename one, such as {forms[1]}_")
        for name in family:
            spelled[name] = next(other for other in family if not are_apart or _normal(other) == _normal(name))
    changes = [
        f"{old} as {new}"
        for old, new in spelled.items()
        if unicodedata.normalize("NFC", old) != unicodedata.normalize("NFC", new)
    ]
    note = Note("warning", "label-spelling", f"Labels written in several ways are read as one: {a_few(changes)}.")
    return labels.renamed(spelled.__getitem__), [note] if changes else []


def _normal(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).removesuffix(".") or name


def _folded(name: str) -> str:
    return _normal(name).casefold()


def _is_word(name: str) -> bool:
    """Whether typing alone explains its capitals: cat, Cat, CAT and T-Shirt, but not AaBb."""
    words = re.findall(r"[^\W\d_]+", name)
    are_plain = all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)
    return are_plain and sum(map(len, words)) >= _LEAST_WORD


def _parents_by_folder(ids: Array) -> dict[str, set[str]]:
    """Where each folder's name occurs. Folders side by side were named apart on purpose."""
    parents = defaultdict(set)
    for folder in {path.rpartition("/")[0] for path in texts(ids)}:
        while folder:
            folder, _, name = folder.rpartition("/")
            parents[_normal(name)].add(folder)
    return parents
