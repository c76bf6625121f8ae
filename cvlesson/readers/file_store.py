"""The store for image files, which are decoded again whenever they are read, and the one pass that checks them."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data import workers
from cvlesson.data.image_set import ArrayStore, ImageStore, digests_of, extremes_of, moments_of, rows_of
from cvlesson.readers import limits
from cvlesson.readers.decoding.colour import grey_if_equal
from cvlesson.readers.listing import Item, LazyItem, Listing, fetched
from cvlesson.utils import parallel, progress
from cvlesson.utils.arrays import Array, Images, Indices
from cvlesson.utils.errors import InputError
from cvlesson.utils.imaging import SMALL_SIDE


class Facts(NamedTuple):
    """Of some images, an entry each."""

    shapes: Array
    digests: Array
    checksums: Array  # of the files' bytes
    dtypes: Array  # NumPy's character for the type
    channels: Array
    extremes: Array
    moments: Array  # N×3×2, with a grey image's repeated


class FileStore:
    are_paths_lasting = True  # not where the files were unpacked from an archive

    def __init__(
        self, items: Sequence[LazyItem], facts: Facts, channels: int, dtype: np.dtype[Any], held: Images | None = None
    ) -> None:
        """`held` are small images of one size, which are decoded only once."""
        self.items, self.facts, self.held = items, facts, held
        self.channels, self.dtype, self.is_in_memory = channels, dtype, held is not None
        self.shapes, self.digests, self.cache_keys = facts.shapes, facts.digests, facts.digests ^ facts.checksums

    def read(self, rows: Indices, least_side: int | None) -> list[Images]:
        if self.held is not None:
            return [rows_of(self.held, rows)]
        from cvlesson.readers.decoding.decoder import decode, quietly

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
        return Path(item) if isinstance(item, str) and self.are_paths_lasting else None

    def file_bytes(self, row: int) -> bytes | None:
        item = portable(self.items[row])
        return item if isinstance(item, bytes) else None

    def metadata(self, rows: Indices) -> dict[str, Array]:
        from cvlesson.readers.decoding.decoder import NO_METADATA, metadata_of, quietly

        with quietly:
            found = {row: metadata_of(fetched(self.items[row])) for row in sorted(rows.tolist())}
        return {name: np.array([found[row][name] for row in rows.tolist()]) for name in NO_METADATA}

    def subset(self, rows: Indices) -> ImageStore:
        if self.held is not None:
            return ArrayStore(self.held[rows], self.digests[rows], self.cache_keys[rows])
        facts = Facts(*(values[rows] for values in self.facts))
        return FileStore([portable(self.items[row]) for row in rows.tolist()], facts, self.channels, self.dtype)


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


_CHECKED_SIDE = 256  # a JPEG is checked at a reduced size, which finds the same damage
_TASK_ROWS = 64
_ROWS_AT_ONCE = 32 * _TASK_ROWS
_TINY_PIXELS = 32 * 32  # these decode in less time than threads take to hand over the interpreter
_DEPTHS = {"uint8": "8-bit", "uint16": "16-bit"}

# The store of the readable images, why each other row cannot be read, and the types of the files' pixels.
Scan = tuple[ImageStore | None, dict[int, str], Sequence[np.dtype[Any]]]
_Checked = tuple[Facts, Images | None]  # of consecutive images; small ones of one shape and type keep their pixels


def scan(listing: Listing) -> Scan:
    with progress.task("Reading images", len(listing.ids)) as advance, progress.listening(None):
        return _array_scan(listing, advance) if listing.arrays else _file_scan(listing, advance)


def _array_scan(listing: Listing, advance: progress.Advance) -> Scan:
    rows, array, start = np.asarray(listing.items), None, 0
    for batch in chain.from_iterable(batches() for batches in listing.arrays):
        first, last = np.searchsorted(rows, [start, start + len(batch)]).tolist()
        if array is None:
            array = _empty_array((len(rows), *batch.shape[1:]), batch.dtype)
        if batch.shape[1:] != array.shape[1:]:
            cause = f"the arrays hold images of different shapes, {array.shape[1:]} and {batch.shape[1:]}"
            raise InputError(cause, "bring them to one shape, or write them as image files")
        dtype = _shared_type(listing.ids[[0, min(first, len(rows) - 1)]], [array.dtype, batch.dtype])
        array = conformed(array, array.shape[3], dtype)
        array[first:last] = conformed(batch[rows[first:last] - start], array.shape[3], dtype)
        start += len(batch)
        advance(last - first)
    assert array is not None
    is_grey = all(grey_if_equal(array[chunk]).shape[3] == 1 for chunk in parallel.slices(len(array), _TASK_ROWS))
    return ArrayStore(np.ascontiguousarray(array[..., :1]) if is_grey else array), {}, [array.dtype]


def _empty_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """In memory, or where it is too large for that, in a temporary file."""
    if math.prod(shape) * dtype.itemsize <= min(limits.HELD_BYTES, parallel.memory() // 3):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def _file_scan(listing: Listing, advance: progress.Advance) -> Scan:
    from cvlesson.readers.decoding.decoder import quietly

    items, checked, faults = list(listing.items), list[_Checked](), dict[int, str]()
    most_held = min(limits.HELD_BYTES, parallel.memory() // 4) // len(items)  # bytes an image
    # The first image goes alone, since its size says how to spread the others.
    for start in [0, *range(1, len(items), _ROWS_AT_ONCE)]:
        rows = range(start, min(len(items), start + _ROWS_AT_ONCE) if start else 1)
        ready = portable if workers.on_cluster() else lambda item: item
        tasks = [{row: ready(items[row]) for row in rows[chunk]} for chunk in parallel.slices(len(rows), _TASK_ROWS)]
        are_tiny = bool(checked) and checked[-1][0].shapes[0].prod() <= _TINY_PIXELS
        with quietly:
            results = workers.distribute(_check, most_held, tasks, "", "serial" if are_tiny else "threads")
        for readable, unreadable in results:
            checked += readable
            faults |= unreadable
        advance(len(rows))
    if not checked:
        return None, faults, []

    kept = [row for row in range(len(items)) if row not in faults]
    facts = Facts(*map(np.concatenate, zip(*(own for own, _ in checked), strict=True)))
    chars, firsts = np.unique(facts.dtypes, return_index=True)
    types = [np.dtype(char) for char in chars.tolist()]
    dtype, channels = _shared_type(listing.ids[kept][firsts], types), int(facts.channels.max())
    if dtype == np.uint16:
        facts.extremes[facts.dtypes == "B"] *= 257
        facts.moments[facts.dtypes == "B"] *= (257, 257**2)
    small = [pixels for _, pixels in checked if pixels is not None]
    is_held = len(small) == len(checked) and (facts.shapes == facts.shapes[0]).all()
    held = np.concatenate([conformed(pixels, channels, dtype) for pixels in small]) if is_held else None
    return FileStore([items[row] for row in kept], facts, channels, dtype, held), faults, types


def _check(most_held: int, items: dict[int, LazyItem]) -> tuple[list[_Checked], dict[int, str]]:
    """What these rows' images are, and why the others cannot be read."""
    from cvlesson.readers.decoding.decoder import decode

    checked, faults = list[_Checked](), {}
    small: list[tuple[Array, int]] = []  # alike images and their checksums, described together since that is quicker

    def describe_small() -> None:
        if small:
            pixels = np.array([image for image, _ in small])
            facts = _facts(pixels, pixels.shape[1:3], digests_of(pixels), [checksum for _, checksum in small])
            checked.append((facts, pixels if pixels[0].nbytes <= most_held else None))
            small.clear()

    for row, lazy in items.items():
        item = fetched(lazy)
        try:
            pixels, shape, checksum = decode(item, _CHECKED_SIDE)
        except InputError as error:
            faults[row] = error.cause
            continue
        except MemoryError:
            name = item if isinstance(item, str) else f"image {row}"
            raise InputError(f"{name} does not fit in memory", "free some, try --jobs 1, or shrink it") from None
        pixels = grey_if_equal(pixels)
        if small and (pixels.shape, pixels.dtype) != (small[0][0].shape, small[0][0].dtype):
            describe_small()
        if max(shape) <= SMALL_SIDE:
            small.append((pixels, checksum))
            continue
        # Where a JPEG was decoded smaller, only its bytes stand for all of its pixels.
        content = pixels if pixels.shape[:2] == shape else np.frombuffer(portable(item), np.uint8)  # type: ignore[arg-type]
        checked.append((_facts(pixels[None], shape, digests_of(content[None]), [checksum]), None))
    describe_small()
    return checked, faults


