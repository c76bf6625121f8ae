"""An extractor turns images into vectors, and learns nothing from the data. So each image's are computed once."""

import operator
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from cvlesson.data import workers
from cvlesson.data.image_set import ImageSet
from cvlesson.utils import imaging, parallel, progress
from cvlesson.utils.arrays import Array, Floats, Images, Indices, Size, floats
from cvlesson.utils.errors import InputError
from cvlesson.utils.parallel import allocate, slices
from cvlesson.utils.value_range import ValueRange

_TASK_ROWS = 16  # decoded and computed as one task, where that is slow
_ROUND_ROWS = 512  # between two writes to the cache, which is all that an interrupted run loses
_TASKS_A_CORE = 8  # in a round, at least, so that many cores seldom wait for its end
_CACHED_VALUES = 64 * 64 * 3  # larger pixel arrays would crowd the features out of the cache
DEFAULT_LIMIT_GB = 4.0
_FILE = "features-1.sqlite"
_KEYS_AT_ONCE = 500  # within SQLite's limit on the parameters of a query
_LOCK_SECONDS = 20
_PAGES = "pragma_page_count, pragma_freelist_count, pragma_page_size"
_USED_BYTES = f"SELECT (page_count - freelist_count) * page_size FROM {_PAGES}"
_SCHEMA = "CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, form TEXT, checksum INTEGER, value BLOB)"

Compute = Callable[[Indices], Iterable[tuple[Indices, Array]]]  # rows -> some of them and their values, in turn


class Extractor(NamedTuple):
    name: str  # with every setting and a version: with the size, it is the key in the cache
    size: Size | None  # images are stretched to it first; None for their own size
    function: Callable[[Floats], Floats]  # N×H×W×C from 0 to 1, with 1 or 3 channels, to N×K; each row on its own
    least_side: int = 256  # at their own size, how far a JPEG may be reduced while it is decoded
    cheap: bool = False  # whether, for images in memory, computing takes less time than a look-up
    variant: str = ""  # what else its values depend on, for the cache alone
    columns: tuple[int, int | None] = (0, None)  # of the function's rows, where one pass gives several views
    crops: bool = False  # it sees the middle of the image, and not the whole stretched


