"""Lets long work say how far it is, to whoever listens."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int], AbstractContextManager[Advance]]

THREAD_NAME = "cvlesson-progress"  # of a listener's thread, which forked workers never call on

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def task(title: str, total: int) -> AbstractContextManager[Advance]:
    """Yields a function to call, from any thread, with each count of finished units."""
    listener = _listener.get()
    return listener(title, total) if listener else nullcontext(lambda _: None)


def is_only_thread() -> bool:
    """Whether no thread runs beside the caller, but for the one that draws progress."""
    return sum(thread.name != THREAD_NAME for thread in threading.enumerate()) == 1
