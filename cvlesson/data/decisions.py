"""What a person has decided about some images. It is laid over a data set, and changes no file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data.groups import Grouping, dissolved, joined, numbered
from cvlesson.data.image_set import ImageSet
from cvlesson.utils.arrays import SPLIT_NAMES, Array, table_rows

COLUMNS = ("label", "split", "group", "reviewed")


def digest_texts(images: ImageSet) -> list[str]:
    """With a letter in front, so that no spreadsheet takes one for a number."""
    return [f"d{digest:016x}" for digest in images.digests.tolist()]


class Decisions(NamedTuple):
    cells: Mapping[str, Array]  # for each of `COLUMNS`, each image's text; empty where nothing was decided
    unmatched: Sequence[Mapping[str, str]] = ()

    @property
    def parts(self) -> Array:
        """Each image's split, or -1."""
        return np.select([self.cells["split"] == name for name in SPLIT_NAMES], range(len(SPLIT_NAMES)), -1)

    def take(self, rows: Array) -> Decisions:
        return self._replace(cells={name: cells[rows] for name, cells in self.cells.items()})

    def relabelled(self, images: ImageSet) -> tuple[ImageSet, ImageSet]:
        """The images with the decided labels, and with their own. Classes that were emptied come last in the latter."""
        old = np.array([*images.classes, ""], object)[images.labels]
        new = np.where(self.cells["label"] != "", self.cells["label"], old)
        used = set(new.tolist()) - {""}
        classes = [name for name in images.classes if name in used] + sorted(used - set(images.classes))
        numbers = {name: number for number, name in enumerate(dict.fromkeys([*classes, *images.classes]))}
        after, before = (np.array([numbers.get(name, -1) for name in names], np.intp) for names in (new, old))
        undecided = replace(images, labels=before, classes=tuple(numbers))
        return replace(images, labels=after, classes=tuple(classes)), undecided

    def added_to(self, grouping: Grouping | None) -> Grouping | None:
        names = self.cells["group"]
        alone, decided = np.arange(len(names)), numbered(dissolved(numbered(names), names == ""))
        found = grouping or Grouping(alone, alone, alone, (), ())
        groups, reasons = joined(found.groups, decided), (*found.reasons, "the decisions")
        if groups.max() == found.groups.max():  # a saved split repeats what was detected, and names no source
            return grouping
        return found._replace(groups=groups, named=joined(found.named, decided), reasons=reasons)

    def records(self, images: ImageSet) -> list[Mapping[str, str]]:
        """As the rows of one file."""
        decided = np.any([cells != "" for cells in self.cells.values()], axis=0)
        columns = {"digest": np.array(digest_texts(images)), "path": images.ids.astype(str), **self.cells}
        matched: Any = table_rows({name: cells[decided] for name, cells in columns.items()})
        return [*matched, *self.unmatched]