def extract(extractor: Extractor, images: ImageSet) -> Floats:
    """Each image's features, from the cache where it has them."""
    if extractor.size:
        images = images.resized(extractor.size, crops=extractor.crops)
        if extractor.cheap and not images.store.is_in_memory:  # they share a thumbnail, so a file is decoded once
            images = images.loaded(cached_pixels(images))
    work = partial(_features, extractor, images.value_range)
    if extractor.cheap and images.store.is_in_memory:
        chunk_rows = min(images.chunk_rows, _ROUND_ROWS // 4)
        return parallel.gather(lambda rows: work(images.take(rows)), len(images), chunk_rows)
    return cached(images, extractor.name + extractor.variant, work, "Computing features", slice(*extractor.columns))


def cached_pixels(images: ImageSet) -> Images:
    """`images.pixels()`, without decoding the originals again where the result is small."""
    if images.store.is_in_memory or images.image(0).size > _CACHED_VALUES:
        return images.pixels()
    return cached(images, "pixels", ImageSet.pixels, "Reading images")


def _features(extractor: Extractor, value_range: ValueRange, images: ImageSet) -> Floats:
    batches = [images.pixels()] if extractor.size else (batch for _, batch in images.batches(extractor.least_side))
    return floats(np.concatenate([extractor.function(imaging.to_unit(batch, value_range)) for batch in batches]))


def cached(
    images: ImageSet, name: str, work: Callable[[ImageSet], Array], title: str, columns: slice = slice(None)
) -> Array:
    def compute(missing: Indices) -> Iterator[tuple[Indices, Array]]:
        with progress.task(title, len(missing)) as advance, progress.listening(None):
            round_rows = max(_ROUND_ROWS, _TASKS_A_CORE * _TASK_ROWS * workers.cores())
            for rows in (missing[chunk] for chunk in parallel.slices(len(missing), round_rows)):
                tasks = [images.take(rows[chunk]) for chunk in parallel.slices(len(rows), _TASK_ROWS)]
                if workers.on_cluster():
                    tasks = [task.portable() for task in tasks]
                yield rows, np.concatenate(workers.distribute(operator.call, work, tasks, title))
                advance(len(rows))

    if images.key is None:
        blocks = (block[:, columns] if block.ndim > 1 else block for _, block in compute(np.arange(len(images))))
        return np.concatenate(list(blocks))
    cache = _cache.get() or _shared_cache(cache_folder())
    return cache.fetch(f"{images.key}|{name}", images.cache_keys, compute, columns)


class FeatureCache:
    """Keeps rows on disk under the image's content. With no folder, or an unusable one, they last for this run alone.

    SQLite makes each write whole, also beside another run or a kill. Whatever else goes wrong costs time only.
    """

    def __init__(self, folder: Path | None) -> None:
        self._database: sqlite3.Connection | None = None
        self.folder, self._limit = folder, _limit_in_bytes()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureCache, (self.folder,)

    def __del__(self) -> None:
        if self._database:
            self._database.close()

    def fetch(self, key: str, digests: Array, compute: Compute, columns: slice = slice(None)) -> Array:
        """These columns of each digest's row. `compute` is asked for the missing, which are kept as they arrive."""
        prefix = sha256(key.encode()).digest()[:12]
        distinct, firsts, places = np.unique(digests, return_index=True, return_inverse=True)
        keys = [prefix + digest.to_bytes(8, "little") for digest in distinct.tolist()]
        missing, whole = np.ones(len(keys), bool), None
        for number, stored in self._read(keys):
            values = stored[columns] if stored.ndim else stored
            whole = allocate((len(digests), *values.shape), values.dtype) if whole is None else whole
            whole[firsts[number]], missing[number] = values, False
        for rows, block in compute(np.sort(firsts[missing])) if missing.any() else ():
            wanted = block[:, columns] if block.ndim > 1 else block
            whole = allocate((len(digests), *wanted.shape[1:]), block.dtype) if whole is None else whole
            whole[rows] = wanted
            self._write([keys[number] for number in places[rows]], block)
        assert whole is not None
        repeats = np.flatnonzero(firsts[places] != np.arange(len(digests)))
        whole[repeats] = whole[firsts[places[repeats]]]
        return whole

    def _read(self, keys: list[bytes]) -> Iterator[tuple[int, Array]]:
        for chunk in slices(len(keys), _KEYS_AT_ONCE):
            numbers, found = dict(zip(keys[chunk], range(chunk.start, chunk.stop), strict=True)), []
            with self._opened() as database:
                marks = ",".join("?" * len(numbers))
                found = database.execute(f"SELECT * FROM features WHERE key IN ({marks})", keys[chunk]).fetchall()
            for key, form, checksum, value in found:
                if key in numbers and isinstance(value, bytes) and checksum == _checksum(key, str(form), value):
                    dtype, *shape = form.split()
                    yield numbers[key], np.frombuffer(value, dtype).reshape([int(side) for side in shape])

    def _write(self, keys: list[bytes], block: Array) -> None:
        form = " ".join([block.dtype.str, *map(str, block.shape[1:])])
        values = (row.tobytes() for row in block)
        records = [(key, form, _checksum(key, form, value), value) for key, value in zip(keys, values, strict=True)]
        with self._opened() as database, database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", records)
            while self.folder and database.execute(_USED_BYTES).fetchone()[0] > self._limit:
                oldest = "SELECT rowid FROM features ORDER BY rowid LIMIT 64"
                if not database.execute(f"DELETE FROM features WHERE rowid IN ({oldest})").rowcount:
                    break

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """The database. If it fails, the work inside is dropped and a temporary one takes its place."""
        with self._lock:
            self._database = self._database or self._connected()
            try:
                yield self._database
            except sqlite3.Error as error:
                self._database.close()
                self._remove_if_damaged(error)
                self._database = _connection("")

    def _connected(self) -> sqlite3.Connection:
        if self.folder:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                return _connection(str(self.folder / _FILE))
            except (OSError, sqlite3.Error) as error:
                self._remove_if_damaged(error)
        return _connection("")

    def _remove_if_damaged(self, error: Exception) -> None:
        """So that the next run starts afresh. A locked, full or read-only cache raises a subclass, and stays."""
        if self.folder and type(error) is sqlite3.DatabaseError:
            for extension in ("", "-journal"):
                with suppress(OSError):
                    (self.folder / (_FILE + extension)).unlink()


def _connection(path: str) -> sqlite3.Connection:
    """An empty path gives a temporary database."""
    database = sqlite3.connect(path, timeout=_LOCK_SECONDS, check_same_thread=False)
    # Not the write-ahead log, which is unsafe on a network file system, where home folders often lie.
    database.executescript(f"PRAGMA journal_mode=TRUNCATE; PRAGMA synchronous=NORMAL; {_SCHEMA}")
    return database


def _checksum(key: bytes, form: str, value: bytes) -> int:
    return crc32(value, crc32(key + form.encode(errors="replace")))


def _limit_in_bytes() -> float:
    text = os.environ.get("CVLESSON_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text) * 1e9
    raise InputError(f"CVLESSON_CACHE_GB cannot be {text!r}", "give a number of gigabytes, such as 4")


def cache_folder(name: str | os.PathLike[str] | None = None) -> Path | None:
    """The folder that `--cache` names; by default that of CVLESSON_CACHE, or else the platform's."""
    from platformdirs import user_cache_path

    name = name or os.environ.get("CVLESSON_CACHE") or user_cache_path("cvlesson", appauthor=False)
    return None if str(name) == "none" else Path(name).expanduser().absolute()


_cache: ContextVar[FeatureCache | None] = ContextVar("cache", default=None)
_shared_cache = lru_cache(maxsize=1)(FeatureCache)


def using_cache(cache: FeatureCache | None) -> AbstractContextManager[object]:
    return _cache.set(cache)
