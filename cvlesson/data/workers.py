"""Runs candidates, transforms and repeats: here, or on a Dask cluster, through the same function."""

import itertools
import logging
import operator
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Literal

from cvlesson.utils import parallel, progress
from cvlesson.utils.errors import InputError, missing_extra
from cvlesson.utils.progress import Advance
from cvlesson.utils.version import VERSION

# Threads suit work that is mostly large array operations; processes suit many tiny ones, which hold the GIL.
Spread = Literal["serial", "threads", "processes"]

CONNECT_SECONDS = 3
WORKER_SECONDS = 20  # how long to wait for a worker, when the cluster has none
_KEPT_JOBS = 8  # on the cluster, so that images or a network are sent once for all their rounds
_START = "start one with `dask scheduler`, and workers with `dask worker ADDRESS`"

_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def using_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--cluster", "cluster") from None
    # A lost scheduler is reported once, by us.
    for name in ("distributed", "distributed.client", "tornado", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}", _START) from None
    with warnings.catch_warnings(), closing(client), _cluster.set(Cluster(client, address)):
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def on_cluster() -> bool:
    return _cluster.get() is not None


def cores() -> int:
    cluster = _cluster.get()
    return len(cluster.seats()) if cluster else parallel.jobs()


def distribute[Shared, Item, Result](
    work: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    title: str,
    local: Spread = "threads",
    *,
    travels: bool = True,
) -> list[Result]:
    """`work(shared, item)` for each item, in order. `work` is a named function, so that it can be pickled.

    Work that needs this machine's files or its feature cache is not serializable. It stays here, and sends
    the decoding and embedding that it needs to the cluster.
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

        # Only Linux forks safely, and beside no thread that may hold a lock. Any other start costs more than it saves.
        if local == "processes" and parallel.jobs() > 1 and sys.platform == "linux" and threading.active_count() == 1:
            return _in_processes(partial(work, shared), items, advance)
        return parallel.spread(counted, items) if local == "threads" else [counted(item) for item in items]


def _in_processes[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], advance: Advance
) -> list[Result]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    results: list[Result] = []
    pool = ProcessPoolExecutor(parallel.jobs(), get_context("fork"), _follow_parent)
    try:
        with parallel.using_jobs(1), progress.listening(None):  # the workers are forked here, and inherit these
            finishing = pool.map(work, items, chunksize=25)
        for result in finishing:
            results.append(result)
            advance(1)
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


class Cluster:
    """Work is sent as bytes under functions of the standard library, so only workers need cvlesson installed."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._jobs: deque[tuple[Any, Any, Any]] = deque(maxlen=_KEPT_JOBS)

    def seats(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        with self._failures_named():
            return [worker for worker, threads in self._client.nthreads().items() for _ in range(threads)]

    def map(self, work: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], advance: Advance) -> list[Any]:
        # Left to itself, Dask may queue every task on the one worker that holds the job.
        places = itertools.cycle([{"workers": [seat], "allow_other_workers": True} for seat in self.seats()] or [{}])
        with self._failures_named():
            job = next((job for sent, data, job in self._jobs if sent is work and data is shared), None)
            if job is None:  # it is sent as a task, which unlike scattered data outlives the worker that holds it
                loader = self._submit(pickle.loads, pickle.dumps(_job))
                job = self._submit(operator.call, loader, VERSION, pickle.dumps((work, shared)))
                self._jobs.append((work, shared, job))
            futures = [self._submit(operator.call, job, pickle.dumps(item), **next(places)) for item in items]
            return [self._result(future, advance) for future in futures]

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except ImportError as error:
            hint = "install cvlesson on every worker, with the same extras"
            raise InputError(f"a worker of the cluster at {self._address} failed: {error}", hint) from None
        except Exception as error:
            is_the_clusters = isinstance(error, OSError | RuntimeError | KilledWorker | CancelledError)
            if self._client.status == "running" and not is_the_clusters:
                raise  # the work's own, such as an InputError
            raise InputError(f"the cluster at {self._address} failed: {error}", "check its logs") from None

    def _result(self, future: Any, advance: Advance) -> Any:
        staffed = time.monotonic()
        while time.monotonic() - staffed < WORKER_SECONDS:
            try:
                result = pickle.loads(future.result(timeout=1))
            except TimeoutError:
                staffed = time.monotonic() if self._client.nthreads() else staffed
            else:
                advance(1)
                return result
        raise InputError(f"the cluster at {self._address} has no workers", _START)

    def _submit(self, *call: Any, **placement: Any) -> Any:
        """On the client's own thread, which crashes if it loses the scheduler while another thread adds a task."""

        async def submit() -> Any:
            return self._client.submit(*call, pure=False, **placement)

        return self._client.sync(submit)


def _job(version: str, packed: bytes) -> Callable[[bytes], bytes]:
    if version != VERSION:
        raise InputError(f"a worker runs cvlesson {VERSION}, not {version}", "install one version everywhere")
    return partial(_run, *pickle.loads(packed))


@cache
def _pin_libraries() -> ExitStack:
    """For the worker's life, since its tasks overlap."""
    pinned = ExitStack()
    pinned.enter_context(parallel.single_threaded_libraries())
    return pinned


def _run(work: Callable[[Any, Any], Any], shared: Any, item: bytes) -> bytes:
    """Items and results are sent as bytes, since Dask would look inside tuples for tasks."""
    _pin_libraries()
    with parallel.using_jobs(1):
        return pickle.dumps(work(shared, pickle.loads(item)))
