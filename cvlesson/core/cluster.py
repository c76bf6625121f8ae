"""A Dask cluster as a place to run work."""

import io
import itertools
import logging
import operator
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from cvlesson.core import parallel
from cvlesson.core.errors import InputError, missing_extra
from cvlesson.core.image_set import ImageSet
from cvlesson.core.progress import Advance
from cvlesson.core.version import VERSION

CONNECT_SECONDS = 3
WORKER_SECONDS = 20  # how long to wait for a worker, when the cluster has none
_START = "start one with `dask scheduler`, and workers with `dask worker ADDRESS`"


class Cluster:
    """Work travels as bytes under functions of the standard library, so only workers need cvlesson installed."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._sent_images: dict[ImageSet, Any] = {}
        self._last_sent: tuple[Any, Any, Any] = None, None, None

    @property
    def cores(self) -> int:
        with self._failures_named():
            return sum(self._client.nthreads().values())

    def map(self, work: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], advance: Advance) -> list[Any]:
        with self._failures_named():
            last_work, last_shared, job = self._last_sent
            if work is not last_work or shared is not last_shared:  # a network is sent once for all its rounds
                job = self._send(work, shared)
                self._last_sent = work, shared, job
            # Left to itself, Dask may queue every task on the one worker that holds the job.
            seats = [worker for worker, threads in self._client.nthreads().items() for _ in range(threads)]
            places = itertools.cycle([{"workers": [seat], "allow_other_workers": True} for seat in seats] or [{}])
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

    def _send(self, work: Callable[[Any, Any], Any], shared: Any) -> Any:
        """Images travel once, as tasks: unlike scattered data, a task outlives the worker that holds it."""
        needed: list[Any] = []

        def reference(value: object) -> int | None:
            if not isinstance(value, ImageSet):
                return None
            if value not in self._sent_images:
                self._sent_images[value] = self._loaded(value)
            needed.append(self._sent_images[value])
            return len(needed) - 1

        packed = io.BytesIO()
        pickler = type("Packer", (pickle.Pickler,), {"persistent_id": staticmethod(reference)})
        pickler(packed).dump((work, shared))
        return self._submit(operator.call, self._loaded(_job), VERSION, packed.getvalue(), *needed)

    def _loaded(self, value: Any) -> Any:
        return self._submit(pickle.loads, pickle.dumps(value))

    def _submit(self, *call: Any, **placement: Any) -> Any:
        """On the client's own thread, which crashes if it loses the scheduler while another thread adds a task."""

        async def submit() -> Any:
            return self._client.submit(*call, pure=False, **placement)

        return self._client.sync(submit)


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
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
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield Cluster(client, address)
        finally:
            client.close()


def _job(version: str, packed: bytes, *images: ImageSet) -> Callable[[bytes], bytes]:
    if version != VERSION:
        raise InputError(f"a worker runs cvlesson {VERSION}, not {version}", "install one version everywhere")
    unpickler = type("Unpacker", (pickle.Unpickler,), {"persistent_load": staticmethod(images.__getitem__)})
    return partial(_run, *unpickler(io.BytesIO(packed)).load())


@cache
def _pin_libraries() -> ExitStack:
    """For the worker's life, since its tasks overlap."""
    pinned = ExitStack()
    pinned.enter_context(parallel.single_threaded_libraries())
    return pinned


def _run(work: Callable[[Any, Any], Any], shared: Any, item: bytes) -> bytes:
    """Items and results travel as bytes, since Dask would look inside tuples for tasks."""
    _pin_libraries()
    with parallel.using_jobs(1):
        return pickle.dumps(work(shared, pickle.loads(item)))
