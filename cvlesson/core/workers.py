"""Runs candidates, transforms and repeats: here, or on a Dask cluster, through the same function."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal

from cvlesson.core import parallel, progress
from cvlesson.core.cluster import Cluster, connected
from cvlesson.core.context import setting
from cvlesson.core.errors import InputError

# Threads suit work that is mostly large array operations; processes suit many tiny ones, which hold the GIL.
Spread = Literal["serial", "threads", "processes"]

_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def using_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    with connected(address) as cluster, setting(_cluster, cluster):
        yield


def on_cluster() -> bool:
    return _cluster.get() is not None


def cluster_cores() -> int:
    cluster = _cluster.get()
    return cluster.cores if cluster else 0


def distribute[Shared, Item, Result](
    work: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    title: str,
    local: Spread = "threads",
    *,
    travels: bool = True,
) -> list[Result]:
    """`work(shared, item)` for each item, in order. `work` is a named function, so that it can travel.

    Work that needs this machine's files or its feature cache does not travel. It stays here, and sends the
    decoding and embedding that it needs to the cluster.
    """
    cluster = _cluster.get()
    with progress.task(title, len(items)) as advance:
        if cluster and travels:
            return cluster.map(work, shared, items, advance)

        def counted(item: Item) -> Result:
            with progress.listening(None):
                result = work(shared, item)
            advance(1)
            return result

        if local == "processes" and parallel.jobs() > 1 and _may_fork():
            return _in_processes(partial(work, shared), items, advance)
        return parallel.spread(counted, items) if local == "threads" else [counted(item) for item in items]


def _may_fork() -> bool:
    """Only on Linux, and beside no thread that may hold a lock. Any other start costs more than it saves."""
    return sys.platform == "linux" and threading.active_count() == 1


def _in_processes[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], advance: progress.Advance
) -> list[Result]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    results: list[Result] = []
    pool = ProcessPoolExecutor(parallel.jobs(), get_context("fork"), _follow_parent)
    try:
        with parallel.using_jobs(1), progress.listening(None):  # the workers are forked here, and inherit these
            futures = [pool.submit(_each, work, items[rows]) for rows in parallel.slices(len(items), 25)]
        for future in futures:
            results += future.result()
            advance(len(future.result()))
    except BrokenExecutor:
        raise InputError("a worker process was killed, perhaps for lack of memory", "try --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _follow_parent() -> None:
    """The parent answers Ctrl-C. If it is killed, its workers would wait for ever."""
    from multiprocessing import parent_process

    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with, args=[parent_process()], daemon=True).start()


def _each[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [work(item) for item in items]