def _facts(images: Images, shape: Sequence[int], digests: Array, checksums: Sequence[int]) -> Facts:
    count = len(images)
    if max(shape) <= SMALL_SIDE:
        moments = moments_of(images)
    else:  # one image, of which OpenCV needs no float64 copy
        import cv2

        mean, deviation = cv2.meanStdDev(images[0] if images.dtype.char in "BHhfd" else images[0].astype(float))
        moments = np.hstack([mean, mean**2 + deviation**2])
    dtypes, channels = np.full(count, images.dtype.char), np.full(count, images.shape[3])
    extremes, moments = extremes_of(images).astype(float), np.broadcast_to(moments, (count, 3, 2))
    shapes = np.tile(shape, (count, 1))
    return Facts(shapes, digests, np.array(checksums, np.uint64), dtypes, channels, extremes, moments)


def _shared_type(examples: Array, types: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    if len({dtype.kind == "f" for dtype in types}) > 1:
        named = ", ".join(f"{name} is {dtype}" for name, dtype in zip(examples.tolist(), types, strict=True))
        raise InputError(f"the images share no intensity scale: {named}", "convert them to one type")
    return np.result_type(*types)


def depth_of(types: Iterable[np.dtype[Any]]) -> str:
    return " and ".join(_DEPTHS.get(dtype.name, dtype.name) for dtype in types)
