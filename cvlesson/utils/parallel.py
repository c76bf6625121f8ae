"""Spreads work over cores.

BLAS and OpenCV run on one thread and chunks have fixed sizes, so the count of threads never changes a result.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from cvlesson.utils.arrays import Array
from cvlesson.utils.errors import InputError
from cvlesson.utils.version import THREAD_VARIABLES

CHUNK_VALUES = 1 << 19  # small enough to stay in cache, and large enough that threads seldom wait for the GIL
_RUNS = 16
CONTROL_GROUP = Path("/sys/fs/cgroup")
_LANES = 4  # partial sums; a fixed count keeps a total the same on any count of cores

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)


@cache
def memory() -> int:
    """The bytes that this process may use: the machine's, or its container's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 32 << 30]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such control group, or no limit in it
            limits.append(int((CONTROL_GROUP / name).read_text()))
    return min(limits)


@cache
def _cpu_quota() -> float:
    """The cores that a container may keep busy, which its count of processors does not show."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such control group, or no limit in it
            quota, period = map(int, " ".join((CONTROL_GROUP / name).read_text() for name in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def jobs() -> int:
    """How many cores the caller may use."""
    return int(min(_jobs.get() or math.inf, os.process_cpu_count() or 1, _cpu_quota()))


def using_jobs(count: int | None) -> AbstractContextManager[object]:
    return _jobs.set(count)


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Holds BLAS and OpenCV to one thread, unless the environment already does, as the command's does."""
    if all(os.environ.get(name) == "1" for name in THREAD_VARIABLES):
        yield
        return
    import cv2
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def spread[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` of each item, in order, on all cores. Work that spreads again stays on its own thread."""
    if len(items) < 2 or jobs() == 1:
        return [work(item) for item in items]
    with using_jobs(1):
        context = copy_context()
    with ThreadPoolExecutor(jobs()) as pool:  # after an error, `map` cancels the items that have not started
        return list(pool.map(lambda item: context.copy().run(work, item), items))


def summed[Item](work: Callable[[Item], Sequence[Array]], items: Sequence[Item]) -> list[Array]:
    """The float64 totals of the arrays that `work` gives for each item, added in a fixed order."""

    def lane(first: int) -> list[Array]:
        totals = [term.astype(np.float64) for term in work(items[first])]
        for item in items[first + _LANES :: _LANES]:
            for total, term in zip(totals, work(item), strict=True):
                total += term
        return totals

    lanes = spread(lane, range(min(_LANES, len(items))))
    return [sum(others, first) for first, *others in zip(*lanes, strict=True)]


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def rows_per_chunk(array: Array, values: int = CHUNK_VALUES) -> int:
    return max(1, values // max(1, array[:1].size))


def gather(work: Callable[[slice], Array], count: int, size: int, dtype: type | None = None) -> Array:
    """One array of `count` rows, which `work` makes `size` at a time."""
    if count <= size:
        return np.asarray(work(slice(0, count)), dtype)
    first, *rest = slices(count, size)
    head = work(first)
    whole = allocate((count, *head.shape[1:]), dtype or head.dtype)
    whole[first] = head

    def place(rows: slice) -> None:
        done = work(rows)
        if done.shape[1:] != head.shape[1:]:
            raise InputError("the images have mixed sizes", "add letterbox or resize to the pipeline")
        whole[rows] = done

    fill(place, rest)
    return whole


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An empty array of at most a third of the memory, which leaves room for its input and a copy."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) > memory() // 3:
        cause = f"the result would take {size / 2**30:,.0f} GiB, over the limit of a third of the memory"
        raise InputError(cause, "use a smaller size, or fewer images")
    return np.empty(shape, dtype)


def fill(write: Callable[[slice], object], chunks: Sequence[slice]) -> None:
    """Threads that take turns on one page of fresh memory wait for each other, so each writes a long run of chunks."""

    def write_run(run: slice) -> None:
        for rows in chunks[run]:
            write(rows)

    spread(write_run, slices(len(chunks), max(1, len(chunks) // max(_RUNS, 4 * jobs()))))


def in_chunks(work: Callable[[Array], Array], array: Array, values: int = CHUNK_VALUES) -> Array:
    """`work(array)` for work that treats each row alone, done in chunks that stay in cache."""
    return gather(lambda rows: work(array[rows]), len(array), rows_per_chunk(array, values))
