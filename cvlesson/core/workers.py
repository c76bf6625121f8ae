"""Runs candidates, transforms and repeats: here, or on a Dask cluster, through the same function."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from cvlesson.core import parallel, progress
from cvlesson.core.errors import InputError

if TYPE_CHECKING:
    from cvlesson.core.cluster import Cluster

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads suit work that is mostly large array operations; processes suit many tiny ones, which hold the GIL.
Spread = Literal["serial", "threads", "processes"]

_cluster: "ContextVar[Cluster | None]" = ContextVar("cluster", default=None)
_forked: Any = None


@contextmanager
def using_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    from cvlesson.core.cluster import connected

    with connected(address) as cluster:
        token = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(token)


def distribute(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], title: str, local: Spread = "threads"
) -> list[Result]:
    """`work(shared, item)` for each item, in order. `work` is a named function, so that it can travel."""
    with progress.task(title, len(items)) as advance:
        if cluster := _cluster.get():
            return cluster.map(work, shared, items, advance)

        def counted(item: Item) -> Result:
            with progress.listening(None):
                result = work(shared, item)
            advance(1)
            return result

        if local == "processes" and parallel.jobs() > 1 and _may_fork():
            return _in_processes(work, shared, items, advance)
        return parallel.spread(counted, items) if local == "threads" else [counted(item) for item in items]


def _may_fork() -> bool:
    """Only on Linux, and beside no thread that may hold a lock. Any other start costs more than it saves."""
    return sys.platform == "linux" and progress.is_only_thread()


def _in_processes(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], advance: progress.Advance
) -> list[Result]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    results: list[Result] = []
    batches = [items[rows] for rows in parallel.slices(len(items), 25)]
    pool = ProcessPoolExecutor(min(parallel.jobs(), len(batches)), get_context("fork"), _adopt, (work, shared))
    try:
        # Not pool.map, whose cancelling races with the pool's own when a worker dies.
        for future in [pool.submit(_run_batch, batch) for batch in batches]:
            results += (batch := future.result())
            advance(len(batch))
    except BrokenExecutor:
        raise InputError("a worker process was killed, perhaps for lack of memory", "try --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _adopt(*job: Any) -> None:
    import signal

    global _forked
    _forked = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run_batch(items: Sequence[Any]) -> list[Any]:
    work, shared = _forked
    with parallel.using_jobs(1), progress.listening(None):
        return [work(shared, item) for item in items]
