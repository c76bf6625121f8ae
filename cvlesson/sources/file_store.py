"""The image store for image files, which are decoded again whenever they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvlesson.core.data import Array, Images, Indices
from cvlesson.core.errors import InputError
from cvlesson.core.store import ArrayStore, ImageStore, rows_of
from cvlesson.sources.decoding.metadata import Metadata, metadata_of
from cvlesson.sources.listing import Item, LazyItem, fetched


class Facts(NamedTuple):
    """Of some images, an entry each."""

    shapes: Array
    digests: Array
    checksums: Array  # of the files' bytes
    dtypes: Array  # NumPy's character for the type
    channels: Array
    extremes: Array
    moments: Array  # N×3×2, with a grey image's repeated


@dataclass(frozen=True, eq=False)
class FileStore:
    items: Sequence[LazyItem]
    facts: Facts
    channels: int
    dtype: np.dtype[Any]
    held: Images | None = None  # small images of one size, which are decoded only once

    @property
    def shapes(self) -> Array:
        return self.facts.shapes

    @property
    def digests(self) -> Array:
        return self.facts.digests

    @cached_property
    def cache_keys(self) -> Array:
        return self.facts.digests ^ self.facts.checksums

    @property
    def is_in_memory(self) -> bool:
        return self.held is not None

    def read(self, rows: Indices, least_side: int | None) -> list[Images]:
        if self.held is not None:
            return [rows_of(self.held, rows)]
        from cvlesson.sources.decoding.decoder import decode, quietly

        images = {}
        with quietly:
            for row in sorted(rows.tolist()):  # a Parquet file is quickest read forwards
                try:
                    pixels, _, checksum = decode(fetched(self.items[row]), least_side)
                    if checksum != self.facts.checksums[row]:  # its features would be cached as the old image's
                        raise InputError("it is another image now")
                except InputError as error:
                    cause = f"{self.path(row) or 'an image'} changed while cvlesson ran: {error.cause}"
                    raise InputError(cause, "run the command again") from None
                images[row] = conformed(pixels, self.channels, self.dtype)
        return [np.array(list(run)) for _, run in groupby(map(images.__getitem__, rows.tolist()), np.shape)]

    def extremes(self, rows: Indices) -> Array:
        return self.facts.extremes[rows].astype(self.dtype)

    def moments(self, rows: Indices) -> Array:
        return self.facts.moments[rows, : self.channels]

    def path(self, row: int) -> Path | None:
        item = self.items[row]
        return Path(item) if isinstance(item, str) else None

    def file_bytes(self, row: int) -> bytes | None:
        item = portable(self.items[row])
        return item if isinstance(item, bytes) else None

    def metadata(self, rows: Indices) -> dict[str, Array]:
        from cvlesson.sources.decoding.decoder import quietly

        with quietly:
            found = {row: metadata_of(fetched(self.items[row])) for row in sorted(rows.tolist())}
        return {name: np.array([getattr(found[row], name) for row in rows.tolist()]) for name in Metadata._fields}

    def subset(self, rows: Indices) -> ImageStore:
        if self.held is not None:
            return ArrayStore(self.held[rows], self.digests[rows], self.cache_keys[rows])
        facts = Facts(*(values[rows] for values in self.facts))
        return replace(self, items=[portable(self.items[row]) for row in rows.tolist()], facts=facts)


def conformed(pixels: Array, channels: int, dtype: np.dtype[Any]) -> Array:
    """With the channels and the type of the whole set."""
    if pixels.shape[-1] != channels:
        pixels = pixels[..., :1] if channels == 1 else pixels.repeat(3, axis=-1)
    if pixels.dtype == np.uint8 and dtype == np.uint16:
        return pixels * np.uint16(257)
    return pixels.astype(dtype, copy=False)


def portable(lazy: LazyItem) -> Item:
    """The file's contents in place of its path, for another machine."""
    item = fetched(lazy)
    try:
        return Path(item).read_bytes() if isinstance(item, str) else item
    except OSError, ValueError:
        return item  # decoding it names the cause
